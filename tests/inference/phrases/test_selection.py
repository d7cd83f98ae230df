"""Phrases, answered by the shipped head."""

import jax
import numpy as np
import pytest

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.inference.phrases import vocabulary
from diabolo_jax.inference.phrases.selection import Phrases
from tests.checkpoints.kept import EXPORT
from tests.phrases import SHIPPED, encode_text, riders

OWN = SHIPPED.metadata.taxonomy


@pytest.fixture(autouse=True)
def without_the_text_tower(monkeypatch):
    monkeypatch.setattr(vocabulary, "encode_text", encode_text)


@pytest.fixture(scope="module")
def program():
    model, settings = SHIPPED.module(), SHIPPED.metadata.settings.predict

    @jax.jit
    def run(detections, regions, phrases):
        found = model.interactions(detections, regions, 896, settings, phrases)
        return jax.tree.map(lambda batch: batch[0], found)

    return run


def answer(program, texts, classes=(), mount="horse"):
    """Scores by (subject, verb, target)."""
    phrases = Phrases.read(SHIPPED, texts, classes)
    raw = jax.device_get(program(*riders(phrases.taxonomy, mount), phrases.vocabulary))
    (agents, targets, scores), taxonomy = phrases.select(raw).triplets, phrases.taxonomy
    found = {
        (int(at[0]), taxonomy.verbs[taxonomy.role_verbs[at[1]]].name, int(targets[at])): scores[at]
        for at in zip(*np.nonzero(scores), strict=True)
    }
    for subject, verb in zip(*np.nonzero(agents), strict=True):
        if not taxonomy.verbs[verb].roles:
            found[int(subject), taxonomy.verbs[verb].name, NONE] = agents[subject, verb]
    return found, raw.triplets


def test_a_trained_verb_has_the_score_that_it_has_without_phrases(program):
    found, raw = answer(program, ["riding a horse", "stand"])
    role = [each.name for each in OWN.roles].index("ride_instr")
    assert found[0, "riding", 1] == raw.scores[0, role, 0] > 0.1
    assert found[2, "stand", NONE] == raw.agent_scores[2, OWN.verb_indices["stand"]] > 0


def test_only_the_class_that_is_asked_for_is_a_target(program):
    found, _ = answer(program, ["ride bicycle", "feed horse", "hug person"])
    assert set(found) == {
        (0, "feed", 1),
        (2, "feed", 1),
        (0, "hug", 2),
        (2, "hug", 0),
    }


def test_the_lexicon_knows_how_its_verbs_place_their_boxes(program):
    found, _ = answer(program, ["straddle horse", "type on horse", "straddle something"])
    assert found[0, "straddle", 1] > 3 * found[2, "straddle", 1]
    assert found[0, "straddle", 1] > 10 * found.get((0, "straddle", 3), 0)


def test_other_phrases_change_no_score_and_no_shape(program):
    alone, _ = answer(program, ["groom horse"])
    among, _ = answer(
        program, ["wave", "groom cup", *(f"v{n} dog" for n in range(99)), "groom horse"]
    )
    assert alone == pytest.approx({key: among[key] for key in alone}, rel=1e-4)
    assert program._cache_size() == 1


def test_a_triplet_that_two_phrases_ask_for_is_given_once(program):
    phrases = Phrases.read(SHIPPED, ["groom horse", "groom something"])
    raw = jax.device_get(program(*riders(OWN), phrases.vocabulary))
    _, targets, scores = phrases.select(raw).triplets
    assert sorted(targets[0, 0][scores[0, 0] > 0]) == [1, 2, 3]


def test_a_class_of_ones_own_can_be_a_target(program):
    found, _ = answer(program, ["ride camel"], ["camel", "llama"], mount="camel")
    assert found[0, "ride", 1] > 3 * found[2, "ride", 1]
    assert not answer(program, ["ride llama"], ["camel", "llama"], mount="camel")[0]


def test_a_verb_has_the_spelling_of_its_first_phrase():
    phrases = Phrases.read(SHIPPED, ["Ride horse", "ride bicycle"])
    assert list(phrases.taxonomy.verb_indices) == ["Ride"]


def test_a_trained_phrase_need_not_be_the_verbs_best_target(program):
    found, _ = answer(program, ["hold cup", "hold horse"])
    assert {(0, "hold", 1), (0, "hold", 3)} <= set(found)


def test_it_says_how_each_phrase_was_read():
    readings = Phrases.read(SHIPPED, ["cut with knife", "feed something", "zzz"]).readings
    assert list(readings.values()) == [
        "verb 'cut with', target knife; trained as cut",
        "verb 'feed', target of any class; from its words, and from boxes without photos",
        "verb 'zzz', no target; from its words",
    ]


def test_a_model_without_a_lexicon_takes_only_its_own_verbs():
    model = read_checkpoint(EXPORT)
    verb = model.metadata.taxonomy.verbs[0].name
    assert Phrases.read(model, [verb]).vocabulary is None
    with pytest.raises(UserError, match=f"takes no new words.*{verb}"):
        Phrases.read(model, ["juggle"])
