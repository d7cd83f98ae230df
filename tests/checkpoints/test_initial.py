import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from data_pipelines.datasets.h2o.taxonomy import H2O_OBJECTNESS
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints import initial, published
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of
from diabolo_jax.settings import ModelSettings
from tests.parity import inputs


@pytest.fixture(scope="module")
def tensors():
    stored = np.load(Path(inputs.__file__).with_name("effdet_d0.npz"))
    shapes = json.loads(stored["shapes"].item())
    return {name: inputs.random_tensor(name, shape) for name, shape in shapes.items()}


def start_from(tensors, folder, detector="d0"):
    save_file(tensors, folder / "effdet.safetensors")
    model = Diabolo(ModelSettings(detector), H2O_OBJECTNESS)
    return initialise(model, str(folder / "effdet.safetensors"))


def test_ninety_slots_and_y_x_boxes_are_mapped(tensors, tmp_path):
    start = start_from(tensors, tmp_path)
    weights, classes = weights_of(start.model), H2O_OBJECTNESS.classes
    ours, theirs = (
        weights["detector/class_head/output/bias"],
        tensors["class_net.predict.conv_pw.bias"],
    )
    np.testing.assert_array_equal(ours[:, classes.index("stop sign")], theirs[12::90])
    np.testing.assert_array_equal(ours[:, classes.index("toothbrush")], theirs[89::90])
    np.testing.assert_allclose(ours[:, classes.index("other")], np.log(1 / 99), rtol=1e-6)
    x_shift = tensors["box_net.predict.conv_pw.bias"][1::4]
    np.testing.assert_array_equal(weights["detector/box_head/output/bias"][:, 0], x_shift)
    assert start.notes == ["Classes that start afresh: other"]


def test_an_unused_tensor_is_an_error(tensors, tmp_path):
    with pytest.raises(UserError, match=r"fpn\.extra that is not used"):
        start_from(tensors | {"fpn.extra": np.zeros(1)}, tmp_path)


def test_a_missing_tensor_is_an_error(tensors, tmp_path):
    with pytest.raises(UserError, match=r"lacks the tensor backbone\.bn1\.bias"):
        start_from({k: v for k, v in tensors.items() if k != "backbone.bn1.bias"}, tmp_path)


def test_weights_of_another_size_name_the_key_to_change(tensors, tmp_path):
    with pytest.raises(UserError, match=r"model\.detector=d1"):
        start_from(tensors, tmp_path, "d1")


@pytest.mark.parametrize(
    ("init", "message"),
    [("imagnet", "does not exist"), ("imagenet", "init=none"), ("coco", "init=none")],
)
def test_what_cannot_be_had_is_said(init, message):
    with pytest.raises(UserError, match=message):
        initialise(Diabolo(ModelSettings("tiny"), H2O_OBJECTNESS), init)


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A folder that is served on loopback in place of effdet's release."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(published, "EFFDET_RELEASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield tmp_path
        server.shutdown()


def test_coco_weights_are_fetched_once_checked_and_named(release, monkeypatch, tensors):
    code = f"34-{hashlib.sha256(b'weights').hexdigest()[:8]}"
    monkeypatch.setitem(published.EFFDET_FILES, "d0", code)
    monkeypatch.setattr(initial, "read_torch_file", lambda path: {"state_dict": tensors})
    model, served = (
        Diabolo(ModelSettings("d0"), H2O_OBJECTNESS),
        release / f"tf_efficientdet_d0_{code}.pth",
    )
    with pytest.raises(UserError, match=r"404(.|\n)*init=imagenet"):
        initialise(model, "coco")
    served.write_bytes(b"damaged")
    with pytest.raises(UserError, match="damaged"):
        initialise(model, "coco")
    served.write_bytes(b"weights")
    assert "train2017" in initialise(model, "coco").origin
    served.unlink()
    assert published.fetch_coco("d0").read_bytes() == b"weights"
