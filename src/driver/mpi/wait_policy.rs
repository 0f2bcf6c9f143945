//! The spin-or-sleep policy and the stall timeout of a waiting rank.

use crate::guild::{MILLISECOND, Nanos, SECOND, Scenario};

/// Chooses between spinning, which minimizes latency, and sleeping, which minimizes CPU use.
pub struct SpinPolicy {
    max_spin_duration: Nanos,
    /// An exponential moving average of the wait durations.
    average_wait: Nanos,
}

impl SpinPolicy {
    /// Spinning is disabled at or above this `average_wait`, because it would rarely receive a message.
    const SPIN_THRESHOLD: Nanos = MILLISECOND;

    pub fn new(has_own_core: bool) -> Self {
        Self { max_spin_duration: if has_own_core { 200_000 } else { 50_000 }, average_wait: 0 }
    }

    pub fn record_wait(&mut self, wait_duration: Nanos) {
        self.average_wait = (63 * self.average_wait + wait_duration.min(64 * Self::SPIN_THRESHOLD)) / 64;
    }

    pub fn should_spin(&self, idle_duration: Nanos) -> bool {
        idle_duration < self.max_spin_duration && self.average_wait < Self::SPIN_THRESHOLD
    }
}

/// Returns an upper bound on a thief's time in one state: the maximum cycle duration times (pair count + 1), plus a
/// margin for system load.
pub fn compute_stall_timeout(scenario: &Scenario) -> Nanos {
    let times = &scenario.times;
    let max_slowdown_factor = times.slow.iter().map(|slowdown| slowdown.factor).fold(1.0, f64::max);
    let max_task_duration =
        times.rest.get_max_duration() + times.paperwork.get_max_duration() + times.robbery.get_max_duration();
    let cycle_count = f64::from(scenario.charter.sizes.thieves / 2 + 1);
    // A cycle has a causal chain of at most about 16 messages.
    let max_network_delay = scenario.added_latency.map_or(0.0, |latency| latency.get_max_duration() as f64) * 16.0;
    ((max_task_duration as f64 * max_slowdown_factor + times.quarantine as f64 + max_network_delay) * cycle_count
        + (5 * SECOND) as f64) as Nanos
}
