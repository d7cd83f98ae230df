"""Two real processes, which train nothing."""

import pytest

from tests.training.cluster.processes import ended, started, wait_for

PROGRAM = "-m", "tests.training.cluster.program"


def test_hosts_exchange_values_and_listen_on_loopback_alone():
    with started(2, *PROGRAM, "talk") as hosts:
        assert ended(hosts)[0] == [0, 0]


@pytest.mark.parametrize(
    ("scene", "status", "message"),
    [
        ("mistake", 1, "diabolo: host 1: A file is absent.\n"),
        pytest.param("bug", 70, "ZeroDivisionError", marks=pytest.mark.slow),
    ],
)
def test_an_error_on_one_host_ends_all_with_its_message(scene, status, message):
    with started(2, *PROGRAM, scene) as hosts:
        statuses, errors = ended(hosts)
    assert statuses == [status, status]
    assert all(message in each for each in errors)


def test_sigterm_to_one_ends_all_at_once_where_there_is_nothing_to_save():
    with started(2, *PROGRAM, "idle") as hosts:
        wait_for(hosts[1], "Joined")
        hosts[1].terminate()
        assert ended(hosts)[0] == [143, 143]


@pytest.mark.parametrize(
    ("scene", "killed"),
    [("idle", 0), *(pytest.param(scene, 1, marks=pytest.mark.slow) for scene in ("idle", "busy"))],
)
def test_a_host_that_outlives_another_says_so(scene, killed):
    with started(2, *PROGRAM, scene) as hosts:
        survivor = hosts[1 - killed]
        wait_for(survivor, "Joined")
        hosts[killed].kill()
        [status], [error] = ended([survivor])
    assert status == 75
    assert "diabolo: Lost contact with another host." in error
    assert "Traceback" not in error
