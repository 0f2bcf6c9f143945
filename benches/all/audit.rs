//! Compares the time to audit a trace with the time to parse it.

use std::process::Command;
use std::{
    fs::File,
    hint::black_box,
    io::{BufRead, BufReader},
};

use serde::Deserialize;

use crate::launch::GILDIA;
use crate::measure::{
    capture_stdout, create_gildia_command, measure_medians, measure_seconds, measure_time_and_memory,
    print_table_header,
};

/// A flat struct with borrowed strings, which is the fastest typed representation for serde_json to deserialize.
#[derive(Deserialize)]
#[expect(dead_code, reason = "the events are parsed and dropped")]
struct Event<'a> {
    rank: u32,
    t: u64,
    clock: u64,
    ev: &'a str,
    id: Option<u64>,
    from: Option<u32>,
    to: Option<serde_json::Value>,
    kind: Option<&'a str>,
    name: Option<&'a str>,
    partner: Option<u32>,
    house: Option<u32>,
}

fn parse_trace() -> u64 {
    let mut reader = BufReader::with_capacity(1 << 16, File::open("t/trace.jsonl").unwrap());
    let mut line = String::new();
    let mut event_count = 0;
    reader.skip_until(b'\n').unwrap();
    while reader.read_line(&mut line).unwrap() > 0 {
        black_box(serde_json::from_str::<Event>(&line).unwrap());
        line.clear();
        event_count += 1;
    }
    event_count
}

pub fn compare_with_parsing() {
    print_table_header("The audit", "run | events | parsing alone | audit | ratio | ratio on one core | memory");
    for options in [
        "-Z 64 -N 740",
        "-Z 64 -N 7400",
        "-Z 64 -N 74000",
        "-Z 1024 -N 300",
        "--protocol token -Z 1024 -P 200 -D 100 -N 80000 --paperwork-time exp:1s",
    ] {
        capture_stdout(&mut create_gildia_command(&format!("sim -q --seed 1 {options} --trace t --force")));
        let mut event_count = 0;
        let [parse_seconds, audit_seconds, time_ratio, single_core_ratio, memory_mib] = measure_medians(|| {
            let parse_seconds = measure_seconds(|| event_count = parse_trace());
            let [audit_seconds, memory_mib] = measure_time_and_memory(&create_gildia_command("audit t"));
            let [single_core_seconds, _] =
                measure_time_and_memory(Command::new("taskset").args(["-c", "0", GILDIA, "audit", "t"]));
            let [time_ratio, single_core_ratio] =
                [audit_seconds, single_core_seconds].map(|seconds| seconds / parse_seconds);
            [parse_seconds, audit_seconds, time_ratio, single_core_ratio, memory_mib]
        });
        let event_count_millions = event_count as f64 / 1e6;
        println!(
            "| `{options}` | {event_count_millions:.1} M | {parse_seconds:.2} s | {audit_seconds:.2} s | \
             {time_ratio:.2}x | {single_core_ratio:.2}x | {memory_mib:.0} MiB |"
        );
    }
}
