"""Prediction rows, gathered into arrays a row at a time."""

import difflib
from array import array
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.pickles import CacheTemplate
from diabolo_jax.evaluation.predictions import Predictions

PredictionRow = dict[str, Any]

_ENDINGS = ("_agent", "_obj", "_instr")
_BENCHMARK_VERBS = {*VCOCO.verb_indices, *H2O.verb_indices}


def score_keys(taxonomy: Taxonomy) -> tuple[list[str], list[str]]:
    """A row's key for each verb, and for each role."""
    return [f"{verb.name}_agent" for verb in taxonomy.verbs], [role.name for role in taxonomy.roles]


def listed(names: Collection[str], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in sorted(names)[:most]) + more


class Columns:
    """Packed numbers, a tenth of the size of the rows as Python objects."""

    def __init__(self, path: Path, taxonomy: Taxonomy) -> None:
        self.path, self.taxonomy = path, taxonomy
        self.agent_keys, self.role_keys = score_keys(taxonomy)
        self.blank = self._defaults(np.nan, [])
        self.cache_blank = self._defaults(CacheTemplate.AGENT, CacheTemplate.ROLE)
        self.keys_seen: set[object] = set()
        self.ids: list[Id] = []
        self.person_boxes, self.agent_scores, self.triplets = array("f"), array("f"), array("f")
        self.triplet_counts = array("i")

    def add(self, given: PredictionRow, number: int) -> None:
        key, row = "image_id", given
        try:
            row = (self.cache_blank if isinstance(given, CacheTemplate) else self.blank) | given
            if not isinstance(row[key], int | float | str):
                raise TypeError
            x1, y1, x2, y2 = row[key := "person_box"]
            self.person_boxes.extend((x1, y1, x2, y2))
            for key in self.agent_keys:
                self.agent_scores.append(row[key])
            for key in self.role_keys:
                value = row[key]
                triplets = [value] if value and not isinstance(value[0], (list, tuple)) else value
                for x1, y1, x2, y2, score in triplets:
                    self.triplets.fromlist([x1, y1, x2, y2, score])
                self.triplet_counts.append(len(triplets))
        except (LookupError, TypeError, ValueError, OverflowError):
            raise UserError(f"{self.path}, row {number}: {self._fault(row, key)}") from None
        if not self.keys_seen.issuperset(given):
            self._check_spelling(given, number)
            self.keys_seen.update(given)
        self.ids.append(row["image_id"])

    def predictions(self, classes: Sequence[int] | None = None) -> Predictions:
        """`classes` holds that of each triplet's target, in the order of rows and then roles."""
        rows, roles = len(self.ids), len(self.role_keys)
        triplets = np.asarray(self.triplets).reshape(-1, 5)
        made = ~np.isnan(triplets[:, 4])
        if self.taxonomy.protocol.several_targets:
            made &= triplets[:, 4] != -1
        cells = np.repeat(np.arange(rows * roles, dtype=np.int32), self.triplet_counts)[made]
        triplet_rows, triplet_roles = np.divmod(cells, max(roles, 1))
        boxes = triplets[made, :4]
        boxes[(boxes == 0).all(axis=1)] = np.nan
        return Predictions(
            image_ids=self.ids,
            person_boxes=np.asarray(self.person_boxes).reshape(rows, 4),
            agent_scores=np.asarray(self.agent_scores).reshape(rows, len(self.agent_keys)),
            triplet_rows=triplet_rows,
            triplet_roles=triplet_roles,
            target_boxes=boxes,
            triplet_scores=triplets[made, 4],
            target_classes=None if classes is None else np.array(classes, np.int32)[made],
            notes=self._key_notes(),
        )

    def _defaults(self, agent: float, role: list[float]) -> PredictionRow:
        return dict.fromkeys(self.agent_keys, agent) | dict.fromkeys(self.role_keys, role)

    def _fault(self, row: object, key: str) -> str:
        if not isinstance(row, dict) or key not in row:
            return (
                f"there is no {key!r}. The file must be a list of rows, each with 'image_id', "
                f"'person_box' and keys for verbs and roles of {self.taxonomy.name}."
            )
        forms = {
            "image_id": "a number or a string",
            "person_box": "[x1, y1, x2, y2]",
            **dict.fromkeys(self.agent_keys, "a score"),
        }
        form = forms.get(key, "[x1, y1, x2, y2, score], or a list of such")
        return f"{key!r} is {row[key]!r:.80}, but must be {form}. Write NaN for a missing number."

    def _check_spelling(self, row: PredictionRow, number: int) -> None:
        """An absent key is no prediction, so a misspelt one would lose its scores unseen."""
        verbs = self.taxonomy.verb_indices.keys()
        for key in map(str, row.keys() - self.keys_seen - self.blank.keys()):
            verb = key.rpartition("_")[0]
            if verb in verbs and key.endswith(_ENDINGS):
                alike = [role for role in self.role_keys if role.rpartition("_")[0] == verb]
            elif verb in _BENCHMARK_VERBS - verbs:
                alike = []
            else:
                alike = difflib.get_close_matches(key.lower(), self.blank, 1, 0.8)
            if alike and not row.keys() & alike:
                raise UserError(
                    f"{self.path}, row {number}: the labels have no {key!r}. Did you mean "
                    f"{alike[0]!r}? Spell it so, or remove it."
                )

    def _key_notes(self) -> list[str]:
        if not self.ids or not (absent := self.blank.keys() - self.keys_seen):
            return []
        others = {str(key) for key in self.keys_seen - {*self.blank, "image_id", "person_box"}}
        if len(absent) == len(self.blank):
            raise UserError(
                f"{self.path}: no row has a key of the labels' verbs, such as "
                f"{listed(self.blank, 3)}. Their other keys are: {listed(others) or 'none'}. "
                "Name the keys VERB_agent and VERB_ROLE, or give the labels of these rows."
            )
        unknown = [f"Keys that the labels lack, left out: {listed(others)}."] if others else []
        return [f"No row has {listed(absent)}.", *unknown]
