import json
import random
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Protocol
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.table import print_scores
from tests.evaluation import plain_loops
from tests.evaluation.cases import (
    CUP,
    CUT,
    CUT_INSTR,
    HOLD,
    HOLD_OBJ,
    NO_BOX,
    PERSON,
    PLAIN,
    SEVERAL,
    SMILE,
    predictions,
    random_case,
    scene,
    square,
    true_detections,
)

seeds, taxonomies = st.integers(0, 10**6), st.sampled_from([PLAIN, SEVERAL])


def holder(id=1):
    return scene([PERSON, CUP, CUP], [(0, HOLD, 1, NONE)], id)


def holds(id, target, confidence):
    return id, square(0), {HOLD: confidence}, [(HOLD_OBJ, target, confidence)]


def scored(rows, scenes, taxonomy=PLAIN):
    return score(predictions(rows), scenes, taxonomy).to_json()


def means(groups):
    return {name: each["mean"] for name, each in groups.items()}


@given(seeds, taxonomies)
def test_every_class_scores_as_in_plain_loops(seed, taxonomy):
    scenes, rows = random_case(seed, taxonomy)
    result = scored(rows, scenes, taxonomy)
    classes = [("agent", verb.name, (index,)) for index, verb in enumerate(taxonomy.verbs)] + [
        (f"role{scenario}", role.name, (role.verb, index, scenario))
        for index, role in enumerate(taxonomy.roles)
        for scenario in (1, 2)
    ]
    for metric, name, which in classes:
        ap, positives = plain_loops.evaluate(scenes, rows, taxonomy, *which)
        ours = result[metric]["per_class"][name]
        assert (ours["ap"] or 0, ours["positives"]) == (pytest.approx(ap), positives)


@given(seeds, taxonomies)
def test_tied_scores_give_the_same_result_in_any_order(seed, taxonomy):
    scenes, rows = random_case(seed, taxonomy, tied=True)
    shuffled = [(*row[:3], row[3][::-1]) for row in random.Random(seed).sample(rows, len(rows))]
    assert scored(shuffled, scenes[::-1], taxonomy) == scored(rows, scenes, taxonomy)


def test_a_tie_is_taken_whole():
    rows = [holds(1, square(1), 0.5), holds(1, square(2), 0.5)]
    assert scored(rows, [holder()])["role1"]["mean"] == 50


@pytest.mark.parametrize("seed", range(5))
def test_the_range_of_ties_holds_all_their_orders(seed):
    rng, scenes = random.Random(seed), [holder(id) for id in range(3)]
    triplets = [
        (rng.randrange(3), square(rng.choice([1, 2])), rng.choice([1, 2])) for _ in range(3)
    ]
    triplets += [(0, square(1), 2), (1, square(2), 2)]

    def role(nudges):
        rows = [holds(*each[:2], each[2] + n / 8) for each, n in zip(triplets, nudges, strict=True)]
        return score(predictions(rows), scenes, PLAIN).role1

    untied = [role(order) for order in permutations(range(5))]
    means = [each.mean for each in untied]
    low, high = role([0] * 5).tie_range
    assert low <= min(means) and high == pytest.approx(max(means))
    assert not any(each.tie_range for each in untied)


def test_ap_is_the_area_under_the_envelope():
    # Wrong, right, right, with a third positive never found: 2/3 at both recalls.
    rows = [holds(1, square(2), 0.9), holds(1, square(1), 0.8), holds(2, square(1), 0.7)]
    result = scored(rows, [holder(1), holder(2), holder(3)])
    assert result["role1"]["mean"] == pytest.approx(100 * (2 / 3 + 2 / 3) / 3)


def test_only_scenario_2_forgives_a_target_where_there_is_none():
    scenes = [scene([PERSON, CUP], [(0, HOLD, NONE, NONE)])]
    for target, expected in ((square(1), 0), (NO_BOX, 100), ([0] * 4, 100)):
        result = scored([holds(1, target, 0.5)], scenes)
        assert (result["role1"]["mean"], result["role2"]["mean"]) == (expected, 100)


def test_an_instrument_is_kept_when_a_verb_has_several_rows():
    scenes = [scene([PERSON, CUP, CUP, CUP], [(0, CUT, 1, 3), (0, CUT, 2, NONE)])]
    rows = [(1, square(0), {}, [(CUT_INSTR, square(3), 0.5)])]
    roles = scored(rows, scenes, SEVERAL)["role1"]["per_class"]
    assert roles["cut_instr"] == {"ap": 100, "interval": None, "positives": 1}
    assert roles["cut_obj"] == {"ap": 0, "interval": None, "positives": 2}


def test_no_predictions_at_all_score_zero():
    result = scored([], [holder()])
    assert [result[metric]["mean"] for metric in ("agent", "role1", "role2")] == [0, 0, 0]


def test_a_photo_or_a_class_without_predictions_scores_zero():
    smiler = scene([PERSON], [(0, SMILE, NONE, NONE)], id=3)
    result = scored([holds(1, square(1), 0.5)], [holder(1), holder(2), smiler])
    agents = result["agent"]["per_class"]
    assert (agents["hold"]["ap"], agents["smile"]["ap"], result["photos"]) == (50, 0, 3)


def test_predictions_for_another_split_are_refused():
    rows = [holds(id, square(1), 0.5) for id in (4, 5, 6, 7)]
    with pytest.raises(UserError, match=r"another split: 3 of their 4 photos, such as 5"):
        scored(rows, [holder(id) for id in (1, 2, 3, 4)])


def test_predictions_may_cover_more_than_the_split(capsys):
    rows = [holds(id, square(1), 0.5) for id in range(5)]
    scores = score(predictions(rows), [holder()], PLAIN)
    print_scores(scores)
    assert scores.role1.mean == 100
    assert "naming another photo: 4" in capsys.readouterr().out


def test_an_empty_split_is_refused():
    with pytest.raises(UserError, match="no labelled photos"):
        scored([], [])


@pytest.mark.parametrize(
    ("taxonomy", "mean", "ap", "words"),
    [(PLAIN, 100, None, "left out of"), (SEVERAL, 25, 0, "counted as 0 in")],
)
def test_classes_without_positives(taxonomy, mean, ap, words, capsys):
    scores = score(predictions([holds(1, square(1), 0.5)]), [holder()], taxonomy)
    print_scores(scores)
    assert (scores.agent.mean, scores.agent.per_class["cut"].ap) == (mean, ap)
    assert f"{words} the means: smile, cut, hug" in capsys.readouterr().out


def test_means_by_category_and_without_some_verbs():
    taxonomy = replace(PLAIN, protocol=Protocol(often_left_out=("smile",)))
    scenes = [scene([PERSON, CUP], [(0, HOLD, 1, NONE), (0, SMILE, NONE, NONE)])]
    agent = scored([holds(1, square(1), 0.5)], scenes, taxonomy)["agent"]
    assert agent["mean"] == 50
    assert agent["mean_without"] == {"verbs": ["smile"], "mean": 100, "interval": None}
    assert means(agent["by_category"]) == {"manual": 100, "social": 0}


def test_a_false_positive_counts_against_the_kind_of_target_that_it_names():
    scenes = [scene([PERSON, PERSON, CUP, PERSON], [(0, HOLD, 1, NONE), (0, HOLD, 2, NONE)])]
    rows = [holds(1, square(3), 0.9), holds(1, square(1), 0.8), holds(1, square(2), 0.7)]
    by_target = scored(rows, scenes, SEVERAL)["role1"]["by_target"]
    assert means(by_target) == {"person": 50, "object": 100}
    assert "by_target" not in scored(rows, [holder()])["role1"]


def test_a_taxonomy_without_verbs_scores_boxes_alone(capsys):
    taxonomy, scenes = replace(PLAIN, verbs=()), [scene([PERSON, CUP]), scene([], id=2)]
    scores = score(predictions([], taxonomy), scenes, taxonomy, true_detections(scenes))
    print_scores(scores)
    result = json.loads(json.dumps(scores.to_json(), allow_nan=False))
    assert result["agent"] == {"mean": None, "interval": None, "per_class": {}}
    assert "AP50 on person 100.00" in capsys.readouterr().out


def test_a_verb_is_printed_as_it_is_spelt(capsys):
    verbs = (replace(PLAIN.verbs[0], name="[/b]:cat:"), *PLAIN.verbs[1:])
    print_scores(score(predictions([]), [holder()], replace(PLAIN, verbs=verbs)))
    assert "[/b]:cat:" in capsys.readouterr().out


def test_margins_are_printed_within_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    hold = replace(PLAIN.verbs[0], name="pull/push_strong", roles=("instrument",))
    rows = [holds(id, square(1 + id % 2), 1 / (1 + id)) for id in range(10)]
    taxonomy = replace(PLAIN, verbs=(hold, *PLAIN.verbs[1:]))
    scores = score(predictions(rows), [holder(id) for id in range(10)], taxonomy)
    print_scores(scores)
    role = f"{scores.role1.mean:.2f} ±{scores.role1.estimate.margin:.1f}"
    words = f"pull/push_strong 10 100.00 ±0.0 instrument {role} {role}".split()
    assert words in [line.split() for line in capsys.readouterr().out.splitlines()]
