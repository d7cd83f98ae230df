"""The shipped head without its public networks: made-up text vectors and region features."""

import zlib

import numpy as np

from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.models.interfaces import CachedRegions
from diabolo_jax.structures import Detections

SHIPPED = read_checkpoint("pretrained")


def encode_text(texts):
    """The lexicon's own vector for an entry's prompt, and otherwise noise about their mean."""
    from data_pipelines.words import prompt

    stored = SHIPPED.weights["head/lexicon/texts"]
    known = dict(zip(map(prompt, SHIPPED.metadata.lexicon), stored, strict=False))
    mean = np.mean([*known.values()], 0)
    noise = (np.random.default_rng(zlib.crc32(x.encode())).normal(0, 0.01, 768) for x in texts)
    return np.array(
        [known.get(x, mean + its) for x, its in zip(texts, noise, strict=True)]
    ).reshape(-1, 768)


def riders(taxonomy, mount="horse"):
    """A batch of one: a person on the mount, a person far from it, a cup, and padding."""
    boxes = [[360, 100, 480, 420], [240, 260, 620, 600], [760, 300, 850, 600], [20, 20, 50, 60]]
    boxes = np.array([[*boxes, [0] * 4]], np.float32)
    classes = [[taxonomy.class_indices[x] for x in ("person", mount, "person", "cup", "person")]]
    vectors = np.random.default_rng(0).normal(0, 0.1, (1, 6, 768)).astype(np.float32)
    detections = Detections(boxes, np.array(classes), np.array([[1, 1, 1, 1, 0]], np.float32))
    return detections, CachedRegions(boxes, vectors[:, :5], vectors[:, 5])
