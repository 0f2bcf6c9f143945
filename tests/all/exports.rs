//! Tests the exports against the requirements of Perfetto's importer and ShiViz's parser, and time range selection.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{TestDirectory, list_protocol_names};

/// Writes a trace whose per-rank clocks have drift and offsets of hours. Returns its events.
fn write_skewed_trace(directory: &TestDirectory, protocol: &str) -> Vec<Value> {
    let (header, mut events) =
        directory.simulate_trace(&format!("-Z 5 -D 2 -N 10 --robbery-time exp:1s --protocol {protocol}"));
    for event in &mut events {
        let (rank, time) = (event["rank"].as_u64().unwrap(), event["t"].as_u64().unwrap());
        event["t"] = json!(time + time / 1000 * rank + rank * 7 % 5 * 3_600_000_000_000);
    }
    directory.write_trace("t.jsonl", &header, &events);
    events
}

/// Converts the microseconds at `key` to nanoseconds through an `f64`, as Perfetto does.
fn get_nanoseconds(trace_event: &Value, key: &str) -> u64 {
    (trace_event[key].as_f64().unwrap() * 1000.0).round() as u64
}

fn get_track_and_timestamp(trace_event: &Value) -> (u64, u64) {
    (trace_event["tid"].as_u64().unwrap(), get_nanoseconds(trace_event, "ts"))
}

/// Perfetto drops a slice that overlaps another of its track.
fn assert_slices_are_disjoint(export: &Value) {
    let trace_events = export["traceEvents"].as_array().unwrap().iter();
    let nonempty_slices = trace_events.filter(|trace_event| trace_event["ph"] == "X" && trace_event["dur"] != 0.0);
    let mut slices: Vec<_> = nonempty_slices
        .map(|trace_event| (get_track_and_timestamp(trace_event), get_nanoseconds(trace_event, "dur")))
        .collect();
    slices.sort();
    assert!(slices.len() > 100);
    for adjacent_slices in slices.windows(2) {
        let (((track, start), duration), ((next_track, next_start), _)) = (adjacent_slices[0], adjacent_slices[1]);
        assert!(track != next_track || start + duration <= next_start, "{adjacent_slices:?}");
    }
}

#[test]
fn perfetto_slices_are_disjoint_at_large_timestamps() {
    let directory = TestDirectory::new();
    for robbery_count in [20, 1000] {
        directory.simulate_trace(&format!("-Z 4 --robbery-time 30d -N {robbery_count}"));
        assert_slices_are_disjoint(
            &directory.run_gildia("export sim --format perfetto -o -").assert_exit_code(0).parse_json(),
        );
    }
}

#[test]
fn perfetto_export_has_one_forward_flow_per_message_and_disjoint_slices() {
    for protocol in list_protocol_names() {
        let directory = TestDirectory::new();
        let message_count =
            write_skewed_trace(&directory, protocol).iter().filter(|event| event["ev"] == "recv").count();
        let export = directory.run_gildia("export t.jsonl --format perfetto -o -").assert_exit_code(0).parse_json();
        let filter_by_phase = |phase: &'static str| {
            export["traceEvents"].as_array().unwrap().iter().filter(move |trace_event| trace_event["ph"] == phase)
        };
        let instants: HashMap<_, _> = filter_by_phase("X")
            .filter(|trace_event| trace_event["dur"] == 0.0)
            .map(|trace_event| (get_track_and_timestamp(trace_event), trace_event["name"].as_str().unwrap()))
            .collect();

        let flow_starts: HashMap<u64, &Value> =
            filter_by_phase("s").map(|flow_start| (flow_start["id"].as_u64().unwrap(), flow_start)).collect();
        assert_eq!((flow_starts.len(), filter_by_phase("f").count()), (message_count, message_count));
        for flow_end in filter_by_phase("f") {
            let flow_start = flow_starts[&flow_end["id"].as_u64().unwrap()];
            assert_eq!(
                (&flow_start["name"], &flow_start["cat"], &flow_end["bp"]),
                (&flow_end["name"], &flow_end["cat"], &json!("e"))
            );
            assert!(
                instants[&get_track_and_timestamp(flow_start)].starts_with("sends")
                    && instants[&get_track_and_timestamp(flow_end)].starts_with("receives")
            );
            assert!(
                (1..1_000_000_000).contains(&(get_nanoseconds(flow_end, "ts") - get_nanoseconds(flow_start, "ts"))),
                "{flow_start} to {flow_end}"
            );
        }

        assert_slices_are_disjoint(&export);
        assert_eq!(filter_by_phase("X").filter(|trace_event| trace_event["name"] == "quarantine").count(), 10);
    }
}

#[test]
fn shiviz_vector_clocks_are_valid_for_full_trace_and_time_range() {
    let directory = TestDirectory::new();
    let event_count = write_skewed_trace(&directory, "classic").len();
    for range_options in ["", "--from 1s --to 3s"] {
        let log = directory
            .run_gildia(&format!("export t.jsonl --format shiviz -o - {range_options}"))
            .assert_exit_code(0)
            .stdout;
        let lines: Vec<&str> = log.lines().collect();
        assert!(
            ["?<host>", "?<clock>", "?<event>"].iter().all(|group| lines[0].contains(group)) && lines[1].is_empty()
        );
        assert_eq!(lines.len() == 2 + 2 * event_count, range_options.is_empty());
        let mut clocks: HashMap<&str, Vec<HashMap<&str, usize>>> = HashMap::new();
        for event_lines in lines[2..].chunks(2) {
            let (host, clock) = event_lines[0].split_once(' ').unwrap();
            let clock: HashMap<&str, usize> = serde_json::from_str(clock).unwrap();
            assert_eq!(clock[host], clocks.entry(host).or_default().len() + 1);
            // The vector clock must dominate the clock of its latest causal predecessor on each host.
            for (&other_host, &count) in &clock {
                let predecessor_clock =
                    (count - usize::from(other_host == host)).checked_sub(1).map(|index| &clocks[other_host][index]);
                assert!(
                    predecessor_clock.into_iter().flatten().all(|(third_host, count)| clock[third_host] >= *count),
                    "{event_lines:?}"
                );
            }
            let sender = event_lines[1].split_once(" from thief ").map(|(_, rank)| format!("thief{rank}"));
            assert!(!range_options.is_empty() || sender.is_none_or(|sender| clock.contains_key(sender.as_str())));
            clocks.entry(host).or_default().push(clock);
        }
    }
}

#[test]
fn line_break_in_state_name_cannot_inject_shiviz_event() {
    let directory = TestDirectory::new();
    let (header, mut events) = directory.simulate_trace("-Z 2 -N 1");
    events[0]["name"] = json!("a\nthief9 {\"thief9\":1}\u{2028}b");
    directory.write_trace("t.jsonl", &header, &events);
    let log = directory.run_gildia("export t.jsonl --format shiviz -o -").assert_exit_code(0).stdout;
    assert_eq!(log.split_terminator(['\n', '\u{2028}']).count(), 2 + 2 * events.len());
}

#[test]
fn oversized_export_is_rejected_with_suggested_time_range() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim -q -N 1500 --trace t").assert_exit_code(0);
    let output = directory.run_gildia("export t --format shiviz -o out.log").assert_usage_error("the limit is 100000");
    assert!(!directory.resolve_path("out.log").exists());
    let range_options = output.stderr.split_once("as in ").unwrap().1;
    directory.run_gildia(&format!("export t --format shiviz -o out.log {range_options}")).assert_exit_code(0);
    directory.run_gildia("view t -o out.html --from 1h").assert_usage_error("leave no event");
}
