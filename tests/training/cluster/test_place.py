import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from diabolo_jax.main import main
from diabolo_jax.training.cluster.cluster import connect
from diabolo_jax.training.cluster.place import find_place


def task(layout, node, local, gpus):
    """The environment that `srun` gives one task."""
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_NODELIST": "node[1-3]",
        "SLURM_NTASKS": "9",
        "SLURM_PROCID": "5",
        "SLURM_STEP_TASKS_PER_NODE": layout,
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": str(local),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus))),
    }


@pytest.mark.parametrize(
    ("address", "on_loopback"),
    [("127.0.0.1:9", True), ("localhost:9", True), ("[::1]:9", True), ("node1:9", False)],
)
def test_with_a_coordinator_no_cluster_is_looked_for(address, on_loopback):
    place = find_place(address, 2, 1, {})
    assert place == find_place(None, 2, 1, {"JAX_COORDINATOR_ADDRESS": address})
    assert place.cluster_detection_method == "deactivate"
    assert place.coordinator_bind_address == (address if on_loopback else None)


@given(st.integers(1, 8), st.integers(0, 7))
def test_under_slurm_every_gpu_of_a_node_has_one_task(tasks, spare):
    layout, gpus = f"1(x2),{tasks},3", tasks + spare
    places = [find_place(None, None, None, task(layout, 2, i, gpus)) for i in range(tasks)]
    assert sorted(gpu for place in places for gpu in place.local_device_ids) == list(range(gpus))
    assert {place.cluster_detection_method for place in places} == {"slurm"}


def test_gpus_that_are_hidden_from_other_tasks_are_refused():
    with pytest.raises(UserError, match="not --gpus-per-task"):
        find_place(None, None, None, task("4(x2)", 1, 0, gpus=1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--process=0", "Add --distributed"),
        ("--coordinator=127.0.0.1:9 --processes=2 --process=0", "Add --distributed"),
        ("--distributed --coordinator=127.0.0.1:9 --processes=2", "together"),
        ("--distributed --processes=2 --process=0", "together"),
        ("--distributed --coordinator=127.0.0.1:9 --processes=2 --process=2", "from 0 to 1"),
        ("--distributed --coordinator=127.0.0.1 --processes=2 --process=0", "HOST:PORT"),
        ("--workdir=s3://bucket/run", "gs://BUCKET"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, message, capsys, monkeypatch):
    monkeypatch.setattr(jax.distributed, "initialize", lambda **_: pytest.fail("joined"))
    assert main(["--config=demo", *flags.split()]) == 1
    assert message in capsys.readouterr().err


def test_finding_no_cluster_says_how_to_give_one(monkeypatch):
    def find_nothing(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", find_nothing)
    with pytest.raises(UserError, match="give --coordinator"):
        connect(find_place(None, None, None, {}))
