//! Signals, the alarm timer and thread cancellation. Each takes effect when its thread next runs.

use super::timers::{Timer, TimerKey};
use super::{Simulation, ThreadIndex, Wait, WakeReason};
use crate::protocol::{MILLISECOND, Nanos};

#[derive(Default)]
pub(super) struct RankSignals {
    /// The signals that every thread blocks.
    pending: u64,
    pub alarm: Option<TimerKey>,
    alarm_interval: Nanos,
}

fn get_signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Simulation {
    /// Sends `signal`, from 1 to 64, to the first thread of `rank` that does not block it.
    pub fn signal_rank(&mut self, rank: u32, signal: i32) {
        let (bit, rank) = (get_signal_bit(signal), &mut self.ranks[rank as usize]);
        match rank.live_threads.iter().find(|&&index| self.threads[index].blocked_signals & bit == 0) {
            Some(&index) => self.signal_thread(index, signal),
            None => rank.signals.pending |= bit,
        }
    }

    pub fn signal_thread(&mut self, index: ThreadIndex, signal: i32) {
        let thread = &mut self.threads[index];
        thread.pending_signals |= get_signal_bit(signal);
        if thread.pending_signals & !thread.blocked_signals != 0 {
            self.interrupt_thread(index);
        }
    }

    pub fn request_cancellation(&mut self, index: ThreadIndex) {
        self.threads[index].is_cancel_requested = true;
        self.interrupt_thread(index);
    }

    fn interrupt_thread(&mut self, index: ThreadIndex) {
        if self.threads[index].wait != Some(Wait::Stall) {
            self.wake_thread(index, WakeReason::Interruption);
        }
    }

    pub fn is_cancel_requested(&self) -> bool {
        self.get_thread().is_cancel_requested
    }

    /// Replaces the current thread's signal mask, and returns the previous one.
    pub fn set_signal_mask(&mut self, mask: u64) -> u64 {
        let rank_signals = &mut self.get_rank_mut().signals;
        let unblocked_signals = rank_signals.pending & !mask;
        rank_signals.pending &= mask;
        let thread = self.get_thread_mut();
        thread.pending_signals |= unblocked_signals;
        std::mem::replace(&mut thread.blocked_signals, mask)
    }

    pub fn has_deliverable_signal(&self) -> bool {
        self.get_thread().pending_signals & !self.get_thread().blocked_signals != 0
    }

    /// Removes and returns the lowest signal that is pending and not blocked in the current thread.
    pub fn take_signal(&mut self) -> Option<i32> {
        let thread = self.get_thread_mut();
        let deliverable_signals = thread.pending_signals & !thread.blocked_signals;
        if deliverable_signals == 0 {
            return None;
        }
        let signal = deliverable_signals.trailing_zeros() as i32 + 1;
        thread.pending_signals &= !get_signal_bit(signal);
        if signal == libc::SIGALRM {
            self.finish_sleep(0);
        }
        self.get_thread_mut().idle_loop = super::idle::IdleLoop::new(self.now);
        Some(signal)
    }

    /// Returns the remaining time and the interval of the current rank's alarm.
    pub fn get_alarm(&self) -> (Nanos, Nanos) {
        let signals = &self.ranks[self.get_current_rank() as usize].signals;
        (signals.alarm.map_or(0, |(time, _)| time.saturating_sub(self.now).max(1)), signals.alarm_interval)
    }

    /// Replaces the current rank's alarm. A `delay` of 0 disables it.
    pub fn set_alarm(&mut self, delay: Nanos, interval: Nanos) {
        self.longest_sleep = self.longest_sleep.max(delay).max(interval);
        self.schedule_alarm(self.get_current_rank(), delay, interval);
    }

    fn schedule_alarm(&mut self, rank: u32, delay: Nanos, interval: Nanos) {
        let signals = &mut self.ranks[rank as usize].signals;
        self.timers.remove(signals.alarm.take());
        signals.alarm = (delay > 0).then(|| self.timers.insert(self.now.saturating_add(delay), Timer::Alarm { rank }));
        signals.alarm_interval = if interval > 0 { interval.max(MILLISECOND) } else { 0 };
    }

    pub(super) fn expire_alarm(&mut self, rank: u32) {
        let interval = self.ranks[rank as usize].signals.alarm_interval;
        self.schedule_alarm(rank, interval, interval);
        self.signal_rank(rank, libc::SIGALRM);
    }
}
