//! Decides from the seed which deliveries become losses or crashes.

use rand::RngExt;

use crate::driver::{
    Envelope, Input,
    workload::{Rng, create_rng},
};
use crate::guild::{FailureCounts, FailureModel, Message, Scenario};

/// The robbery count over which failures are spread if the run has no N.
const DEFAULT_ROBBERY_COUNT: u64 = 20;

/// Spreads the failures over the first half of the robberies, so that a run usually has them all and shows their effect.
pub struct FailureInjector {
    model: FailureModel,
    rng: Rng,
    pub counts: FailureCounts,
    /// The maximum number of robberies between two failures.
    max_interval: u64,
    /// The robbery count from which the next failure can occur.
    next_robbery_count: u64,
    affected_message_count: u64,
}

impl FailureInjector {
    /// Returns `None` if `scenario` has no losses or crashes.
    pub fn new(scenario: &Scenario) -> Option<Box<Self>> {
        let model = scenario.charter.failures;
        let failure_count = u64::from(model.max_drops) + u64::from(model.max_crashes);
        let max_interval =
            scenario.charter.robberies.unwrap_or(DEFAULT_ROBBERY_COUNT).checked_div(2 * failure_count)?;
        let mut rng = create_rng(scenario.seed, u64::MAX - 1);
        let (counts, next_robbery_count) = (FailureCounts::default(), rng.random_range(0..=max_interval));
        Some(Box::new(Self { model, rng, counts, max_interval, next_robbery_count, affected_message_count: 0 }))
    }

    /// Returns the input that the receiver of `envelope` gets.
    #[cold]
    pub fn select_input<M: Message>(&mut self, envelope: Envelope<M>, robbery_count: u64) -> Input<M> {
        let remaining_drops = u64::from(self.model.max_drops - self.counts.drops);
        let remaining_count = remaining_drops + u64::from(self.model.max_crashes - self.counts.crashes);
        if remaining_count == 0 || !self.model.affects(&envelope.message) {
            return Input::Message(envelope);
        }
        self.affected_message_count += 1;
        // Each message of a robbery is about equally likely to be hit.
        let messages_per_robbery = (self.affected_message_count / (robbery_count + 1)).max(2);
        if robbery_count < self.next_robbery_count || self.rng.random_range(0..messages_per_robbery) > 0 {
            return Input::Message(envelope);
        }
        self.next_robbery_count += self.rng.random_range(0..=self.max_interval);
        if self.rng.random_range(0..remaining_count) < remaining_drops {
            self.counts.drops += 1;
            Input::Loss(envelope)
        } else {
            self.counts.crashes += 1;
            Input::Crash
        }
    }
}
