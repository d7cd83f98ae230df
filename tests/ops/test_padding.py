import jax
import jax.numpy as jnp
import numpy as np
import pytest

from diabolo_jax.ops.padding import FEW, on_used_slots

SLOTS = 3 * FEW


@jax.jit
@jax.value_and_grad
def squares_and_slots(values):
    def of_image(values):
        return on_used_slots(lambda n: jnp.square(values[:n]).sum() + 1000 * n, values != 0)

    return jax.vmap(of_image)(values).sum()


@pytest.mark.parametrize(("last", "taken"), [(0, FEW), (FEW - 1, FEW), (FEW, SLOTS)])
def test_the_fullest_image_decides_for_the_batch_and_no_used_slot_is_lost(last, taken):
    values = np.zeros((2, SLOTS), np.float32)
    values[0, 1], values[1, last] = 2, 3
    total, gradient = squares_and_slots(values)
    assert total == 4 + 9 + 2 * 1000 * taken
    np.testing.assert_array_equal(gradient, 2 * values)
