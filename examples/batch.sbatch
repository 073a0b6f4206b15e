#!/bin/bash
#SBATCH --job-name=geneimpute
#SBATCH --array=1-10
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#SBATCH --requeue

# Usage: sbatch examples/batch.sbatch SOURCE RESULTS [flags of geneimpute batch]
# Each task fills every tenth matrix, on as many threads as it has CPUs. After a time limit or a
# failure, submit the array again: finished matrices are kept. `sbatch --array=3,7` repeats just
# those tasks; if the first array did not have 10, set SHARDS to its size.
set -eu
source=$1 results=$2
shift 2

# Only a whole array, 1-N or 0-(N-1), tells how many shards there are.
task=$SLURM_ARRAY_TASK_ID count=${SLURM_ARRAY_TASK_COUNT:-1}
first=${SLURM_ARRAY_TASK_MIN:-1} last=${SLURM_ARRAY_TASK_MAX:-$((task > count ? task : count))}
shards=${SHARDS:-$((count > 1 && first <= 1 && last - first + 1 == count ? count : 10))}

# With exec, SLURM's SIGTERM reaches geneimpute, which removes what it was writing.
exec geneimpute batch "$source" -o "$results" --shard "$((task ? task : shards))/$shards" "$@"
