"""`diabolo export`: what the folder holds, and that nothing is lost or leaked."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.checkpoints.metadata import read_metadata
from diabolo_jax.checkpoints.privacy import for_publishing
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.cli import export as command
from diabolo_jax.cli.flags import build_parser
from diabolo_jax.export.folder import write_folder
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of
from tests.checkpoints.kept import WORKDIR, edited
from tests.disks import room_for

FILES = {"README.md", "model.json", "model.safetensors"}


def export(model, folder, *flags):
    command.run(build_parser().parse_args(["export", str(model), str(folder), *flags]))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_export_is_its_checkpoint(tmp_path):
    folder = export(WORKDIR, tmp_path / "new" / "café 1")
    assert contents(folder).keys() == FILES
    trained, exported = read_checkpoint(WORKDIR), read_checkpoint(folder)
    np.testing.assert_equal(load_file(folder / "model.safetensors"), weights_of(trained.module()))
    np.testing.assert_equal(weights_of(exported.module()), weights_of(trained.module()))
    assert exported.step == trained.step
    public = replace(trained.metadata, fingerprints={}, learned=None, exported_step=1500)
    assert exported.metadata == public
    assert contents(export(folder, tmp_path / "again")) == contents(folder)


def test_no_path_is_published(tmp_path):
    earlier = edited(WORKDIR, tmp_path / "secret, run", {"origin": "effdet weights: secret.pth"})
    saved = read_checkpoint(WORKDIR)
    fresh = Diabolo(saved.metadata.settings.model, saved.metadata.taxonomy)
    keys = ("root", "records", "labels", "photos", "taxonomy")
    changes = {f"settings.data.{key}": f"/home/secret/{key}" for key in keys}
    changes |= {"settings.init": str(earlier), "origin": initialise(fresh, str(earlier)).origin}
    folder = export(edited(WORKDIR, tmp_path / "secret", changes), tmp_path / "export")
    assert not [name for name, content in contents(folder).items() if b"secret" in content]
    assert json.loads((folder / "model.json").read_text())["origin"] == (
        "an earlier model, trained for 1500 steps on drawn with test held out, "
        "itself from a file of effdet weights"
    )


@pytest.mark.parametrize(
    "origin",
    [
        "imagenet: timm/tf_efficientnet_b0.ns_jft_in1k",
        "hf://owner/name@v1, trained for 9 steps on h2o with val held out, itself from "
        "coco: tf_efficientdet_d0_34-f153e0cf.pth, trained on train2017, which holds test photos",
    ],
)
def test_a_public_origin_is_kept(origin):
    assert for_publishing(replace(read_metadata(WORKDIR), origin=origin), 1).origin == origin


def test_only_a_new_or_empty_folder_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = contents(export(WORKDIR, Path()))
    assert before.keys() == FILES
    for taken in (tmp_path, tmp_path / "README.md"):
        with pytest.raises(UserError, match=r"add --overwrite|is not an empty folder"):
            export(WORKDIR, taken)
        with pytest.raises(UserError, match="Cannot write"):  # As if it had appeared meanwhile.
            write_folder(taken, {"README.md": b"another"})
    assert contents(tmp_path) == before


def test_overwriting_replaces_an_earlier_exports_files_and_no_others(tmp_path):
    fresh = contents(folder := export(WORKDIR, tmp_path / "export"))
    for name in ("README.md", "model.stablehlo", "example.py", "LICENSE"):
        (folder / name).write_bytes(b"earlier")
    before = contents(folder)
    with pytest.raises(UserError, match="Cannot write"), room_for(1000):
        write_folder(folder, {"README.md": b"later", "model.json": bytes(2000)}, replace=True)
    with pytest.raises(UserError, match="would overwrite the input"):
        export(folder, folder, "--overwrite")
    with pytest.raises(UserError, match="not an empty folder or an export"):
        export(folder, edited(WORKDIR, tmp_path / "run", {}), "--overwrite")
    assert contents(folder) == before
    assert contents(export(WORKDIR, folder, "--overwrite")) == fresh | {"LICENSE": b"earlier"}


@pytest.mark.parametrize("name", ["", "new"])
def test_a_full_disk_leaves_nothing(tmp_path, name):
    with pytest.raises(UserError, match="Make room"), room_for(1000):
        write_folder(tmp_path / name, {"README.md": b"short", "model.json": bytes(2000)})
    assert not list(tmp_path.iterdir())
