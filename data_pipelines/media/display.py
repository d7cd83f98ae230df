"""Shows a video's frames as a player does: in sRGB, with square pixels, and upright."""

from fractions import Fraction
from threading import Lock
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter
from PIL import Image

from data_pipelines.media import photos, srgb

HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
"""PQ and HLG."""
WIDE_GAMUT = ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432
UNSPECIFIED_MATRIX = 2

_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
"""By the upper left 2 x 2 of the display matrix, which is a phone's rotation tag."""


class Display:
    """For the frames of one stream, from any thread."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None = None) -> None:
        self.pixel_aspect, self.turn = float(pixel_aspect or 1), _turn(first)
        # FFmpeg takes seconds to tabulate a change of gamut, so the frames share one table.
        self.mapper, self.lock = VideoReformatter(), Lock()

    def size(self, frame: av.VideoFrame) -> photos.Size:
        """With square pixels, before the turn."""
        return round(frame.width * self.pixel_aspect), frame.height

    def show(self, frame: av.VideoFrame) -> Image.Image:
        photo = srgb.convert(self._pixels(frame))
        if photo.size != self.size(frame):
            photo = photo.resize(self.size(frame))
        return photo if self.turn is None else photo.transpose(self.turn)

    def _pixels(self, frame: av.VideoFrame) -> Image.Image:
        if frame.format.name.startswith("gray16"):  # As from a thermal camera.
            return photos.from_array(frame.to_ndarray())
        has_alpha = any(each.is_alpha for each in frame.format.components)
        mode, format = ("RGBA", "rgba") if has_alpha else ("RGB", "rgb24")
        options: dict[str, Any] = {"format": format, "threads": 1}
        if frame.colorspace == UNSPECIFIED_MATRIX and (frame.width >= 1280 or frame.height > 576):
            options["src_colorspace"] = Colorspace.ITU709  # Players take HD to be so.
        if frame.color_trc in HDR:
            options["dst_color_trc"] = ColorTrc.IEC61966_2_1
        if frame.color_trc in HDR or frame.color_primaries in WIDE_GAMUT:
            with self.lock:
                rgb = self.mapper.reformat(
                    frame, dst_color_primaries=ColorPrimaries.BT709, **options
                )
        else:
            rgb = frame.reformat(**options)
        plane, size = rgb.planes[0], (rgb.width, rgb.height)
        return Image.frombytes(mode, size, memoryview(plane), "raw", mode, plane.line_size)


def _turn(frame: av.VideoFrame) -> Image.Transpose | None:
    if (tag := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    matrix = np.frombuffer(bytes(tag), np.int32)[[0, 1, 3, 4]].reshape(2, 2)
    # Each row may also be scaled, which FFmpeg counts in the pixels' aspect.
    return _TURNS.get(tuple(np.rint(matrix / abs(matrix).max(1, initial=1)[:, None]).flat))
