"""`diabolo prepare`: writes the records that a config needs, and draws a sheet of its labels."""

from argparse import Namespace
from pathlib import Path

from PIL import ExifTags, Image

from data_pipelines import records
from data_pipelines.datasets import download as downloads
from data_pipelines.errors import UserError
from data_pipelines.media.photos import encode
from data_pipelines.record_cache import SHEET
from data_pipelines.settings import Stream
from diabolo_jax.cli.outputs import SHEET_SIGNATURE
from diabolo_jax.config import read_settings
from diabolo_jax.files import replacing
from diabolo_jax.training.schedule import with_schedule
from diabolo_jax.visualization.sheet import draw_sheet


def run(flags: Namespace) -> None:
    """Prepares each stream, and ends with a summary of them all."""
    settings = read_settings(flags.config, flags.overrides)
    data = settings.data
    streams: tuple[Stream, ...] = (*records.training_streams(data), "evaluation")
    if flags.download:
        downloads.download(data)
    records.check(data, streams)
    prepared = [records.prepare(data, stream) for stream in streams]
    print(*(f"{each.summary}\n  records: {each.folder}\n" for each in prepared), sep="\n")
    for each in (prepared[0], prepared[-1]):
        records.check_complete(each)
    with_schedule(settings, prepared[0].count)
    _write_sheet(prepared[0], flags.sheet)


def _write_sheet(training: records.Records, path: Path | None) -> None:
    beside = training.folder / SHEET
    if path:
        _save(draw_sheet(training), path)
    elif not beside.exists():
        sheet = draw_sheet(training)
        try:
            _save(sheet, beside)
        except UserError:  # Finished records may lie in a folder that is read-only.
            return print(f"No sheet could be drawn in {beside.parent}. Name one with --sheet=FILE.")
    print(f"Check the labels as they were read: {path or beside}")


def _save(sheet: Image.Image, path: Path) -> None:
    exif, format = Image.Exif(), "PNG" if path.suffix.lower() == ".png" else "JPEG"
    exif[ExifTags.Base.Software] = SHEET_SIGNATURE
    with replacing(path) as file:
        file.write(encode(sheet, format, exif=exif, quality=90, subsampling=0))
