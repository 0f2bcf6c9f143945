//! Tests that a protocol defined outside the crate (examples/central.rs) supports every subcommand.

use std::{fs, process::Command};

use gildia::catalog;
use gildia::driver::rerun::DivergenceError;
use gildia::protocol::{Knowledge, classic::Classic};
use gildia::trace::{Causality, Trace};

use crate::support::{
    CommandOutput, TestDirectory, find_example, get_project_path, get_scenario_protocol, list_protocol_names,
};

impl TestDirectory {
    fn run_central(&self, arguments: &str) -> CommandOutput {
        self.run_command(Command::new(find_example("central")).args(arguments.split_whitespace()))
    }
}

#[test]
fn central_traces_pass_audit_and_render() {
    let directory = TestDirectory::new();
    for options in
        ["", "-Z 2", "-Z 7 -P 3 -D 2 --assign random --rest-time 0..1s", "--time-limit 10s --latency exp:50ms"]
    {
        directory
            .run_central(&format!("sim {options} --trace t --force"))
            .assert_exit_code(0)
            .assert_stdout_contains("central protocol");
        directory.run_gildia("audit t").assert_exit_code(0);
        directory.run_gildia("view t -o t.html").assert_exit_code(0);
        directory.run_central("view t -o t.html").assert_exit_code(0);
    }
    directory.run_central("sim -v").assert_stdout_contains("thief 0 is in Joined; unpaired []");
}

#[test]
fn full_office_is_reported_as_desk_wait() {
    let summary = TestDirectory::new()
        .run_central("sim -Z 8 -P 2 --paperwork-time 1s -N 200 --summary -")
        .assert_exit_code(0)
        .parse_json();
    // Four pairs share one office slot, so a cycle takes 4 s: 1.7 s of tasks and 2.3 s of desk wait.
    assert!((summary["desk_wait_median_s"].as_f64().unwrap() - 2.3).abs() < 0.05, "{summary}");
}

#[test]
fn central_passes_model_check() {
    for options in ["", "-Z 4 -D 1", "-D 2 --assign random", "-N 1 --stop-anytime"] {
        TestDirectory::new()
            .run_central(&format!("check {options}"))
            .assert_exit_code(0)
            .assert_stdout_contains("central protocol")
            .assert_stdout_contains("PASS");
    }
}

#[test]
fn central_is_listed_in_help_and_accepted_by_sweep() {
    let directory = TestDirectory::new();
    directory
        .run_central("--help")
        .assert_exit_code(0)
        .assert_stdout_contains("mpirun -np Z central")
        .assert_stdout_contains("[default: central]");
    directory
        .run_central("sweep --protocol central,token -Z 4")
        .assert_exit_code(0)
        .assert_stdout_contains("\ncentral,")
        .assert_stdout_contains("\ntoken,");
    directory
        .run_central("sim --fault early-reopen")
        .assert_usage_error("the central protocol has no --fault early-reopen");
    directory.run_gildia("sim --protocol central").assert_usage_error("invalid value 'central'");
}

/// Replays `trace` with `protocol`, and returns the final local state of thief 0.
fn replay_trace(trace: &Trace, protocol: &dyn catalog::Protocol) -> Result<Knowledge, DivergenceError> {
    let (mut replay, mut knowledge) = (protocol.rerun(&trace.header).unwrap(), Knowledge::default());
    for event in Causality::from_trace(trace).unwrap().iter_in_causal_order() {
        replay.apply_event(trace, event)?;
    }
    replay.describe_thief(gildia::guild::Rank(0), &mut knowledge);
    Ok(knowledge)
}

#[test]
fn each_protocol_replays_only_its_own_traces() {
    let directory = TestDirectory::new();
    for protocol_name in list_protocol_names() {
        let policy_options = if protocol_name == "relay" { "-D 2 -N 60" } else { "-D 2 --assign random" };
        for options in [policy_options, "--rest-time exp:1s --time-limit 9s --latency exp:10ms"] {
            directory.simulate_trace(&format!("--protocol {protocol_name} {options}"));
            let trace = Trace::read(&directory.resolve_path("sim")).unwrap();
            assert!(
                replay_trace(&trace, get_scenario_protocol(trace.header.scenario.as_ref().unwrap())).is_ok(),
                "{protocol_name} {options}"
            );
            let classic = catalog::create_protocol::<Classic>();
            assert_eq!(
                classic.rerun(&trace.header).is_some() && replay_trace(&trace, classic).is_ok(),
                protocol_name == "classic"
            );
        }
    }
    let stored_trace = Trace::read(&get_project_path("tests/traces/released-counterexample.jsonl")).unwrap();
    assert!(
        replay_trace(&stored_trace, catalog::create_protocol::<Classic>())
            .unwrap()
            .to_string()
            .starts_with("; queue [")
    );
}

#[test]
fn state_and_message_names_occur_only_in_protocol_modules() {
    let mut names: Vec<&str> = Vec::new();
    for protocol in catalog::BUILT_IN {
        names.extend(protocol.get_description().states.iter().flat_map(|(_, states)| states.iter()));
        names.extend(protocol.get_message_kinds());
    }
    // Names without an underscore are also common English words, and would give false positives.
    names.retain(|name| name.contains('_'));
    let find_output = Command::new("find")
        .arg(get_project_path("src"))
        .args(["-type", "f", "-not", "-path", "*/protocol/*"])
        .output();
    for path in String::from_utf8(find_output.unwrap().stdout).unwrap().lines() {
        let source = fs::read_to_string(path).unwrap();
        assert_eq!(names.iter().find(|&name| source.contains(name)), None, "{path}");
    }
}
