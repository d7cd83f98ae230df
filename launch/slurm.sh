#!/usr/bin/env bash
set -euo pipefail
usage="Submit a run to Slurm. At its time limit, or if it loses a node, it is queued again.

  launch/slurm.sh [--print] NODES GPUS_PER_NODE [SBATCH_OPTION ...] -- --config=C [FLAG ...]

Run it in the Python environment that has diabolo, which the nodes must see too.
The flags go to diabolo train, but for --images-per-device=N, which sets the batch."
launch=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=launch/words.sh
source "$launch/words.sh"

print=false
if [[ $1 == --print ]]; then print=true && shift; fi
[[ "${1-} ${2-}" =~ ^[1-9][0-9]*\ [1-9][0-9]*$ ]] || refuse "Give NODES and GPUS_PER_NODE first."
nodes=$1 gpus=$2
shift 2

# Each task takes one of its node's GPUs, but NCCL must see the others: so no --gpus-per-task.
submit=(sbatch --job-name=diabolo "--nodes=$nodes" "--ntasks-per-node=$gpus" "--gpus-per-node=$gpus"
    --cpus-per-task=8 --requeue --signal=TERM@300 --open-mode=append)
while [[ $# -gt 0 && $1 != -- ]]; do
    [[ $1 != --gpus-per-task* ]] || refuse "Drop $1, which hides a node's other GPUs from NCCL."
    submit+=("$1")
    shift
done
[[ $# -gt 1 ]] || refuse "Put -- before the flags of diabolo train."
flags=("--devices=$((nodes * gpus))" --distributed "${@:2}")
submit+=("$launch/slurm_job.sh" "$launch/train.py" "${flags[@]}")

if $print; then
    quote "${submit[@]}"
else
    check_flags "${flags[@]}"
    "${submit[@]}"
fi
echo "# To delete the job for good: scancel JOB_ID. Its work folder stays."
