"""Whether a model's outputs are about the split that is being scored."""

from collections.abc import Collection, Iterable

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Id


def check_same_split(outputs: str, named: Iterable[Id], split: Collection[Id]) -> None:
    """Outputs may cover a part of the split, or more than the split, but not mostly miss it."""
    # Some overlap proves nothing: COCO's val2017 holds an eighth of V-COCO's test photos.
    photos, known = dict.fromkeys(named), set(split)
    unknown = [photo for photo in photos if photo not in known]
    if 2 * (len(photos) - len(unknown)) < min(len(photos), len(known)):
        raise UserError(
            f"{outputs} seem to be for another split: {len(unknown):,} of their {len(photos):,} "
            f"photos, such as {unknown[0]!r}, are not among the {len(known):,} labelled ones, "
            f"such as {next(iter(split))!r}. Score them against their own split's labels."
        )
