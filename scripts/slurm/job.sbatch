#!/usr/bin/env bash
# Usage: sbatch [sbatch options] scripts/slurm/job.sbatch [gildia options]
#
# Runs one thief per task until one to two minutes before the wall-time limit, or as -N or --time-limit says. It leaves
# a summary, a trace and its audit in gildia-JOBID/. GILDIA names the program, and MPIRUN the launcher, which may be srun.
#
#SBATCH --job-name=gildia
#SBATCH --time=10
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append

# With "B:", Slurm signals this shell alone. That may be at any moment, so the trap comes first.
is_stop_requested=''
trap 'is_stop_requested=1' USR1
set -eo pipefail

gildia=${GILDIA:-./gildia} output_directory=gildia-$SLURM_JOB_ID forever=(--forever)
for option; do
  case $option in
  -N* | --robberies* | --time-limit* | --forever) forever=() ;;
  --trace*) echo "error: this script sets $option itself: leave it out" >&2 && exit 2 ;;
  esac
done

# An --ntasks directive in this file would override the user's --nodes and --ntasks-per-node.
thief_count=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * ${SLURM_NTASKS_PER_NODE:-1}))}
if [[ $thief_count == 1 && -z ${SLURM_NTASKS:-} ]]; then
  echo "No --ntasks was given, so 8 thieves share the CPUs of one task."
  thief_count=8
  export SLURM_OVERCOMMIT=1 OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
fi

# MPIRUN is a program, whose path may have spaces, or else a program and its options.
mpirun=("${MPIRUN:-mpirun}")
command -v "${mpirun[0]}" >/dev/null || read -ra mpirun <<<"${mpirun[0]}"

# A requeued job keeps its id. The previous attempt's output is moved, so that it is neither overwritten nor mistaken for this attempt's.
if [[ -e $output_directory ]]; then
  mkdir -p gildia-earlier
  mv -T --backup=numbered "$output_directory" "gildia-earlier/$output_directory"
fi

(
  trap '' USR1
  SLURM_KILL_BAD_EXIT=1 exec "${mpirun[@]}" -n "$thief_count" "$gildia" -q "${forever[@]}" \
    --summary "$output_directory/summary.json" "$@" --trace "$output_directory"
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
