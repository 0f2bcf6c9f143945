//! Tests of clock skew correction across ranks.

use gildia::guild::EventId;
use gildia::trace::{Causality, CommonTime, Trace};
use serde_json::json;

use crate::support::TestDirectory;

/// Returns each event's (corrected time, true time) after `apply_skew(rank, time)` is applied to the timestamps.
fn compute_corrected_times(apply_skew: fn(u64, u64) -> u64) -> Vec<(u64, u64)> {
    let directory = TestDirectory::new();
    let (header, mut events) = directory.simulate_trace("-Z 5 --robbery-time exp:1s");
    for event in &mut events {
        event["t"] = json!(apply_skew(event["rank"].as_u64().unwrap(), event["t"].as_u64().unwrap()));
    }
    directory.write_trace("skewed.jsonl", &header, &events);
    let [skewed_trace, reference_trace] =
        ["skewed.jsonl", "sim"].map(|trace_name| Trace::read(&directory.resolve_path(trace_name)).unwrap());
    let causality = Causality::from_trace(&skewed_trace).unwrap();
    let common_time = CommonTime::from_trace(&skewed_trace, &causality);
    let follows_predecessors = |event| {
        causality
            .iter_predecessors(&skewed_trace, event)
            .all(|predecessor| common_time.get_time(predecessor) <= common_time.get_time(event))
    };
    assert!(causality.iter_in_causal_order().all(follows_predecessors));
    causality
        .iter_in_causal_order()
        .map(|event: EventId| (common_time.get_time(event), reference_trace.get_record(event).time))
        .collect()
}

#[test]
fn synchronized_clocks_are_not_adjusted() {
    assert!(
        compute_corrected_times(|_, time| time + 77).iter().all(|(common_time, true_time)| common_time == true_time)
    );
}

#[test]
fn large_clock_offsets_are_corrected_to_within_message_delay() {
    let times = compute_corrected_times(|rank, time| time + rank * 3 % 5 * 3_600_000_000_000);
    assert!(times.iter().all(|(common_time, true_time)| common_time.abs_diff(*true_time) <= 150_000));
}

#[test]
fn clock_drift_correction_preserves_causal_order() {
    let times = compute_corrected_times(|rank, time| time + time / 1000 * rank);
    assert!(
        times.iter().any(|(common_time, true_time)| common_time.abs_diff(*true_time) > 1_000_000),
        "expected a corrected time that differs from its true time by more than 1 ms"
    );
}
