//! A total order of a run's events that is consistent with happens-before.

use rayon::prelude::*;

use crate::audit::Audit;
use crate::guild::{EventId, Nanos};
use crate::trace::CommonTime;

/// All events, sorted by timestamp.
pub struct EventOrder {
    pub events: Vec<(Nanos, EventId)>,
    /// The timestamps, indexed by rank and then by event index.
    pub times_by_rank: Vec<Vec<Nanos>>,
    pub origin: i128,
}

impl EventOrder {
    pub fn from_audit(audit: &Audit<'_>) -> Self {
        let common_time = CommonTime::from_trace(audit.trace, &audit.causality);
        let origin = common_time.origin;
        let times_by_rank = common_time.into_strictly_increasing(audit.trace, &audit.causality);
        let mut events = Vec::with_capacity(audit.causality.count_events() as usize);
        for (rank, times) in audit.trace.header.iter_ranks().zip(&times_by_rank) {
            events.extend((0..).zip(times).map(|(index, &time)| (time, EventId { rank, index })));
        }
        events.par_sort_by_key(|&(time, _)| time);
        Self { events, times_by_rank, origin }
    }

    /// Sorts by line number, because a stepper's timestamps do not determine the order of its transitions.
    pub fn from_line_order(audit: &Audit<'_>) -> Self {
        let mut order = Self::from_audit(audit);
        order.events.sort_by_key(|&(_, event)| audit.trace.get_record(event).line_number);
        let mut min_time = 0;
        for (time, event) in &mut order.events {
            *time = min_time.max(*time);
            order.times_by_rank[event.rank.to_index()][event.index as usize] = *time;
            min_time = *time + 1;
        }
        order
    }

    pub fn get_duration(&self) -> Nanos {
        self.events.last().map_or(0, |&(time, _)| time)
    }
}
