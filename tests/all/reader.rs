//! Tests of the trace reader: accepted formatting variants, and rejection of invalid input.

use std::{fs, io, process::Command};

use gildia::audit::Audit;
use gildia::trace::Trace;
use gildia::view::{Format, Timeline};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, get_project_path, parse_json_lines};

const HEADER: &str = r#"{"gildia_trace":1,"thieves":2,"desks":2,"houses":1,"quarantine_ns":0}"#;

fn read_clean_trace() -> String {
    fs::read_to_string(get_project_path("tests/traces/clean.jsonl")).unwrap()
}

fn audit_files(files: &[(&str, &str)]) -> CommandOutput {
    let directory = TestDirectory::new();
    files.iter().for_each(|(name, text)| directory.write_file(&format!("t/{name}.jsonl"), text));
    directory.run_gildia("audit t")
}

/// Returns the header and the lines of `rank` from `clean.jsonl`.
fn extract_rank_trace(rank: u32) -> String {
    let is_selected = |line: &&str| line.contains("gildia_trace") || line.starts_with(&format!("{{\"rank\":{rank},"));
    read_clean_trace().lines().filter(is_selected).map(|line| format!("{line}\n")).collect()
}

#[test]
fn audit_is_independent_of_trace_formatting() {
    let clean_trace = read_clean_trace();
    let reverse_keys = |line: Value| {
        format!(
            "{}\n",
            line.as_object().unwrap().iter().rev().map(|(key, value)| (key, value.clone())).collect::<Value>()
        )
    };
    let expected = audit_files(&[("a", &clean_trace)]).assert_exit_code(0).stdout;
    for variant in [
        clean_trace.replace('\n', "\r\n"),
        format!("\u{feff}{clean_trace}"),
        format!("\n \n{}", clean_trace.replace('\n', "\n\t\n")),
        clean_trace.trim_end().to_owned(),
        clean_trace.replace(',', " , "),
        parse_json_lines(&clean_trace).into_iter().map(reverse_keys).collect(),
        clean_trace.replace("}\n", ",\"mood\":{\"é\":[1,null]}}\n"),
        clean_trace.replace("\"ev\":\"end\"", "\"ev\":\"end\",\"house\":\"mine\",\"to\":-1.5"),
        clean_trace.replace(",\"clock", ".0,\"clock").replace(",\"ev", "e0,\"ev").replace("300000000", "3e8"),
        clean_trace.replace(",\"clock", ".25,\"clock"),
        (0..4).map(|rank| extract_rank_trace(rank).trim_end().to_owned()).collect(),
        (0..4).map(|rank| format!("\u{feff}{}", extract_rank_trace(rank).trim_end())).collect(),
        (0..4).map(|rank| format!("\u{feff}{}", extract_rank_trace(rank))).collect(),
    ] {
        assert_eq!(audit_files(&[("a", &variant)]).assert_exit_code(0).stdout, expected);
    }
}

#[test]
fn unknown_or_malformed_optional_event_does_not_change_verdict() {
    for line in [
        r#"{"ev":"coffee","rank":"everybody"}"#,
        r#"{"rank":0,"t":0,"ev":"state","name":3}"#,
        r#"{"rank":9,"ev":"joined"}"#,
        r#"{"rank":0,"t":0,"ev":"state","name":"after its end"}"#,
    ] {
        audit_files(&[("a", &format!("{}{line}\n", read_clean_trace()))])
            .assert_exit_code(0)
            .assert_stdout_contains("Note: skipped")
            .assert_stdout_contains("t/a.jsonl:197");
    }
}

#[test]
fn misspelled_send_event_is_reported_as_cause() {
    audit_files(&[("a", &read_clean_trace().replace("\"send\"", "\"Sent\""))])
        .assert_exit_code(3)
        .assert_stdout_contains("probably means \"send\"");
}

#[test]
fn named_pipe_in_trace_directory_is_rejected() {
    let directory = TestDirectory::new();
    directory.write_file("t/a.jsonl", read_clean_trace());
    directory.run_command(Command::new("mkfifo").arg("t/x.jsonl")).assert_exit_code(0);
    directory.run_gildia("audit t").assert_usage_error("t/x.jsonl is not a regular file");
}

#[test]
fn truncated_line_or_missing_file_makes_trace_incomplete() {
    let [rank_0_trace, rank_1_trace, rank_2_trace, rank_3_trace] = [0, 1, 2, 3].map(extract_rank_trace);
    audit_files(&[("a", &rank_0_trace), ("b", &rank_1_trace), ("c", &rank_2_trace), ("d", &rank_3_trace)])
        .assert_exit_code(0);
    audit_files(&[("a", &rank_0_trace), ("b", &rank_1_trace), ("c", &rank_2_trace)])
        .assert_exit_code(3)
        .assert_stdout_contains("thief 3 has no events");
    for truncated_trace in
        ["", &rank_3_trace[..20], &rank_3_trace[..rank_3_trace.len() - 5], &format!("{rank_3_trace}{{\"rank\":3,")]
    {
        audit_files(&[("0", truncated_trace), ("a", &rank_0_trace), ("b", &rank_1_trace), ("c", &rank_2_trace)])
            .assert_exit_code(3)
            .assert_stdout_contains("t/0.jsonl:");
    }
    let truncated_prefix = &rank_0_trace[..rank_0_trace.len() - 5];
    for truncated_trace in [
        truncated_prefix.into(),
        format!("{truncated_prefix}\n"),
        format!("{rank_0_trace}\0\0\0"),
        format!("{truncated_prefix}{}", "\0".repeat(3 << 20)),
    ] {
        audit_files(&[("a", &truncated_trace), ("b", &rank_1_trace), ("c", &rank_2_trace), ("d", &rank_3_trace)])
            .assert_exit_code(3)
            .assert_stdout_contains("Cut off");
        audit_files(&[("joined", &[truncated_trace.as_str(), &rank_1_trace, &rank_2_trace, &rank_3_trace].concat())])
            .assert_exit_code(3)
            .assert_stdout_contains("Cut off");
    }
}

#[test]
fn invalid_line_is_rejected_with_file_and_line_number() {
    let send_line = r#"{"rank":0,"t":0,"ev":"send","id":4,"to":1,"kind":"k"}"#;
    let receive_line = r#"{"rank":1,"t":0,"ev":"recv","from":0,"id":4}"#;
    let end_line = r#"{"rank":0,"t":0,"ev":"end"}"#;
    for (lines, expected_error) in [
        (&["hello"][..], "2: this line is not a JSON object"),
        (&["{\"rank\":0,,}"], "2: malformed JSON"),
        (&["{\"rank\":0,", end_line], "2: malformed JSON"),
        (&[r#"{"rank":2,"t":0,"ev":"end"}"#], "2: \"rank\" is 2, but must be a number from 0 to 1"),
        (&[r#"{"rank":0,"t":-1,"ev":"end"}"#], "2: \"t\" must be a number of nanoseconds"),
        (&[r#"{"rank":0.5,"t":0,"ev":"end"}"#], "2: \"rank\" must be a number from 0 to 1"),
        (&[r#"{"rank":0,"t":0}"#], "2: \"ev\" is missing"),
        (&[r#"{"rank":0,"t":0,"ev":"house_enter","house":1}"#], "2: \"house\" is 1"),
        (&[&send_line.replace("\"to\":1", "\"to\":\"many\"")], "2: \"to\" must be"),
        (&[send_line, send_line], "3: send ids must be strictly increasing"),
        (&[end_line, send_line], "3: thief 0 has an event after its \"end\""),
        (&[end_line, receive_line], "3: thief 1 receives message 4 of thief 0, which ended without sending it"),
        (&[send_line, receive_line, receive_line], "4: thief 1 receives message 4 of thief 0 a second time"),
        (
            &[&send_line.replace("\"to\":1", "\"to\":0"), receive_line],
            "3: thief 1 receives message 4 of thief 0, which was not sent to it",
        ),
        (
            &[
                r#"{"rank":0,"t":0,"ev":"recv","from":1,"id":0}"#,
                send_line,
                receive_line,
                r#"{"rank":1,"t":0,"ev":"send","id":0,"to":0,"kind":""}"#,
            ],
            "2: causal cycle",
        ),
        (&[&HEADER.replace("\"houses\":1", "\"houses\":2")], "2: this header differs from the header at"),
        (&[&" ".repeat(3 << 20)], "2: this line is longer than the limit"),
    ] {
        audit_files(&[("a", &format!("{HEADER}\n{}\n", lines.join("\n")))])
            .assert_usage_error(&format!("t/a.jsonl:{expected_error}"));
    }
}

#[test]
fn invalid_header_or_directory_with_multiple_runs_is_rejected() {
    audit_files(&[("a", ""), ("b", "{\"gild")])
        .assert_usage_error("t/a.jsonl:1: no file of this trace has a complete header");
    audit_files(&[("a", read_clean_trace().split_once('\n').unwrap().1)])
        .assert_usage_error("t/a.jsonl:1: a trace file must start with a header");
    audit_files(&[("a", &HEADER.replace("trace\":1", "trace\":4"))])
        .assert_usage_error("t/a.jsonl:1: trace format version 4 is unknown");
    audit_files(&[("a", &HEADER.replace("thieves\":2", "thieves\":4000000000"))]).assert_usage_error("from 2 to 16384");
    audit_files(&[("a", &extract_rank_trace(0)), ("copy", &extract_rank_trace(0))])
        .assert_usage_error("t/copy.jsonl:3: thief 0 also has events in t/a.jsonl");
    let create_header = |run_id| HEADER.replace('}', &format!(",\"run\":\"{run_id}\"}}"));
    audit_files(&[("a", &create_header(1)), ("b", &create_header(2))])
        .assert_usage_error("t/b.jsonl:1: this header differs from the header at t/a.jsonl:1");
    TestDirectory::new().run_gildia("audit nowhere").assert_usage_error("cannot read nowhere");
    TestDirectory::new().run_gildia("audit .").assert_usage_error("contains no *.jsonl file");
}

#[test]
fn audit_terminates_on_many_unclosed_visits_with_large_capacity() {
    let header = HEADER.replace("desks\":2", "desks\":100000000");
    let enter_lines = "{\"rank\":0,\"t\":0,\"ev\":\"office_enter\"}\n".repeat(500_000);
    audit_files(&[("a", &format!("{header}\n{enter_lines}"))])
        .assert_exit_code(1)
        .assert_stdout_contains("without having heard that its pair left the office");
}

#[test]
fn export_handles_maximum_timestamp() {
    let directory = TestDirectory::new();
    directory.write_file("t.jsonl", read_clean_trace().replacen("\"t\":52834", &format!("\"t\":{}", u64::MAX), 1));
    let log = directory.run_gildia("export t.jsonl --format shiviz -o -").assert_exit_code(0).stdout;
    assert_eq!(log.lines().count(), 2 * read_clean_trace().lines().count());
}

#[test]
fn control_characters_in_trace_are_escaped() {
    let state_event = json!({"rank": 0, "t": 0, "ev": "state", "name": "\x1b[2Jgone"});
    audit_files(&[("a", &format!("{HEADER}\n{state_event}\n"))])
        .assert_exit_code(3)
        .assert_stdout_contains("is in \\u{1b}[2Jgone");
    let invalid_version_header = HEADER.replace("trace\":1", "trace\":\"\u{9b}2J\"");
    let unknown_event = json!({"ev": "\x1b[2J"});
    for text in [invalid_version_header, format!("{HEADER}\n{unknown_event}\n{{"), "hello".into()] {
        let CommandOutput { stdout, stderr, .. } = audit_files(&[("\x1b[2J", &text)]);
        let combined_output = stdout + &stderr;
        assert!(
            combined_output.contains("[2J.jsonl:") && !combined_output.contains(['\x1b', '\u{9b}']),
            "{combined_output:?}"
        );
    }
}

#[test]
fn mutated_trace_causes_no_panic() {
    let (header, events) = TestDirectory::new().simulate_trace("-Z 4 -D 2 -N 3");
    assert_mutations_do_not_panic(&header, &events);
}

#[test]
fn mutated_resource_trace_causes_no_panic() {
    let mut events =
        crate::support::parse_json_lines(&fs::read_to_string(get_project_path("tests/traces/boats.jsonl")).unwrap());
    let mut header = events.remove(0);
    assert_mutations_do_not_panic(&header, &events);
    header["one_clock"] = json!(false);
    events.insert(12, json!({"rank": 0, "t": 700_000_000, "ev": "reopen", "resource": "boat"}));
    assert_mutations_do_not_panic(&header, &events);
}

fn assert_mutations_do_not_panic(header: &Value, events: &[Value]) {
    let directory = TestDirectory::new();
    let boundary_values = [
        json!(0),
        json!(1),
        json!(2),
        json!(3),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(-1),
        json!("all"),
        json!(null),
    ];
    let mut readable_count = 0;
    for seed in 0..600 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut lines: Vec<Value> = [header].into_iter().chain(events).cloned().collect();
        for _ in 0..rng.random_range(1..4) {
            let (index, other_index) = (rng.random_range(0..lines.len()), rng.random_range(1..lines.len()));
            match rng.random_range(0..4) {
                0 => drop(lines.remove(other_index)),
                1 => lines.swap(index, other_index),
                2 => lines.insert(other_index, lines[index].clone()),
                _ => {
                    let mut values: Vec<&mut Value> = lines[index].as_object_mut().unwrap().values_mut().collect();
                    *values.swap_remove(rng.random_range(0..values.len())) =
                        boundary_values.choose(&mut rng).unwrap().clone();
                }
            }
        }
        directory.write_trace("t.jsonl", &lines[0], &lines[1..]);
        let Ok(trace) = Trace::read(&directory.resolve_path("t.jsonl")) else { continue };
        let Ok(audit) = Audit::of(&trace) else { continue };
        assert!(audit.to_string().starts_with(&audit.format_verdict()), "seed {seed}");
        for format in [Format::Page, Format::Perfetto, Format::Shiviz] {
            format.write_timeline(&Timeline::new(&audit, None, None, format).unwrap(), &mut io::sink()).unwrap();
        }
        readable_count += 1;
    }
    assert!(readable_count > 100, "expected more than 100 readable mutants, got {readable_count}");
}
