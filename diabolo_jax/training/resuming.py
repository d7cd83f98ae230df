"""Whether a work folder is free, and holds the run that a config asks for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from data_pipelines.errors import UserError
from diabolo_jax.saved.description import Description
from diabolo_jax.settings import Settings, flatten

MAY_CHANGE = (
    "data.root",
    "data.records",
    "predict.",
    "train.steps",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
    "train.profile",
)


@contextmanager
def claim(workdir: Path) -> Iterator[None]:
    """The system lets go of the lock however the process ends."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(workdir / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is using {workdir}. Choose another --workdir.") from None
    with held:
        yield


def check_settings(workdir: Path, earlier: Description, settings: Settings, step: int) -> None:
    before, now = flatten(asdict(earlier.settings)), flatten(asdict(settings))
    changes = [
        f"\n  {key}: {before[key]} there, {value} now"
        for key, value in now.items()
        if value != before[key] and not key.startswith(MAY_CHANGE)
    ]
    if changes:
        raise UserError(
            f"{workdir} holds a run with another config:{''.join(changes)}\n"
            "Put those keys back to resume it, or choose another --workdir."
        )
    if settings.train.steps < step:
        raise UserError(
            f"{workdir} holds a run at step {step}, past train.steps={settings.train.steps}. "
            "Raise train.steps to resume it, or choose another --workdir."
        )


def check_data(workdir: Path, earlier: Description, fingerprints: Mapping[str, str]) -> None:
    if fingerprints != earlier.fingerprints:
        raise UserError(
            f"{workdir} holds a run on other photos or labels than data.root has now. Choose "
            f"another --workdir; --config.init={workdir} starts it from that run's weights."
        )
