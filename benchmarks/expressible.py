"""How much of a split's truth the model could give at all, if it learned its targets perfectly.

python -m benchmarks.expressible --config=h2o_d3 [--config.KEY=VALUE ...]
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from data_pipelines import datasets
from data_pipelines.batch import Labels
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_labels import clean, to_labels, within_padding
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.inference.split import assemble, trim
from diabolo_jax.models.heads.embedding import BranchOutputs, triplet_scores
from diabolo_jax.models.heads.targets import groups, interaction_targets
from diabolo_jax.models.heads.triplets import top_triplets
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections, PaddedPredictions

SURE = 30.0


def read_back(taxonomy: Taxonomy, settings: Settings, labels: Labels) -> PaddedPredictions:
    """The read-out of a branch that says exactly what the losses ask for."""
    targets = interaction_targets(labels, taxonomy)
    group = jax.vmap(groups)(targets.pairs).argmax(-1).T
    digits = (group[:, None] >> np.arange(settings.model.embedding_size)[:, None]) & 1
    active, passive, presence = (
        jnp.where(truth, SURE, -SURE)
        for truth in (targets.active, targets.passive, targets.presence)
    )
    outputs = BranchOutputs(active, passive, presence, digits * SURE)
    instances = Detections(labels.boxes, labels.classes, labels.is_instance.astype(jnp.float32))
    scores = triplet_scores(outputs, instances, taxonomy)
    return PaddedPredictions(
        instances, top_triplets(instances, scores, taxonomy, settings.predict.max_targets)
    )


def perfect_scores(scenes: Sequence[Scene], taxonomy: Taxonomy, settings: Settings) -> Scores:
    jitted = jax.jit(partial(read_back, taxonomy, settings))
    outputs = (
        jax.device_get(jitted(to_labels(scene, taxonomy, settings.data))) for scene in scenes
    )
    predictions, _ = assemble([trim(each, taxonomy) for each in outputs], scenes)
    return score(predictions, scenes, taxonomy)


def obstacles(scene: Scene, taxonomy: Taxonomy, settings: Settings) -> Iterator[str | None]:
    """For each true (subject, role, target), why the model cannot give it, or None if it can."""
    kept = within_padding(clean(scene), taxonomy, settings.data)
    people = np.array(taxonomy.is_subject)[scene.classes]
    filled: dict[tuple[int, int], set[int]] = defaultdict(set)
    for subject, verb, *slots in scene.interactions.tolist():
        for index, role in enumerate(taxonomy.roles):
            if role.verb == verb:
                filled[subject, index] |= {slots[role.slot]} - {NONE}

    for (subject, index), targets in filled.items():
        role = taxonomy.roles[index]
        if len(kept.boxes) < len(scene.boxes) or scene.crowd[[subject, *targets]].any():
            reason = "its photo has a box that is empty, a crowd, or beyond the padding"
        elif subject in targets or any(
            role.targets == ("object" if people[t] else "person") for t in targets
        ):
            reason = "its target is of a kind that the verb does not take"
        elif len(targets) > settings.predict.max_targets:
            reason = "it has more targets than predict.max_targets"
        elif _breaks_exclusion(subject, index, filled, taxonomy):
            reason = "exclusive verbs are repeated, or do not share one target"
        elif _false_pairs(subject, index, filled):
            reason = "its group also joins a subject and a target that are no pair"
        else:
            reason = None
        yield from [reason] * max(1, len(targets))


def _breaks_exclusion(
    subject: int, index: int, filled: dict[tuple[int, int], set[int]], taxonomy: Taxonomy
) -> bool:
    category = [taxonomy.verbs[role.verb].category for role in taxonomy.roles]
    done = [role for person, role in filled if person == subject and category[role].exclusive]
    repeated = len({category[role] for role in done}) < len(done)
    shared = {frozenset(filled[subject, role]) for role in done}
    return index in done and (repeated or len(shared) > 1 or len(filled[subject, index]) > 1)


def _false_pairs(subject: int, index: int, filled: dict[tuple[int, int], set[int]]) -> bool:
    """A group has one embedding, so each of its subjects is paired with all of its targets."""
    targets = {person: each for (person, role), each in filled.items() if role == index and each}
    group = {subject}
    for _ in targets:
        group = group.union(*({p, *each} for p, each in targets.items() if group & {p, *each}))
    subjects = group & targets.keys()
    everyone = set().union(*(targets[person] for person in subjects))
    return any(targets[person] != everyone - {person} for person in subjects)


def main() -> None:
    others, overrides = split_overrides(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", required=True)
    settings = read_settings(parser.parse_args(others).config, overrides)
    split = datasets.find(settings.data, "evaluation").read()
    reasons = [list(obstacles(scene, split.taxonomy, settings)) for scene in split.scenes]
    counts = Counter(reason for each in reasons for reason in each)
    for reason, count in counts.most_common():
        print(
            f"{count / counts.total():7.2%} of {counts.total()} triplets: {reason or 'expressible'}"
        )
    whole = [scene for scene, each in zip(split.scenes, reasons, strict=True) if not any(each)]
    for name, scenes in (("all", split.scenes), ("wholly expressible", whole)):
        scores = perfect_scores(scenes, split.taxonomy, settings)
        means = (
            np.mean([each.ap or 0 for each in metric.per_class.values() if each.ranking.positives])
            for metric in (scores.agent, scores.role1, scores.role2)
        )
        print(
            f"{len(scenes)} photos ({name}): agent, role 1, role 2 =", *(f"{m:.2f}" for m in means)
        )


if __name__ == "__main__":
    main()
