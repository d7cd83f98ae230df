"""The demo's figures and toys in motion, with the true tracks and events.

Figures walk to and fro in lanes that overlap, so that they cross and hide each other. Each changes
its posture and action now and then. A toy is there from before its turn until after it.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from PIL import Image

from data_pipelines.datasets.drawn import layout, scenes, sprites
from data_pipelines.formats.instances import Instance
from diabolo_jax.video.events import Event

SIZE, RATE = layout.SIZE, 10
TOYS = {"kick": ("ball",), "fly": ("kite",), "beat": ("drum", "sticks")}
ACT_SECONDS = 2.5, 6.0
SPEEDS = 12, 30
"""In pixels a second. A figure is about 25 wide."""
TOY_SIZE, TOY_PLACES, TOY_FRAMES = 22, 5, 5
"""Toys lie in a row at the bottom, each for some frames longer than it is used."""


@dataclass(frozen=True)
class Act:
    first: int
    last: int
    posture: str
    action: str | None
    greeted: int


class Animation:
    """Figures have the tracks from 0, and toys those from 100."""

    def __init__(self, seed: int, seconds: float = 12) -> None:
        rng, self.length = random.Random(seed), round(seconds * RATE)
        self._background = rng.choice(scenes.BACKGROUNDS)
        self._colours = rng.sample(scenes.COLOURS, rng.choice((2, 3)))
        figures = range(len(self._colours))
        self._walks = [
            (rng.random() * 2 * SIZE, rng.uniform(*SPEEDS), lane + rng.uniform(-2, 2))
            for lane in np.linspace(54, 100, len(figures))
        ]
        if len(figures) == 2:
            self._walks[1] = (*self._walks[1][:2], rng.uniform(64, 84))
        self._toys: list[tuple[str, int, Act, int]] = []
        self._acts = [[*self._plan(rng, figure)] for figure in figures]

    def frame(self, number: int) -> tuple[Image.Image, list[Instance]]:
        picture, instances = Image.new("RGB", (SIZE, SIZE), self._background), []

        def put(label: str, track: int, look: Image.Image, x: float, bottom: float) -> None:
            left, top = round(x - look.width / 2), round(bottom - look.height)
            picture.paste(look, (left, top), look)
            box = left, top, left + look.width, top + look.height
            instances.append(Instance(box, label, track=track))

        for figure, (start, speed, lane) in enumerate(self._walks):
            act, reach = self._act(figure, number), SIZE - 44
            flag = self._colours[act.greeted] if act.action == "wave" else None
            look = sprites.figure(self._colours[figure], act.posture, act.action, flag, 47)
            along = abs((start + speed * number / RATE) % (2 * reach) - reach)
            put("person", figure, look, 22 + along, lane + 2)
        for track, (name, figure, act, place) in enumerate(self._toys, 100):
            if act.first - TOY_FRAMES <= number <= act.last + TOY_FRAMES:
                look = sprites.toy(name, self._colours[figure], TOY_SIZE)
                put(name, track, look, (place + 0.5) * SIZE / TOY_PLACES, SIZE - 1)
        return picture, instances

    def events(self) -> Iterator[Event]:
        for figure, acts in enumerate(self._acts):
            blank = Event(None, 0, 0, "person", figure, "", None, None, 1)
            for posture, group in groupby(acts, lambda act: act.posture):
                run = list(group)
                yield replace(
                    blank, start=run[0].first / RATE, end=run[-1].last / RATE, verb=posture
                )
            for act in filter(lambda act: act.action, acts):
                toys = enumerate(self._toys, 100)
                own = [(name, at) for at, (name, by, of, _) in toys if (by, of) == (figure, act)]
                target, track = own[0] if own else ("person", act.greeted)
                start, end, verb = act.first / RATE, act.last / RATE, str(act.action)
                yield Event(None, start, end, "person", figure, verb, target, track, 1)

    def write(self, path: Path, repeats: int = 1, every: int = 1) -> Path:
        """`every` divides the rate."""
        frames = [self.frame(number)[0] for number in range(0, self.length, every)]
        with av.open(path, "w") as container:
            stream = container.add_stream(
                "libx264", RATE // every, {"crf": "12", "preset": "veryfast"}
            )
            codec = stream.codec_context
            codec.width, codec.height, codec.pix_fmt = SIZE, SIZE, "yuv444p"
            for picture in frames * repeats:
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
            container.mux(stream.encode(None))
        return path

    def _act(self, figure: int, number: int) -> Act:
        return next(act for act in self._acts[figure] if number <= act.last)

    def _plan(self, rng: random.Random, figure: int) -> Iterator[Act]:
        first, action = 0, None
        while first < self.length:
            last = first + round(rng.uniform(*ACT_SECONDS) * RATE)
            last = last if last + ACT_SECONDS[0] * RATE < self.length else self.length - 1
            margin = 2 * TOY_FRAMES
            taken = {
                place
                for _, _, act, place in self._toys
                if act.first - margin <= last and first <= act.last + margin
            }
            free = rng.sample(sorted({*range(TOY_PLACES)} - taken), TOY_PLACES - len(taken))
            # As in the demo's scenes, one figure at most waves.
            actions = [
                None,
                *["wave"] * (not figure),
                *(x for x in TOYS if len(TOYS[x]) <= len(free)),
            ]
            action = rng.choice([each for each in actions if each != action] or [None])
            posture = "stand" if action == "kick" else rng.choice(("stand", "sit"))
            yield (act := Act(first, last, posture, action, rng.randrange(1, len(self._colours))))
            self._toys += [(name, figure, act, free.pop()) for name in TOYS.get(str(action), ())]
            first = last + 1
