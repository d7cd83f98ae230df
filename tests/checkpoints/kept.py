"""The stored tiny models, and ways to change a copy of one."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from diabolo_jax.checkpoints.metadata import FORMAT

FORMATS = Path(__file__).parent / "formats"
EXPORT, WORKDIR = (FORMATS / str(FORMAT) / kind for kind in ("export", "workdir"))
SCENE = FORMATS / "scene.png"
"""The drawn scene of seed 4003, which the models were not trained on."""


def scene_batch():
    return np.asarray(Image.open(SCENE))[None], np.float32([[128, 128]])


def expected(version=FORMAT):
    content = json.loads((FORMATS / str(version) / "expected.json").read_text())
    return {name: np.array(values) for name, values in content.items()}


def assert_as_expected(found, version=FORMAT):
    """`found` has one image's arrays by name. A target with no score is arbitrary."""
    wanted = expected(version)
    assert found.keys() == wanted.keys()
    scored = wanted["triplet_scores"] > 0
    np.testing.assert_array_equal(
        np.asarray(found["targets"])[scored], wanted.pop("targets")[scored]
    )
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, err_msg=name)


def edited(model, folder, changes):
    """A copy whose metadata has these values, by dotted key."""
    shutil.copytree(model, folder)
    metadata = json.loads((folder / "model.json").read_text())
    for key, value in changes.items():
        *sections, name = key.split(".")
        section = metadata
        for each in sections:
            section = section[each]
        section[name] = value
    (folder / "model.json").write_text(json.dumps(metadata))
    return folder
