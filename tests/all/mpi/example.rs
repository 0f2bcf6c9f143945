//! Tests of the example protocols and locks under MPI.

use super::acquire_job_lock;
use crate::locks::LOCKS;
use crate::support::{
    TestDirectory, find_example,
    launch::{SHORT_TIMES, create_launcher_command},
};

#[test]
fn external_protocol_runs_under_mpi() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let mut command = create_launcher_command(120);
    command.args(["-np", "6", &find_example("central"), "--trace", "t"]).args(SHORT_TIMES.split(' '));
    directory
        .run_command(&mut command)
        .assert_exit_code(0)
        .assert_stdout_contains("central protocol")
        .assert_stdout_contains("robberies     20 in");
    directory.run_gildia("audit t").assert_exit_code(0);
}

#[test]
fn panicking_rank_flushes_its_log() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let mut command = create_launcher_command(120);
    command.env("FAULTY_PANIC", "1").args(["-np", "4", &find_example("faulty"), "-vv", "-D", "1", "--trace", "t"]);
    let output = directory.run_command(&mut command).assert_exit_code(70);
    assert!(output.stderr.contains("the vote is already granted"), "{output:?}");
    // The first burglar sends three requests, and a further request triggers the panic.
    assert!(output.stdout.matches("receives request").count() >= 3, "{output:?}");
}

#[test]
fn each_house_lock_runs_under_mpi() {
    for lock in LOCKS.into_iter().chain(["retrying"]) {
        let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
        let mut command = create_launcher_command(120);
        command.args(["-np", "7", &find_example("locks"), "--house-lock", lock, "-P", "6", "-D", "1"]);
        command.args(SHORT_TIMES.split(' ')).args(["--trace", "t", "--summary", "s.json"]);
        directory.run_command(&mut command).assert_exit_code(0).assert_stdout_contains("robberies     20 in");
        let summary: serde_json::Value = serde_json::from_str(&directory.read_file("s.json")).unwrap();
        let audit = directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json();
        for key in ["house_messages_per_entry", "synchronization_delay_mean_s", "max_bypass_count"] {
            assert!(summary[key].is_number() && summary[key] == audit[key], "{lock} {key}");
        }
    }
}
