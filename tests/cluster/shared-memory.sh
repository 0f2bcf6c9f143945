#!/usr/bin/env bash
# Runs the guild where ranks cannot share their wakeup counters, and so must poll.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
enter_test_directory
# Open MPI's own messages must go another way too: over loopback, in this namespace.
export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
options=(-q -N 30 "${short_times[@]}" --trace trace --force)

run_and_audit() {
  timeout 60 "$MPIRUN" "$@" && "$GILDIA" audit trace
}
test_each_protocol() {
  for protocol in classic token relay; do
    run_test "$protocol: $1" run_and_audit -np 4 "$GILDIA" "${options[@]}" --protocol $protocol
  done
}

mount -t tmpfs -o size=64k tmpfs /dev/shm
run_test "one rank sees another /dev/shm than the rest" run_and_audit -np 3 "$GILDIA" "${options[@]}" : \
  -np 1 unshare --mount sh -c 'mount -t tmpfs tmpfs /dev/shm && exec "$@"' sh "$GILDIA" "${options[@]}"
run_test "no file remains in /dev/shm" test -z "$(ls -A /dev/shm)"

head -c 64k /dev/zero >/dev/shm/filler
test_each_protocol "/dev/shm is full"
run_test "no file remains in /dev/shm" test "$(ls -A /dev/shm)" = filler

mount -t tmpfs -o ro tmpfs /dev/shm
test_each_protocol "/dev/shm is read-only"

mkdir dev
mount -t tmpfs tmpfs dev
cp -a /dev/{null,zero,urandom} dev
mount --move dev /dev
test_each_protocol "/dev/shm is missing"
print_summary
