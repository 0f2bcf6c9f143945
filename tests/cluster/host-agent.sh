#!/usr/bin/env bash
# A mock of ssh: host-agent.sh [OPTIONS] HOST COMMAND... runs the command in the network namespace HOST,
# with that host's name, clock and /mnt.
set -euo pipefail
while [[ $1 == -* ]]; do shift; done
host=$1
shift
exec ip netns exec "$host" unshare --uts --time --fork --monotonic "$((${host#host} * 1000))" \
  sh -c "hostname $host; mount --bind $GILDIA_DISKS/$host /mnt; $*"
