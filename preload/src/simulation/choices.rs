//! Asks the adversary's strategy for each decision, and logs those that differ from a calm run.

use super::{Simulation, strategy::Decision};
use crate::protocol::{Adversary, Choice, ChoiceKind, EventKind, Nanos};

/// Real MPIs buffer a standard send of up to this size.
const EAGER_LIMIT_BYTES: usize = 4096;

impl Simulation {
    /// Returns the time until which the current thread is preempted at this call.
    pub fn choose_stall(&mut self) -> Option<Nanos> {
        let duration = self.choose_duration(ChoiceKind::Stall, 0, self.now);
        (duration > 0).then(|| self.now.saturating_add(duration))
    }

    /// Returns whether a standard send or a collective of `byte_count` bytes waits for its peers.
    pub fn choose_synchronous(&mut self, byte_count: usize) -> bool {
        let is_large = byte_count > EAGER_LIMIT_BYTES;
        let kind = if is_large { ChoiceKind::LargeSynchronousCall } else { ChoiceKind::SmallSynchronousCall };
        self.make_choice(kind, 0).is_some()
    }

    /// Returns a delay that begins at `start_time`, which is 0 in a calm run.
    pub(super) fn choose_duration(&mut self, kind: ChoiceKind, subject: u64, start_time: Nanos) -> Nanos {
        let Some(duration) = self.make_choice(kind, subject) else { return 0 };
        self.last_delay_end = self.last_delay_end.max(start_time.saturating_add(duration));
        duration
    }

    fn make_choice(&mut self, kind: ChoiceKind, subject: u64) -> Option<Nanos> {
        // A changed program may reach a recorded choice later than the original did.
        let is_replay = matches!(self.options.schedule.adversary, Adversary::Replay { .. });
        if (self.fair_phase.is_some() && !is_replay) || !self.is_outside_idle_loop() {
            return None;
        }
        let thread = &mut self.threads[self.current];
        let count = thread.decision_counts.entry((kind, thread.function.hash)).or_default();
        let decision = Decision {
            kind,
            thread: thread.id,
            function_hash: thread.function.hash,
            index: *count,
            subject,
            now: self.now,
            longest_sleep: self.longest_sleep,
        };
        *count += 1;
        let duration = decision.evaluate(&self.options.schedule.adversary, &self.replay_table)?;
        let function = thread.function.as_str().into();
        let choice = Box::new(Choice { kind, thread: thread.id, function, index: decision.index, duration });
        self.log_event(EventKind::Choice { choice });
        Some(duration)
    }
}
