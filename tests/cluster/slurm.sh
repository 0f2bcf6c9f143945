#!/usr/bin/env bash
# Runs the batch scripts on a real Slurm of one node.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
# Slurm resolves no address unless some address other than 127.0.0.1 exists.
ip address add 127.0.0.2/8 dev lo
enter_test_directory
chmod 755 .
mkdir munge state spool

export SLURM_CONF=$test_directory/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=guild
SlurmUser=root
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$test_directory/munge/socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$test_directory/state
SlurmdSpoolDir=$test_directory/spool
SlurmctldPidFile=$test_directory/slurmctld.pid
SlurmdPidFile=$test_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
mungekey --create --keyfile munge/key
munged --force --key-file "$test_directory/munge/key" --socket "$test_directory/munge/socket" --pid-file "$test_directory/munge/pid" \
  --log-file "$test_directory/munge/log" --seed-file "$test_directory/munge/seed"
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N localhost >slurmd.log 2>&1 &

is_node_idle() { [[ $(sinfo --noheader --format %T) == idle ]]; }
has_job_state() { scontrol show job "$1" | grep "JobState=$2"; }
is_queue_empty() { [[ -z $(squeue --noheader) ]]; }
run_test "Slurm starts" wait_until 30 is_node_idle

# The node claims more cores than there are, which Open MPI must neither bind to nor spin on.
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
job_script=$project_directory/scripts/slurm/job.sbatch grid_script=$project_directory/scripts/slurm/grid.sbatch
if "$GILDIA" --version | grep -q MPICH; then interface=pmi2; else interface=pmix; fi

# These wrappers make Slurm signal the job at critical times: before the launcher starts, and in the audit.
cat >early-launcher <<'SCRIPT'
#!/bin/sh
scancel --batch --signal USR1 "$SLURM_JOB_ID"
exec "$REAL_MPIRUN" "$@"
SCRIPT
cat >late-gildia <<'SCRIPT'
#!/bin/sh
[ "$1" != audit ] || { scancel --full --signal USR1 "$SLURM_JOB_ID" && sleep 1; } || exit
exec "$REAL_GILDIA" "$@"
SCRIPT
chmod +x early-launcher late-gildia
export REAL_MPIRUN=$MPIRUN REAL_GILDIA=$GILDIA

# Slurm looks at time limits every 30 s, so this signal comes after 5 to 35 s.
time_limited_job_id=$(sbatch --parsable --ntasks 4 --time 2 --signal B:USR1@85 "$job_script")

job_id=$(sbatch --parsable --ntasks 4 "$job_script" -N 30 "${short_times[@]}")
run_test "sbatch with mpirun: the job completes" wait_until 60 has_job_state "$job_id" COMPLETED
run_test "it leaves a summary" assert_json_value "gildia-$job_id/summary.json" robberies 30
run_test "the job's trace passes the audit" assert_json_value "gildia-$job_id/audit.json" verdict '"pass"'

job_id=$(sbatch --parsable --nodes 1 --ntasks-per-node 12 "$job_script" -N 10 "${short_times[@]}")
run_test "a job with --ntasks-per-node completes" wait_until 60 has_job_state "$job_id" COMPLETED
run_test "it has one thief per task" assert_json_value "gildia-$job_id/summary.json" thieves 12
for launcher in "$MPIRUN" "srun --mpi=$interface"; do
  job_id=$(MPIRUN=$launcher sbatch --parsable "$job_script" -N 10 "${short_times[@]}")
  run_test "${launcher##*/}: a job without a task count completes" wait_until 60 has_job_state "$job_id" COMPLETED
  run_test "it has 8 thieves" assert_json_value "gildia-$job_id/summary.json" thieves 8
done
job_id=$(MPIRUN="srun --mpi=$interface" sbatch --parsable --array 0 "$grid_script" -N 10 "${short_times[@]}")
run_test "a grid takes a launcher with options" wait_until 60 has_job_state "$job_id" COMPLETED

run_test "srun --mpi=$interface runs the guild" timeout 60 srun -K --mpi=$interface -n 5 "$GILDIA" -q -N 30 "${short_times[@]}" --trace srun
run_test "its trace passes" "$GILDIA" audit srun

job_id=$(sbatch --parsable --ntasks 4 "$job_script" "${short_times[@]}")
run_test "an endless job records a robbery" wait_until 60 grep -qs house_leave -r "gildia-$job_id"
scancel "$job_id"
run_test "scancel ends it" wait_until 60 has_job_state "$job_id" CANCELLED
run_test "its trace is incomplete, not broken" assert_exit_code 3 "$GILDIA" audit "gildia-$job_id"

for launcher in "$MPIRUN" srun; do
  job_id=$(SLURM_MPI_TYPE=$interface REAL_MPIRUN=$launcher MPIRUN=./early-launcher GILDIA=./late-gildia \
    sbatch --parsable --ntasks 4 "$job_script" "${short_times[@]}")
  run_test "${launcher##*/}: a job completes when signalled at its start and in its audit" wait_until 60 has_job_state "$job_id" COMPLETED
  run_test "the first signal stopped it" assert_json_value "gildia-$job_id/summary.json" stopped_by '"signal"'
  run_test "the second did not stop the audit" assert_json_value "gildia-$job_id/audit.json" verdict '"(pass|inconclusive)"'
done

job_id=$(GILDIA=./late-gildia sbatch --parsable --ntasks 4 "$job_script" -N 5 "${short_times[@]}")
run_test "a job completes when its only signal comes in the audit" wait_until 60 has_job_state "$job_id" COMPLETED

job_id=$(MPIRUN=./early-launcher sbatch --parsable --ntasks 4 "$job_script" --rest-time 1h)
run_test "a job that is stopped before its first robbery completes" wait_until 60 has_job_state "$job_id" COMPLETED
run_test "its summary has 0 robberies" assert_json_value "gildia-$job_id/summary.json" robberies 0

job_id=$(SLURM_MPI_TYPE=$interface REAL_MPIRUN=srun MPIRUN=./early-launcher GILDIA=./late-gildia \
  sbatch --parsable --array 0 "$grid_script" --forever "${short_times[@]}")
run_test "a grid's point survives both signals, under srun" wait_until 60 has_job_state "$job_id" COMPLETED
run_test "the first stopped it" assert_json_value "gildia-grid-$job_id/classic-Z4-D1/summary.json" stopped_by '"signal"'

# Slurm holds a requeued job back for longer than a test can wait.
requeue_job() {
  scontrol requeue "$@" && wait_until 60 has_job_state "$1" PENDING && scontrol update JobId="$1" StartTime=now+6
}
job_id=$(sbatch --parsable --ntasks 4 "$job_script" "${short_times[@]}")
point_job_id=$(sbatch --parsable --array 0 "$grid_script" -N 10 "${short_times[@]}")
run_test "a point completes" wait_until 60 has_job_state "$point_job_id" COMPLETED
cp -r "gildia-grid-$point_job_id/classic-Z4-D1" first-attempt
run_test "the completed point is requeued" requeue_job "${point_job_id}_0"
run_test "a job records a robbery" wait_until 60 grep -qs house_leave -r "gildia-$job_id"
run_test "the running job is requeued" requeue_job "$job_id"
run_test "the second attempt moves the first attempt's output" wait_until 90 grep -qs house_leave -r "gildia-earlier/gildia-$job_id"
run_test "the second attempt records a robbery" wait_until 60 grep -qs house_leave -r "gildia-$job_id"
scancel --batch --signal USR1 "$job_id"
run_test "it completes" wait_until 60 has_job_state "$job_id" COMPLETED
run_test "its own trace passes" assert_json_value "gildia-$job_id/audit.json" verdict '"pass"'
run_test "the first attempt's is incomplete" assert_exit_code 3 "$GILDIA" audit "gildia-earlier/gildia-$job_id"
run_test "the point completes again" wait_until 90 has_job_state "$point_job_id" COMPLETED
run_test "its first results are kept whole" diff -r first-attempt "gildia-earlier/gildia-grid-$point_job_id-classic-Z4-D1"
run_test "the point has new results" assert_json_value "gildia-grid-$point_job_id/classic-Z4-D1/audit.json" verdict '"pass"'

job_id=$(sbatch --parsable --array 0 "$grid_script" --protocol token -D 9)
run_test "a grid refuses options that its points set" wait_until 60 has_job_state "$job_id" FAILED
run_test "the error names the option" grep '^error: the grid sets --protocol' "slurm-${job_id}_0.out"
run_test "the rejected grid creates no directory" test ! -e "gildia-grid-$job_id"

job_id=$(sbatch --parsable "$grid_script" -N 10 "${short_times[@]}")
run_test "the early SIGUSR1 lets a job complete before its limit" wait_until 110 has_job_state "$time_limited_job_id" COMPLETED
run_test "its summary has stopped_by=signal" assert_json_value "gildia-$time_limited_job_id/summary.json" stopped_by '"signal"'
run_test "its trace passes" assert_json_value "gildia-$time_limited_job_id/audit.json" verdict '"pass"'

run_test "the job array ends" wait_until 180 is_queue_empty
run_test "all eight points pass" test "$(grep -l '"verdict": "pass"' "gildia-grid-$job_id"/*/audit.json | wc -l)" = 8
run_test "a point runs its own sizes" assert_json_value "gildia-grid-$job_id/token-Z8-D1/summary.json" thieves 8
run_test "no rank is left" assert_exit_code 1 pgrep -x gildia -r R,S,D,T

# A step of several tasks is not always an MPI job.
# shellcheck disable=SC2016
run_test "each task of a step simulates alone" timeout 60 srun -n 3 \
  bash -c '"$GILDIA" sim -q --seed $SLURM_PROCID --summary alone-$SLURM_PROCID.json'
run_test "each task uses its own seed" assert_json_value alone-2.json seed 2
run_test "each task of a step audits alone" test "$(timeout 60 srun -n 3 "$GILDIA" audit srun | grep -c '^PASS')" = 3
print_summary
