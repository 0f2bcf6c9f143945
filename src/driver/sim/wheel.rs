//! A timing wheel: a priority queue with O(1) operations for due times within a bounded horizon.

use std::hint::select_unpredictable;

use super::slot_set::{SLOT_LIMIT, SlotSet};
use crate::guild::Nanos;

/// Extra slots for the partial slots at both ends of the horizon.
const SPARE_SLOT_COUNT: u64 = 2;
/// An empty wheel with more cells than this clears its storage, which restores locality after a burst.
const COMPACT_CELL_COUNT: usize = 2048;

/// Items are ordered by slot, and FIFO within a slot.
///
/// An item may be popped up to one slot late, but never before an item that was pushed earlier with an earlier or equal
/// due time.
///
/// A buffer for each of thousands of slots would waste memory and cache. So a slot is a linked list of blocks, and
/// all blocks are in one array of cells.
pub struct Wheel<T> {
    slots: Box<[Slot; SLOT_LIMIT]>,
    /// The number of slots in use, minus 1. That number is the smallest power of two that covers the horizon.
    slot_mask: usize,
    /// 2^64 divided by the slot width, which replaces a division with a multiplication.
    inverse_resolution: u64,
    occupied_slots: SlotSet,
    /// The absolute number of the earliest occupied slot, or `u64::MAX` if the wheel is empty.
    first_slot_number: u64,
    cells: Vec<(Nanos, T)>,
    /// Maps a block's end index (exclusive) to the first cell of the slot's next block. Entry 0 is a dummy.
    links: Vec<u32>,
    /// The first cell of each unused block.
    free_blocks: Vec<u32>,
    /// Cells per block, a power of two.
    block_length: u32,
}

/// The cell indexes of a slot's first item and of one past its last item. `end` is 0 for an empty slot.
#[derive(Clone, Copy, Default)]
struct Slot {
    head: u32,
    end: u32,
}

impl<T: Clone> Wheel<T> {
    /// Creates a wheel for due times at most `horizon` after the current time. The slot width is `resolution`,
    /// increased if 4,096 slots would not cover `horizon`. A large `block_length` is faster for millions of queued
    /// items, and a small one for few items.
    pub fn new(horizon: Nanos, resolution: Nanos, block_length: u32) -> Self {
        let resolution = resolution.max(horizon.div_ceil(SLOT_LIMIT as u64 - SPARE_SLOT_COUNT)).max(1);
        Self {
            slots: Box::new([Slot::default(); SLOT_LIMIT]),
            slot_mask: (horizon / resolution + SPARE_SLOT_COUNT).next_power_of_two() as usize - 1,
            inverse_resolution: u64::MAX / resolution,
            occupied_slots: SlotSet::new(),
            first_slot_number: u64::MAX,
            cells: Vec::new(),
            links: Vec::new(),
            free_blocks: Vec::new(),
            block_length: block_length.next_power_of_two(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, due_time: Nanos, item: T) {
        let slot_number = ((u128::from(due_time) * u128::from(self.inverse_resolution)) >> u64::BITS) as u64;
        self.first_slot_number = self.first_slot_number.min(slot_number);
        let slot_index = self.get_slot_index(slot_number);
        let Slot { head, end } = self.slots[slot_index];
        let mut cell_index = end;
        if end & (self.block_length - 1) == 0 {
            cell_index = self.free_blocks.pop().unwrap_or_else(|| self.add_block((due_time, item.clone())));
            self.links[end as usize] = cell_index;
        }
        self.cells[cell_index as usize] = (due_time, item);
        self.slots[slot_index] = Slot { head: select_unpredictable(end == 0, cell_index, head), end: cell_index + 1 };
        self.occupied_slots.insert(slot_index);
    }

    pub fn is_empty(&self) -> bool {
        self.occupied_slots.is_empty()
    }

    /// Removes the next item if it is due before `deadline`. Returns a reference to avoid a copy in each caller.
    #[inline(always)]
    pub fn pop_before(&mut self, deadline: Nanos) -> Option<&(Nanos, T)> {
        if self.is_empty() {
            if self.cells.len() > COMPACT_CELL_COUNT {
                self.cells.clear();
                self.links.clear();
                self.free_blocks.clear();
            }
            return None;
        }
        let slot_index = self.get_slot_index(self.first_slot_number);
        let Slot { head, end } = self.slots[slot_index];
        let item = Some(&self.cells[head as usize]).filter(|(due_time, _)| *due_time < deadline)?;
        let is_last = head + 1 == end;
        let mut next_index = select_unpredictable(is_last, 0, head + 1);
        if next_index & (self.block_length - 1) == 0 {
            self.free_blocks.push(head & !(self.block_length - 1));
            next_index = self.links[next_index as usize];
        }
        self.slots[slot_index] = Slot { head: next_index, end: select_unpredictable(is_last, 0, end) };
        self.occupied_slots.remove_if(slot_index, is_last);
        // Searching now, rather than in the next call, lets the search overlap with the caller's work.
        let distance = self.occupied_slots.find_next(slot_index).wrapping_sub(slot_index) & self.slot_mask;
        self.first_slot_number =
            select_unpredictable(self.occupied_slots.is_empty(), u64::MAX, self.first_slot_number + distance as u64);
        Some(item)
    }

    fn add_block(&mut self, fill_value: (Nanos, T)) -> u32 {
        let length = self.cells.len() + self.block_length as usize;
        self.cells.resize(length, fill_value);
        self.links.resize(length + 1, 0);
        u32::try_from(length).expect("the cell count must fit in u32") - self.block_length
    }

    fn get_slot_index(&self, slot_number: u64) -> usize {
        slot_number as usize & (self.slot_mask % SLOT_LIMIT)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::driver::workload::create_rng;

    #[test]
    fn items_pop_in_order_within_one_slot_of_due_time() {
        for (horizon, block_length) in itertools::iproduct!([0, 1, 61, 62, 63, 1000, 150_000, 1 << 40], [1, 16]) {
            let (mut wheel, mut rng) = (Wheel::new(horizon, horizon / 300, block_length), create_rng(horizon, 0));
            let (mut now, mut pending_items) = (0, Vec::new());
            for item in 0..5000 {
                let due_time = now + rng.random_range(0..=horizon);
                wheel.push(due_time, item);
                pending_items.push((due_time, item));
                while rng.random_bool(0.49)
                    && let Some(&popped_item) = wheel.pop_before(Nanos::MAX)
                {
                    now = now.max(popped_item.0);
                    let index = pending_items.iter().position(|&other| other == popped_item).unwrap();
                    assert!(
                        pending_items[..index].iter().all(|&(due_time, _)| due_time > popped_item.0),
                        "horizon {horizon}"
                    );
                    assert!(now - popped_item.0 <= horizon / 300, "horizon {horizon}");
                    pending_items.remove(index);
                }
                assert_eq!(wheel.is_empty(), pending_items.is_empty());
            }
        }
    }

    #[test]
    fn pop_before_excludes_item_due_at_deadline() {
        let mut wheel = Wheel::new(100, 2, 1);
        wheel.push(70, 'a');
        assert_eq!([70, 71].map(|deadline| wheel.pop_before(deadline).copied()), [None, Some((70, 'a'))]);
    }
}
