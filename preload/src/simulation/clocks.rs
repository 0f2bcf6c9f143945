//! The clocks and random bytes that the program sees. They all derive from the virtual clock and the seed.

use super::Simulation;
use crate::protocol::{MICROSECOND, Nanos, SECOND, mix_hash};

/// The epochs are far apart, so the magnitude of a deadline identifies its clock.
const MONOTONIC_EPOCH: Nanos = 1000 * SECOND;
const MIN_REALTIME_EPOCH: Nanos = 1_700_000_000 * SECOND;
/// This exceeds Linux's largest process id, so a virtual id never names a real process.
const MIN_PROCESS_ID: u64 = 5_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Realtime,
    Monotonic,
    CpuTime,
}

pub fn convert_duration(duration: &libc::timespec) -> Nanos {
    (duration.tv_sec.max(0) as Nanos).saturating_mul(SECOND).saturating_add(duration.tv_nsec.max(0) as Nanos)
}

impl Simulation {
    fn get_epoch(&self, clock: Clock) -> Nanos {
        match clock {
            Clock::Realtime => MIN_REALTIME_EPOCH + mix_hash(self.options.schedule.seed, 0) % 10_000_000 * SECOND,
            Clock::Monotonic => MONOTONIC_EPOCH,
            Clock::CpuTime => 0,
        }
    }

    /// Reads a clock. A read takes a microsecond, except in a suspected wait loop, whose state must be able to repeat.
    pub fn read_clock(&mut self, clock: Clock) -> Nanos {
        if self.get_thread().idle_loop.is_unchecked() {
            self.now += MICROSECOND;
        }
        self.get_epoch(clock) + self.now
    }

    /// Returns the time until an absolute `deadline` on the real-time or monotonic clock.
    pub fn compute_timeout(&self, deadline: &libc::timespec) -> Nanos {
        let deadline = convert_duration(deadline);
        let clock = if deadline >= MIN_REALTIME_EPOCH / 2 { Clock::Realtime } else { Clock::Monotonic };
        deadline.saturating_sub(self.get_epoch(clock) + self.now)
    }

    pub fn get_process_id(&self, rank: u32) -> i32 {
        (MIN_PROCESS_ID + mix_hash(self.options.schedule.seed, 1) % 1_000_000) as i32 + rank as i32
    }

    pub fn get_thread_id(&self) -> i32 {
        let id = self.get_thread().id;
        self.get_process_id(id.rank) + (id.ordinal * self.options.rank_count) as i32
    }

    pub fn draw_entropy(&mut self) -> u64 {
        let rank_seed = mix_hash(self.options.schedule.seed, 2 + u64::from(self.get_current_rank()));
        let rank = self.get_rank_mut();
        rank.entropy_draw_count += 1;
        mix_hash(rank_seed, rank.entropy_draw_count)
    }
}
