# shellcheck shell=bash disable=SC2034
# Functions shared by the cluster tests. scripts/test runs them, with GILDIA and MPIRUN set.

set -euo pipefail
project_directory=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
short_times=(--paperwork-time 3ms --robbery-time 7ms --quarantine-time 3ms)
pass_count=0

# MPI stays on shared memory and loopback.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo UCX_TLS=self,sm HYDRA_IFACE=lo

# Runs this script again in network, mount and process namespaces of its own. When it ends, the kernel ends
# all that it started, and removes its mounts and network devices.
enter_namespaces() {
  [[ -n ${GILDIA_ISOLATED:-} ]] || GILDIA_ISOLATED=1 exec timeout 600 unshare --net --mount --pid --mount-proc --kill-child "$0"
  ip link set lo up
}

enter_test_directory() {
  test_directory=$(mktemp -d)
  trap 'rm -rf "$test_directory"' EXIT
  cd "$test_directory"
}

# run_test NAME COMMAND...: the command must succeed.
run_test() {
  local test_name=$1
  shift
  if ! "$@" >"$test_directory/check.log" 2>&1; then
    echo "FAILED: $test_name"
    tail -n 40 "$test_directory"/*.log "$test_directory"/*.out 2>/dev/null
    exit 1
  fi
  echo "ok: $test_name"
  pass_count=$((pass_count + 1))
}

assert_exit_code() {
  local expected_status=$1 status=0
  shift
  "$@" || status=$?
  echo "exit code $status"
  ((status == expected_status))
}

# wait_until SECONDS COMMAND...: retries the command until it succeeds or the timeout expires.
wait_until() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# assert_json_value FILE KEY VALUE: a JSON summary holds this value.
assert_json_value() {
  grep -E "^  \"$2\": $3,?\$" "$1"
}

print_summary() {
  echo "$pass_count passed, 0 failed"
}
