"""Photos and videos made on the spot, and the stored tiny model that knows the drawn scenes."""

import struct
import zlib
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np

from data_pipelines.datasets.drawn import draw_scene
from data_pipelines.media import photos

MODEL = Path(__file__).parent / "checkpoints/formats/1/export"
SEED = 5049
"""A kick, a wave, and a ball that nobody plays with."""


@cache
def detector():
    from diabolo_jax import Detector
    from diabolo_jax.inference.predictor import Predictor

    return Detector(Predictor.load(MODEL))


def scene_photo(size=(128, 128), seed=SEED):
    """The scene at the scale of the longer side, cut off below or on the right."""
    photo = photos.decode(draw_scene(seed).image)
    return photo.resize((max(size),) * 2).crop((0, 0, *size))


def png(width, height, depth, colour_type, rows, **chunks):
    """Pillow writes only some of the kinds that it reads."""

    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    chunks |= {"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunk(k.encode(), v) for k, v in chunks.items())


def png_that_claims(width, height):
    return png(width, height, 8, 2, [b""])


def write_video(
    path, pictures, times=None, *, rotation=0, mirrored=False, index_first=True, **codec
):
    """`times` are in milliseconds. `rotation` is counterclockwise, as a player will apply it.

    Pictures may be PyAV's frames, and `codec` has attributes of the encoder.
    """
    tick = Fraction(1, 25 if times is None else 1000)
    options = {"movflags": "faststart"} if index_first and path.suffix in (".mp4", ".mov") else {}
    with av.open(f"file:{path}", "w", options=options) as container:
        name = codec.pop("name", "libx264")
        quality = {"crf": "8", "preset": "veryfast"} if name == "libx264" else {}
        stream = container.add_stream(name, 25, quality)
        size = {"width": pictures[0].width, "height": pictures[0].height}
        for key, value in {**size, "pix_fmt": "yuv444p", "time_base": tick, **codec}.items():
            setattr(stream.codec_context, key, value)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for picture, time in zip(pictures, times or range(len(pictures)), strict=True):
            is_frame = isinstance(picture, av.VideoFrame)
            frame = picture if is_frame else av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = time, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
