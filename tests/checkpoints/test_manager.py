import resource
import shutil

import numpy as np
import pytest

from data_pipelines.errors import UserError
from data_pipelines.storage import location
from diabolo_jax.checkpoints.manager import Checkpoints
from diabolo_jax.training.folder import Progress, WorkFolder, restore
from tests import bucket
from tests.training.toy import state_at

# When one read of a damaged checkpoint fails, Orbax closes its event loop on the others.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

SIZES = {"w": 4000}


def items(state):
    return {"model": state.ema, "training": Progress.of(state)}


def save(workdir, *steps):
    checkpoints = Checkpoints(workdir)
    for step in steps:
        checkpoints.save(step, items(state_at(step)))
    checkpoints.wait()
    return checkpoints


def names(workdir):
    return {path.name for path in (workdir / "checkpoints").iterdir()}


def weights(folder):
    return max(folder.glob("model/**/d/*"), key=lambda path: path.stat().st_size)


def flip_a_bit(folder):
    content = bytearray(weights(folder).read_bytes())
    content[len(content) // 4] ^= 1
    weights(folder).write_bytes(content)


DAMAGE = {
    "a bit flipped": flip_a_bit,
    "cut short": lambda folder: weights(folder).write_bytes(weights(folder).read_bytes()[:99]),
    "an item gone": lambda folder: shutil.rmtree(folder / "model"),
    "metadata emptied": lambda folder: (folder / "model/_METADATA").write_bytes(b""),
}


def test_the_latest_three_are_kept_and_the_best_which_is_the_default(tmp_path):
    checkpoints = save(tmp_path, 1, 2, 3)
    assert Checkpoints(tmp_path).restore_model(SIZES)[1] == 3
    for step, score in {1: 40.0, 2: 50.0, 3: 9.0}.items():
        checkpoints.set_score(step, score)
    save(tmp_path, 9, 10, 11)
    assert names(tmp_path) == {"2", "9", "10", "11"}
    np.testing.assert_equal(Checkpoints(tmp_path).restore_model(SIZES), (state_at(2).ema, 2))
    np.testing.assert_equal(restore(checkpoints.folder.parent, like=state_at(0)), state_at(11))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_passed_over_and_only_training_moves_it(tmp_path, capsys, damage):
    checkpoints = save(tmp_path, 1, 2)
    DAMAGE[damage](tmp_path / "checkpoints/2")
    assert Checkpoints(tmp_path).restore_model(SIZES)[1] == 1
    assert "checkpoints/2 cannot be read" in capsys.readouterr().err
    assert names(tmp_path) == {"1", "2"}
    np.testing.assert_equal(restore(checkpoints.folder.parent, like=state_at(0)), state_at(1))
    save(tmp_path, 2)
    assert names(tmp_path) == {"1", "2", "2.damaged-1"}


def test_where_none_can_be_read_none_is_moved(tmp_path):
    checkpoints = save(tmp_path, 1)
    flip_a_bit(tmp_path / "checkpoints/1")
    with pytest.raises(UserError, match="No checkpoint is whole"):
        restore(checkpoints.folder.parent, like=state_at(0))
    assert names(tmp_path) == {"1"}


def test_a_save_that_the_system_has_no_room_for_costs_no_earlier_one(tmp_path):
    checkpoints, limits = save(tmp_path, 1, 2, 3), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        checkpoints.save(4, items(state_at(4, size=1 << 20)))
        with pytest.raises(UserError, match="Earlier checkpoints are whole"):
            checkpoints.wait()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints.steps == [3, 2, 1]
    np.testing.assert_equal(restore(checkpoints.folder.parent, like=state_at(0)), state_at(3))
    # Orbax's writers can outlast the failure, so the next save clears what they leave.
    save(tmp_path, 5)
    assert names(tmp_path) == {"2", "3", "5"}


def test_in_a_bucket_a_save_that_was_cut_off_is_no_checkpoint(tmp_path, monkeypatch):
    bucket.serve(monkeypatch, tmp_path)
    workdir = location(f"{bucket.BUCKET}/run")
    checkpoints = save(workdir, 1, 2)
    (tmp_path / "run/checkpoints/2/commit_success.txt").unlink()
    assert checkpoints.steps == [1]
    save(workdir, 2)
    np.testing.assert_equal(restore(checkpoints.folder.parent, like=state_at(0)), state_at(2))


def test_frozen_weights_are_stored_once_and_come_back_with_every_step(tmp_path):
    frozen = {"frozen": np.arange(9, dtype=np.float32)}
    folder = WorkFolder(tmp_path, state_at(0)._replace(frozen=frozen))
    for step in range(1, 6):
        folder.save(last := state_at(step)._replace(frozen=frozen))
    folder.close()
    assert names(tmp_path) == {"frozen", "3", "4", "5"}
    assert "frozen" not in (tmp_path / "checkpoints/5/model/_METADATA").read_text()
    np.testing.assert_equal(restore(tmp_path, like=last), last)
    np.testing.assert_equal(
        Checkpoints(tmp_path).restore_model(SIZES | {"frozen": 9}), (last.ema | frozen, 5)
    )
