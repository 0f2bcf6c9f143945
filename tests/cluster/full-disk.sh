#!/usr/bin/env bash
# Fills a small disk with a run's trace.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /mnt
TMPDIR=/mnt enter_test_directory
trap - EXIT
mkdir disk

launch_job() {
  timeout 60 "$MPIRUN" -np 4 "$GILDIA" -q --forever "${short_times[@]}" --protocol "$1" --trace disk/trace >job.out 2>&1
}
for protocol in classic token; do
  mount -t tmpfs -o size=256k tmpfs disk
  run_test "$protocol: the job ends with code 2" assert_exit_code 2 launch_job $protocol
  run_test "$protocol: it names the file and the cause" grep '^error: cannot write the trace disk/trace/rank-.*No space left' job.out
  run_test "$protocol: the trace is incomplete, not broken" assert_exit_code 3 "$GILDIA" audit disk/trace
  run_test "$protocol: no rank is left" wait_until 5 assert_exit_code 1 pgrep -x gildia -r R,S,D,T
  run_test "$protocol: no shared memory is left" test -z "$(ls -A /dev/shm)"
done
print_summary
