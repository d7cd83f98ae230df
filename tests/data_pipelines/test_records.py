import json
import os
import shutil
import struct
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_pipelines import builder, datasets, pipeline, records
from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from data_pipelines.settings import DataSettings
from data_pipelines.tf_setup import tfds
from tests.data_pipelines import made_up
from tests.data_pipelines.made_up import HOLD, SIT, TAXONOMY, encode, make_scene, noise

JPEG = encode(noise(), "JPEG")


@pytest.fixture(autouse=True)
def on_disk(monkeypatch):
    monkeypatch.setattr(datasets, "find", made_up.find_on_disk)


@pytest.fixture
def settings(tmp_path):
    return made_up.write_dataset(tmp_path, {"a.jpg": JPEG, "b.jpg": JPEG})


@pytest.fixture
def builds(monkeypatch):
    """Gains an item for every build."""
    calls, write = [], builder.write
    monkeypatch.setattr(builder, "write", lambda *args: calls.append(args) or write(*args))
    return calls


def prepare(settings):
    return records.prepare(settings, "evaluation")


def first_shard(prepared):
    return Path(prepared.folder / prepared.manifest.shards[0].path)


def test_the_truth_comes_back_whole_and_as_given(monkeypatch, settings):
    boxes = [[296.65, 388.33, 297.68, 388.33], [-1, 0.1, 5, 5]] * 80
    scenes = [make_scene(boxes, None, [(1, HOLD, 0, NONE)], id=id) for id in (0, "007", 2**40)]
    scenes.append(make_scene(id="7"))
    made_up.serve(monkeypatch, evaluation=Split(TAXONOMY, scenes))
    prepare(settings)
    prepared = prepare(settings)
    assert prepared.taxonomy == TAXONOMY and prepared.count == 4
    for given, read in zip(scenes, prepared.scenes(), strict=True):
        for field in fields(given):
            expected = getattr(replace(given, image=None), field.name)
            np.testing.assert_array_equal(getattr(read, field.name), expected, strict=True)


def test_tfds_reads_the_records_as_one_of_its_datasets(settings):
    dataset = tfds.builder_from_directory(first_shard(prepare(settings)).parent)
    read = list(tfds.as_numpy(dataset.as_dataset(split="photos")))
    assert [(each["id"], each["image"]) for each in read] == [(b"a.jpg", JPEG), (b"b.jpg", JPEG)]
    assert read[0]["boxes"].tolist() == [[1, 2, 11, 12]]


def test_a_build_leaves_no_temporary_folder(settings, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    prepare(settings)
    assert not list(scratch.iterdir())


def test_records_serve_every_image_size_and_padding(settings, builds):
    prepare(settings)
    prepare(replace(settings, image_size=64, max_instances=3, max_interactions=1))
    assert len(builds) == 1


def test_edited_labels_are_rebuilt_even_at_the_same_size_and_date(settings):
    before = prepare(settings)
    labels = Path(settings.root, "labels.json")
    stat = labels.stat()
    labels.write_text(labels.read_text().replace("11", "19"))
    os.utime(labels, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = prepare(settings)
    assert after.scenes()[0].boxes.tolist() == [[1, 2, 19, 12]]
    assert after.fingerprint != before.fingerprint
    assert pipeline.encoded_photos(before, [0]) == {0: JPEG}, "a running job keeps its records"


def test_superseded_records_go_once_nobody_holds_them_and_no_others_do(settings, tmp_path):
    theirs = made_up.write_dataset(tmp_path / "theirs", {"c.jpg": JPEG})
    others = prepare(replace(theirs, records=settings.records)).folder
    held = prepare(settings)
    old = Path(held.folder)
    (old / "notes.txt").write_text("mine")
    Path(settings.root, "photos", "b.jpg").write_bytes(encode(noise()))
    prepare(settings)
    assert first_shard(held).exists()
    del held
    new = prepare(settings).folder
    assert [path.name for path in old.iterdir()] == ["notes.txt"]
    whole = {path.parent.name for path in old.parent.glob("*/manifest.json")}
    assert whole == {others.name, new.name}


def test_the_cache_forgets_data_that_is_gone(settings, tmp_path):
    gone = made_up.write_dataset(tmp_path / "gone", {"c.jpg": JPEG})
    cached, named = (prepare(replace(gone, records=at)).folder for at in ("", settings.records))
    shutil.rmtree(gone.root)
    prepare(settings), prepare(replace(settings, records=""))
    assert named.exists() and not cached.exists()


@pytest.mark.parametrize("content", [None, b""])
def test_a_benchmark_that_lacks_photos_is_refused_unless_that_is_accepted(tmp_path, content):
    settings = made_up.write_dataset(tmp_path, {"a.jpg": JPEG, "b.jpg": content})
    with pytest.raises(UserError, match=r"1 of the 2 photos.*b\.jpg.*allow_missing=True"):
        records.check_complete(prepare(settings))
    records.check_complete(prepare(replace(settings, allow_missing=True)))


def test_an_edited_photo_is_rebuilt(settings):
    before = prepare(settings)
    Path(settings.root, "photos", "b.jpg").write_bytes(encode(noise()))
    after = prepare(settings)
    assert pipeline.encoded_photos(after, [1]) == {1: encode(noise())}
    assert after.fingerprint != before.fingerprint


def test_a_copy_of_the_data_has_the_same_fingerprint(settings, tmp_path):
    copy = shutil.copytree(settings.root, tmp_path / "copy", copy_function=shutil.copy)
    assert prepare(replace(settings, root=str(copy))).fingerprint == prepare(settings).fingerprint


DAMAGE = {
    "killed before the manifest": lambda each: (each.folder / "manifest.json").unlink(),
    "killed within the manifest": lambda each: (each.folder / "manifest.json").write_text("{"),
    "another format": lambda each: (each.folder / "manifest.json").write_text(
        json.dumps(json.loads((each.folder / "manifest.json").read_text()) | {"format": 0})
    ),
    "a shard cut short": lambda each: os.truncate(first_shard(each), 100),
    "no truth": lambda each: (each.folder / "truth.msgpack").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_partial_records_are_rebuilt_and_the_users_files_stay(settings, builds, damage):
    prepared = prepare(settings)
    notes = [prepared.folder / "notes.txt", prepared.folder.parent / "manifest.json"]
    for note in notes:
        note.write_text("mine")
    DAMAGE[damage](prepared)
    assert pipeline.encoded_photos(prepare(settings), [0, 1]) == {0: JPEG, 1: JPEG}
    assert len(builds) == 2
    assert [note.read_text() for note in notes] == ["mine", "mine"]


def test_a_damaged_shard_gets_a_message(settings):
    prepared = prepare(settings)
    first_shard(prepared).write_bytes(first_shard(prepared).read_bytes()[::-1])
    with pytest.raises(UserError, match="prepare them again"):
        list(pipeline.evaluation_batches(prepared, 32, 2))


def test_preparing_twice_at_once_builds_once(settings, builds):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(prepare, [settings] * 2)
    assert first == second and len(builds) == 1


def test_records_stand_alone_wherever_they_are_moved(settings, tmp_path):
    fingerprint = prepare(settings).fingerprint
    shutil.rmtree(settings.root)
    moved = replace(settings, records=str(Path(settings.records).rename(tmp_path / "mové [1] *")))
    records.check(moved, ["evaluation"])
    alone = prepare(moved)
    assert (alone.fingerprint, alone.summary.photos) == (fingerprint, 2)
    assert pipeline.encoded_photos(alone, [1]) == {1: JPEG}
    with pytest.raises(UserError, match=r"(?s)is absent.*data\.records"):
        records.check(replace(moved, eval_split="val"), ["evaluation"])


def test_the_cache_never_stands_in_for_a_mistyped_root(settings):
    prepared = prepare(replace(settings, records=""))
    assert Path(prepared.folder).is_relative_to(os.environ["XDG_CACHE_HOME"])
    assert {path.name for path in Path(settings.root).iterdir()} == {"labels.json", "photos"}
    with pytest.raises(UserError, match="is absent"):
        records.check(replace(settings, records="", root=f"{settings.root}s"), ["evaluation"])


def test_a_place_that_cannot_be_written_names_the_key(settings):
    Path(settings.records).write_text("a file")
    with pytest.raises(UserError, match=r"data\.records"):
        prepare(settings)


def test_every_kind_of_photo_gives_the_same_pixels(tmp_path):
    grey = noise().convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    photos = {
        "rgb.png": encode(grey.convert("RGB")),
        "a PNG é.JPG": encode(grey),
        "palette.png": encode(grey.convert("P"), transparency=bytes([255] * 256)),
        "alpha.png": encode(grey.convert("RGBA")),
        "16-bit.png": encode(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)),
        "cmyk.tif": encode(grey.convert("CMYK"), "TIFF"),
        "cmyk.jpg": encode(grey.convert("CMYK"), "JPEG", quality=100),
        "exif.jpg": encode(grey, "JPEG", quality=100, exif=turned),
        "photo.webp": encode(grey, "WEBP", lossless=True),
    }
    prepared = prepare(made_up.write_dataset(tmp_path, photos))
    assert not prepared.summary.faults
    [batch] = pipeline.evaluation_batches(prepared, 40, len(photos))
    assert np.abs(batch.images[:, :30] - np.asarray(grey, int)[..., None]).max() <= 2


def ten_gigapixels():
    png = encode(noise())
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_bad_photos_are_named_and_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "SHARD_PHOTOS", 2)
    bad = {
        "cut.jpg": JPEG[:-200],
        "cut.png": encode(noise())[:-200],
        "empty.jpg": b"",
        "huge.png": ten_gigapixels(),
        "missing.jpg": None,
    }
    others = {"half.png": encode(noise(20, 15)), "turned.png": encode(noise(30, 40))}
    prepared = prepare(made_up.write_dataset(tmp_path, {**bad, "good.jpg": JPEG, **others}))
    assert [scene.id for scene in prepared.scenes()] == ["good.jpg", "half.png"]
    faults = prepared.summary.faults
    assert all(
        name in line for name, line in zip(bad, faults[builder.UNREADABLE_PHOTOS], strict=True)
    )
    assert "limit of 120 megapixels" in faults[builder.UNREADABLE_PHOTOS][3]
    assert faults[builder.OTHER_SIZE][0].endswith("half.png (20 x 15, not 40 x 30)")
    assert "turned.png (30 x 40, not 40 x 30; it was turned" in faults[builder.OTHER_SHAPE][0]
    [batch] = pipeline.evaluation_batches(prepared, 80, 2)
    assert batch.extents.tolist() == [[80, 60], [80, 60]]


@pytest.mark.parametrize("photos", [{}, {"empty.jpg": b""}])
def test_a_split_without_a_usable_photo_is_refused(tmp_path, photos):
    with pytest.raises(UserError, match=f"(?s)no usable photo.*{''.join(photos)}"):
        prepare(made_up.write_dataset(tmp_path, photos))


def test_the_summary_counts_what_is_there_and_what_is_lost(monkeypatch, settings):
    boxes = [[0, 0, 5, 5], [0, 0, 99, 5], [1, 1, 2, 1], [0, 0, 7, 7]]
    rows = [(0, SIT, NONE, NONE), (0, HOLD, 1, NONE), (1, SIT, NONE, NONE), (2, SIT, NONE, NONE)]
    missing = {"photos that are missing": [f"{i}.jpg" for i in range(7)], "nothing": []}
    made_up.serve(monkeypatch, evaluation=Split(TAXONOMY, [make_scene(boxes, None, rows)], missing))
    summary = prepare(replace(settings, max_instances=2, max_interactions=2)).summary
    assert str(summary).splitlines() == [
        "evaluation: 1 photos, 4 boxes, 4 interactions",
        "  by class: person=4, ball=0, knife=0",
        "  by subject: person=4",
        "  by verb: sit=3, hold=1, cut=0",
        "  photos that are missing: 7",
        *(f"    {i}.jpg" for i in range(5)),
        "    and 2 more, named in manifest.json",
        "  in training, boxes clipped to the photo: 1",
        "  in training, empty boxes dropped: 1",
        "  in training, interactions dropped as repeats, or with an empty or crowd box: 1",
        "  in training, instances beyond data.max_instances: 1",
        "  in training, interactions beyond data.max_instances or data.max_interactions: 1",
    ]


def test_training_reads_the_streams_that_have_a_share_of_the_batch():
    assert records.training_streams(DataSettings()) == ("interactions", "plain")
    assert records.training_streams(DataSettings(batch_interactions=0)) == ("plain",)
    for sizes in ((0, 0), (-1, 4)):
        with pytest.raises(UserError, match="batch_coco"):
            records.training_streams(DataSettings(batch_interactions=sizes[0], batch_coco=sizes[1]))
