//! Tests the audit of version 2 traces with named resources: valid runs and their unsafe variants.

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, create_gildia_command, get_project_path, list_violated_rules};

/// Parses a `script` of `RANK TIME EV KEY=VALUE…` steps. The step `RANK TIME pass RECEIVER KEY=VALUE…` expands to a send
/// and its receive.
pub fn parse_script(script: &str) -> Vec<Value> {
    let mut events = Vec::new();
    for (id, step) in script.split(';').enumerate() {
        let tokens: Vec<&str> = step.split_whitespace().collect();
        let parse_value = |token: &str| serde_json::from_str(token).unwrap_or(json!(token));
        let (rank, time) = (parse_value(tokens[0]), parse_value(tokens[1]));
        let is_message = tokens[2] == "pass";
        let mut event = match is_message {
            true => json!({"rank": rank, "t": time, "ev": "send", "id": id, "to": parse_value(tokens[3]), "kind": 0}),
            false => json!({"rank": rank, "t": time, "ev": tokens[2], "resource": "boat"}),
        };
        for (key, text) in tokens[3..].iter().filter_map(|token| token.split_once('=')) {
            event[key] = parse_value(text);
        }
        events.push(event);
        events.extend(
            is_message
                .then(|| json!({"rank": parse_value(tokens[3]), "t": time, "ev": "recv", "id": id, "from": rank})),
        );
    }
    events
}

/// Audits `script`, with a `cut` record appended for each rank.
pub fn audit_script(mut header: Value, script: &str, options: &str) -> CommandOutput {
    let mut events = parse_script(script);
    events.extend((0..4).map(|rank| json!({"rank": rank, "t": 1000, "ev": "cut"})));
    header["gildia_trace"] = json!(2);
    header["thieves"] = json!(4);
    let directory = TestDirectory::new();
    directory.write_trace("t.jsonl", &header, &events);
    directory.write_file("slow.toml", "[resource.boat]\ncapacity = 1\ncooldown = '3s'");
    directory.write_file("one.toml", "[resource.boat]\ncapacity = 1");
    directory.run_gildia(&format!("audit t.jsonl {options}"))
}

pub fn create_resource_header(capacity: u32, cooldown_ns: u64, has_shared_clock: bool) -> Value {
    let resources = json!({"boat": {"capacity": capacity, "cooldown_ns": cooldown_ns}});
    json!({"resources": resources, "one_clock": has_shared_clock, "tolerance_ns": 5})
}

#[test]
fn valid_traces_pass_and_unsafe_variants_fail() {
    let handoff_script = "0 0 enter; 0 10 leave; 0 11 pass 1; 1 105 enter";
    let holder_reopen_script = "0 0 enter; 0 10 leave; 0 110 reopen; 0 111 pass 1; 1 112 enter";
    let successor_reopen_script = "0 0 enter; 0 10 leave; 0 50 pass 1; 1 150 reopen; 1 151 enter";
    let cases = [
        (create_resource_header(1, 0, false), handoff_script, "pass 1", "pass 2"),
        (create_resource_header(3, 0, false), "0 0 enter units=2; 1 0 enter", "=2", "=3"),
        (create_resource_header(3, 0, false), "0 0 enter units=3", "=3", "=4"),
        (
            create_resource_header(1, 0, false),
            "0 0 enter instance=a; 1 0 enter instance=7; 2 0 enter instance=-7",
            "=a",
            "=\"7\"",
        ),
        (
            create_resource_header(2, 0, false),
            "0 0 enter class=up; 1 0 enter class=up",
            "1 0 enter class=up",
            "1 0 enter class=down",
        ),
        (
            create_resource_header(1, 0, false),
            "0 0 enter instance=1; 0 1 enter instance=2; 0 2 leave; 0 3 enter instance=1",
            "leave",
            "leave instance=2",
        ),
        (create_resource_header(1, 100, true), handoff_script, "105", "104"),
        (create_resource_header(1, 100, true), handoff_script, "pass 1", "pass 2"),
        (create_resource_header(2, 100, true), "0 0 enter class=a; 0 10 leave; 0 105 enter class=b", "105", "50"),
        (
            create_resource_header(1, 100, true),
            "0 0 enter; 0 10 leave; 0 20 reopen; 0 21 pass 1; 1 112 enter",
            "0 20 reopen; 0 21 pass 1",
            "0 19 pass 1; 0 20 reopen",
        ),
        (create_resource_header(1, 100, false), holder_reopen_script, "110", "109"),
        (create_resource_header(1, 100, false), holder_reopen_script, "0 110 reopen;", ""),
        (create_resource_header(1, 100, false), successor_reopen_script, "150", "149"),
    ];
    for (header, script, original, replacement) in cases {
        audit_script(header.clone(), script, "").assert_exit_code(0);
        let variant_output = audit_script(header, &script.replace(original, replacement), "--summary -");
        assert_eq!(
            list_violated_rules(&variant_output.assert_exit_code(1).parse_json()),
            ["boat"],
            "{script} with {replacement}"
        );
    }
}

#[test]
fn shared_clock_validates_quarantine_by_timestamps() {
    let create_guild_header =
        |has_shared_clock| json!({"desks": 2, "houses": 1, "quarantine_ns": 100, "one_clock": has_shared_clock});
    let format_robbery = |time| {
        format!(
            "0 {time} office_enter; 0 {time} office_leave; 0 {time} house_enter house=0; 0 {time} house_leave house=0"
        )
    };
    let format_script =
        |time| format!("0 0 paired partner=1; 1 0 paired partner=0; {}; {}", format_robbery(0), format_robbery(time));
    audit_script(create_guild_header(true), &format_script(100), "").assert_exit_code(0);
    audit_script(create_guild_header(true), &format_script(99), "")
        .assert_exit_code(1)
        .assert_stdout_contains("BROKEN: quarantine");
    audit_script(create_guild_header(false), &format_script(100), "")
        .assert_exit_code(1)
        .assert_stdout_contains("BROKEN: quarantine");
}

#[test]
fn violation_report_includes_program_output_and_time_overlap() {
    let script = "0 0 enter text=\u{1b}[2Jaboard; 0 10 leave; 1 20 enter";
    let report = audit_script(create_resource_header(1, 0, true), script, "")
        .assert_exit_code(1)
        .assert_stdout_contains("(ranks 0 and 1)")
        .assert_stdout_contains("did not overlap in time");
    assert!(!report.assert_stdout_contains(r#"rank 0 enters boat: "\u{1b}[2Jaboard""#).stdout.contains("thie"));
    audit_script(create_resource_header(1, 0, true), &script.replace("20", "5"), "")
        .assert_exit_code(1)
        .assert_stdout_contains("also overlapped in time");
}

#[test]
fn ambiguous_trace_does_not_pass() {
    let conflict_script = "0 0 enter; 1 0 enter";
    for (script, exit_code, expected_text) in [
        ("0 0 line text=hello".to_owned(), 3, "nobody enters boat"),
        ("0 0 enter; 1 0 leave".into(), 3, "rank 1 leaves boat without having entered it"),
        (format!("{conflict_script}; 0 1 Leaves"), 3, "probably means \"leave\""),
        ("0 0 enter; 0 0 gildia_doubt why=hm".into(), 3, "hm"),
        (format!("{conflict_script}; 0 0 gildia_doubt why=hm"), 1, "BROKEN: boat"),
        (format!("{conflict_script}; 0 0 gildia_doubt why=hm withholds=true"), 3, "INCONCLUSIVE"),
        (
            r#"0 0 gildia_doubt why=hm withholds=true; 0 0 gildia_verdict violation={"rule":"stuck","thieves":[0],"why":"x","waits":[]}"#.into(),
            1,
            "BROKEN: stuck",
        ),
    ] {
        audit_script(create_resource_header(1, 0, false), &script, "").assert_exit_code(exit_code).assert_stdout_contains(expected_text);
    }
}

#[test]
fn undeclared_resource_or_invalid_declaration_is_rejected() {
    audit_script(create_resource_header(1, 0, false), "0 0 enter resource=raft", "")
        .assert_usage_error("t.jsonl:2: the resource \"raft\" is not declared");
    audit_script(create_resource_header(1, 0, false), "0 0 office_enter", "")
        .assert_usage_error("t.jsonl:2: \"office_enter\" is the guild's");
    audit_script(create_resource_header(0, 0, false), "0 0 enter", "")
        .assert_usage_error("resource \"boat\": the header's \"capacity\" is 0");
    audit_script(json!({"desks": 2}), "0 0 enter", "").assert_usage_error("\"houses\" is null");
    audit_script(create_resource_header(1, 0, false), "0 0 cut; 0 0 enter", "").assert_usage_error("after its \"cut\"");
}

#[test]
fn rules_file_overrides_header() {
    audit_script(create_resource_header(2, 0, false), "0 0 enter; 1 0 enter", "").assert_exit_code(0);
    audit_script(create_resource_header(2, 0, false), "0 0 enter; 1 0 enter", "--rules one.toml").assert_exit_code(1);
    let high_tolerance_header =
        json!({"resources": {"boat": {"capacity": 1}}, "one_clock": true, "tolerance_ns": 1e10});
    audit_script(high_tolerance_header, "0 0 enter; 0 1 leave; 0 2 pass 1; 1 3 enter", "--rules slow.toml")
        .assert_exit_code(1);
    let directory = TestDirectory::new();
    directory.simulate_trace("-Z 6 -P 4 -D 3 -N 20");
    let audit_with_rules = |desk_count, house_count| {
        directory.write_file(
            "r.toml",
            format!("[guild]\ndesks = {desk_count}\nhouses = {house_count}\nquarantine = \"0s\""),
        );
        directory.run_gildia("audit sim --rules r.toml")
    };
    audit_with_rules(4, 3).assert_exit_code(0);
    audit_with_rules(2, 3).assert_exit_code(1).assert_stdout_contains("BROKEN: office");
    audit_with_rules(4, 2).assert_usage_error("\"house\" is 2, but must be a number from 0 to 1");
}

#[test]
fn sample_resource_trace_is_summarized_and_exported() {
    let run_command = |command| {
        TestDirectory::new()
            .run_command(create_gildia_command(command).arg(get_project_path("tests/traces/boats.jsonl")))
            .assert_exit_code(0)
            .parse_json()
    };
    let summary = run_command("audit --summary -");
    assert_eq!(summary["resources"]["boat"]["visits_per_rank"], json!([2, 1, 1, 1]));
    assert_eq!(summary["resources"]["tunnel"]["use"], json!(800.0 / 3600.0));
    assert!(summary.get("robberies").is_none() && summary["notes"] == json!([]));
    let export = run_command("export --format perfetto -o -").to_string();
    for expected_text in ["boat 1, track 1", "held by rank 3 as north", "cooldown", "held back for 450"] {
        assert!(export.contains(expected_text), "{expected_text}");
    }
}
