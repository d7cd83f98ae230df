from types import SimpleNamespace
from unittest.mock import Mock

import jax
import pytest

from data_pipelines.errors import UserError
from diabolo_jax import devices


@pytest.fixture
def idle_card(tmp_path, monkeypatch):
    """A card and JAX's CUDA plugin are there, yet JAX has taken the CPU."""
    jax.devices()
    (tmp_path / "nvidia0").touch()
    plugins = [SimpleNamespace(name="xla_cuda13")]
    monkeypatch.setattr(devices, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(devices, "entry_points", lambda group: plugins)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jax.config.update("jax_platforms", None)
    yield plugins
    jax.config.update("jax_platforms", "cpu")


@pytest.mark.parametrize("mesh", [devices.data_mesh, devices.local_mesh])
def test_a_gpu_that_jax_cannot_use_is_reported(idle_card, mesh):
    with pytest.raises(UserError, match=r"cuda12.*JAX_PLATFORMS=cpu"):
        mesh()


def test_a_backend_that_fails_to_start_is_reported(monkeypatch):
    failure = RuntimeError("Unable to initialize backend 'cuda': no supported devices")
    monkeypatch.setattr(jax, "devices", Mock(side_effect=failure))
    with pytest.raises(UserError, match=r"no supported devices\n.*driver 580"):
        devices.data_mesh()


@pytest.mark.parametrize("choice", ["platforms", "hidden cards", "no plugin"])
def test_the_cpu_is_used_by_whoever_chose_it(idle_card, monkeypatch, choice):
    if choice == "platforms":
        jax.config.update("jax_platforms", "cpu")
    elif choice == "hidden cards":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    else:
        idle_card.clear()
    assert devices.on_cpu(devices.data_mesh())
