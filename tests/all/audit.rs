//! Tests `gildia audit` on sample traces and on mutated simulation traces.

use serde_json::{Value, json};

use crate::support::{
    TestDirectory, create_gildia_command, get_project_path, list_protocol_names, list_violated_rules,
};

#[test]
fn sample_traces_get_expected_verdicts() {
    for (trace_name, exit_code, expected_rules) in [
        ("clean.jsonl", 0, &[][..]),
        ("skewed-clocks.jsonl", 0, &[]),
        ("lucky-house.jsonl", 1, &["house"]),
        ("lucky-quarantine.jsonl", 1, &["quarantine"]),
        ("crowded-office.jsonl", 1, &["office"]),
        ("short-quarantine.jsonl", 1, &["quarantine"]),
        ("robs-without-paperwork", 1, &["paperwork"]),
        ("killed.jsonl", 3, &[]),
        ("misspelt-clash.jsonl", 3, &[]),
        ("upper-case.jsonl", 3, &[]),
        ("both-in-office.jsonl", 0, &[]),
        ("both-in-house.jsonl", 0, &[]),
        ("partner-reopens.jsonl", 0, &[]),
        ("next-burglar-waits.jsonl", 0, &[]),
        ("lasting-pair.jsonl", 0, &[]),
        ("split-visits.jsonl", 0, &[]),
        ("ends-inside.jsonl", 0, &[]),
    ] {
        let output = TestDirectory::new()
            .run_command(
                create_gildia_command("audit --summary -").arg(get_project_path("tests/traces").join(trace_name)),
            )
            .assert_exit_code(exit_code);
        assert_eq!(list_violated_rules(&output.parse_json()), expected_rules, "{trace_name}");
    }
}

#[test]
fn report_lists_rule_thieves_and_line_numbers() {
    let run_audit = |trace_name| {
        TestDirectory::new()
            .run_command(create_gildia_command("audit").arg(get_project_path("tests/traces").join(trace_name)))
    };
    run_audit("clean.jsonl").assert_stdout_contains("PASS").assert_stdout_contains("2 pairs, 2 office visits");
    run_audit("lucky-house.jsonl")
        .assert_stdout_contains("house rule is broken (thieves 1 and 3)")
        .assert_stdout_contains("lucky-house.jsonl:63: thief 3 breaks into house 0");
    run_audit("killed.jsonl")
        .assert_stdout_contains("killed.jsonl:85")
        .assert_stdout_contains("thief 1 breaks into house 0");
    run_audit("robs-without-paperwork").assert_stdout_contains("Note: a message overtook an earlier one");
    run_audit("misspelt-clash.jsonl")
        .assert_stdout_contains("\"enter_house\" is no event (2 times, first at ")
        .assert_stdout_contains("misspelt-clash.jsonl:22): it probably means \"house_enter\"");
    run_audit("upper-case.jsonl")
        .assert_stdout_contains("probably means \"paired\"")
        .assert_stdout_contains("nobody enters a house");
    run_audit("ends-inside.jsonl")
        .assert_stdout_contains("1 robbery")
        .assert_stdout_contains("Note: the run ends with a pair still inside house 0");
    run_audit("split-visits.jsonl").assert_stdout_contains("Note: thieves 2 and 3 never robbed, while others did");
}

#[test]
fn visit_is_counted_once_regardless_of_recording_rank() {
    let get_audit_summary = |trace_name| {
        TestDirectory::new()
            .run_command(
                create_gildia_command("audit --summary -").arg(get_project_path("tests/traces").join(trace_name)),
            )
            .parse_json()
    };
    let split_summary = get_audit_summary("split-visits.jsonl");
    assert_eq!((&split_summary["office_use"], &split_summary["house_use"]), (&json!(0.5), &json!(0.5)));
    for trace_name in ["both-in-office.jsonl", "both-in-house.jsonl", "ends-inside.jsonl"] {
        let summary = get_audit_summary(trace_name);
        let counts = [&summary["robberies"], &summary["checked"]["house_visits"], &summary["checked"]["office_visits"]];
        assert_eq!((counts, &summary["robberies_per_thief"]), ([&json!(1); 3], &json!([1, 1])), "{trace_name}");
    }
    // The visit lasts from the first entry (t = 70) to the last exit (t = 140), and the run lasts 400 ns.
    assert_eq!(get_audit_summary("both-in-office.jsonl")["office_use"], 70.0 / 400.0);
}

#[test]
fn failed_simulation_records_violation_in_trace() {
    let directory = TestDirectory::new();
    for (options, rule) in
        [("--fault no-tie-break", "deadlock"), ("--fault skip-queue-confirms --rest-time 0..1ms", "pairing")]
    {
        let output = directory.run_gildia(&format!("sim -q --seed 1 {options} --trace t --force")).assert_exit_code(1);
        assert!(output.stderr.contains(rule), "{output:?}");
        assert!(
            list_violated_rules(&directory.run_gildia("audit t --summary -").assert_exit_code(1).parse_json())
                .contains(&rule)
        );
    }
}

#[test]
fn audit_statistics_match_simulation_summary() {
    let directory = TestDirectory::new();
    let sim_summary = directory
        .run_gildia("sim -Z 7 --robbery-time exp:1s --rest-time 0..1s --time-limit 20s --trace t --summary -")
        .parse_json();
    let audit_summary = directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json();
    for (key, value) in sim_summary.as_object().unwrap() {
        assert_eq!(&audit_summary[key], value, "{key}");
    }
}

/// Simulates a run with `options`, applies `mutate` to its header and events, and returns the audit's JSON summary.
fn audit_mutated_trace(options: &str, mutate: impl FnOnce(&mut Value, &mut Vec<Value>)) -> Value {
    let directory = TestDirectory::new();
    let (mut header, mut events) = directory.simulate_trace(options);
    mutate(&mut header, &mut events);
    directory.write_trace("t.jsonl", &header, &events);
    directory.run_gildia("audit t.jsonl --summary -").parse_json()
}

fn find_nth_event_index(events: &[Value], event_kind: &str, occurrence: usize) -> usize {
    (0..events.len()).filter(|&index| events[index]["ev"] == event_kind).nth(occurrence).unwrap()
}

#[test]
fn each_trace_mutation_violates_expected_rule() {
    type TraceMutation = fn(&mut Value, &mut Vec<Value>);
    let mutations: [(&str, TraceMutation); 11] = [
        ("pairing", |_, events| drop(events.remove(find_nth_event_index(events, "paired", 8)))),
        ("pairing", |_, events| {
            let paired_index = find_nth_event_index(events, "paired", 8);
            events[paired_index]["partner"] = events[paired_index]["rank"].clone();
        }),
        ("pairing", |_, events| drop(events.remove(find_nth_event_index(events, "house_leave", 0)))),
        ("paperwork", |_, events| drop(events.remove(find_nth_event_index(events, "office_leave", 19)))),
        ("paperwork", |_, events| drop(events.remove(find_nth_event_index(events, "office_enter", 3)))),
        ("paperwork", |_, events| {
            let enter_index = find_nth_event_index(events, "house_enter", 3);
            events.insert(enter_index, events[enter_index].clone());
        }),
        ("office", |header, _| header["desks"] = json!(3)),
        ("house", |_, events| {
            events.iter_mut().filter(|event| event["house"] == 1).for_each(|event| event["house"] = json!(0))
        }),
        ("quarantine", |header, _| header["quarantine_ns"] = json!(300_000_001)),
        ("quarantine", |_, events| drop(events.remove(find_nth_event_index(events, "house_reopen", 0)))),
        ("quarantine", |_, events| {
            let reopen_index = find_nth_event_index(events, "house_reopen", 0);
            events.insert(reopen_index, events[reopen_index].clone());
        }),
    ];
    for protocol in list_protocol_names() {
        for (index, (rule, mutate)) in mutations.into_iter().enumerate() {
            let audit_summary = audit_mutated_trace(&format!("--protocol {protocol}"), mutate);
            assert!(
                audit_summary["verdict"] == "broken" && list_violated_rules(&audit_summary).contains(&rule),
                "{protocol} {index}: {audit_summary}"
            );
        }
    }
}

#[test]
fn causally_unordered_trace_fails_despite_ordered_timestamps() {
    let remove_receives = |_: &mut Value, events: &mut Vec<Value>| events.retain(|event| event["ev"] != "recv");
    assert_eq!(
        list_violated_rules(&audit_mutated_trace("", remove_receives)),
        ["pairing", "paperwork", "office", "house"]
    );
}

#[test]
fn truncated_valid_trace_is_always_incomplete() {
    for protocol in list_protocol_names() {
        for truncation_index in (0..250).step_by(13) {
            let audit_summary = audit_mutated_trace(&format!("--protocol {protocol} -Z 4 -D 1 -N 15"), |_, events| {
                let (mut truncated_events, other_events): (Vec<_>, _) =
                    events.drain(..).partition(|event| event["rank"] == truncation_index % 4);
                truncated_events.truncate(truncation_index % truncated_events.len());
                *events = [truncated_events, other_events].concat();
            });
            assert_eq!(audit_summary["verdict"], "incomplete", "{protocol} {truncation_index}: {audit_summary}");
        }
    }
}

#[test]
fn invalid_clocks_produce_notes_not_violations() {
    let audit_summary = audit_mutated_trace("", |_, events| {
        let receive_index = find_nth_event_index(events, "recv", 50);
        (events[receive_index]["clock"], events[receive_index]["t"]) = (json!(0), json!(0));
    });
    assert_eq!((&audit_summary["verdict"], audit_summary["notes"].as_array().unwrap().len()), (&json!("pass"), 3));
}

#[test]
fn audit_passes_trace_of_1024_thieves() {
    let directory = TestDirectory::new();
    directory
        .run_gildia("sim -q --protocol token -Z 1024 -P 200 -D 100 -N 2000 --paperwork-time exp:1s --trace t")
        .assert_exit_code(0);
    directory
        .run_gildia("audit t")
        .assert_exit_code(0)
        .assert_stdout_contains("2000 office visits (room for 100 at once)");
}
