#!/bin/bash
# One netcdc run on a Slurm allocation, with a worker for each task. Activate the environment that
# has netcdc, and give the arguments of `netcdc run`:
#
#   sbatch deploy/slurm.sbatch terasort --records 1e8 --design pg:2,2 --report run.json
#
#SBATCH --job-name=netcdc
#SBATCH --nodes=7
#SBATCH --ntasks=7
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=00:30:00
#SBATCH --no-kill
set -euo pipefail

# Slurm sends a step's environment to the nodes unencrypted, so the token goes in a private file.
# The home folder must be shared.
unset NETCDC_TOKEN
NETCDC_TOKEN_FILE=$(mktemp "$HOME/.netcdc-token-XXXXXX")
export NETCDC_TOKEN_FILE
trap 'rm -f "$NETCDC_TOKEN_FILE"; kill "${workers-}" 2>/dev/null || true' EXIT
netcdc token >"$NETCDC_TOKEN_FILE"

# A node's name can be any string, so ask for the address by which Slurm itself reaches it.
address=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/^ *NodeAddr=\([^ ]*\).*/\1/p')
# Jobs that share a node need different ports.
coordinator=${address:-$HOSTNAME}:${NETCDC_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

# The run survives a lost worker or node only if Slurm leaves the others running. That takes
# --no-kill twice: above for the job, and here for its step.
srun --export=ALL --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait=0 \
    --no-kill netcdc worker "$coordinator" &
workers=$!

netcdc run "$@" --listen "$coordinator" --workers "$SLURM_NTASKS"
