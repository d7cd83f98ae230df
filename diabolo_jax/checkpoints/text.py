"""Phrases as unit vectors in the space of SigLIP 2's region features."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float, Int
from tokenizers import Tokenizer

from diabolo_jax.checkpoints import hub, pretrained, transformers
from diabolo_jax.devices import matmul_precision
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.siglip.towers import TEXT_TOKENS, TextTower
from diabolo_jax.models.weights import weights_of, with_weights

TOKENIZER = "tokenizer.json"
VERBS = "head/text/verbs"
PROMPTS = ("a person {}", "a photo of someone {}.")


def tokenise(phrases: Sequence[str]) -> Int[np.ndarray, "phrases tokens"]:
    """Lower case and padded, as SigLIP 2 was trained."""
    folder = hub.fetch(pretrained.SIGLIP.address, TOKENIZER)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.enable_padding(length=TEXT_TOKENS)
    tokenizer.enable_truncation(TEXT_TOKENS)
    return np.array([each.ids for each in tokenizer.encode_batch([x.lower() for x in phrases])])


def encode_text(phrases: Sequence[str]) -> Float[np.ndarray, "phrases width"]:
    (path,) = pretrained.fetch(pretrained.SIGLIP)
    tower = nnx.eval_shape(lambda: TextTower(nnx.Rngs(0)))
    embedded = transformers.embed_tokens(path, tokenise(phrases))
    with matmul_precision(np.float32):
        encode = jax.jit(lambda weights, tokens: with_weights(tower, weights)(tokens))
        vectors = np.asarray(encode(transformers.read_text_tower(path), embedded))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def with_verb_texts(model: Diabolo, gerunds: Mapping[str, str]) -> Diabolo:
    """Each verb's vector is the mean over the prompts, less what all the verbs share.

    A verb that came with the starting weights keeps the vector that it was trained with.
    """
    words = [gerunds.get(verb.name, verb.name.replace("_", " ")) for verb in model.taxonomy.verbs]
    vectors = encode_text([prompt.format(each) for each in words for prompt in PROMPTS])
    vectors = vectors.reshape(len(words), len(PROMPTS), -1).mean(1)
    known = np.asarray(weights_of(model)[VERBS])
    vectors = np.where(known.any(0), known, (vectors - vectors.mean(0)).T)
    return with_weights(model, {VERBS: vectors})
