"""`train` and `evaluate`, through the command line, on synthetic scenes that `tiny` overfits."""

import dataclasses
import errno
import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from data_pipelines import pipeline, records
from data_pipelines.datasets import drawn
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.checkpoints.manager import Checkpoints
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.checkpoints.reading import read_checkpoint
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.inference.evaluator import Evaluator
from diabolo_jax.main import main
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Thresholds
from diabolo_jax.training import lock
from diabolo_jax.training.folder import restore
from diabolo_jax.training.step import initial_state
from tests import bucket
from tests.training.cluster.processes import ended, started, wait_for

SEEDS = {"interactions": range(7), "plain": range(7, 9), "evaluation": range(7)}
STEPS = 240
KEYS = {
    "data.batch_interactions": 7,
    "data.batch_coco": 1,
    "data.overlap": 0,  # Or the scenes that are scored would not be those that were learned.
    "train.schedule": "step",
    "train.drop_step": 200,
    "train.log_every": 1,
    "train.checkpoint_every": 100,
}
FLAGS = [f"--config.{key}={value}" for key, value in KEYS.items()]
PROGRAM = (
    "import sys; from data_pipelines.datasets import drawn; from diabolo_jax.main import main;"
    f"drawn.SEEDS = {SEEDS}; sys.exit(main())"
)


@pytest.fixture(scope="module", autouse=True)
def few_scenes_compiled_once(tmp_path_factory):
    compiled = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_compilation_cache_dir", compiled)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", compiled)
        patch.setattr(drawn, "SEEDS", SEEDS)
        patch.setattr(drawn, "VAL_OFFSET", 0)
        yield


def command(workdir, steps, *flags):
    return [
        "--config=demo",
        f"--workdir={workdir}",
        f"--config.train.steps={steps}",
        *FLAGS,
        *flags,
    ]


def losses(workdir):
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [(line["step"], line["loss"]) for line in lines]


def headlines(scores):
    means = [scores[name]["mean"] for name in ("agent", "role1", "role2")]
    return scores["photos"], *means, scores["detection"]["map"]


def last_evaluation(workdir):
    return json.loads((workdir / "evaluation.json").read_text())


def evaluate(workdir, output, *flags):
    assert (
        main(["evaluate", str(workdir), f"--json={output}", f"--report={output}.html", *flags]) == 0
    )
    return json.loads(output.read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "a run"
    assert main(command(workdir, STEPS)) == 0
    return workdir


@pytest.fixture
def stopped(trained, tmp_path):
    """The run as it would be if it were killed between its second checkpoint and its last."""
    workdir = shutil.copytree(trained, tmp_path / "stopped")
    shutil.rmtree(workdir / f"checkpoints/{STEPS}")
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"step": 2')
    return workdir


def test_its_own_detections_give_back_the_boxes_and_triplets(trained):
    scores = last_evaluation(trained)
    assert min(scores["agent"]["mean"], scores["role1"]["mean"], scores["detection"]["ap50"]) > 95
    assert (scores["photos"], scores["step"], scores["init"]) == (7, STEPS, "none: random weights")


def test_a_run_leaves_its_metrics_events_and_report(trained):
    assert [step for step, _ in losses(trained)] == list(range(1, STEPS + 1))
    events = EventAccumulator(str(trained / "tensorboard")).Reload()
    assert events.Scalars("loss")[-1].value == pytest.approx(losses(trained)[-1][1])
    assert "<svg" in (trained / "report.html").read_text()
    assert read_checkpoint(trained).metadata.thresholds.instances != Thresholds.instances


def test_evaluate_gives_the_scores_that_training_ended_with(trained, tmp_path):
    scores = evaluate(trained, tmp_path / "scores.json", f"--rows={tmp_path / 'rows.json'}")
    assert scores == last_evaluation(trained)
    assert {row["image_id"] for row in json.loads((tmp_path / "rows.json").read_text())} == {
        drawn.draw_scene(seed).id for seed in SEEDS["evaluation"]
    }


def test_true_boxes_and_the_same_boxes_from_a_file_score_alike(trained, tmp_path):
    results = [
        {"image_id": scene.id, "category_id": drawn.TAXONOMY.class_ids[kind], "score": 1.0}
        | {"bbox": [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()]}
        for scene in map(drawn.draw_scene, SEEDS["evaluation"])
        for box, kind in zip(scene.boxes, scene.classes, strict=True)
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(results))
    true = evaluate(trained, tmp_path / "true.json", "--boxes=true")
    given = evaluate(trained, tmp_path / "given.json", f"--boxes={tmp_path / 'boxes.json'}")
    assert true["role1"]["mean"] > 95
    assert given["role1"] == true["role1"]
    assert given["detection"]["map"] == pytest.approx(100)


def test_a_resumed_run_has_the_losses_of_one_never_stopped(trained, stopped, capsys):
    """Even with its newest checkpoint damaged, and a model.json that lacks the newer keys."""
    shutil.copytree(stopped / "checkpoints/200", stopped / "checkpoints/220")
    shutil.rmtree(stopped / "checkpoints/220/training/ocdbt.process_0")
    metadata = json.loads((stopped / "model.json").read_text())
    del metadata["settings"]["train"]["accumulate"], metadata["thresholds"]
    (stopped / "model.json").write_text(json.dumps(metadata))

    flags = "--config.train.profile=True", "--config.train.eval_every=230"
    assert main(command(stopped, STEPS + 2, *flags)) == 0
    assert losses(stopped)[:STEPS] == losses(trained)
    assert len(losses(stopped)) == STEPS + 2
    assert list((stopped / "tensorboard").glob("plugins/profile/*/*.xplane.pb"))
    assert "checkpoints/220.damaged-1" in capsys.readouterr().err
    # It was scored on test, twice, and that chose nothing.
    assert Checkpoints(stopped).best is None
    assert last_evaluation(stopped)["step"] == STEPS + 2


def test_in_a_bucket_a_run_on_val_resumes_and_defaults_to_its_best(
    trained, stopped, tmp_path, monkeypatch
):
    metadata = (stopped / "model.json").read_text()
    (stopped / "model.json").write_text(metadata.replace('"test"', '"val"'))
    Checkpoints(stopped).set_score(100, 101.0)
    flags = ["--config.data.eval_split=val", "--config.train.checkpoint_every=1"]
    data = read_settings("demo", split_overrides([*FLAGS, *flags])[1]).data
    for stream in SEEDS:
        records.prepare(dataclasses.replace(data, records=str(tmp_path / "records")), stream)
    bucket.serve(monkeypatch, tmp_path)
    monkeypatch.setattr(records, "_build_once", lambda *_: pytest.fail("prepared again"))
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.5)

    workdir = f"{bucket.BUCKET}/{stopped.name}"
    assert (
        main(command(workdir, 204, *flags, f"--config.data.records={bucket.BUCKET}/records")) == 0
    )
    assert losses(stopped) == losses(trained)[:204]
    assert Checkpoints(stopped).steps == [204, 203, 202, 100]
    assert float((stopped / "checkpoints/204/score.json").read_text()) > 90
    assert read_checkpoint(workdir).step == last_evaluation(stopped)["step"] == 100


def test_another_config_is_refused_by_its_keys(stopped, capsys):
    before = (stopped / "model.json").read_bytes(), (stopped / "metrics.jsonl").read_bytes()
    assert main(command(stopped, STEPS, "--config.seed=1", "--config.loss.push=9")) == 1
    message = capsys.readouterr().err
    assert "seed: 0 there, 1 now" in message
    assert "loss.push" in message
    assert before == (
        (stopped / "model.json").read_bytes(),
        (stopped / "metrics.jsonl").read_bytes(),
    )


def test_the_weights_of_another_network_are_not_trained_on(stopped, capsys):
    metadata = json.loads((stopped / "model.json").read_text())
    layout = metadata["layout"]
    layout["backbone.kernels"] = {f"{k}s": v for k, v in layout["backbone.kernels"].items()}
    (stopped / "model.json").write_text(json.dumps(metadata))
    assert main(command(stopped, STEPS)) == 1
    assert "lacks the tensor" in capsys.readouterr().err


def test_a_second_run_in_one_folder_is_refused(stopped, capsys):
    with lock.lock(stopped):
        assert main(command(stopped, STEPS)) == 1
    assert "Another run is using" in capsys.readouterr().err


def test_evaluate_overwrites_no_part_of_the_model(stopped, capsys):
    assert main(["evaluate", str(stopped), f"--json={stopped / 'model.json'}"]) == 1
    assert "would overwrite" in capsys.readouterr().err


def test_running_out_of_memory_names_the_keys_to_lower(stopped, capsys, monkeypatch):
    monkeypatch.setattr(
        pipeline, "training_batches", lambda *_: jax.numpy.ones(1 << 46).block_until_ready()
    )
    assert main(command(stopped, STEPS)) == 1
    assert "Raise train.accumulate" in capsys.readouterr().err


def test_other_labels_are_refused(stopped, capsys, monkeypatch):
    monkeypatch.setitem(SEEDS, "interactions", range(1, 8))
    assert main(command(stopped, STEPS)) == 1
    assert "other photos or labels" in capsys.readouterr().err


def test_a_loss_that_stays_nan_stops_the_run_and_keeps_the_checkpoint(stopped, capsys, monkeypatch):
    def poisoned(*arguments, real=pipeline.training_batches):
        for batch in real(*arguments):
            yield batch._replace(labels=batch.labels._replace(boxes=batch.labels.boxes * np.nan))

    monkeypatch.setattr(pipeline, "training_batches", poisoned)
    assert main(command(stopped, STEPS, "--config.train.checkpoint_every=2")) == 1
    assert "not been finite since step 201" in capsys.readouterr().err
    assert read_checkpoint(stopped).step == 200


def test_a_save_that_fails_in_the_background_fails_the_run(stopped, capsys, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "finalize", disk_full)
    assert main(command(stopped, 202)) == 1
    assert "No space left" in capsys.readouterr().err
    assert read_checkpoint(stopped).step == 200


def test_a_short_runs_ema_is_as_good_as_its_raw_weights(stopped):
    shutil.rmtree(stopped / "checkpoints/200")
    saved = read_checkpoint(stopped)
    settings, module = saved.metadata.settings, saved.module()
    state = restore(stopped, initial_state(module, Packing.of(module), settings))
    split, packing = records.prepare(settings.data, "evaluation"), Packing.of(module)

    @jax.jit
    def with_fresh_statistics(vectors, images):
        model = with_weights(module, packing.unpack(vectors))
        model.encode(images, None, key=jax.random.key(0))
        return weights_of(model)

    images = next(pipeline.evaluation_batches(split, 128, 7)).images
    raw = with_fresh_statistics(state.ema | state.parameters, images)
    evaluator = Evaluator(saved._replace(weights=raw), settings, split)
    of_raw = evaluator.evaluate().scores
    evaluator.set_weights(saved.weights | packing.unpack(state.ema), saved.step)
    of_ema = evaluator.evaluate().scores
    assert of_ema.detection.map > of_raw.detection.map - 3 > 30


def test_an_earlier_run_gives_its_weights_to_the_names_that_it_shares(trained):
    old = drawn.TAXONOMY
    verbs = (dataclasses.replace(old.verbs[0], name="juggle"), *old.verbs[:1:-1])
    taxonomy = dataclasses.replace(old, classes=("robot", "person"), class_ids=(0, 1), verbs=verbs)
    settings = read_settings("demo", split_overrides(FLAGS)[1])
    start = initialise(Diabolo(settings.model, taxonomy), str(trained))
    new, earlier = weights_of(start.model), weights_of(read_checkpoint(trained).module())
    kernel = "detector/class_head/output/kernel"
    np.testing.assert_array_equal(
        new[kernel][..., 1], earlier[kernel][..., old.classes.index("person")]
    )
    kernel = "head/spatial/output/active/kernel"
    np.testing.assert_array_equal(new[kernel][..., 1:], earlier[kernel][..., :1:-1])
    assert {"Classes that start afresh: robot", "Verbs that start afresh: juggle"} < set(
        start.notes
    )


def test_eight_devices_give_the_losses_of_one_and_their_checkpoint_opens_on_one(trained, tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8"}
    subprocess.run(
        [sys.executable, "-c", PROGRAM, *command(tmp_path, 8)], env=environment, check=True
    )
    np.testing.assert_allclose(losses(tmp_path), losses(trained)[:8], rtol=0, atol=1e-3)
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])["devices"] == 8

    on_one = evaluate(tmp_path, tmp_path / "on_one.json")
    assert headlines(last_evaluation(tmp_path)) == pytest.approx(headlines(on_one), abs=0.1)


def test_two_hosts_resume_the_run_of_one_with_its_losses_and_scores(trained, stopped):
    with started(2, "-c", PROGRAM, *command(stopped, STEPS)) as hosts:
        assert ended(hosts)[0] == [0, 0]
    np.testing.assert_allclose(losses(stopped), losses(trained), rtol=0, atol=1e-3)
    on_two, on_one = (headlines(last_evaluation(each)) for each in (stopped, trained))
    assert on_two == pytest.approx(on_one, abs=0.1)


@pytest.mark.slow
def test_sigterm_to_one_host_stops_both_at_a_saved_step(stopped):
    with started(2, "-c", PROGRAM, *command(stopped, 10_000)) as hosts:
        wait_for(hosts[0], "Step 202 ")
        hosts[1].terminate()
        statuses, errors = ended(hosts)
    step = Checkpoints(stopped).steps[0]
    assert statuses == [143, 143]
    assert all(f"Saved step {step} after SIGTERM" in each for each in errors)
    assert 202 <= step == len(losses(stopped))


@pytest.mark.slow
def test_four_hosts_give_the_losses_and_scores_of_one(trained, tmp_path):
    with started(4, "-c", PROGRAM, *command(tmp_path, 8)) as hosts:
        assert ended(hosts)[0] == [0] * 4
    np.testing.assert_allclose(losses(tmp_path), losses(trained)[:8], rtol=0, atol=1e-3)
    on_one = evaluate(tmp_path, tmp_path / "on_one.json")
    assert headlines(last_evaluation(tmp_path)) == pytest.approx(headlines(on_one), abs=0.1)


@pytest.mark.slow
def test_a_killed_host_ends_the_other_and_costs_only_the_steps_since_the_last_save(
    trained, stopped, capsys
):
    arguments = command(stopped, STEPS, "--config.train.checkpoint_every=10")
    with started(2, "-c", PROGRAM, *arguments) as hosts:
        wait_for(hosts[0], "Step 221 ")
        hosts[1].kill()
        (status, _), (error, _) = ended(hosts)
    assert status == 75
    assert "Lost contact with another host" in error
    assert "Traceback" not in error

    saved = Checkpoints(stopped).steps[0]
    assert main(arguments) == 0
    assert saved >= 210 and f"from step {saved}." in capsys.readouterr().out
    np.testing.assert_allclose(losses(stopped), losses(trained), rtol=0, atol=1e-3)
