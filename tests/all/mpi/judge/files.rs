//! The judge's own input and output files.

use std::{fs, process::Command};

use super::{LOCK_RULES, compile_misbehaving_program};
use crate::mpi::acquire_job_lock;
use crate::support::{TestDirectory, create_gildia_command, send_signal, wait_for_output, wait_until};

#[test]
fn invalid_rules_file_is_rejected_before_launch() {
    let directory = TestDirectory::new();
    for (valid_text, invalid_text, expected_error) in [
        ("capacity = 1", "capacty = 1", "2: the key capacty is unknown: did you mean capacity?"),
        ("capacity = 1", "capacity = 0", "2: capacity is 0"),
        ("capacity = 1", "capacity = 1\ncooldown = '3'", "3: \"3\" is not a time"),
        ("'out'", "'(out'", "9: match is not a valid regular expression: unclosed group"),
        ("'out'", "'(?<unit>out)'", "9: the group (?<unit>…) is unknown"),
        ("leave = 'lock'", "leave = 'lok'", "10: there is no [resource.lok]"),
        ("leave = 'lock'", "fact = 'paired'", "10: a fact needs a [guild]"),
        ("[[line]]\nmatch = 'out'", "[[line]\nmatch = 'out'", "8: "),
    ] {
        directory.write_file("r.toml", LOCK_RULES.replace(valid_text, invalid_text));
        directory
            .run_gildia("judge -n 2 --rules r.toml -- touch started")
            .assert_usage_error(&format!("r.toml:{expected_error}"));
    }
    assert_eq!(fs::read_dir(directory.resolve_path("")).unwrap().count(), 1);
}

#[test]
fn unsuitable_program_is_reported_as_unrunnable() {
    let directory = compile_misbehaving_program();
    directory.write_file("plain.c", "int main(void) { return 0; }");
    directory.run_command(Command::new("cc").args(["-static", "plain.c", "-o", "static"])).assert_exit_code(0);
    for (program, expected_error) in
        [("./none", "is missing"), ("program", "write ./program"), ("./static", "static"), ("true", "non-MPI")]
    {
        directory.run_judge(&format!("-n 2 -- {program}")).assert_usage_error(expected_error);
        assert_eq!(directory.read_summary()["verdict"], "unrunnable");
    }
}

#[test]
fn previous_runs_are_replaced_only_with_force_and_no_foreign_files() {
    let directory = compile_misbehaving_program();
    let command = "-n 2 --time-limit 5s --rules rules.toml -- ./program calm";
    directory.run_judge(&format!("--runs 2 {command}")).assert_exit_code(0);
    directory.run_gildia(&format!("judge -o out {command}")).assert_usage_error("--force");
    directory.run_gildia(&format!("judge --summary rules.toml {command}")).assert_usage_error("name another file");
    directory.run_judge(&format!("--runs 1 {command}")).assert_exit_code(0);
    assert!(!directory.resolve_path("out/run-2").exists());
    directory.write_file("out/run-1/notes.txt", "mine");
    directory.run_judge(command).assert_usage_error("notes.txt was not written by the judge");
}

#[test]
fn rejected_judge_command_modifies_no_file() {
    let directory = compile_misbehaving_program();
    directory.run_judge("-n 2 --runs 1 --time-limit 5s --rules rules.toml -- ./program calm").assert_exit_code(0);
    for (arguments, expected_error) in [
        ("--summary s.json -n 500 ./program", "from 1 to 256 ranks"),
        ("--summary s.json -n 0 ./program", "from 1 to 256 ranks"),
        ("--summary s.json -n 2 --rules missing.toml ./program", "missing.toml"),
        ("--summary s.json -n 2 --replay rules.toml ./program", "cannot read the schedule rules.toml"),
        ("-n 2 ./porgram", "is missing"),
        ("-n 2 true", "non-MPI"),
    ] {
        directory.assert_usage_error_without_changes(&format!("judge -o out --force {arguments}"), expected_error);
    }
}

#[test]
fn force_deletes_only_runs_that_judge_wrote() {
    let directory = compile_misbehaving_program();
    directory.run_judge("-n 2 --runs 1 --time-limit 5s --rules rules.toml -- ./program calm").assert_exit_code(0);
    directory.run_gildia("sim --trace simulated/run-1").assert_exit_code(0);
    directory.write_file("years/run-2024/run.html", "mine");
    directory.write_file("years/run-2024/rank-1.txt", "mine");
    fs::create_dir(directory.resolve_path("linked")).unwrap();
    std::os::unix::fs::symlink("../out/run-1", directory.resolve_path("linked/run-1")).unwrap();
    directory.write_file("out/run-1/run.html", "mine");
    for output_directory in ["simulated", "years", "linked", "out"] {
        directory.assert_usage_error_without_changes(
            &format!("judge -o {output_directory} --force -n 2 ./program"),
            "not written by the judge",
        );
    }
    directory
        .assert_usage_error_without_changes("judge -o simulated/run-1 --force -n 2 ./program", "is never replaced");
}

#[test]
fn interrupted_judge_writes_no_summary_and_preserves_previous_results() {
    let directory = compile_misbehaving_program();
    let command = "-n 2 --time-limit 5s --rules rules.toml -- ./program calm";
    directory.run_judge(&format!("--runs 1 {command}")).assert_exit_code(0);
    let (old_summary, old_trace) = (directory.read_file("s.json"), directory.read_file("out/run-1/trace.jsonl"));
    let _job_lock = acquire_job_lock();
    let arguments = format!("judge -o out --force --summary s.json --runs 1000000 {command}");
    let judge_process = directory.spawn_command(&mut create_gildia_command(&arguments));
    wait_until("the second run is saved", || directory.resolve_path("out/run-2").exists());
    send_signal("INT", judge_process.id());
    wait_for_output(judge_process).assert_exit_code(130);
    assert!(!directory.resolve_path("s.json").exists());
    assert_eq!(directory.read_file("s.json.gildia-previous"), old_summary);
    assert_eq!(directory.read_file("out/gildia-previous/run-1/trace.jsonl"), old_trace);
    directory.run_command(&mut create_gildia_command(&arguments.replace("1000000", "1"))).assert_exit_code(0);
    assert_eq!(directory.list_directory("out"), "run-1");
}
