import os
import pickle
import zipfile
from pathlib import Path

import pytest

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.torch_file import read_torch_file

WRITTEN_BY_TORCH = Path(__file__).parents[1] / "parity"


@pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])
def test_both_formats_are_read_with_their_offsets_and_strides(name):
    tensors = read_torch_file(WRITTEN_BY_TORCH / name)
    assert {key: value.tolist() for key, value in tensors.items()} == {
        "a": [[1, 4], [2, 5]],
        "b": 7,
    }


@pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes((WRITTEN_BY_TORCH / name).read_bytes()[:-4])
    with pytest.raises(UserError, match=name):
        read_torch_file(tmp_path / name)


@pytest.mark.parametrize("zipped", [False, True])
def test_reading_runs_no_code(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "weights.pth"
    path.write_bytes(content := pickle.dumps(MakesFolder()))
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("weights/data.pkl", content)
    with pytest.raises(UserError, match="mkdir, which is no tensor"):
        read_torch_file(path)
    assert not (tmp_path / "ran").exists()
