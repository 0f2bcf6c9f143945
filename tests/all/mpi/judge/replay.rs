//! A seed repeats a run, and a schedule repeats a failure.

use std::process::Command;

use super::{compile_misbehaving_program, compile_submission};
use crate::mpi::acquire_job_lock;
use crate::support::{TestDirectory, get_project_path, launch::GILDIA};

const RACE_COMMAND: &str = "-n 3 --rules rules.toml --time-limit 1m -- ./program";

fn compile_race() -> TestDirectory {
    compile_submission("tests/programs/judge/cases/ricart_agrawala.c", "tests/programs/judge/cases/section.toml")
}

/// Finds the race, and copies its schedule to `schedule.json`.
fn save_failure(directory: &TestDirectory) {
    directory
        .run_judge(&format!("{RACE_COMMAND} stale_clock"))
        .assert_exit_code(1)
        .assert_stdout_contains("is preempted for");
    directory.write_file("schedule.json", directory.read_file(directory.read_summary()["schedule"].as_str().unwrap()));
}

#[test]
fn seed_gives_the_same_files_with_any_job_count_and_environment() {
    let (race, worker) = (
        compile_race(),
        compile_submission("tests/programs/judge/cases/worker_thread.c", "tests/programs/judge/cases/section.toml"),
    );
    for (directory, arguments) in [(&race, "correct"), (&race, "stale_clock"), (&worker, "forward_late spin")] {
        let read_results = |job_count: usize| {
            let output = directory.run_judge_with(
                &[("PADDING", &"-".repeat(100 * job_count))],
                &format!("--runs 8 --jobs {job_count} {RACE_COMMAND} {arguments}"),
            );
            let runs = directory.read_summary()["runs"].as_array().unwrap().clone();
            let traces =
                runs.iter().map(|run| directory.read_file(&format!("{}/trace.jsonl", run["trace"].as_str().unwrap())));
            (output.stdout, traces.collect::<Vec<_>>())
        };
        let (report, traces) = read_results(1);
        assert!(read_results(5) == (report.clone(), traces.clone()), "{report}");
        assert!(traces.len() == 1 || traces[0] != traces[1]);
    }
}

#[test]
fn replay_says_whether_the_failure_remains() {
    let directory = compile_race();
    save_failure(&directory);
    let trace = directory.read_file(&format!("{}/trace.jsonl", directory.get_reported_run()));
    let replay = |mode| directory.run_judge(&format!("--replay schedule.json {RACE_COMMAND} {mode}"));
    replay("stale_clock").assert_exit_code(1).assert_stdout_contains("BROKEN again");
    assert!(directory.read_file("out/run-1/trace.jsonl") == trace);
    // The schedule may also be in the directory that the replay replaces.
    directory.run_judge(&format!("--replay out/run-1/schedule.json {RACE_COMMAND} stale_clock")).assert_exit_code(1);
    replay("correct").assert_exit_code(0).assert_stdout_contains("the failure is gone");

    let schedule = directory.read_file("schedule.json");
    directory.write_file(
        "schedule.json",
        format!("\u{feff}{}", schedule.replace('\n', "\r\n").replace("pthread_mutex", "sem")),
    );
    replay("correct").assert_exit_code(3).assert_stdout_contains("no longer applies");
    directory.run_judge("--replay schedule.json -n 4 -- ./program").assert_usage_error("the schedule has 3 ranks");
}

#[test]
fn debugger_stops_one_rank_of_the_replay_at_each_breakpoint_hit() {
    let source_path = "tests/programs/judge/cases/worker_thread.c";
    let directory = compile_submission(source_path, "tests/programs/judge/cases/section.toml");
    let command = format!("{RACE_COMMAND} forward_early spin");
    directory.run_judge(&command).assert_exit_code(1);
    // This line follows a busy-wait, which the judge single-steps too.
    let source = std::fs::read_to_string(get_project_path(source_path)).unwrap();
    let line_number = 1 + source.lines().position(|line| line.contains("has left the section")).unwrap();
    let commands = "continue\nprint turn\ncontinue\nprint turn\nnext\ncontinue\nprint turn\nquit\n";
    directory.write_file("commands", format!("break {line_number}\n{commands}"));
    let script = format!("{GILDIA} judge -o debugged --replay out/run-1/schedule.json --debug 2 {command} <commands");
    let _job_lock = acquire_job_lock();
    directory
        .run_command(Command::new("timeout").args(["120", "sh", "-c", &script]))
        .assert_exit_code(1)
        .assert_stdout_contains("$1 = 2\n")
        .assert_stdout_contains("$2 = 5\n")
        .assert_stdout_contains("$3 = 8\n")
        .assert_stdout_contains("BROKEN again");
}

#[test]
fn nondeterministic_program_is_named_and_not_condemned() {
    let directory = compile_misbehaving_program();
    let run_judge =
        |mode| directory.run_judge(&format!("-n 2 --rules rules.toml --runs 2 --time-limit 20s -- ./program {mode}"));
    run_judge("reads-entropy")
        .assert_exit_code(0)
        .assert_stdout_contains("not deterministic")
        .assert_stdout_contains("rank 1 prints \"entropy");
    assert!(!run_judge("prints-addresses").assert_exit_code(0).stdout.contains("not deterministic"));
}
