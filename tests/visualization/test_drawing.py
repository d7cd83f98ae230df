"""Pictures: what is where, and that no tag covers another."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from data_pipelines.formats.instances import Instance, Interaction
from diabolo_jax import Result
from diabolo_jax.visualization.drawing import PALETTE, draw, strokes, tags
from diabolo_jax.visualization.drawing.room import Room

corners = st.tuples(*[st.integers(0, 400)] * 4).map(
    lambda xs: np.sort(np.reshape(xs, (2, 2)), 0).ravel().astype(float)
)


def test_boxes_and_arrows_have_their_subjects_colour_at_any_scale():
    people = Instance((10, 40, 60, 180), "person"), Instance((340, 40, 390, 180), "person")
    ball = Instance((200, 100, 240, 140), "ball")
    rows = Interaction(1, "kick", 2), Interaction(0, "stand")
    photo = Image.new("RGB", (800, 400))
    picture = draw(photo, (400, 200), (*people, ball), rows)
    assert not photo.getbbox()
    assert picture.getpixel((70, 360)) == PALETTE[0]
    assert picture.getpixel((730, 360)) == picture.getpixel((440, 280)) == PALETTE[1]
    between = np.asarray(picture)[:, 490:670]
    assert (between == PALETTE[1]).all(2).any(0).mean() > 0.6
    assert not np.asarray(picture)[:, 220:380].any()


@given(corners, corners)
def test_an_arrow_goes_from_its_subject_to_its_target(subject, target):
    path = strokes.route(subject, target, 12, False)
    for point, box in ((path[0], subject), (path[-1], target)):
        assert point.clip(box[:2], box[2:]) == pytest.approx(point, abs=1e-4)


@settings(max_examples=10)
@given(st.lists(corners, min_size=20, max_size=20), st.integers(0, 20))
def test_tags_in_a_crowd_all_fit_and_never_overlap(boxes, repeats):
    room, covered = Room((400, 400), 11), np.zeros((400, 400), int)
    for box in boxes + boxes[:1] * repeats:
        x, y = room.on_box((60, 16), box, may_stray=True).corner
        covered[y : y + 16, x : x + 60] += 1
    assert (covered.max(), covered.sum()) == (1, (20 + repeats) * 60 * 16)


def test_accents_are_drawn_however_they_are_encoded():
    def drawn(verb):
        return tags.render(None, [tags.Line(verb)], PALETTE[0], 16).tobytes()

    assert drawn("é") == drawn("e\u0301")
    assert len({drawn(letter) for letter in ("e", "é", "è", "ę", "ж", "λ")}) == 6


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (30, 20)])
def test_odd_pictures_and_odd_boxes_are_drawn(size):
    boxes = [(0, 0, *size), (0, 0, *size), (1, 1, 1, 1), (-50, -50, 9000, 9000)]
    rows = [Interaction(0, f"verb\n{n}" * 50, n % 4 or None, 3, 0.5) for n in range(30)]
    instances = [Instance(box, "thing") for box in boxes]
    assert draw(Image.new("L", size), size, instances, rows).size == size


@pytest.mark.parametrize("count", [3, 60])
def test_bystanders_hide_nothing_that_takes_part(count):
    pair = Instance((300, 100, 380, 220), "person"), Instance((60, 300, 120, 360), "drum")
    rows = (Interaction(0, "beat", 1, score=0.9),)
    # From within the subject, along the arrow, to within the target.
    places = np.linspace((320, 150), (70, 330), count)
    crowd = tuple(Instance((x, y, x + 30, y + 60), "person", 0.5) for x, y in places)
    photo = Image.new("RGB", (480, 480), (90, 90, 90))
    alone, crowded = (
        np.asarray(draw(photo, photo.size, instances, rows, 14), int)
        for instances in (pair, pair + crowd)
    )
    assert (crowded[(alone == PALETTE[0]).all(2)] == PALETTE[0]).all()
    change = abs(crowded - alone)
    assert change[100:220, 300:380].max() < 40 and change[300:360, 60:120].max() < 40
    assert change.max() > 100


def test_a_picture_holds_nothing_that_its_photo_hid(tmp_path):
    photo = Image.new("RGBA", (480, 20), (200, 30, 30, 0))
    photo.save(
        tmp_path / "a.png", icc_profile=b"private", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0"
    )
    picture = Result(str(tmp_path / "a.png"), *photo.size).draw()
    assert (picture.getcolors(), picture.info) == ([(480 * 20, (255, 255, 255))], {})
