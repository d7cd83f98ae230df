"""The model that `predict` runs, with the phrases and the boxes that its flags give."""

from argparse import Namespace
from collections.abc import Sequence

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxFile, Say
from diabolo_jax.checkpoints.metadata import read_metadata
from diabolo_jax.checkpoints.pretrained import unfindable
from diabolo_jax.checkpoints.reading import locate
from diabolo_jax.inference.detector import Detector
from diabolo_jax.inference.given import boxes_for_files
from diabolo_jax.inference.phrases.reading import explicit_target, is_any, read_phrase_file


def load_detector(
    flags: Namespace, files: Sequence[str], say: Say
) -> tuple[Detector, BoxFile | None]:
    """With given boxes, an explicit target may be any class of theirs."""
    folder = locate(flags.model)  # Once, so that the Hub is asked once.
    metadata = read_metadata(folder)
    phrases = [*(flags.find or ()), *(read_phrase_file(flags.find_file) if flags.find_file else ())]
    named = [x for x in map(explicit_target, phrases) if x and not is_any(x)] if flags.boxes else []
    detector = Detector.load(folder, find=phrases or None, classes=named)
    for phrase, reading in detector.readings.items():
        say(f"{phrase}: {reading}")
    if not flags.boxes:
        if unfound := unfindable(metadata.settings.model, metadata.taxonomy):
            say(f"DETR cannot find {', '.join(unfound)}. Give another detector's with --boxes.")
        return detector, None
    boxes = boxes_for_files(flags.boxes, detector.taxonomy, files, say)
    given = {each.label for entry in boxes.entries.values() for each in entry.detections}
    for name in detector.taxonomy.classes[len(metadata.taxonomy.classes) :]:
        if name not in given:
            raise UserError(f"Neither the model nor {flags.boxes.path} has the class {name!r}.")
    return detector, boxes
