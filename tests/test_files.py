import os
import subprocess
import sys
from pathlib import Path

import pytest

from data_pipelines.errors import UserError
from diabolo_jax.files import GrowingFile, only_new, replacing
from tests.disks import failing, room_for


@pytest.fixture(params=["unnamed files", "named files", "no links"])
def any_filesystem(request, monkeypatch):
    if request.param != "unnamed files":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    if request.param == "no links":
        monkeypatch.setattr(os, "link", failing("EPERM"))


def test_an_interrupted_write_keeps_the_earlier_file(tmp_path, any_filesystem):
    path = tmp_path / "scores.json"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"later")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_TMPFILE")
def test_a_killed_write_leaves_no_part(tmp_path):
    script = """
import os, pathlib, sys
from diabolo_jax.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(bytes(1 << 20))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "new/a"]).returncode == -9
    assert not list(tmp_path.iterdir())


def test_a_link_is_as_safe_as_its_file_which_keeps_its_mode(tmp_path, any_filesystem):
    link, path = tmp_path / "link", tmp_path / ("n" * 255)
    link.symlink_to(path)
    path.write_bytes(b"earlier")
    path.chmod(0o600)
    with pytest.raises(UserError, match="link: File too"), room_for(9), replacing(link) as file:
        file.write(bytes(10))
    assert path.read_bytes() == b"earlier"
    with replacing(link) as file:
        file.write(b"later")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"later", 0o600)
    assert {*tmp_path.iterdir()} == {link, path} and link.is_symlink()


def test_of_two_writers_of_a_new_file_the_first_to_finish_keeps_it(tmp_path, any_filesystem):
    path = tmp_path / "scores.json"
    with pytest.raises(UserError, match="meanwhile"), only_new(path), replacing(path) as slow:
        slow.write(b"slow")
        with replacing(path) as quick:
            quick.write(b"quick")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"quick"]


def test_a_descriptor_is_added_to_even_if_it_leads_to_a_file(tmp_path):
    (log := tmp_path / "log").write_bytes(b"earlier ")
    with log.open("ab") as opened, replacing(Path(f"/dev/fd/{opened.fileno()}")) as file:
        file.write(b"later")
    assert log.read_bytes() == b"earlier later"


def test_a_growing_file_keeps_no_half_line(tmp_path):
    lines = GrowingFile(tmp_path / "lines", b"first\n")
    with pytest.raises(UserError, match="lines: File too large"), room_for(9):
        lines.write(b"second\n")
    assert (tmp_path / "lines").read_bytes() == b"first\n"


@pytest.mark.parametrize("name", [".", "file/scores.json"])
def test_an_impossible_path_is_named(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write"), replacing(tmp_path / name):
        pass


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_log_on_a_full_disk_says_so(tmp_path):
    (tmp_path / "log").symlink_to("/dev/full")
    with pytest.raises(UserError, match=r"log: No space left on device\. Make room"):
        GrowingFile(tmp_path / "log").write(b"a line")
