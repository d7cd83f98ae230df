"""Prediction, with its weights, as one StableHLO program for any platform and batch size."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, UInt8

from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.inference.programs import jax_option
from diabolo_jax.models.weights import with_weights

PLATFORMS = ("cpu", "cuda", "tpu")


def serialised_program(checkpoint: Checkpoint) -> bytes:
    settings, model = checkpoint.metadata.settings, checkpoint.module()
    weights = checkpoint.all_weights()

    def interactions(
        image: UInt8[Array, "size size 3"], extent: Float[Array, "2"]
    ) -> dict[str, Array]:
        """A plain dictionary, as our own types could not be read back without this package."""
        held = with_weights(model, jax.tree.map(jnp.asarray, weights))
        predictions = held(image[None], extent[None], settings=settings.predict)
        instances, triplets = jax.tree.map(lambda batch: batch[0], predictions)
        if triplets is None:
            return instances._asdict()
        agent_scores, targets, scores = triplets
        return dict(
            instances._asdict(), agent_scores=agent_scores, targets=targets, triplet_scores=scores
        )

    # The network is traced for one image, so that only `vmap` meets the symbolic size.
    (batch,), size = jax.export.symbolic_shape("batch"), settings.data.image_size
    images = jax.ShapeDtypeStruct((batch, size, size, 3), jnp.uint8)
    extents = jax.ShapeDtypeStruct((batch, 2), jnp.float32)
    # Each operation would otherwise carry the paths of the source files that made it.
    with jax_option("jax_traceback_in_locations_limit", 0):
        export = jax.export.export(jax.jit(jax.vmap(interactions)), platforms=PLATFORMS)
        return bytes(export(images, extents).serialize())
