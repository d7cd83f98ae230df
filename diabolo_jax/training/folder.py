"""A work folder, as the one host that writes there holds it."""

from pathlib import Path
from typing import Any, NamedTuple

from diabolo_jax.checkpoints.manager import Checkpoints
from diabolo_jax.training.logs import Logs
from diabolo_jax.training.step import State


class Progress(NamedTuple):
    """A checkpoint's `training` item. Its EMA is the `model` item, so `average` stays empty."""

    step: Any
    parameters: Any
    optimiser: Any
    average: Any
    skipped: Any

    @classmethod
    def of(cls, state: State) -> "Progress":
        return cls(state.step, state.parameters, state.optimiser, {}, state.skipped)


def restore(workdir: Path, like: State) -> State:
    sizes = {group: len(vector) for group, vector in (like.ema | like.frozen).items()}
    items = Checkpoints(workdir).restore(Progress.of(like), sizes)
    ema = {group: items["model"].pop(group) for group in like.ema}
    step, parameters, optimiser, _, skipped = items["training"]
    return State(step, parameters, optimiser, ema, items["model"], skipped)


class WorkFolder:
    def __init__(self, path: Path, start: State) -> None:
        self.path, self.checkpoints = path, Checkpoints(path)
        self.logs = Logs(path, int(start.step))
        self.checkpoints.save_frozen(start.frozen, anew=not start.step)

    def save(self, state: State) -> None:
        # The logs go first: a resumed run never takes a saved step again, so could not fill a gap.
        self.logs.flush()
        self.checkpoints.save(int(state.step), {"model": state.ema, "training": Progress.of(state)})

    def close(self) -> None:
        self.checkpoints.wait()
        self.logs.flush()
