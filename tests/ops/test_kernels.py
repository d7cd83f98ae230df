"""Each tuned kernel against its plain form, gradients included, in both precisions."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AbstractDevice, AbstractMesh

from diabolo_jax.devices import tracing_for
from diabolo_jax.ops import depthwise, expansion
from diabolo_jax.ops.activations import sigmoid
from diabolo_jax.ops.batch_norm import normalise_by_batch
from diabolo_jax.ops.dispatch import Kernel
from diabolo_jax.ops.focal_loss import focal_loss
from diabolo_jax.ops.fusion import fuse
from diabolo_jax.ops.max_pool import max_pool
from diabolo_jax.ops.pointwise import biased_pointwise_conv, gated_pointwise_conv, pointwise_conv
from diabolo_jax.ops.remat import remat
from diabolo_jax.ops.split import split
from diabolo_jax.ops.stem import stem_conv

TOLERANCES = {"float32": 2e-4, "bfloat16": 3e-2}
"""Of the largest value. bfloat16 has 8 bits of precision."""


@pytest.fixture(params=TOLERANCES)
def assert_same(request):
    """Every form in this precision, against the plain one in float32 on the same inputs."""
    dtype = request.param

    def check(kernel, *shapes, narrow=1, offset=0.0, call=lambda form, *inputs: form(*inputs)):
        rng = np.random.default_rng(0)
        inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        inputs[0] += offset
        inputs[:narrow] = [each.astype(dtype) for each in inputs[:narrow]]

        def results(form, inputs):
            output, pull_back = jax.vjp(partial(call, form), *inputs)
            weights = np.random.default_rng(1).standard_normal(output.shape).astype(dtype)
            return output, *pull_back(weights.astype(output.dtype))

        exact = [each.astype(np.float32) for each in inputs]
        wanted, *forms = jax.jit(
            lambda exact, inputs: [
                results(kernel.plain, exact),
                results(kernel.cpu, inputs),
                results(kernel.plain, inputs),
                *([results(kernel.gpu, inputs)] if kernel.gpu not in (None, kernel.cpu) else []),
            ]
        )(exact, inputs)
        for found in forms:
            assert [each.dtype for each in found[1:]] == [each.dtype for each in inputs]
            for ours, theirs in zip(found, wanted, strict=True):
                limit = TOLERANCES[dtype] * np.abs(theirs).max()
                np.testing.assert_allclose(np.float32(ours), theirs, rtol=0, atol=limit)

    return check


@pytest.mark.parametrize(
    ("size", "stride", "height", "width", "unrolled"),
    [
        (3, 1, 1, 1, True),
        (3, 1, 6, 32, False),
        (5, 1, 7, 7, True),
        (3, 2, 8, 12, True),
        (5, 2, 2, 2, False),
        (5, 2, 4, 64, False),
    ],
)
def test_depthwise(assert_same, monkeypatch, size, stride, height, width, unrolled):
    monkeypatch.setattr(depthwise, "MAX_COPIED", 0 if unrolled else 1 << 30)
    shapes = (2, height, width, 3), (size, size, 3)
    assert_same(depthwise.depthwise_conv, *shapes, narrow=2, call=lambda f, *x: f(*x, stride))


def test_stem(assert_same):
    assert_same(stem_conv, (2, 6, 8, 3), (3, 3, 3, 4), narrow=2)


@pytest.mark.parametrize("kernel", [(3, 7), (7, 3)])
@pytest.mark.parametrize("result", [None, jnp.float32])
def test_pointwise(assert_same, kernel, result):
    assert_same(pointwise_conv, (2, 4, 5, kernel[0]), kernel, call=lambda f, *x: f(*x, result))


@pytest.mark.parametrize("outputs", [4, 13])
def test_biased_pointwise(assert_same, outputs):
    assert_same(biased_pointwise_conv, (2, 5, 3), (3, outputs), (outputs,))


def test_sigmoid(assert_same):
    assert_same(sigmoid, (200,), call=lambda form, logits: form(4 * logits))


def test_the_sigmoid_works_where_jax_defaults_to_64_bits():
    with jax.enable_x64():
        np.testing.assert_allclose(jax.jit(sigmoid.cpu)(np.float32([0, 50])), [0.5, 1])


def test_the_sigmoid_is_as_exact_as_float32_allows_for_any_logit():
    logits, form = np.linspace(-80, 80, 400_001, dtype=np.float32), jax.jit(sigmoid.cpu)
    error = form(logits) * (1 + np.exp(-np.float64(logits))) - 1
    # Rounding the logit itself moves a small sigmoid by this share.
    assert (abs(error) < 1e-6 + 1e-7 * abs(logits)).all()
    extremes = np.float32([-np.inf, -1e30, -200, 200, 1e30, np.inf, np.nan])
    np.testing.assert_allclose(form(extremes), [0, 0, 0, 1, 1, 1, np.nan], rtol=0, atol=1e-35)


@pytest.mark.parametrize("silu", [False, True])
@pytest.mark.parametrize(("offset", "side"), [(0.0, 20), (50.0, 4)])
def test_batch_norm(assert_same, silu, offset, side):
    shapes = (2, side, side + 1, 3), (3,), (3,)
    assert_same(normalise_by_batch, *shapes, offset=offset, call=lambda f, *x: f(*x, silu)[0])


def test_batch_norm_gives_each_channel_its_bias_and_scale():
    maps = np.random.default_rng(0).normal(50, 9, (2, 4, 5, 3)).astype(np.float32)
    result, moments = normalise_by_batch(maps, np.float32([1, 2, 3]), np.full(3, 7.0), silu=False)
    np.testing.assert_allclose(moments, [maps.mean((0, 1, 2)), maps.var((0, 1, 2))], rtol=1e-4)
    np.testing.assert_allclose(
        [result.mean((0, 1, 2)), result.std((0, 1, 2))], [[7] * 3, [1, 2, 3]], 1e-3
    )


@pytest.mark.parametrize("offset", [0.0, 2.0])
@pytest.mark.parametrize("part", [lambda out: out[0], lambda out: jnp.stack(out[1])])
def test_expansion_and_its_moments(assert_same, monkeypatch, offset, part):
    def call(form, maps, *weights):
        wide, moments = form(maps, *weights)
        return part((wide, jax.lax.stop_gradient(moments)))

    monkeypatch.setattr(expansion, "MIN_POSITIONS_PER_INPUT", 0)
    shapes = (2, 4, 5, 3), (3, 8), (8,), (8,)
    assert_same(expansion.expand_by_batch, *shapes, offset=offset, call=call)


@pytest.mark.parametrize("side", [2, 8])
def test_gated_pointwise(assert_same, side):
    assert_same(gated_pointwise_conv, (2, side, side, 6), (2, 6), (6, 3))


@pytest.mark.parametrize("form", [max_pool.cpu, max_pool.gpu])
def test_max_pool(form):
    maps = np.random.default_rng(0).standard_normal((2, 6, 8, 3), np.float32)
    found, wanted = (
        jax.jit(jax.value_and_grad(lambda x, f=f: (f(x) ** 2).sum()))(maps)
        for f in (form, max_pool.plain)
    )
    np.testing.assert_array_equal(form(maps), max_pool.plain(maps))
    np.testing.assert_allclose(found[1], wanted[1], rtol=1e-6)


def test_on_a_gpu_a_tied_maximum_passes_its_gradient_on_once():
    gradient = jax.grad(lambda x: max_pool.gpu(x).sum())(np.ones((1, 4, 4, 1), np.float32))
    np.testing.assert_array_equal(gradient[0, ..., 0], np.kron(np.ones((2, 2)), [[1, 0], [0, 0]]))


def test_split(assert_same):
    assert_same(split, (9,), call=lambda f, x: jnp.concatenate(f(x, (2, 0, 4, 3))[::-1]))


def test_fusion(assert_same):
    shape = 2, 3, 32, 3
    assert_same(fuse, shape, shape, (2,), narrow=2, call=lambda f, a, b, shares: f([a, b], shares))


def test_a_trace_for_a_gpu_takes_its_forms_on_any_machine():
    kernel = Kernel(lambda x: x, cpu=lambda x: x + 1, gpu=lambda x: x + 2, portable=True)
    card = AbstractDevice(device_kind="a card", num_cores=1, platform="gpu")
    with tracing_for(SimpleNamespace(abstract_mesh=AbstractMesh((), (), abstract_device=card))):
        assert kernel(0) == 2
    assert kernel(0) == 1


def test_remat(assert_same):
    def block(maps, weights, _):
        return jnp.tanh(maps * weights).astype(maps.dtype), ()

    assert_same(remat, (2, 4, 5, 3), (3,), call=lambda f, *x: f(*x, (), pure=block)[0])


def test_focal_loss(assert_same):
    truth = np.arange(40) % 3 == 0
    assert_same(focal_loss, (40,), call=lambda form, logits: form(logits, truth, 1.5))


@pytest.mark.parametrize("gamma", [0.0, 0.3, 1.25, 1.5, 2.0, 2.2])
@pytest.mark.parametrize("truth", [False, True])
def test_focal_loss_and_its_slope_are_optaxs_for_any_gamma(gamma, truth):
    logits = jnp.array([-80.0, -9, -2, -0.1, 1e-3, 0.3, 4, 12, 80])
    ours = jax.vmap(jax.value_and_grad(lambda x: focal_loss(x, truth, gamma=gamma)))(logits)
    theirs = jax.value_and_grad(
        lambda x: optax.sigmoid_focal_loss(x, float(truth), alpha=0.25, gamma=gamma)
    )
    np.testing.assert_allclose(ours, jax.vmap(theirs)(logits), rtol=1e-4, atol=1e-6)
