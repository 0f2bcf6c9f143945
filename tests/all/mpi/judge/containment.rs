//! A misbehaving program cannot harm the judge, the machine or another run.

use std::fs;

use super::compile_misbehaving_program;
use crate::mpi::acquire_job_lock;
use crate::support::{TestDirectory, create_gildia_command, send_signal, wait_for_output, wait_until};

impl TestDirectory {
    /// Counts the live processes of `./program`.
    fn count_program_processes(&self) -> usize {
        let program_path = self.resolve_path("program").canonicalize().unwrap();
        let is_program =
            |entry: &fs::DirEntry| fs::read_link(entry.path().join("exe")).is_ok_and(|path| path == program_path);
        fs::read_dir("/proc").unwrap().flatten().filter(is_program).count()
    }
}

#[test]
fn misbehaving_program_gets_a_verdict_and_leaves_nothing() {
    let directory = compile_misbehaving_program();
    fs::create_dir(directory.resolve_path("temporary")).unwrap();
    let temporary_directory = directory.resolve_path("temporary");
    for (mode, exit_code, text) in [
        ("floods", 1, "rank 1 is in puts within a loop"),
        ("floods-numbers", 3, "rank 1 is in a loop whose state is not seen to repeat"),
        ("forks", 0, "PASS"),
        ("forks-many", 3, "has started over 512 processes"),
        ("reads", 0, "PASS"),
        ("spins", 1, "rank 1 is in a busy-wait at misbehaving.c:"),
        ("counts", 3, "Raise --real-time-limit"),
        ("fills-disk", 3, "wrote a file of over 64 MiB"),
        ("corrupts-heap", 1, "was killed by SIG"),
        ("overflows-stack", 1, "was killed by SIGSEGV"),
        ("kills-group", 1, "was killed by SIGKILL"),
    ] {
        let limit = if mode == "counts" { "1s" } else { "1m" };
        let arguments =
            format!("-n 2 --rules rules.toml --runs 1 --time-limit 30s --real-time-limit {limit} -- ./program {mode}");
        directory
            .run_judge_with(&[("TMPDIR", temporary_directory.to_str().unwrap())], &arguments)
            .assert_stdout_contains(text)
            .assert_exit_code(exit_code);
        assert_eq!(
            (directory.count_program_processes(), directory.list_directory("temporary")),
            (0, String::new()),
            "{mode}"
        );
        let file_sizes = fs::read_dir(directory.resolve_path("out/run-1"))
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len());
        assert!(file_sizes.sum::<u64>() < 16 << 20, "{mode}");
    }
}

#[test]
fn memory_exhaustion_is_inconclusive() {
    // The limit is a share of the available memory, so many jobs make it small.
    let directory = compile_misbehaving_program();
    directory
        .run_judge("-n 2 --rules rules.toml --runs 1 --jobs 64 -- ./program allocates")
        .assert_exit_code(3)
        .assert_stdout_contains("MiB of memory");
}

#[test]
fn interrupted_or_killed_judge_leaks_no_process() {
    for signal_name in ["INT", "KILL"] {
        let (directory, _job_lock) = (compile_misbehaving_program(), acquire_job_lock());
        let judge_process =
            directory.spawn_command(&mut create_gildia_command("judge -n 2 --jobs 1 -- ./program forks-and-counts"));
        wait_until("the fork server, two ranks and a daemon run", || directory.count_program_processes() >= 4);
        send_signal(signal_name, judge_process.id());
        assert_eq!(wait_for_output(judge_process).exit_code, (signal_name == "INT").then_some(130));
        wait_until("all processes have exited", || directory.count_program_processes() == 0);
    }
}

#[test]
fn run_reads_its_input_and_writes_only_its_own_copy() {
    let directory = compile_misbehaving_program();
    directory.write_file("input.txt", "original");
    directory.write_file("obsolete.txt", "original");
    directory
        .run_judge("-n 2 --rules rules.toml --runs 6 --time-limit 20s -- ./program writes-files")
        .assert_exit_code(0);
    assert!(directory.read_file("out/run-6/rank-1.txt").contains("files: original+1 created child"));
    assert_eq!(
        (directory.read_file("input.txt"), directory.read_file("obsolete.txt")),
        ("original".into(), "original".into())
    );
    assert!(!directory.resolve_path("logs").exists());
}
