//! Admission control: a simulated scenario must terminate and fit in memory.

use crate::guild::{Assign, FeasibilityError, MemoryConsumer, Nanos, Scenario, ThroughputBound, to_seconds};
use crate::memory::has_ulimit;
use crate::protocol::Description;
use crate::protocol::lock::{Lock, SuzukiKasami};

struct MemoryEstimate {
    consumer: MemoryConsumer,
    size_bytes: f64,
}

/// Estimates the peak memory use of simulating `scenario`.
pub fn estimate_memory_bytes(scenario: &Scenario, protocol: &Description) -> u64 {
    list_memory_estimates(scenario, protocol).iter().map(|estimate| estimate.size_bytes).sum::<f64>() as u64
}

/// Estimates the message count of `scenario`, which determines the simulation's running time.
pub fn estimate_message_count(scenario: &Scenario, protocol: &Description) -> u64 {
    let thief_count = f64::from(scenario.charter.sizes.thieves);
    let messages_per_robbery = if protocol.asks_everybody { 7.0 * thief_count } else { 20.0 };
    ((estimate_robbery_count(scenario, Nanos::MAX) + thief_count) * messages_per_robbery) as u64
}

/// Fails if the valid `scenario` would never terminate, or would need more memory than `available_bytes`.
pub fn check_feasibility(
    scenario: &Scenario,
    protocol: &Description,
    available_bytes: u64,
) -> Result<(), FeasibilityError> {
    if scenario.charter.robberies.is_none() && has_zero_duration_cycle(scenario) {
        return Err(FeasibilityError::UnreachableTimeLimit);
    }
    let required_bytes = estimate_memory_bytes(scenario, protocol);
    if required_bytes > available_bytes {
        let [.., largest_estimate] = list_memory_estimates(scenario, protocol);
        let largest_consumer = largest_estimate.consumer;
        return Err(FeasibilityError::InsufficientMemory { required_bytes, available_bytes, largest_consumer });
    }
    Ok(())
}

/// Whether two thieves can repeat robberies without advancing virtual time.
fn has_zero_duration_cycle(scenario: &Scenario) -> bool {
    let times = &scenario.times;
    let max_task_duration =
        times.paperwork.get_max_duration().max(times.robbery.get_max_duration()).max(times.rest.get_max_duration());
    // A slowdown factor below 1 can truncate a duration of a few nanoseconds to 0.
    let zero_duration_thief_count =
        times.slow.iter().filter(|slowdown| times.apply_slowdown(slowdown.rank, max_task_duration) == 0).count();
    let max_delay = scenario.latency.map_or(0, |latency| latency.get_max_duration()) + scenario.handling;
    times.quarantine == 0 && max_delay == 0 && (max_task_duration == 0 || zero_duration_thief_count >= 2)
}

/// Returns the estimates in ascending order of size.
fn list_memory_estimates(scenario: &Scenario, protocol: &Description) -> [MemoryEstimate; 3] {
    let thief_count = f64::from(scenario.charter.sizes.thieves);
    // The in-flight message queues reserve over twice their used size, and only `ulimit` counts reserved memory.
    let bytes_per_channel = if has_ulimit() { 500.0 } else { 200.0 };
    let guild_estimate = if protocol.asks_everybody {
        // Initially, each ordered pair of thieves has one message in flight, and possibly one queue entry.
        MemoryEstimate { consumer: MemoryConsumer::Channels, size_bytes: thief_count * thief_count * bytes_per_channel }
    } else {
        MemoryEstimate { consumer: MemoryConsumer::Thieves, size_bytes: thief_count * 1_000.0 }
    };
    let quarantine_estimate = MemoryEstimate {
        consumer: MemoryConsumer::Quarantines,
        size_bytes: estimate_quarantined_houses(scenario) * 250.0,
    };
    let lock_estimate = MemoryEstimate {
        consumer: MemoryConsumer::HouseLocks,
        size_bytes: if protocol.remembers_houses { estimate_house_locks(scenario, protocol) * 48.0 } else { 0.0 },
    };
    let mut estimates = [guild_estimate, quarantine_estimate, lock_estimate];
    estimates.sort_by(|left, right| left.size_bytes.total_cmp(&right.size_bytes));
    estimates
}

/// Estimates the peak number of houses in quarantine.
fn estimate_quarantined_houses(scenario: &Scenario) -> f64 {
    let house_count = f64::from(scenario.charter.sizes.houses);
    let thief_count = f64::from(scenario.charter.sizes.thieves);
    let saturation_count = match scenario.charter.assign {
        Assign::Rotate | Assign::Free => house_count,
        // With k houses in quarantine, about k²/2D pairs have drawn one and are blocked. 2 is a safety factor.
        Assign::Random => house_count.min(2.0 * (house_count * thief_count).sqrt()),
    };
    saturation_count.min(estimate_robbery_count(scenario, scenario.times.quarantine))
}

/// Estimates the total number of per-house lock entries that the thieves hold at the end of the run.
fn estimate_house_locks(scenario: &Scenario, protocol: &Description) -> f64 {
    let house_count = f64::from(scenario.charter.sizes.houses);
    let thief_count = f64::from(scenario.charter.sizes.thieves);
    let robbery_count = estimate_robbery_count(scenario, Nanos::MAX);
    if let Some(lock) = protocol.house_lock {
        // Every thief may store each used lock, in units of 48 bytes. Suzuki–Kasami's has a number for each thief.
        let size = if lock.name == SuzukiKasami::NAME { 3.0 + thief_count / 6.0 } else { 3.0 };
        return robbery_count.min(house_count) * thief_count * size;
    }
    // Each robbery creates an entry at the burglar, and a house's first robbery one at the initial token holder.
    (robbery_count + robbery_count.min(house_count)).min(thief_count * house_count)
}

/// Estimates the maximum number of robberies in a time window of length `interval`.
fn estimate_robbery_count(scenario: &Scenario, interval: Nanos) -> f64 {
    let pair_count = f64::from(scenario.charter.sizes.thieves / 2);
    let latency_seconds = to_seconds(scenario.latency.map_or(0, |latency| latency.get_mean()) + scenario.handling);
    // Each robbery takes at least two sequential messages: one after the paperwork, and one after the robbery.
    let latency_bound_rate = pair_count / (2.0 * latency_seconds);
    // Quarantine limits throughput only once every house is in quarantine, so the bound excludes it.
    let mut scenario_without_quarantine = scenario.clone();
    scenario_without_quarantine.times.quarantine = 0;
    let robberies_per_second = ThroughputBound::from_scenario(&scenario_without_quarantine)
        .map_or(latency_bound_rate, |bound| bound.robberies_per_second.min(latency_bound_rate));

    let interval = interval.min(scenario.time_limit.unwrap_or(Nanos::MAX));
    let completed_count = if interval == 0 { 0.0 } else { robberies_per_second * to_seconds(interval) };
    // Robberies in progress at the end of `interval` also complete.
    (completed_count + pair_count).min(scenario.charter.robberies.unwrap_or(u64::MAX) as f64)
}
