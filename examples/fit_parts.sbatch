#!/bin/bash
# Each task of a job array summarises one file with the model's nodes:
#
#   sbatch --array=1-$(wc -l <files.txt) fit_parts.sbatch MODEL files.txt PARTS
#
# Submit the whole array again after a failure. A finished part is left as it is unless its file has
# changed since, and an interrupted one goes on from its checkpoints.
#SBATCH --job-name=daskelm-part
#SBATCH --output=daskelm-part-%A-%a.log
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00
set -euo pipefail
model=$1 files=$2 parts=$3

file=$(sed -n "${SLURM_ARRAY_TASK_ID}p" "$files")
part=$parts/part-${file//\//%}.zarr
# By the time of the last change, since cp -p and rsync give a new file an old date.
if changed=$(find -L "$file" -cnewer "$part/commits" 2>/dev/null) && [[ ! $changed ]] &&
    daskelm verify "$part" 2>/dev/null; then
    exit
fi
exec daskelm fit-part "$model" "$file" --output "$part" --batch "$file" --overwrite
