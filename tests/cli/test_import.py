"""`--import`: a model with the user's own parts opens once their code has run."""

import sys
from pathlib import Path

import pytest

from diabolo_jax.main import main
from diabolo_jax.registry import HEADS
from tests.checkpoints.kept import EXPORT, edited

CODE = """
from diabolo_jax.registry import HEADS

@HEADS.register("mine")
class Mine(HEADS["embedding"]):
    pass
"""


@pytest.fixture
def diabolo(tmp_path, monkeypatch, capsys):
    """Runs a command line beside a model and its code. Returns the message, if it was refused."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(HEADS, "_added", {})
    edited(EXPORT, Path("model"), {"settings.model.pairing": "mine"})
    Path("my_head.py").write_text(CODE)

    def run(line):
        status, said = main(line.split()), capsys.readouterr().err
        assert status == bool(said)
        return said

    yield run
    sys.modules.pop("my_head", None)


@pytest.mark.parametrize("name", ["my_head.py", "my_head"])
def test_a_model_opens_only_once_its_head_is_imported(diabolo, name):
    assert "--import=FILE" in diabolo("export model out")
    assert not diabolo(f"export model out --import={name} --import=json")
    assert "| Pairing | mine |" in Path("out/README.md").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("demo --import=absent.py", "No such file"),
        ("prepare --config=demo --import=absent", "No module named 'absent'"),
        ("--config=demo --import=broken.py", "ZeroDivisionError"),
        ("evaluate model --import=broken", "ZeroDivisionError"),
        ("predict model a.png --import=model/README.md", "SyntaxError"),
        ("compare model model --import=./model", "ImportError"),
        ("score a.json --import=", "Empty module name"),
    ],
)
def test_a_failure_is_one_message_on_every_command(diabolo, line, cause):
    Path("broken.py").write_text("1 / 0")
    said = diabolo(line)
    assert said.startswith(f"diabolo: {line.split()[-1]} failed") and cause in said


@pytest.mark.parametrize(
    "line",
    [
        "evaluate model --import=my_head.py --json=link.json",
        "evaluate model --import=my_head --json=link.json",
        "export model out --import=out/example.py",
    ],
)
def test_the_code_is_never_overwritten(diabolo, line):
    edited(EXPORT, Path("out"), {})
    Path("out/model.stablehlo").touch()
    Path("out/example.py").write_text(CODE)
    Path("link.json").hardlink_to("my_head.py")
    assert "would overwrite the input" in diabolo(f"{line} --overwrite")
