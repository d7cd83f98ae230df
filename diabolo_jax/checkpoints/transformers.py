"""Converts DETR's and SigLIP's tensors, as `transformers` saves them, to our names and layout."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open

Tensors = dict[str, np.ndarray]

FIRST_BLOCKS = {"1": 0, "2": 3, "3": 7, "4": 13}
DETR_NAMES = {
    r"^model\.(backbone)\.conv_encoder\.model|^model\.": r"\1",
    r"layer(\d)\.(\d+)": lambda found: f"blocks.{FIRST_BLOCKS[found[1]] + int(found[2])}",
    r"coder\.layers": "coder",
    r"decoder\.layernorm": "layernorm",
    r"query_position_embeddings\.weight": "queries",
    r"class_labels_classifier": "classifier",
    r"bbox_predictor\.layers": "box_layers",
    r"downsample\.0": "downsample",
    r"downsample\.1": "downsample.bn",
    r"\.bn(\d)": r".conv\1.bn",
}
SIGLIP_NAMES = {
    r"^\w+_model\.": "",
    r"embeddings\.position_embedding\.weight": "encoder.positions",
    r"^embeddings\.": "",
    r"(post_layernorm|final_layer_norm)": "encoder.norm",
}
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"


def read_detr(path: Path) -> Tensors:
    tensors = dict(_read(path, "", DETR_NAMES))
    for norm in [name.removesuffix("/running_var") for name in tensors if "running_var" in name]:
        parts = ("kernel", "bias", "running_mean", "running_var")
        scale, bias, mean, variance = (tensors.pop(f"{norm}/{part}") for part in parts)
        gain, conv = scale / np.sqrt(variance + 1e-5), norm.removesuffix("/bn")
        tensors[f"{conv}/kernel"] *= gain
        tensors[f"{conv}/bias"] = bias - mean * gain
    return tensors


def read_image_tower(path: Path, part: str = "") -> Tensors:
    """`part` is all of it, or `head.`."""
    tensors = dict(_read(path, f"vision_model.{part}", SIGLIP_NAMES))
    for ours, theirs in (("kernel", "weight"), ("bias", "bias")):
        parts = np.split(tensors.pop(f"head/attention/in_proj_{theirs}"), 3)
        for name, third in zip("qkv", parts, strict=True):
            tensors[f"head/attention/{name}_proj/{ours}"] = np.ascontiguousarray(third.T)
    if not part:
        patches = tensors["patch_embedding/kernel"]
        tensors["patch_embedding/kernel"] = patches.reshape(-1, patches.shape[-1])
    return tensors | {"head/probe": tensors["head/probe"].ravel()}


def read_text_tower(path: Path) -> Tensors:
    return dict(_read(path, "text_model.", SIGLIP_NAMES))


def embed_tokens(path: Path, tokens: np.ndarray) -> np.ndarray:
    """Reads only their rows of the table."""
    distinct, places = np.unique(tokens, return_inverse=True)
    with safe_open(path, "numpy") as file:
        table = file.get_slice(TOKEN_TABLE)
        return np.concatenate([table[token : token + 1] for token in distinct.tolist()])[places]


def _read(path: Path, prefix: str, renames: Mapping) -> Iterator[tuple[str, np.ndarray]]:
    with safe_open(path, "numpy") as file:
        for theirs in file.keys():  # noqa: SIM118 (it is no dict)
            if not theirs.startswith(prefix) or theirs.endswith((TOKEN_TABLE, "_tracked")):
                continue
            name, tensor = theirs, file.get_tensor(theirs)
            for old, new in renames.items():
                name = re.sub(old, new, name)
            if name.endswith(".weight"):
                name = name.replace(".weight", ".scale" if "norm" in name else ".kernel")
                # From (outputs, inputs, height, width), or the first of those axes.
                tensor = np.ascontiguousarray(
                    tensor.T if tensor.ndim < 4 else tensor.transpose(2, 3, 1, 0)
                )
            yield name.replace(".", "/"), tensor
