"""A sheet of photos with their true labels, drawn from the records that training reads."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from PIL import Image

from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media import photos
from data_pipelines.records import Records
from data_pipelines.scene import NONE, VERB, Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.visualization.drawing import draw, tags

COLUMNS, FEWEST, MOST = 4, 12, 24
SIDE, GAP = 512, 8
PAPER, CAPTION = (32, 34, 38), (226, 230, 236)
CANDIDATES = 5000
"""Beyond these, only a photo with a new verb is looked at."""


def draw_sheet(records: Records) -> Image.Image:
    from data_pipelines import pipeline  # TensorFlow takes seconds to import.

    scenes = records.scenes()
    chosen = covering(scenes)
    encoded = pipeline.encoded_photos(records, chosen)
    tiles = [_tile(encoded[index], scenes[index], records.taxonomy) for index in chosen]
    return _arrange(sorted(tiles, key=lambda tile: tile.height))


def covering(scenes: Sequence[Scene]) -> list[int]:
    """Photos that show each verb, as far as there is room, and then the classes seen least."""
    shown: Counter[int] = Counter()
    classes: Counter[int] = Counter()
    candidates = _candidates(scenes)
    chosen: list[int] = []

    def novelty(index: int) -> tuple[int, float]:
        its_verbs, its_classes = candidates[index]
        fresh = sum(1 / (1 + classes[each]) for each in its_classes)
        # Of two that add as much, the one with fewer boxes is easier to check.
        return len(its_verbs - shown.keys()), fresh / (4 + len(scenes[index].boxes))

    while candidates and len(chosen) < MOST:
        best = max(candidates, key=novelty)
        if len(chosen) >= FEWEST and not len(chosen) % COLUMNS and not novelty(best)[0]:
            break
        its_verbs, its_classes = candidates.pop(best)
        shown.update(its_verbs)
        classes.update(its_classes)
        chosen.append(best)
    return chosen


def _candidates(scenes: Sequence[Scene]) -> dict[int, tuple[set[int], set[int]]]:
    """The verbs and the classes of each."""
    candidates, seen = {}, set[int]()
    for index, scene in enumerate(scenes):
        verbs = set(scene.interactions[:, VERB].tolist())
        if index < CANDIDATES or verbs - seen:
            candidates[index] = verbs, set(scene.classes.tolist())
            seen |= verbs
    return candidates


def ground_truth(
    scene: Scene, taxonomy: Taxonomy
) -> tuple[tuple[Instance, ...], tuple[Interaction, ...]]:
    names = (
        taxonomy.classes[label] + " (crowd)" * crowd
        for label, crowd in zip(scene.classes.tolist(), scene.crowd.tolist(), strict=True)
    )
    instances = map(Instance, map(tuple, scene.boxes.tolist()), names)
    interactions = (
        Interaction(subject, taxonomy.verbs[verb].name, *(None if i == NONE else i for i in others))
        for subject, verb, *others in scene.interactions.tolist()
    )
    return tuple(instances), tuple(interactions)


def _tile(encoded: bytes, scene: Scene, taxonomy: Taxonomy) -> Image.Image:
    """The drawn photo, with its name below it."""
    size = photos.fit(scene.width, scene.height, SIDE)
    photo = Image.fromarray(photos.resize(photos.decode(encoded, at_least=size), size))
    caption = tags.render(None, [tags.Line(PurePosixPath(str(scene.id)).name)], CAPTION, 14)
    tile = Image.new("RGB", (SIDE, size[1] + caption.height), PAPER)
    tile.paste(draw(photo, (scene.width, scene.height), *ground_truth(scene, taxonomy)))
    tile.paste(caption, (0, size[1]), caption)
    return tile


def _arrange(tiles: Sequence[Image.Image]) -> Image.Image:
    rows = [tiles[start : start + COLUMNS] for start in range(0, len(tiles), COLUMNS)]
    heights = [max(tile.height for tile in row) + GAP for row in rows]
    sheet = Image.new("RGB", (len(rows[0]) * (SIDE + GAP) + GAP, sum(heights) + GAP), PAPER)
    for number, row in enumerate(rows):
        for column, tile in enumerate(row):
            sheet.paste(tile, (GAP + column * (SIDE + GAP), GAP + sum(heights[:number])))
    return sheet
