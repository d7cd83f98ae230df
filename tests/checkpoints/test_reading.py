"""Opening a model that may be damaged, or a stranger's."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.metadata import FORMAT, read_metadata, write_metadata
from diabolo_jax.checkpoints.reading import read_checkpoint
from tests.checkpoints.kept import EXPORT, WORKDIR, edited

KERNEL = "detector/backbone/stem/convolution/kernel"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(EXPORT, tmp_path / "export")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("format", FORMAT + 1, "Upgrade diabolo-jax"),
        ("format", "1", r"Expected `int`.*format"),
        ("settings.model.detector", "d9", "model.detector"),
        ("settings.data.image_size", "large", "data.image_size"),
        ("settings.data.image_size", 128 * 10**6, "data.image_size must be"),
        ("settings.data.image_size", 200, "a multiple of 128"),
        ("settings.model.embedding_size", 10**12, "model.embedding_size must be"),
        ("settings.predict.max_instances", -1, "predict.max_instances must be"),
        ("settings.model.embedding_size", 9, "head/embeddings/bias"),
        ("settings.model.detector", "d0", "model.json is damaged.*tensor"),
        ("taxonomy.classes", [], "must have classes"),
        ("thresholds.triplets", 7, "threshold"),
        ("layout", {"all": {"huge": [10**6, 10**6]}}, "the layout must hold"),
        ("layout", {"all": {"odd": [-2, -2]}}, "negative size"),
    ],
)
def test_a_wrong_description_is_named(tmp_path, key, value, message):
    with pytest.raises(UserError, match=message):
        read_checkpoint(edited(EXPORT, tmp_path / "export", {key: value})).module()


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"\xff\xfe{\0", b'{"a":' + b"[" * 10**6, b" " * (17 << 20)],
    ids=["empty", "a list", "not UTF-8", "deep", "huge"],
)
def test_what_is_no_description_is_refused(copy, content):
    (copy / "model.json").write_bytes(content)
    with pytest.raises(UserError, match=r"model\.json is damaged"):
        read_checkpoint(copy)


def test_a_description_saved_on_windows_reads_the_same(copy):
    text = (copy / "model.json").read_text()
    (copy / "model.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_metadata(copy) == read_metadata(EXPORT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(KERNEL), f"lacks the tensor '{KERNEL}'"),
        (lambda tensors: tensors.update(spare=tensors[KERNEL]), "'spare' that the model does not"),
        (lambda tensors: tensors.update({KERNEL: tensors[KERNEL][1:]}), r"is \(2, 3, 3, 16\), not"),
        (lambda tensors: tensors.update({KERNEL: tensors[KERNEL].view(np.int32)}), "I32, not F32"),
        (lambda tensors: tensors.update({KERNEL: tensors[KERNEL] * np.nan}), "not finite"),
    ],
)
def test_a_wrong_tensor_is_named(copy, change, message):
    tensors = load_file(copy / "model.safetensors")
    change(tensors)
    save_file(tensors, copy / "model.safetensors")
    with pytest.raises(UserError, match=message):
        read_checkpoint(copy)


def test_weights_that_are_cut_short_or_absent(copy):
    path = copy / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        read_checkpoint(copy)
    path.unlink()
    with pytest.raises(UserError, match=r"model\.safetensors is missing"):
        read_checkpoint(copy)


def test_nothing_in_a_model_is_run(copy, tmp_path):
    marker = tmp_path / "ran"

    class Touch:
        def __reduce__(self):
            return marker.touch, ()

    (copy / "model.stablehlo").write_bytes(pickle.dumps(Touch()))
    (copy / "example.py").write_text(f"open({str(marker)!r}, 'w')")
    assert read_checkpoint(copy).step == 1500
    (copy / "model.safetensors").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(UserError, match="damaged"):
        read_checkpoint(copy)
    assert not marker.exists()


def test_an_export_does_not_choose_where_records_go(tmp_path):
    folder = edited(EXPORT, tmp_path / "export", {"settings.data.records": str(tmp_path)})
    assert read_checkpoint(folder).metadata.settings.data.records == ""


def test_what_is_no_model(tmp_path):
    with pytest.raises(UserError, match="holds no model"):
        read_checkpoint(tmp_path / "absent")
    with pytest.raises(UserError, match="holds no model"):
        read_checkpoint(EXPORT / "model.safetensors")
    with pytest.raises(UserError, match="Cannot open ftp://"):
        read_checkpoint("ftp://localhost/model")


def test_training_neither_overwrites_an_export_nor_writes_what_would_not_open(copy, tmp_path):
    metadata = read_metadata(WORKDIR)
    with pytest.raises(UserError, match="holds an export"):
        write_metadata(copy, metadata)
    assert read_metadata(copy) == read_metadata(EXPORT)
    predict = replace(metadata.settings.predict, max_instances=5000)
    metadata = replace(metadata, settings=replace(metadata.settings, predict=predict))
    with pytest.raises(UserError, match=r"predict\.max_instances must be from 1 to 1000"):
        write_metadata(tmp_path, metadata)
