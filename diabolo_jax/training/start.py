"""Where a run starts. The first host begins or resumes it, and the others follow."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from data_pipelines import records
from data_pipelines.errors import UserError
from data_pipelines.settings import Stream
from data_pipelines.training_photos import TrainingPhotos
from diabolo_jax.checkpoints.manager import Checkpoints
from diabolo_jax.checkpoints.metadata import FILE, GENERATIONS, Metadata, read_metadata
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.checkpoints.pretrained import addresses as pretrained_addresses
from diabolo_jax.checkpoints.pretrained import unfindable
from diabolo_jax.checkpoints.reading import check_shapes
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import stored_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training import resuming
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.folder import restore
from diabolo_jax.training.schedule import with_schedule
from diabolo_jax.training.starting_model import StartingModel
from diabolo_jax.training.step import State, initial_state

Streams = dict[Stream, records.Records]
OWN_BOXES = (
    "Your labels' boxes stand in for those while it trains and scores. To predict, give --boxes; "
    "or train a detector with --config=custom, and add --config.detector=ITS_WORKDIR here."
)


class Start(NamedTuple):
    model: Diabolo
    metadata: Metadata
    streams: Streams
    """Those of training, in their order, and then the photos that can test the model."""
    state: State
    """On the host."""


@dataclass(frozen=True)
class _Plan:
    """What the first host broadcasts."""

    asked: Settings
    metadata: Metadata
    addresses: dict[Stream, records.Address]


def find_start(settings: Settings, workdir: Path, hosts: Hosts) -> Start:
    if hosts.is_first:
        start = (_resume if Checkpoints(workdir).steps else _begin)(settings, workdir)
        addresses = {name: stream.address for name, stream in start.streams.items()}
        # The others score nothing, so they are spared the long list of photos.
        brief = replace(start.metadata, learned=TrainingPhotos())
        hosts.broadcast(_Plan(settings, brief, addresses), _Plan)
    else:
        start = _follow(settings, hosts.broadcast(None, _Plan))
    return start._replace(state=hosts.broadcast_arrays(start.state))


def _begin(settings: Settings, workdir: Path) -> Start:
    if (workdir / FILE).exists() and read_metadata(workdir).is_export:
        raise UserError(
            f"{workdir} holds an export. Choose another --workdir; --config.init={workdir} "
            "starts it from that model's weights."
        )
    # The starting weights come before the detection-only stream, whose records can take minutes.
    name, *others = records.training_streams(settings.data)
    first = records.prepare(settings.data, name)
    print(first.summary)
    split = records.prepare(settings.data, "evaluation")
    records.check_complete(split)
    if name == "interactions":
        records.check_complete(first)
    settings = with_schedule(settings, first.count)
    starting = StartingModel(settings, first, split)
    _, origin, notes, random, *_ = starting.initial
    if settings.detector and random:
        raise UserError(
            f"detector={settings.detector} has no weights for {random}. Train it on every class."
        )
    if settings.train.freeze and random:
        raise UserError(
            f"train.freeze would leave {random} random, since init={settings.init} has no weights "
            "for it. Set train.freeze=False, or start from a model that knows every class."
        )
    if unfound := unfindable(settings.model, first.taxonomy):
        notes.append(f"DETR cannot find {', '.join(unfound)}. {OWN_BOXES}")
    print("\n".join([f"Starting weights: {origin}", *notes]), flush=True)
    streams = {name: first} | _prepare(settings, *others)
    model, learned = starting.model(), starting.learned | TrainingPhotos.of(*streams.values())
    layout = Packing.of(model).layout
    metadata = Metadata(
        settings,
        model.taxonomy,
        origin,
        _fingerprints(streams, settings),
        layout,
        learned=learned,
        lexicon=starting.lexicon,
        pretrained=pretrained_addresses(settings.model),
    )
    streams["evaluation"] = learned.held_out(split)
    return Start(model, metadata, streams, _first_state(model, metadata))


def _resume(settings: Settings, workdir: Path) -> Start:
    earlier = read_metadata(workdir)
    settings = _as_begun(settings, earlier)
    resuming.check_settings(workdir, earlier.settings, settings)
    names = records.training_streams(settings.data)
    streams = _prepare(settings, *names)
    if _fingerprints(streams, settings) != earlier.fingerprints:
        reuse = f"--config.init={workdir} starts it from that run's weights"
        reuse = "no photo is encoded twice" if settings.model.is_pretrained else reuse
        raise UserError(
            f"{workdir} holds a run on other photos or labels than the config names now. Choose "
            f"another --workdir; {reuse}."
        )
    if settings.train.folds:  # Its thresholds are on that scale, until both are chosen again.
        predict = settings.predict.calibrated_as(earlier.settings.predict)
        settings = replace(settings, predict=predict)
    learned = earlier.learned or TrainingPhotos(complete=GENERATIONS not in earlier.origin)
    learned |= TrainingPhotos.of(*streams.values())  # Their groups may be new.
    streams["evaluation"] = learned.held_out(records.prepare(settings.data, "evaluation"))
    records.check_complete(streams["evaluation"])
    settings = with_schedule(settings, streams[names[0]].count)
    model = Diabolo(settings.model, earlier.taxonomy)
    check_shapes(workdir / FILE, earlier.shapes, jax.tree.map(np.shape, stored_weights(model)))
    metadata = replace(earlier, settings=settings, learned=learned)
    state = restore(workdir, like=_first_state(model, metadata))
    if settings.train.steps < state.step:
        raise UserError(
            f"{workdir} holds a run at step {state.step}, past train.steps={settings.train.steps}. "
            "Raise train.steps to resume it, or choose another --workdir."
        )
    print(f"Resuming {workdir} from step {state.step}.")
    return Start(model, metadata, streams, state)


def _as_begun(settings: Settings, earlier: Metadata) -> Settings:
    """A run keeps its split and scenes, and goes on without the photos that it began without."""
    begun = earlier.settings.data
    accepted = settings.data.allow_missing or begun.allow_missing or not earlier.learned
    data = replace(
        settings.data, split_rule=begun.split_rule, overlap=begun.overlap, allow_missing=accepted
    )
    return replace(settings, data=data)


def _follow(settings: Settings, plan: _Plan) -> Start:
    resuming.check_host(plan.asked, settings)
    data = _as_begun(settings, plan.metadata).data
    streams = {
        name: records.find_same(data, name, address) for name, address in plan.addresses.items()
    }
    model = Diabolo(settings.model, plan.metadata.taxonomy)
    return Start(model, plan.metadata, streams, _first_state(model, plan.metadata))


def _prepare(settings: Settings, *names: Stream) -> Streams:
    return {name: records.prepare(settings.data, name) for name in names}


def _fingerprints(streams: Streams, settings: Settings) -> dict[str, str]:
    found: dict[str, str] = {name: stream.fingerprint for name, stream in streams.items()}
    for key in ("pairs", "lexicon"):
        if path := getattr(settings.data, key):
            found[key] = hashlib.sha256(Path(path).expanduser().read_bytes()).hexdigest()[:16]
    return found


def _first_state(model: Diabolo, metadata: Metadata) -> State:
    return initial_state(model, Packing(metadata.layout), metadata.settings)
