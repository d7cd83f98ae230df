"""What `finetune` does with a user's labels, as far as that needs no download."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

from benchmarks.predict import scenery
from data_pipelines import records
from data_pipelines.scene import Scene
from diabolo_jax.config import read_settings
from diabolo_jax.inference.phrases import vocabulary
from diabolo_jax.inference.phrases.reading import Query
from diabolo_jax.inference.split import PhotoPredictions
from diabolo_jax.inference.unboxed import of_boxed
from diabolo_jax.models.weights import stored_weights
from diabolo_jax.training.advice import needing_photos
from diabolo_jax.training.folds import assign_folds
from diabolo_jax.training.lexicon import LexiconScenes
from diabolo_jax.training.starting_model import StartingModel
from tests.phrases import SHIPPED, encode_text, riders

ROWS = [("Sit_on", "horse")] * 6 + [("straddle", "horse")] * 3 + [("straddle", "cup")]
ROWS += [("wave", "camel")] * 3


def write_labels(folder, splits=()):
    lines = []
    for index, (verb, label) in enumerate(ROWS):
        scenery((64, 64), min(index, 11)).save(folder / f"{index}.jpg")
        boxes = [
            {"box": [9, 9, 30, 60], "label": "person"},
            {"box": [5, 30, 50, 60], "label": label},
        ]
        row = {"subject": 0, "verb": verb} | ({} if verb == "wave" else {"target": 1})
        line = {"image": f"{index}.jpg", "instances": boxes, "interactions": [row]}
        line |= {"group": "clip"} if index < 3 else {}
        lines.append(line | ({"split": splits[index - 3]} if 0 <= index - 3 < len(splits) else {}))
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return read_settings("finetune", {"data.labels": str(folder / "labels.jsonl")})


@pytest.fixture(scope="module")
def starting(tmp_path_factory):
    settings = write_labels(tmp_path_factory.mktemp("labels"))
    streams = (records.prepare(settings.data, name) for name in ("interactions", "evaluation"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vocabulary, "encode_text", encode_text)
        yield StartingModel(settings, *streams)


def test_every_photo_trains_unless_the_file_marks_some(starting, tmp_path):
    assert (starting.records.count, starting.split.count) == (len(ROWS), 0)
    assert write_labels(tmp_path, ["val", "test"]).data.eval_split == "test"


def test_folds_keep_groups_and_copies_together_and_spread_each_verb(starting):
    scenes = starting.records.scenes()
    folds = [{int(scenes[x].id[:-4]) for x in fold} for fold in assign_folds(starting.records, 3)]
    assert sorted(photo for fold in folds for photo in fold) == [*range(len(ROWS))]
    for together in ({0, 1, 2}, {11, 12}):
        assert any(together <= fold for fold in folds)
    assert all({"Sit_on", "straddle"} <= {ROWS[photo][0] for photo in fold} for fold in folds)


def test_a_verb_keeps_its_weights_under_its_usual_words(starting):
    name, theirs = "head/spatial/output/paired/kernel", SHIPPED.metadata.taxonomy
    role = [each.name for each in theirs.roles].index("sit_instr")
    ours = stored_weights(starting.model())[name]
    np.testing.assert_array_equal(ours[:, 0], SHIPPED.weights[name][:, role])
    assert starting.initial.new_verbs == ("straddle", "wave")


def test_a_new_verb_starts_out_much_as_its_phrase_answers(starting):
    model, settings = starting.model(), SHIPPED.metadata.settings.predict
    plain = replace(settings, triplet_slope=1, triplet_offset=0)
    lexicon = vocabulary.Lexicon(stored_weights(model), starting.lexicon, model.taxonomy.classes)
    asked = lexicon.vocabulary([Query("straddle", "horse")])
    found = jax.jit(lambda *x: model.interactions(*x[:2], 896, plain, x[2]))(
        *riders(model.taxonomy), asked
    )
    as_verb, as_phrase = found.triplets.scores[0, 0, 1:, 0]
    assert found.triplets.targets[0, 0, 1, 0] == 1
    assert as_phrase / 2 < as_verb < 2 * as_phrase


def test_a_fold_learns_no_class_from_the_photos_that_it_holds_out(starting):
    scenes, cup = starting.records.scenes(), starting.records.taxonomy.class_indices["cup"]
    held = [at for at, scene in enumerate(scenes) if cup in scene.classes]
    bonus = [stored_weights(starting.model(x))["head/prior/classes"][cup, 1] for x in ((), held)]
    assert bonus[0] == 0 > bonus[1]


def test_the_lexicon_has_an_entry_for_the_words_of_each_filled_role(starting):
    scenes = LexiconScenes(starting.records, [], starting.settings)
    assert sorted(scenes.words) == ["sit on", "straddle"]
    labels, chances = scenes.pool()
    assert sum((each.interactions[:, 0] >= 0).sum() for each in labels) == 10
    assert chances.sum() == pytest.approx(1)


def test_verbs_with_few_photos_are_named(starting):
    scenes, taxonomy = starting.records.scenes(), starting.records.taxonomy
    assert needing_photos(scenes * 2, taxonomy, None) == "wave (6 photos), straddle (8 photos)"


def test_what_is_said_of_a_person_without_a_box_is_left_out():
    scene = Scene.of(0, None, (99, 99), [[50, 0, 90, 90]], [0], [(0, 0, -1, -1)])
    people, rows = np.array([[0, 0, 20, 90], [50, 0, 90, 40]], np.float32), np.array([0, 1, 1])
    photo = PhotoPredictions(*[None] * 3, people, np.eye(2), rows, *[np.arange(3)] * 4)
    kept = of_boxed(photo, scene)
    assert kept.agent_scores.tolist() == [[0, 1]]
    assert (kept.triplet_rows.tolist(), kept.triplet_scores.tolist()) == ([0, 0], [1, 2])
