"""Scores the events of the demo's model on animated scenes, against merging runs of frames.

The model's own detections, less a tenth of them, come back to it as given boxes. An event is right
if its verb, its subject and its target are, and it overlaps the true one by half in time.
"""

import argparse
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.animation import Animation
from diabolo_jax import Detector, Event, Instance, Result
from diabolo_jax.evaluation.overlap import MATCH, iou
from diabolo_jax.video.events import Key

DROPPED = 0.1
FAINTEST = 0.1
GAPS = 0, 3, 10
"""How many frames the merging of runs may bridge."""


def true_tracks(instances: Sequence[Instance], truth: Sequence[Instance]) -> list[int]:
    """The track of the true box that each overlaps most, or -1."""
    boxes = np.array([each.box for each in truth], float)
    overlaps = [iou(np.array([each.box]), boxes) for each in instances]
    return [truth[int(x.argmax())].track or 0 if x.max() >= MATCH else -1 for x in overlaps]


def with_true_tracks(event: Event, results: Sequence[Result], owners: list[list[int]]) -> Event:
    """Each of its tracks stands for the true one that it was on most during the event."""
    votes: dict[int | None, Counter[int]] = defaultdict(Counter)
    for result, true in zip(results, owners, strict=True):
        if event.start <= (result.time or 0) <= event.end:
            for instance, owner in zip(result.instances, true, strict=True):
                votes[instance.track][owner] += 1
    best = {track: counts.most_common(1)[0][0] for track, counts in votes.items()}
    return replace(
        event, subject_track=best[event.subject_track], target_track=best.get(event.target_track)
    )


def merged_runs(results: Sequence[Result], owners: list[list[int]], gap: int) -> Iterator[Event]:
    """The baseline, which is even told who is who."""
    frames: dict[Key, list[int]] = defaultdict(list)
    for number, (result, true) in enumerate(zip(results, owners, strict=True)):
        for x in result.interactions:
            frames[true[x.subject], x.verb, None if x.target is None else true[x.target]] += [
                number
            ]
    for (subject, verb, target), numbers in frames.items():
        for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > gap + 1) + 1):
            start, end = (results[at].time or 0 for at in run[[0, -1]])
            yield Event(None, start, end, "", subject, verb, None, target, 1)


def tally(found: Sequence[Event], truth: Sequence[Event]) -> Counter[str]:
    def is_match(a: Event, b: Event) -> bool:
        same = (a.subject_track, a.verb, a.target_track) == (
            b.subject_track,
            b.verb,
            b.target_track,
        )
        shared = min(a.end, b.end) - max(a.start, b.start)
        return same and shared >= 0.5 * (max(a.end, b.end) - min(a.start, b.start))

    right = sum(any(is_match(each, true) for each in found) for true in truth)
    return Counter(right=right, found=len(found), true=len(truth))


def overlapping(animation: Animation) -> float:
    """The share of frames in which two figures' boxes have an IoU over 0.1."""
    frames = (animation.frame(number)[1] for number in range(animation.length))
    people = ([np.array([x.box]) for x in each if x.label == "person"] for each in frames)
    return fmean(any(iou(a, b)[0] > 0.1 for a, b in combinations(each, 2)) for each in people)


def measure(
    detector: Detector, seeds: range, home: Path, every: int = 1
) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in seeds:
        animation, rng, boxes = Animation(seed), random.Random(seed), home / "boxes.jsonl"
        video, truth = animation.write(home / f"{seed}.mp4"), list(animation.events())
        with boxes.open("w") as file:
            for result in detector.stream(video, every=every, threshold=FAINTEST):
                kept = [replace(x, track=None) for x in result.instances if rng.random() >= DROPPED]
                print(json.dumps(replace(result, instances=tuple(kept)).to_json()), file=file)
        events: list[Event] = []
        results = list(detector.stream(video, every=every, boxes=boxes, on_event=events.append))
        owners = [true_tracks(x.instances, animation.frame(x.frame or 0)[1]) for x in results]
        scored = tally([with_true_tracks(x, results, owners) for x in events], truth)
        counts["events"] += scored
        side = "under" if overlapping(animation) < 0.5 else "over"
        counts[f"events, where figures overlap for {side} half of the time"] += scored
        for gap in GAPS:
            counts[f"runs, bridging {gap}"] += tally([*merged_runs(results, owners, gap)], truth)
    return counts


def f1(counts: Counter[str]) -> float:
    return 200 * counts["right"] / (counts["found"] + counts["true"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the work folder of `diabolo demo`")
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1060), metavar=("FROM", "TO"))
    parser.add_argument("--every", type=int, default=1)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        counts = measure(Detector.load(flags.model), range(*flags.seeds), Path(home), flags.every)
    for name, each in sorted(counts.items()):
        print(f"{name}: F1 {f1(each):.1f}, {dict(each)}")


if __name__ == "__main__":
    main()
