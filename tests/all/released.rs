//! Files and programs that a released gildia wrote or documented keep working. tests/released/ is never edited.

#[path = "../released/central.rs"]
#[expect(dead_code, reason = "compiling the released example against today's library is the test")]
#[rustfmt::skip]
mod central;

use std::{fs, path::PathBuf};

use gildia::catalog;
use gildia::driver::{Observers, stepper::Script};
use gildia::guild::Rule;
use gildia::trace::{Causality, Trace};
use serde_json::Value;

use crate::support::{TestDirectory, create_gildia_command, get_project_path, get_scenario_protocol};

const PROTOCOLS: [&str; 3] = ["classic", "token", "relay"];
/// The options with which the released traces and summaries were written.
const SIM_OPTIONS: &str = "-Z 5 -P 2 -D 2 -N 5 --seed 3 --rest-time 0..1s";

fn get_released_path(name: &str) -> PathBuf {
    get_project_path("tests/released").join(name)
}

fn read_released_file(name: &str) -> String {
    fs::read_to_string(get_released_path(name)).unwrap()
}

fn list_keys(object: &Value) -> Vec<&String> {
    object.as_object().unwrap().keys().collect()
}

#[test]
fn released_trace_replays_without_divergence() {
    for name in PROTOCOLS {
        let trace = Trace::read(&get_released_path(&format!("{name}.jsonl"))).unwrap();
        let mut replay = get_scenario_protocol(trace.header.scenario.as_ref().unwrap()).rerun(&trace.header).unwrap();
        for event in Causality::from_trace(&trace).unwrap().iter_in_causal_order() {
            assert!(replay.apply_event(&trace, event).is_ok(), "{name}: {event:?}");
        }
    }
}

#[test]
fn audit_of_released_trace_matches_released_summary() {
    for name in PROTOCOLS {
        let trace_path = get_released_path(&format!("{name}.jsonl"));
        let audit = TestDirectory::new()
            .run_command(create_gildia_command("audit --summary -").arg(trace_path))
            .assert_exit_code(0)
            .parse_json();
        let summary: Value = serde_json::from_str(&read_released_file(&format!("{name}-summary.json"))).unwrap();
        for key in ["robberies", "elapsed_s", "messages", "messages_formula", "office_use", "desk_wait_mean_s"] {
            assert_eq!(audit.get(key), Some(&summary[key]), "{name}: {key}");
        }
    }
}

#[test]
fn sim_writes_released_header_and_summary_keys() {
    for name in PROTOCOLS {
        let directory = TestDirectory::new();
        let summary = directory
            .run_gildia(&format!("sim --protocol {name} {SIM_OPTIONS} --trace t --summary -"))
            .assert_exit_code(0);
        let released_trace = read_released_file(&format!("{name}.jsonl"));
        assert_eq!(directory.read_file("t/trace.jsonl").lines().next(), released_trace.lines().next());
        let released_summary = serde_json::from_str(&read_released_file(&format!("{name}-summary.json"))).unwrap();
        let summary = summary.parse_json();
        let keys = list_keys(&summary);
        assert!(list_keys(&released_summary).iter().all(|key| keys.contains(key)), "{keys:?}");
    }
}

#[test]
fn protocols_keep_released_message_kinds_and_state_names() {
    let mut names = String::new();
    for protocol in &catalog::BUILT_IN[..PROTOCOLS.len()] {
        let description = protocol.get_description();
        let states: Vec<&str> = description.states.iter().flat_map(|(_, states)| states.iter().copied()).collect();
        names += &format!("{}\n{}\n{}\n", description.name, protocol.get_message_kinds().join(" "), states.join(" "));
    }
    assert_eq!(names, read_released_file("names.txt"));
}

#[test]
fn released_script_reaches_its_violation() {
    let script: Script = read_released_file("moves.txt").parse().unwrap();
    let mut stepper =
        get_scenario_protocol(&script.scenario).create_stepper(&script.scenario, &mut Observers::default());
    script.apply_transitions(&mut stepper, &mut Observers::default()).unwrap();
    assert_eq!(stepper.failures()[0].rule, Rule::Pairing);
}

#[test]
fn help_lists_every_released_option() {
    for line in read_released_file("options.txt").lines() {
        let (command, options) = line.split_once(':').unwrap();
        let help = TestDirectory::new().run_gildia(&format!("{command} --help")).assert_exit_code(0).stdout;
        let words: Vec<&str> = help.split([' ', ',', '\n', '.']).collect();
        for option in options.split_whitespace() {
            assert!(words.contains(&option), "{command} {option}");
        }
    }
}
