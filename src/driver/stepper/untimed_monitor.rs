//! Checks the five rules on the order of turns only, so that a verdict holds for all durations.

use std::collections::BTreeMap;

use crate::driver::Timer;
use crate::guild::{Fact, FailureCounts, House, Nanos, Rank, Sizes, Violation};
use crate::monitor::Monitor;

/// The time passed to the monitor for a reopening after a complete quarantine. All other facts have time 0.
const QUARANTINE_END_TIME: Nanos = 1;

/// The data of one turn that [`UntimedMonitor`] checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TurnRecord {
    rank: Rank,
    pub is_stop_requested: bool,
    pub failure_counts: FailureCounts,
    pub expired_timer: Option<Timer>,
    pub facts: Vec<Fact>,
    pub started_timers: Vec<Timer>,
    pub violation: Option<Violation>,
}

impl TurnRecord {
    pub fn new(rank: Rank) -> Self {
        Self {
            rank,
            is_stop_requested: false,
            failure_counts: FailureCounts::default(),
            expired_timer: None,
            facts: vec![],
            started_timers: vec![],
            violation: None,
        }
    }
}

/// A [`Monitor`] without a clock. A quarantine is complete when a timer for its house expires that was started in or
/// after the turn that left the house.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UntimedMonitor {
    monitor: Monitor,
    /// The house and owner of each running quarantine timer, sorted.
    timers: Vec<(House, Rank)>,
    /// Maps the (house, burglar) of each incomplete quarantine to the owners of timers that were started before it.
    pending_quarantines: BTreeMap<(House, Rank), Vec<Rank>>,
    was_stopped: bool,
    failure_counts: FailureCounts,
}

impl UntimedMonitor {
    pub fn new(sizes: &Sizes) -> Self {
        Self {
            monitor: Monitor::new(sizes, QUARANTINE_END_TIME),
            timers: Vec::new(),
            pending_quarantines: BTreeMap::new(),
            was_stopped: false,
            failure_counts: FailureCounts::default(),
        }
    }

    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub fn was_stopped(&self) -> bool {
        self.was_stopped
    }

    pub fn get_failure_counts(&self) -> FailureCounts {
        self.failure_counts
    }

    /// Applies `turn_record` and returns its violations.
    pub fn check_turn(&mut self, turn_record: &TurnRecord) -> Vec<Violation> {
        let rank = turn_record.rank;
        self.was_stopped |= turn_record.is_stop_requested;
        self.failure_counts.drops += turn_record.failure_counts.drops;
        self.failure_counts.crashes += turn_record.failure_counts.crashes;
        if let Some(Timer::Quarantine(house)) = turn_record.expired_timer {
            self.expire_timer(house, rank);
        }
        let mut violations = Vec::new();
        for &fact in &turn_record.facts {
            let mut time = 0;
            match fact {
                Fact::HouseLeave { house } => self.start_quarantine(house, rank),
                Fact::HouseReopen { house } => {
                    let is_quarantine_complete = self.pending_quarantines.remove(&(house, rank)).is_none();
                    time = if is_quarantine_complete { QUARANTINE_END_TIME } else { 0 };
                }
                _ => {}
            }
            self.monitor.observe_fact(rank, time, fact, |violation| violations.push(violation));
        }
        for &timer in &turn_record.started_timers {
            if let Timer::Quarantine(house) = timer {
                self.timers.push((house, rank));
            }
        }
        self.timers.sort();
        violations.extend(turn_record.violation.clone());
        violations
    }

    fn start_quarantine(&mut self, house: House, burglar: Rank) {
        let stale_timer_owners =
            self.timers.iter().filter(|&&(other_house, _)| other_house == house).map(|&(_, owner)| owner);
        self.pending_quarantines.insert((house, burglar), stale_timer_owners.collect());
    }

    fn expire_timer(&mut self, house: House, owner: Rank) {
        remove_first_match(&mut self.timers, (house, owner));
        // Timers with the same owner and house expire in FIFO order.
        self.pending_quarantines.retain(|&(quarantined_house, _), stale_timer_owners| {
            quarantined_house != house || remove_first_match(stale_timer_owners, owner)
        });
    }
}

/// Removes the first element equal to `target`, and returns whether one was found.
fn remove_first_match<T: PartialEq>(values: &mut Vec<T>, target: T) -> bool {
    let Some(index) = values.iter().position(|value| *value == target) else { return false };
    values.remove(index);
    true
}
