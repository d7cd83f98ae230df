"""The launch scripts, against stand-ins for every program that would leave this machine."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LAUNCH = HERE.parents[1] / "launch"
STOOD_IN_FOR = "gcloud sbatch srun scontrol curl uv flock nvidia-smi sleep python diabolo"
AWKWARD = """it's  a "run" $HOME `id` \\ *; & é"""
FLAGS = ["--config=h2o_d3", f"--workdir=gs://bucket/{AWKWARD}", f"--config.data.root={AWKWARD}"]
TPU = ["tpu.sh", "run", "zone", "v6e-8", *FLAGS]
GPU = ["gpu.sh", "run", "zone", "g2-standard-16", *FLAGS]
SLURM = ["slurm.sh", "2", "4", f"--comment={AWKWARD}", "--", *FLAGS]
WAITING = "WAITING_FOR_RESOURCES"


class Scene:
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        (folder / "calls").touch()
        for name in STOOD_IN_FOR.split():
            (folder / "bin" / name).symlink_to(HERE / "stand_in.sh")

    def run(self, script, *arguments, states="ACTIVE", statuses="0", creations="0", **variables):
        for name, answers in {
            "states": states,
            "statuses": statuses,
            "creations": creations,
        }.items():
            (self.folder / name).write_text("\n".join(answers.split()) + "\n")
        path = f"{self.folder / 'bin'}:{os.environ['PATH']}"
        ours = {"PATH": path, "SCENE": str(self.folder), "REAL_PYTHON": sys.executable}
        return subprocess.run(
            ["bash", LAUNCH / script, *arguments],
            env=os.environ | ours | variables,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def calls(self, program):
        calls = [line.split("\0") for line in (self.folder / "calls").read_text().split("\0\n")]
        return [call[1:] for call in calls if call[0] == program]

    def story(self):
        told = ("create", "ssh", "delete")
        return " ".join(word for call in self.calls("gcloud") for word in call if word in told)


@pytest.fixture
def scene(tmp_path):
    (folder := tmp_path / "a scene").mkdir()
    return Scene(folder)


@pytest.mark.slow
def test_the_scripts_pass_shellcheck():
    subprocess.run(["shellcheck", "-x", *LAUNCH.glob("*.sh")], cwd=LAUNCH.parent, check=True)


def test_a_tpu_is_queued_for_trained_on_and_deleted(scene):
    done = scene.run(*TPU, states=f"{WAITING} PROVISIONING ACTIVE")
    assert done.returncode == 0, done.stderr
    assert scene.calls("diabolo") == [["train", FLAGS[0], "--distributed", *FLAGS[1:]]]
    assert scene.story() == "create ssh delete"
    assert {"--spot", "--runtime-version=v2-alpha-tpuv6e"} < {*scene.calls("gcloud")[0]}
    assert all("--worker=all" in call for call in scene.calls("gcloud") if "tpu-vm" in call)
    assert scene.calls("uv")[1][-1] == ".[tpu]"
    assert "queued-resources delete run --zone=zone --force" in done.stderr


def test_a_gpu_machine_gets_a_batch_that_its_five_cards_divide(scene):
    done = scene.run(*GPU, states="RUNNING")
    (call,) = scene.calls("diabolo")
    assert call[:4] == ["train", *FLAGS]
    assert {"--config.data.batch_interactions=25", "--config.data.batch_coco=25"} < {*call}
    assert "For 5 devices" in done.stderr
    assert scene.calls("uv")[1][-1] == ".[cuda]"


@pytest.mark.parametrize(
    ("command", "states", "statuses", "creations", "story", "status"),
    [
        (TPU, f"ACTIVE SUSPENDING SUSPENDED {WAITING} ACTIVE", "143 0", "0", "ssh new ssh", 0),
        (TPU, "ACTIVE SUSPENDED ACTIVE", "1 0", "0", "ssh new ssh", 0),
        (GPU, "RUNNING absent absent RUNNING", "255 0", "0 1 0", "ssh new new ssh", 0),
        (TPU, "ACTIVE", "75 0", "0", "ssh ssh", 0),
        (TPU, "ACTIVE", "1", "0", "ssh", 1),
        (GPU, "RUNNING", "134", "0", "ssh ssh ssh ssh ssh", 134),
        (TPU, "FAILED", "0", "0", "", 1),
    ],
    ids=["preempted", "failing as it goes", "sold out", "lost host", "mistake", "crash", "refused"],
)
def test_a_run_goes_on_unless_that_is_hopeless(
    scene, command, states, statuses, creations, story, status
):
    done = scene.run(*command, states=states, statuses=statuses, creations=creations)
    assert scene.story().split() == f"create {story} delete".replace("new", "delete create").split()
    assert done.returncode == status


def test_a_machine_that_was_there_before_is_not_deleted(scene):
    assert scene.run(*TPU, creations="1").returncode == 1
    assert scene.story() == "create"


@pytest.mark.parametrize("command", [TPU, GPU, SLURM])
def test_printed_commands_are_not_run_and_can_be_pasted(scene, command):
    printed = scene.run(command[0], "--print", *command[1:]).stdout
    assert not (scene.folder / "calls").read_text()
    assert "# To delete" in printed
    (scene.folder / "pasted").write_text(printed)
    assert scene.run(scene.folder / "pasted").returncode == 0
    assert {*FLAGS} < {*scene.calls("diabolo")[0]}


@pytest.mark.parametrize(("kind", "devices"), [("v4-32", 16), ("v5p-8", 4), ("v5litepod-16", 16)])
def test_a_tpus_devices_follow_from_its_type(scene, kind, devices):
    printed = scene.run("tpu.sh", "--print", "--on-demand", "run", "zone", kind, *FLAGS).stdout
    assert f"host.sh tpu {devices} " in printed
    assert "--spot" not in shlex.split(printed, comments=True)


def test_slurm_gives_each_gpu_a_task_and_hides_none(scene):
    assert scene.run(*SLURM).returncode == 0
    (submitted,) = scene.calls("sbatch")
    assert {"--nodes=2", "--ntasks-per-node=4", "--gpus-per-node=4", SLURM[3]} < {*submitted}
    assert "--gpus-per-task" not in str(submitted + scene.calls("srun"))
    assert scene.calls("diabolo") == [["train", FLAGS[0], "--distributed", *FLAGS[1:]]]
    assert not scene.calls("scontrol")


@pytest.mark.parametrize(
    ("status", "restarts", "again"),
    [(143, 99, True), (75, 0, True), (75, 20, False), (1, 0, False), (127, 0, False)],
)
def test_slurm_requeues_what_was_stopped_or_lost_a_node(scene, status, restarts, again):
    scene.run(*SLURM, statuses=str(status), SLURM_RESTART_COUNT=str(restarts))
    assert scene.calls("scontrol") == [["requeue", "7"]] * again


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ([*TPU, "--workdir=runs/lost"], "--workdir=gs://"),
        ([*GPU, "--print"], "before NAME"),
        (["tpu.sh", "run", "zone", "v9-8", *FLAGS], "v9-8"),
        (["gpu.sh", "run", *FLAGS, "--distributed"], "ZONE"),
        (["slurm.sh", "2", "four", "--", *FLAGS], "GPUS_PER_NODE"),
        (["slurm.sh", "2", "4", *FLAGS], "Put --"),
        (["slurm.sh", "2", "4", "--gpus-per-task=1", "--", *FLAGS], "NCCL"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_created(scene, command, cure):
    done = scene.run(*command)
    assert (done.returncode, (scene.folder / "calls").read_text()) == (1, "")
    assert cure in done.stderr


@pytest.mark.parametrize(
    ("command", "mistake", "named"),
    [
        (SLURM, "--wrokdir=run", "--wrokdir"),
        (SLURM, "--images-per-device=six", "six"),
        (TPU, "--config.train.step=9", "train.steps"),
        (GPU, "--memory=24", "--dry-run"),
    ],
)
def test_a_mistyped_flag_submits_and_creates_nothing(scene, command, mistake, named):
    done = scene.run(*command, mistake)
    assert done.returncode == 1 and named in done.stderr
    assert scene.calls("sbatch") == scene.calls("gcloud") == []
