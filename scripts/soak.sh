#!/bin/sh
# Runs the simulator's long batch: soak.sh PROGRAM SEEDS JOBS
# The seeds start at RAMET_TEST_SEED, or 1. `PROGRAM SEED` replays one that fails.
set -eu

if [ $# -ne 3 ]; then
    echo "usage: $0 PROGRAM SEEDS JOBS" >&2
    exit 2
fi
program=$1
seeds=$2
jobs=$3
first=${RAMET_TEST_SEED:-1}
end=$((first + seeds))
batch=1000

while [ "$first" -lt "$end" ]; do
    echo "$first $((end - first < batch ? end - first : batch))"
    first=$((first + batch))
done | xargs -n 2 -P "$jobs" "$program"
echo "All $seeds seeds pass."
