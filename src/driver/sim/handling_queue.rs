//! Models message handling time: each thief handles its messages sequentially.

use std::collections::BTreeMap;

use crate::guild::{Nanos, Rank};

/// Messages that have arrived but are not yet handled.
pub struct HandlingQueue<T> {
    handling_duration: Nanos,
    /// Per rank, the completion time of its last queued message.
    busy_until: Vec<Nanos>,
    /// Keyed by completion time and receiver.
    messages: BTreeMap<(Nanos, Rank), T>,
}

impl<T> HandlingQueue<T> {
    /// Returns `None` if `handling_duration` is zero.
    pub fn new(handling_duration: Nanos, thief_count: u32) -> Option<Self> {
        (handling_duration > 0).then(|| Self {
            handling_duration,
            busy_until: vec![0; thief_count as usize],
            messages: BTreeMap::new(),
        })
    }

    pub fn push(&mut self, now: Nanos, rank: Rank, message: T) {
        let completion_time = &mut self.busy_until[rank.to_index()];
        // A saturated time makes the run end with `VirtualTimeOverflow`.
        *completion_time = (*completion_time).max(now).saturating_add(self.handling_duration);
        self.messages.insert((*completion_time, rank), message);
    }

    /// Returns the earliest completion time.
    pub fn get_next_due_time(&self) -> Option<Nanos> {
        self.messages.first_key_value().map(|(&(due_time, _), _)| due_time)
    }

    /// Removes the message with the earliest completion time, if that time is before `deadline`.
    pub fn pop_before(&mut self, deadline: Nanos) -> Option<(Nanos, (Rank, T))> {
        let ((due_time, rank), message) =
            self.messages.first_entry().filter(|entry| entry.key().0 < deadline)?.remove_entry();
        Some((due_time, (rank, message)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_handled_sequentially_per_rank() {
        let mut queue = HandlingQueue::new(10, 2).unwrap();
        queue.push(0, Rank(0), 'a');
        queue.push(1, Rank(0), 'b');
        queue.push(2, Rank(1), 'c');
        assert_eq!(queue.pop_before(20), Some((10, (Rank(0), 'a'))));
        assert_eq!(queue.pop_before(20), Some((12, (Rank(1), 'c'))));
        assert_eq!(queue.pop_before(20), None);
        assert_eq!(queue.get_next_due_time(), Some(20));
    }
}
