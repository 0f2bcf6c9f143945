//! Timed preemption. Computation takes no virtual time, so only a stall lets a message arrive inside a race window.

use super::{Decision, Strategy, choose_large_synchronous_call, draw_parameter};
use crate::protocol::{ChoiceKind, Nanos};

pub struct StallStrategy {
    pub seed: u64,
}

impl Strategy for StallStrategy {
    fn choose(&self, decision: &Decision) -> Option<Nanos> {
        match decision.kind {
            ChoiceKind::Stall => {
                let inverse_rate = 4 << draw_parameter(self.seed, "rate", 7);
                decision.draw_random(self.seed).is_multiple_of(inverse_rate).then(|| decision.draw_duration(self.seed))
            }
            ChoiceKind::LargeSynchronousCall => choose_large_synchronous_call(self.seed),
            _ => None,
        }
    }
}
