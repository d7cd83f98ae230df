"""Prints the triplets in a photo: `python example.py PHOTO`. Needs jax, flatbuffers and pillow."""

import io
import json
import sys
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageCms, ImageOps

folder = Path(__file__).parent
model = json.loads((folder / "model.json").read_bytes())
program = jax.export.deserialize(bytearray((folder / "model.stablehlo").read_bytes()))

# An 8-bit photo as a viewer shows it: upright, in sRGB unless its profile is broken, and on white.
stored = ImageOps.exif_transpose(Image.open(sys.argv[1]))
colours = stored if stored.mode in ("L", "CMYK") else stored.convert("RGBA")
with suppress(ImageCms.PyCMSError):
    profile = io.BytesIO(stored.info.get("icc_profile") or b"")
    srgb = ImageCms.createProfile("sRGB")
    colours = ImageCms.buildTransform(profile, srgb, colours.mode, "RGB").apply(colours)
photo = Image.new("RGB", stored.size, "white")
photo.paste(colours.convert("RGB"), mask=stored.convert("RGBA"))

# It is letterboxed, top left, on ImageNet's mean colour.
size = model["settings"]["data"]["image_size"]
width, height = (max(1, side * size // max(photo.size)) for side in photo.size)
image = np.full((size, size, 3), (124, 116, 104), np.uint8)
image[:height, :width] = photo.resize((width, height), Image.Resampling.BILINEAR)

batch = jax.jit(program.call)(image[None], np.array([[width, height]], np.float32))
outputs = {name: np.asarray(values[0]) for name, values in batch.items()}

boxes = outputs["boxes"] * np.tile([photo.width / width, photo.height / height], 2)
classes, verbs = model["taxonomy"]["classes"], model["taxonomy"]["verbs"]
instances = [
    f"{classes[index]} {box.round().astype(int).tolist()}"
    for index, box in zip(outputs["classes"], boxes, strict=True)
]
roles = [f"{verb['name']} ({role})" for verb in verbs for role in verb["roles"]]
own, common = model["thresholds"]["by_verb"], model["thresholds"]["triplets"]
thresholds = [[own.get(verb["name"], common)] for verb in verbs for _ in verb["roles"]]
scores = outputs.get("triplet_scores", np.zeros(0))
for subject, role, rank in np.argwhere(scores > np.array(thresholds)):
    target = outputs["targets"][subject, role, rank]
    named = instances[subject], roles[role], instances[target] if target >= 0 else "nothing"
    print(f"{scores[subject, role, rank]:.2f}", *named, sep="\t")
