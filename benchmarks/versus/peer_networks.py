"""DETR and SigLIP 2's image tower alone, in `transformers` at its best. Runs with the peers."""

import os
import sys
from typing import Any

import torch
from transformers import AutoModel, DetrForObjectDetection

from benchmarks.versus import workloads
from benchmarks.versus.worker import serve
from benchmarks.versus.workloads import ROWS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load(kind: Any, address: str) -> Any:
    repository, revision = address.removeprefix("hf://").split("@")
    return kind.from_pretrained(repository, revision=revision, dtype=torch.float32).eval()


def time_row(name: str, variant: str, detr: str, siglip: str) -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    row = ROWS[DEVICE][name]
    networks = load(DetrForObjectDetection, detr), load(AutoModel, siglip).vision_model
    calls = [each.to(DEVICE, memory_format=torch.channels_last) for each in networks]
    if variant == "compiled":
        calls = [torch.compile(each, options={"freezing": True}) for each in calls]
    images = [
        torch.from_numpy(workloads.pixels(1, side, side)).to(DEVICE).permute(0, 3, 1, 2) / 255
        for side in (row.size, 224)
    ]

    @torch.inference_mode()
    def work() -> object:
        return calls[0](images[0]).pred_boxes.cpu(), calls[1](images[1]).pooler_output.cpu()

    serve(work, dict)


if __name__ == "__main__":
    time_row(*sys.argv[1:])
