"""Which photos each fold of a cross-validation holds out."""

import zlib
from collections import Counter, defaultdict

from data_pipelines import photo_hashes
from data_pipelines.records import Records
from data_pipelines.scene import VERB


def assign_folds(records: Records, count: int) -> list[list[int]]:
    """A group, and a photo's copies, lie in one fold. Each verb is spread over the folds.

    There are fewer than `count` if there are fewer groups.
    """
    scenes, units = records.scenes(), _units(records)
    verbs = {
        name: {verb for photo in photos for verb in scenes[photo].interactions[:, VERB].tolist()}
        for name, photos in units.items()
    }
    uses = Counter(verb for each in verbs.values() for verb in each)
    rarest = {
        name: min(each, key=lambda verb: (uses[verb], verb), default=None)
        for name, each in verbs.items()
    }
    folds: list[list[int]] = [[] for _ in range(count)]
    held: list[Counter] = [Counter() for _ in range(count)]
    for name in sorted(units, key=lambda x: (uses[rarest[x]] or len(units), zlib.crc32(x))):
        fold = min(range(count), key=lambda at: (held[at][rarest[name]], len(folds[at])))
        folds[fold] += units[name]
        held[fold].update(verbs[name])
    return [sorted(fold) for fold in folds if fold]


def _units(records: Records) -> dict[bytes, list[int]]:
    """The photos that stay together, under a name. A copy joins the first of its kind."""
    contents = photo_hashes.pieces(records.manifest.contents, photo_hashes.CONTENT_SIZE)
    photos = [
        (contents[position], records.manifest.groups.get(str(scene.id)))
        for position, scene in zip(records.positions, records.scenes(), strict=True)
    ]
    groups = {content: ascii(group).encode() for content, group in photos if group}
    units = defaultdict(list)
    for index, (content, group) in enumerate(photos):
        units[ascii(group).encode() if group else groups.get(content, content)].append(index)
    return units
