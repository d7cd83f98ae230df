"""`diabolo prepare`: writes the records that a config trains and evaluates on."""

from data_pipelines import download as downloads
from data_pipelines import records
from data_pipelines.settings import DataSettings, Stream


def run(settings: DataSettings, download: bool) -> None:
    """Prepares each stream, and ends with a summary of them all."""
    streams: tuple[Stream, ...] = (*records.training_streams(settings), "evaluation")
    if download:
        downloads.download(settings)
    records.check(settings, streams)
    prepared = [records.prepare(settings, stream) for stream in streams]
    print("\n\n".join(f"{each.summary}\n  records: {each.folder}" for each in prepared))
