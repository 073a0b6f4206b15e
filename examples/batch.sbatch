#!/bin/bash
#SBATCH --job-name=geneimpute
#SBATCH --array=1-10
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#SBATCH --requeue

# Usage: sbatch examples/batch.sbatch SOURCE RESULTS [flags of geneimpute batch]
# Each task fills every tenth matrix, on as many threads as it has CPUs. After a time limit or a
# failure, submit the array again, or one task with --array=3: finished matrices are kept.
set -eu
source=$1 results=$2
shift 2
shards=${SHARDS:-10} # as in --array above

# With exec, SLURM's SIGTERM reaches geneimpute, which removes what it was writing.
exec geneimpute batch "$source" -o "$results" \
    --shard "$SLURM_ARRAY_TASK_ID/$shards" "$@"
