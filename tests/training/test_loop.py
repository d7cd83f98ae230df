"""The loop around a step whose loss is its batch, as on a CPU and with a step queued ahead."""

import itertools
import signal
import time
from contextlib import closing

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.history import read_history
from diabolo_jax.checkpoints.manager import Checkpoints
from diabolo_jax.devices import data_mesh, replicate
from diabolo_jax.settings import Settings, TrainSettings
from diabolo_jax.training import prefetch
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.folder import WorkFolder
from diabolo_jax.training.loop import Loop, fit
from diabolo_jax.training.run import evaluated_steps
from tests.training.toy import state_at

SETTINGS = TrainSettings(steps=30, log_every=1, checkpoint_every=12)


def count(state, batch):
    skipped = jnp.where(jnp.isfinite(batch[0]), 0, state.skipped + 1)
    return state._replace(step=state.step + 1, skipped=skipped), {"loss": batch[0]}


@pytest.fixture(params=["cpu", "accelerator"])
def ahead(request, monkeypatch):
    monkeypatch.setattr(prefetch, "on_cpu", lambda _: request.param == "cpu")
    return int(request.param != "cpu")


def run(workdir, losses, hosts=None):
    mesh, hosts = data_mesh(), hosts or Hosts()
    batches = (np.full(mesh.size, loss, np.float32) for loss in losses)
    with hosts.joined(), closing(WorkFolder(workdir, state_at(0))) as folder:
        loop = Loop(SETTINGS, mesh, jax.jit(count, donate_argnums=0), batches, hosts, folder, 0)
        loop.run(replicate(state_at(0), mesh), until=SETTINGS.steps)


def logged(workdir):
    return [(line["step"], line["loss"]) for line in read_history(workdir)]


def up_to(last):
    return [(step, step) for step in range(1, last + 1)]


def test_each_step_is_logged_once_and_the_next_is_queued_before_it_is_read(tmp_path, ahead):
    def losses():
        for step in range(1, 31):
            if step == 9:
                assert logged(tmp_path) == up_to(7 - 2 * ahead)
            yield step

    run(tmp_path, losses())
    assert logged(tmp_path) == up_to(30)
    assert Checkpoints(tmp_path).steps == [30, 24, 12]


def test_sigterm_saves_the_last_step_that_was_taken(tmp_path, ahead):
    hosts = Hosts()

    def losses():
        yield from range(1, 8)
        signal.raise_signal(signal.SIGTERM)
        while not hosts.preempted:
            time.sleep(0.001)
        yield from range(8, 31)

    with pytest.raises(SystemExit, match="143"):
        run(tmp_path, losses(), hosts)
    assert (Checkpoints(tmp_path).steps, logged(tmp_path)) == ([7], up_to(7))


def test_a_damaged_record_costs_no_step(tmp_path, ahead):
    def losses():
        yield from range(1, 8)
        raise UserError("A record is damaged.")

    with pytest.raises(UserError, match=r"damaged\.\nThe run is saved at step 7"):
        run(tmp_path, losses())
    assert (Checkpoints(tmp_path).steps, logged(tmp_path)) == ([7], up_to(7))


def test_ten_nans_in_a_row_stop_the_run_and_push_no_checkpoint_out(tmp_path, ahead):
    with pytest.raises(UserError, match="not been finite since step 17"):
        run(tmp_path, [1, *[np.nan] * 9, *[1] * 6, *[np.nan] * 14])
    assert Checkpoints(tmp_path).steps == [12]


def test_fit_learns_any_loss_on_any_batch_and_leaves_the_given_model_alone():
    def squared_error(model, batch, *_):
        return {"error": jnp.square(model(batch["x"]) - batch["y"]).mean()}

    x = np.random.default_rng(0).normal(size=(16, 2)).astype(np.float32)
    batch = {"x": x, "y": x @ np.float32([[2], [-3]]) + 1}
    model = nnx.Sequential(nnx.Linear(2, 1, rngs=nnx.Rngs(0)))
    train = TrainSettings(steps=200, learning_rate=0.05, warmup_steps=0, weight_decay=0.0)
    [fitted] = fit(model, Settings(train=train), itertools.repeat(batch), squared_error).layers
    np.testing.assert_allclose([*fitted.kernel[:, 0], *fitted.bias[:]], [2, -3, 1], atol=0.02)
    assert model.layers[0].bias[0] == 0


@given(st.integers(1, 40), st.integers(0, 50), st.integers(0, 40))
def test_a_resumed_run_repeats_the_evaluation_that_it_may_have_been_stopped_in(last, every, start):
    due = [step for step in range(1, last) if every and step % every == 0 and step >= start]
    assert evaluated_steps(TrainSettings(steps=last, eval_every=every), start) == [*due, last]
