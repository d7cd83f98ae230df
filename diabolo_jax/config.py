"""Config files and `--config.KEY=VALUE` flags, turned into checked `Settings`."""

import difflib
import math
import runpy
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from ml_collections import ConfigDict

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from diabolo_jax.registry import DETECTORS, FEATURES, HEADS
from diabolo_jax.settings import Settings, flatten, out_of_range

# A wheel carries the configs inside the package; a checkout has them beside it.
PACKAGE = Path(__file__).parent
BUNDLED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"

DEFAULTS = flatten(asdict(Settings()))
MAY_BE_ZERO = (
    "seed",
    "data.batch_",
    "data.colour_jitter",
    "data.overlap",
    "loss.",
    "model.dropout",
    "model.appearance_dropout",
    "predict.appearance",
    "train.steps",
    "train.folds",
    "train.backbone_rate_factor",
    "train.warmup_steps",
    "train.weight_decay",
    "train.eval_every",
)
REGISTRIES = {each.key: each for each in (DATASETS, DETECTORS, FEATURES, HEADS)}
OTHER_LABELS = {
    "data.dataset": "own",
    "data.eval_split": "auto",
    "data.photos": "",
    "data.taxonomy": "",
}
"""Where a model is given other labels, what it knows about its own no longer holds."""
OTHER_PHOTOS = {"data.dataset", "data.root", "data.records", "data.eval_split"}
"""Missing photos that were accepted in training say nothing of these."""
RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "seed": ("under 2**31", lambda seed: seed < 2**31),
    "data.colour_jitter": ("under 1", lambda jitter: jitter < 1),
    "data.overlap": ("1 or less", lambda share: share <= 1),
    "model.dropout": ("under 1", lambda rate: rate < 1),
    "model.appearance_dropout": ("under 1", lambda rate: rate < 1),
    "loss.sigma": ("above 0", lambda sigma: sigma > 0),
}


def base_config() -> ConfigDict:
    """The defaults, which a config file changes. Setting a key that does not exist is an error."""
    return ConfigDict(asdict(Settings())).lock()


def load_config(name: str) -> ConfigDict:
    """A file that defines `get_config()`, or the name of a bundled one."""
    path = Path(name).expanduser()
    if not path.is_file() and str(path.parent) in (".", "configs"):
        path = BUNDLED / f"{path.name.removesuffix('.py')}.py"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in BUNDLED.glob("*.py")))
        raise UserError(f"There is no config {name}. Give a file, or one of: {names}.")
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]()).lock()
    except UserError:
        raise
    except Exception as error:  # It is the user's own code.
        raise UserError(
            f"The config {path} failed with {type(error).__name__}: {error}\n"
            "It must define get_config(), which returns base_config() with some keys changed."
        ) from error


def read_settings(name: str, overrides: Mapping[str, str]) -> Settings:
    values = load_config(name).to_dict()
    detector = overrides.get("detector", values.get("detector"))
    return _apply(values, (_keys_of(detector) if detector else {}) | dict(overrides))


def _keys_of(detector: str) -> dict[str, str]:
    """Those that follow from the model whose detector takes DETR's place."""
    from diabolo_jax.checkpoints.metadata import read_metadata
    from diabolo_jax.checkpoints.reading import locate

    theirs = flatten(asdict(read_metadata(locate(detector)).settings))
    if theirs["model.detector"] == "detr":
        raise UserError(
            f"detector={detector} has none but DETR. Give a model that `custom` trained."
        )
    keys = ("model.detector", "data.image_size", "predict.candidates", "predict.nms_iou")
    return {key: str(theirs[key]) for key in keys} | {"train.freeze": "True"}


def override(
    values: dict[str, Any], overrides: Mapping[str, str], knows_its_photos: bool = False
) -> Settings:
    """A saved model's settings, with flags applied."""
    implied = OTHER_LABELS if overrides.get("data.labels") else {}
    if overrides.keys() & OTHER_PHOTOS:
        implied = implied | {"data.allow_missing": "False"}
    return _apply(values, implied | dict(overrides), knows_its_photos)


def _apply(
    values: dict[str, Any], overrides: Mapping[str, str], knows_its_photos: bool = False
) -> Settings:
    """Apply flags, whose values are still text, to a config's nested values, and check them all."""
    flat = DEFAULTS | flatten(values)
    nested: dict[str, Any] = {}
    for key, value in (flat | dict(overrides)).items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = _checked(key, value)
    settings = msgspec.convert(nested, Settings)
    data = DATASETS[settings.data.dataset].resolve(settings.data, knows_its_photos)
    _check_together(settings)
    return replace(settings, data=data)


def check_overrides(overrides: Mapping[str, str]) -> None:
    """Each flag by itself, before the config that it changes is known."""
    for key, value in overrides.items():
        _checked(key, value)


def _type_of(key: str) -> Any:
    if key not in DEFAULTS:
        same_name = [known for known in DEFAULTS if known.endswith(f".{key.rpartition('.')[2]}")]
        close = same_name or difflib.get_close_matches(key, DEFAULTS, 1)
        hint = f"Did you mean {close[0]}?" if close else "docs/configuration.md lists the keys."
        raise UserError(f"The config has no key {key}. {hint}")
    kind: Any = Settings
    for name in key.split("."):
        kind = get_type_hints(kind)[name]
    return kind


def _checked(key: str, given: Any) -> Any:
    kind = _type_of(key)
    try:
        value = msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError:
        wanted = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}
        choices = (
            f"one of {', '.join(get_args(kind))}" if get_origin(kind) is Literal else wanted[kind]
        )
        raise UserError(f"{key} must be {choices}, not {given!r}.") from None
    if key in REGISTRIES:
        REGISTRIES[key].check(value)
    if fault := out_of_range(key, value):
        raise UserError(f"{fault}.")
    rules = [RULES[key]] if key in RULES else []
    if key.endswith("_offset"):
        rules.append(("finite", math.isfinite))
    elif kind in (int, float) and key.startswith(MAY_BE_ZERO):
        rules.append(("0 or more", lambda number: 0 <= number < math.inf))
    elif kind in (int, float):
        rules.append(("above 0", lambda number: 0 < number < math.inf))
    for wording, holds in rules:
        if not holds(value):
            raise UserError(f"{key} must be {wording}, not {value}.")
    return value


def _check_pretrained(settings: Settings) -> None:
    model, data, train = settings.model, settings.data, settings.train
    is_detr = model.detector == "detr"
    if model.is_pretrained != (is_detr or bool(settings.detector)):
        raise UserError(
            "model.features=siglip goes with model.detector=detr, as in vcoco_detr, or with "
            "detector=MODEL, as in finetune."
        )
    trains_more = data.batch_coco or train.freeze == is_detr or model.pairing == "embedding"
    if model.is_pretrained and trains_more:
        raise UserError(
            "With model.features=siglip only a learned head trains. Set data.batch_coco=0, "
            f"train.freeze={not is_detr} and model.pairing=learned."
        )
    if (data.pairs or train.folds or settings.loss.lexicon) and not model.is_pretrained:
        raise UserError(
            "data.pairs, loss.lexicon and train.folds need cached features. Start from vcoco_detr."
        )
    if not data.exhaustive and not model.is_pretrained:
        raise UserError("A detector that trains needs every box. Set data.exhaustive=True.")
    if data.lexicon and not settings.loss.lexicon:
        raise UserError("data.lexicon teaches nothing with loss.lexicon=0. Raise that.")
    if (
        model.is_pretrained
        and settings.init != "none"
        and (settings.loss.lexicon or train.weight_decay)
    ):
        raise UserError(
            f"init={settings.init} brings its own lexicon, which must stay as it is. "
            "Start from finetune, or set loss.lexicon=0 and train.weight_decay=0."
        )
    if train.folds == 1:
        raise UserError("train.folds must be 2 or more, or 0 for no cross-validation.")


def _check_together(settings: Settings) -> None:
    _check_pretrained(settings)
    dataset = DATASETS[settings.data.dataset]
    if not (settings.train.steps or dataset.is_label_file or settings.model.is_pretrained):
        raise UserError("train.steps must be above 0. Only own labels get a length chosen.")
    if settings.data.min_scale > settings.data.max_scale:
        raise UserError("data.min_scale must not be above data.max_scale.")
    if dataset.has_verbs != bool(settings.data.batch_interactions):
        raise UserError(
            "data.batch_interactions=0 and data.dataset=coco go together: "
            "they train a detector alone, as coco_d3 does."
        )
    if settings.train.freeze and not settings.data.batch_interactions:
        raise UserError("train.freeze leaves nothing to train with data.batch_interactions=0.")
