//! The occupied slots of a timing wheel, as a two-level bitmap.

use std::hint::select_unpredictable;

const WORD_BITS: usize = u64::BITS as usize;
pub const SLOT_LIMIT: usize = WORD_BITS * WORD_BITS;

/// All operations are branchless, because random delays would cause branch mispredictions.
pub struct SlotSet {
    words: [u64; WORD_BITS],
    /// Bit `i` is set if `words[i]` is nonzero.
    nonzero_word_mask: u64,
}

impl SlotSet {
    pub fn new() -> Self {
        Self { words: [0; WORD_BITS], nonzero_word_mask: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.nonzero_word_mask == 0
    }

    #[inline(always)]
    pub fn insert(&mut self, slot: usize) {
        let word_index = slot / WORD_BITS % WORD_BITS;
        self.words[word_index] |= 1 << (slot % WORD_BITS);
        self.nonzero_word_mask |= 1 << word_index;
    }

    /// Removes `slot` if `condition` is true. `slot` must be in the set.
    #[inline(always)]
    pub fn remove_if(&mut self, slot: usize, condition: bool) {
        let word_index = slot / WORD_BITS % WORD_BITS;
        self.words[word_index] ^= u64::from(condition) << (slot % WORD_BITS);
        self.nonzero_word_mask ^= u64::from(self.words[word_index] == 0) << word_index;
    }

    /// Returns the first occupied slot at or after `start`, wrapping around. The result is arbitrary for an empty set.
    #[inline(always)]
    pub fn find_next(&self, start: usize) -> usize {
        let word_index = start / WORD_BITS % WORD_BITS;
        let remaining_bits = self.words[word_index] >> (start % WORD_BITS);
        let skipped_count = self.nonzero_word_mask.rotate_right(word_index as u32 + 1).trailing_zeros() as usize;
        let next_index = (word_index + 1 + skipped_count) % WORD_BITS;
        let next_word_slot = next_index * WORD_BITS + self.words[next_index].trailing_zeros() as usize;
        select_unpredictable(remaining_bits != 0, start + remaining_bits.trailing_zeros() as usize, next_word_slot)
            % SLOT_LIMIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_next_crosses_words_and_wraps_around() {
        let mut slots = SlotSet::new();
        slots.insert(3);
        slots.insert(200);
        assert_eq!([0, 3, 4, 201].map(|start| slots.find_next(start)), [3, 3, 200, 3]);
    }

    #[test]
    fn remove_if_removes_slot_only_if_condition_is_true() {
        let mut slots = SlotSet::new();
        slots.insert(70);
        slots.remove_if(70, false);
        assert!(!slots.is_empty());
        slots.remove_if(70, true);
        assert!(slots.is_empty());
    }
}
