//! Matches each `request` event to the visit that serves it.

use foldhash::HashMap;

use crate::guild::{EventId, Nanos, Rank, ResourceId};
use crate::trace::Trace;

/// A rank's wait for a resource, from its first `request` event to its next entry.
#[derive(Debug)]
pub struct Request {
    pub resource: ResourceId,
    pub rank: Rank,
    pub event: EventId,
    /// The sends that carry it. Those of a retry replace the earlier ones.
    pub sends: Vec<EventId>,
    /// The index of the visit that serves it.
    pub visit_index: Option<usize>,
    /// Whether a `request` event follows the last of `sends`.
    is_repeated: bool,
}

impl Request {
    /// Returns the time until `entry`, unless the two events are on different clocks.
    pub fn compute_wait(&self, trace: &Trace, entry: EventId) -> Option<Nanos> {
        let is_comparable = trace.header.has_shared_clock || entry.rank == self.event.rank;
        is_comparable.then(|| trace.get_record(entry).time.saturating_sub(trace.get_record(self.event).time))
    }
}

/// Takes events in causal order.
#[derive(Default)]
pub struct RequestTracker {
    pub requests: Vec<Request>,
    pending_indexes: HashMap<(Rank, ResourceId), usize>,
}

impl RequestTracker {
    pub fn record_request(&mut self, rank: Rank, resource: ResourceId, event: EventId) {
        let index = *self.pending_indexes.entry((rank, resource)).or_insert(self.requests.len());
        match self.requests.get_mut(index) {
            Some(request) => request.is_repeated = true,
            None => self.requests.push(Request {
                resource,
                rank,
                event,
                sends: Vec::new(),
                visit_index: None,
                is_repeated: false,
            }),
        }
    }

    pub fn record_send(&mut self, resource: ResourceId, send: EventId) {
        let Some(&index) = self.pending_indexes.get(&(send.rank, resource)) else { return };
        let request = &mut self.requests[index];
        if std::mem::take(&mut request.is_repeated) {
            request.sends.clear();
        }
        request.sends.push(send);
    }

    pub fn record_entry(&mut self, rank: Rank, resource: ResourceId, visit_index: usize) {
        if let Some(index) = self.pending_indexes.remove(&(rank, resource)) {
            self.requests[index].visit_index = Some(visit_index);
        }
    }
}
