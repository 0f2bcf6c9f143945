//! Clock skew correction across ranks. Used for visualizations and statistics, never for a verdict.

use super::{Causality, Trace};
use crate::guild::{EventId, Nanos};

/// Pass 1 estimates each clock's offset, pass 2 propagates the offsets to the other ranks, and pass 3 corrects only the
/// remaining drift.
const PASS_COUNT: usize = 3;
/// Timestamps are clamped to this value, so that incrementing them to preserve causal order cannot overflow.
const MAX_TIME: i128 = 1 << 62;

/// The skew-corrected timestamp of every event in the consistent prefix, relative to `origin`.
pub struct CommonTime {
    times_by_rank: Vec<Vec<Nanos>>,
    /// The value subtracted from each corrected timestamp.
    pub origin: i128,
}

impl CommonTime {
    /// Adds to each rank's clock the minimum offset such that no receive precedes its send. A shared clock needs no
    /// offset.
    pub fn from_trace(trace: &Trace, causality: &Causality) -> Self {
        let ranks = trace.header.iter_ranks();
        let mut times: Vec<Vec<i128>> = ranks.map(|rank| vec![0; causality.get_prefix_length(rank) as usize]).collect();
        let mut offsets = vec![0; times.len()];
        let pass_count = if trace.header.has_shared_clock { 1 } else { PASS_COUNT };
        for _ in 0..pass_count {
            for event in causality.iter_in_causal_order() {
                let local_time = i128::from(trace.get_record(event).time);
                let offset = &mut offsets[event.rank.to_index()];
                if trace.header.has_shared_clock {
                    // An out-of-order timestamp must not shift later timestamps.
                    *offset = 0;
                }
                for predecessor in causality.iter_predecessors(trace, event) {
                    *offset =
                        (*offset).max(times[predecessor.rank.to_index()][predecessor.index as usize] - local_time);
                }
                times[event.rank.to_index()][event.index as usize] = local_time + *offset;
            }
        }
        let earliest_time = times.iter().filter_map(|times| times.first().copied()).min();
        let origin = trace.time_origin.or(earliest_time).unwrap_or_default();
        let subtract_origin =
            |times: Vec<i128>| times.into_iter().map(|time| (time - origin).clamp(0, MAX_TIME) as Nanos).collect();
        Self { times_by_rank: times.into_iter().map(subtract_origin).collect(), origin }
    }

    /// Returns the corrected timestamp of `event`.
    pub fn get_time(&self, event: EventId) -> Nanos {
        self.times_by_rank[event.rank.to_index()][event.index as usize]
    }

    /// Returns the timestamps by rank, increased so that every event is at least 1 ns later than its predecessors.
    pub(crate) fn into_strictly_increasing(mut self, trace: &Trace, causality: &Causality) -> Vec<Vec<Nanos>> {
        for event in causality.iter_in_causal_order() {
            let lower_bounds =
                causality.iter_predecessors(trace, event).map(|predecessor| self.get_time(predecessor) + 1);
            self.times_by_rank[event.rank.to_index()][event.index as usize] =
                lower_bounds.fold(self.get_time(event), Nanos::max);
        }
        self.times_by_rank
    }
}
