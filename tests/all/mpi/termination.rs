//! Tests of MPI job termination: signals, killed and suspended ranks, closed pipes and panics.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{self, BufRead, BufReader},
    process::{Child, Command},
    sync::MutexGuard,
    thread,
    time::Duration,
};

use gildia::driver::{
    Observers, Signals,
    mpi::{self, Job},
};
use gildia::guild::{Event, EventKind, Fact, Observer, Rank};
use gildia::protocol::classic::Classic;

use super::acquire_job_lock;
use crate::support::{
    CommandOutput, TestDirectory, create_scenario,
    launch::{self, GILDIA, SHORT_TIMES},
    list_protocol_names, send_signal, wait_for_output, wait_until,
};

const RANK_COUNT: u32 = 4;

/// A `--forever` job whose thieves have all started.
struct RunningJob {
    directory: TestDirectory,
    launcher: Child,
    rank_pids: Vec<u32>,
    shared_memory_files: BTreeSet<String>,
    _job_lock: MutexGuard<'static, ()>,
}

/// Lists the `/dev/shm` files that process `pid` has mapped. Returns an empty list on systems other than Linux.
fn list_shared_memory_files(pid: &u32) -> Vec<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.lines().filter_map(|line| Some(line[line.find("/dev/shm/")?..].to_owned())).collect()
}

impl RunningJob {
    fn start(options: &str) -> Self {
        let (_job_lock, directory) = (acquire_job_lock(), TestDirectory::new());
        let command = format!("--forever {SHORT_TIMES} {options} --trace t --summary -");
        let launcher = directory.spawn_command(&mut launch::create_mpirun_command(RANK_COUNT, &command, 120));
        let mut job =
            Self { directory, launcher, rank_pids: Vec::new(), shared_memory_files: BTreeSet::new(), _job_lock };
        wait_until("all thieves have started", || {
            (0..RANK_COUNT).all(|rank| job.read_trace(rank).contains("\"state\""))
        });
        job.rank_pids = launch::list_rank_pids(job.launcher.id());
        assert_eq!(job.rank_pids.len(), RANK_COUNT as usize);
        job.shared_memory_files = job.rank_pids.iter().flat_map(list_shared_memory_files).collect();
        job
    }

    fn read_trace(&self, rank: u32) -> String {
        fs::read_to_string(self.directory.resolve_path(&format!("t/rank-{rank}.jsonl"))).unwrap_or_default()
    }

    fn wait_for_more_robberies(&self) {
        let count_pairings = || self.read_trace(0).matches("\"ev\":\"paired\"").count();
        let initial_count = count_pairings();
        wait_until("thief 0 has robbed again", || count_pairings() > initial_count + 3);
    }

    /// Waits for the job to exit, asserts that no process or file leaked, and returns the job and audit outputs.
    fn wait_and_audit(self) -> (CommandOutput, CommandOutput) {
        let output = wait_for_output(self.launcher);
        assert!(!output.stderr.contains("time limit") && !output.stderr.contains("TIMED OUT"), "{output:?}");
        let has_exited = |pid: &u32| {
            let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
            matches!(state.trim_ascii().first(), None | Some(b'Z'))
        };
        wait_until("all ranks have exited", || self.rank_pids.iter().all(has_exited));
        // MPICH 5 leaks one file whenever a program is killed.
        let is_leaked = |file: &&String| fs::exists(file).unwrap() && !file.contains("/mpich_shm_");
        assert_eq!(self.shared_memory_files.iter().find(is_leaked), None);
        (output, self.directory.run_gildia("audit t"))
    }

    fn assert_graceful_exit(self) {
        let (output, audit_output) = self.wait_and_audit();
        assert_eq!(output.assert_exit_code(0).parse_json()["stopped_by"], "signal");
        audit_output.assert_exit_code(0);
    }
}

#[test]
fn sigusr1_to_one_rank_or_to_all_stops_gracefully() {
    for protocol in list_protocol_names() {
        for target in [Some(0), Some(3), None] {
            let job = RunningJob::start(&format!("--protocol {protocol}"));
            job.wait_for_more_robberies();
            send_signal("USR1", target.map_or(job.launcher.id(), |rank| job.rank_pids[rank]));
            job.assert_graceful_exit();
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn all_ranks_map_one_unlinked_wakeup_counter_file() {
    let job = RunningJob::start("");
    let wakeup_files: Vec<_> =
        job.shared_memory_files.iter().filter(|file| file.starts_with("/dev/shm/gildia-")).cloned().collect();
    let mapping_rank_count = job
        .rank_pids
        .iter()
        .filter(|pid| list_shared_memory_files(pid).iter().any(|file| wakeup_files.contains(file)))
        .count();
    job.wait_for_more_robberies();
    send_signal("USR1", job.rank_pids[0]);
    job.assert_graceful_exit();
    assert!(wakeup_files.len() == 1 && wakeup_files[0].ends_with(" (deleted)"), "{wakeup_files:?}");
    assert_eq!(mapping_rank_count, RANK_COUNT as usize);
}

#[test]
fn run_succeeds_without_mpi_shared_window() {
    for osc_components in ["ucx", "^sm"] {
        let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
        let mut command = launch::create_mpirun_command(RANK_COUNT, &format!("-q {SHORT_TIMES} --trace t"), 120);
        directory.run_command(command.env("OMPI_MCA_osc", osc_components)).assert_exit_code(0);
        directory.run_gildia("audit t").assert_exit_code(0);
    }
}

#[test]
fn sigusr1_to_one_rank_retires_all_resting_thieves() {
    for protocol in list_protocol_names() {
        for target in [0, 3] {
            let job = RunningJob::start(&format!("--protocol {protocol} --rest-time 1h"));
            send_signal("USR1", job.rank_pids[target]);
            let (output, audit_output) = job.wait_and_audit();
            let summary = output.assert_exit_code(0).parse_json();
            assert_eq!(summary["stopped_by"], "signal");
            assert_eq!(summary["robberies"], 0, "{protocol}, signalled at {target}");
            audit_output.assert_exit_code(3).assert_stdout_contains("INCONCLUSIVE");
        }
    }
}

#[test]
fn run_resumes_after_paused_rank_continues() {
    for protocol in list_protocol_names() {
        let job = RunningJob::start(&format!("--protocol {protocol}"));
        send_signal("STOP", job.rank_pids[2]);
        thread::sleep(Duration::from_millis(500));
        send_signal("CONT", job.rank_pids[2]);
        job.wait_for_more_robberies();
        send_signal("USR1", job.rank_pids[1]);
        job.assert_graceful_exit();
    }
}

#[test]
fn interrupt_or_killed_rank_terminates_job_with_incomplete_trace() {
    for (signal_name, target, protocol) in [
        ("INT", None, "classic"),
        ("TERM", None, "token"),
        ("TERM", Some(1), "classic"),
        ("KILL", Some(2), "classic"),
        ("KILL", Some(0), "token"),
    ] {
        let job = RunningJob::start(&format!("--protocol {protocol}"));
        job.wait_for_more_robberies();
        send_signal(signal_name, target.map_or(job.launcher.id(), |rank| job.rank_pids[rank]));
        let (output, audit_output) = job.wait_and_audit();
        assert_ne!(output.exit_code, Some(0), "{signal_name} {target:?}: {output:?}");
        audit_output.assert_exit_code(3).assert_stdout_contains("Where the unfinished thieves stood");
    }
}

#[test]
fn trace_is_flushed_before_rank_sleeps() {
    let job = RunningJob::start("--paperwork-time 1h");
    wait_until("both clerks are in Docs_critical_section", || {
        (0..RANK_COUNT).filter(|&rank| job.read_trace(rank).contains("Docs_critical_section")).count() == 2
    });
    send_signal("KILL", job.rank_pids[0]);
    job.wait_and_audit().1.assert_exit_code(3).assert_stdout_contains("is in Docs_critical_section");
}

#[test]
fn blocked_thief_warns_with_state_and_awaited_rank() {
    let mut job = RunningJob::start("");
    send_signal("STOP", job.rank_pids[2]);
    let mut stderr = BufReader::new(job.launcher.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(stderr.any(|line| line.starts_with("warning: thief")
        && line.contains(" waits in ")
        && line.contains("from thief 2")));
    send_signal("CONT", job.rank_pids[2]);
    send_signal("USR1", job.rank_pids[2]);
    job.assert_graceful_exit();
}

#[test]
fn closed_pipe_ends_job_quietly_and_full_device_with_error() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    // Each rank's standard output is a pipe whose reader exits after 20 lines.
    let pipe_script = format!("set -o pipefail; '{GILDIA}' --forever {SHORT_TIMES} --trace t | head -n 20 >/dev/null");
    let output =
        directory.run_command(launch::create_launcher_command(120).args(["-np", "3", "bash", "-c", &pipe_script]));
    assert!(output.exit_code != Some(0) && !output.stderr.contains("error:"), "{output:?}");
    directory.run_gildia("audit t").assert_exit_code(3);
    let full_device_script = format!("exec '{GILDIA}' --forever {SHORT_TIMES} >/dev/full");
    let output = directory
        .run_command(launch::create_launcher_command(120).args(["-np", "3", "bash", "-c", &full_device_script]))
        .assert_exit_code(2);
    assert!(output.stderr.contains("error: cannot write to standard output: No space left"), "{output:?}");
}

struct PanickingObserver;

impl Observer for PanickingObserver {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        assert!(event.rank != Rank(1) || !matches!(event.kind, EventKind::Fact(Fact::Paired { .. })), "injected panic");
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Re-executes this test on two ranks, one of which panics.
#[test]
fn panic_in_one_rank_aborts_job() {
    if env::var_os("GILDIA_TEST_RANK").is_some() {
        let observers = Observers::default().with(Some(PanickingObserver));
        mpi::run_rank::<Classic>(
            &Job::initialize(70),
            &create_scenario([2, 2, 1, 1]),
            observers,
            None,
            &Signals::default(),
            drop,
        )
        .unwrap();
        return;
    }
    let (mut command, _job_lock) = (launch::create_launcher_command(120), acquire_job_lock());
    command
        .env("GILDIA_TEST_RANK", "1")
        .args(["-np", "2"])
        .arg(env::current_exe().unwrap())
        .args(["panic_in_one_rank", "--nocapture"]);
    assert!(TestDirectory::new().run_command(&mut command).assert_exit_code(70).stderr.contains("injected panic"));
}
