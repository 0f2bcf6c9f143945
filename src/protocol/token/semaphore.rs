//! The office as a distributed counting semaphore with a rotating coordinator.
//!
//! A slot is a permit for one pair to be in the office. An epoch is a fixed-size range of consecutive pair indices, and
//! its coordinator is rank `epoch mod Z`. The coordinator grants slots to the epoch's clerks in FIFO order. After
//! admitting all of them, it transfers every slot to the coordinator of the next epoch.

use std::collections::VecDeque;

use crate::guild::{Rank, Sizes};

/// Returns the semaphore's total number of slots: the office capacity, limited to the maximum of Z/2 concurrent pairs.
pub fn get_slot_count(sizes: &Sizes) -> u32 {
    sizes.places().min(sizes.thieves / 2)
}

/// Returns the epoch length: two pairs per slot, which amortizes the slot transfers to 0.5 messages per robbery.
pub fn get_pairs_per_epoch(sizes: &Sizes) -> u32 {
    2 * get_slot_count(sizes)
}

pub fn get_epoch(ticket: u64, sizes: &Sizes) -> u64 {
    ticket / 2 / u64::from(get_pairs_per_epoch(sizes))
}

pub fn get_coordinator(epoch: u64, sizes: &Sizes) -> Rank {
    Rank((epoch % u64::from(sizes.thieves)) as u32)
}

/// One thief's semaphore state for the epoch that it coordinates now or will coordinate next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OfficeSemaphore {
    epoch: u64,
    admitted_count: u32,
    free_slot_count: u32,
    waiting_clerks: VecDeque<Rank>,
}

impl OfficeSemaphore {
    pub fn new(own_rank: Rank, sizes: &Sizes) -> Self {
        let free_slot_count = if own_rank == get_coordinator(0, sizes) { get_slot_count(sizes) } else { 0 };
        Self { epoch: own_rank.0.into(), admitted_count: 0, free_slot_count, waiting_clerks: VecDeque::new() }
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn free_slot_count(&self) -> u32 {
        self.free_slot_count
    }

    pub fn enqueue_clerk(&mut self, clerk: Rank) {
        self.waiting_clerks.push_back(clerk);
    }

    pub fn add_slots(&mut self, slot_count: u32) {
        self.free_slot_count += slot_count;
    }

    /// Whether the epoch has started: this thief has received a slot or a slot request.
    pub fn is_active(&self) -> bool {
        self.admitted_count > 0 || self.free_slot_count > 0 || !self.waiting_clerks.is_empty()
    }

    pub fn waiting_clerks(&self) -> impl Iterator<Item = Rank> {
        self.waiting_clerks.iter().copied()
    }

    /// Grants a slot to the first waiting clerk and returns its rank, or `None` if no slot is free or no clerk waits.
    pub fn admit_clerk(&mut self) -> Option<Rank> {
        if self.free_slot_count == 0 {
            return None;
        }
        let clerk = self.waiting_clerks.pop_front()?;
        self.free_slot_count -= 1;
        self.admitted_count += 1;
        Some(clerk)
    }

    /// If all pairs of the epoch are admitted, advances `epoch` by Z and returns the free slots to transfer.
    pub fn try_end_epoch(&mut self, sizes: &Sizes) -> Option<SlotTransfer> {
        if self.admitted_count < get_pairs_per_epoch(sizes) {
            return None;
        }
        let transfer = SlotTransfer { target_epoch: self.epoch + 1, slot_count: self.free_slot_count };
        self.epoch += u64::from(sizes.thieves);
        self.admitted_count = 0;
        self.free_slot_count = 0;
        Some(transfer)
    }
}

/// The free slots that a completed epoch transfers to `target_epoch`.
#[derive(Debug, PartialEq, Eq)]
pub struct SlotTransfer {
    pub target_epoch: u64,
    pub slot_count: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two office slots, and therefore four pairs per epoch.
    const SIZES: Sizes = Sizes { thieves: 9, desks: 5, houses: 1 };

    #[test]
    fn semaphore_admits_clerks_in_fifo_order_while_slots_are_free() {
        let mut semaphore = OfficeSemaphore::new(Rank(0), &SIZES);
        [7, 3, 5].into_iter().for_each(|clerk| semaphore.enqueue_clerk(Rank(clerk)));
        assert_eq!(
            [semaphore.admit_clerk(), semaphore.admit_clerk(), semaphore.admit_clerk()],
            [Some(Rank(7)), Some(Rank(3)), None]
        );
        semaphore.add_slots(1);
        assert_eq!([semaphore.admit_clerk(), semaphore.admit_clerk()], [Some(Rank(5)), None]);
    }

    #[test]
    fn completed_epoch_transfers_free_slots_and_advances_by_thief_count() {
        let mut semaphore = OfficeSemaphore::new(Rank(1), &SIZES);
        assert!(!semaphore.is_active());
        for clerk in 0..4 {
            assert_eq!(semaphore.try_end_epoch(&SIZES), None);
            semaphore.enqueue_clerk(Rank(clerk));
            semaphore.add_slots(if clerk < 3 { 1 } else { 2 });
            assert_eq!(semaphore.admit_clerk(), Some(Rank(clerk)));
        }
        assert_eq!(semaphore.try_end_epoch(&SIZES), Some(SlotTransfer { target_epoch: 2, slot_count: 1 }));
        assert_eq!(
            (semaphore.epoch(), get_coordinator(semaphore.epoch(), &SIZES), semaphore.is_active()),
            (10, Rank(1), false)
        );
    }
}
