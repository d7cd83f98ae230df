"""Which of a model's classes each label of a file means. A numbering is never guessed."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
import yaml

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.errors import UserError
from data_pipelines.formats.coco import Index, read_index
from data_pipelines.formats.files import normalise, read_text
from data_pipelines.taxonomy import Id, Taxonomy

Numbering = dict[int, str]
Numberings = dict[str, Numbering]
"""Each under the name that a message gives it."""

COCO: Numberings = {
    "coco": COCO_CLASSES,
    "coco-from-0": dict(enumerate(COCO_CLASSES.values())),
    "coco-from-1": dict(enumerate(COCO_CLASSES.values(), 1)),
}
CURE = (
    "Say which with --box-classes (box_classes= in Python): coco for its ids from 1 to 90, "
    "coco-from-0, coco-from-1, model, or a file that lists the detector's classes."
)


def name_labels(
    path: Path,
    labels: Collection[Id],
    taxonomy: Taxonomy,
    choice: str | None,
    index: Index | None,
    is_yolo: bool,
) -> dict[Id, str]:
    """A name for each label of the file at `path`. `choice` is the value of `--box-classes`."""
    numbers = {
        label: int(label)
        for label in labels
        if re.fullmatch(r"-?[0-9]{1,9}", str(label).strip()) and label not in taxonomy.classes
    }
    used = sorted(set(numbers.values()))
    choice = choice or (_list_beside(path) if is_yolo else None)
    if choice:
        numbering = _only_fit(path, used, _chosen(choice, taxonomy, is_yolo), taxonomy)
    else:
        numbering = _inferred(path, used, taxonomy, index, is_yolo)
    return spell(
        {label: numbering[numbers[label]] if label in numbers else str(label) for label in labels},
        taxonomy,
    )


def spell(names: dict[Id, str], taxonomy: Taxonomy) -> dict[Id, str]:
    """As the model does, where they differ only in case, spaces or underscores."""
    ours = {_folded(name): name for name in taxonomy.classes}
    return {
        label: name if name in taxonomy.classes else ours.get(_folded(name), name)
        for label, name in names.items()
    }


def _chosen(choice: str, taxonomy: Taxonomy, is_yolo: bool) -> Numberings:
    if choice in COCO:
        return {choice: COCO[choice]}
    if choice == "model":
        ids = {} if is_yolo else _numbered(zip(taxonomy.class_ids, taxonomy.classes, strict=True))
        return {choice: ids} if ids else _counted("the model's classes", taxonomy.classes, is_yolo)
    if not (file := Path(choice).expanduser()).is_file():
        raise UserError(f"--box-classes={choice} is no numbering and no file. {CURE}")
    names = _read_list(file)
    return {choice: names} if isinstance(names, dict) else _counted(choice, names, is_yolo)


def _inferred(
    path: Path, used: Sequence[int], taxonomy: Taxonomy, index: Index | None, is_yolo: bool
) -> Numbering:
    """The ids of the dataset that the user names, a model's ids of its own, or one of COCO's."""
    of_model = _chosen("model", taxonomy, is_yolo)
    ids = of_model.get("model", {})
    stated = [
        _numbered((each.id, each.name) for each in index.categories) if index else {},
        {} if COCO_CLASSES.items() <= ids.items() else ids,
    ]
    for numbering in stated:
        if numbering.keys() >= set(used):
            return numbering
    usual = {"coco-from-0": COCO["coco-from-0"]} if is_yolo else COCO
    numbering = _only_fit(path, used, usual | of_model, taxonomy)
    # The order of a model's names may rival COCO's, but no other detector is known to share it.
    is_stated = numbering is ids or any(numbering is each for each in usual.values())
    shared = {*spell(dict(COCO_CLASSES.items()), taxonomy).values()} & {*taxonomy.classes}
    if is_stated and (len(shared) > 1 or all(numbering[each] in shared for each in used)):
        return numbering
    raise UserError(f"{path} does not say which classes its numbers mean. {CURE}")


def _only_fit(
    path: Path, used: Sequence[int], numberings: Numberings, taxonomy: Taxonomy
) -> Numbering:
    """The one reading that has every number, and a subject if any reading has."""
    readings = {
        title: tuple(spell({each: numbering[each] for each in used}, taxonomy).values())
        for title, numbering in numberings.items()
        if numbering.keys() >= set(used)
    }
    if not readings:
        lacks = (f"{title} has no {min({*used} - {*each})}" for title, each in numberings.items())
        raise UserError(f"{path}: no numbering fits its classes: {'; '.join(lacks)}. {CURE}")
    likely = {title: x for title, x in readings.items() if {*x} & {*taxonomy.subjects}} or readings
    if len(set(likely.values())) == 1:
        return numberings[next(iter(likely))]
    at = next(
        at for at, names in enumerate(zip(*likely.values(), strict=True)) if len({*names}) > 1
    )
    titles = {names[at]: title for title, names in reversed(likely.items())}
    meanings = " or ".join(f"{name} ({title})" for name, title in titles.items())
    raise UserError(
        f"{path}: class {used[at]} could be {meanings}. {CURE} "
        'A JSON file may give the numbers too: {"1": "person"}.'
    )


def _counted(title: str, names: Sequence[str], is_yolo: bool) -> Numberings:
    """YOLO's text counts from 0, as does a list with a background. Others may count from 1."""
    starts = (0,) if is_yolo or any("background" in name.lower() for name in names[:1]) else (0, 1)
    return {f"{title} from {start}": dict(enumerate(names, start)) for start in starts}


def _list_beside(path: Path) -> str | None:
    """Where labelImg, Label Studio and Ultralytics keep it: with the files, or above `labels`."""
    folder = (path if path.is_dir() else path.parent).resolve()
    folders = [folder, *(folder.parents[:2] if "labels" in folder.parts[-2:] else ())]
    lists = (each / name for each in folders for name in ("classes.txt", "data.yaml"))
    return next((str(file) for file in lists if file.is_file()), None)


def _read_list(path: Path) -> Numbering | list[str]:
    """A name on each line; Ultralytics' YAML; or JSON: a list, names by number, or COCO's."""
    text = read_text(path)
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            names = yaml.load(text, yaml.BaseLoader)["names"]
            # Ultralytics counts these from 0 in its text files, and from 1 in its JSON.
            names = (
                [names[str(at)] for at in range(len(names))] if isinstance(names, dict) else names
            )
        elif text.lstrip()[:1] not in ("[", "{"):
            return [normalise(line) for line in text.rstrip().splitlines()]
        elif '"categories"' in text:
            return _numbered((each.id, each.name) for each in read_index(path).categories)
        else:
            names = msgspec.json.decode(text)
            names = names.get("id2label", names) if isinstance(names, dict) else names
        return msgspec.convert(names, Numbering | list[str], strict=False, str_keys=True)
    except (yaml.YAMLError, msgspec.DecodeError, KeyError, TypeError, RecursionError):
        raise UserError(
            f"{path} is no list of classes. Give a name on each line, a YAML file with `names`, "
            'a COCO instances file, or JSON such as {"1": "person"}.'
        ) from None


def _numbered(pairs: Iterable[tuple[Id, str]]) -> Numbering:
    return {int(id): name for id, name in pairs if str(id).isdecimal() and id != name}


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", normalise(name)).casefold()
