//! Detects superlinear running time by measuring each input at a base size and at ten times that size.

use std::fs;

use serde_json::{Value, json};

use crate::measure::{create_gildia_command, measure_time_and_memory, print_table_header};

/// Takes the input size, writes a trace if the command needs one, and returns the command's arguments.
type PrepareCase = fn(u64) -> String;

const CASES: [(&str, u64, PrepareCase); 6] = [
    ("`audit`: visits open at once", 10_000, |size| {
        let events = ["enter", "leave"]
            .into_iter()
            .flat_map(|event_kind| (0..size).map(move |_| create_event(0, 0, event_kind, "r")));
        write_trace(1, json!({"r": {"capacity": 100_000}}), events)
    }),
    ("`audit`: visits cooling down at once", 10_000, |size| {
        let events =
            (0..size).flat_map(|time| ["enter", "leave"].map(|event_kind| create_event(0, time, event_kind, "r")));
        write_trace(1, json!({"r": {"capacity": 100_000, "cooldown_ns": size}}), events)
    }),
    ("`audit`: instances open at once, left in reverse", 10_000, |size| {
        let steps = (0..size).map(|index| ("enter", index)).chain((0..size).rev().map(|index| ("leave", index)));
        let events = steps.map(
            |(event_kind, index)| json!({"rank": 0, "t": 0, "ev": event_kind, "resource": "r", "instance": index}),
        );
        write_trace(1, json!({"r": {"capacity": 1}}), events)
    }),
    ("`audit`: resources", 3_000, |size| {
        let resources = (0..size).map(|index| (format!("r{index}"), json!({"capacity": 1}))).collect();
        let events = (0..size).flat_map(|index| {
            ["enter", "leave"].map(|event_kind| create_event(0, 0, event_kind, &format!("r{index}")))
        });
        write_trace(1, resources, events)
    }),
    ("`audit`: ranks that each visit once", 1_600, |size| {
        let events =
            (0..size).flat_map(|rank| ["enter", "leave"].map(|event_kind| create_event(rank, 0, event_kind, "r")));
        write_trace(size, json!({"r": {"capacity": 100_000}}), events)
    }),
    ("`sweep -Z 2 -N 1`: seeds", 100_000, |size| format!("sweep -Z 2 -N 1 --seeds {size} -o s.csv")),
];

pub fn measure_growth() {
    print_table_header("Growth", "input | size | time | memory | ten times that | memory");
    for (name, size, prepare_case) in CASES {
        let cells = [size, 10 * size].map(|size| {
            let [seconds, memory_mib] = measure_time_and_memory(&create_gildia_command(&prepare_case(size)));
            format!("{seconds:.2} s | {memory_mib:.0} MiB")
        });
        println!("| {name} | {size} | {} |", cells.join(" | "));
    }
}

fn create_event(rank: u64, time: u64, event_kind: &str, resource: &str) -> Value {
    json!({"rank": rank, "t": time, "ev": event_kind, "resource": resource})
}

fn write_trace(rank_count: u64, resources: Value, events: impl Iterator<Item = Value>) -> String {
    let header = json!({"gildia_trace": 2, "thieves": rank_count, "resources": resources, "one_clock": true});
    let end_events = (0..rank_count).map(|rank| json!({"rank": rank, "t": 1_000_000, "ev": "end"}));
    let lines = [header].into_iter().chain(events).chain(end_events);
    fs::write("t.jsonl", lines.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    "audit t.jsonl".into()
}
