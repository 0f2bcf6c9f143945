//! The simulated network: channels with random delays.

use std::f64::consts::LN_2;

use super::{arrival_times::ArrivalTimes, handling_queue::HandlingQueue, wheel::Wheel};
use crate::driver::{
    Envelope,
    workload::{Rng, create_rng, sample_duration},
};
use crate::guild::{Charter, DurationDistribution, Fault, Message, Nanos, Rank, Scenario};
use crate::protocol::Description;

/// Wheel slots per median delay. The slot width bounds the error of a delay.
const SLOTS_PER_MEDIAN: Nanos = 128;
/// Approximate number of messages that fit in the CPU caches.
const CACHED_MESSAGE_COUNT: usize = 1 << 17;

/// Returns an odd row stride, so that the channels to one thief do not map to the same cache sets.
fn compute_row_length(thief_count: usize) -> usize {
    thief_count | 1
}

/// A delivery time, the receiver and the envelope.
type Delivery<M> = (Nanos, (Rank, Envelope<M>));

pub struct Network<M> {
    latency: DurationDistribution,
    delay_rng: Rng,
    charter: Charter,
    arrival_times: ArrivalTimes,
    in_flight: Wheel<(Rank, Envelope<M>)>,
    handling_queue: Option<HandlingQueue<Envelope<M>>>,
    last_delivery: Option<Delivery<M>>,
}

impl<M: Message> Network<M> {
    pub fn new(scenario: &Scenario, protocol: &Description) -> Self {
        let latency = scenario.latency.unwrap_or(DurationDistribution::Fixed(0));
        let thief_count = scenario.charter.sizes.thieves as usize;
        let lane_count = if scenario.charter.has_fault(Fault::PerTagFifo) { M::TAGS } else { 1 };
        let channel_count = compute_row_length(thief_count).saturating_mul(thief_count * usize::from(lane_count));
        let peak_message_count = if protocol.asks_everybody { channel_count } else { thief_count };
        let block_length = if peak_message_count > CACHED_MESSAGE_COUNT { 32 } else { 1 };
        let resolution = match latency {
            // Messages with equal delays stay in order at any resolution.
            DurationDistribution::Fixed(delay) => delay,
            DurationDistribution::Uniform(..) => latency.get_mean() / SLOTS_PER_MEDIAN,
            DurationDistribution::Exponential(mean) => (mean as f64 * LN_2) as Nanos / SLOTS_PER_MEDIAN,
        };
        Self {
            latency,
            delay_rng: create_rng(scenario.seed, u64::MAX),
            charter: scenario.charter,
            arrival_times: ArrivalTimes::new(channel_count, protocol.asks_everybody),
            in_flight: Wheel::new(latency.get_max_duration(), resolution, block_length),
            handling_queue: HandlingQueue::new(scenario.handling, scenario.charter.sizes.thieves),
            last_delivery: None,
        }
    }

    #[inline(always)]
    pub fn send_envelope(&mut self, now: Nanos, to: Rank, envelope: Envelope<M>) {
        let lane = usize::from(envelope.get_fifo_lane(&self.charter));
        let thief_count = self.charter.sizes.thieves as usize;
        let channel_index =
            (lane * thief_count + envelope.from.to_index()) * compute_row_length(thief_count) + to.to_index();
        let arrival_time = self.arrival_times.get_mut(channel_index, now);
        *arrival_time = (*arrival_time).max(now + sample_duration(self.latency, &mut self.delay_rng));
        self.in_flight.push(*arrival_time, (to, envelope));
    }

    pub fn send_unordered(&mut self, now: Nanos, to: Rank, envelope: Envelope<M>) {
        self.in_flight.push(now + sample_duration(self.latency, &mut self.delay_rng), (to, envelope));
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.handling_queue.as_ref().and_then(HandlingQueue::get_next_due_time).is_none()
    }

    /// Removes the next delivery, if its arrival and handling complete before `deadline`.
    #[inline(always)]
    pub fn pop_delivery_before(&mut self, mut now: Nanos, deadline: Nanos) -> Option<&Delivery<M>> {
        let Some(handling_queue) = &mut self.handling_queue else { return self.in_flight.pop_before(deadline) };
        while let Some(&(arrival_time, (to, ref envelope))) = self
            .in_flight
            .pop_before(handling_queue.get_next_due_time().map_or(deadline, |due_time| due_time.min(deadline)))
        {
            now = now.max(arrival_time);
            handling_queue.push(now, to, envelope.clone());
        }
        self.last_delivery = handling_queue.pop_before(deadline);
        self.last_delivery.as_ref()
    }
}
