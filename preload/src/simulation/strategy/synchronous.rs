//! Standard sends and collectives that wait for their peers, as if MPI had no buffers.

use super::{Decision, Strategy, draw_parameter};
use crate::protocol::{ChoiceKind, Nanos};

pub struct SynchronousStrategy {
    pub seed: u64,
}

impl Strategy for SynchronousStrategy {
    fn choose(&self, decision: &Decision) -> Option<Nanos> {
        let is_relevant = matches!(decision.kind, ChoiceKind::SmallSynchronousCall | ChoiceKind::LargeSynchronousCall);
        // Some failures need one call to be buffered while another is not.
        let inverse_rate = [1, 1, 2, 4][draw_parameter(self.seed, "rate", 4) as usize];
        (is_relevant && decision.draw_random(self.seed).is_multiple_of(inverse_rate)).then_some(0)
    }
}
