#!/usr/bin/env bash
# The job that slurm.sh submits: slurm_job.sh PATH/TO/train.py FLAG ...
set -uo pipefail
SAVED_AND_STOPPED=143
MAX_RESTARTS=20

export JAX_PLATFORMS=cuda,cpu PYTHONUNBUFFERED=1
# Some versions of srun do not take the number of CPUs from sbatch.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python "$@"
status=$?

# A mistake, or a program that cannot be started, would only happen again.
case $status in 0 | 1 | 2 | 126 | 127) exit "$status" ;; esac

# The warning before the time limit reaches only the tasks. scancel ends this script as well.
if ((status == SAVED_AND_STOPPED || ${SLURM_RESTART_COUNT:-0} < MAX_RESTARTS)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
