"""Role AP on verbs that a head has never seen: from phrases alone, and from a few photos each.

python -m benchmarks.phrases DATA WORKDIR [--photos 0 2 5 10 all] [--config.KEY=VALUE ...]

DATA has `mini/`, `vcoco_labels/`, `hico/` and `phrases.json`, which puts V-COCO's roles in two
halves. For each half a head is trained without its verbs, and without the HICO-DET verbs and
objects that would give them away. The halves' APs are pooled. Flags change `finetune`. Choose
settings with --on=trainval, which scores the training photos that gave no labels.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines import records
from data_pipelines.datasets import DATASETS
from data_pipelines.datasets.hico.taxonomy import HICO
from data_pipelines.datasets.source import Source, Split
from data_pipelines.datasets.vcoco import VCOCO, Vcoco
from data_pipelines.scene import NONE, TARGET, VERB, Scene
from data_pipelines.settings import DataSettings, Stream
from data_pipelines.taxonomy import Category, Taxonomy, Verb
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.cli.train import train
from diabolo_jax.config import read_settings
from diabolo_jax.evaluation.scores import score
from diabolo_jax.inference.phrases.reading import Query
from diabolo_jax.inference.phrases.selection import Phrases
from diabolo_jax.inference.split import assemble
from diabolo_jax.models.weights import stored_weights
from diabolo_jax.process import tune_process
from diabolo_jax.training.encoded import EncodedPhotos
from diabolo_jax.training.inputs import CachedFeatures
from diabolo_jax.training.loop import fit
from diabolo_jax.training.schedule import with_schedule

ROLES = {role.name: role for role in VCOCO.roles}
Half = Sequence[dict[str, Any]]


def register(name: str, taxonomy: Taxonomy, translate: Any) -> None:
    """V-COCO's photos, with each scene's rows translated to other verbs."""

    @DATASETS.register(name)
    class Relabelled(Vcoco):
        def source(self, settings: DataSettings, stream: Stream) -> Source:
            whole = super().source(settings, stream)

            def read() -> Split:
                scenes = whole.read().scenes
                rows = (np.array(translate(x), np.int32).reshape(-1, 4) for x in scenes)
                pairs = zip(scenes, rows, strict=True)
                return Split(taxonomy, [replace(x, interactions=its) for x, its in pairs])

            return replace(whole, name=whole.name.replace("vcoco", name), read=read)


def train_without(half: Half, name: str, data: Path, workdir: Path, hico: bool) -> Path:
    held = {ROLES[each["role"]].verb for each in half}
    kept = [verb for verb in range(len(VCOCO.verbs)) if verb not in held]

    def others(scene: Scene) -> list[Any]:
        return [(s, kept.index(v), *rest) for s, v, *rest in scene.interactions if v in kept]

    register(name, replace(VCOCO, verbs=tuple(VCOCO.verbs[each] for each in kept)), others)
    if (workdir / name / "evaluation.json").exists():
        return workdir / name
    pairs = json.loads((data / "vcoco_labels/pairs_trainval.json").read_text())
    is_kept = [ROLES[each.replace(" ", "_")].verb in kept for each in pairs["classes"]]
    for photo in pairs["annotations"]:
        rows = [row for row, action in enumerate(photo["actions"]) if is_kept[action]]
        photo.update({key: [values[row] for row in rows] for key, values in photo.items()})
    verbs = {HICO.verb_indices[verb] + 1 for each in half for verb in each["hico_verbs"]}
    objects = {HICO.class_ids[HICO.class_indices[x]] for each in half for x in each["hico_objects"]}
    lexicon = [
        x
        | {
            "hoi_annotation": [
                row for row in x["hoi_annotation"] if row["category_id"] not in verbs
            ]
        }
        for x in json.loads((data / "hico/ppdm/trainval_hico.json").read_text())
        if objects.isdisjoint(box["category_id"] for box in x["annotations"])
    ]
    flags = {"data.dataset": name, "data.root": str(data / "mini"), "train.folds": "0"}
    for key, content in {"pairs": pairs, "lexicon": lexicon}.items():
        (path := workdir / f"{name}-{key}.json").write_text(json.dumps(content))
        flags[f"data.{key}"] = str(path) if hico or key == "pairs" else ""
    train(read_settings("vcoco_detr", flags), workdir / name)
    return workdir / name


def register_asked(half: Half, name: str) -> None:
    """The half's roles, each as a verb with a target that is named by its words."""
    roles = [ROLES[each["role"]] for each in half]
    verbs = tuple(Verb(each["words"], Category("action"), ("obj",)) for each in half)

    def asked(scene: Scene) -> list[Any]:
        return [
            (row[0], verb, row[TARGET + role.slot], NONE)
            for row in scene.interactions
            for verb, role in enumerate(roles)
            if row[VERB] == role.verb
        ]

    register(name, replace(VCOCO, verbs=verbs), asked)


def from_phrases(head: Path, half: Half, split: records.Records) -> dict[str, list[Any]]:
    model = read_checkpoint(head)
    queries = [Query(each["words"], name) for each in half for name in each["classes"]]
    phrases = Phrases.of(model, split.taxonomy, {str(each): each for each in queries})
    assert phrases.vocabulary
    blind = phrases.vocabulary._replace(texts=0 * phrases.vocabulary.texts)
    settings, found = model.metadata.settings, {}
    encoded = EncodedPhotos(model.module(), settings, is_label_file=False)
    for name, each in (("0, without pixels", replace(phrases, vocabulary=blind)), ("0", phrases)):
        photos = range(split.count)
        found[name] = encoded.predict(model.weights, settings.predict, split, photos, phrases=each)
    return {name: role_aps(by_photo, split) for name, by_photo in found.items()}


def draw_photos(pool: records.Records, each: str, seed: int) -> records.Records:
    """So many for each verb, and the same ones again for any larger number."""
    scenes, order = pool.scenes(), np.random.default_rng(seed).permutation(pool.count)
    by_verb = [
        [photo for photo in order if verb in scenes[photo].interactions[:, VERB]]
        for verb in range(len(pool.taxonomy.verbs))
    ]
    count = None if each == "all" else int(each)
    return pool.only(sorted({int(photo) for photos in by_verb for photo in photos[:count]}))


def from_photos(
    flags: dict[str, str], photos: records.Records, split: records.Records
) -> list[Any]:
    settings = with_schedule(read_settings("finetune", flags), photos.count)
    streams: Any = {"interactions": photos, "evaluation": split}
    model = CachedFeatures(None, settings, streams).starting.model()  # type: ignore[arg-type]
    inputs = CachedFeatures(model, settings, streams)
    weights = stored_weights(fit(model, settings, inputs.batches(0, ()), inputs.loss_function))
    scoring = EncodedPhotos(model, replace(settings, data=split.settings), is_label_file=False)
    return role_aps(scoring.predict(weights, settings.predict, split, range(split.count)), split)


def role_aps(by_photo: Sequence[Any], split: records.Records) -> list[Any]:
    scenes = split.scenes()
    scores = score(assemble(by_photo, scenes)[0], scenes, split.taxonomy)
    return [each.ap for each in scores.role1.classes if each.ap is not None]


def main() -> None:
    tune_process()
    others, overrides = split_overrides(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--photos", nargs="*", default=["0", "2", "5", "10", "all"])
    parser.add_argument("--on", choices=("test", "trainval"), default="test")
    parser.add_argument("--draws", type=int, default=3, help="of the photos, to average over")
    parser.add_argument("--without-hico", action="store_true", help="use another WORKDIR")
    flags = parser.parse_args(others)
    flags.workdir.mkdir(parents=True, exist_ok=True)
    listed = json.loads((flags.data / "phrases.json").read_text())
    pooled: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for number in (0, 1):
        half, name = [each for each in listed if each["half"] == number], f"half{number}"
        head = train_without(half, f"not_{name}", flags.data, flags.workdir, not flags.without_hico)
        register_asked(half, name)
        data = DataSettings(dataset=name, root=str(flags.data / "mini"))
        pool, test = (records.prepare(data, stream) for stream in ("interactions", "evaluation"))
        keys = {"init": str(head), "data.dataset": name, "data.eval_split": "test"} | overrides
        for each in flags.photos:
            for draw in range(1 if each in ("0", "all") else flags.draws):
                photos = draw_photos(pool, each, draw)
                unused = pool.only(sorted({*pool.positions} - {*photos.positions}))
                split = test if flags.on == "test" else unused
                if photos.count:
                    pooled[each][draw] += from_photos(keys, photos, split)
                else:
                    for row, aps in from_phrases(head, half, split).items():
                        pooled[row][draw] += aps
    for row, draws in pooled.items():
        means = np.array([np.mean(aps) for aps in draws.values()])
        print(f"Photos for each verb: {row}. Role AP {means.mean():.1f}, of {means.round(1)}")


if __name__ == "__main__":
    main()
