"""Flips, scale jitter and colour jitter, all drawn from the generator that is passed in."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from data_pipelines.batch import MEAN_COLOUR
from data_pipelines.media import photos
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings

LUMA = np.array([0.299, 0.587, 0.114])


def augment(
    encoded: bytes, scene: Scene, settings: DataSettings, rng: np.random.Generator
) -> tuple[photos.Pixels, Scene]:
    """A photo that fits the square, and its scene, whose boxes are moved but not yet clipped."""
    side = settings.image_size
    factor = rng.uniform(settings.min_scale, settings.max_scale)
    scaled = photos.fit(scene.width, scene.height, round(side * factor))
    photo = photos.decode(encoded, at_least=scaled)
    if settings.colour_jitter:
        photo = _jitter_colour(photo, settings.colour_jitter, rng)
    if rng.random() < 0.5 and settings.flip:
        photo, scene = _flip(photo, scene)
    return _scale_and_crop(photo, scene, scaled, side, rng)


def _jitter_colour(photo: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """Saturation, contrast and brightness are each affine, so one pass applies all three."""
    saturation, contrast, brightness = rng.uniform(max(0, 1 - strength), 1 + strength, 3)
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    offset = np.full(3, (1 - contrast) * (LUMA @ MEAN_COLOUR))
    return photo.convert("RGB", tuple(brightness * np.column_stack([mixing, offset]).ravel()))


def _flip(photo: Image.Image, scene: Scene) -> tuple[Image.Image, Scene]:
    boxes = scene.boxes.copy()
    boxes[:, [0, 2]] = scene.width - boxes[:, [2, 0]]
    return photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT), replace(scene, boxes=boxes)


def _scale_and_crop(
    photo: Image.Image, scene: Scene, scaled: photos.Size, side: int, rng: np.random.Generator
) -> tuple[photos.Pixels, Scene]:
    """A random window, no larger than the square, on the photo at its `scaled` size."""
    width, height = min(scaled[0], side), min(scaled[1], side)
    left, top = rng.integers(0, np.subtract(scaled, (width, height)), endpoint=True)
    pixels = quick_resize(photo, scaled)[top : top + height, left : left + width]
    boxes = scene.boxes * (scaled * 2) / ((scene.width, scene.height) * 2) - (left, top) * 2
    return pixels, replace(scene, width=width, height=height, boxes=boxes)


def quick_resize(photo: Image.Image, size: photos.Size) -> photos.Pixels:
    """OpenCV enlarges far faster than Pillow, to within one level. It does not antialias."""
    if size[0] >= photo.width and size[1] >= photo.height:
        return cv2.resize(np.asarray(photo), size, interpolation=cv2.INTER_LINEAR)
    return photos.resize(photo, size)
