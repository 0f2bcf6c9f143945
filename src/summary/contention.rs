//! The metrics that relate the requests of different thieves for one house: synchronization delay and bypasses.

use std::collections::{VecDeque, hash_map::Entry};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::guild::{Fact, Nanos, Rank, to_seconds};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Operation {
    Request,
    Enter,
    Reopen,
}

/// An operation on the house with this number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HouseEvent(Nanos, Rank, u32, Operation);

impl HouseEvent {
    pub fn from_fact(time: Nanos, rank: Rank, fact: Fact) -> Option<Self> {
        match fact {
            Fact::Assigned { house } => Some(Self(time, rank, house.0, Operation::Request)),
            Fact::HouseEnter { house } => Some(Self(time, rank, house.0, Operation::Enter)),
            Fact::HouseReopen { house } => Some(Self(time, rank, house.0, Operation::Reopen)),
            _ => None,
        }
    }
}

/// The events of ranks that have no common order yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HouseEventLog {
    events: Vec<HouseEvent>,
    capacity: usize,
    /// The time of the first event that did not fit. The log is complete before it.
    end_time: Nanos,
}

impl HouseEventLog {
    pub fn new(capacity: usize) -> Self {
        Self { events: Vec::new(), capacity, end_time: Nanos::MAX }
    }

    pub fn add_event(&mut self, event: HouseEvent) {
        if self.events.len() < self.capacity {
            self.events.push(event);
        } else {
            self.end_time = self.end_time.min(event.0);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.events.extend(&other.events);
        self.end_time = self.end_time.min(other.end_time);
    }

    pub fn compute_contention(mut self) -> Contention {
        self.events.sort_by_key(|event| event.0);
        let mut contention = Contention::default();
        self.events.into_iter().filter(|event| event.0 < self.end_time).for_each(|event| contention.add_event(event));
        contention
    }
}

#[derive(Clone, Debug, Default)]
pub struct Contention {
    /// The houses that are requested or held.
    queues: HashMap<u32, HouseQueue>,
    total_delay: u128,
    delay_count: u64,
    /// `None` until a requested house is entered.
    pub max_bypass_count: Option<u64>,
}

#[derive(Clone, Debug, Default)]
struct HouseQueue {
    /// In the order of their times.
    requests: VecDeque<Request>,
    holder: Option<Rank>,
    /// The time of the last reopening, if a request was already waiting then.
    handover_start: Option<Nanos>,
}

#[derive(Clone, Debug)]
struct Request {
    rank: Rank,
    time: Nanos,
    bypass_count: u64,
}

impl Contention {
    /// Events must be added in the order of their times.
    pub fn add_event(&mut self, HouseEvent(time, rank, house, operation): HouseEvent) {
        if let Operation::Request = operation {
            return self.queues.entry(house).or_default().requests.push_back(Request { rank, time, bypass_count: 0 });
        }
        // A protocol that states no request has no queue.
        let Entry::Occupied(mut entry) = self.queues.entry(house) else { return };
        let queue = entry.get_mut();
        let has_earlier_request = queue.requests.front().is_some_and(|request| request.time < time);
        if let Operation::Enter = operation {
            // On different clocks, an entry can seem to precede the reopening that allowed it.
            let handover_start = queue.holder.replace(rank).filter(|_| has_earlier_request).map(|_| time);
            if let Some(start) = queue.handover_start.take().or(handover_start) {
                self.total_delay += u128::from(time - start);
                self.delay_count += 1;
            }
            let index = queue.requests.iter().position(|request| request.rank == rank);
            let Some(served) = index.and_then(|index| queue.requests.remove(index)) else { return };
            self.max_bypass_count.get_or_insert(0);
            for request in queue.requests.iter_mut().take_while(|request| request.time < served.time) {
                request.bypass_count += 1;
                self.max_bypass_count = self.max_bypass_count.max(Some(request.bypass_count));
            }
        } else if queue.holder.take_if(|holder| *holder == rank).is_some() {
            queue.handover_start = has_earlier_request.then_some(time);
            if queue.requests.is_empty() {
                entry.remove();
            }
        }
    }

    pub fn get_mean_delay_seconds(&self) -> Option<f64> {
        Some(to_seconds(self.total_delay.checked_div(self.delay_count.into())? as Nanos))
    }
}

#[cfg(test)]
mod tests {
    use super::{Operation::*, *};

    #[test]
    fn lifo_service_counts_bypasses_and_only_contended_handovers() {
        let mut contention = Contention::default();
        let events = [
            (0, 0, Request),
            (1, 0, Enter),
            (2, 1, Request),
            (3, 2, Request),
            (4, 3, Request),
            (10, 0, Reopen),
            (12, 3, Enter),
            (20, 3, Reopen),
            (24, 2, Enter),
            (30, 2, Reopen),
            (36, 1, Enter),
            (40, 1, Reopen),
            (50, 0, Request),
            (90, 0, Enter),
        ];
        for (time, rank, operation) in events {
            contention.add_event(HouseEvent(time, Rank(rank), 0, operation));
        }
        assert_eq!((contention.max_bypass_count, contention.get_mean_delay_seconds()), (Some(2), Some(4e-9)));
    }
}
