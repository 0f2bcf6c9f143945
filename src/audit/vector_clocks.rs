//! Vector clocks that track which facts are in the causal past of each rank.

use std::{collections::hash_map::Entry, rc::Rc};

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::guild::{Audience, EventId, Rank};

const CHUNK_LENGTH: usize = 128;

/// For each rank, the number of its events in the causal past, rounded down to the last such fact.
///
/// Facts are much rarer than messages, so clocks rarely change and are shared copy-on-write. An update copies only one
/// chunk, which avoids quadratic memory with thousands of ranks.
#[derive(Clone)]
pub struct VectorClock(Rc<ChunkList>);

#[derive(Clone)]
struct ChunkList {
    /// `None` represents a chunk of zeros.
    chunks: SmallVec<[Option<Rc<Chunk>>; 1]>,
    _counter: InstanceCounter,
}

#[derive(Clone)]
struct Chunk {
    /// Signed, because baseline x86-64 has no unsigned vector comparison. A trace has fewer than 2^31 events.
    counts: [i32; CHUNK_LENGTH],
    _counter: InstanceCounter,
}

/// Counts the live instances of the containing type through its reference count.
type InstanceCounter = Rc<()>;

impl VectorClock {
    /// Whether `fact` is in the causal past that this clock represents.
    pub fn includes_event(&self, fact: EventId) -> bool {
        fact.index < self.get_event_count(fact.rank)
    }

    pub fn get_event_count(&self, rank: Rank) -> u32 {
        self.0.chunks[rank.to_index() / CHUNK_LENGTH]
            .as_ref()
            .map_or(0, |chunk| chunk.counts[rank.to_index() % CHUNK_LENGTH] as u32)
    }

    /// Returns an upper bound on the number of ranks with a nonzero event count.
    pub fn estimate_known_rank_count(&self) -> usize {
        self.0.chunks.iter().flatten().count() * CHUNK_LENGTH
    }

    /// Iterates over `(rank, event count)` for the nonzero counts, in rank order.
    pub fn iter_known_ranks(&self) -> impl Iterator<Item = (Rank, u32)> {
        let chunks = (0..).step_by(CHUNK_LENGTH).zip(&self.0.chunks);
        let chunks =
            chunks.filter_map(|(first_rank, chunk)| Some((first_rank..).map(Rank).zip(chunk.as_ref()?.counts)));
        chunks.flatten().filter(|&(_, count)| count > 0).map(|(rank, count)| (rank, count as u32))
    }

    /// Takes the componentwise maximum with `other`. Returns whether `self` changed.
    fn merge(&mut self, other: &Self) -> bool {
        if Rc::ptr_eq(&self.0, &other.0) {
            return false;
        }
        let mut has_changed = false;
        for (index, other_chunk) in other.0.chunks.iter().enumerate() {
            let Some(other_chunk) = other_chunk else { continue };
            let own_chunk = self.0.chunks[index].as_ref();
            if own_chunk
                .is_some_and(|own_chunk| Rc::ptr_eq(own_chunk, other_chunk) || !other_chunk.has_larger_count(own_chunk))
            {
                continue;
            }
            has_changed = true;
            match &mut Rc::make_mut(&mut self.0).chunks[index] {
                Some(own_chunk) if own_chunk.has_larger_count(other_chunk) => {
                    Rc::make_mut(own_chunk).merge(other_chunk)
                }
                own_slot => *own_slot = Some(other_chunk.clone()),
            }
        }
        has_changed
    }
}

impl Chunk {
    fn has_larger_count(&self, other: &Self) -> bool {
        // The sign bit records a negative difference. The loop has no early exit, so that the compiler can vectorize it.
        let mut difference_bits = 0;
        for (own_count, other_count) in self.counts.iter().zip(&other.counts) {
            difference_bits |= other_count - own_count;
        }
        difference_bits < 0
    }

    fn merge(&mut self, other: &Self) {
        for (own_count, other_count) in self.counts.iter_mut().zip(&other.counts) {
            *own_count = (*own_count).max(*other_count);
        }
    }
}

struct InFlightMessage {
    clock: VectorClock,
    remaining_receiver_count: u64,
}

/// The vector clocks of all ranks and all in-flight messages.
pub struct VectorClocks {
    rank_clocks: Vec<VectorClock>,
    in_flight_messages: HashMap<EventId, InFlightMessage>,
    list_counter: InstanceCounter,
    chunk_counter: InstanceCounter,
}

impl VectorClocks {
    pub fn new(thief_count: u32) -> Self {
        let (list_counter, chunk_counter): (InstanceCounter, InstanceCounter) = Default::default();
        let chunks = smallvec![None; (thief_count as usize).div_ceil(CHUNK_LENGTH)];
        let zero_clock = VectorClock(Rc::new(ChunkList { chunks, _counter: list_counter.clone() }));
        Self {
            rank_clocks: vec![zero_clock; thief_count as usize],
            in_flight_messages: HashMap::default(),
            list_counter,
            chunk_counter,
        }
    }

    /// Returns the vector clock at the current event of `rank`.
    pub fn get_clock(&self, rank: Rank) -> &VectorClock {
        &self.rank_clocks[rank.to_index()]
    }

    /// Estimates the memory of all clocks, including clones held outside `self`.
    pub fn estimate_size_bytes(&self) -> u64 {
        let list_bytes = size_of::<ChunkList>() + self.rank_clocks.len() / CHUNK_LENGTH * size_of::<usize>();
        let clock_bytes = Rc::strong_count(&self.list_counter) * list_bytes
            + Rc::strong_count(&self.chunk_counter) * size_of::<Chunk>();
        (clock_bytes + self.in_flight_messages.len() * 64) as u64
    }

    pub fn record_fact(&mut self, event: EventId) {
        let rank_index = event.rank.to_index();
        let chunk = Rc::make_mut(&mut self.rank_clocks[rank_index].0).chunks[rank_index / CHUNK_LENGTH]
            .get_or_insert_with(|| Rc::new(Chunk { counts: [0; CHUNK_LENGTH], _counter: self.chunk_counter.clone() }));
        Rc::make_mut(chunk).counts[rank_index % CHUNK_LENGTH] = event.index as i32 + 1;
    }

    pub fn record_send(&mut self, event: EventId, to: Audience) {
        let remaining_receiver_count = to.count_recipients(self.rank_clocks.len() as u32);
        self.in_flight_messages
            .insert(event, InFlightMessage { clock: self.get_clock(event.rank).clone(), remaining_receiver_count });
    }

    /// Merges the clock of `send` into the clock of `rank`. Returns whether the clock of `rank` changed.
    pub fn record_receive(&mut self, rank: Rank, send: EventId) -> bool {
        let Entry::Occupied(mut message) = self.in_flight_messages.entry(send) else {
            unreachable!("send {send:?} is not in flight, but causal order puts a send before its receives");
        };
        let has_changed = self.rank_clocks[rank.to_index()].merge(&message.get().clock);
        message.get_mut().remaining_receiver_count -= 1;
        if message.get().remaining_receiver_count == 0 {
            message.remove();
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn chunked_clocks_equal_plain_vectors() {
        const RANK_COUNT: u32 = 300;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut clocks = VectorClocks::new(RANK_COUNT);
        let mut expected = vec![vec![0; RANK_COUNT as usize]; RANK_COUNT as usize];
        for index in 0..4000 {
            let [from, to] = [(); 2].map(|()| Rank(rng.random_range(0..RANK_COUNT)));
            let event = EventId { rank: from, index };
            if rng.random_bool(0.3) {
                clocks.record_fact(event);
                expected[from.to_index()][from.to_index()] = index + 1;
            }
            clocks.record_send(event, Audience::One(to));
            let merged_counts: Vec<u32> = expected[from.to_index()]
                .iter()
                .zip(&expected[to.to_index()])
                .map(|(sender_count, receiver_count)| *sender_count.max(receiver_count))
                .collect();
            assert_eq!(clocks.record_receive(to, event), merged_counts != expected[to.to_index()]);
            let known_ranks = (0..).map(Rank).zip(merged_counts.iter().copied()).filter(|&(_, count)| count > 0);
            assert!(clocks.get_clock(to).iter_known_ranks().eq(known_ranks));
            expected[to.to_index()] = merged_counts;
        }
    }
}
