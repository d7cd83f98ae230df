from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diabolo_jax.config import read_settings
from diabolo_jax.registry import HEADS
from diabolo_jax.training.microbatches import check_batch
from launch.train import changes, main

PAPER = read_settings("h2o_d3", {})


def test_a_batch_that_divides_is_left_as_the_config_has_it():
    assert changes(PAPER, 16, None) == changes(PAPER, 8, 6) == {}


def test_four_times_the_batch_has_four_times_the_rate_and_a_quarter_of_the_steps():
    assert changes(PAPER, 32, 6) == {
        "data.batch_interactions": 96,
        "data.batch_coco": 96,
        "train.learning_rate": 0.064,
        "train.steps": 3750,
        "train.drop_step": 2500,
        "train.warmup_steps": 500,
    }


def test_adamw_follows_the_square_root_and_an_open_length_stays_open():
    settings = read_settings("custom", {"data.labels": "labels.jsonl", "data.eval_split": "val"})
    changed = changes(settings, 4, settings.data.batch_interactions)
    assert changed["train.learning_rate"] == 2 * settings.train.learning_rate
    assert "train.steps" not in changed


@given(st.integers(1, 256), st.integers(1, 4), st.none() | st.integers(2, 8))
def test_any_devices_get_a_batch_that_divides_and_see_as_many_images(devices, microbatches, each):
    keys = {"train.accumulate": str(microbatches)}
    changed = changes(read_settings("h2o_d3", keys), devices, each and each * microbatches)
    settings = read_settings("h2o_d3", keys | {key: str(value) for key, value in changed.items()})
    check_batch(settings, SimpleNamespace(size=devices))
    batch = settings.data.batch_interactions + settings.data.batch_coco
    assert abs(settings.data.batch_interactions - settings.data.batch_coco) <= 1
    assert settings.train.steps * batch == pytest.approx(15_000 * 48, abs=batch)


def test_imported_code_runs_before_the_config_is_read(tmp_path, monkeypatch, capsys):
    code = tmp_path / "mine.py"
    code.write_text("from diabolo_jax.registry import HEADS\nHEADS.register('mine')(object)")
    flags = ["--config=demo", f"--import={code}", "--config.model.pairing=mine"]
    monkeypatch.setattr(HEADS, "_added", {})
    monkeypatch.setattr("sys.argv", ["train.py", "--devices=1", "--print", *flags])
    main()
    assert capsys.readouterr().out.split() == ["diabolo", "train", *flags]
