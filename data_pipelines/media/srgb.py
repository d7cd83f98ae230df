"""Turns pixels of any mode, depth and colour profile into 8-bit sRGB, as a viewer shows them."""

import io
from functools import lru_cache

import numpy as np
from jaxtyping import Shaped
from PIL import Image, ImageCms

NARROW = 1 / 4
"""Deep samples that span less of their range are stretched. Those of 14 bits in 16 just do."""
ROUNDING = 2
"""In levels. The many profiles that stand for sRGB agree to within this."""


def convert(photo: Image.Image) -> Image.Image:
    """On white, where it is transparent. An opaque sRGB photo is returned itself."""
    profile = photo.info.get("icc_profile")
    if photo.mode.startswith(("I", "F")):
        samples, clear = np.asarray(photo), photo.info.get("transparency")
        photo = from_samples(samples[..., None])
        if clear is not None:
            photo.putalpha(Image.fromarray(samples != clear))
    alpha = None
    if photo.has_transparency_data:
        photo = photo.convert("LA" if photo.mode in ("1", "L", "LA", "La") else "RGBA")
        alpha = photo.getchannel("A")
        photo = photo.convert(photo.mode.removesuffix("A"))
    if photo.mode not in ("RGB", "L", "CMYK"):
        photo = photo.convert("RGB")
    if isinstance(profile, bytes) and (transform := _transform(profile, photo.mode)):
        photo = transform.apply(photo)
        photo.info = {}
    elif photo.mode != "RGB":
        photo = photo.convert("RGB")
        photo.info = {}
    if alpha is None:
        return photo
    white = Image.new("RGB", photo.size, "white")
    white.paste(photo, mask=alpha)
    return white


def from_samples(samples: Shaped[np.ndarray, "height width channels"]) -> Image.Image:
    """L, LA, RGB or RGBA. Pillow's own conversion clips deep samples instead of scaling them."""
    if samples.dtype != np.uint8:
        colours, alpha = np.split(samples, [1 if samples.shape[2] < 3 else 3], axis=2)
        samples = np.dstack([_levels(colours), (alpha // 256).astype(np.uint8)])
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def _levels(samples: np.ndarray) -> np.ndarray:
    """A sensor's raw values, such as temperatures, go from black to white. NaN is black."""
    valid = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else _without_dead(samples)
    least, greatest = (float(valid.min()), float(valid.max())) if valid.size else (0, 0)
    # Samples of 32 bits have no agreed white, so the brightest tells.
    black, white = 0.0, 65535.0
    if samples.itemsize > 2 and greatest <= 255:
        white = 1 if greatest <= 1 else 255
    if least < greatest and (greatest - least < NARROW * white or least < 0 or greatest > white):
        black, white = least, greatest
    levels = np.subtract(samples, black, dtype=np.float32)
    levels *= 255 / (white - black)
    return np.nan_to_num(levels, copy=False).clip(0, 255, levels).round(out=levels).astype(np.uint8)


def _without_dead(samples: np.ndarray) -> np.ndarray:
    """A sensor's dead pixels are rare, stuck at 0 or 65535, and far from all other values."""
    live = samples[(samples != 0) & (samples != 65535)]
    is_dead = live.size > 0.999 * samples.size and np.ptp(live) < np.ptp(samples) / 2
    return live if is_dead else samples


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change nothing. Viewers also ignore a broken profile, or another mode's."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    colours = np.mgrid[0:256:17, 0:256:17, 0:256:17].T.reshape(1, -1, 3)
    probe = Image.fromarray(colours.astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if abs(change).max() > ROUNDING else None
