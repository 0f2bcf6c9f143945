//! Snapshots of a rank's vector clock, taken one cooldown before each of its reopenings.
//!
//! Without a shared clock, each cooldown must be measured on one rank's local clock: from that rank's own exit, or from
//! the receive that ordered it after another rank's exit.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;

use super::vector_clocks::{VectorClock, VectorClocks};
use crate::guild::{EventId, Nanos};
use crate::trace::{History, Record, RecordKind, Trace};

pub struct ClockSnapshots<'a> {
    trace: &'a Trace,
    /// For each rank, `(reopening time - cooldown, reopening index)` in descending order.
    snapshot_times: Vec<Vec<(Nanos, u32)>>,
    /// Keyed by reopening. Present only if the rank received a message after the snapshot time.
    snapshots: HashMap<EventId, VectorClock>,
}

impl<'a> ClockSnapshots<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let get_snapshot_time = |(record, index): (&Record, u32)| {
            Some((record.time.saturating_sub(get_cooldown(trace, record.kind)?), index))
        };
        let list_snapshot_times = |history: &History| {
            let mut times: Vec<_> = history.records.iter().zip(0..).filter_map(get_snapshot_time).collect();
            times.sort_by_key(|&time| Reverse(time));
            times
        };
        let snapshot_times = trace.histories.par_iter().map(list_snapshot_times).collect();
        Self { trace, snapshot_times, snapshots: HashMap::default() }
    }

    /// Saves the rank's clock for each later reopening whose snapshot time is before `time`. Call this before merging
    /// the clock of `receive`.
    pub fn take_due_snapshots(&mut self, receive: EventId, time: Nanos, clocks: &VectorClocks) {
        let times = &mut self.snapshot_times[receive.rank.to_index()];
        while let Some((_, index)) = times.pop_if(|(snapshot_time, _)| *snapshot_time < time) {
            if index > receive.index {
                self.snapshots.insert(EventId { index, ..receive }, clocks.get_clock(receive.rank).clone());
            }
        }
    }

    /// Returns the rank's vector clock as of one cooldown before `reopening`.
    pub fn take_earlier_clock(&mut self, reopening: EventId, clocks: &VectorClocks) -> VectorClock {
        self.snapshots.remove(&reopening).unwrap_or_else(|| clocks.get_clock(reopening.rank).clone())
    }

    /// Whether the cooldown elapsed between `exit` and `reopening`. Always true with a shared clock, where the next
    /// entry's timestamp is checked instead.
    pub fn has_cooldown_elapsed(&self, exit: EventId, reopening: EventId, earlier_clock: &VectorClock) -> bool {
        if self.trace.header.has_shared_clock {
            true
        } else if exit.rank == reopening.rank {
            let record = self.trace.get_record(reopening);
            Some(record.time.saturating_sub(self.trace.get_record(exit).time)) >= get_cooldown(self.trace, record.kind)
        } else {
            earlier_clock.includes_event(exit)
        }
    }
}

/// Returns the cooldown of the resource that `kind` reopens, or `None` if `kind` is not a reopening.
fn get_cooldown(trace: &Trace, kind: RecordKind) -> Option<Nanos> {
    trace.get_reopened_resource(kind).map(|resource| trace.get_resource(resource).cooldown)
}
