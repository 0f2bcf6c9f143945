//! Late messages, slow channels and stretched sleeps.

use super::{Decision, Strategy, choose_large_synchronous_call, draw_parameter};
use crate::protocol::{ChoiceKind, MICROSECOND, Nanos, SECOND, mix_hash};

/// In each period, a few pairs of sender and tag have their messages held until its end.
const SLOW_CHANNEL_PERIOD: Nanos = 20 * SECOND;
const MAX_STRETCHED_SLEEP: Nanos = 30 * SECOND;

pub struct DelayStrategy {
    pub seed: u64,
}

impl Strategy for DelayStrategy {
    fn choose(&self, decision: &Decision) -> Option<Nanos> {
        match decision.kind {
            ChoiceKind::MessageDelay => self.choose_message_delay(decision),
            ChoiceKind::SleepExtension => self.choose_sleep_extension(decision),
            ChoiceKind::LargeSynchronousCall => choose_large_synchronous_call(self.seed),
            ChoiceKind::Stall | ChoiceKind::SmallSynchronousCall => None,
        }
    }
}

impl DelayStrategy {
    fn choose_message_delay(&self, decision: &Decision) -> Option<Nanos> {
        let channel = mix_hash(decision.subject, decision.thread.rank.into());
        if mix_hash(mix_hash(self.seed, channel), decision.now / SLOW_CHANNEL_PERIOD).is_multiple_of(64) {
            return Some(SLOW_CHANNEL_PERIOD - decision.now % SLOW_CHANNEL_PERIOD);
        }
        let inverse_rate = 2 << draw_parameter(self.seed, "rate", 5);
        decision.draw_random(self.seed).is_multiple_of(inverse_rate).then(|| decision.draw_duration(self.seed))
    }

    fn choose_sleep_extension(&self, decision: &Decision) -> Option<Nanos> {
        let (duration, random) = (decision.subject, decision.draw_random(self.seed));
        if duration > MAX_STRETCHED_SLEEP || !random.is_multiple_of(16) {
            return None;
        }
        let limit = (8 * duration).min(20 * SECOND);
        Some((1 + random / 16 % (1 + limit / MICROSECOND)) * MICROSECOND)
    }
}
