"""The photos that a model has learned from, and the rest of a split, which can test it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from data_pipelines import photo_hashes
from data_pipelines.photo_hashes import SIGNATURE_SIZE, of_group, pieces
from data_pipelines.taxonomy import Pair

if TYPE_CHECKING:
    from data_pipelines.records import Records

SEEN = "learned from in training, or in a group with a photo that was"


@dataclass(frozen=True)
class TrainingPhotos:
    """Hashes, sorted and joined, so that they tell nothing of each other or of their order."""

    photos: bytes = field(default=b"", repr=False)
    groups: bytes = field(default=b"", repr=False)
    """Of names, which can be guessed. So an export has none."""
    likenesses: bytes = field(default=b"", repr=False)
    complete: bool = True
    """False if the model, or one that it started from, kept no list."""
    pairs: tuple[Pair, ...] = ()
    """Those of a benchmark's classes whose labels were learned from, with or without photos."""

    @classmethod
    def of(cls, *streams: "Records") -> "TrainingPhotos":
        photos = [photo for stream in streams for photo in _photos(stream)]
        return cls(
            _joined(each for photo in photos for each in photo.hashes),
            _joined(each for photo in photos for each in of_group(photo.group)),
            _joined(photo.signature for photo in photos),
            complete=all(stream.manifest.contents for stream in streams),
            pairs=tuple(sorted({pair for each in streams for pair in each.taxonomy.taught_pairs})),
        )

    @classmethod
    def of_coco_ids(cls, ids: Iterable[object]) -> "TrainingPhotos":
        """Photos whose labels alone were learned from."""
        return cls(_joined(map(photo_hashes.of_labels, ids)))

    def __or__(self, other: "TrainingPhotos") -> "TrainingPhotos":
        return TrainingPhotos(
            _joined(pieces(self.photos + other.photos)),
            _joined(pieces(self.groups + other.groups)),
            _joined(pieces(self.likenesses + other.likenesses, SIGNATURE_SIZE)),
            self.complete and other.complete,
            tuple(sorted({*self.pairs, *other.pairs})),
        )

    def held_out(self, split: "Records") -> "Records":
        """The photos that were not learned from, and that share no group with one that was."""
        if split.dataset.is_synthetic:
            return split  # Each stream is drawn from seeds of its own.
        known, groups = set(pieces(self.photos)), set(pieces(self.groups))
        photos = list(_photos(split))
        copies = photo_hashes.are_copies([each.signature for each in photos], self.likenesses)
        seen = [
            is_copy or bool(known & {*each.sought} or groups & {*of_group(each.group)})
            for each, is_copy in zip(photos, copies, strict=True)
        ]
        spoilt = {each.group for each, was in zip(photos, seen, strict=True) if was and each.group}
        return split.only(
            index for index, each in enumerate(photos) if not (seen[index] or each.group in spoilt)
        )


def no_score(split: "Records") -> str:
    """Why nothing is left of the split."""
    if not (photos := split.whole.count) and split.settings.split_rule == "marked":
        return (
            'The labels mark no photo as "test", so their only score is training\'s, in '
            "cross_validation.json, which takes two groups or photos. Score other labels with "
            "`diabolo evaluate MODEL --config.data.labels=FILE`."
        )
    if not photos:
        return (
            "There is no score, since no photo could be held out. That takes two groups or "
            "photos, the larger of which has every verb. Add some, or score other labels with "
            "`diabolo evaluate MODEL --config.data.labels=FILE`."
        )
    return (
        f"There is no score: each of the {photos:,} photos of {split.manifest.name} was {SEEN}. "
        "Score new photos, or train in another --workdir, from an init that has not seen these."
    )


class _Photo(NamedTuple):
    hashes: list[bytes]
    sought: list[bytes]
    signature: bytes
    group: str


def _photos(records: "Records") -> Iterator[_Photo]:
    manifest = records.manifest
    contents = pieces(manifest.contents, photo_hashes.CONTENT_SIZE) or repeat(b"")
    phashes = pieces(manifest.looks, photo_hashes.PHASH_SIZE) or repeat(b"")
    for scene, content, phash in zip(records.whole.scenes(), contents, phashes, strict=False):
        hashes, sought = photo_hashes.of_id(records.dataset, scene)
        yield _Photo(
            hashes + pieces(content),
            sought + pieces(content),
            photo_hashes.signature(scene, phash, content),
            manifest.groups.get(str(scene.id), ""),
        )


def _joined(hashes: Iterable[bytes]) -> bytes:
    return b"".join(sorted(set(hashes)))
