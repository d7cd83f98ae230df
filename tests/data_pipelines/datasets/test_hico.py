import json
from collections import Counter

import msgspec
import numpy as np
import pytest

from data_pipelines import datasets
from data_pipelines.datasets.hico import Hico, release, training_scenes
from data_pipelines.datasets.hico.layouts import read_photos
from data_pipelines.datasets.hico.taxonomy import GERUNDS, HICO, PAIRS, RARE, SCENARIOS
from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import MissingDataError, UserError
from data_pipelines.formats.draft import MISSING_PHOTOS
from data_pipelines.scene import VERB
from data_pipelines.settings import DataSettings
from data_pipelines.training_labels import to_labels
from tests.data_pipelines import hico_labels
from tests.data_pipelines.hico_labels import LAYOUTS, PHOTOS, SIZE, write_release


@pytest.fixture
def real(shared):
    return shared / "data/hico"


def read(root, stream, **keys):
    return datasets.find(DataSettings("hico", str(root), batch_coco=0, **keys), stream).read()


def pairs_of(scene):
    boxes = (scene.boxes + np.array([1, 1, 0, 0])).tolist()
    return [
        (boxes[who], boxes[what], (HICO.verbs[verb].name, HICO.classes[scene.classes[what]]))
        for who, verb, what, _ in scene.interactions
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_pairs_as_they_were_labelled(tmp_path, layout):
    write_release(tmp_path, layout)
    train, test = (read(tmp_path, stream).scenes for stream in ("interactions", "evaluation"))
    assert [pairs_of(scene) for scene in test] == PHOTOS
    assert [pairs_of(scene) for scene in train] == PHOTOS[:-1]
    assert {(scene.width, scene.height) for scene in train + test} == {SIZE}
    assert all(scene.file.is_file() for scene in train + test)


def test_absent_files_are_named_with_where_to_get_them(tmp_path):
    with pytest.raises(MissingDataError, match=r"anno_bbox\.mat, images/train2015, .*https://"):
        read(tmp_path, "interactions")


def test_a_missing_photo_is_named(tmp_path):
    folder = write_release(tmp_path).parent
    (folder / "images/test2015" / (lost := hico_labels.name("test", 1))).unlink()
    assert read(tmp_path, "evaluation").dropped == {MISSING_PHOTOS: [lost]}


def test_val_is_cut_from_the_training_photos(tmp_path):
    write_release(tmp_path, photos=PHOTOS[:1] * 30)
    sides = (read(tmp_path, each, eval_split="val") for each in ("interactions", "evaluation"))
    train, val = ({scene.id for scene in side.scenes} for side in sides)
    assert len(train | val) == 30 and val and not train & val


def test_training_merges_people_and_teaches_no_background(tmp_path):
    labels = to_labels(read_photos(write_release(tmp_path))[0].scene(), HICO, DataSettings())
    assert labels.boxes[labels.is_instance].tolist() == [[3, 1, 31, 44], [19, 19, 60, 46]]
    assert labels.interactions[:2, [0, 2]].tolist() == [[0, 1], [0, 1]]
    assert not labels.known_classes.any()


def test_a_zero_shot_split_teaches_its_classes_neither_as_done_nor_as_not_done(tmp_path):
    write_release(tmp_path)
    train = read(tmp_path, "interactions", scenario="unseen_verb")
    assert [pairs_of(scene) for scene in train.scenes] == [PHOTOS[0][1:], PHOTOS[2]]
    weights = to_labels(train.scenes[0], train.taxonomy, DataSettings()).verb_weights
    assert {HICO.verbs[verb].name for verb in np.flatnonzero(weights == 0)} == {"ride", "feed"}
    test = read(tmp_path, "evaluation", scenario="unseen_verb")
    assert sum(len(scene.interactions[:, VERB]) for scene in test.scenes) == 4


def test_another_datasets_scenario_is_refused(tmp_path):
    for name, scenario in (("hico", "objectness"), ("h2o", "rare_first")):
        with pytest.raises(UserError, match=f"{name} has no scenario"):
            datasets.DATASETS[name].taxonomy_for(DataSettings(name, scenario=scenario))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_is_named(tmp_path, layout):
    path = layout(tmp_path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(UserError, match=path.name):
        read_photos(path)


def test_a_pair_outside_the_600_is_refused(tmp_path):
    path = hico_labels.write_ppdm(tmp_path, [[(*PHOTOS[0][0][:2], ("eat", "horse"))]])
    with pytest.raises(UserError, match=r"eat horse.*data\.labels"):
        read_photos(path)


def test_what_a_taxonomy_leaves_unset_is_not_in_its_fingerprint():
    assert not {b"pairs", b"unseen", b"boxed_by_pair"} & {*msgspec.json.encode(VCOCO).split(b'"')}
    assert msgspec.json.decode(msgspec.json.encode(HICO), type=type(HICO)) == HICO


def test_gerunds_are_english():
    verbs = "sit_on", "lie_on", "tie", "ride", "fly", "row", "control", "open"
    spelt = "sitting on, lying on, tying, riding, flying, rowing, controlling, opening"
    assert ", ".join(GERUNDS[verb] for verb in verbs) == spelt


def test_the_facts_are_those_of_the_published_files(real):
    file = json.loads((real / "json/instances_test2015.json").read_bytes())
    objects = [name.replace("_", " ") for name in file["objects"]]
    assert tuple((file["verbs"][v], objects[o]) for _, o, v in file["correspondence"]) == PAIRS
    assert (HICO.pair_mask(PAIRS) == np.load(real / "ppdm/corre_hico.npy")).all()
    assert file["filenames"] == release.TEST_PHOTOS
    assert {file["filenames"][at] for at in file["empty"]} == release.UNLABELLED
    for name, held_out in json.loads((real / "zero_shot_splits.json").read_bytes()).items():
        unseen = SCENARIOS["original" if name == "default" else name].unseen
        assert {*(unseen or ())} == {PAIRS[index] for index in held_out}


@pytest.mark.slow
def test_the_real_layouts_agree(real):
    files = "official/anno_bbox.mat", "ppdm/test_hico.json", "json/instances_test2015.json"
    splits = (Hico().read_label_file(real / file, "original") for file in files)
    first, *others = ({x.id: sorted(pairs_of(x)) for x in each.scenes} for each in splits)
    assert others == [first, first] and (len(first), sum(map(len, first.values()))) == (9658, 33405)
    for file in ("official/anno_bbox.mat", "ppdm/trainval_hico.json"):
        counts = Counter(x.name for photo in read_photos(real / file, "train") for x in photo.pairs)
        assert {pair for pair in PAIRS if counts[pair] < 10} == RARE and len(RARE) == 138


def test_training_scenes_need_no_photos(tmp_path):
    hico_labels.write_ppdm(tmp_path)
    scene = training_scenes(tmp_path / "trainval_hico.json")[0]
    assert (scene.image, scene.width, scene.height, len(scene.boxes)) == (None, 60, 46, 2)
