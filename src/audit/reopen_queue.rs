//! A queue of the visits that one rank may reopen, in exit order.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::{
    vector_clocks::VectorClock,
    visits::{Visit, VisitTable},
};
use crate::guild::Rank;

/// The visits of one rank become due in exit order, so a search inspects only the front of each rank's queue.
#[derive(Default)]
pub struct ReopenQueue {
    /// For each exiting rank, a queue of `(sequence number, visit index)`.
    queues_by_rank: HashMap<Rank, VecDeque<(u64, usize)>>,
    /// Maps the sequence number at the front of each queue to that queue's rank.
    front_ranks: BTreeMap<u64, Rank>,
    push_count: u64,
}

impl ReopenQueue {
    pub fn push(&mut self, visit_index: usize, visits: &VisitTable) {
        let rank = visits.list[visit_index].get_first_entry().rank;
        let queue = self.queues_by_rank.entry(rank).or_default();
        if queue.is_empty() {
            self.front_ranks.insert(self.push_count, rank);
        }
        queue.push_back((self.push_count, visit_index));
        self.push_count += 1;
    }

    /// Returns the index of the oldest visit that satisfies `is_due`. Removes scanned visits with a reopening in
    /// `clock`.
    pub fn find_oldest_due_visit(
        &mut self,
        visits: &VisitTable,
        clock: &VectorClock,
        is_due: impl Fn(&Visit) -> bool,
    ) -> Option<usize> {
        let mut next_sequence_number = 0;
        loop {
            let (&sequence_number, &rank) = self.front_ranks.range(next_sequence_number..).next()?;
            let queue = self.queues_by_rank.get_mut(&rank)?;
            let (_, visit_index) = queue[0];
            let visit = &visits.list[visit_index];
            if visit.reopenings.iter().any(|reopening| clock.includes_event(reopening.visit_event.event)) {
                queue.pop_front();
                self.front_ranks.remove(&sequence_number);
                self.front_ranks.extend(queue.front().map(|&(sequence_number, _)| (sequence_number, rank)));
            } else if is_due(visit) {
                return Some(visit_index);
            }
            next_sequence_number = sequence_number + 1;
        }
    }
}
