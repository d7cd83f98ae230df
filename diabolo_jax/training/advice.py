"""Which verbs need more labelled photos."""

from collections import Counter
from collections.abc import Sequence

from data_pipelines.scene import VERB, Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.scores import Scores

FEW, MANY = 10, 100
WEAK = 50
"""With an AP under it, a verb needs more photos even if it has over FEW, until it has MANY."""


def needing_photos(scenes: Sequence[Scene], taxonomy: Taxonomy, scores: Scores | None) -> str:
    """Those with the fewest come first, each with its count and its lowest AP."""
    counts = Counter(verb for scene in scenes for verb in set(scene.interactions[:, VERB]))
    scored = [x for metric in scores.metrics.values() for x in metric.classes] if scores else []
    named = []
    for count, verb in sorted((counts[at], x.name) for at, x in enumerate(taxonomy.verbs)):
        ap = min((x.ap for x in scored if x.verb.name == verb and x.ap is not None), default=None)
        if count < FEW or (count < MANY and ap is not None and ap < WEAK):
            photos = f"{count} photo{'s' * (count != 1)}"
            named.append(f"{verb} ({photos})" if ap is None else f"{verb} ({photos}, AP {ap:.0f})")
    return ", ".join(named)
