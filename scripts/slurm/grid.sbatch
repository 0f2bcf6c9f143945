#!/usr/bin/env bash
# Usage: sbatch [sbatch options] scripts/slurm/grid.sbatch [gildia options]
#
# Runs a grid on real ranks, one point per task of a job array. Each point leaves a summary, a trace and its
# audit in a directory under gildia-grid-JOBID/. Edit the lists, and keep --array as long as their product, and
# --ntasks as large as their largest Z.
#
#SBATCH --job-name=gildia-grid
#SBATCH --array=0-7
#SBATCH --ntasks=8
#SBATCH --time=10
#SBATCH --open-mode=append

# From the trap to the audit, this script works as job.sbatch does. Slurm runs a copy, so neither can source shared code.
is_stop_requested=''
trap 'is_stop_requested=1' USR1
set -euo pipefail

points=({classic,token}-Z{4,8}-D{1,5})

point=${points[SLURM_ARRAY_TASK_ID]} gildia=${GILDIA:-./gildia}
IFS=- read -r protocol thieves houses <<<"$point"
output_directory=gildia-grid-$SLURM_ARRAY_JOB_ID/$point
for option; do
  case $option in
  --protocol* | -D* | --houses* | -Z* | --thieves* | --trace*)
    echo "error: the grid sets $option itself: leave it out, and edit the list of points" >&2 && exit 2
    ;;
  esac
done

# MPIRUN is a program, whose path may have spaces, or else a program and its options.
mpirun=("${MPIRUN:-mpirun}")
command -v "${mpirun[0]}" >/dev/null || read -ra mpirun <<<"${mpirun[0]}"

# A requeued job keeps its id. The previous attempt's output is moved, so that it is neither overwritten nor mistaken for this attempt's.
if [[ -e $output_directory ]]; then
  mkdir -p gildia-earlier
  mv -T --backup=numbered "$output_directory" "gildia-earlier/${output_directory/\//-}"
fi

(
  trap '' USR1
  SLURM_KILL_BAD_EXIT=1 exec "${mpirun[@]}" -n "${thieves#Z}" "$gildia" -q \
    --summary "$output_directory/summary.json" "$@" --protocol "$protocol" -D "${houses#D}" --trace "$output_directory"
) &
launcher_pid=$!
# Until the ranks have begun their trace, the signal would be lost or kill them. So forwarding it is deferred.
while kill -0 "$launcher_pid" 2>/dev/null; do
  if [[ $is_stop_requested && -e $output_directory/rank-0.jsonl ]]; then
    kill -USR1 "$launcher_pid" || true
    break
  fi
  sleep 0.2 || true
done
# Ignore further signals, so that the audit finishes.
trap '' USR1
wait "$launcher_pid"

"$gildia" audit "$output_directory" --summary "$output_directory/audit.json" && exit
status=$?
# A run that was stopped before its first robbery is inconclusive, which is not a job failure.
grep -qs '"verdict": "inconclusive"' "$output_directory/audit.json" &&
  grep -qs '"stopped_by": "signal"' "$output_directory/summary.json" || exit "$status"
