from types import SimpleNamespace

import numpy as np

from diabolo_jax.visualization.sheet import CANDIDATES, covering


def scene(*verbs):
    rows = np.array([(0, verb, -1, -1) for verb in verbs]).reshape(-1, 4)
    return SimpleNamespace(interactions=rows, classes=np.zeros(1, int), boxes=np.zeros((1, 4)))


def test_every_verb_is_shown_however_rare_and_late():
    scenes = [scene(0, 1)] * (CANDIDATES + 10) + [scene(verb) for verb in range(2, 16)]
    chosen = covering(scenes)
    assert {verb for i in chosen for verb in scenes[i].interactions[:, 1]} == set(range(16))
    assert len(chosen) == len(set(chosen)) == 16


def test_a_few_photos_are_all_shown():
    assert sorted(covering([scene(), scene(0), scene(0)])) == [0, 1, 2]
