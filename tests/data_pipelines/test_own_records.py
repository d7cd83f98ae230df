import json
import os
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from data_pipelines import builder, pipeline, records
from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import UserError
from data_pipelines.formats.draft import UNREADABLE_PHOTOS
from data_pipelines.media import photos
from data_pipelines.training_labels import DetectionOnlyLabeller
from data_pipelines.translation import in_terms_of
from tests.data_pipelines.own_labels import CAST, in_words, line, read, write, write_photo

MARK = [8, 8, 24, 24]


def marked(scale=1):
    """An upright photo that is white in the box `MARK` alone."""
    photo = Image.new("RGB", (64 * scale, 48 * scale))
    photo.paste("white", [side * scale for side in MARK])
    return photo


def save_turned(photo, path, orientation):
    undo = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 6: "ROTATE_90", 8: "ROTATE_270"}[orientation]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo.transpose(Image.Transpose[undo]).save(path, exif=exif)


def test_records_hold_the_upright_photo_and_a_size_that_disagrees_is_reported(tmp_path):
    for name, orientation in {"2.jpg": 2, "3.png": 3, "6.jpg": 6, "8.webp": 8, "x.jpg": 6}.items():
        save_turned(marked(), tmp_path / name, orientation)
    save_turned(marked(40), tmp_path / "large.jpg", 6)
    pillow_heif.from_pillow(marked()).save(tmp_path / "phone.heic")
    marked().convert("L").save(tmp_path / "grey.bmp")
    (tmp_path / "bomb.ppm").write_bytes(b"P6 100000 100000 255 ")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "large.jpg").read_bytes()[:9000])
    sound = ["2.jpg", "3.png", "6.jpg", "8.webp", "phone.heic", "grey.bmp"]
    lines = [line(name, [("mark", MARK)], []) for name in (*sound, "bomb.ppm", "cut.jpg")]
    lines.append(line("large.jpg", [("mark", MARK)], [], width=64, height=48))
    lines.append(line("x.jpg", [("mark", MARK)], [], width=48, height=64))

    prepared = records.prepare(write(tmp_path, lines), "evaluation")
    assert [scene.id for scene in prepared.scenes()] == [*sound, "large.jpg"]
    for encoded in pipeline.encoded_photos(prepared, range(prepared.count)).values():
        photo = photos.decode(encoded)
        assert max(photo.size) <= builder.MAX_SIDE
        white = photo.resize((64, 48)).convert("L").point(lambda value: 255 * (value > 127))
        assert list(white.getbbox()) == MARK
    faults = prepared.manifest.faults
    assert "x.jpg (64 x 48, not 48 x 64; it was turned" in faults[builder.OTHER_SHAPE][0]
    assert "large.jpg (2560 x 1920, not 64 x 48)" in faults[builder.OTHER_SIZE][0]
    unreadable = " ".join(faults[UNREADABLE_PHOTOS])
    assert "120 megapixels" in unreadable and "cut.jpg" in unreadable


def test_records_go_stale_with_the_labels_and_their_photos_and_nothing_else(tmp_path):
    settings = write(tmp_path, [line("a.jpg"), line("b.jpg")])
    first = records.prepare(settings, "evaluation")
    write_photo(tmp_path / "runs/drawn.jpg")
    os.utime(settings.labels, (1, 1))
    assert records.prepare(settings, "evaluation").folder == first.folder
    write(tmp_path, [line("a.jpg"), line("b.jpg", rows=[])])
    relabelled = records.prepare(settings, "evaluation")
    marked().save(tmp_path / "b.jpg")
    repainted = records.prepare(settings, "evaluation")
    assert len({each.fingerprint for each in (first, relabelled, repainted)}) == 3


def test_an_edit_of_the_labels_removes_the_records_of_every_side(tmp_path):
    settings = write(tmp_path, [line("a.jpg"), line("b.jpg")])
    records.prepare(settings, "evaluation")
    write(tmp_path, [line("a.jpg"), line("b.jpg", rows=[])])
    kept = records.prepare(replace(settings, eval_split="val"), "interactions").folder
    assert {path.stem for path in (tmp_path / "records").glob("own-*[0-9a-f]")} == {kept.name}


def test_labels_with_some_of_a_models_names_are_scored_in_its_terms(tmp_path):
    whole = line(cast=[*CAST, ("apple", MARK)], rows=[(0, "cut", 1, 2), (0, "bite", 3), (0, "sit")])
    model = read(write(tmp_path, [whole], "whole.jsonl")).taxonomy
    part = line(cast=CAST[1::-1], rows=[(1, "sit"), (1, "cut", 0)])
    prepared = records.prepare(write(tmp_path, [part]), "evaluation")
    translated = in_terms_of(model, prepared)
    [scene] = translated.scenes()
    assert (translated.taxonomy.classes, translated.taxonomy.verbs) == (model.classes, model.verbs)
    assert [model.classes[index] for index in scene.classes] == ["gâteau", "person"]
    assert in_words(scene, model) == {(1, "sit", -1, -1), (1, "cut", 0, -1)}
    with pytest.raises(UserError, match="classes that the model lacks: gâteau"):
        in_terms_of(VCOCO, prepared)


def test_plain_photos_teach_only_the_classes_that_coco_labels(tmp_path):
    settings = write(tmp_path, [line(cast=[("Person", MARK), ("forklift", MARK)], rows=[])])
    split = read(settings)
    dog = VCOCO.classes.index("dog")
    coco_scene = replace(split.scenes[0], classes=np.array([dog, 0]))
    labels = DetectionOnlyLabeller(VCOCO, split.taxonomy, settings)(coco_scene)
    assert split.taxonomy.classes == ("Person", "forklift")
    assert (labels.known_classes.tolist(), labels.classes[:2].tolist()) == ([True, False], [0, -1])
    with pytest.raises(UserError, match="batch_coco=0"):
        DetectionOnlyLabeller(VCOCO, replace(split.taxonomy, classes=("forklift",)), settings)


def test_the_plain_stream_needs_coco_alone_and_leaves_out_the_labelled_photos(tmp_path):
    names = [f"{id:012}.jpg" for id in (1, 2)]
    images = [{"id": i + 1, "width": 64, "height": 48, "file_name": n} for i, n in enumerate(names)]
    labels = tmp_path / "coco/annotations/instances_train2017.json"
    labels.parent.mkdir(parents=True)
    labels.write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    for name in names:
        write_photo(tmp_path / "coco/train2017" / name)
    settings = write(tmp_path, [line(f"mine/{names[0]}")], root=str(tmp_path))
    assert [scene.id for scene in read(settings, "plain").scenes] == [2]
