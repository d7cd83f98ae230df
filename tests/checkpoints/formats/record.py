"""Records what a format's stored model finds. Give it the format's folder."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from diabolo_jax.inference.predictor import Predictor

folder = Path(sys.argv[1])
scene = np.asarray(Image.open(folder.parent / "scene.png"))
instances, triplets = Predictor.load(folder / "export")(scene[None], np.float32([scene.shape[:2]]))
found = instances._asdict() | triplets._asdict() | {"scores": instances.scores}
found["triplet_scores"] = triplets.scores
rows = (
    f'"{name}": {json.dumps(np.round(values[0].tolist(), 4).tolist())}'
    for name, values in found.items()
)
(folder / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
