import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageColor

from data_pipelines.datasets import drawn
from data_pipelines.datasets.drawn import TAXONOMY
from data_pipelines.datasets.drawn.layout import FIGURE_COVER, SIZE
from data_pipelines.datasets.drawn.scenes import COLOURS
from data_pipelines.scene import NONE, TARGET, VERB
from data_pipelines.settings import DataSettings
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.evaluation.scores import score

VERBS = [verb.name for verb in TAXONOMY.verbs]


@pytest.fixture(scope="module")
def scenes():
    return drawn.Drawn().source(DataSettings(), "evaluation").read().scenes


def test_a_seed_gives_one_scene_and_no_seed_is_in_two_streams(scenes):
    assert drawn.draw_scene(scenes[0].id).image == scenes[0].image
    assert len({scene.image for scene in scenes}) == len(scenes)
    assert all(set(a).isdisjoint(b) for a, b in combinations(drawn.SEEDS.values(), 2))


def test_the_scenes_have_every_kind_of_interaction(scenes):
    rows = np.concatenate([scene.interactions for scene in scenes])
    assert set(rows[:, VERB]) == set(range(len(VERBS)))
    assert set(rows[rows[:, VERB] == VERBS.index("wave"), TARGET] == NONE) == {True, False}
    assert any(len(np.unique(s.interactions[:, :2], axis=0)) < len(s.interactions) for s in scenes)
    for scene in scenes:
        people = np.flatnonzero(scene.labelled).tolist()
        postures = [s for s, verb, *_ in scene.interactions if VERBS[verb] in ("stand", "sit")]
        assert len(people) in (2, 3) and postures == people
        assert set(range(len(scene.boxes))) - {*people, *scene.interactions[:, TARGET:].flat}


def most_covered(boxes):
    """The largest share of a box that lies in another."""
    masks = np.zeros((len(boxes), SIZE, SIZE), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes.astype(int), strict=True):
        mask[top:bottom, left:right] = True
    return max((a & b).sum() / min(a.sum(), b.sum()) for a, b in combinations(masks, 2))


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_figures_hide_a_part_of_each_other_in_that_share_of_scenes(share):
    scenes = [drawn.draw_scene(seed, share) for seed in range(100)]
    covers = [most_covered(scene.boxes[scene.labelled]) for scene in scenes]
    assert np.mean(np.greater(covers, 0)) == pytest.approx(share, rel=0.3)
    assert max(most_covered(scene.boxes) for scene in scenes) <= FIGURE_COVER
    assert all(scene.boxes.min() > 0 and scene.boxes.max() < SIZE for scene in scenes)


@pytest.mark.parametrize("stream", drawn.SEEDS)
def test_overlap_changes_the_training_scenes_and_their_name_only(stream, monkeypatch):
    monkeypatch.setitem(drawn.SEEDS, stream, range(3))
    apart, huddled = (drawn.Drawn().source(DataSettings(overlap=x), stream) for x in (0, 1))
    images = [[scene.image for scene in each.read().scenes] for each in (apart, huddled)]
    assert (images[0] == images[1]) == (apart.name == huddled.name) == (stream == "evaluation")


def colours_in(scene, instance):
    crop = Image.open(io.BytesIO(scene.image)).crop(scene.boxes[instance].tolist())
    seen = {colour for count, colour in crop.getcolors(10_000) if count > 30}
    return seen & set(map(ImageColor.getrgb, COLOURS))


def test_colours_alone_tell_who_goes_with_what(scenes):
    for scene in scenes[:50]:
        colours = [colours_in(scene, index) for index in range(len(scene.boxes))]
        for subject, verb in scene.interactions[:, :TARGET]:
            if TAXONOMY.verbs[verb].roles:
                candidates = np.flatnonzero(scene.labelled == (VERBS[verb] == "wave"))
                alike = {i for i in candidates if colours[i] & colours[subject]} - {subject}
                rows = (scene.interactions[:, :TARGET] == (subject, verb)).all(axis=1)
                assert alike == set(scene.interactions[rows, TARGET:].flat) - {NONE}


def role_ap(scenes, choose):
    """Scores true boxes and verbs, with the target that `choose` gives for each true row."""
    ids, people, triplets = [], [], []
    for scene in scenes:
        for person in np.flatnonzero(scene.labelled):
            for row in scene.interactions[scene.interactions[:, 0] == person]:
                for index, role in enumerate(TAXONOMY.roles):
                    if role.verb == row[VERB]:
                        target = choose(scene, row, role)
                        box = [np.nan] * 4 if target == NONE else scene.boxes[target].tolist()
                        triplets.append((len(people), index, *box))
            ids.append(scene.id)
            people.append(scene.boxes[person])
    unique = np.unique(triplets, axis=0)
    rows, roles = unique[:, :2].astype(int).T
    agents = np.ones((len(people), len(VERBS)))
    ranks = np.random.default_rng(0).random(len(unique))
    predictions = Predictions(ids, np.array(people), agents, rows, roles, unique[:, 2:], ranks)
    return score(predictions, scenes, TAXONOMY).to_json()["role1"]["mean"]


def nearest(scene, row, role):
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
    distances = np.linalg.norm(centres - centres[row[0]], axis=1)
    allowed = (scene.labelled == (role.targets == "person")) & (distances > 0)
    return np.argmin(np.where(allowed, distances, np.inf))


def test_the_nearest_candidate_is_often_the_wrong_one(scenes):
    assert role_ap(scenes, lambda scene, row, role: row[TARGET + role.slot]) == pytest.approx(100)
    assert role_ap(scenes, nearest) < 50
