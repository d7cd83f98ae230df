"""The Python API, with a model that has learned the drawn scenes."""

import io
import json
import pickle
import subprocess
import sys
from itertools import count, islice

import jax
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from data_pipelines.datasets.drawn import TAXONOMY, draw_scene
from data_pipelines.media import photos
from data_pipelines.scene import NONE
from diabolo_jax import Detector, Instance, Thresholds, UserError
from diabolo_jax.inference import predictor
from diabolo_jax.inference.predictor import Predictor
from tests.data_pipelines.made_up import encode
from tests.labels import plain_iou
from tests.media import SEED, detector, png_that_claims, scene_photo, write_video

PHOTO = scene_photo((192, 160))


def contents(result):
    return result.width, result.height, result.instances, result.interactions


def true_rows(result, scale=1, seed=SEED):
    """The result's interactions, and the scene's, both in the scene's numbering."""
    scene = draw_scene(seed)
    overlaps = [plain_iou(np.divide(each.box, scale), scene.boxes) for each in result.instances]
    true = {at: row.argmax() for at, row in enumerate(overlaps) if row.max() > 0.7} | {None: NONE}
    verbs = [verb.name for verb in TAXONOMY.verbs]
    found = {
        (true.get(x.subject), verbs.index(x.verb), true.get(x.target), true.get(x.instrument))
        for x in result.interactions
    }
    return found, set(map(tuple, scene.interactions.tolist()))


@pytest.mark.parametrize("seed", [SEED, 5018])
def test_it_finds_what_a_scene_shows_in_the_photos_own_pixels(seed, monkeypatch):
    monkeypatch.setattr(detector(), "thresholds", Thresholds(0.5, 0.5, 0.65))
    found, true = true_rows(detector()(scene_photo((384, 384), seed)), 3, seed)
    assert found == true


def test_every_kind_of_input_gives_the_same(tmp_path):
    PHOTO.save(path := tmp_path / "à b.JPG", "PNG")
    array = np.asarray(PHOTO)
    forms = [path, str(path), path.read_bytes(), Image.open(path), array, array * np.uint16(257)]
    results = [*detector()(forms), *detector()(array[None]), *detector().stream(iter(forms))]
    assert {contents(result) for result in results} == {contents(detector()(PHOTO))}
    assert [result.image for result in results[:3]] == [str(path), str(path), None]
    assert detector()([]) == []


@pytest.mark.parametrize("kind", ["BMP", "TIFF", "PPM", "TGA", "PCX", "JPEG2000", "QOI", "SGI"])
def test_lossless_formats_are_found_in_a_folder(tmp_path, kind):
    suffix = next(key for key, name in Image.registered_extensions().items() if name == kind)
    PHOTO.save(tmp_path / f"a{suffix.upper()}", kind)
    assert [*map(contents, detector().stream(tmp_path))] == [contents(detector()(PHOTO))]


def test_lossy_formats_show_the_same_scene(tmp_path):
    photo = scene_photo((256, 256))
    pillow_heif.from_pillow(photo).save(tmp_path / "a.HEIC", quality=90)
    for suffix in ("jpg", "webp", "avif"):
        photo.save(tmp_path / f"a.{suffix}", quality=95)
    rows = [true_rows(result, 2) for result in detector().stream(tmp_path, threshold=0.5)]
    assert [found == true for found, true in rows] == [True] * 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "P with alpha", "RGBA", "CMYK", "I;16"])
def test_each_mode_gives_the_detections_of_its_rgb_form(mode):
    if mode == "I;16":
        rgb = PHOTO.convert("L").convert("RGB")
        encoded = encode(Image.fromarray(np.asarray(rgb)[..., 0] * np.uint16(257)))
    else:
        photo = PHOTO.convert(mode.split()[0])
        options = {"transparency": b"\xff" * 256} if "alpha" in mode else {}
        rgb = photo.convert("RGB")
        encoded = encode(photo, "TIFF" if mode == "CMYK" else "PNG", **options)
    results = detector()([rgb, encoded, Image.open(io.BytesIO(encoded))], threshold=0.05)
    assert results[0].instances
    assert len({contents(result) for result in results}) == 1


def test_exif_rotation_gives_the_upright_photos_result(tmp_path):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    PHOTO.rotate(90, expand=True).save(path := tmp_path / "a.png", exif=tags)
    for result in detector()([path, Image.open(path)]):
        assert contents(result) == contents(detector()(PHOTO))
        assert result.photo().tobytes() == PHOTO.tobytes()


def test_huge_and_thin_photos_work_without_compiling_again(tmp_path, monkeypatch):
    detector()(PHOTO)
    monkeypatch.setattr("diabolo_jax.inference.predictor.cached_program", None)
    scene_photo().resize((8000, 8000), 0).crop((0, 0, 8000, 6000)).save(tmp_path / "huge.jpg")
    huge, *thin = detector()(
        [tmp_path / "huge.jpg", PHOTO.resize((1, 5000)), PHOTO.resize((5000, 1))]
    )
    assert (huge.width, huge.height) == (8000, 6000)
    assert [row for row in set.intersection(*true_rows(huge, 62.5)) if row[2] != NONE]
    assert [result.draw().size for result in thin] == [(1, 5000), (5000, 1)]


def test_the_model_gets_the_letterbox_that_evaluation_makes():
    extent, image = photos.fit(*PHOTO.size, 128), np.empty((128, 128, 3), np.uint8)
    photos.paste(photos.resize(PHOTO, extent), image)
    predictor = detector()._predictor
    found = predictor(*(np.stack([x] * predictor.batch_size) for x in (image, np.float32(extent))))
    best = detector()(PHOTO).instances[0]
    assert best.score == pytest.approx(float(found.detections.scores[0, 0]), rel=1e-3)
    scale = np.tile(np.divide(PHOTO.size, extent), 2)
    assert best.box == pytest.approx(np.asarray(found.detections.boxes[0, 0]) * scale, abs=0.01)


def test_given_boxes_come_back_with_their_interactions():
    scene = draw_scene(SEED)
    labels = [TAXONOMY.classes[label] for label in scene.classes]
    boxes = [Instance(2 * box, label) for box, label in zip(scene.boxes, labels, strict=True)]
    result = detector()(scene_photo((256, 256)), boxes=boxes, threshold=0.5)
    assert [each.box for each in result.instances] == [tuple(each.box) for each in boxes]
    found, true = true_rows(result, 2)
    assert found == true


def test_given_boxes_all_keep_their_order_and_their_meta():
    scene = draw_scene(SEED)
    faint = [Instance((n, 0, 50, 50), "ball", n / 1000, {"track": n}) for n in range(30)]
    true = [
        {"box": box, "label": TAXONOMY.classes[label], "confidence": np.float32(1)}
        for box, label in zip(scene.boxes, scene.classes, strict=True)
    ]
    with pytest.warns(UserWarning, match="left out 1 of the boxes.*'yeti'"):
        boxes = [[*faint, *true], [Instance((0, 0, 9, 9), "yeti")]]
        result, none = detector()([scene_photo()] * 2, boxes=boxes, threshold=0.5)
    assert (result.instances[:30], none.instances) == (tuple(faint), ())
    assert [x.get("meta") for x in result.to_json()["instances"][29:31]] == [{"track": 29}, None]
    found, rows = true_rows(result)
    assert found == rows


def test_a_stream_takes_yolos_files_and_warns_of_photos_without_boxes(tmp_path):
    for name in ("a.png", "b.png"):
        PHOTO.save(tmp_path / name)
    (tmp_path / "a.txt").write_text("1 0.5 0.5 0.5 0.25 0.9")
    with pytest.warns(UserWarning, match="no boxes for 1 of 2"):
        a, b = detector().stream(tmp_path, boxes=tmp_path, box_classes="model")
    assert (a.instances, b.instances) == ((Instance((48, 60, 144, 100), "ball", 0.9),), ())


def test_open_files_are_read_from_their_start(tmp_path):
    PHOTO.save(buffer := io.BytesIO(), "PNG")
    PHOTO.save(path := tmp_path / "a.png")
    with path.open("rb") as file, path.open() as text:
        results = [detector()(buffer), *detector().stream(file)]
        with pytest.raises(UserError, match='"rb"'):
            detector()(text)
    assert [*map(contents, results)] == [contents(detector()(PHOTO))] * 2


def test_thresholds_may_be_one_number(monkeypatch):
    expected = detector()(PHOTO, threshold="0.05")
    monkeypatch.setattr(detector(), "thresholds", 0.05)
    assert (detector().thresholds, detector()(PHOTO)) == (Thresholds(0.05, 0.05, 0.05), expected)
    for wrong in (None, "high", Thresholds(30)):
        with pytest.raises(UserError, match="from 0 to 1"):
            detector().thresholds = wrong


def test_every_thins_out_arrays_too():
    frames = [np.zeros((8, width, 3), np.uint8) for width in range(8, 13)]
    assert [result.width for result in detector().stream(frames, every=2)] == [8, 10, 12]
    with pytest.raises(UserError, match="whole number"):
        detector().stream(frames, every=1.5)


def test_a_pickled_detector_works_and_a_forked_one_says_why_not(monkeypatch):
    expected, pickled = detector()(PHOTO), pickle.dumps(detector())
    assert pickle.loads(pickled)(PHOTO) == expected
    monkeypatch.setattr("diabolo_jax.inference.predictor._first_process", lambda: 0)
    for each in (detector(), pickle.loads(pickled)):
        with pytest.raises(UserError, match=r"forked.*spawn"):
            each(PHOTO)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead(batch_size):
    class Batched(Predictor):
        def __call__(self, images, extents, given):
            assert len(images) == batch_size
            predictor, rows = detector()._predictor, range(batch_size)
            each = [
                predictor(*(x[[row] * predictor.batch_size] for x in (images, extents)))
                for row in rows
            ]
            return jax.tree.map(lambda *parts: np.stack([part[0] for part in parts]), *each)

    Batched.batch_size = batch_size
    batched, faults, taken = Detector(Batched(detector()._predictor.checkpoint)), [], count()
    inputs = [scene_photo(seed=n) if n % 3 else b"broken" for n in range(9)]
    expected = detector()([each for each in inputs if not isinstance(each, bytes)])
    assert list(batched.stream(inputs, on_fault=faults.append)) == expected
    assert len(faults) == 3
    assert len(list(islice(batched.stream(PHOTO for _ in taken), 2))) == 2
    assert next(taken) <= 3 * batch_size + 3


def test_results_keep_no_pixels_that_can_be_read_again(tmp_path):
    pictures = [scene_photo(seed=seed) for seed in range(4)]
    write_video(tmp_path / "a.mp4", pictures)
    pictures[0].save(tmp_path / "b.png")
    at_once = [result.draw() for result in detector().stream(tmp_path)]
    later = list(detector().stream(tmp_path))
    assert len(pickle.dumps(later)) < 20_000 and not any(each.pixels for each in later)
    assert [result.draw() for result in later] == at_once


@pytest.mark.parametrize("is_large", [False, True])
def test_a_stream_for_drawing_keeps_its_newest_photo(tmp_path, monkeypatch, is_large):
    PHOTO.save(path := tmp_path / "a.png")
    monkeypatch.setattr(
        predictor,
        "MAX_KEPT_PIXELS",
        detector()._predictor.batch_size * PHOTO.width * PHOTO.height - is_large,
    )
    assert next(detector().stream(path)).pixels is None
    stream = detector().stream(path, for_drawing=True)
    result = next(stream)
    assert (result.pixels is None) == is_large
    drawn = result.draw().tobytes()
    assert not list(stream) and result.pixels is None
    assert result.draw().tobytes() == drawn


def test_a_result_prints_converts_and_shows_itself():
    result = detector()(scene_photo())
    assert " kick ball " in str(result) and "(128 x 128)" in str(result)
    assert json.loads(json.dumps(result.to_json())) == result.to_json()
    assert Image.open(io.BytesIO(result._repr_jpeg_())).size == (640, 640)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ("absent.jpg", {}, "Cannot read absent.jpg: No such file"),
        ("clip.mp4", {}, "detector.stream"),
        (png_that_claims(100_000, 100_000), {}, "limit of 120 megapixels"),
        (np.zeros((8, 8, 3)), {}, "float64 of shape"),
        (np.zeros((3, 8, 8), np.uint8), {}, r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), {}, "no pixels"),
        (None, {}, "Give a path"),
        (PHOTO, {"threshold": 50}, "from 0 to 1"),
        (PHOTO, {"boxes": [[1, 2, 3, 4]]}, "give each box as"),
        ([PHOTO], {"boxes": []}, "a list of boxes for each"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(image, options, message):
    with pytest.raises(UserError, match=message):
        detector()(image, **options)


def test_importing_loads_little_and_changes_nothing():
    code = """
import os, sys, diabolo_jax
assert "numpy" not in sys.modules
from PIL import Image
before = dict(os.environ), Image.MAX_IMAGE_PIXELS
from diabolo_jax import Detector
assert before == (dict(os.environ), Image.MAX_IMAGE_PIXELS)
assert not {"jax", "av", "cv2", "tensorflow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
