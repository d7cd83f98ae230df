"""The model card: a README with the front matter that the Hugging Face Hub reads."""

import math
import re

import jinja2
import msgspec

from data_pipelines.datasets import DATASETS
from diabolo_jax.checkpoints.history import EVALUATION
from diabolo_jax.checkpoints.metadata import Metadata
from diabolo_jax.checkpoints.reading import Checkpoint

MARKUP = re.compile(r"[\\`*_{}\[\]<>()#+!|~&$@]|[.:](?=\S)")
"""What Markdown, HTML, formulas, emoji codes or automatic links would act on within a line."""
WEAKEST = 5


class _Class(msgspec.Struct):
    ap: float | None
    positives: int


class _Metric(msgspec.Struct, frozen=True):
    mean: float | None = None
    per_class: dict[str, _Class] = {}

    @property
    def weakest(self) -> list[tuple[str, _Class]]:
        """Of those under the mean."""
        below = {
            n: c
            for n, c in self.per_class.items()
            if c.positives and (c.ap or 0) < (self.mean or 0)
        }
        return sorted(below.items(), key=lambda item: item[1].ap or 0)[:WEAKEST]


class _Detection(msgspec.Struct):
    map: float | None


class RecordedScores(msgspec.Struct):
    """The part of a work folder's `evaluation.json` that a card needs."""

    step: int
    init: str
    boxes: str
    split: str
    photos: int
    agent: _Metric = _Metric()
    role1: _Metric = _Metric()
    role2: _Metric = _Metric()
    full: _Metric = _Metric()
    rare: _Metric = _Metric()
    non_rare: _Metric = _Metric()
    detection: _Detection | None = None


def recorded_scores(checkpoint: Checkpoint) -> RecordedScores | None:
    """Training's scores, if they are those of these very weights, on their own boxes."""
    path = checkpoint.folder / EVALUATION
    try:
        content = path.read_bytes() if path.exists() else b""
        scores = msgspec.json.decode(content, type=RecordedScores)
    except msgspec.DecodeError:
        return None
    facts = scores.step, scores.init, scores.boxes
    return scores if facts == (checkpoint.step, checkpoint.metadata.origin, "own") else None


def model_card(metadata: Metadata, scores: RecordedScores | None, stablehlo: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("card.md.jinja").render(
        metadata=metadata,
        settings=metadata.settings,
        dataset=DATASETS.get(metadata.settings.data.dataset),
        taxonomy=metadata.taxonomy,
        weights=sum(map(math.prod, metadata.shapes.values())),
        scores=scores,
        stablehlo=stablehlo,
    )


def _as_text(value: object) -> str:
    """Every value passes through here, so that a user's names are never markup."""
    if isinstance(value, float):
        return f"{value:.1f}"
    line = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return MARKUP.sub(r"\\\g<0>", line)
