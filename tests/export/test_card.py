"""The model card, as the Hub's client and a Markdown parser read it."""

import json
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from diabolo_jax.checkpoints.metadata import read_metadata
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.export.card import model_card, recorded_scores
from tests.checkpoints.kept import EXPORT

DESCRIPTION = read_metadata(EXPORT)
MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
EVALUATION = {
    "photos": 200,
    "agent": {"mean": 81.26},
    "role1": {
        "mean": 62.0,
        "per_class": {
            name: {"ap": ap, "positives": cases}
            for name, ap, cases in (("hold", 90, 9), ("kick", 34, 4), ("cut", None, 0))
        },
    },
    "role2": {"mean": None},
    "split": "vcoco-test",
    "step": 1500,
    "init": DESCRIPTION.origin,
    "boxes": "own",
}


def card_naming(name):
    taxonomy = DESCRIPTION.taxonomy
    verbs = (replace(taxonomy.verbs[0], name=name),)
    taxonomy = replace(taxonomy, classes=(name,), subjects=(name,), verbs=verbs)
    return model_card(replace(DESCRIPTION, taxonomy=taxonomy, origin=name), None, stablehlo=True)


def structure(card):
    tokens = MARKDOWN.parse(card)
    return [(token.type, [child.type for child in token.children or []]) for token in tokens]


@given(st.text("\\`*_[]()<>|#!~&;:-=\n a", min_size=1))
@example("<script>alert(1)</script> | [a](http://b) &amp; ![c](d)\n---\nlicense: mit")
def test_names_stay_text(name):
    name = f"{name}é"
    card = card_naming(name)
    assert structure(card) == structure(card_naming("plain"))
    texts = [child.content for token in MARKDOWN.parse(card) for child in token.children or []]
    assert texts.count(name.replace("\n", " ").strip()) == 2
    assert ModelCard(card).data.to_dict() == {
        "library_name": "diabolo-jax",
        "pipeline_tag": "object-detection",
        "tags": ["human-object-interaction", "efficientdet", "jax"],
    }


@pytest.mark.parametrize("change", [{}, {"step": 1000}, {"boxes": "true"}, {"init": "other"}])
def test_scores_are_given_only_if_they_belong_to_the_weights(tmp_path, change):
    (tmp_path / "evaluation.json").write_text(json.dumps(EVALUATION | change))
    scores = recorded_scores(Checkpoint(tmp_path, DESCRIPTION, {}, 1500))
    card = model_card(DESCRIPTION, scores, stablehlo=False)
    assert ("| Agent AP | 81.3 |\n| Role AP, scenario 1 | 62.0 |\n\n" in card) == (not change)
    assert ("None were on record" in card) == bool(change)
    assert ("cases:\nkick (34.0; 4).\n" in card) == (not change)
