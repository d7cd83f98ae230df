"""A work folder's Orbax checkpoints, which are written in the background."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from data_pipelines.errors import UserError
from diabolo_jax.training.packing import Vectors
from diabolo_jax.training.step import State

FOLDER = "checkpoints"
KEPT = 3


class Checkpoints:
    """Each has two items: `model`, all that prediction needs, and `training`, the rest."""

    def __init__(self, workdir: Path, *, read_only: bool = False) -> None:
        self.folder = workdir.resolve() / FOLDER
        options = ocp.CheckpointManagerOptions(
            max_to_keep=None if read_only else KEPT,
            read_only=read_only,
            create=not read_only,
            cleanup_tmp_directories=not read_only,
        )
        self._manager = ocp.CheckpointManager(self.folder, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with self._saving():
            self._manager.close()

    @property
    def latest(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, state: State) -> None:
        items = ocp.args.Composite(
            model=ocp.args.StandardSave(state.average),
            training=ocp.args.StandardSave(state._replace(average={})),
        )
        with self._saving():
            self._manager.save(step, args=items, force=True)

    def check(self) -> None:
        """Raises if a save has failed in the background."""
        with self._saving():
            self._manager.check_for_errors()

    def restore(self, step: int, like: State) -> State:
        """Onto the devices that hold `like`, whichever ones saved it."""
        shapes = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        items = self._restore(step, model=shapes.average, training=shapes._replace(average={}))
        return items["training"]._replace(average=items["model"])

    def restore_model(self, step: int, sizes: dict[str, int]) -> Vectors:
        """Onto the host."""
        like = {group: np.zeros(size, np.float32) for group, size in sizes.items()}
        return self._restore(step, model=like)["model"]

    def _restore(self, step: int, **like: object) -> ocp.args.Composite:
        items = {name: ocp.args.StandardRestore(tree) for name, tree in like.items()}
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**items))
        except Exception as error:  # Orbax passes on the errors of several storage layers.
            raise UserError(
                f"The checkpoint {self.folder / str(step)} cannot be read: {_first_line(error)}\n"
                "Move that folder elsewhere to go back to the checkpoint before it."
            ) from error

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(
                f"Saving a checkpoint in {self.folder} failed: {_first_line(error)}\n"
                "Earlier checkpoints are whole. Make room there, and run the same command to go on."
            ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
