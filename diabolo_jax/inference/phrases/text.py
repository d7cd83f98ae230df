"""Text as unit vectors in the space of SigLIP 2's region features. Each is encoded once."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
import platformdirs
from jaxtyping import Float, Int
from tqdm import tqdm

from diabolo_jax.checkpoints import hub, pretrained, transformers
from diabolo_jax.devices import local_mesh, matmul_precision, replicated
from diabolo_jax.files import replacing
from diabolo_jax.inference.programs import cached_program

TOKENIZER = "tokenizer.json"
TOKENS, WIDTH, BATCH = 64, 768, 4


def tokenise(texts: Sequence[str]) -> Int[np.ndarray, "texts tokens"]:
    """Lower case and padded, as SigLIP 2 was trained."""
    from tokenizers import Tokenizer

    folder = hub.fetch(pretrained.SIGLIP.address, TOKENIZER)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.enable_padding(length=TOKENS)
    tokenizer.enable_truncation(TOKENS)
    return np.array([each.ids for each in tokenizer.encode_batch([x.lower() for x in texts])])


def encode_text(texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
    vectors = {text: vector for text in texts if (vector := _read(text)) is not None}
    if missing := [text for text in dict.fromkeys(texts) if text not in vectors]:
        encode, tokens = _encoder(), tokenise(missing)
        for first in tqdm(
            range(0, len(missing), BATCH), "Encoding text", leave=False, disable=None
        ):
            batch = encode(np.resize(tokens[first : first + BATCH], (BATCH, TOKENS)))
            for text, vector in zip(missing[first:], batch, strict=False):
                vectors[text] = vector / np.linalg.norm(vector)
                with suppress(OSError), replacing(_path(text)) as file:
                    file.write(vectors[text].tobytes())
    return np.array([vectors[text] for text in texts], np.float32).reshape(-1, WIDTH)


def by_meaning(name: str, others: Sequence[str]) -> list[str]:
    """The others, from the one that is most like it."""
    vectors = encode_text([f"a photo of a {each}." for each in (name, *others)])
    vectors -= vectors[1:].mean(0)
    likeness = vectors[1:] @ vectors[0] / np.maximum(np.linalg.norm(vectors[1:], axis=1), 1e-6)
    return [others[place] for place in np.argsort(-likeness)]


def _path(text: str) -> Path:
    name = hashlib.sha256(ascii((pretrained.SIGLIP.address, text)).encode()).hexdigest()
    return platformdirs.user_cache_path("diabolo") / "texts" / name


def _read(text: str) -> Float[np.ndarray, " width"] | None:
    with suppress(OSError, ValueError):
        return np.fromfile(_path(text), np.float32).reshape(WIDTH)
    return None


def _encoder() -> Callable[[np.ndarray], np.ndarray]:
    (path,), mesh = pretrained.fetch(pretrained.SIGLIP), local_mesh()
    weights = jax.device_put(transformers.read_text_tower(path), replicated(mesh))

    def lower() -> jax.stages.Lowered:
        from flax import nnx

        from diabolo_jax.models.siglip.towers import TextTower
        from diabolo_jax.models.weights import with_weights

        tower = nnx.eval_shape(lambda: TextTower(nnx.Rngs(0)))
        encode = jax.jit(lambda weights, embedded: with_weights(tower, weights)(embedded))
        with matmul_precision(np.float32):
            return encode.lower(weights, np.zeros((BATCH, TOKENS, WIDTH), np.float32))

    program = cached_program("text tower", mesh, lower)
    return lambda tokens: np.asarray(program(weights, transformers.embed_tokens(path, tokens)))
