//! Tests that a watcher which discards old events has the verdict and the visits of the whole trace.

use std::fs;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{build_full_page_data, format_trace, watch_incremental_writes};
use crate::support::{TestDirectory, get_project_path};

fn split_trace_by_rank(header: &Value, events: &[Value]) -> Vec<String> {
    let ranks = 0..header["thieves"].as_u64().unwrap();
    ranks.map(|rank| format_trace(header, events.iter().filter(|event| event["rank"] == rank))).collect()
}

/// Lists the visits that are not released before `first_line`, with line numbers in place of event positions. The trace
/// must be one file, in the order of its timestamps.
fn list_visits(page_data: &Value, first_line: u64) -> Vec<Value> {
    let get_line = |position: &Value| page_data["events"]["line"][position.as_u64()? as usize].as_u64();
    let visits = page_data["visits"].as_array().unwrap().iter();
    let describe_visit = |visit: &Value| {
        let label = &page_data["instances"][visit["instance"].as_u64().unwrap() as usize]["label"];
        let lines = ["enter", "leave", "reopen"].map(|key| get_line(&visit[key]));
        let ordinal = lines[0].filter(|&line| line >= first_line).map(|_| &visit["ordinal"]);
        json!([label, visit["visitors"], lines, ordinal])
    };
    visits
        .filter(|visit| get_line(&visit["reopen"]).is_none_or(|line| line >= first_line))
        .map(describe_visit)
        .collect()
}

#[track_caller]
fn assert_same_page(directory: &TestDirectory, frame: &Value, case: &str) {
    let (actual, expected) = (&frame["run"], build_full_page_data(directory));
    assert_eq!(actual["findings"], expected["findings"], "{case}");
    let first_line = actual["events"]["line"][actual["overview"]["firstEvent"].as_u64().unwrap() as usize].as_u64();
    let first_line = first_line.unwrap() + 20;
    assert!(!list_visits(actual, first_line).is_empty(), "{case}");
    assert_eq!(list_visits(actual, first_line), list_visits(&expected, first_line), "{case}");
}

#[test]
fn long_run_is_drawn_in_bounded_memory() {
    let (directory, rng) = (TestDirectory::new(), &mut StdRng::seed_from_u64(1));
    for options in ["--assign random", "--protocol token --assign random", "--protocol relay", "--quarantine-time 9s"] {
        let (header, events) = directory.simulate_trace(&format!("-Z 5 -D 3 -N 600 --rest-time exp:1s {options}"));
        let (frame, max_event_count) =
            watch_incremental_writes(&directory, &[format_trace(&header, &events)], 300, rng);
        assert_same_page(&directory, &frame, options);
        assert!(max_event_count < 2500 && events.len() > 5 * max_event_count, "{options}: {max_event_count}");
        assert!(frame["hasEnded"] == true && frame["run"]["knowledge"].is_object(), "{options}");

        let compute_duration = |page_data: &Value| {
            page_data["events"]["timeDelta"].as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>()
        };
        assert_eq!(compute_duration(&frame["run"]), compute_duration(&build_full_page_data(&directory)));
    }
}

/// Generates a token ring of two pairs. Randomly selects format variants: reused pairs, exits recorded by both
/// partners, and reopenings recorded by the clerk.
fn generate_token_ring_trace(rng: &mut StdRng) -> (Value, Vec<Value>) {
    let [reuses_pairs, both_record_leave, clerk_reopens] = [(); 3].map(|()| rng.random_bool(0.5));
    let mut header = json!({"gildia_trace": 2, "thieves": 4, "desks": 2, "houses": 2, "quarantine_ns": 10});
    header["resources"] = json!({"inn": {"capacity": 1}});
    let mut events = Vec::new();
    for step in 0..241_u64 {
        let (rank, round) = (step % 4, step / 4);
        let mut write_event = |delay: u64, mut event: Value| {
            (event["rank"], event["t"], event["house"]) = (json!(rank), json!(step * 100 + delay), json!(rank / 2));
            events.push(event);
        };
        if step > 0 {
            write_event(0, json!({"ev": "recv", "from": (step - 1) % 4, "id": step - 1}));
        }
        let is_clerk = rank % 2 == 0;
        if is_clerk && round > 0 {
            both_record_leave.then(|| write_event(1, json!({"ev": "house_leave"})));
            (clerk_reopens || both_record_leave).then(|| write_event(20, json!({"ev": "house_reopen"})));
        }
        if step == 240 {
            break;
        }
        (round == 0 || !reuses_pairs).then(|| write_event(21, json!({"ev": "paired", "partner": rank ^ 1})));
        write_event(22, json!({"ev": if is_clerk { "office_enter" } else { "house_enter" }}));
        write_event(23, json!({"ev": if is_clerk { "office_leave" } else { "house_leave" }}));
        (!is_clerk && !clerk_reopens).then(|| write_event(40, json!({"ev": "house_reopen"})));
        write_event(41, json!({"ev": "enter", "resource": "inn"}));
        write_event(42, json!({"ev": "leave", "resource": "inn"}));
        write_event(43, json!({"ev": "send", "to": (step + 1) % 4, "id": step, "kind": "token"}));
    }
    events.extend((0..4).map(|rank| json!({"rank": rank, "t": 99_999, "ev": "end"})));
    (header, events)
}

#[test]
fn visits_that_both_partners_record_are_drawn_as_in_the_whole_trace() {
    let (directory, rng) = (TestDirectory::new(), &mut StdRng::seed_from_u64(5));
    for case in 0..24 {
        let (header, events) = generate_token_ring_trace(rng);
        let (frame, max_event_count) = watch_incremental_writes(&directory, &[format_trace(&header, &events)], 80, rng);
        assert_same_page(&directory, &frame, &format!("case {case}"));
        assert!(max_event_count < 600, "case {case}: {max_event_count}");
    }
}

#[test]
fn findings_equal_those_of_the_audit() {
    let (directory, rng) = (TestDirectory::new(), &mut StdRng::seed_from_u64(4));
    let fixture_paths = fs::read_dir(get_project_path("tests/traces")).unwrap().map(|entry| entry.unwrap().path());
    let mut traces: Vec<_> = fixture_paths.filter_map(|path| Some(vec![fs::read_to_string(path).ok()?])).collect();
    for protocol in ["classic", "token", "relay"] {
        let (header, mut events) = directory.simulate_trace(&format!("--protocol {protocol} -Z 7 -D 2 -N 40"));
        events.remove(events.iter().position(|event| event["ev"] == "house_reopen").unwrap());
        traces.push(split_trace_by_rank(&header, &events));
    }
    for (case, file_contents) in traces.iter().enumerate() {
        let (frame, _) = watch_incremental_writes(&directory, file_contents, 16, rng);
        assert_eq!(frame["run"]["findings"], build_full_page_data(&directory)["findings"], "case {case}");
    }
}
