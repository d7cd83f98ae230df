"""`diabolo export`: a model as a folder that can be shared."""

import shlex
from argparse import Namespace
from pathlib import Path

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.metadata import FILE, read_metadata
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.cli.outputs import locked


def run(flags: Namespace) -> None:
    folder = flags.folder
    with locked(folder):
        replace = _holds_export(folder, [Path(flags.model).expanduser(), *flags.imports])
        if replace and not flags.overwrite:
            raise UserError(f"{folder} holds an export. Name a new folder, or add --overwrite.")
        checkpoint = read_checkpoint(flags.model)

        from diabolo_jax.export.folder import export_files, write_folder

        files = export_files(checkpoint, stablehlo=flags.format == "stablehlo")
        write_folder(folder, files, replace)
    print(f"Exported step {checkpoint.step} to {folder}:")
    for name, content in sorted(files.items()):
        print(f"    {name:<18}{len(content) / 1000:>9,.0f} kB")
    print(
        "To publish it, name a licence in README.md, and then:\n"
        f"    hf upload OWNER/NAME {shlex.quote(str(folder.resolve()))} ."
    )


def _holds_export(folder: Path, inputs: list[Path]) -> bool:
    """False for a new or empty folder. Any other is refused."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    if not (folder / FILE).is_file() or not read_metadata(folder).is_export:
        raise UserError(f"{folder} exists, and is not an empty folder or an export. Name another.")
    for path in filter(Path.exists, inputs):
        if any(map(path.samefile, (folder, *folder.glob("example.py")))):
            raise UserError(f"Writing {folder} would overwrite the input {path}. Name another.")
    return True
