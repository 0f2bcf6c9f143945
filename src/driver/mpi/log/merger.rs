//! Merges the log records of all ranks into one sequence that is consistent with happens-before.
//!
//! A receive has a later log time than its send, so sorting by time gives a causal order. A record is released when its
//! time is below the horizon, a lower bound on the times of records that can still arrive.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::guild::{Nanos, Rank};

/// The watermark of a rank's last batch.
pub const FINAL_WATERMARK: Nanos = Nanos::MAX;

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub rank: Rank,
    pub time: Nanos,
    pub text: String,
}

impl Record {
    /// Returns the record's memory size, for flow control.
    pub fn get_size_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

/// The records that one rank has logged since its previous batch.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct Batch {
    pub records: Vec<Record>,
    /// Per sender, the log time of the latest send that this rank has received.
    pub dependencies: Vec<(Rank, Nanos)>,
    /// A log time later than all past events of the rank, and at most the time of any future event.
    pub watermark: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Source {
    watermark: Nanos,
    /// The log time of this rank's latest send that any batch depends on.
    required_time: Nanos,
}

impl Source {
    /// An idle rank sends no batches, so it is assumed to have no event before `idle_time` unless a batch depends on
    /// one.
    fn get_horizon(self, idle_time: Nanos) -> Nanos {
        let is_batch_outstanding = self.required_time >= self.watermark;
        if is_batch_outstanding { self.watermark } else { self.watermark.max(idle_time) }
    }
}

pub struct Merger {
    sources: Vec<Source>,
    /// In order of arrival.
    unsorted_records: Vec<Record>,
    /// The records before the horizon, in order of time.
    sorted_records: VecDeque<Record>,
    size_bytes: usize,
    last_time: Nanos,
    /// The offset added to the time of every popped record.
    time_shift: Nanos,
}

impl Merger {
    pub fn new(rank_count: u32) -> Self {
        let sources = vec![Source::default(); rank_count as usize];
        Self {
            sources,
            unsorted_records: Vec::new(),
            sorted_records: VecDeque::new(),
            size_bytes: 0,
            last_time: 0,
            time_shift: 0,
        }
    }

    /// The batches of one rank must be added in order.
    pub fn add_batch(&mut self, from: Rank, batch: Batch) {
        self.sources[from.to_index()].watermark = batch.watermark;
        for (sender, time) in batch.dependencies {
            let source = &mut self.sources[sender.to_index()];
            source.required_time = source.required_time.max(time);
        }
        self.size_bytes += batch.records.iter().map(Record::get_size_bytes).sum::<usize>();
        self.unsorted_records.extend(batch.records);
    }

    /// Makes the records before the horizon available to [`Self::pop_record`].
    pub fn advance_horizon(&mut self, idle_time: Nanos) {
        let horizon = self.sources.iter().map(|source| source.get_horizon(idle_time)).min().unwrap_or(0);
        // The sort is stable, so the records of one turn keep their order.
        self.unsorted_records.sort_by_key(|record| record.time);
        let ready_count = self.unsorted_records.partition_point(|record| record.time < horizon);
        self.sorted_records.extend(self.unsorted_records.drain(..ready_count));
    }

    /// Removes the next record. The returned times are non-decreasing.
    pub fn pop_record(&mut self) -> Option<Record> {
        let record = self.sorted_records.pop_front()?;
        self.size_bytes -= record.get_size_bytes();
        // A rank that was wrongly presumed idle delivers a record late. Clamping only that record could show a
        // quarantine as too short, so all later records shift with it.
        self.time_shift = self.time_shift.max(self.last_time.saturating_sub(record.time));
        self.last_time = record.time + self.time_shift;
        Some(Record { time: self.last_time, ..record })
    }

    /// Returns the memory size of the buffered records.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn has_all_batches(&self) -> bool {
        self.sources.iter().all(|source| source.watermark == FINAL_WATERMARK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Creates a merger for three ranks and adds an empty first batch for each.
    fn create_merger() -> Merger {
        let mut merger = Merger::new(3);
        (0..3).for_each(|rank| add_batch(&mut merger, rank, &[], &[], 1));
        merger
    }

    fn add_batch(merger: &mut Merger, rank: u32, times: &[Nanos], dependencies: &[(u32, Nanos)], watermark: Nanos) {
        let records = times.iter().map(|&time| Record { rank: Rank(rank), time, text: String::new() }).collect();
        let dependencies = dependencies.iter().map(|&(sender, time)| (Rank(sender), time)).collect();
        merger.add_batch(Rank(rank), Batch { records, dependencies, watermark });
    }

    fn pop_records(merger: &mut Merger, idle_time: Nanos) -> Vec<(u32, Nanos)> {
        merger.advance_horizon(idle_time);
        std::iter::from_fn(|| merger.pop_record()).map(|record| (record.rank.0, record.time)).collect()
    }

    #[test]
    fn merger_waits_for_first_batch_of_every_rank() {
        let mut merger = Merger::new(2);
        add_batch(&mut merger, 0, &[0, 5], &[], 6);
        assert_eq!(pop_records(&mut merger, 1000), []);
        add_batch(&mut merger, 1, &[0], &[], 1);
        assert_eq!(pop_records(&mut merger, 1000), [(0, 0), (1, 0), (0, 5)]);
    }

    #[test]
    fn idle_rank_delays_records_only_until_idle_time() {
        let mut merger = create_merger();
        add_batch(&mut merger, 0, &[10, 30], &[], 40);
        add_batch(&mut merger, 1, &[20], &[], 40);
        assert_eq!(pop_records(&mut merger, 0), []);
        assert_eq!(pop_records(&mut merger, 25), [(0, 10), (1, 20)]);
    }

    #[test]
    fn record_waits_for_transitive_dependency() {
        let mut merger = create_merger();
        add_batch(&mut merger, 2, &[30], &[(1, 20)], 31);
        assert_eq!(pop_records(&mut merger, Nanos::MAX), []);
        add_batch(&mut merger, 1, &[], &[(0, 10)], 21);
        assert_eq!(pop_records(&mut merger, Nanos::MAX), []);
        add_batch(&mut merger, 0, &[10], &[], 11);
        assert_eq!(pop_records(&mut merger, Nanos::MAX), [(0, 10), (2, 30)]);
        assert_eq!(merger.size_bytes(), 0);
    }

    #[test]
    fn late_record_preserves_intervals() {
        let mut merger = create_merger();
        add_batch(&mut merger, 0, &[50], &[], 51);
        assert_eq!(pop_records(&mut merger, 100), [(0, 50)]);
        add_batch(&mut merger, 1, &[20, 320], &[], 321);
        assert_eq!(pop_records(&mut merger, 400), [(1, 50), (1, 350)]);
    }
}
