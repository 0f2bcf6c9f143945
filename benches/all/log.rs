//! The throughput overhead and the output latency of the event log of an MPI run.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    time::Instant,
};

use crate::launch::{SHORT_TIMES, ZERO_TIMES, create_mpirun_command};
use crate::measure::{measure_medians, measure_time_and_memory, print_table_header};

pub fn measure_log() {
    print_table_header("The log, with zero times", "Z | protocol | with -q | with the log | ratio");
    for (rank_count, protocol) in [(2, "classic"), (10, "classic"), (64, "classic"), (10, "relay")] {
        let [quiet_rate, logged_rate, ratio] = measure_medians(|| {
            let [quiet_rate, logged_rate] =
                ["-q", ""].map(|option| measure_rate(rank_count, &format!("--protocol {protocol} {option}")));
            [quiet_rate, logged_rate, logged_rate / quiet_rate]
        });
        println!("| {rank_count} | {protocol} | {quiet_rate:.0} | {logged_rate:.0} | {ratio:.2}x |");
    }
    print_table_header("From an event to its line, at Z=10", "times | median | longest");
    for (name, time_options) in [("default", ""), ("3/7/3 ms", SHORT_TIMES), ("zero", ZERO_TIMES)] {
        let lags = measure_lags(time_options);
        println!("| {name} | {:.0} ms | {:.0} ms |", lags[lags.len() / 2] * 1e3, lags[lags.len() - 1] * 1e3);
    }
}

fn measure_rate(rank_count: u32, options: &str) -> f64 {
    measure_time_and_memory(&create_mpirun_command(
        rank_count,
        &format!("{options} {ZERO_TIMES} --time-limit 2s --summary s.json"),
        120,
    ));
    let summary: serde_json::Value = serde_json::from_slice(&std::fs::read("s.json").unwrap()).unwrap();
    summary["robberies_per_s"].as_f64().unwrap()
}

/// Returns each log line's arrival time minus its timestamp, in seconds, sorted. The values are upper bounds, because
/// arrival times are relative to the log header, which is printed before the run's clock starts.
fn measure_lags(time_options: &str) -> Vec<f64> {
    let mut job = create_mpirun_command(10, &format!("{time_options} --time-limit 4s"), 120)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    let start_time = Instant::now();
    let get_lag = |line: String| {
        Some(start_time.elapsed().as_secs_f64() - line.split_once("s  clock")?.0.trim().parse::<f64>().ok()?)
    };
    let mut lags: Vec<f64> = lines.filter_map(get_lag).collect();
    assert!(job.wait().unwrap().success());
    lags.sort_by(f64::total_cmp);
    lags
}
