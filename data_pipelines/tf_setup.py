"""TensorFlow and TFDS, set up only to feed data: quiet, on the CPU, and off the network.

Every other module takes `tf` and `tfds` from here.
"""

import os
from unittest import mock

_UNDECIDED = "NO_GCE_CHECK" not in os.environ
os.environ.setdefault("NO_GCE_CHECK", "true")
# Or else each record that is read from a bucket brings the 64 MB that follow it.
os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "0")

# Read while TensorFlow loads. JAX obeys the same log level, so it is put back afterwards.
with mock.patch.dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0"):
    import tensorflow as tf
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))

# TFDS has no public switch for looking datasets up in its own bucket.
gcs_utils._is_gcs_disabled = True


def allow_cloud_credentials() -> None:
    """For a user who names a bucket: a cloud VM gets its credentials from the metadata server."""
    if _UNDECIDED:
        os.environ["NO_GCE_CHECK"] = "false"


__all__ = ["allow_cloud_credentials", "tf", "tfds"]
