//! Tests that audit the printed log of an MPI run line by line.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::Read,
    process::Child,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use regex::Regex;

use super::acquire_job_lock;
use crate::support::{
    TestDirectory,
    launch::{self, GILDIA, SHORT_TIMES, ZERO_TIMES},
    list_protocol_names, send_signal, wait_for_output, wait_until,
};

/// The constraints that the log must satisfy in line order.
#[derive(Clone, Copy)]
struct LogConstraints {
    office_capacity: u32,
    quarantine_ms: u64,
}

const SINGLE_SLOT_CONSTRAINTS: LogConstraints = LogConstraints { office_capacity: 1, quarantine_ms: 3 };

/// Returns the number of event lines, or an error for the first line that is malformed, out of order or violates a
/// rule.
fn audit_log(log: &str, constraints: LogConstraints) -> Result<usize, String> {
    let line_pattern = Regex::new(concat!(
        r"^ *(\d+)\.(\d{3})s  clock +(\d+)  thief (\d+) ",
        r"(?:(enters|leaves) the office with thief \d+|(breaks into|leaves) house (\d+) with thief \d+|reopens house (\d+)",
        r"|(sends) [^;]+ to (?:all|thief \d+)|receives [^;]+ from thief (\d+), sent at clock (\d+)|is in \w+(?:; [^;]+\])*",
        r"|looks for a partner|pairs with thief \d+|is sent to house \d+ with thief \d+|defers the request of thief \d+ for [\w ]+",
        r"|rests|retires|finishes|is asked to stop)$"
    ))
    .unwrap();
    let (mut last_time, mut office_occupancy, mut line_count) = (0, 0, 0);
    let (mut clocks, mut sends) = (HashMap::new(), HashSet::new());
    // Maps each closed house to `None` during its robbery, and to the leave time afterwards.
    let mut closed_houses: HashMap<u64, Option<u64>> = HashMap::new();
    for line in log.lines().skip(3).take_while(|line| !line.is_empty()) {
        let check_condition =
            |condition: bool, error_message: &str| condition.then_some(()).ok_or(format!("{error_message}: {line}"));
        let groups = line_pattern.captures(line).ok_or(format!("malformed line: {line}"))?;
        let get_number = |index| groups.get(index).map(|group| group.as_str().parse::<u64>().unwrap());
        let [seconds, millis, clock, rank] = [1, 2, 3, 4].map(|index| get_number(index).unwrap());
        let time = seconds * 1000 + millis;
        check_condition(time >= std::mem::replace(&mut last_time, time), "time decreases")?;
        check_condition(clocks.insert(rank, clock) <= Some(clock), "the rank's clock is out of order")?;
        match groups.get(5).map(|verb| verb.as_str()) {
            Some("enters") => office_occupancy += 1,
            Some(_) => office_occupancy -= 1,
            None => {}
        }
        check_condition(
            (0..=i64::from(constraints.office_capacity)).contains(&office_occupancy),
            "office occupancy is out of range",
        )?;
        match groups.get(6).map(|verb| verb.as_str()).zip(get_number(7)) {
            Some(("leaves", house)) => check_condition(
                closed_houses.insert(house, Some(time)) == Some(None),
                "leave without a matching entry",
            )?,
            Some((_, house)) => {
                check_condition(closed_houses.insert(house, None).is_none(), "entry into a closed house")?
            }
            None => {}
        }
        if let Some(house) = get_number(8) {
            let leave_time = closed_houses.remove(&house).flatten();
            check_condition(
                leave_time.is_some_and(|leave_time_ms| time >= leave_time_ms + constraints.quarantine_ms),
                "the quarantine is too short",
            )?;
        }
        sends.extend(groups.get(9).map(|_| (rank, clock)));
        check_condition(
            get_number(10).zip(get_number(11)).is_none_or(|send| sends.contains(&send)),
            "receive precedes its send",
        )?;
        line_count += 1;
    }
    Ok(line_count)
}

/// Runs `operation` concurrently with two busy-looping threads.
fn run_under_load<T>(operation: impl FnOnce() -> T + Send) -> T
where
    T: Send,
{
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let result = scope.spawn(operation).join();
        is_done.store(true, Relaxed);
        result.unwrap()
    })
}

/// Starts a job whose ranks redirect standard output to the file or named pipe `log`.
fn start_job(directory: &TestDirectory, rank_count: u32, options: &str) -> Child {
    let rank_command = format!("exec '{GILDIA}' -P 2 --trace t {options} >>log");
    directory.spawn_command(launch::create_launcher_command(120).args([
        "-np",
        &rank_count.to_string(),
        "bash",
        "-c",
        &rank_command,
    ]))
}

fn read_log(directory: &TestDirectory) -> String {
    fs::read_to_string(directory.resolve_path("log")).unwrap_or_default()
}

fn count_trace_events(directory: &TestDirectory, rank_count: u32) -> usize {
    let read_trace =
        |rank| fs::read_to_string(directory.resolve_path(&format!("t/rank-{rank}.jsonl"))).unwrap_or_default();
    (0..rank_count).map(|rank| read_trace(rank).matches("\"ev\":").count()).sum()
}

/// Asserts that a `-vv` log is valid and has one line per trace event and per deferral.
#[track_caller]
fn assert_log_is_complete(directory: &TestDirectory, rank_count: u32, log: &str, constraints: LogConstraints) {
    let expected_count = count_trace_events(directory, rank_count) + log.matches(" defers the request ").count();
    assert_eq!(audit_log(log, constraints), Ok(expected_count));
}

#[test]
fn log_auditor_detects_each_fault_kind() {
    let log = TestDirectory::new().run_gildia(&format!("sim -P 2 -D 1 -N 6 --seed 1 -vv {SHORT_TIMES}")).stdout;
    assert!(audit_log(&log, SINGLE_SLOT_CONSTRAINTS).unwrap() > 500);
    let remove_first_line =
        |text: &str| log.replacen(log.split_inclusive('\n').find(|line| line.contains(text)).unwrap(), "", 1);
    for (faulty_log, error_message) in [
        (remove_first_line("leaves the office"), "office occupancy is out of range"),
        (remove_first_line("reopens house"), "entry into a closed house"),
        (remove_first_line(" sends "), "receive precedes its send"),
        (log.replacen("partner\n", "part", 1), "malformed line"),
        (log.replacen("0.000s", "0.001s", 1), "time decreases"),
        (log.replacen("clock    0", "clock    9", 1), "out of order"),
    ] {
        assert!(
            audit_log(&faulty_log, SINGLE_SLOT_CONSTRAINTS).unwrap_err().contains(error_message),
            "{error_message}"
        );
    }
    assert!(
        audit_log(&log, LogConstraints { quarantine_ms: 5, ..SINGLE_SLOT_CONSTRAINTS })
            .unwrap_err()
            .contains("quarantine is too short")
    );
}

#[test]
fn default_log_satisfies_rules_under_load() {
    for protocol in list_protocol_names() {
        let options = format!("-P 2 -D 1 -N 30 --protocol {protocol} {SHORT_TIMES}");
        let output = run_under_load(|| TestDirectory::new().run_mpi_job(6, &options)).assert_exit_code(0);
        assert_eq!(output.stdout.matches("breaks into house").count(), 30);
        audit_log(&output.stdout, SINGLE_SLOT_CONSTRAINTS).unwrap();
    }
}

#[test]
fn high_volume_log_is_complete_causal_and_matches_message_count() {
    for (protocol, rank_count) in list_protocol_names().into_iter().zip([5, 12, 2]) {
        let directory = TestDirectory::new();
        let options = format!("-vv -P 2 -D 2 -N 600 --protocol {protocol} {ZERO_TIMES} --trace t --summary s.json");
        let output = run_under_load(|| directory.run_mpi_job(rank_count, &options)).assert_exit_code(0);
        assert_log_is_complete(
            &directory,
            rank_count,
            &output.stdout,
            LogConstraints { quarantine_ms: 0, ..SINGLE_SLOT_CONSTRAINTS },
        );
        let summary: serde_json::Value = serde_json::from_str(&directory.read_file("s.json")).unwrap();
        assert_eq!(summary["messages"], output.stdout.matches(" receives ").count());
        assert_eq!(summary["messages"] == summary["messages_formula"], protocol == "classic");
    }
}

#[test]
fn log_with_latency_and_rests_is_causal() {
    let directory = TestDirectory::new();
    let options = format!("-vv -P 2 -N 6 {SHORT_TIMES} --latency 0..9ms --rest-time 0..300ms --trace t");
    assert_log_is_complete(
        &directory,
        4,
        &directory.run_mpi_job(4, &options).assert_exit_code(0).stdout,
        SINGLE_SLOT_CONSTRAINTS,
    );
}

#[test]
fn quiet_rank_zero_still_prints_other_ranks() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let command = format!("-np 1 {GILDIA} -N 2 {SHORT_TIMES} -q : -np 1 {GILDIA} -N 2 {SHORT_TIMES}");
    let output = directory
        .run_command(launch::create_launcher_command(120).args(command.split(' ')))
        .assert_exit_code(0)
        .assert_stdout_contains("thief 1 retires");
    assert!(!output.stdout.contains("thief 0 retires"));
}

#[test]
fn paused_idle_rank_does_not_stop_log() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    // Thieves 0 and 1 rest for 90 ms, and thief 2 for 90 s. Under `relay`, thieves 0 and 1 do not depend on thief 2.
    let options = format!("--forever --protocol relay {SHORT_TIMES} --rest-time 90ms --slow 2:1000");
    let job = start_job(&directory, 3, &options);
    let count_robberies = || read_log(&directory).matches("breaks into").count();
    wait_until("the log has a robbery", || count_robberies() > 0);
    let rank_pids = launch::list_rank_pids(job.id());
    let is_rank_2 = |pid: &&u32| {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()).any(|path| path.ends_with("rank-2.jsonl"))
    };
    let paused_pid = *rank_pids.iter().find(is_rank_2).unwrap();
    send_signal("STOP", paused_pid);
    let count_before = count_robberies();
    wait_until("the log has further robberies", || count_robberies() > count_before + 4);
    send_signal("CONT", paused_pid);
    send_signal("USR1", paused_pid);
    wait_for_output(job).assert_exit_code(0);
    audit_log(&read_log(&directory), SINGLE_SLOT_CONSTRAINTS).unwrap();
}

#[test]
fn terminated_run_flushes_complete_log() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let job = start_job(&directory, 4, &format!("--forever -vv {SHORT_TIMES}"));
    wait_until("the log has a robbery", || read_log(&directory).contains("breaks into"));
    let pids = launch::list_rank_pids(job.id()).into_iter().map(|pid| pid.to_string());
    directory.run_command(std::process::Command::new("kill").args(pids)).assert_exit_code(0);
    assert_ne!(wait_for_output(job).exit_code, Some(0));
    assert_log_is_complete(&directory, 4, &read_log(&directory), SINGLE_SLOT_CONSTRAINTS);
}

#[test]
fn run_with_killed_rank_leaves_valid_log() {
    for killed_index in [0, 2] {
        let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
        let job = start_job(&directory, 4, &format!("--forever -vv {SHORT_TIMES}"));
        wait_until("the log has a robbery", || read_log(&directory).contains("breaks into"));
        send_signal("KILL", launch::list_rank_pids(job.id())[killed_index]);
        assert_ne!(wait_for_output(job).exit_code, Some(0));
        audit_log(&read_log(&directory), SINGLE_SLOT_CONSTRAINTS).unwrap();
    }
}

#[test]
fn unread_output_blocks_run_and_loses_no_line() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    let pipe = directory.open_fifo("log");
    let job = start_job(&directory, 3, &format!("-N 4000 -vv {ZERO_TIMES}"));
    let mut event_count = 0;
    wait_until("the trace stops growing", || {
        thread::sleep(Duration::from_millis(500));
        let previous_count = std::mem::replace(&mut event_count, count_trace_events(&directory, 3));
        event_count > 0 && event_count == previous_count
    });

    let (mut reader, mut log) = (File::open(directory.resolve_path("log")).unwrap(), String::new());
    drop(pipe);
    reader.read_to_string(&mut log).unwrap();
    wait_for_output(job).assert_exit_code(0);
    assert!(event_count < count_trace_events(&directory, 3) / 4, "{event_count} events were buffered");
    assert_log_is_complete(&directory, 3, &log, LogConstraints { quarantine_ms: 0, ..SINGLE_SLOT_CONSTRAINTS });
}

/// `MPI_THREAD_SINGLE` forbids application threads. An idle C program gives the baseline count of MPI's own threads.
#[test]
fn rank_starts_no_thread() {
    let (directory, _job_lock) = (TestDirectory::new(), acquire_job_lock());
    directory.write_file("idle.c", "#include <mpi.h>\n#include <stdio.h>\n#include <unistd.h>\nint main(void) { MPI_Init(0, 0); fclose(fopen(\"ready\", \"w\")); sleep(60); }");
    let compiler = std::env::var("MPICC").unwrap_or("mpicc".into());
    directory.run_command(std::process::Command::new(compiler).args(["idle.c", "-o", "idle"])).assert_exit_code(0);
    let count_threads_and_stop = |job: Child| {
        let rank_pids = launch::list_rank_pids(job.id());
        let thread_count = rank_pids.iter().map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap().count()).max();
        send_signal("KILL", rank_pids[0]);
        wait_for_output(job);
        thread_count
    };
    let idle_job = directory.spawn_command(launch::create_launcher_command(120).args(["-np", "2", "./idle"]));
    wait_until("MPI is initialized", || directory.resolve_path("ready").exists());
    let expected_count = count_threads_and_stop(idle_job);
    let job = start_job(&directory, 2, &format!("--forever {SHORT_TIMES}"));
    wait_until("the log has a robbery", || read_log(&directory).contains("breaks into"));
    assert_eq!(count_threads_and_stop(job), expected_count);
}
