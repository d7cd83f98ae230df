from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from data_pipelines.datasets import download, drawn
from diabolo_jax.main import main
from diabolo_jax.visualization.sheet import GAP, SIDE
from tests.data_pipelines.own_labels import line, write


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    seeds = {"interactions": range(4), "plain": range(4, 7), "evaluation": range(7, 9)}
    monkeypatch.setattr(drawn, "SEEDS", seeds)
    monkeypatch.chdir(tmp_path)
    return lambda *flags: main(["prepare", "--config.data.records=records", *flags])


def test_it_ends_with_a_summary_of_each_stream_and_a_sheet(prepare, capsys):
    assert prepare("--config=demo") == 0
    *summaries, last = capsys.readouterr().out.split("\n\n")
    for summary, photos in zip(summaries, (4, 3, 2), strict=True):
        assert f": {photos} photos" in summary and "by verb: stand=" in summary
        assert "records: records/" in summary
    with Image.open(last.split()[-1]) as sheet:
        assert sheet.width > 4 * SIDE


def test_it_downloads_first_and_builds_nothing_while_data_is_absent(prepare, monkeypatch):
    downloads = []
    monkeypatch.setattr(download, "download", downloads.append)
    assert prepare("--config=vcoco_d3") == prepare("--config=vcoco_d3", "--download") == 1
    assert [settings.dataset for settings in downloads] == ["vcoco"]
    assert not Path("records").exists()


def test_the_sheet_has_the_boxes_in_their_places_and_replaces_only_a_sheet(
    prepare, tmp_path, capsys
):
    Image.new("RGB", (64, 48)).save("a.png")
    box = [16, 12, 48, 36]
    write(tmp_path, [line("a.png", [("dog", box)], []), line("b.png", split="val")])
    own = "--config=custom", "--config.data.labels=labels.jsonl"
    assert prepare(*own, "--sheet=sheet.png") == prepare(*own, "--sheet=sheet.png") == 0
    assert "Schedule: 500 steps" in capsys.readouterr().out
    with Image.open("sheet.png") as sheet:
        across = np.asarray(sheet.convert("L"))[GAP + SIDE * 24 // 64, GAP : GAP + SIDE]
    assert set(np.rint(np.flatnonzero(across > 100) * 64 / SIDE)) == {box[0], box[2]}

    photo = Path("a.png").read_bytes()
    assert prepare(*own, "--sheet=a.png", "--overwrite") == 1
    assert "overwrite the input" in capsys.readouterr().err and Path("a.png").read_bytes() == photo
    Path("other.png").write_bytes(photo)
    assert prepare(*own, "--sheet=other.png") == prepare(*own, "--sheet=sheet.gif") == 1
    assert prepare(*own, "--sheet=other.png", "--overwrite") == 0
