#!/bin/bash
# A hindcast on several nodes. With climapred on the PATH, and in a folder that all nodes share:
#   sbatch pipelines/hindcast.sbatch --data era5/ --model t2m.safetensors --init 2020 --out hindcast.zarr
# For GPUs, add --gpus-per-task=1 and as many tasks a node as it has GPUs.
# If it runs out of time, submit it again: it goes on from its last commit.
#SBATCH --job-name=climapred-hindcast
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
set -euo pipefail

keys=$(mktemp -d "$PWD/.dask-keys.XXXXXX")
# The workers go first, or they would complain of a lost scheduler.
trap 'for pid in $(jobs -p | tac); do kill "$pid" && wait "$pid" || true; done; rm -r "$keys"' EXIT

# Whoever can talk to a dask scheduler can run code as you, so only holders of this job's key may.
openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=climapred \
    -keyout "$keys/key.pem" -out "$keys/cert.pem" 2> /dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$keys/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/key.pem"
done

quiet=(--protocol tls --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file "$keys/scheduler.json")
dask scheduler --host "$SLURMD_NODENAME" --port 0 "${quiet[@]}" &
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" dask worker --nthreads "$SLURM_CPUS_PER_TASK" "${quiet[@]}" &

for _ in $(seq 120); do [ -s "$keys/scheduler.json" ] || sleep 1; done
address=$(python -c 'import json, sys; print(json.load(sys.stdin)["address"])' < "$keys/scheduler.json")
climapred forecast "$@" --scheduler "$address"
