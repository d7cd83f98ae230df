import hashlib
import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from data_pipelines.datasets import coco, vcoco
from data_pipelines.datasets import download as module
from data_pipelines.datasets.download import download
from data_pipelines.datasets.releases import Remote
from data_pipelines.errors import UserError
from tests.data_pipelines.releases import Root, entity, ids_of, write

PHOTOS = "train2017.zip"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        whole = self.server.files[name]
        status, length, body = self.server.faults.pop(name, lambda b: (200, len(b), b))(whole)
        self.send_response(status)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def zipped(folder, pattern):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.glob(pattern)):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Small stand-ins for the files that the real hosts serve, by their real names."""
    folder = Root(tmp_path_factory.mktemp("published")).coco(2014).coco(2017).vcoco().path
    files = {path.name: path.read_bytes() for path in folder.rglob("vcoco_*")}
    for year in (2014, 2017):
        write(folder / f"coco/annotations/captions_val{year}.json", {})
        files[f"annotations_trainval{year}.zip"] = zipped(folder / "coco", f"ann*/*{year}.json")
        for part in (f"train{year}", f"val{year}"):
            files[f"{part}.zip"] = zipped(folder / "coco", f"{part}/*")
    return files


@pytest.fixture(autouse=True)
def server(published, monkeypatch):
    """Every address is turned to this server, on loopback."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.faults = published, [], {}
        tables = coco.RELEASE.remotes, vcoco.RELEASE.remotes
        for table, path, remote in [(each, *item) for each in tables for item in each.items()]:
            name = remote.url.rpartition("/")[2]
            digest = remote.sha256 and hashlib.sha256(published[name]).hexdigest()
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(table, path, Remote(url, len(published[name]), digest))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "my data")


def assert_whole(root):
    streams = ("interactions", "plain", "evaluation")
    assert [ids_of(root.read(stream)) for stream in streams] == [[1, 2], [5, 6, 7], [3, 4]]
    assert not [*root.path.rglob(module.STAGING), *root.path.rglob("captions*")]


def test_everything_is_fetched_once(root, server):
    download(root.settings())
    download(root.settings())
    assert_whole(root)
    assert len(server.requests) == len(set(server.requests)) == 7
    sizes = [len(server.files[name]) for name in server.requests]
    assert sizes == sorted(sizes)


def test_only_what_the_settings_need_is_fetched(root, server):
    download(root.settings(dataset="drawn"))
    assert not root.path.exists()
    download(root.settings(eval_split="val", batch_coco=0))
    assert not {"val2017.zip", "vcoco_test.json", "vcoco_test.ids"} & set(server.requests)
    assert ids_of(root.read("evaluation", eval_split="val")) == [2]


def test_a_release_is_completed_and_nothing_overwritten(root, server):
    root.coco(2014, nested=True).vcoco()
    (root.path / "coco/annotations/instances_val2014.json").unlink()
    shutil.rmtree(root.path / "coco/images/val2014")
    (root.path / "coco/val2014").mkdir()
    edited = root.path / "coco/annotations/instances_train2014.json"
    text = edited.read_text() + "\n\n"
    edited.write_text(text)
    download(root.settings())
    assert sorted(server.requests) == ["annotations_trainval2014.zip", "val2014.zip"]
    assert edited.read_text() == text
    assert_whole(root)


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        (PHOTOS, lambda body: (200, len(body), body[:100]), "Connection broken"),
        (PHOTOS, lambda body: (200, len(body), body[::-1]), "SHA-256"),
        (PHOTOS, lambda body: (404, 0, b""), "404"),
        ("vcoco_test.json", lambda body: (200, 6, b"<html>"), "6 bytes arrived"),
    ],
)
def test_a_failed_fetch_leaves_nothing_and_is_made_again(root, server, name, fault, message):
    server.faults[name] = fault
    with pytest.raises(UserError, match=f"{name}: .*{message}.*again"):
        download(root.settings())
    assert not list(root.path.rglob(name)) + list(root.path.rglob("train2017*"))
    download(root.settings())
    assert_whole(root)
    assert len(server.requests) == 8


def test_half_an_archive_is_never_taken_for_the_whole(root, server, monkeypatch):
    def interrupted(members, desc, **_):
        yield members[0]
        if PHOTOS in desc:
            raise KeyboardInterrupt
        yield from members[1:]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "tqdm", interrupted)
        download(root.settings())
    with pytest.raises(UserError, match="COCO lacks train2017"):
        root.find("plain")
    download(root.settings())
    assert_whole(root)
    assert server.requests.count(PHOTOS) == 1


def test_what_a_killed_process_left_is_not_trusted(root):
    write(root.path / "coco" / module.STAGING / "train2017.partial", "half")
    write(root.path / "coco" / module.STAGING / "val2017.unpacked/val2017/stale.jpg", "half")
    download(root.settings())
    assert_whole(root)
    assert not list(root.path.rglob("stale.jpg"))


def test_a_full_disk_is_found_before_fetching(root, server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(UserError, match=r"are free.*data\.root"):
        download(root.settings())
    assert not server.requests


def test_h2o_is_asked_for_before_anything_is_fetched(root, server):
    with pytest.raises(UserError, match=r"kalisteo\.cea\.fr.*my data/h2o"):
        download(root.settings(dataset="h2o"))
    assert not server.requests
    for split in ("trainval", "test"):
        root.h2o(split, {"HO0000000005": [entity("1", "person")]})
    download(root.settings(dataset="h2o"))
    assert ids_of(root.read("plain", dataset="h2o")) == [6, 7]
    assert len(server.requests) == 4


@pytest.mark.parametrize("batch_coco", [0, 24])
def test_the_coco_photos_that_h2o_lacks_are_asked_for_and_fetched(root, server, batch_coco):
    for split, id in {"trainval": "HO0000000005", "test": "HO0000000008"}.items():
        root.h2o(split, {id: [entity("1", "person")]}, photos=[])
    with pytest.raises(UserError, match=r"COCO lacks train2017, val2017\. Add --download"):
        root.find("evaluation", dataset="h2o", batch_coco=batch_coco)
    download(root.settings(dataset="h2o", batch_coco=batch_coco))
    assert ids_of(root.read("evaluation", dataset="h2o")) == ["HO0000000008"]
    assert batch_coco or server.requests == ["val2017.zip", "train2017.zip"]


def test_a_listed_photo_without_labels_is_no_reason_to_fetch_coco(root, server):
    for split in ("trainval", "test"):
        labels = {"HO0000000005": [entity("1", "person")], "HO0000000008": None}
        root.h2o(split, labels, photos=["HO0000000005"])
    download(root.settings(dataset="h2o", batch_coco=0))
    assert not server.requests
