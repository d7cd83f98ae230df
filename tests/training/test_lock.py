import fcntl
import os
import queue

import pytest

from data_pipelines import tf_setup
from data_pipelines.errors import UserError
from data_pipelines.locks import waiting_lock
from data_pipelines.storage import location
from diabolo_jax.training import lock
from tests import bucket
from tests.disks import failing


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    bucket.serve(monkeypatch, tmp_path)
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.05)
    return location(f"{bucket.BUCKET}/run")


def test_a_second_run_is_refused_until_the_first_has_ended(workdir, monkeypatch):
    monkeypatch.setattr(lock, "MISSED_RENEWALS", 1000)
    with lock.lock(workdir, print), pytest.raises(UserError, match="Another run is using gs://"):
        lock.lock(workdir, print).__enter__()
    assert not (workdir / lock.LOCK).exists()


def test_a_run_that_was_killed_does_not_lock_out_its_restart(workdir):
    (workdir / lock.LOCK).write_text("killed 000000007")
    with lock.lock(workdir, print):
        assert "killed" not in (workdir / lock.LOCK).read_text()


@pytest.mark.parametrize("answer", ["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def test_without_flock_a_dead_run_is_outwaited_and_a_live_one_is_not(tmp_path, monkeypatch, answer):
    monkeypatch.setattr(fcntl, "flock", failing(answer))
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.02)
    (marker := tmp_path / lock.LOCK).write_text("4321\nanother-node\n")
    with lock.lock(tmp_path, print), pytest.raises(UserError, match="Another run is using"):
        monkeypatch.setattr(lock, "MISSED_RENEWALS", 1000)
        lock.lock(tmp_path, print).__enter__()
    assert not marker.exists()
    with waiting_lock(str(marker)) as lease:
        assert lease.is_locked


def test_a_run_that_was_taken_for_dead_ends_itself_and_leaves_the_lease(workdir):
    endings = queue.Queue()
    with lock.lock(workdir, endings.put):
        while endings.empty():
            (workdir / lock.LOCK).write_text("successor 000000000")
    assert "Another run is using" in endings.get().message
    assert (workdir / lock.LOCK).exists()


@pytest.mark.parametrize(("undecided", "no_check"), [(True, "false"), (False, "true")])
def test_naming_a_bucket_allows_credentials_unless_the_user_chose(
    workdir, monkeypatch, undecided, no_check
):
    monkeypatch.setattr(tf_setup, "_UNDECIDED", undecided)
    location("a local folder")
    assert os.environ["NO_GCE_CHECK"] == "true"
    location(workdir)
    assert os.environ["NO_GCE_CHECK"] == no_check
