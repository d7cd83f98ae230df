"""The model that ships, as far as that needs no download."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from PIL import Image

from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.pretrained import DETR, SIGLIP
from diabolo_jax.checkpoints.reading import PRETRAINED, locate, read_checkpoint
from diabolo_jax.main import main
from tests.checkpoints.kept import EXPORT


def test_it_is_small_and_has_a_threshold_for_each_of_vcocos_verbs():
    metadata = read_checkpoint("pretrained").metadata
    assert sum(file.stat().st_size for file in PRETRAINED.iterdir()) < 10e6
    assert list(metadata.thresholds.by_verb) == [verb.name for verb in VCOCO.verbs]


def test_its_export_names_the_frozen_parts_and_holds_the_head_alone(tmp_path):
    assert main(["export", "pretrained", str(tmp_path)]) == 0
    exported = read_checkpoint(tmp_path)
    assert exported.metadata.pretrained == {"detector": DETR.address, "features": SIGLIP.address}
    assert {name.split("/")[0] for name in exported.weights} == {"head"}


def test_a_head_on_other_networks_is_refused(tmp_path):
    file = shutil.copytree(PRETRAINED, tmp_path / "other") / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"pretrained": {"detector": "x"}}))
    with pytest.raises(UserError, match="networks that this version lacks"):
        read_checkpoint(file.parent)


def test_only_a_model_of_that_name_takes_its_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pretrained").mkdir()
    assert locate("pretrained") == PRETRAINED
    shutil.copytree(EXPORT, "pretrained", dirs_exist_ok=True)
    assert locate("pretrained").resolve() == tmp_path / "pretrained"


def test_without_a_network_it_says_what_it_lacks_and_does_not_retry(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.jpg")
    command = [
        sys.executable,
        "-m",
        "diabolo_jax.main",
        "predict",
        "pretrained",
        tmp_path / "a.jpg",
    ]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "*"}
        offline = os.environ | hub | {"HF_HUB_CACHE": str(tmp_path / "empty")}
        done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert "Retry" not in done.stderr
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{SIGLIP.address} (1.5 GB)" in done.stderr and "cannot be reached" in done.stderr
