"""What effdet and timm make of the seeded inputs. Runs in the peers' environment.

`python -m tests.parity.peer store` renews the small result that `make test` checks against.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from effdet import DetBenchPredict, DetBenchTrain, EfficientDet, get_efficientdet_config

from tests.parity import inputs

STORED = Path(__file__).with_name("effdet_d0.npz")
YX = [1, 0, 3, 2]


def pixels(size):
    mean, deviation = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    images = (inputs.images(size) / 255 - mean) / deviation
    return torch.tensor(images, dtype=torch.float32).permute(0, 3, 1, 2)


def random_model(detector, size):
    config = get_efficientdet_config(f"tf_efficientdet_{detector}")
    config.image_size = size, size
    model = EfficientDet(config, pretrained_backbone=False).eval()
    tensors = {k: inputs.random_tensor(k, v.shape) for k, v in model.state_dict().items()}
    model.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})
    return model, calibrate(model, pixels(size))


def calibrate(model, images):
    """Scale each batch norm's variances to its input, or the image would fade on its way."""
    factors = {}

    def scale(name, norm, arguments):
        factors[f"{name}.running_var"] = factor = arguments[0].square().mean().item()
        norm.running_var *= factor

    hooks = [
        module.register_forward_pre_hook(partial(scale, name))
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.BatchNorm2d)
    ]
    model(images)
    for hook in hooks:
        hook.remove()
    return factors


def results(model, size):
    images, (boxes, classes) = pixels(size), inputs.boxes_and_classes(size)
    logits, offsets = (
        torch.cat([level.permute(0, 2, 3, 1).reshape(2, -1, width) for level in levels], 1)
        for levels, width in zip(model(images), (inputs.CLASS_SLOTS, 4), strict=True)
    )
    photos = {"img_scale": torch.ones(2), "img_size": torch.tensor(inputs.extents(size))}
    labels = {"bbox": torch.tensor(boxes[..., YX]), "cls": torch.tensor(classes + 1)}
    losses = DetBenchTrain(model).eval()(images, labels | photos)
    return {
        "shapes": json.dumps({name: value.shape for name, value in model.state_dict().items()}),
        "logits": logits.numpy(),
        "offsets": offsets[..., YX].numpy(),
        "detections": DetBenchPredict(model)(images, photos).numpy(),
        "class_loss": losses["class_loss"].numpy(),
        "box_loss": losses["box_loss"].numpy() * model.config.box_loss_weight,
    }


def detector(folder, name, size):
    model, _ = random_model(name, int(size))
    torch.save(model.state_dict(), f"{folder}/zip.pth")
    torch.save(model.state_dict(), f"{folder}/legacy.pth", _use_new_zipfile_serialization=False)
    np.savez(f"{folder}/results.npz", **results(model, int(size)))


def backbone(folder, repository):
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True, features_only=True).eval()
    np.savez(
        f"{folder}/results.npz", *(maps.permute(0, 2, 3, 1) for maps in model(pixels(256))[-3:])
    )


def family(folder):
    shapes = {}
    for name in (f"d{number}" for number in range(8)):
        config = get_efficientdet_config(f"tf_efficientdet_{name}")
        tensors = EfficientDet(config, pretrained_backbone=False).state_dict()
        shapes[name] = config.anchor_scale, {key: value.shape for key, value in tensors.items()}
    np.savez(f"{folder}/results.npz", shapes=json.dumps(shapes))


def store():
    model, factors = random_model("d0", 128)
    stored = results(model, 128) | {"factors": json.dumps(factors).encode()}
    stored["logits"] = stored["logits"][:, ::7, ::11]
    stored["offsets"] = stored["offsets"][:, ::7]
    stored["shapes"] = stored["shapes"].encode()
    np.savez_compressed(STORED, **stored)
    tensors = {"a": torch.arange(6.0).reshape(2, 3).T[1:], "b": torch.tensor(7)}
    torch.save(tensors, STORED.with_name("zip.pth"))
    torch.save(tensors, STORED.with_name("legacy.pth"), _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    with torch.no_grad():
        globals()[sys.argv[1]](*sys.argv[2:])
