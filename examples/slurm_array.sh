#!/bin/sh
#SBATCH --job-name=wsimil
#SBATCH --array=1-8
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=12:00:00

# Each task tiles and encodes its own part of slides/. Submit it again to finish what a time limit cut off.
# The arguments go to `extract`:  sbatch slurm_array.sh --encoder uni
set -u
shard="$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"

wsimil tile --shard "$shard"
[ $? -le 1 ] || exit 2 # 1 means that some slides failed, which need not hold up the rest
wsimil extract --shard "$shard" "$@"
