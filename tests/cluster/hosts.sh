#!/usr/bin/env bash
# Runs each protocol over TCP on three hosts with skewed clocks and no shared directory. Ranks of one host wake
# each other, and poll for the rest.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces
enter_test_directory
export GILDIA_DISKS=$test_directory
agent=$project_directory/tests/cluster/host-agent.sh subnet=10.99.0

mount -t tmpfs tmpfs /run
ip link add switch up type bridge
for number in 1 2 3; do
  host=host$number
  mkdir $host
  ip netns add $host
  ip link add "to-$host" up master switch type veth peer name wire netns $host
  ip -n $host address add "$subnet.$number/24" dev wire
  ip -n $host link set wire up
  ip -n $host link set lo up
  echo "$subnet.$number $host" >>hosts
done
# With these names known, and only these, no resolver is asked.
echo "127.0.0.1 localhost" >>hosts
mount --bind hosts /etc/hosts

export OMPI_MCA_plm_rsh_agent=$agent OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_btl=self,vader,tcp
export OMPI_MCA_oob_tcp_if_include=$subnet.0/24 OMPI_MCA_btl_tcp_if_include=$subnet.0/24
launch_job() {
  "$agent" host1 timeout 120 "$MPIRUN" --bind-to none -H host1:3,host2:2,host3:2 -np 7 "$GILDIA" "${short_times[@]}" "$@"
}
read_json_number() {
  grep "^  \"$2\":" "$1" | tr -dc 0-9.
}
# Times never go backwards, each receive follows its send, and the log has all messages of its summary.
is_log_causal() {
  launch_job -vv -N 100 "$@" | tr -d '\r' | awk '
    /^ *[0-9]+\.[0-9]+s  clock / {
      if ($1 + 0 < time) { print "time goes backwards: " $0; exit 1 }
      time = $1 + 0
      if ($6 == "sends") sent[$5 "," $3] = 1
      if ($6 == "receives" && ++received && !sent[$(NF - 4) $NF]) { print "not sent yet: " $0; exit 1 }
    }
    $1 == "messages" { is_complete = received > 0 && $2 + 0 == received }
    END { exit !is_complete }'
}

for protocol in classic token relay; do
  summary=host1/$protocol.json
  run_test "$protocol: the job ends cleanly" launch_job -q --protocol $protocol -N 200 --trace /mnt/$protocol --summary /mnt/$protocol.json
  run_test "$protocol: a host keeps only its own ranks' files" test "$(cd host2/$protocol && echo *)" = "rank-3.jsonl rank-4.jsonl"
  run_test "$protocol: one host's files are an incomplete trace" assert_exit_code 3 "$GILDIA" audit host2/$protocol
  mkdir $protocol
  cp host?/$protocol/* $protocol
  run_test "$protocol: copied together, they pass" "$GILDIA" audit $protocol --summary audit.json
  run_test "$protocol: the summary has all robberies" assert_json_value $summary robberies 200
  run_test "$protocol: it counts the messages of the trace" assert_json_value $summary messages "$(read_json_number audit.json messages)"
  run_test "$protocol: clock skew does not affect elapsed_s" assert_json_value $summary elapsed_s "$(read_json_number audit.json elapsed_s)"
  run_test "$protocol: the log is in causal order" is_log_causal --protocol $protocol
done
run_test "classic sent (7Z-4)N + 2Z(Z-1) messages" assert_json_value host1/classic.json messages $((45 * 200 + 84))
print_summary
