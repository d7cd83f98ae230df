"""The weights that a run starts from: the `init` key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from data_pipelines.datasets import DATASETS
from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.errors import UserError
from data_pipelines.training_photos import TrainingPhotos
from data_pipelines.words import gerund, role_words
from diabolo_jax.checkpoints import published
from diabolo_jax.checkpoints.effdet import from_effdet, from_timm
from diabolo_jax.checkpoints.metadata import GENERATIONS
from diabolo_jax.checkpoints.reading import Checkpoint, locate, read_checkpoint
from diabolo_jax.checkpoints.recall import learned_by
from diabolo_jax.checkpoints.torch_file import read_torch_file
from diabolo_jax.checkpoints.transfer import Initialised, folded, mismatch, output_names, transfer
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Thresholds

CLASS_VECTORS = "head/spatial/classes/kernel"
COCO_SLOTS: dict[int, Sequence[str | None]] = {
    80: list(COCO_CLASSES.values()),
    90: [COCO_CLASSES.get(slot + 1) for slot in range(90)],
}


def initialise(model: Diabolo, init: str, detector: str = "") -> Initialised:
    """Give a freshly made model the weights that `init` names, and the detector of `detector`."""
    start = _from_init(model, init)
    if not detector:
        return start
    earlier = read_checkpoint(detector)
    taken = _detector_of(earlier, start.model, _origin(detector, earlier))
    instances = earlier.metadata.thresholds.instances
    return start._replace(
        model=taken.model,
        origin=f"{taken.origin}{GENERATIONS}{start.origin}",
        random=taken.random,
        learned=start.learned | learned_by(earlier.metadata),
        thresholds=replace(start.thresholds or Thresholds(), instances=instances),
    )


def _from_init(model: Diabolo, init: str) -> Initialised:
    detector = model.settings.detector
    if init == "none" and model.settings.is_pretrained:
        origin = "none: a new head on DETR, which saw most of V-COCO's test photos, and SigLIP 2"
        return Initialised(model, origin, [], "")
    if init == "none":
        return Initialised(model, "none: random weights", [], "the whole detector")
    if init == "imagenet":
        repository = published.imagenet_repository(detector)
        weights = from_timm(load_file(published.fetch_imagenet(repository)), model, repository)
        return transfer(model, weights, {}, f"imagenet: {repository}")
    if init == "coco":
        path = published.fetch_coco(detector)
        origin = f"coco: {path.name}, trained on train2017, which holds most V-COCO test photos"
        return _from_effdet_file(model, path, origin)
    path = Path(init).expanduser()
    if path.is_file():
        return _from_effdet_file(model, path, f"effdet weights: {path.name}")
    if "://" not in init and not locate(init).exists():
        raise UserError(
            f"init={init} does not exist. Give coco, imagenet, none, pretrained, "
            "a work folder, an export, hf://OWNER/NAME, or a file of effdet weights."
        )
    return _from_model(model, init)


def _from_model(model: Diabolo, init: str) -> Initialised:
    earlier = read_checkpoint(init)
    origin, learned = _origin(init, earlier), learned_by(earlier.metadata)
    if earlier.metadata.settings.model.is_pretrained != model.settings.is_pretrained:
        raise mismatch(model, "the detector", origin)
    if model.settings.is_pretrained:
        return _head_of(earlier, model, origin)._replace(learned=learned)
    if type(earlier.module().head) is type(model.head):
        names = output_names(earlier.metadata.taxonomy)
        return transfer(model, earlier.weights, names, origin)._replace(learned=learned)
    start = _detector_of(earlier, model, origin)
    notes = [*start.notes, "Only the detector is taken: the heads differ."]
    return start._replace(notes=notes, learned=learned)


def _origin(name: str, earlier: Checkpoint) -> str:
    data = earlier.metadata.settings.data
    return (
        f"{name}, trained for {earlier.step} steps on {data.dataset} with {data.eval_split} "
        f"held out{GENERATIONS}{earlier.metadata.origin}"
    )


def _detector_of(earlier: Checkpoint, model: Diabolo, origin: str) -> Initialised:
    weights = {k: v for k, v in earlier.weights.items() if k.startswith("detector/")}
    return transfer(model, weights, {"classes": earlier.metadata.taxonomy.classes}, origin)


def _head_of(earlier: Checkpoint, model: Diabolo, origin: str) -> Initialised:
    """A verb keeps its weights under any of its words, if the earlier one has its roles."""
    metadata, ours, theirs = earlier.metadata, model.taxonomy, earlier.metadata.taxonomy
    by_words = {gerund(verb.name): verb for verb in theirs.verbs}
    words = role_words(theirs, DATASETS.get(metadata.settings.data.dataset).role_words)
    for role, its in zip(theirs.roles, words, strict=True):
        by_words |= {} if role.slot else dict.fromkeys(map(gerund, its), theirs.verbs[role.verb])
    same = {
        verb.name: old.name
        for verb in ours.verbs
        if (old := by_words.get(gerund(verb.name)))
        and min(len(old.roles), 1) <= len(verb.roles) <= len(old.roles)
    }
    verbs = tuple(replace(verb, name=same.get(verb.name, "")) for verb in ours.verbs)
    is_new = {name: name.casefold() not in folded(theirs.classes) for name in ours.classes}
    classes = tuple(
        theirs.subjects[0] if is_new[name] and name in ours.subjects else name
        for name in ours.classes
    )
    # The spatial branch has learned to do without an object's class, as a vector of zeros.
    blank = {CLASS_VECTORS: 0 * weights_of(model)[CLASS_VECTORS]} if metadata.lexicon else {}
    weights = {k: v for k, v in earlier.weights.items() if k.startswith("head/")}
    asked = output_names(replace(ours, classes=classes, verbs=verbs))
    model = transfer(with_weights(model, blank), weights, output_names(theirs), origin, asked).model
    new = tuple(name for name in ours.verb_indices if name not in same)
    kinds = ("keep what they learned", tuple(same)), ("start from their words", new)
    notes = [f"Verbs that {how}: {', '.join(names)}" for how, names in kinds if names]
    thresholds = metadata.thresholds.uncalibrated(metadata.settings.predict)
    return Initialised(
        model, origin, notes, "", TrainingPhotos(), metadata.lexicon, new, thresholds
    )


def _from_effdet_file(model: Diabolo, path: Path, origin: str) -> Initialised:
    weights = from_effdet(_tensors_in(path), model, str(path))
    slots = weights["detector/class_head/output/bias"].shape[-1]
    return transfer(model, weights, {"classes": COCO_SLOTS.get(slots, [None] * slots)}, origin)


def _tensors_in(path: Path) -> Mapping[str, np.ndarray]:
    """effdet saves either the bare tensors, or a checkpoint with their average beside them."""
    try:
        content = load_file(path) if path.suffix == ".safetensors" else read_torch_file(path)
    except SafetensorError as error:
        raise UserError(f"Cannot read {path}: {error}. Fetch it again.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no named tensors. Save the model's state_dict().")
    tensors: Any = content.get("state_dict_ema") or content.get("state_dict") or content
    return {k.removeprefix("module.").removeprefix("model."): v for k, v in tensors.items()}
