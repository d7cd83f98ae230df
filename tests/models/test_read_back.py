"""True labels, made into training targets and read back as outputs, score 100."""

import pytest

from benchmarks.expressible import obstacles, perfect_scores
from data_pipelines import datasets
from data_pipelines.datasets import drawn
from data_pipelines.settings import DataSettings
from diabolo_jax.settings import Settings
from tests.data_pipelines.made_up import HOLD, TAXONOMY, make_scene

SETTINGS = Settings(data=DataSettings(max_instances=32, max_interactions=128))


def aps(scenes, taxonomy):
    scores = perfect_scores(scenes, taxonomy, SETTINGS)
    metrics = scores.agent, scores.role1, scores.role2
    return [each.ap for m in metrics for each in m.per_class.values() if each.ranking.positives]


def test_drawn_scenes():
    scenes = [drawn.draw_scene(seed) for seed in range(40)]
    assert aps(scenes, drawn.TAXONOMY) == pytest.approx([100] * 16)


@pytest.mark.parametrize("scenario", ["original", "objectness"])
def test_h2o_wherever_the_model_can_express_it(shared, scenario):
    settings = DataSettings("h2o", str(shared / "data/mini"), scenario=scenario)
    split = datasets.find(settings, "evaluation").read()
    scenes = [each for each in split.scenes if not any(obstacles(each, split.taxonomy, SETTINGS))]
    found = aps(scenes, split.taxonomy)
    assert len(scenes) > 30
    assert found == pytest.approx([100] * len(found))


def test_a_chain_of_pairs_cannot_be_expressed():
    boxes = [[10 * i, 0, 10 * i + 8, 8] for i in range(4)]
    rows = [(0, HOLD, 2, -1), (1, HOLD, 2, -1), (1, HOLD, 3, -1)]
    scene = make_scene(boxes, [0, 0, 1, 1], rows)
    assert all("no pair" in reason for reason in obstacles(scene, TAXONOMY, SETTINGS))
