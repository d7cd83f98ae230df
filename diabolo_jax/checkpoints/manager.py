"""A work folder's Orbax checkpoints.

Every host holds the whole state, so one of them writes and reads it, as NumPy arrays. A checkpoint
therefore knows nothing of devices, and no host ever waits for another inside Orbax. Its
`CheckpointManager` takes a score only with the save, and would not notice a changed bit.
"""

import itertools
import sys
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from data_pipelines.errors import UserError
from data_pipelines.storage import in_bucket
from diabolo_jax.checkpoints.packing import Vectors
from diabolo_jax.files import write_json

FOLDER = "checkpoints"
SCORE = "score.json"
FROZEN = "frozen"
KEPT = 3

Items = dict[str, Any]
"""`model`, all that prediction needs, and `training`, the rest of the state."""


class Checkpoints:
    """Keeps the latest few, and the one with the best score. It saves in the background."""

    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        # Orbax wants an absolute path, and epath would make a local one of a bucket's.
        self.folder = (workdir if in_bucket(workdir) else workdir.resolve()) / FOLDER
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    @property
    def steps(self) -> list[int]:
        """Of the saves that were finished, latest first."""
        paths = [path for path in self._paths() if path.name.isdecimal()]
        if in_bucket(self.folder):  # On a disk, a save gets its name last. Here it gets a marker.
            paths = list(filter(ocp.path.step.is_path_finalized, paths))
        return sorted((int(path.name) for path in paths), reverse=True)

    @property
    def best(self) -> int | None:
        """The latest of those with the highest score, if any has been scored."""
        scores: dict[int, float] = {}
        for step in self.steps:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                text = (self._path(step) / SCORE).read_bytes()
                scores[step] = msgspec.json.decode(text, type=float)
        return max(scores, key=scores.__getitem__, default=None)

    def set_score(self, step: int, score: float) -> None:
        write_json(self._path(step) / SCORE, score)

    def save_frozen(self, frozen: Vectors, anew: bool) -> None:
        """Weights that never change are stored once, beside the steps."""
        if frozen and (anew or not self._path(FROZEN).exists()):
            self._write(FROZEN, {"model": frozen})

    def save(self, step: int, items: Items) -> None:
        """Waits only for the save before, and for the copy to the host."""
        self.wait()
        self._saving = self._writer.submit(self._write, step, jax.tree.map(np.array, items))

    def check(self) -> None:
        """Raises if a save has failed in the background."""
        if self._saving and self._saving.done():
            self.wait()

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving and (error := saving.exception()):
            raise UserError(
                f"Saving a checkpoint in {self.folder} failed: {_first_line(error)}\n"
                "Earlier checkpoints are whole. Make room there, and run the same command to go on."
            ) from error

    def restore(self, training: Any, sizes: dict[str, int]) -> Items:
        """The latest whole one. Later ones are set aside, since training will write them again."""
        steps = self.steps
        step, items = self._first_whole(steps, {"model": None, "training": training}, sizes)
        for damaged in steps[: steps.index(step)]:
            names = (self.folder / f"{damaged}.damaged-{number}" for number in itertools.count(1))
            aside = self._path(damaged).rename(next(name for name in names if not name.exists()))
            print(f"diabolo: The damaged checkpoint is now {aside}.", file=sys.stderr)
        return items

    def restore_model(self, sizes: dict[str, int]) -> tuple[Vectors, int]:
        """The EMA and step of the default checkpoint: the best, or else the latest whole one."""
        best = self.best
        if not (steps := sorted(self.steps, key=lambda step: step != best)):
            raise UserError(
                f"{self.workdir} has no checkpoint yet. Let `diabolo train` run until it saves one."
            )
        step, items = self._first_whole(steps, {"model": None}, sizes)
        return items["model"], step

    def _path(self, step: int | str) -> Path:
        return self.folder / str(step)

    def _paths(self) -> list[Path]:
        return list(self.folder.iterdir()) if self.folder.exists() else []

    def _write(self, step: int | str, items: Items) -> None:
        arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        checksums = {name: _checksum(tree) for name, tree in items.items()}
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            _orbax().save(
                self._path(step),
                ocp.args.Composite(**arguments),
                force=True,
                custom_metadata={"crc32": checksums},
            )
        finally:
            self._tidy()

    def _tidy(self) -> None:
        kept = {str(step) for step in (*self.steps[:KEPT], self.best)}
        for path in self._paths():
            is_save = path.name.isdecimal() or ocp.utils.TMP_DIR_SUFFIX in path.name
            if is_save and path.name not in kept:
                epath.Path(path).rmtree()

    def _first_whole(
        self, steps: list[int], like: Items, sizes: dict[str, int]
    ) -> tuple[int, Items]:
        faults: list[str] = []
        for step in steps:
            try:
                items = self._read(step, like)
                if items["model"].keys() < sizes.keys():
                    items["model"] |= self._read(FROZEN, {"model": None})["model"]
                if jax.tree.map(len, items["model"]) != sizes:
                    raise ValueError("its weights are not those that model.json lists.")
            except Exception as error:  # Orbax passes on the errors of several storage layers.
                faults.append(f"{self._path(step)} cannot be read: {_first_line(error)}")
                continue
            for fault in faults:
                print(f"diabolo: {fault}\nUsing step {step} instead.", file=sys.stderr)
            return step, items
        cure = "No checkpoint is whole. Restore them from a copy, or train in another --workdir."
        raise UserError("\n".join([*faults, cure]))

    def _read(self, step: int | str, like: Items) -> Items:
        arguments = {name: ocp.args.StandardRestore(tree) for name, tree in like.items()}
        orbax = _orbax()
        items = dict(orbax.restore(self._path(step), ocp.args.Composite(**arguments)))
        # Orbax notices a missing or truncated file, but not changed bytes among the weights.
        checksums = (orbax.metadata(self._path(step)).custom_metadata or {}).get("crc32")
        if checksums and any(_checksum(tree) != checksums[name] for name, tree in items.items()):
            raise ValueError("its numbers are not those that were saved.")
        return items


def _orbax() -> ocp.Checkpointer:
    """For this process alone."""
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    registry = ocp.handlers.create_default_handler_registry(model=handler, training=handler)
    composite = ocp.CompositeCheckpointHandler(
        composite_options=ocp.CompositeOptions(alone), handler_registry=registry
    )
    return ocp.Checkpointer(composite, multiprocessing_options=alone)


def _checksum(tree: object) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(leaf).data) for leaf in jax.tree.leaves(tree)]


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:300]
