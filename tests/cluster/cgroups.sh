#!/usr/bin/env bash
# Tests the memory limit under nested cgroups, as Slurm and systemd create them. The files are mocked, because a
# machine has only one version of the memory controller, and seldom lets a test make groups of its own.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
enter_test_directory
mount -t tmpfs tmpfs /sys/fs/cgroup
mib=$((1 << 20))

# assert_free_memory MEMBERSHIP MIB: with this in /proc/self/cgroup, the error for an oversized run reports MIB as free, minus 16 MiB for buffers.
assert_free_memory() {
  echo "$1" >membership
  # shellcheck disable=SC2016
  bash -c 'mount --bind membership /proc/$$/cgroup && exec "$0" sim -Z 1000000' "$GILDIA" 2>refusal.out
  grep "and $(($2 - 16)) MiB is free" refusal.out
}
# create_v1_group, create_v2_group GROUP LIMIT USED_MIB: creates a group that also has 900 MiB of reclaimable page cache.
create_v1_group() {
  local directory=/sys/fs/cgroup/memory/$1
  mkdir -p "$directory"
  echo "$2" >"$directory/memory.limit_in_bytes"
  printf 'rss 0\ntotal_cache %d\ntotal_rss %d\ntotal_rss_huge 0\n' $((900 * mib)) $(($3 * mib)) >"$directory/memory.stat"
}
create_v2_group() {
  local directory=/sys/fs/cgroup/$1
  mkdir -p "$directory"
  echo "$2" >"$directory/memory.max"
  printf 'anon %d\nfile %d\nanon_thp 0\n' $(($3 * mib)) $((900 * mib)) >"$directory/memory.stat"
}

create_v2_group slurm max 700
create_v2_group slurm/job $((300 * mib)) 100
create_v2_group slurm/job/step $((250 * mib)) 10
create_v2_group slurm/job/step/task max 10
run_test "version 2: the job's limit counts, less what its other steps hold" assert_free_memory 0::/slurm/job/step/task 200
create_v2_group slurm/job/step/task $((50 * mib)) 10
run_test "version 2: a lower limit of the task applies" assert_free_memory 0::/slurm/job/step/task 40
echo $((40 * mib)) >/sys/fs/cgroup/slurm/job/step/task/memory.high
run_test "version 2: memory.high is a limit too" assert_free_memory 0::/slurm/job/step/task 30
printf 'shmem %d\nshmem_thp %d\n' $((180 * mib)) $((50 * mib)) >>/sys/fs/cgroup/slurm/job/memory.stat
run_test "version 2: shared memory is not free" assert_free_memory 0::/slurm/job/step/task 20

unlimited=9223372036854771712
create_v1_group . $unlimited 700
create_v1_group slurm/job $((400 * mib)) 100
create_v1_group slurm/job/step $unlimited 10
run_test "version 1: the job's limit counts" assert_free_memory $'5:cpu:/\n4:memory:/slurm/job/step\n0::/' 300
create_v1_group . $((128 * mib)) 8
run_test "version 1: a container sees its own group as the root" assert_free_memory 4:memory:/docker/guild 120
echo "total_shmem $((20 * mib))" >>/sys/fs/cgroup/memory/memory.stat
run_test "version 1: shared memory is not free" assert_free_memory 4:memory:/docker/guild 100
print_summary
