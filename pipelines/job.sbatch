#!/bin/bash
# One cycle under Slurm, which then queues the next. With climapred on the PATH:
#   sbatch pipelines/job.sbatch job.yaml
# Stop it with `scancel --name climapred-cycle`.
#SBATCH --job-name=climapred-cycle
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=00:50:00
#SBATCH --output=climapred-cycle.log
#SBATCH --open-mode=append
set -u
job=${1:?Give the job file}

# Queued first, so that a cycle which runs out of time does not end the chain.
sbatch --begin=now+1hour --dependency=singleton "$0" "$job"

climapred run "$job"
status=$?
exit $((status == 75 ? 0 : status))
