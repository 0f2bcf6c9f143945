//! Throughput, CPU usage and memory of MPI runs, compared with the peer implementation and a bare ping-pong.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::Value;

use crate::launch::{SHORT_TIMES, ZERO_TIMES, create_launcher_command, create_mpirun_command, list_rank_pids};
use crate::measure::{capture_stdout, compile_program, format_cell, measure_medians, print_table_header};

const PROTOCOLS: [&str; 3] = ["classic", "token", "relay"];
/// The number of sequential messages on the critical path of one robbery at Z=2.
const HOPS_PER_ROBBERY: [(&str, f64); 2] = [("classic", 7.0), ("relay", 4.0)];

fn create_guild_command(rank_count: u32, protocol: &str, time_options: &str, duration_seconds: u32) -> Command {
    create_mpirun_command(
        rank_count,
        &format!("-P 4 -D 5 --protocol {protocol} {time_options} --time-limit {duration_seconds}s --summary -"),
        duration_seconds + 120,
    )
}

fn parse_robbery_rate(summary: &str) -> f64 {
    serde_json::from_str::<Value>(summary).unwrap()["robberies_per_s"].as_f64().unwrap()
}

fn create_peer_command(peer: &Path, rank_count: u32, unit_us: u32, duration_seconds: u32) -> Command {
    let mut command = create_launcher_command(duration_seconds + 120);
    command.args(["-np", &rank_count.to_string()]).arg(peer).args(["4", "5"]);
    command.env("UNIT", unit_us.to_string()).env("SECS", duration_seconds.to_string());
    command
}

fn measure_peer_rate(peer: Option<&Path>, rank_count: u32, unit_us: u32, duration_seconds: u32) -> f64 {
    peer.map_or(f64::NAN, |peer| {
        let output = capture_stdout(&mut create_peer_command(peer, rank_count, unit_us, duration_seconds));
        output
            .split(" rob/s")
            .next()
            .and_then(|line| line.rsplit(' ').next()?.parse().ok())
            .expect("the peer must print a line such as Z=10 2969 rob/s")
    })
}

pub fn measure_throughput(peer: Option<&Path>) {
    print_table_header(
        "Robberies per second with zero times",
        "Z | peer | classic | ratio | token | ratio | relay | ratio | relay over the better of those",
    );
    for rank_count in [2, 4, 10, 32, 64, 128] {
        let [peer_rate, values @ .., relay_speedup] = measure_medians(|| {
            let peer_rate = measure_peer_rate(peer, rank_count, 0, 2);
            let [classic_rate, token_rate, relay_rate] = PROTOCOLS.map(|protocol| {
                parse_robbery_rate(&capture_stdout(&mut create_guild_command(rank_count, protocol, ZERO_TIMES, 2)))
            });
            [
                peer_rate,
                classic_rate,
                classic_rate / peer_rate,
                token_rate,
                token_rate / peer_rate,
                relay_rate,
                relay_rate / peer_rate,
                relay_rate / classic_rate.max(token_rate),
            ]
        });
        let cells: String = values
            .chunks(2)
            .map(|rate_and_ratio| format!(" {:.0} | {} |", rate_and_ratio[0], format_cell(rate_and_ratio[1], 1, "x")))
            .collect();
        println!("| {rank_count} | {} |{cells} {relay_speedup:.2}x |", format_cell(peer_rate, 0, ""));
    }
}

/// Compares the robbery rates at Z=2 with the limit `1 / (hop count * hop latency)` that a bare MPI ping-pong sets.
pub fn compare_with_ping_pong() {
    let program = compile_program("benches/ping_pong.c", "ping_pong");
    let [hop_us, classic_rate, classic_percent, relay_rate, relay_percent] = measure_medians(|| {
        let output = capture_stdout(create_launcher_command(120).args(["-np", "2", &program]));
        let hop_us: f64 = output.trim().parse().expect("ping_pong prints one number");
        let [classic, relay] = HOPS_PER_ROBBERY.map(|(protocol, hop_count)| {
            let rate = parse_robbery_rate(&capture_stdout(&mut create_guild_command(2, protocol, ZERO_TIMES, 2)));
            let max_rate = 1e6 / (hop_count * hop_us);
            [rate, rate / max_rate * 100.0]
        });
        [hop_us, classic[0], classic[1], relay[0], relay[1]]
    });
    print_table_header(
        "Robberies per second at Z=2, against the limit of a bare MPI ping-pong",
        "one hop | classic (7 hops) | share of the limit | relay (4 hops) | share of the limit",
    );
    println!("| {hop_us:.3} µs | {classic_rate:.0} | {classic_percent:.0}% | {relay_rate:.0} | {relay_percent:.0}% |");
}

/// Spawns `job` and calls `read_metric` for every rank after each delay. Returns the samples and the job's output.
fn sample_rank_metric<const N: usize>(
    mut job: Command,
    delays_seconds: [u64; N],
    read_metric: fn(u32) -> f64,
) -> ([Vec<f64>; N], String) {
    let job = job.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let samples = delays_seconds.map(|delay_seconds| {
        thread::sleep(Duration::from_secs(delay_seconds));
        list_rank_pids(job.id()).into_iter().map(read_metric).collect()
    });
    let output = job.wait_with_output().unwrap();
    assert!(output.status.success());
    (samples, String::from_utf8(output.stdout).unwrap())
}

fn read_cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    stats.map(|stats| stats.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn read_resident_mib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Returns the mean CPU usage per rank, in percent of one core, from 2 s to 7 s after the start of `job`.
fn measure_cpu_percent(job: Command) -> f64 {
    let ([start_cpu_seconds, end_cpu_seconds], _) = sample_rank_metric(job, [2, 5], read_cpu_seconds);
    (end_cpu_seconds.iter().sum::<f64>() - start_cpu_seconds.iter().sum::<f64>()) / 5.0 / end_cpu_seconds.len() as f64
        * 100.0
}

pub fn measure_waiting_cost(peer: Option<&Path>) {
    print_table_header("Waiting, at Z=10", " | peer | classic | token | relay");
    let print_row = |name, precision, values: [f64; 4]| {
        println!("| {name} | {} |", values.map(|value| format_cell(value, precision, "%")).join(" | "))
    };
    let percentages = measure_medians(|| {
        let [classic_value, token_value, relay_value] = PROTOCOLS.map(|protocol| {
            parse_robbery_rate(&capture_stdout(&mut create_guild_command(10, protocol, SHORT_TIMES, 4)))
        });
        [measure_peer_rate(peer, 10, 1000, 4), classic_value, token_value, relay_value].map(|rate| rate / 500.0 * 100.0)
    });
    print_row("share of the bound, 3/7/3 ms", 1, percentages);
    for (name, unit_ms) in [("CPU per rank, 30/70/30 ms", 10), ("CPU per idle rank, 3/7/3 s", 1000)] {
        let time_options =
            format!("--paperwork-time {0}ms --robbery-time {1}ms --quarantine-time {0}ms", 3 * unit_ms, 7 * unit_ms);
        let [classic_value, token_value, relay_value] =
            PROTOCOLS.map(|protocol| measure_cpu_percent(create_guild_command(10, protocol, &time_options, 8)));
        print_row(
            name,
            2,
            [
                peer.map_or(f64::NAN, |peer| measure_cpu_percent(create_peer_command(peer, 10, unit_ms * 1000, 8))),
                classic_value,
                token_value,
                relay_value,
            ],
        );
    }
}

pub fn run_soak_test() {
    print_table_header(
        "Ten minutes at Z=10 with zero times, all at once",
        "protocol | robberies | largest rank after 1 min | 5 min | 10 min",
    );
    let start_job = |protocol| {
        thread::spawn(move || {
            sample_rank_metric(create_guild_command(10, protocol, ZERO_TIMES, 600), [60, 240, 295], read_resident_mib)
        })
    };
    for (protocol, handle) in PROTOCOLS.into_iter().zip(PROTOCOLS.map(start_job)) {
        let (samples, summary) = handle.join().unwrap();
        let max_memory_cells =
            samples.map(|rank_samples| format_cell(rank_samples.into_iter().fold(0.0, f64::max), 2, " MiB"));
        println!(
            "| {protocol} | {} | {} |",
            serde_json::from_str::<Value>(&summary).unwrap()["robberies"],
            max_memory_cells.join(" | ")
        );
    }
}
