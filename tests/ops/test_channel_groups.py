import jax
import numpy as np
import pytest

from diabolo_jax.models.efficientdet.efficientnet import MBConv
from diabolo_jax.models.efficientdet.family import Stage
from diabolo_jax.ops import channel_groups


@pytest.mark.parametrize("stage", [Stage(1, 5, 1, 6, 4), Stage(1, 5, 2, 6, 7)])
def test_a_block_in_uneven_groups_gives_what_it_does_whole(monkeypatch, stage):
    rng = np.random.default_rng(0)
    block = MBConv(4, stage, rng)
    block = jax.tree.map(lambda w: w + rng.uniform(0, 0.3, w.shape).astype(np.float32), block)
    maps = rng.standard_normal((2, 6, 8, 4), np.float32)

    def run(size, groups):
        monkeypatch.setattr(channel_groups, "ON_SMALL_MAPS", size)
        assert len(channel_groups.channel_groups(maps, 24, 5)) == groups
        return jax.jit(lambda block: block(maps, False, None))(block)

    np.testing.assert_allclose(run(10, groups=3), run(24, groups=1), rtol=1e-5, atol=1e-5)
