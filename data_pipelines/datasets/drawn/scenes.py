"""Makes up who does what to what, and lays it out at random.

A verb shows in its subject's pose. A toy has the colour of the figure that plays with it, and a
flag the colour of the figure that it greets. Where things lie says nothing about either.
"""

import io
import random
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageOps

from data_pipelines.datasets.drawn import layout, sprites
from data_pipelines.datasets.drawn.layout import SIZE
from data_pipelines.scene import NONE, Row, Scene
from data_pipelines.taxonomy import Category, Protocol, Taxonomy, Verb

COLOURS = ("#e5322d", "#1f63e0", "#17a648", "#f7c500")
GREY = "#9097a1"
BACKGROUNDS = ("#f8f4ea", "#eef3f8", "#f0f5ec", "#f7f0f0")
FIGURE_SIZES = (44, 47, 50)
TOY_SIZES = (20, 22, 24, 26)
TOYS = ("ball", "kite", "drum", "sticks")

_POSTURE = Category("posture", exclusive=True)
_PLAY = Category("play", targets="object")
TAXONOMY = Taxonomy(
    name="drawn",
    classes=("person", *TOYS),
    class_ids=tuple(range(1, len(TOYS) + 2)),
    verbs=(
        Verb("stand", _POSTURE),
        Verb("sit", _POSTURE),
        Verb("kick", _PLAY, ("obj",)),
        Verb("fly", _PLAY, ("obj",)),
        Verb("beat", _PLAY, ("obj", "instr")),
        Verb("wave", Category("social", targets="person"), ("obj",)),
    ),
    protocol=Protocol(several_targets=True),
)
_VERBS = [verb.name for verb in TAXONOMY.verbs]


@dataclass
class _Cast:
    """A scene before it is laid out. The figures come first."""

    rng: random.Random
    names: list[str] = field(default_factory=list)
    looks: list[Image.Image] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def add(self, name: str, look: Image.Image) -> int:
        self.names.append(name)
        self.looks.append(ImageOps.mirror(look) if self.rng.random() < 0.5 else look)
        return len(self.names) - 1

    def add_toy(self, name: str, colour: str) -> int:
        return self.add(name, sprites.toy(name, colour, self.rng.choice(TOY_SIZES)))

    def does(self, subject: int, verb: str, target: int = NONE, instrument: int = NONE) -> None:
        self.rows.append((subject, _VERBS.index(verb), target, instrument))


def draw_scene(seed: int, overlap: float = 0) -> Scene:
    """The same for the same seed, as a PNG. With a chance of `overlap`, figures hide each other."""
    rng = random.Random(seed)
    # Without overlap no number is drawn here: stored runs resume only on the scenes they had.
    is_huddle = overlap > 0 and rng.random() < overlap
    boxes = None
    while boxes is None:
        cast = _cast(rng)
        boxes = layout.lay_out(cast.looks, cast.names.count("person") if is_huddle else 0, rng)
    image = Image.new("RGB", (SIZE, SIZE), rng.choice(BACKGROUNDS))
    for look, box in rng.sample([*zip(cast.looks, boxes, strict=True)], len(boxes)):
        image.paste(look, box, mask=look)
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    classes = np.array([TAXONOMY.classes.index(name) for name in cast.names], np.int32)
    return Scene(
        id=seed,
        image=encoded.getvalue(),
        width=SIZE,
        height=SIZE,
        boxes=np.array(boxes, np.float32),
        classes=classes,
        areas=np.array([look.width * look.height for look in cast.looks], np.float32),
        crowd=np.zeros(len(boxes), bool),
        ignored=np.zeros(len(boxes), bool),
        labelled=np.array(TAXONOMY.is_subject)[classes],
        interactions=np.array(cast.rows, np.int32),
    )


def _cast(rng: random.Random) -> _Cast:
    cast = _Cast(rng)
    colours = rng.sample(COLOURS, rng.choice((2, 3, 3)))
    actions = rng.choices(("kick", "fly", "beat", None), (3, 3, 3, 1), k=len(colours))
    # One waves at most: a figure that both waved and was waved at would need two embeddings.
    if rng.random() < 0.6:
        actions[0] = "wave"
    for subject, action in enumerate(actions):
        _add_figure(cast, subject, action, colours)
    for subject, action in enumerate(actions):
        _add_toys(cast, subject, action, colours[subject])
    unused = [GREY, *(colour for colour in COLOURS if colour not in colours)]
    for _ in range(rng.choice((1, 2))):
        cast.add_toy(rng.choice(TOYS), rng.choice(unused))
    return cast


def _add_figure(cast: _Cast, subject: int, action: str | None, colours: list[str]) -> None:
    rng = cast.rng
    posture = "stand" if action == "kick" else rng.choice(("stand", "sit"))
    cast.does(subject, posture)
    flag = None
    if action == "wave":
        others = [other for other in range(len(colours)) if other != subject]
        target = rng.choice(others) if rng.random() < 0.8 else NONE
        cast.does(subject, action, target)
        flag = None if target == NONE else colours[target]
    size = rng.choice(FIGURE_SIZES)
    cast.add("person", sprites.figure(colours[subject], posture, action, flag, size))


def _add_toys(cast: _Cast, subject: int, action: str | None, colour: str) -> None:
    match action:
        case "kick":
            cast.does(subject, action, cast.add_toy("ball", colour))
        case "fly":
            for _ in range(cast.rng.choice((1, 2))):
                cast.does(subject, action, cast.add_toy("kite", colour))
        case "beat":
            cast.does(subject, action, cast.add_toy("drum", colour), cast.add_toy("sticks", colour))
