//! Tests incremental reading: partial lines, a backlog, the end of a run, and a replaced trace.

use std::{
    fs,
    os::unix::fs::FileExt,
    time::{Duration, SystemTime},
};

use gildia::catalog::BUILT_IN;
use gildia::server::{Watcher, WatcherLimits};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{
    build_full_page_data, create_watcher, format_trace, poll_final_frame, poll_frame, watch_incremental_writes,
};
use crate::support::{TestDirectory, get_project_path, wait_until};

#[test]
fn discarding_preserves_event_descriptions_and_last_state_of_idle_rank() {
    let header = json!({"gildia_trace": 2, "thieves": 3});
    let mut events = vec![json!({"rank": 2, "t": 0, "ev": "state", "name": "Asleep"})];
    for id in 0..200 {
        events.push(json!({"rank": 0, "t": 9 * id, "ev": "line", "text": format!("line {id}")}));
        events.push(json!({"rank": 0, "t": 9 * id + 1, "ev": "send", "id": id, "to": 1, "kind": "ask", "stamp": id}));
        events.push(json!({"rank": 1, "t": 9 * id + 2, "ev": "recv", "id": id, "from": 0, "delayed_ns": id}));
        events.extend((id % 7 == 0).then(|| json!({"rank": 1, "ev": "dropped"})));
    }
    let directory = TestDirectory::new();
    let (frame, max_event_count) = watch_incremental_writes(
        &directory,
        &[format_trace(&header, &events) + "{\"rank\""],
        40,
        &mut StdRng::seed_from_u64(8),
    );
    let (actual, expected) = (&frame["run"], &build_full_page_data(&directory));
    let list_last_descriptions = |page_data: &Value| -> Vec<Value> {
        let indices = page_data["events"]["descriptor"].as_array().unwrap().iter().rev().take(39);
        indices.map(|index| page_data["descriptors"][index.as_u64().unwrap() as usize].clone()).collect()
    };
    assert!(max_event_count < 200, "{max_event_count}");
    assert_eq!(list_last_descriptions(actual), list_last_descriptions(expected));
    for key in ["unfinishedRanks", "truncations"] {
        assert!(actual["findings"][key][0].is_string());
        assert_eq!(actual["findings"][key], expected["findings"][key]);
    }
}

#[test]
fn watcher_throttles_file_whose_receives_are_ahead_of_sends() {
    let header = json!({"gildia_trace": 2, "thieves": 2});
    let create_send =
        |id| json!({"rank": 0, "t": id, "ev": "send", "id": id, "to": 1, "kind": 0, "pad": "x".repeat(500)});
    let create_receive = |id| json!({"rank": 1, "t": id, "ev": "recv", "id": id, "from": 0});
    let directory = TestDirectory::new();
    directory.write_file("run/0.jsonl", format_trace(&header, &(0..2000).map(create_send).collect::<Vec<_>>()));
    directory.write_file("run/1.jsonl", format_trace(&header, &(0..2000).map(create_receive).collect::<Vec<_>>()));
    let limits = WatcherLimits { window_size: 20, bytes_per_step: 10_000, ..WatcherLimits::default() };
    let mut watcher = Watcher::new(&directory.resolve_path("run"), None, BUILT_IN.into(), limits);
    for _ in 0..100 {
        watcher.poll_trace();
        assert!(watcher.count_events() < 300, "{}", watcher.count_events());
    }
}

#[test]
fn watcher_reports_end_after_recorded_violation_but_not_with_backlog() {
    let directory = TestDirectory::new();
    directory.run_gildia("check -Z 2 -N 1 --fault no-tie-break --trace run").assert_exit_code(1);
    assert_eq!(poll_frame(&mut create_watcher(&directory, 1000))["hasEnded"], true);

    let clean_trace = fs::read_to_string(get_project_path("tests/traces/clean.jsonl")).unwrap();
    directory.write_file("run/trace.jsonl", format!("{clean_trace}{}oops\n", "\n".repeat(100)));
    let limits = WatcherLimits { bytes_per_step: clean_trace.len() as u64, ..WatcherLimits::default() };
    let mut watcher = Watcher::new(&directory.resolve_path("run"), None, BUILT_IN.into(), limits);
    let first_frame = poll_frame(&mut watcher);
    assert!(first_frame["hasEnded"] == false && first_frame["run"]["findings"]["auditedUntil"].is_number());
    assert!(poll_frame(&mut watcher)["error"].is_string());
}

#[test]
fn watcher_handles_missing_trace_partial_line_and_replaced_run() {
    let directory = TestDirectory::new();
    let mut watcher = create_watcher(&directory, 1000);
    assert_eq!(poll_frame(&mut watcher)["run"], Value::Null);
    let clean_trace = fs::read_to_string(get_project_path("tests/traces/clean.jsonl")).unwrap();
    let mut write_and_poll = |text: &str| {
        directory.write_file("run/trace.jsonl", text);
        watcher.poll_trace();
        poll_frame(&mut watcher)
    };
    assert_eq!(write_and_poll(&clean_trace[..20])["error"], Value::Null);
    assert_eq!(write_and_poll(&clean_trace[..clean_trace.len() - 9])["run"]["findings"]["verdict"], "incomplete");
    assert_eq!(write_and_poll(clean_trace.trim_end())["run"]["findings"]["verdict"], "pass");
    let error_message = write_and_poll(&format!("{clean_trace}oops\n"))["error"].take();
    assert!(
        error_message.as_str().unwrap().ends_with("trace.jsonl:197: this line is not a JSON object"),
        "{error_message}"
    );
    let next_trace = fs::read_to_string(get_project_path("tests/traces/lucky-house.jsonl")).unwrap();
    let next_frame = write_and_poll(&next_trace);
    assert!(next_frame["run"]["findings"]["verdict"] == "broken" && next_frame["replacedRunCount"] == 1);
}

#[test]
fn edit_in_place_removes_the_verdict() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim -q -N 30 --trace run").assert_exit_code(0);
    let mut watcher = create_watcher(&directory, 100);
    assert_eq!(poll_final_frame(&mut watcher)["run"]["findings"]["verdict"], "pass");
    let file = fs::File::options().write(true).open(directory.resolve_path("run/trace.jsonl")).unwrap();
    file.write_all_at(b"\0oops\n", 5000).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    wait_until("the edit is noticed", || poll_frame(&mut watcher)["error"].is_string());
    assert_eq!(poll_frame(&mut watcher)["run"], Value::Null);
}

#[test]
fn watcher_samples_trace_until_backlog_is_read() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim -q -N 300 --seed 1 --trace run").assert_exit_code(0);
    let limits = WatcherLimits { window_size: 500, bytes_per_step: 200_000, ..WatcherLimits::default() };
    let create_watcher = |limits| Watcher::new(&directory.resolve_path("run"), None, BUILT_IN.into(), limits);
    let mut watcher = create_watcher(limits);
    let page_data = poll_frame(&mut watcher)["run"].take();
    assert!(page_data["overview"]["isSample"] == true && page_data["findings"]["verdict"] == "incomplete");
    let audited_until = page_data["findings"]["auditedUntil"].as_u64().unwrap();
    assert!(page_data["events"]["timeDelta"][0].as_u64().unwrap() > 5 * audited_until);
    let last_frame = poll_final_frame(&mut watcher);
    assert!(last_frame["hasEnded"] == true && last_frame["run"]["findings"]["verdict"] == "pass");

    let mut limited_watcher = create_watcher(WatcherLimits { max_events: 400, ..limits });
    wait_until("the audit ends", || poll_frame(&mut limited_watcher)["hasEnded"] == true);
    let page_data = poll_frame(&mut limited_watcher)["run"].take();
    assert!(page_data["overview"]["isSample"] == true && page_data["findings"]["verdict"] == "pass");
}

#[test]
fn run_above_the_audit_limit_gets_its_verdict_when_it_ends() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim -q -N 100 --seed 1 --trace whole").assert_exit_code(0);
    let text = directory.read_file("whole/trace.jsonl");
    let limits = WatcherLimits { window_size: 100, max_audited_bytes: 1000, ..WatcherLimits::default() };
    let mut watcher = Watcher::new(&directory.resolve_path("run"), None, BUILT_IN.into(), limits);
    let frames = [text.len() / 4, text.len() / 2].map(|length| {
        directory.write_file("run/trace.jsonl", &text[..length]);
        poll_frame(&mut watcher)
    });
    assert_eq!(frames[1]["isAuditDeferred"], true);
    assert!(frames[1]["run"]["findings"]["auditedUntil"].is_number());
    directory.write_file("run/trace.jsonl", &text);
    let frame = poll_final_frame(&mut watcher);
    assert!(frame["isAuditDeferred"] == false && frame["hasEnded"] == true);
    assert_eq!(frame["run"]["findings"], build_full_page_data(&directory)["findings"]);
}
