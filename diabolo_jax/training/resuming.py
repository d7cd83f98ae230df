"""Whether a work folder, or the first host, has the config that is asked for."""

from dataclasses import asdict
from pathlib import Path

from data_pipelines.errors import UserError
from diabolo_jax.settings import Settings, flatten

PATHS = (
    "data.root",
    "data.labels",
    "data.photos",
    "data.taxonomy",
    "data.pairs",
    "data.lexicon",
    "data.records",
)
"""What lies there is told by its fingerprint."""

MAY_CHANGE = (
    *PATHS,
    "data.allow_missing",
    "predict.",
    "train.steps",
    "train.folds",
    "train.log_every",
    "train.eval_every",
    "train.checkpoint_every",
    "train.profile",
    "train.remat",
    "train.accumulate",
)


def check_settings(workdir: Path, earlier: Settings, settings: Settings) -> None:
    if changes := _changes(earlier, settings, MAY_CHANGE):
        raise UserError(
            f"{workdir} holds a run with another config:{changes}\n"
            "Put those keys back to resume it, or choose another --workdir."
        )
    if earlier.train.accumulate != settings.train.accumulate:
        print(
            f"train.accumulate was {earlier.train.accumulate}. Batch norm now takes its statistics "
            "over other groups of images, so the losses will differ a little."
        )


def check_host(first: Settings, settings: Settings) -> None:
    if changes := _changes(first, settings, PATHS):
        raise UserError(f"Host 0 has another config:{changes}\nGive every host the same one.")


def _changes(theirs: Settings, ours: Settings, ignored: tuple[str, ...]) -> str:
    there, now = flatten(asdict(theirs)), flatten(asdict(ours))
    return "".join(
        f"\n  {key}: {there[key]} there, {value} now"
        for key, value in now.items()
        if value != there[key] and not key.startswith(ignored)
    )
