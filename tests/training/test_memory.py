import json
import re
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import jax
import pytest
from PIL import Image

from data_pipelines.errors import UserError
from diabolo_jax.config import read_settings
from diabolo_jax.devices import data_mesh
from diabolo_jax.main import main
from diabolo_jax.training import targets
from diabolo_jax.training.memory import (
    GB,
    Need,
    blank_model,
    check_fits,
    check_need,
    trace_step,
    tried_cure,
)

PAPER = read_settings("h2o_d3", {})


@pytest.mark.parametrize(
    ("devices", "accumulate", "remat", "scratch", "cure"),
    [
        (1, 1, False, 100, r"add \S+accumulate=8\. .* try \S+remat=True \S+accumulate=4\.$"),
        (1, 4, True, 25, r"add \S+accumulate=8\.$"),
        (8, 1, False, 60, r"add \S+accumulate=6\. .*accumulate=2\.$"),
        (8, 1, False, 150, r"try \S+remat=True \S+accumulate=6\. Or else lower data.image_size"),
        (48, 1, True, 20, r"will not do: lower data.image_size"),
    ],
)
def test_a_step_that_does_not_fit_is_told_what_would(devices, accumulate, remat, scratch, cure):
    settings = replace(PAPER, train=replace(PAPER.train, accumulate=accumulate, remat=remat))
    with pytest.raises(UserError, match=cure):
        check_need(Need(GB, scratch * GB), 18 * GB, settings, SimpleNamespace(size=devices))


def test_a_real_run_is_checked_against_this_machines_memory():
    def compiled(scratch):
        names = ("argument", "output", "alias", "generated_code")
        sizes = {f"{name}_size_in_bytes": 1000 for name in names}
        analysis = SimpleNamespace(temp_size_in_bytes=scratch, **sizes)
        return SimpleNamespace(memory_analysis=lambda: analysis)

    check_fits(compiled(GB), PAPER, data_mesh())
    with pytest.raises(UserError, match=r"needs 1000000\.00 GB"):
        check_fits(compiled(10**6 * GB), PAPER, data_mesh())


@pytest.mark.parametrize(
    ("config", "classes", "verbs"), [("h2o_d3_objectness", 81, 51), ("coco_d3", 80, 0)]
)
def test_the_config_alone_gives_the_model(config, classes, verbs):
    keys = {"model.detector": "tiny", "data.root": "nowhere"}
    taxonomy = blank_model(read_settings(config, keys)).taxonomy
    assert (len(taxonomy.classes), len(taxonomy.verbs)) == (classes, verbs)


def test_own_labels_give_the_model_and_may_leave_the_length_open(tmp_path):
    instances = [{"box": [1, 1, 9, 9], "label": name} for name in ("keeper", "goat")]
    line = {"instances": instances, "interactions": [{"subject": 0, "verb": "feed", "target": 1}]}
    with (tmp_path / "labels.jsonl").open("w") as labels:
        for split in ("train", "val"):
            Image.new("RGB", (16, 16), "red" if split == "val" else "blue").save(
                tmp_path / f"{split}.png"
            )
            print(json.dumps(line | {"image": f"{split}.png", "split": split}), file=labels)
    keys = {"data.labels": labels.name, "model.detector": "tiny", "train.freeze": "True"}
    settings = read_settings("custom", keys)
    model = blank_model(settings)
    assert [verb.name for verb in model.taxonomy.verbs] == ["feed"]
    assert settings.train.steps == 0
    trace_step(model, settings, data_mesh())


@pytest.mark.parametrize(
    ("remat_share", "tried", "cure"),
    [
        (0.2, [4, 2], r"fits with \S+remat=True \S+accumulate=2\.$"),
        (0.9, [4, 6], r"fits with \S+remat=True \S+accumulate=6\.$"),
        (9, [4, 24], "will not do"),
    ],
)
def test_an_accelerators_cure_is_the_fewest_microbatches_measured_to_fit(remat_share, tried, cure):
    measured = []

    def measure(settings):
        measured.append(settings.train.accumulate)
        return Need(GB, 100 * GB * remat_share / settings.train.accumulate)

    found = tried_cure(Need(GB, 100 * GB), 18 * GB, PAPER, SimpleNamespace(size=1), measure)
    assert re.search(cure, found) and measured == tried


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target=h100:8"], "Add --dry-run"),
        (["--dry-run", "--target=h900"], "h100, a100"),
        (["--dry-run", "--target=h100:0"], "such as h100:8"),
        (["--dry-run", "--target=h100:"], "such as h100:8"),
        (["--dry-run", "--target=v5e:6"], "power of two"),
        (["--dry-run", "--target=L4"], f'pip install "jax[cuda12]=={jax.__version__}"'),
        (["--dry-run", "--target=v6e:8"], f'pip install "jax[tpu]=={jax.__version__}"'),
    ],
)
def test_a_target_that_cannot_be_compiled_for_says_why(monkeypatch, capsys, flags, message):
    monkeypatch.setattr(targets, "get_topology_desc", Mock(side_effect=NotImplementedError))
    monkeypatch.setattr(targets, "find_spec", lambda _: None)
    monkeypatch.setattr(targets.jax.config, "update", Mock())
    assert main(["train", "--config=demo", *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_dry_run_needs_no_data_and_its_advice_fits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["train", "--config=vcoco_d1_frozen", "--dry-run", "--memory=1"]
    command += ["--config.model.detector=tiny"]
    assert main(command) == 1
    (advice,) = re.findall(r"add (\S+)\.", capsys.readouterr().err)
    assert main([*command, advice]) == 0
    assert re.search(r"needs 0\.\d+ GB.*fits in the 0\.75 GB", capsys.readouterr().out, re.S)
    assert not list(tmp_path.iterdir())
