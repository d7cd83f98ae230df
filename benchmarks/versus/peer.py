"""effdet at its best. Runs in the peers' environment."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from effdet import DetBenchPredict, DetBenchTrain, EfficientDet, get_efficientdet_config
from effdet.data.transforms import ResizePad
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.utils import ModelEmaV3

from benchmarks.versus import workloads
from benchmarks.versus.worker import serve
from benchmarks.versus.workloads import ROWS, Row

CUDA = torch.cuda.is_available()
DEVICE, DTYPE = ("cuda", torch.bfloat16) if CUDA else ("cpu", torch.float32)
MEAN, DEVIATION = (
    torch.tensor(values, device=DEVICE).view(3, 1, 1) * 255
    for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
)

Work = Callable[[], object]


def standardise(images: np.ndarray) -> torch.Tensor:
    """The result is channels-last."""
    return (torch.from_numpy(images).to(DEVICE).permute(0, 3, 1, 2) - MEAN) / DEVIATION


def network(detector: str, size: int) -> Any:
    config = get_efficientdet_config(f"tf_efficientdet_{detector}")
    config.image_size, config.num_classes = (size, size), workloads.CLASSES
    model = EfficientDet(config, pretrained_backbone=False)
    return model.to(DEVICE, memory_format=torch.channels_last)


def save_weights(folder: str, *detectors: str) -> None:
    """Random weights for both sides, with true statistics, so that scores vary as real ones do."""
    torch.manual_seed(0)
    for detector in detectors:
        model = network(detector, 512)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        with torch.no_grad():
            model(standardise(workloads.pixels(2, 512, 512)))
        torch.save(model.state_dict(), f"{folder}/{detector}.pth")


def predict(row: Row, model: Any, variant: str) -> Work:
    bench = DetBenchPredict(model.to(DTYPE)).to(DEVICE).eval()
    if variant == "compiled":
        options = {"freezing": True, "triton.cudagraphs": CUDA}
        bench.model = torch.compile(model, options=options)
    photo, resize = (
        Image.fromarray(workloads.photo()),
        ResizePad(row.size, fill_color=(124, 116, 104)),
    )
    squares = workloads.pixels(row.batch, row.size, row.size)
    sizes = torch.full((row.batch, 2), row.size, device=DEVICE)
    info = {"img_scale": torch.ones(row.batch, device=DEVICE), "img_size": sizes}

    @torch.inference_mode()
    def work() -> object:
        images = np.array(resize(photo, {})[0])[None] if row.batch == 1 else squares
        return bench(standardise(images).to(DTYPE), info).cpu()

    return work


def train(row: Row, model: Any, variant: str) -> Work:
    bench, average = DetBenchTrain(model).to(DEVICE), ModelEmaV3(model, 0.9998)
    if variant == "compiled":
        bench.model, bench.loss_fn = torch.compile(model), torch.compile(bench.loss_fn)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=4e-5, fused=True)
    images, (boxes, classes) = (
        workloads.pixels(row.batch, row.size, row.size),
        workloads.boxes_and_classes(row),
    )
    labels = {"bbox": boxes[..., [1, 0, 3, 2]], "cls": classes.astype(np.int64) + 1}

    def work() -> object:
        targets = {name: torch.from_numpy(values).to(DEVICE) for name, values in labels.items()}
        with torch.autocast(DEVICE, torch.bfloat16, enabled=CUDA):
            loss = bench(standardise(images), targets)["loss"]
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        average.update(model)
        return loss.item()

    return work


def forward(row: Row, model: Any, _variant: str) -> Work:
    import onnxruntime

    images = standardise(workloads.pixels(row.batch, row.size, row.size)).contiguous()
    exported: Any = torch.onnx.export(
        model.eval(), (images,), input_names=["images"], verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    return lambda: session.run(None, {"images": images.numpy()})


def time_row(folder: str, name: str, variant: str) -> None:
    row = ROWS[DEVICE][name]
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.backends.cudnn.benchmark = True
    model = network(row.detector, row.size)
    model.load_state_dict(torch.load(f"{folder}/{row.detector}.pth"))
    work = {"predict": predict, "train": train, "forward": forward}[row.work](row, model, variant)
    if CUDA:
        work()  # cuDNN's search for algorithms takes memory that no later call needs.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    serve(work, lambda: {"peak_bytes": torch.cuda.max_memory_allocated()} if CUDA else {})


if __name__ == "__main__":
    if sys.argv[1] == "weights":
        save_weights(*sys.argv[2:])
    else:
        time_row(*sys.argv[2:])
