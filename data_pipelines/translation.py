"""A user's labels in a model's terms, for a model that was trained on other labels."""

from dataclasses import dataclass, replace

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.records import Records
from data_pipelines.scene import VERB, Scene
from data_pipelines.taxonomy import Taxonomy


def in_terms_of(taxonomy: Taxonomy, records: Records) -> Records:
    """Own labels may have only some of a model's names, and in any order. A benchmark may not."""
    given = records.taxonomy
    if not records.dataset.is_label_file or given == taxonomy:
        return records
    for kind, theirs, ours in (
        ("classes", given.classes, taxonomy.classes),
        ("verbs", given.verb_indices, taxonomy.verb_indices),
        ("subjects", given.subjects, taxonomy.subjects),
    ):
        if unknown := [name for name in theirs if name not in ours]:
            raise UserError(
                f"{records.settings.labels} has {kind} that the model lacks: {', '.join(unknown)}. "
                f"Remove them, or spell them as the model does: {', '.join(ours)}."
            )
    # The labels' own rules leave a verb that they lack out of the mean.
    scored = replace(taxonomy, name=given.name, protocol=given.protocol)
    return _Translated(
        records.folder, records.manifest, records.settings, hold=records.hold, terms=scored
    )


@dataclass(frozen=True, kw_only=True)
class _Translated(Records):
    terms: Taxonomy

    @property
    def taxonomy(self) -> Taxonomy:
        return self.terms

    def scenes(self) -> list[Scene]:
        given, terms = self.manifest.taxonomy, self.terms
        classes = np.array([terms.class_indices[name] for name in given.classes], np.int32)
        verbs = np.array([terms.verb_indices[verb.name] for verb in given.verbs], np.int32)
        scenes = super().scenes()
        for scene in scenes:
            scene.classes[:] = classes[scene.classes]
            scene.interactions[:, VERB] = verbs[scene.interactions[:, VERB]]
        return scenes
