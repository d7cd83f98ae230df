"""The wheel, installed away from the checkout. It borrows this environment's libraries."""

import json
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The `bin` folder of an environment that has the wheel."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    install = ["pip", "install", "--offline", "--no-deps", f"--python={folder}", wheel]
    subprocess.run([sys.executable, "-m", "uv", *install], check=True)
    # A folder that is added this way has its own `.pth` files ignored, and so the checkout.
    libraries = next(folder.glob("lib/*/site-packages"))
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def test_the_wheel_holds_the_packages_and_the_configs_and_no_more(wheel):
    def files(folder):
        paths = (path for path in (CHECKOUT / folder).rglob("[!.]*") if path.is_file())
        return {path.relative_to(CHECKOUT).as_posix() for path in paths if path.suffix != ".pyc"}

    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    configs = {f"diabolo_jax/{name}" for name in files("configs")}
    assert held == files("data_pipelines") | files("diabolo_jax") | configs


def test_the_installed_demo_trains_and_exports(programs, tmp_path):
    where = run(programs / "python", "-c", "import diabolo_jax as d; print(d)", cwd=tmp_path)
    assert str(programs.parent) in where.stdout
    for command in ("demo --workdir=run --config.train.steps=2", "export run tiny"):
        result = run(programs / "diabolo", *command.split(), cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "run/evaluation.json").read_text())["step"] == 2
    assert (tmp_path / "run/report.html").exists()
    assert "| Agent AP |" in (tmp_path / "tiny/README.md").read_text()


def test_the_readmes_first_command_works(programs, tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.jpg")
    command = ["predict", "pretrained", "photo.jpg", "--draw=drawn"]
    result = run(programs / "diabolo", *command, cwd=tmp_path)
    assert json.loads(result.stdout)["width"] == 64, result.stderr
    assert (tmp_path / "drawn/photo.drawn.jpg").exists()


def test_bundled_configs_load_by_name(programs, tmp_path):
    script = """
import sys
from diabolo_jax.config import load_config

print(*(load_config(name).data.dataset for name in sys.argv[1:]))
"""
    names = sorted(path.stem for path in CHECKOUT.glob("configs/*.py"))
    result = run(programs / "python", "-c", script, *names, cwd=tmp_path)
    datasets = dict(zip(names, result.stdout.split(), strict=True))
    assert (datasets["h2o_d3"], datasets["custom"]) == ("h2o", "own")
