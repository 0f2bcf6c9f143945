//! Invalid input is reported once per MPI job, before any thief starts.

use super::acquire_job_lock;
use crate::support::{
    TestDirectory,
    launch::{self, GILDIA, SHORT_TIMES, ZERO_TIMES, create_launcher_command},
    send_signal, wait_for_output, wait_until,
};

#[test]
fn invalid_options_are_reported_once() {
    let directory = TestDirectory::new();
    directory.write_file("file", "");
    for (options, expected_error) in [
        ("-P 1", "--desks is 1"),
        ("-D 0", "--houses is 0"),
        ("-Z 5", "-np 5"),
        ("--robbery-time soon", "--robbery-time"),
        ("--rest-time 1000years", "--rest-time"),
        ("--slow 3:2", "there is no thief 3"),
        ("--forever -N 5", "--forever"),
        ("--trace file/t", "--trace file/t"),
        ("--summary nowhere/s.json", "--summary nowhere/s.json"),
        ("--trace t --summary t/rank-2.jsonl", "part of the trace"),
    ] {
        assert!(!directory.run_mpi_job(3, options).assert_usage_error(expected_error).stdout.contains("thief"));
        assert!(!directory.resolve_path("t").exists());
    }
}

#[test]
fn help_and_version_are_printed_once() {
    assert_eq!(TestDirectory::new().run_mpi_job(3, "--help").assert_exit_code(0).stdout.matches("Usage:").count(), 1);
    let version = TestDirectory::new().run_mpi_job(3, "--version").assert_exit_code(0).stdout;
    assert!(
        version.lines().count() == 1 && (version.contains("(Open MPI v") || version.contains("(MPICH ")),
        "{version}"
    );
}

#[test]
fn single_rank_or_missing_launcher_prints_mpirun_hint() {
    TestDirectory::new().run_mpi_job(1, "").assert_usage_error("mpirun -np 6");
    let _job_lock = acquire_job_lock();
    TestDirectory::new().run_gildia("").assert_usage_error("mpirun -np 6");
}

#[test]
fn existing_trace_is_replaced_completely_only_with_force() {
    let directory = TestDirectory::new();
    directory.run_mpi_job(4, &format!("-q {ZERO_TIMES} --trace t")).assert_exit_code(0);
    directory.run_mpi_job(2, "--trace t").assert_usage_error("already holds a trace");
    directory.run_gildia("audit t").assert_exit_code(0).assert_stdout_contains("4 thieves");
    directory.run_mpi_job(2, &format!("-q {ZERO_TIMES} --trace t --force")).assert_exit_code(0);
    directory.run_gildia("audit t").assert_exit_code(0).assert_stdout_contains("2 thieves");
}

#[test]
fn error_on_one_rank_stops_all_ranks() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    directory.write_file("file", "");
    for (other_rank_options, last_rank_options, expected_error) in [
        ("-P 4", "-P 6", "different options: -P 6 here, but -P 4 on rank 0"),
        ("", "--seed 1", "--seed 1 here"),
        ("--trace t", "", "no --trace here"),
        ("", "-P x", "--desks"),
        ("--trace t", "--trace file/t", "on rank 2: --trace file/t"),
        ("--trace . --summary s.json", "--trace s.json --summary s.json", "on rank 2: --summary s.json"),
    ] {
        let mut job = create_launcher_command(120);
        job.args(["-np", "2", GILDIA])
            .args(other_rank_options.split_whitespace())
            .args([":", "-np", "1", GILDIA])
            .args(last_rank_options.split_whitespace());
        directory.run_command(&mut job).assert_usage_error(expected_error);
    }
}

#[test]
fn serial_command_runs_once_per_process() {
    assert_eq!(TestDirectory::new().run_mpi_job(3, "sim -q").assert_exit_code(0).stdout.matches("Summary").count(), 3);
}

#[test]
fn running_job_locks_all_trace_directories() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    directory.write_file("s.json", "old");
    let format_launch_arguments = |trace_directory| {
        format!("-np 2 {GILDIA} -q --forever {SHORT_TIMES} --summary s.json --trace {trace_directory}")
    };
    let job = directory.spawn_command(
        create_launcher_command(120)
            .args(format!("{} : {}", format_launch_arguments("a"), format_launch_arguments("b")).split_whitespace()),
    );
    wait_until("both trace directories have rank files", || {
        directory.resolve_path("a/rank-0.jsonl").exists() && directory.resolve_path("b/rank-3.jsonl").exists()
    });
    assert!(!directory.resolve_path("s.json").exists());
    directory.run_gildia("sim --trace a --force").assert_usage_error("in use by another run");
    directory
        .run_command(&mut launch::create_mpirun_command(3, "--trace b --force", 120))
        .assert_usage_error("in use by another run");
    send_signal("USR1", launch::list_rank_pids(job.id())[0]);
    wait_for_output(job).assert_exit_code(0);
    assert_eq!(
        [directory.list_directory("a"), directory.list_directory("b")],
        ["rank-0.jsonl rank-1.jsonl", "rank-2.jsonl rank-3.jsonl"]
    );
}

#[test]
fn sigterm_terminates_ranks_with_blocked_output() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let _full_pipe = directory.open_full_fifo("pipe");
    let rank_script = format!("exec '{GILDIA}' --forever {ZERO_TIMES} --trace t -vv >pipe");
    let job = directory.spawn_command(create_launcher_command(120).args(["-np", "3", "bash", "-c", &rank_script]));
    wait_until("every rank has a trace file", || {
        (0..3).all(|rank| directory.resolve_path(&format!("t/rank-{rank}.jsonl")).exists())
    });
    send_signal("TERM", launch::list_rank_pids(job.id())[0]);
    let output = wait_for_output(job);
    assert!(
        output.exit_code != Some(0) && !output.stderr.contains("time limit") && !output.stderr.contains("TIMED OUT"),
        "{output:?}"
    );
    directory.run_gildia("audit t").assert_exit_code(3);
}
