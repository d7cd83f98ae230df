"""Videos whose frames are written out as the model's predictions, so that no model runs."""

import numpy as np
from PIL import Image

from data_pipelines.formats.instances import Instance
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Category, Taxonomy, Verb
from diabolo_jax.inference.postprocess import postprocess
from diabolo_jax.inference.result import Result
from diabolo_jax.inference.tracking import with_tracks
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import Detections, PaddedPredictions, Triplets

ACTION = Category("action")
TAXONOMY = Taxonomy(
    "scripted",
    ("person", "cup", "bowl"),
    (0, 1, 2),
    (Verb("stand", ACTION), Verb("hold", ACTION, ("obj",))),
)
GREY = Image.new("RGB", (640, 480), "grey")


def person(x=100, score=0.9, track=None):
    return Instance((x, 100, x + 80, 300), "person", score, track=track)


def cup(x=200, label="cup"):
    return Instance((x, 180, x + 30, 220), label, 0.9)


def frame(instances, stand=0, hold=0, given=False, photo=GREY):
    """The first instance stands, and holds the last if that is another. Thresholds are 0.5."""
    count = max(1, len(instances))
    detections = Detections(np.zeros((count, 4)), np.zeros(count, int), np.zeros(count))
    for at, each in enumerate(instances):
        detections.boxes[at], detections.scores[at] = each.box, each.score
        detections.classes[at] = TAXONOMY.class_indices[each.label]
    triplets = Triplets(np.zeros((count, 2)), np.full((count, 1, 1), NONE), np.zeros((count, 1, 1)))
    triplets.agent_scores[0, 0], triplets.scores[0] = stand, hold
    triplets.targets[0] = count - 1 or NONE

    def result(video, number, time, shot=0):
        blank = Result(video, *photo.size, frame=number, time=time, pixels=photo, shot=shot)
        boxes, found = instances if given else None, PaddedPredictions(detections, triplets)
        return postprocess(blank, photo.size, TAXONOMY, Thresholds.all_at(0.5), boxes, found)

    return result


def video(frames, rate=10, name="a.mp4", times=None, cut=None):
    for number, each in enumerate(frames):
        time = times[number] if times else round(number / rate, 6)
        yield each(name, number, time, int(cut is not None and number >= cut))


def follow(results):
    """Each frame's tracks, and the events."""
    events = []
    tracked = with_tracks(results, TAXONOMY, events.append, {})
    return [[each.track for each in result.instances] for result in tracked], events


def spans(events):
    return [(each.verb, each.start, each.end) for each in events]
