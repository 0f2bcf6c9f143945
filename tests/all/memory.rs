//! Under `ulimit`, a command either completes or exits with an error, and never aborts on a failed allocation.

use std::process::Command;

use gildia::driver::sim;
use gildia::guild::{Assign, DurationDistribution, SECOND};

use crate::support::{CommandOutput, TestDirectory, create_scenario, get_scenario_protocol, launch::GILDIA};

const ZERO_DURATION_OPTIONS: &str = "--paperwork-time 0 --robbery-time 0 --latency 0";

impl TestDirectory {
    fn run_with_ulimit(&self, ulimit_option: &str, arguments: &str) -> CommandOutput {
        self.run_command(Command::new("bash").args([
            "-c",
            &format!("ulimit {ulimit_option}; exec \"$0\" {arguments}"),
            GILDIA,
        ]))
    }
}

#[test]
fn simulation_is_rejected_only_above_memory_limit() {
    let directory = TestDirectory::new();
    for ulimit_option in ["-v 600000", "-d 400000"] {
        for (arguments, expected_error) in [
            ("sim -Z 3000 -N 3000".into(), "broadcasts to all the others"),
            ("sim -Z 1400 --latency 1ms".into(), "broadcasts to all the others"),
            ("sweep -Z 4,3000 -N 3000".into(), "broadcasts to all the others"),
            ("sim --protocol token -Z 2000000".into(), "each thief takes"),
            (format!("sim -Z 2 -D 100000000 --time-limit 1s {ZERO_DURATION_OPTIONS}"), "in quarantine"),
            (
                "sim -D 100000000 -N 50000000 --quarantine-time 30d --robbery-time 1ms --paperwork-time 0".into(),
                "in quarantine",
            ),
            ("sim --protocol token -D 100000000 -N 50000000".into(), "each house's lock"),
        ] {
            directory.run_with_ulimit(ulimit_option, &arguments).assert_usage_error(expected_error);
        }
        directory.run_with_ulimit(ulimit_option, "sim -q -Z 300 -N 300").assert_exit_code(0);
        directory
            .run_with_ulimit(ulimit_option, "sim -q -D 100000000 --protocol token --time-limit 1m")
            .assert_exit_code(0);
        directory.run_with_ulimit(ulimit_option, "sweep -Z 4,8 -N 50").assert_exit_code(0);
    }
}

#[test]
fn large_house_count_is_accepted_when_few_houses_have_state() {
    let check_memory = |scenario: &_, memory_bytes| {
        sim::check_feasibility(scenario, &get_scenario_protocol(scenario).get_description(), memory_bytes)
    };
    let mut scenario = create_scenario([2, 2, 100_000_000, 1_000_000_000]);
    assert!(
        check_memory(&scenario, 1 << 20).is_ok(),
        "each quarantine ends before the next robbery, so little state is stored"
    );
    scenario.times.paperwork = DurationDistribution::Fixed(0);
    scenario.times.robbery = DurationDistribution::Fixed(0);
    scenario.times.quarantine = 1_000_000 * SECOND;
    assert!(check_memory(&scenario, 1 << 30).is_err());
    scenario.charter.assign = Assign::Random;
    assert!(
        check_memory(&scenario, 1 << 30).is_ok(),
        "the only pair soon blocks on a quarantined house, which bounds the state"
    );
    scenario.protocol = "token".into();
    assert!(check_memory(&scenario, 1 << 30).is_err());
}

#[test]
fn time_limit_is_rejected_when_slow_factors_round_durations_to_zero() {
    let time_options = "--paperwork-time 0 --robbery-time 100ns --quarantine-time 0 --latency 0 --time-limit 1ms";
    let directory = TestDirectory::new();
    directory
        .run_gildia(&format!("sim -q -Z 2 {time_options} --slow 0:0.001 --slow 1:0.001"))
        .assert_usage_error("never reached");
    directory.run_gildia(&format!("sim -q -Z 2 {time_options} --slow 0:0.5 --slow 1:0.5")).assert_exit_code(0);
}

#[test]
fn search_exceeding_memory_limit_returns_no_verdict() {
    for ulimit_option in ["-v 150000", "-d 60000"] {
        TestDirectory::new()
            .run_with_ulimit(ulimit_option, "check -Z 8 -N 8")
            .assert_exit_code(3)
            .assert_stdout_contains("--memory-limit");
    }
}

#[test]
fn oversized_trace_is_rejected_and_view_suggests_time_range() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim -q -N 5000 --trace t").assert_exit_code(0);
    for command in ["audit t", "view t -o out", "export t --format perfetto -o out"] {
        directory.run_with_ulimit("-d 30000", command).assert_usage_error("memory");
    }
    let output =
        directory.run_with_ulimit("-d 130000", "view t -o out").assert_usage_error("in the memory that is free");
    let range_options = output.stderr.split_once("as in ").unwrap().1;
    directory.run_with_ulimit("-d 130000", &format!("view t -o out {range_options}")).assert_exit_code(0);
}
