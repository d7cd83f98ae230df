"""One host's part in a scene of `test_cluster.py`."""

import os
import sys
import time

import numpy as np
import psutil
from jax.experimental import multihost_utils

from data_pipelines.errors import UserError
from diabolo_jax.training.cluster import cluster
from diabolo_jax.training.cluster.place import find_place


def talk(hosts):
    assert hosts.broadcast({"a": 1} if hosts.is_first else None, dict) == {"a": 1}
    assert hosts.broadcast_arrays({"w": np.full(2, 5.0 + hosts.index)})["w"].tolist() == [5, 5]
    for total in (5, 1):
        gathered = hosts.gather([np.full(n, n, np.int16) for n in hosts.share(total)])
        expected = [np.full(n, n, np.int16) for n in range(total)] if hosts.is_first else []
        np.testing.assert_equal(gathered, expected)
    addresses = {each.laddr.ip for each in psutil.Process().net_connections()}
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}, addresses


def mistake(hosts):
    if not hosts.is_first:
        raise UserError("A file is absent.")


def bug(hosts):
    return 1 / hosts.index


def idle(hosts):
    hosts.barrier()
    print("Joined", flush=True)
    time.sleep(3600)


def busy(hosts):
    multihost_utils.process_allgather(np.ones(2))
    print("Joined", flush=True)
    while True:
        multihost_utils.process_allgather(np.ones(2))


if __name__ == "__main__":
    scene, _, *flags = sys.argv[1:]
    coordinator, processes, process = (flag.partition("=")[2] for flag in flags)
    cluster.SILENCE_SECONDS = 10 if scene == "idle" else cluster.SILENCE_SECONDS
    hosts = cluster.Cluster(find_place(coordinator, int(processes), int(process), os.environ))
    with hosts.joined():
        globals()[scene](hosts)
