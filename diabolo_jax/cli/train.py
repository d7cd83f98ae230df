"""`diabolo train`: prepare what is missing, train or resume, and evaluate."""

import os
from argparse import Namespace
from pathlib import Path

from data_pipelines import records
from data_pipelines.errors import UserError
from data_pipelines.storage import location
from diabolo_jax.config import read_settings
from diabolo_jax.process import run_on_the_calling_thread
from diabolo_jax.settings import Settings
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.cluster.place import find_place


def run(flags: Namespace) -> None:
    check_flags(flags)
    settings = read_settings(flags.config, flags.overrides)
    if flags.dry_run:
        from diabolo_jax.training.memory import dry_run
        from diabolo_jax.training.targets import find_target

        target = None if flags.target is None else find_target(flags.target)
        return dry_run(settings, flags.memory, target)
    hosts = Hosts()
    if flags.distributed:
        place = find_place(flags.coordinator, flags.processes, flags.process, os.environ)

        from diabolo_jax.training.cluster.cluster import Cluster

        hosts = Cluster(place)
    train(settings, flags.workdir or f"runs/{Path(flags.config).stem}", hosts)


def train(settings: Settings, workdir: str | os.PathLike, hosts: Hosts | None = None) -> None:
    hosts = hosts or Hosts()
    with hosts.joined():
        # Absent data is the commonest mistake, and is reported before the slow imports.
        if hosts.is_first and not (location(workdir) / "model.json").exists():
            records.check(settings.data, (*records.training_streams(settings.data), "evaluation"))

        from diabolo_jax.training import run

        if type(hosts) is Hosts:  # Among several, a step waits for the others.
            run_on_the_calling_thread()
        run.train(settings, location(workdir), hosts)


def check_flags(flags: Namespace) -> None:
    for name in ("coordinator", "processes", "process"):
        if getattr(flags, name) is not None and not flags.distributed:
            raise UserError(f"--{name} is for a run on several hosts. Add --distributed.")
    if flags.memory and not flags.dry_run:
        raise UserError("--memory is what a dry run checks against. Add --dry-run.")
    if flags.target is not None and not flags.dry_run:
        raise UserError("--target is what a dry run compiles for. Add --dry-run.")
