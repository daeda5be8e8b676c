#!/bin/bash
# Runs `ims ARGUMENTS` on a Dask cluster that lasts as long as this job. See docs/cluster.md.
#SBATCH --job-name=ims
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=8:00:00
#SBATCH --no-kill
set -eu

export IMS_CACHE_DIR=${IMS_CACHE_DIR:-/tmp/ims-$USER}

# Only a holder of this key can join. Nodes read it from the shared folder.
keys=$(mktemp -d "$PWD/.ims-keys.XXXXXX")
trap 'rm -rf "$keys"; kill $(jobs -p)' EXIT
openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=ims \
  -keyout "$keys/key.pem" -out "$keys/cert.pem" 2>/dev/null
tls=DASK_DISTRIBUTED__COMM__TLS_
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True "${tls}_CA_FILE=$keys/cert.pem"
for role in SCHEDULER WORKER CLIENT; do
  export "${tls}_${role}__CERT=$keys/cert.pem" "${tls}_${role}__KEY=$keys/key.pem"
done

address=tls://$(hostname):$((20000 + SLURM_JOB_ID % 10000))
no_web=(--no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler --host "$address" "${no_web[@]}" &
# The other workers go on when one ends or its node fails.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0 \
  dask worker "$address" --nthreads "$SLURM_CPUS_PER_TASK" --death-timeout 120 "${no_web[@]}" &

DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=2m ims "$@" --scheduler "$address"
