"""A stand-in for Cloud Storage: gs://bucket is a local folder, in which nothing can be appended.

epath, Orbax's TensorStore and tf.data are each pointed at it, and no credentials are looked for.
"""

import os
import socket

import pytest
from etils.epath import backend, gpath
from orbax.checkpoint._src.path import gcs_utils

from data_pipelines import reading, tf_setup

BUCKET = "gs://bucket"


class Backend:
    def __init__(self, root):
        self.root = root

    def local(self, value):
        is_path = isinstance(value, str | os.PathLike)
        return os.fspath(value).replace(BUCKET, str(self.root)) if is_path else value

    def open(self, path, mode):
        assert "a" not in mode, f"appended to {path}"
        if "w" in mode:
            backend.os_backend.makedirs(self.local(path).rpartition("/")[0], exist_ok=True)
        return backend.os_backend.open(self.local(path), mode)

    def __getattr__(self, name):
        method = getattr(backend.os_backend, name)
        return lambda *arguments, **options: method(*map(self.local, arguments), **options)


def serve(monkeypatch, root):
    """Makes `root` the bucket."""
    fake = Backend(root)
    root.mkdir(exist_ok=True)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(tf_setup, "_UNDECIDED", False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"asked {host}"))
    monkeypatch.setattr(
        gpath._GPath,
        "_backend",
        property(lambda path: fake if path._uri_scheme else backend.os_backend),
    )
    monkeypatch.setattr(gcs_utils, "_get_bucket_info", lambda _: gcs_utils._BucketInfo())
    monkeypatch.setattr(
        gcs_utils, "get_kvstore_for_gcs", lambda path: {"driver": "file", "path": fake.local(path)}
    )
    monkeypatch.setattr(
        reading, "_files", lambda records, real=reading._files: [*map(fake.local, real(records))]
    )
