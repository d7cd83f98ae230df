import shutil
from pathlib import Path

import pytest

from data_pipelines import datasets, record_cache, records
from data_pipelines.datasets.coco import KEPT_OUT
from data_pipelines.errors import UserError
from data_pipelines.formats import files
from data_pipelines.formats.draft import MISSING_PHOTOS, UNLABELLED_PHOTOS
from data_pipelines.formats.own import splits
from tests.data_pipelines.releases import Root, edit, entity, ids_of, named_rows, write

STANDING = [entity("1", "person", [("stand", "1", "1")])]


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path).coco().vcoco()


def with_h2o(root):
    trainval = ["HO0000000005", *(f"HH{number:010}" for number in range(20))]
    root.h2o("trainval", dict.fromkeys(trainval, STANDING))
    return root.h2o("test", {"HH0000000100": STANDING})


@pytest.mark.parametrize("year", [2014, 2017])
@pytest.mark.parametrize("nested", [False, True])
def test_vcoco_is_read_from_any_coco_release(tmp_path, year, nested):
    root = Root(tmp_path).coco(year, nested).vcoco()
    split = root.read("evaluation")
    assert ids_of(split) == [3, 4]
    assert all(scene.image.is_file() for scene in split.scenes)
    assert named_rows(split, 1) == [(0, "cut", 2, 1)]
    assert ids_of(root.read("interactions")) == [1, 2]
    assert root.read("interactions").taxonomy == split.taxonomy


def test_val_is_not_trained_on(root):
    assert ids_of(root.read("interactions", eval_split="val")) == [1]
    assert ids_of(root.read("evaluation", eval_split="val")) == [2]


def test_evaluation_needs_only_its_own_split(tmp_path):
    root = Root(tmp_path).coco(2014).vcoco(test=(4,))
    shutil.rmtree(tmp_path / "coco/train2014")
    for path in [*tmp_path.rglob("*train*"), *tmp_path.rglob("vcoco_val*")]:
        path.unlink()
    assert ids_of(root.read("evaluation")) == [4]


def test_a_split_is_not_cut_short_by_an_absent_part_of_coco(root):
    shutil.rmtree(root.path / "coco/train2017")
    with pytest.raises(UserError, match="COCO lacks train2017"):
        root.read("evaluation")


@pytest.mark.parametrize(
    ("index", "message"), [(0, 'no category named "person"'), (1, 'differ in "categories"')]
)
def test_a_renamed_class_is_not_dropped_in_silence(root, index, message):
    path = root.path / "coco/annotations/instances_val2017.json"
    edit(path, lambda content: content["categories"][index].update(name="thing"))
    with pytest.raises(UserError, match=f"instances_val2017.json.*{message}"):
        root.read("evaluation")


def test_listed_photos_that_cannot_be_used_are_named(root):
    root.vcoco(test=(3, 4, 99))
    write(root.path / "v-coco/data/splits/vcoco_test.ids", "3\n4\n8\n99\n")
    (root.path / "coco/train2017/000000000003.jpg").unlink()
    split = root.read("evaluation")
    assert ids_of(split) == [4]
    assert split.dropped == {MISSING_PHOTOS: ["000000000003.jpg"], UNLABELLED_PHOTOS: ["8", "99"]}


@pytest.mark.parametrize("dataset", ["vcoco", "coco"])
@pytest.mark.parametrize("eval_split", ["test", "val"])
def test_no_vcoco_photo_is_plain(root, dataset, eval_split):
    split = root.read("plain", dataset=dataset, eval_split=eval_split)
    assert (ids_of(split), split.taxonomy.verbs) == ([5, 6, 7], ())
    assert split.dropped == {KEPT_OUT: ["1", "2", "3"]}


@pytest.mark.parametrize("dataset", ["vcoco", "coco", "h2o"])
@pytest.mark.parametrize("coco_id", [6, "000000000006"])
def test_no_h2o_photo_is_plain(root, dataset, coco_id):
    images = [{"Id": "1", "MS-COCO Id": coco_id}, {"Id": "7"}, {"MS-COCO Id": None}]
    write(with_h2o(root).path / "h2o/metadata.json", {"images": images})
    assert ids_of(root.read("plain", dataset=dataset)) == [7]


@pytest.mark.parametrize(
    ("dataset", "name"),
    [("coco", "vcoco_test.ids"), ("h2o", "vcoco_train*.ids"), ("h2o", "images_test.ids")],
)
def test_the_plain_stream_is_refused_without_a_list(root, dataset, name):
    for path in list(with_h2o(root).path.rglob(name)):
        path.unlink()
    with pytest.raises(UserError, match=name.replace("*", "val")):
        root.find("plain", dataset=dataset)


@pytest.mark.parametrize("content", [b"", b"3,4", b"3.0\n", "3\n4\n".encode("utf-16")])
def test_the_plain_stream_is_refused_with_a_garbled_list(root, content):
    (root.path / "v-coco/data/splits/vcoco_test.ids").write_bytes(content)
    with pytest.raises(UserError, match=r"vcoco_test\.ids .* one a line"):
        root.read("plain")


def test_a_list_saved_by_hand_reads_the_same(root):
    (root.path / "v-coco/data/splits/vcoco_test.ids").write_bytes(b"\xef\xbb\xbf3 \r\n\r\n4\r\n3")
    assert ids_of(root.read("evaluation")) == [3, 4]
    assert ids_of(root.read("plain")) == [5, 6, 7]


def test_coco_alone_scores_its_val_photos_and_has_no_interactions(root):
    assert ids_of(root.read("evaluation", dataset="coco")) == [4, 8]
    with pytest.raises(UserError, match="batch_interactions=0"):
        root.find("interactions", dataset="coco")


def test_h2o_alone_needs_no_coco(tmp_path):
    assert len(with_h2o(Root(tmp_path)).read("interactions", dataset="h2o").scenes) == 21


def test_whoever_accepts_missing_photos_is_not_asked_for_coco(tmp_path):
    labels = dict.fromkeys(["HH0000000001", "HO0000000004"], STANDING)
    root = Root(tmp_path).h2o("test", labels, photos=["HH0000000001"])
    split = root.read("evaluation", dataset="h2o", allow_missing=True)
    assert split.dropped == {MISSING_PHOTOS: ["HO0000000004"]}


@pytest.mark.parametrize("batch_coco", [0, 24])
def test_one_message_names_all_that_is_missing(tmp_path, batch_coco):
    with pytest.raises(UserError) as error:
        Root(tmp_path).find("interactions", dataset="h2o", batch_coco=batch_coco)
    for part in ("kalisteo.cea.fr", str(tmp_path / "h2o"), "images_trainval.ids", "test_images"):
        assert part in str(error.value)
    for part in ("cocodataset.org", str(tmp_path / "coco"), "train2017", "val2017", "--download"):
        assert part in str(error.value)
    assert ("vcoco_test.ids" in str(error.value)) == bool(batch_coco)


def sources(root):
    scenarios = {"vcoco": ["original"], "coco": ["original"], "h2o": ["original", "objectness"]}
    return [
        root.find(stream, dataset=dataset, scenario=scenario, eval_split=eval_split)
        for dataset in scenarios
        for scenario in scenarios[dataset]
        for eval_split in ("test", "val")
        for stream in ("interactions", "plain", "evaluation")
        if (dataset, stream) != ("coco", "interactions")
    ]


def test_sources_of_one_name_read_the_same(root):
    results = {}
    for source in sources(with_h2o(root)):
        split = source.read()
        result = split.taxonomy, ids_of(split)
        assert results.setdefault(source.name, result) == result


def test_the_state_and_inputs_cover_every_file_that_is_read(root, monkeypatch):
    write(with_h2o(root).path / "h2o/metadata.json", {"images": []})
    opened, read = [], files.read_bytes
    monkeypatch.setattr(files, "read_bytes", lambda path: opened.append(path) or read(path))
    for source in sources(root):
        source.state()
        opened.clear()
        photos = [scene.image for scene in source.read().scenes]
        assert opened
        assert all({path, path.parent} & set(source.inputs) for path in opened + photos)


def test_detection_only_records_go_stale_with_the_lists_of_photos_to_keep_out(root):
    states = {with_h2o(root).find("plain").state()}
    write(root.path / "h2o/metadata.json", {"images": [{"MS-COCO Id": 70}]})
    states.add(root.find("plain").state())
    with (root.path / "v-coco/data/splits/vcoco_test.ids").open("a") as file:
        file.write("\n71\n")
    assert len(states | {root.find("plain").state()}) == 3


def test_earlier_records_stand_in_for_missing_data_but_hide_no_other_fault(root, monkeypatch):
    settings = with_h2o(root).settings(dataset="h2o", records=str(root.path / "records"))
    write(root.path / "records/h2o-original-test-evaluation.latest", "earlier")
    monkeypatch.setattr(records, "read_manifest", lambda folder: "whole")
    shutil.copytree(root.path / "h2o/release", root.path / "h2o/corrected")
    with pytest.raises(UserError, match="Move one away"):
        records.check(settings, ["evaluation"])
    shutil.rmtree(root.path / "h2o")
    assert records.prepare(settings, "evaluation").folder.name == "earlier"


def test_records_go_stale_with_the_code_that_keeps_photos_out_of_them():
    assert {Path(datasets.__file__), Path(splits.__file__)} <= set(record_cache.READER_CODE)
