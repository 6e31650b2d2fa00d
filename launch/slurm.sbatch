#!/usr/bin/env bash
# A sweep on the nodes and cards of a Slurm job. Activate ced's environment, then see docs/cluster.md.
#
#   sbatch [options] launch/slurm.sbatch SWEEP.yaml [key=value ...] --out DIR
#   sbatch [options] launch/slurm.sbatch doctor
#
#SBATCH --job-name=ced
#SBATCH --ntasks-per-node=1
# A job that is preempted, or nears its time limit, goes back into the queue and continues its log.
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

# Load here whatever modules your cluster needs for Python.

if ! python -P -c 'import ced'; then
  echo "Error: this job's python has no ced. Activate its environment before you run sbatch." >&2
  exit 2
fi
# With exec, Slurm's signals reach Python. With -P, a folder named ced cannot hide the package.
[ "$1" = doctor ] || set -- sweep "$@"; exec python -P -m ced "$@" --slurm
