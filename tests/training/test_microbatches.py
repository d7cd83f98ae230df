import jax
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from data_pipelines.batch import Batch
from diabolo_jax.training.microbatches import assign_microbatches, mean_over_microbatches
from tests.labels import make_labels, stack


@given(st.lists(st.booleans(), min_size=12, max_size=12), st.sampled_from([2, 6]))
@example([True, False] * 6, 2)
def test_microbatches_take_every_image_once_and_share_the_interaction_images(flags, microbatches):
    runs = np.reshape(flags, (-1, microbatches))
    places = np.asarray(jax.jit(assign_microbatches)(runs))
    assert (np.sort(places, 0) == np.arange(microbatches)[:, None]).all()
    assert np.ptp(np.take_along_axis(runs, places.T, 1).sum(0)) <= 1


def test_the_mean_over_microbatches_is_the_batchs_and_each_has_its_own_key():
    has_verbs = np.arange(12) % 2 == 0
    labels = stack(*[make_labels()] * 12)._replace(has_verbs=has_verbs)
    batch, key = Batch(np.arange(12.0) ** 2, labels), jax.random.key(0)

    def learn(microbatch, key):
        draw = jax.random.uniform(key)
        gradient = (microbatch.images * microbatch.labels.has_verbs).mean()
        return {"weight": gradient}, (microbatch.images.mean(), draw, draw**2)

    gradients, (mean, draw, square) = mean_over_microbatches(learn, batch, key, 4, {"weight": 0.0})
    np.testing.assert_allclose(gradients["weight"], (batch.images * has_verbs).mean(), 1e-6)
    np.testing.assert_allclose(mean, batch.images.mean(), 1e-6)
    assert square - draw**2 > 1e-3
