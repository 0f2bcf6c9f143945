//! The capacity check: no antichain (set of pairwise concurrent visits) may exceed the instance's capacity.
//!
//! By Dilworth's theorem, this holds if and only if the visits can be partitioned into `capacity` chains, each totally
//! ordered by happens-before. Each new visit is appended to a chain, if necessary along an augmenting path. If no such
//! path exists, the search yields one visit per chain, which form an antichain with the new visit. A visit counts as
//! `unit_count` concurrent copies.

use std::{
    collections::{BTreeSet, BinaryHeap},
    ptr,
};

use foldhash::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{cooldown::Cooldown, visits::Visit};
use crate::guild::Rank;

/// The memory per visit copy during the antichain search, including spare vector capacity.
pub const BYTES_PER_UNIT: u64 = 64;
/// From this length on, the list of maximal visits is pruned only when its length has doubled.
const LAZY_PRUNING_THRESHOLD: usize = 32;

/// Finds the first antichain with more than `capacity` units. `visits` must be to one instance, in causal order.
pub fn find_antichain<'a>(visits: &[&'a Visit], capacity: u32, order: Cooldown<'_>) -> Option<Vec<&'a Visit>> {
    let (chains, chain_ends, slots) = Default::default();
    let mut partition = ChainPartition { visits, order, capacity: capacity as usize, chains, chain_ends, slots };
    for (index, &visit) in visits.iter().enumerate() {
        if visit.unit_count > capacity {
            return Some(vec![visit]);
        }
        if let Err(copy_indexes) = partition.insert_visit(index) {
            let antichain =
                copy_indexes.into_iter().map(|copy_index| partition.slots[copy_index].visit_index).sorted().dedup();
            return Some(antichain.map(|visit_index| visits[visit_index]).collect());
        }
    }
    None
}

/// Finds the first two concurrent visits of different classes.
///
/// `visits` is split into runs of equal class. Each visit must follow every visit of the previous run, and thus, by
/// transitivity, all earlier runs.
pub fn find_class_conflict<'a>(visits: &[&'a Visit], order: Cooldown<'_>) -> Option<Vec<&'a Visit>> {
    let iter_class_runs =
        || visits.chunk_by(|current_visit, next_visit| current_visit.class_index == next_visit.class_index);
    for (class_run, next_class_run) in iter_class_runs().zip(iter_class_runs().skip(1)) {
        // A superset of the maximal elements of `class_run` under `order`.
        let mut maximal_visits: Vec<&Visit> = Vec::new();
        let mut pruned_length = 0;
        for &visit in class_run {
            if maximal_visits.len() < LAZY_PRUNING_THRESHOLD || maximal_visits.len() >= 2 * pruned_length {
                maximal_visits.retain(|earlier_visit| !order.is_released_before(earlier_visit, visit));
                pruned_length = maximal_visits.len();
            }
            maximal_visits.push(visit);
        }
        let mut last_checked_visits: HashMap<Rank, &Visit> = HashMap::default();
        for &visit in next_class_run {
            let previous_visit = last_checked_visits.insert(visit.get_first_entry().rank, visit);
            if !previous_visit.is_some_and(|previous_visit| order.has_predecessor_subset(previous_visit, visit))
                && let Some(&other_visit) =
                    maximal_visits.iter().find(|other_visit| !order.is_released_before(other_visit, visit))
            {
                return Some(vec![other_visit, visit]);
            }
        }
    }
    None
}

/// The position of one visit copy in the chain partition.
#[derive(Clone, Copy)]
struct ChainSlot {
    visit_index: usize,
    chain_index: usize,
    position: usize,
}

/// A partition of visit copies into chains. A copy is identified by its index in `slots`.
struct ChainPartition<'a> {
    visits: &'a [&'a Visit],
    order: Cooldown<'a>,
    capacity: usize,
    chains: Vec<Vec<usize>>,
    /// `(release number of the last visit, chain index)` for each chain whose last visit is released.
    chain_ends: BTreeSet<(u32, usize)>,
    slots: Vec<ChainSlot>,
}

impl<'a> ChainPartition<'a> {
    fn get_visit(&self, copy_index: usize) -> &'a Visit {
        self.visits[self.slots[copy_index].visit_index]
    }

    fn precedes(&self, first_copy: usize, second_copy: usize) -> bool {
        self.order.is_released_before(self.get_visit(first_copy), self.get_visit(second_copy))
    }

    /// Assigns each copy of the visit at `visit_index` to a chain. On failure, returns an antichain's copy indexes.
    fn insert_visit(&mut self, visit_index: usize) -> Result<(), Vec<usize>> {
        let mut free_chains = self.find_free_chains(self.visits[visit_index]);
        for _ in 0..self.visits[visit_index].unit_count {
            let new_copy = self.slots.len();
            self.slots.push(ChainSlot { visit_index, chain_index: 0, position: 0 });
            if let Some(chain_index) = free_chains.pop() {
                self.append_to_chain(chain_index, &[new_copy]);
            } else if self.chains.len() < self.capacity {
                self.chains.push(Vec::new());
                self.append_to_chain(self.chains.len() - 1, &[new_copy]);
            } else {
                self.augment_chains(new_copy)?;
            }
        }
        Ok(())
    }

    /// Finds up to `unit_count` chains that `visit` can extend. Scans all chains only if new chains cannot hold the
    /// remaining units.
    fn find_free_chains(&self, visit: &Visit) -> SmallVec<[usize; 4]> {
        let unit_count = visit.unit_count as usize;
        let is_free = |&chain_index: &usize| {
            self.chains[chain_index]
                .last()
                .is_some_and(|&last_copy| self.order.is_released_before(self.get_visit(last_copy), visit))
        };
        let mut candidates =
            self.chain_ends.range(..(visit.entries[0].sequence_number(), 0)).map(|&(_, chain_index)| chain_index);
        // Try both ends first: the latest release is often the rank's own visit, and the earliest is the most likely to
        // precede `visit` with its cooldown elapsed.
        let mut free_chains: SmallVec<_> = candidates.by_ref().rev().take(unit_count).take_while(is_free).collect();
        free_chains.extend(candidates.by_ref().take(unit_count - free_chains.len()).take_while(is_free));
        let missing_count = (unit_count - free_chains.len()).saturating_sub(self.capacity - self.chains.len());
        free_chains.extend(candidates.filter(is_free).take(missing_count));
        free_chains
    }

    /// Searches for an augmenting path: `new_copy` displaces a copy, which displaces another, until one can be appended
    /// to a chain. On failure, returns an antichain's copy indexes.
    fn augment_chains(&mut self, new_copy: usize) -> Result<(), Vec<usize>> {
        // For each chain, the first copy that precedes none of the expanded copies.
        let mut chain_heads: Vec<Option<usize>> = vec![None; self.chains.len()];
        let mut displaced_by = HashMap::default();
        let mut search_queue = BinaryHeap::from([new_copy]);
        let mut last_expanded_visits: HashMap<Rank, &Visit> = HashMap::default();
        while let Some(current_copy) = search_queue.pop() {
            // Skip a copy whose predecessors are a subset of an expanded copy's. The max-heap yields the latest copies
            // first to make this frequent.
            let visit = self.get_visit(current_copy);
            let is_dominated = |other_visit: &&Visit| {
                ptr::eq(visit, *other_visit) || self.order.has_predecessor_subset(visit, other_visit)
            };
            let has_no_predecessor = current_copy != new_copy && visit.entries[0].has_empty_clock();
            if has_no_predecessor || last_expanded_visits.get(&visit.get_first_entry().rank).is_some_and(is_dominated) {
                continue;
            }
            last_expanded_visits.insert(visit.get_first_entry().rank, visit);
            for (chain_index, chain) in self.chains.iter().enumerate() {
                let position = chain.partition_point(|&copy_index| self.precedes(copy_index, current_copy));
                let Some(&displaced_copy) = chain.get(position) else {
                    self.apply_augmenting_path(chain_index, current_copy, &displaced_by);
                    return Ok(());
                };
                if chain_heads[chain_index].is_none_or(|head| head < displaced_copy) {
                    chain_heads[chain_index] = Some(displaced_copy);
                    displaced_by.insert(displaced_copy, current_copy);
                    search_queue.push(displaced_copy);
                }
            }
        }
        Err(chain_heads.into_iter().flatten().chain([new_copy]).collect())
    }

    /// Applies the augmenting path that ends with `current_copy`, which can be appended to chain `chain_index`. A
    /// displaced copy moves together with its chain suffix.
    fn apply_augmenting_path(&mut self, chain_index: usize, current_copy: usize, displaced_by: &HashMap<usize, usize>) {
        let last_copy = *self.chains[chain_index].last().expect("every chain contains at least one copy");
        let mut displaced_copies = Vec::new();
        let mut new_copy = current_copy;
        while let Some(&displacing_copy) = displaced_by.get(&new_copy) {
            displaced_copies.push(new_copy);
            new_copy = displacing_copy;
        }
        let mut detached_copies = vec![new_copy];
        for copy_index in displaced_copies.into_iter().rev() {
            let ChainSlot { chain_index, position, .. } = self.slots[copy_index];
            self.remove_chain_end(chain_index);
            let chain_suffix = self.chains[chain_index].split_off(position);
            self.append_to_chain(chain_index, &detached_copies);
            detached_copies = chain_suffix;
        }
        // The loop may have moved `last_copy` to another chain.
        self.append_to_chain(self.slots[last_copy].chain_index, &detached_copies);
    }

    fn append_to_chain(&mut self, chain_index: usize, copy_indexes: &[usize]) {
        self.remove_chain_end(chain_index);
        for &copy_index in copy_indexes {
            self.slots[copy_index] =
                ChainSlot { chain_index, position: self.chains[chain_index].len(), ..self.slots[copy_index] };
            self.chains[chain_index].push(copy_index);
        }
        self.chain_ends.extend(self.get_chain_end(chain_index));
    }

    fn remove_chain_end(&mut self, chain_index: usize) {
        if let Some(chain_end) = self.get_chain_end(chain_index) {
            self.chain_ends.remove(&chain_end);
        }
    }

    fn get_chain_end(&self, chain_index: usize) -> Option<(u32, usize)> {
        Some((self.order.get_release_number(self.get_visit(*self.chains[chain_index].last()?))?, chain_index))
    }
}
