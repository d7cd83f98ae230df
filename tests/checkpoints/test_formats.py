"""A model of every format that was ever written still opens, and finds what it found then."""

import json
import shutil

import pytest

from diabolo_jax.checkpoints.history import read_history
from diabolo_jax.checkpoints.metadata import FORMAT, read_metadata
from diabolo_jax.inference.predictor import Predictor
from diabolo_jax.main import main
from tests.checkpoints.kept import FORMATS, assert_as_expected, scene_batch

STORED = [
    (f"{version}", kind) for version in range(1, FORMAT + 1) for kind in ("workdir", "export")
]


@pytest.mark.parametrize(("version", "kind"), [*STORED, ("1-learned", "export")])
def test_a_stored_model_finds_what_it_found(version, kind):
    predictor = Predictor.load(FORMATS / version / kind)
    assert str(predictor.metadata.format) == version.partition("-")[0]
    instances, triplets = predictor(*scene_batch())
    found = triplets._asdict() | instances._asdict() | {"triplet_scores": triplets.scores}
    assert_as_expected({name: values[0] for name, values in found.items()}, version)


@pytest.mark.slow
def test_a_run_that_0_1_0_left_half_done_goes_on_as_it_would_have_there(tmp_path):
    """It stopped at step 3. `losses.json` has that release's own first six."""
    resumed = shutil.copytree(FORMATS / "1-half-done", tmp_path / "resumed")
    wanted = list(json.loads((resumed / "losses.json").read_text()).values())
    keys = "log_every=1", "optimiser=sgd", "schedule=step", "steps=6"
    flags = ["--config.model.pairing=embedding", *(f"--config.train.{key}" for key in keys)]
    runs = (resumed, 3, []), (tmp_path / "afresh", 0, ["--config.data.overlap=0"])
    for workdir, first, scenes in runs:
        assert main(["--config=demo", f"--workdir={workdir}", *flags, *scenes]) == 0
        losses = [line["loss"] for line in read_history(workdir)]
        assert losses == pytest.approx(wanted[first:], abs=1e-4)
        assert read_metadata(workdir).format == FORMAT
