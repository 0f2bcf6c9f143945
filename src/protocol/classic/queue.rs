//! The request queue of Lamport's mutual exclusion algorithm, which orders both pairing and office entry.
//!
//! Every thief keeps a replica, sorted by (timestamp, rank). Channels are FIFO, so once a thief has received all
//! CONFIRMs for its request, it has also received every earlier request.

use std::collections::VecDeque;

use crate::guild::{Charter, Fault, Rank};
use crate::protocol::{Impossible, Stamp, compute_cutoff_ticket};

/// The sort key of a request: the Lamport timestamp, with ties broken by rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestKey {
    pub stamp: Stamp,
    tie_break: u32,
    pub rank: Rank,
}

impl RequestKey {
    pub fn new(stamp: Stamp, rank: Rank, charter: &Charter) -> Self {
        let tie_break = if charter.has_fault(Fault::NoTieBreak) { 0 } else { rank.0 }; // FAULT
        Self { stamp, tie_break, rank }
    }

    /// Whether this request has priority over `other`.
    pub fn precedes(self, other: RequestKey) -> bool {
        (self.stamp, self.tie_break) < (other.stamp, other.tie_break)
    }
}

/// A thief's own entry in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueEntry {
    pub key: RequestKey,
    /// The number of preceding requests, including released ones. Final once all CONFIRMs have been received.
    pub ticket: u64,
}

/// The unreleased requests, sorted by key. One rank may have several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestQueue {
    keys: VecDeque<RequestKey>,
    total_request_count: u64,
    /// The smallest key of any request with the `stop` flag.
    first_stop_key: Option<RequestKey>,
}

impl RequestQueue {
    #[inline]
    pub fn insert(&mut self, key: RequestKey, stop: bool) {
        // Fast path: a new request almost always has the largest key.
        if self.keys.back().is_none_or(|&last_key| last_key < key) {
            self.keys.push_back(key);
        } else {
            self.keys.insert(self.keys.partition_point(|&other| other < key), key);
        }
        self.total_request_count += 1;
        if stop && self.first_stop_key.is_none_or(|first_key| key < first_key) {
            self.first_stop_key = Some(key);
        }
    }

    #[inline]
    pub fn remove(&mut self, key: RequestKey) -> Result<(), Impossible> {
        // Released entries are near the head of the queue, so the linear search ends early.
        let index = self.keys.iter().position(|&other| other == key).ok_or(Impossible)?;
        self.keys.remove(index);
        Ok(())
    }

    /// Returns the number of requests inserted so far, including released ones.
    pub fn total_request_count(&self) -> u64 {
        self.total_request_count
    }

    /// Iterates over the keys in ascending order.
    pub fn keys(&self) -> impl Iterator<Item = RequestKey> {
        self.keys.iter().copied()
    }

    /// Returns the one-based position of `key`.
    #[inline]
    pub fn get_position(&self, key: RequestKey) -> usize {
        1 + self.keys.partition_point(|other| other.precedes(key))
    }

    /// Returns the rank of the request at the one-based `position`.
    pub fn get_rank_at(&self, position: usize) -> Rank {
        self.keys[position - 1].rank
    }

    /// Returns the cutoff ticket for `entry`: a thief with that ticket or a higher one retires. Ignores stop requests
    /// that are ordered after `entry`.
    pub fn get_cutoff_ticket(&self, entry: QueueEntry, charter: &Charter) -> u64 {
        match self.first_stop_key {
            Some(first_stop_key) if first_stop_key <= entry.key => {
                // Entries after `first_stop_key` belong to retiring thieves, so they are all still in the queue.
                let later_entry_count = self.keys().filter(|&key| first_stop_key < key && key <= entry.key).count();
                let first_stop_ticket = entry.ticket.saturating_sub(later_entry_count as u64);
                charter.get_cutoff_ticket().min(compute_cutoff_ticket(first_stop_ticket))
            }
            _ => charter.get_cutoff_ticket(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guild::{Assign, Sizes};

    const CHARTER: Charter = Charter {
        sizes: Sizes { thieves: 4, desks: 2, houses: 1 },
        robberies: Some(10),
        assign: Assign::Rotate,
        fault: None,
        failures: crate::guild::FailureModel::NONE,
    };

    fn create_key(stamp: u64, rank: u32) -> RequestKey {
        RequestKey::new(Stamp(stamp), Rank(rank), &CHARTER)
    }

    #[test]
    fn queue_orders_requests_by_timestamp_then_rank() {
        let mut queue = RequestQueue::default();
        for key in [create_key(2, 0), create_key(1, 3), create_key(1, 1)] {
            queue.insert(key, false);
        }
        assert_eq!(queue.keys().collect::<Vec<_>>(), [create_key(1, 1), create_key(1, 3), create_key(2, 0)]);
        assert_eq!(queue.get_position(create_key(2, 0)), 3);
        assert_eq!(queue.get_rank_at(2), Rank(3));
    }

    #[test]
    fn remove_deletes_only_the_matching_request_of_a_rank() {
        let mut queue = RequestQueue::default();
        queue.insert(create_key(1, 0), false);
        queue.insert(create_key(5, 0), false);
        assert_eq!(queue.remove(create_key(1, 0)), Ok(()));
        assert_eq!(queue.remove(create_key(1, 0)), Err(Impossible));
        assert_eq!(queue.keys().collect::<Vec<_>>(), [create_key(5, 0)]);
        assert_eq!(queue.total_request_count(), 2);
    }

    #[test]
    fn stop_flag_lowers_cutoff_to_next_even_ticket_except_for_earlier_entries() {
        let mut queue = RequestQueue::default();
        for rank in 0..4 {
            queue.insert(create_key(1, rank), rank == 1);
        }
        let cutoff_tickets = [0, 1, 2, 3].map(|rank| {
            let entry = QueueEntry { key: create_key(1, rank), ticket: rank.into() };
            queue.get_cutoff_ticket(entry, &CHARTER)
        });
        assert_eq!(cutoff_tickets, [20, 2, 2, 2]);
    }

    #[test]
    fn no_tie_break_fault_leaves_equal_timestamps_unordered() {
        assert!(create_key(1, 0).precedes(create_key(1, 1)));
        let charter = Charter { fault: Some(Fault::NoTieBreak), ..CHARTER };
        let first_key = RequestKey::new(Stamp(1), Rank(0), &charter);
        let second_key = RequestKey::new(Stamp(1), Rank(1), &charter);
        assert!(!first_key.precedes(second_key));
        assert!(!second_key.precedes(first_key));
    }
}
