//! Tests of the diagnostics for a faulty protocol, tests/programs/protocols/faulty.rs.

use std::process::Command;

use crate::support::{CommandOutput, TestDirectory, find_example, server::TestServer};

const SIZE_OPTIONS: &str = "-Z 4 -D 1 -N 2";

fn create_faulty_command(arguments: &str) -> Command {
    let mut command = Command::new(find_example("faulty"));
    command.args(arguments.split_whitespace()).env_remove("RUST_BACKTRACE").env_remove("RUST_LIB_BACKTRACE");
    command
}

fn run_with_injected_panic(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    directory.run_command(create_faulty_command(arguments).env("FAULTY_PANIC", "1"))
}

#[track_caller]
fn assert_stderr_contains(output: &CommandOutput, expected_texts: &[&str]) {
    assert_eq!(expected_texts.iter().find(|text| !output.stderr.contains(*text)), None, "{}", output.stderr);
}

#[test]
fn check_finds_shallow_deadlock_in_large_state_space() {
    for size_options in [SIZE_OPTIONS, "-Z 6 -P 6 -D 1 -N 6"] {
        let output = TestDirectory::new()
            .run_command(&mut create_faulty_command(&format!("check {size_options} --rule deadlock --time-limit 10m")));
        let output = output
            .assert_exit_code(1)
            .assert_stdout_contains("FAIL: deadlock")
            .assert_stdout_contains("waits in House_wait_for_confirm for a message from");
        let state_count: u64 =
            output.stdout.split("Explored ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(state_count <= 100_000, "{}", output.stdout);
        output.assert_stdout_contains("receives request { stamp: Stamp(").assert_stdout_contains("; lacks votes [");
    }
}

#[test]
fn late_message_is_reported_as_text_and_ignored_under_other_rule() {
    let directory = TestDirectory::new();
    let output = directory.run_command(&mut create_faulty_command("check -Z 2 -D 1 -N 1")).assert_exit_code(1);
    assert!(!output.stdout.contains(" -> "), "{}", output.stdout);
    output.assert_stdout_contains("has finished, but receives").assert_stdout_contains("in a finished run");
    directory
        .run_command(&mut create_faulty_command("check -Z 2 -D 1 -N 1 --rule house"))
        .assert_exit_code(0)
        .assert_stdout_contains("PASS");
}

#[test]
fn sim_panic_reports_backtrace_script_and_reproduction_command() {
    let directory = TestDirectory::new();
    let first_output =
        run_with_injected_panic(&directory, &format!("sim -q {SIZE_OPTIONS} --trace t")).assert_exit_code(70);
    assert_stderr_contains(
        &first_output,
        &["faulty.rs:", "panics: the vote is already granted", "RUST_BACKTRACE=1", "t/moves.txt"],
    );
    assert!(directory.read_file("t/moves.txt").lines().last().unwrap().ends_with(" request"));
    directory.run_gildia("audit t").assert_exit_code(1).assert_stdout_contains("the vote is already granted");
    run_with_injected_panic(&directory, "view t -o t.html").assert_exit_code(0);

    let arguments = first_output.stderr.split_once("To repeat it: faulty ").unwrap().1;
    assert!(arguments.contains("--seed"), "{arguments}");
    let second_output = directory
        .run_command(create_faulty_command(arguments).env("FAULTY_PANIC", "1").env("RUST_BACKTRACE", "1"))
        .assert_exit_code(70);
    assert_stderr_contains(&second_output, &["stack backtrace", "communicate"]);
}

#[test]
fn check_panic_writes_counterexample() {
    let directory = TestDirectory::new();
    let output = run_with_injected_panic(&directory, &format!("check {SIZE_OPTIONS} --rule office --trace t"))
        .assert_exit_code(70);
    assert_eq!(output.stderr.matches("panicked at").count(), 1, "{}", output.stderr);
    output.assert_stdout_contains("A counterexample").assert_stdout_contains("panics: the vote is already granted");
    assert!(directory.read_file("t/moves.txt").lines().last().unwrap().ends_with(" request"));
}

#[test]
fn sweep_panic_marks_rows_as_crashed() {
    let output =
        run_with_injected_panic(&TestDirectory::new(), &format!("sweep {SIZE_OPTIONS} --seeds 5")).assert_exit_code(70);
    assert_eq!(output.stdout.matches(",crashed,").count(), 5, "{}", output.stdout);
    assert_eq!(output.stderr.matches("panicked at").count(), 1, "{}", output.stderr);
    assert_stderr_contains(&output, &["To repeat it: faulty sim"]);
}

#[test]
fn summary_and_audit_list_unsent_message_kinds() {
    let directory = TestDirectory::new();
    for command in ["sim -Z 2 -N 0 --trace t", "audit t"] {
        let summary = directory.run_command(&mut create_faulty_command(&format!("{command} --summary -"))).parse_json();
        assert_eq!(summary["messages_by_kind"]["inquire"], 0, "{command}");
    }
}

#[test]
fn script_of_failed_sim_reproduces_failure_in_play() {
    for options in [
        "--fault skip-house-confirms -Z 4 -D 1",
        "--fault early-reopen -Z 5 -D 2 --assign random --time-limit 9s",
        "--fault per-tag-fifo -Z 3 --latency exp:1s --rest-time 0..1s",
    ] {
        let directory = TestDirectory::new();
        let output = directory.run_gildia(&format!("sim -q --seed 1 --trace t {options}")).assert_exit_code(1);
        assert_stderr_contains(&output, &["gildia play --script t/moves.txt"]);
        assert_eq!(
            TestServer::start(&directory, "play --script t/moves.txt").get_json("api/frame/-1")[1]["hasNewViolation"],
            true
        );
        directory.run_gildia("sim --trace t --force").assert_exit_code(0);
        assert_eq!(directory.list_directory("t"), "trace.jsonl");
    }
    let output = TestDirectory::new().run_gildia("sim -q --trace t --fault early-reopen -Z 17").assert_exit_code(1);
    assert_stderr_contains(&output, &["no moves.txt was written"]);
}
