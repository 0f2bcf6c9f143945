//! Implements `--latency` under MPI: the receiving rank delays each message before delivering it.

use std::collections::VecDeque;

use crate::driver::{
    Envelope,
    workload::{Rng, create_rng, sample_duration},
};
use crate::guild::{Charter, DurationDistribution, Message, Nanos, Rank, Scenario};

pub struct LatencyInjector<M> {
    distribution: DurationDistribution,
    delay_rng: Rng,
    charter: Charter,
    /// Sorted by due time.
    delayed_messages: VecDeque<(Nanos, Envelope<M>)>,
}

impl<M: Message> LatencyInjector<M> {
    /// Returns `None` if `scenario` has no `added_latency`.
    pub fn new(scenario: &Scenario, rank: Rank) -> Option<Self> {
        Some(Self {
            distribution: scenario.added_latency?,
            delay_rng: create_rng(scenario.seed, u64::MAX - u64::from(rank.0)),
            charter: scenario.charter,
            delayed_messages: VecDeque::new(),
        })
    }

    /// Queues `envelope` with a random delay, preserving FIFO order per channel.
    pub fn delay_message(&mut self, now: Nanos, envelope: Envelope<M>) {
        let get_channel = |envelope: &Envelope<M>| (envelope.from, envelope.get_lane(&self.charter));
        let predecessor = self
            .delayed_messages
            .iter()
            .rfind(|(_, earlier_envelope)| get_channel(earlier_envelope) == get_channel(&envelope));
        let due_time = now
            .saturating_add(sample_duration(self.distribution, &mut self.delay_rng))
            .max(predecessor.map_or(0, |&(due_time, _)| due_time));
        let index = self.delayed_messages.partition_point(|&(other_due_time, _)| other_due_time <= due_time);
        self.delayed_messages.insert(index, (due_time, envelope));
    }

    pub fn get_next_due_time(&self) -> Option<Nanos> {
        self.delayed_messages.front().map(|&(due_time, _)| due_time)
    }

    /// Removes the next message whose due time is at most `now`.
    pub fn pop_due_message(&mut self, now: Nanos) -> Option<Envelope<M>> {
        self.get_next_due_time().filter(|&due_time| due_time <= now)?;
        self.delayed_messages.pop_front().map(|(_, envelope)| envelope)
    }
}
