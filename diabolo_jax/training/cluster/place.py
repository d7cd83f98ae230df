"""Where a process stands in its cluster, going by the flags and the environment."""

import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple

from data_pipelines.errors import UserError

SLURM = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")
"""What `srun` sets for each task, and JAX reads."""


class Place(NamedTuple):
    """Arguments of `jax.distributed.initialize`, which works out those that are None."""

    coordinator_address: str | None
    num_processes: int | None
    process_id: int | None
    local_device_ids: list[int] | None
    cluster_detection_method: str | None
    """With None, JAX tries every kind of cluster, and on a TPU VM asks the metadata server."""
    coordinator_bind_address: str | None
    """Only set on loopback. JAX otherwise listens on every interface."""


def find_place(
    coordinator: str | None, processes: int | None, process: int | None, env: Mapping[str, str]
) -> Place:
    coordinator = coordinator or env.get("JAX_COORDINATOR_ADDRESS")
    in_slurm = all(name in env for name in SLURM)
    if not in_slurm and (coordinator is None, processes is None) != (process is None,) * 2:
        raise UserError("Give --coordinator, --processes and --process together, or none of them.")
    if processes is not None and process is not None and process not in range(processes):
        raise UserError(f"--process must be from 0 to {processes - 1}, not {process}.")
    gpus = _gpus_of_task(env) if in_slurm else None
    method = "slurm" if in_slurm else "deactivate" if coordinator else None
    bind = coordinator if coordinator and _is_loopback(_host(coordinator)) else None
    return Place(coordinator, processes, process, gpus, method, bind)


def _host(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 1 << 16:
        raise UserError(f"--coordinator must be HOST:PORT, such as 10.0.0.2:8476, not {address}.")
    return host.strip("[]")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _gpus_of_task(env: Mapping[str, str]) -> list[int] | None:
    """A node's GPUs, divided among its tasks. JAX alone gives one to each, and idles the rest."""
    visible, layout = env.get("CUDA_VISIBLE_DEVICES"), env.get("SLURM_STEP_TASKS_PER_NODE")
    if not visible or not layout or "JAX_LOCAL_DEVICE_IDS" in env:
        return None
    # "4(x2),1" is two nodes with four tasks each, and one with a single task.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    tasks, gpus = by_node[int(env["SLURM_NODEID"])], len(visible.split(","))
    if gpus < tasks:
        raise UserError(
            f"This node runs {tasks} tasks, each of which sees {gpus} GPU(s). Ask for one task a "
            "GPU with --gpus-per-node, and not --gpus-per-task, which hides the others from NCCL."
        )
    return list(range(int(env["SLURM_LOCALID"]), gpus, tasks))
