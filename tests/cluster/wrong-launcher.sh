#!/usr/bin/env bash
# Starts gildia with the launcher $1, which is another MPI's.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_test_directory

launch_job() {
  timeout 60 "$1" -np 4 "$GILDIA" >job.out 2>&1
}
run_test "$1 is refused" assert_exit_code 2 launch_job "$1"
run_test "exactly one error names the wrong launcher" test "$(grep -c "^error: .*started by another MPI's launcher" job.out)" = 1
print_summary
