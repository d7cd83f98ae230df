"""A model is scored only on photos that neither it nor its `init` has learned from."""

import io
import json
import shutil
from unittest import mock

import msgspec
import pytest
from PIL import ExifTags, Image, ImageCms

from data_pipelines import photo_hashes, pipeline, records
from data_pipelines.datasets import DATASETS
from data_pipelines.datasets.drawn import draw_scene
from data_pipelines.errors import UserError
from data_pipelines.training_photos import TrainingPhotos
from diabolo_jax.checkpoints import recall
from diabolo_jax.checkpoints.metadata import Metadata, read_metadata, write_metadata
from diabolo_jax.checkpoints.privacy import for_publishing
from diabolo_jax.cli.evaluate import find_split
from diabolo_jax.config import read_settings
from diabolo_jax.main import main
from diabolo_jax.settings import Settings
from diabolo_jax.training import start
from tests.checkpoints.kept import EXPORT, edited
from tests.data_pipelines.made_up import encode, make_scene, noise
from tests.data_pipelines.own_labels import line, write

LINES = [line(f"{index}.jpg") for index in range(12)]
TINY = {"model.detector": "tiny", "data.image_size": "128", "model.pairing": "embedding"}


def model_of(data):
    """The metadata of a run on these labels."""
    stream = records.prepare(data, "interactions")
    facts = "none: random weights", {"interactions": stream.fingerprint}, {"all": {"w": (1,)}}
    return Metadata(Settings(data=data), stream.taxonomy, *facts, learned=TrainingPhotos.of(stream))


def scored(model, labels=None, rivals=()):
    overrides = {"data.labels": labels.labels} if labels else {}
    return [scene.id for scene in find_split(model, overrides, rivals)[1].scenes()]


def begin(folder, labels, **keys):
    settings = read_settings("custom", TINY | {"data.labels": labels.labels, "init": "none"} | keys)
    with mock.patch.object(start, "_first_state"):  # It would compile a program.
        return start._begin(settings, folder / "run")


@pytest.fixture
def model(tmp_path):
    return model_of(write(tmp_path, LINES, eval_split="val"))


def test_a_photo_is_known_under_another_name_format_or_metadata(tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 3
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    noise().save(tmp_path / "a.jpg", exif=turned, icc_profile=profile)
    model = model_of(write(tmp_path, [line("a.jpg")], eval_split="val"))
    shutil.copy(tmp_path / "a.jpg", tmp_path / "renamed.jpg")
    noise().save(tmp_path / "stripped.jpg")
    with Image.open(tmp_path / "a.jpg") as photo:
        photo.save(tmp_path / "converted.png")
    names = ["renamed.jpg", "b.jpg", "stripped.jpg", "converted.png", "new/a.jpg"]
    other = write(tmp_path, [line(name) for name in names], "other.jsonl")
    for each in (model, for_publishing(model, 1)):
        assert scored(each, other) == ["b.jpg", "new/a.jpg"]
    split = find_split(model, {"data.labels": other.labels})[1]
    assert pipeline.encoded_photos(split, [1]) == {1: (tmp_path / "new/a.jpg").read_bytes()}


def test_a_resized_or_resaved_copy_is_known_and_a_fixed_cameras_frames_are_not(tmp_path):
    scenes = [draw_scene(seed) for seed in range(8)]

    def saved(name, scene, side=128, dot=0, shift=0):
        photo = Image.open(io.BytesIO(scene.image)).resize((side, side))
        photo.putpixel((dot, 0), (0, 0, 0))
        photo.save(tmp_path / name, quality=70)
        boxes = ((scene.boxes + shift) * side / 128).round().tolist()
        return line(name, [("toy", box) for box in boxes], [])

    camera = [saved(f"frame{dot}.png", scenes[0], dot=dot) for dot in range(3)]
    lines = [*camera[:2], *(saved(f"{i}.png", scenes[i]) for i in (1, 2, 3, 4))]
    model = model_of(
        write(tmp_path, [*lines, line("v.jpg", [], [], split="val")], eval_split="val")
    )
    copies = [saved(f"{side}.jpg", scenes[i], side) for i, side in ((1, 128), (2, 96), (3, 300))]
    new = [camera[2], saved("moved.png", scenes[4], dot=9, shift=4), saved("5.png", scenes[5])]
    other = write(tmp_path, copies + new, "other.jsonl")
    assert scored(for_publishing(model, 1), other) == [each["image"] for each in new]


def test_deep_grey_photos_are_told_apart():
    first, second = (encode(Image.new("I;16", (4, 4), value)) for value in (1000, 1001))
    assert photo_hashes.of_content(first)[photo_hashes.SIZE :] not in photo_hashes.of_content(
        second
    )


def test_groups_that_are_added_after_training_leave_no_score(model, tmp_path):
    write(tmp_path, [each | {"group": index // 4} for index, each in enumerate(LINES)])
    with pytest.raises(UserError, match="no score: each of the 4 photos"):
        scored(model)


def test_new_frames_of_a_training_video_are_left_out_but_its_name_is_not_published(tmp_path):
    lines = [line("a.jpg", group="clip"), line("b.jpg", group=1), line("c.jpg", split="val")]
    model = model_of(write(tmp_path, lines, eval_split="val"))
    other = write(tmp_path, [line("d.jpg", group="clip"), line("e.jpg", group=1)], "other.jsonl")
    assert scored(model, other) == ["e.jpg"]
    public = for_publishing(model, 1).learned
    assert (public.groups, len(public.photos)) == (b"", 2 * photo_hashes.CONTENT_SIZE)


@pytest.mark.parametrize(
    ("learned", "sought", "is_known"),
    [
        (("vcoco", 42), ("h2o", "HO0000000042"), True),
        (("h2o", "HO0000000042"), ("coco", 42), True),
        (("coco", 42), ("own", "x/COCO_val2014_000000000042.png"), True),
        (("own", "000000000042.jpg"), ("vcoco", 42), True),
        (("own", "a/000000000042.jpg"), ("own", "b/000000000042.jpg"), False),
        (("vcoco", 42), ("h2o", "HH0000000042"), False),
        (("vcoco", 42), ("own", "42.jpg"), False),
        (("drawn", 42), ("vcoco", 42), False),
    ],
)
def test_a_coco_id_is_known_across_datasets(learned, sought, is_known):
    marks = photo_hashes.of_id(DATASETS[learned[0]], make_scene(id=learned[1]))[0]
    for size, fits in (({}, True), ({"width": 80, "height": 60}, True), ({"width": 30}, False)):
        wanted = photo_hashes.of_id(DATASETS[sought[0]], make_scene(id=sought[1], **size))[1]
        assert bool({*marks} & {*wanted}) == (is_known and fits)


def test_rivals_are_scored_on_what_neither_has_learned(model, tmp_path):
    lines = [line("x.jpg"), line("y.jpg", split="val")]
    rival = model_of(write(tmp_path, lines, "rival.jsonl", eval_split="val"))
    both = write(tmp_path, [*LINES, line("x.jpg"), line("y.jpg")], "both.jsonl")
    assert scored(model, both, [rival]) == scored(rival, both, [model]) == [*scored(model), "y.jpg"]


def test_a_folder_without_a_list_recalls_its_photos_or_says_that_it_cannot(tmp_path):
    data = write(tmp_path, LINES, eval_split="val", split_rule="names")
    listed = model_of(data)
    write_metadata(tmp_path, listed)
    stored = json.loads((tmp_path / "model.json").read_text())
    del stored["learned"], stored["settings"]["data"]["split_rule"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    old = read_metadata(tmp_path)
    assert start._as_begun(Settings(), old).data.split_rule == "names"

    shutil.rmtree(data.records)
    assert recall.learned_by(old) == listed.learned, "from its labels"
    write(tmp_path, [each | {"group": index // 4} for index, each in enumerate(LINES)])
    assert recall.learned_by(old) == listed.learned, "from its records"
    shutil.rmtree(data.records)
    assert recall.is_in_doubt(old, data)
    assert len(scored(old, data)) == 4, "its held-out side alone"


def test_a_run_inherits_what_its_init_has_learned(tmp_path):
    first = model_of(write(tmp_path, [line("a.jpg")], eval_split="val")).learned
    init = edited(EXPORT, tmp_path / "init", {"learned": msgspec.to_builtins(first)})
    lines = [line("a.jpg", split="val"), line("b.jpg", split="val"), line("c.jpg")]
    begun = begin(tmp_path, write(tmp_path, lines), init=str(init))
    assert [scene.id for scene in begun.streams["evaluation"].scenes()] == ["b.jpg"]
    assert len(begun.metadata.learned.photos) == 2 * photo_hashes.CONTENT_SIZE


def test_only_a_trained_detector_can_be_frozen(tmp_path):
    init, lines = EXPORT, [line("a.jpg")]
    frozen = {"train.freeze": "True"}
    for source, what in (("none", "whole detector"), (str(init), "of gâteau, knife random")):
        with pytest.raises(UserError, match=f"train.freeze.*{what}"):
            begin(tmp_path, write(tmp_path, lines), init=source, **frozen)
    people = [line("a.jpg", [("Person", [1, 1, 9, 9])], [(0, "nod")])]
    assert begin(tmp_path, write(tmp_path, people), init=str(init), **frozen).model.head


@pytest.mark.slow
def test_one_video_trains_exports_and_predicts_without_a_score(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, [each | {"group": "clip"} for each in LINES])
    keys = TINY | {"data.labels": "labels.jsonl", "init": "none", "train.steps": 1}
    flags = ["--config=custom", *(f"--config.{key}={value}" for key, value in keys.items())]
    for command in (["prepare", *flags], ["train", "--workdir=run", *flags]):
        assert main(command) == 0
        assert "no score" in capsys.readouterr().out
    assert main(["export", "run", "tiny"]) == main(["predict", "tiny", "0.jpg"]) == 0
    assert main(["evaluate", "run"]) == 1
    assert "no score" in capsys.readouterr().err

    write(tmp_path, [*LINES[:3], line("new.jpg")], "new.jsonl")
    assert main(["evaluate", "tiny", "--config.data.labels=new.jsonl", "--json=new.json"]) == 0
    scores = json.loads((tmp_path / "new.json").read_text())
    assert scores["photos"] == 1 and scores["excluded"].startswith("3 of the 4 photos")
