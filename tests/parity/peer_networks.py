"""What `transformers` makes of the seeded inputs. Runs in the peers' environment."""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer, DetrForObjectDetection

from benchmarks.versus.peer_networks import load
from tests.parity import inputs


def pixels(size):
    return torch.tensor(inputs.signed_images(size)).permute(0, 3, 1, 2)


def detr(address):
    extents, places = inputs.extents(256)[:, :, None, None], np.arange(256)
    mask = (places < extents[:, 0]) & (places[:, None] < extents[:, 1])
    outputs = load(DetrForObjectDetection, address)(pixels(256), torch.tensor(mask).long())
    return {"logits": outputs.logits, "boxes": outputs.pred_boxes}


def siglip(address):
    repository, revision = address.removeprefix("hf://").split("@")
    tokenizer = AutoTokenizer.from_pretrained(repository, revision=revision)
    phrases = [each.lower() for each in inputs.PHRASES]
    tokens = tokenizer(phrases, padding="max_length", max_length=64, truncation=True).input_ids
    model, tokens = load(AutoModel, address), torch.tensor(tokens)
    return {
        "tokens": tokens,
        "image": model.vision_model(pixels(224)).pooler_output,
        "text": model.text_model(tokens).pooler_output,
    }


if __name__ == "__main__":
    question, folder, address = sys.argv[1:]
    with torch.no_grad():
        np.savez(f"{folder}/results.npz", **globals()[question](address))
