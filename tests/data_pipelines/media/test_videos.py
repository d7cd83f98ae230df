"""Frames come upright, at their own times, and a video that was cut off says so."""

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from data_pipelines.errors import UserError
from data_pipelines.media import videos
from tests.media import difference, scene_photo, write_video

TIMES = [500, 533, 566, 700, 710, 1300, 1333, 1400]
CONTAINERS = ["mp4", "mov", "mkv", "avi", "flv", "ts"]


def noise(count):
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(0, 256, (32, 48, 3), np.uint8)) for _ in range(count)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_the_rotation_tag_is_applied(tmp_path, rotation, mirrored):
    stored = scene_photo((96, 64))
    path = write_video(tmp_path / "a.mov", [stored] * 2, rotation=rotation, mirrored=mirrored)
    shown = stored.rotate(rotation, expand=True)
    for frame in videos.frames(path):
        assert difference(frame.photo(), ImageOps.mirror(shown) if mirrored else shown) < 3


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_uneven_times_are_kept_and_each_frame_is_found_again(tmp_path, suffix):
    path = write_video(tmp_path / f"a: é.{suffix}", noise(len(TIMES)), TIMES)
    frames = list(videos.frames(path))
    assert [frame.time for frame in frames] == pytest.approx([(t - 500) / 1000 for t in TIMES])
    for frame in frames:
        assert videos.photo_at(path, frame.number, frame.time) == frame.photo()


@pytest.mark.parametrize("suffix", [*CONTAINERS, "h264"])
def test_a_whole_video_is_no_fault(tmp_path, suffix):
    frames = videos.frames(write_video(tmp_path / f"a.{suffix}", noise(12)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_sound_that_outlasts_the_picture_is_no_fault(tmp_path, suffix):
    with av.open(tmp_path / f"a.{suffix}", "w") as container:
        picture = container.add_stream("libx264", 25)
        picture.codec_context.width, picture.codec_context.height = 48, 32
        sound = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        for frame in [*map(av.VideoFrame.from_image, noise(5)), None]:
            container.mux(picture.encode(frame))
        container.mux([*sound.encode(silence), *sound.encode(None)])
    assert len(list(videos.frames(tmp_path / f"a.{suffix}"))) == 5


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_tags_need_not_be_utf_8(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", noise(3))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(list(videos.frames(path))) == videos.count_frames(path) == 3


def test_an_unknown_codec_is_named(tmp_path):
    path = write_video(tmp_path / "a.mkv", noise(3))
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/ISO/XYZ"))
    with pytest.raises(UserError, match=r"a\.mkv: its codec is unknown"):
        next(videos.frames(path))


@pytest.mark.parametrize("within_a_frame", [False, True])
@pytest.mark.parametrize("suffix", CONTAINERS[:-1])
def test_a_cut_off_video_gives_its_frames_and_then_a_fault(tmp_path, suffix, within_a_frame):
    path = write_video(tmp_path / f"a.{suffix}", noise(30))
    whole = [frame.photo() for frame in videos.frames(path)]
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux()][15] + 200 * within_a_frame
    path.write_bytes(path.read_bytes()[:cut])
    read = []
    with pytest.raises(UserError, match=f"a.{suffix}: it is cut off"):
        for frame in videos.frames(path):
            read.append(frame.photo())
    assert len(read) == 15
    assert all(photo in whole for photo in read)


@pytest.mark.parametrize("content", ["no index", "empty", "playlist"])
def test_what_is_no_video_is_named(tmp_path, content):
    whole = write_video(tmp_path / "whole.mp4", noise(10), index_first=False).read_bytes()
    contents = {
        "no index": whole[: len(whole) // 2],
        "empty": b"",
        "playlist": b"ffconcat version 1.0\nfile whole.mp4\n",
    }
    (tmp_path / "a.mp4").write_bytes(contents[content])
    with pytest.raises(UserError, match=r"a\.mp4: it is not a video, or was cut off"):
        next(videos.frames(tmp_path / "a.mp4"))
