"""`diabolo train`: prepare what is missing, train or resume, and evaluate."""

from pathlib import Path

from data_pipelines import records
from diabolo_jax.settings import Settings


def run(settings: Settings, workdir: Path) -> None:
    # Absent data is the commonest mistake, and is reported before the seconds that imports take.
    records.check(settings.data, (*records.training_streams(settings.data), "evaluation"))

    from diabolo_jax.training.run import train

    train(settings, workdir)
