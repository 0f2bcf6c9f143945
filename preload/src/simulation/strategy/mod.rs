//! The adversary's strategies. A run uses one, because a mix finds fewer bugs.

mod delay;
mod replay;
mod stall;
mod synchronous;

pub use self::replay::ReplayTable;
use crate::protocol::{Adversary, ChoiceKind, MICROSECOND, Nanos, SECOND, ThreadId, mix_hash};

pub trait Strategy {
    /// Returns `None` to act as in a calm run, and otherwise the duration of the choice.
    fn choose(&self, decision: &Decision) -> Option<Nanos>;
}

/// A point at which MPI or POSIX allows more than one behaviour. The first four fields identify it within a run.
pub struct Decision {
    pub kind: ChoiceKind,
    pub thread: ThreadId,
    pub function_hash: u64,
    pub index: u32,
    /// The tag of a message, or the duration of a sleep.
    pub subject: u64,
    pub now: Nanos,
    pub longest_sleep: Nanos,
}

impl Decision {
    pub fn evaluate(&self, adversary: &Adversary, replay_table: &ReplayTable) -> Option<Nanos> {
        match *adversary {
            Adversary::Delay { seed } => delay::DelayStrategy { seed }.choose(self),
            Adversary::Stall { seed } => stall::StallStrategy { seed }.choose(self),
            Adversary::Synchronous { seed } => synchronous::SynchronousStrategy { seed }.choose(self),
            Adversary::Replay { .. } => replay_table.choose(self),
        }
    }

    /// Returns a pseudorandom number that depends only on `seed` and on the identity of this decision.
    fn draw_random(&self, seed: u64) -> u64 {
        let position = u64::from(self.thread.rank) << 52 | u64::from(self.thread.ordinal) << 32 | u64::from(self.index);
        mix_hash(mix_hash(seed, self.function_hash ^ self.kind as u64), position)
    }

    /// Draws a duration on one of three scales: microseconds to a second, a few seconds, or the program's own sleeps.
    fn draw_duration(&self, seed: u64) -> Nanos {
        let random = self.draw_random(!seed);
        let (scale, random) = (random % 8, random / 8);
        let microseconds = match scale {
            0..=2 => 32 << (random % 16),
            3..=5 => random % 3_000_000,
            _ => random % (self.longest_sleep.min(30 * SECOND) / MICROSECOND * 2).max(1000),
        };
        microseconds.max(1) * MICROSECOND
    }
}

/// Returns a run's value of the parameter called `name`, in `0..count`.
fn draw_parameter(seed: u64, name: &str, count: u64) -> u64 {
    name.bytes().fold(seed, |hash, byte| mix_hash(hash, byte.into())) % count
}

/// Large sends are synchronous in half of the runs of every strategy.
fn choose_large_synchronous_call(seed: u64) -> Option<Nanos> {
    (draw_parameter(seed, "large", 2) == 0).then_some(0)
}
