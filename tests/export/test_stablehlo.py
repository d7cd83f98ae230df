"""The StableHLO program, run by the example that comes with it."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import diabolo_jax
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.export.folder import export_files, write_folder
from tests.checkpoints.kept import EXPORT, SCENE, assert_as_expected, expected, scene_batch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stablehlo")
    write_folder(folder, export_files(read_checkpoint(EXPORT), stablehlo=True))
    return folder


def read_program(folder):
    return jax.export.deserialize(bytearray((folder / "model.stablehlo").read_bytes()))


def test_the_example_finds_our_triplets_without_this_package(folder, tmp_path):
    # Stored on its side, so that the example has to turn it.
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(SCENE).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    script = """
import json, runpy, sys
sys.modules.update(diabolo_jax=None, data_pipelines=None, flax=None)
sys.argv.pop(0)
found = runpy.run_path(sys.argv[0], run_name="__main__")["outputs"]
print(json.dumps({name: values.tolist() for name, values in found.items()}))
"""
    command = [sys.executable, "-c", script, folder / "example.py", "a.png"]
    *lines, found = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert_as_expected(json.loads(found))
    threshold = read_checkpoint(folder).metadata.thresholds.triplets
    assert len(lines) == (expected()["triplet_scores"] > threshold).sum()
    assert "0.83\tperson [81, 3, 116, 54]\tbeat (instr)\tsticks [55, 3, 76, 24]" in lines


def test_one_program_is_for_three_platforms_and_names_no_source_file(folder):
    program = read_program(folder)
    assert program.platforms == ("cpu", "cuda", "tpu")
    content = (folder / "model.stablehlo").read_bytes()
    for path in (Path(diabolo_jax.__file__).parent, sysconfig.get_path("purelib")):
        assert os.fsencode(path) not in content
    assert '.py"' not in program.mlir_module()
    assert read_checkpoint(folder).step == 1500


@pytest.mark.slow
def test_the_program_takes_any_batch(folder):
    images, extents = (np.repeat(values, 3, 0) for values in scene_batch())
    images[[0, 2]], extents[[0, 2]] = 0, 50
    found = read_program(folder).call(images, extents)
    assert_as_expected({name: values[1] for name, values in found.items()})
    assert found["boxes"][0].max() <= 50
