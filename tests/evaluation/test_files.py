import pytest

from data_pipelines.errors import UserError
from diabolo_jax.evaluation.files import replacing


def test_an_interrupted_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "scores.json"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"later")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with replacing(tmp_path / "link") as file:
        file.write(b"scores")
    assert (tmp_path / "file").read_bytes() == b"scores"


@pytest.mark.parametrize("name", [".", "file/scores.json"])
def test_an_impossible_path_is_named(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write"), replacing(tmp_path / name):
        pass
