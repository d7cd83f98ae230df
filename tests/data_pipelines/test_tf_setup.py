import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from data_pipelines.tf_setup import tf, tfds

ROOT = Path(__file__).parents[2]

TRAIN_AND_LEAVE = """
import sys
sys.modules.update(jax=None, diabolo_jax=None)
from data_pipelines.datasets import drawn
from data_pipelines import records
from data_pipelines.settings import DataSettings
drawn.SEEDS["interactions"] = range(5)
settings = DataSettings("drawn", records=sys.argv[1], image_size=32, batch_coco=0)
prepared = {"interactions": records.prepare(settings, "interactions")}
print(prepared["interactions"].summary.photos, "tensorflow" in sys.modules)
if sys.argv[2] == "train":
    from data_pipelines import pipeline
    batches = pipeline.training_batches(prepared, settings, seed=0)
    next(batches)
"""


def test_no_jax_no_noise_no_hang_and_no_tensorflow_for_finished_records(tmp_path):
    for action, printed in (("train", "5 True\n"), ("look", "5 False\n")):
        command = [sys.executable, "-c", TRAIN_AND_LEAVE, tmp_path, action]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stdout, done.stderr) == (0, printed, "")


def test_tensorflow_is_shown_no_accelerator(monkeypatch):
    """Runs the set-up again, on a TensorFlow that claims to have a GPU."""
    from tensorflow.python.eager.context import context

    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    devices = [*tf.config.list_physical_devices(), gpu]
    monkeypatch.setattr(context(), "_context_handle", None)
    monkeypatch.setattr(context(), "_physical_devices", devices)
    monkeypatch.setattr(context(), "_visible_device_list", devices)
    assert gpu in tf.config.get_visible_devices()
    runpy.run_path(ROOT / "data_pipelines" / "tf_setup.py")
    assert {device.device_type for device in tf.config.get_visible_devices()} == {"CPU"}


def test_tfds_never_looks_in_its_bucket(monkeypatch):
    lookups = tfds.core.utils.gcs_utils
    monkeypatch.setattr(lookups, "exists", lambda path: pytest.fail(f"looked for {path}"))
    monkeypatch.setattr(lookups, "_is_gcs_disabled", False)
    runpy.run_path(ROOT / "data_pipelines" / "tf_setup.py")
    assert not lookups.is_dataset_on_gcs("scenes")
    assert lookups.gcs_dataset_info_files("scenes") is None


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it may need a plug-in")
def test_tensorflow_can_open_buckets_as_it_is_installed():
    assert "gs" in tf.io.gfile.get_registered_schemes()
