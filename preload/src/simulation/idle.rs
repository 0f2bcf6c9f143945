//! Detects wait loops, which would run forever because no other thread runs and the clock stands still.
//!
//! A loop is a wait if the thread's registers and memory repeat. The thread is then suspended until an event that can
//! end the loop. Any other long loop is a computation, which is suspended briefly after each burst of calls. Both are
//! legal schedules, so a misclassified loop only runs more slowly.

use super::{FunctionName, Simulation, Wait, WakeReason, step_cost};
use crate::protocol::{LogPosition, MICROSECOND, MILLISECOND, Nanos, SECOND};

/// A shorter sleep is usually part of a polling loop.
pub const SHORT_SLEEP: Nanos = 100 * MILLISECOND;
/// The number of calls before a loop is suspected.
const UNCHECKED_CALLS: u64 = 6;
/// The adversary makes no choice after this many calls, so that their number does not depend on a wait's duration.
const PREEMPTIBLE_CALLS: u64 = 32;
const MIN_BURST_CALLS: u64 = 64;
/// A wait is resumed at least this often, because it may depend on something that is not simulated.
pub const MAX_WAIT_TIMEOUT: Nanos = 64 * SECOND;
/// Linux's default timer slack.
const MIN_SLEEP: Nanos = 50 * MICROSECOND;
/// The length of a chain of wake-ups between waiting threads, each of which may have written a variable for the next.
const WAKE_CHAIN_LENGTH: u8 = 1;

/// A call that does not show progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleCall {
    /// Its result depends only on the rank's own threads: a lock, a print or a short sleep.
    Local,
    /// A failed probe or test, or a look at a file.
    Poll,
    /// A read of a clock with a resolution of one second.
    SecondClock,
    FineClock,
    /// A read of the CPU time. Such a loop is a computation, and not a timer.
    CpuClock,
    /// A wait for file descriptors that has a timeout.
    TimedWait,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HashScope {
    /// The registers and the innermost stack frames.
    Stack,
    /// The stack, the static data and the heap.
    Memory,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LoopKind {
    #[default]
    Unknown,
    Wait,
    Computation,
}

/// The idle calls of a thread since its last progress.
#[derive(Default)]
pub struct IdleLoop {
    start_time: Nanos,
    kind: LoopKind,
    /// A bit for each `IdleCall` that the loop has made.
    call_kinds: u8,
    call_count: u64,
    /// The number of calls since the last suspension.
    burst_call_count: u64,
    suspension_count: u32,
    sleep_count: u64,
    requested_sleep: Nanos,
    /// For Brent's cycle detection: a stack hash, and the calls since it was taken.
    sample: Option<u64>,
    sample_age: u64,
    sample_lifetime: u64,
    /// A stack hash, and the memory hash at that point.
    memory_sample: Option<(u64, u64)>,
    memory_mismatch_count: u32,
    suspended_hash: Option<u64>,
    /// Whether the last iteration changed nothing, so that other threads need not be woken.
    is_futile: bool,
    remaining_wake_chain: u8,
    last_event_time: Nanos,
    /// The thread's `work_end` at its first failed poll.
    pub work_end_before_polling: Option<LogPosition>,
}

impl IdleLoop {
    pub fn new(now: Nanos) -> Self {
        Self { start_time: now, last_event_time: now, ..Self::default() }
    }

    pub fn has_called(&self, call: IdleCall) -> bool {
        self.call_kinds & (1 << call as u8) != 0
    }

    pub fn reads_clock(&self) -> bool {
        [IdleCall::SecondClock, IdleCall::FineClock, IdleCall::CpuClock].into_iter().any(|call| self.has_called(call))
    }

    pub fn has_calls(&self) -> bool {
        self.call_count > 0
    }

    pub fn is_unchecked(&self) -> bool {
        self.call_count < UNCHECKED_CALLS
    }

    pub fn has_resumed(&self) -> bool {
        self.suspension_count > 1
    }

    pub fn is_preemptible(&self) -> bool {
        self.call_count < PREEMPTIBLE_CALLS && self.suspension_count == 0
    }

    /// Whether only another thread or rank can end the loop.
    pub fn is_untimed_wait(&self) -> bool {
        self.kind == LoopKind::Wait && !self.reads_clock() && !self.has_called(IdleCall::TimedWait)
    }

    /// Whether the loop has been slowed so much that it might have ended by now on a real machine.
    pub fn is_slowed_computation(&self) -> bool {
        self.kind != LoopKind::Wait
            && self.call_count > 10_000
            && !self.reads_clock()
            && self.requested_sleep < 60 * SECOND
    }

    /// Returns the actual duration of a sleep. Each sleep costs a thread switch, so a long series is throttled.
    pub fn add_short_sleep(&mut self, duration: Nanos, is_throttled: bool) -> Nanos {
        let duration = duration.max(MIN_SLEEP);
        self.sleep_count += 1;
        self.requested_sleep += duration;
        let factor = if is_throttled { (self.sleep_count / 8).clamp(1, 20) } else { 1 };
        (duration * factor).min(20 * MILLISECOND).max(duration)
    }

    /// Returns the hash of the thread's stack, if its whole state has repeated.
    fn detect_repetition(&mut self, hash_state: &mut impl FnMut(HashScope) -> u64) -> Option<u64> {
        let hash = hash_state(HashScope::Stack);
        let is_same_wait = self.suspended_hash == Some(hash);
        if !is_same_wait && self.sample != Some(hash) {
            self.sample_age += 1;
            if self.sample_age >= self.sample_lifetime {
                (self.sample, self.sample_age, self.memory_sample) = (Some(hash), 0, None);
                self.sample_lifetime = (2 * self.sample_lifetime).clamp(2, 1024);
            }
            return None;
        }
        self.sample_age = 0;
        // Hashing all memory is slow, so a known wait is checked again at growing intervals.
        let is_known_wait = self.kind == LoopKind::Wait && (is_same_wait || self.reads_clock());
        if is_known_wait && !(self.suspension_count >= 8 && self.suspension_count.is_power_of_two()) {
            return Some(hash);
        }
        if self.memory_sample.is_some_and(|(sampled_hash, _)| sampled_hash != hash) {
            return None;
        }
        let memory_sample = (hash, hash_state(HashScope::Memory));
        match self.memory_sample.replace(memory_sample) {
            Some(previous_sample) if previous_sample == memory_sample => return Some(hash),
            Some(_) => self.memory_mismatch_count += 1,
            None => {}
        }
        if self.memory_mismatch_count > 2 {
            self.kind = LoopKind::Computation;
        }
        None
    }

    /// Records a suspension in a wait whose state is `hash`, and returns its deadline.
    fn start_wait(&mut self, hash: u64, now: Nanos) -> Nanos {
        self.is_futile = self.suspended_hash == Some(hash);
        (self.kind, self.suspended_hash, self.memory_mismatch_count) = (LoopKind::Wait, Some(hash), 0);
        self.end_burst();
        self.sample_lifetime = 0;
        let elapsed = now - self.start_time;
        if self.has_called(IdleCall::FineClock) || self.has_called(IdleCall::CpuClock) {
            // The loop sees its deadline at most 50 ms or 3% late.
            now + (elapsed / 2).clamp(MILLISECOND, 50 * MILLISECOND).max(elapsed / 32)
        } else if self.has_called(IdleCall::SecondClock) {
            (now / SECOND + 1) * SECOND
        } else {
            now + (2 * (now - self.last_event_time)).clamp(SECOND, MAX_WAIT_TIMEOUT)
        }
    }

    /// Records a suspension in a loop that is not known to be a wait, and returns its deadline.
    fn start_pause(&mut self, now: Nanos) -> Nanos {
        if self.kind == LoopKind::Wait {
            (self.kind, self.suspension_count) = (LoopKind::Unknown, 1);
        }
        self.is_futile = false;
        let deadline = now + (MILLISECOND << self.suspension_count.min(9));
        self.end_burst();
        deadline
    }

    fn end_burst(&mut self) {
        self.suspension_count += 1;
        (self.burst_call_count, self.sample, self.memory_sample) = (0, None, None);
    }

    /// Records an event that the loop may not have seen yet, so that earlier samples prove nothing.
    fn record_event(&mut self, is_suspended: bool, now: Nanos) {
        self.last_event_time = now;
        if !is_suspended {
            (self.sample, self.memory_sample, self.suspended_hash) = (None, None, None);
        }
    }
}

impl Simulation {
    /// Records an idle call of the current thread. Returns a deadline if it must now suspend with [`Wait::Idle`].
    pub fn record_idle_call(&mut self, call: IdleCall, mut hash_state: impl FnMut(HashScope) -> u64) -> Option<Nanos> {
        let now = self.now;
        let thread = self.get_thread_mut();
        let idle_loop = &mut thread.idle_loop;
        idle_loop.call_kinds |= 1 << call as u8;
        idle_loop.call_count += 1;
        idle_loop.burst_call_count += 1;
        if call == IdleCall::Poll {
            idle_loop.work_end_before_polling.get_or_insert(thread.activity.work_end);
        }
        // A suspended thread that holds a mutex would block the thread that it waits for.
        let is_holding_briefly = thread.held_mutex_count > 0 && idle_loop.burst_call_count < MIN_BURST_CALLS;
        if idle_loop.call_count <= UNCHECKED_CALLS || is_holding_briefly {
            return None;
        }
        if idle_loop.kind != LoopKind::Computation
            && let Some(hash) = idle_loop.detect_repetition(&mut hash_state)
        {
            let deadline = idle_loop.start_wait(hash, now);
            if idle_loop.reads_clock() {
                self.longest_sleep = self.longest_sleep.max(SECOND);
            }
            return Some(deadline);
        }
        let max_burst_calls =
            MIN_BURST_CALLS << if idle_loop.sleep_count > 0 { 5 } else { idle_loop.suspension_count.min(5) };
        (idle_loop.burst_call_count > max_burst_calls).then(|| idle_loop.start_pause(now))
    }

    /// Records that the current thread spins in a loop with no call, whose `period` instructions repeat the state
    /// `hash`. Returns the wait and the deadline with which it must suspend.
    pub fn record_spin(&mut self, site: u64, hash: u64, period: u64) -> (Wait, Nanos) {
        self.begin_call(&const { FunctionName::new("a busy-wait") }, site);
        // A new state takes several periods to find.
        let period_count = if self.get_thread().idle_loop.suspended_hash == Some(hash) { 1 } else { 3 };
        self.step_count += period_count * period * step_cost::SINGLE_STEP;
        self.get_thread_mut().instant_call_count += MIN_BURST_CALLS;
        if let Some(pause) = self.take_time_slice_pause() {
            return (Wait::Stall, self.now + pause);
        }
        let now = self.now;
        let idle_loop = &mut self.get_thread_mut().idle_loop;
        if idle_loop.suspended_hash != Some(hash) || idle_loop.burst_call_count > 0 {
            *idle_loop = IdleLoop::new(now);
        }
        (Wait::Idle, idle_loop.start_wait(hash, now))
    }

    /// Records that the current thread waits for file descriptors, and returns when it must check them again.
    pub fn record_descriptor_wait(&mut self, has_timeout: bool) -> Nanos {
        let now = self.now;
        let thread = self.get_thread_mut();
        thread.idle_loop.call_kinds |= 1 << IdleCall::Poll as u8 | u8::from(has_timeout) << IdleCall::TimedWait as u8;
        thread.idle_loop.start_wait(thread.site, now)
    }

    /// Records that the current thread has been resumed from [`Wait::Idle`].
    pub fn finish_idle_wait(&mut self) {
        let thread = self.get_thread();
        let is_timer = [IdleCall::SecondClock, IdleCall::FineClock].map(|call| thread.idle_loop.has_called(call));
        if thread.wake_reason == WakeReason::Timeout && is_timer.contains(&true) {
            self.record_work();
        }
    }

    pub fn is_outside_idle_loop(&self) -> bool {
        self.get_thread().idle_loop.is_preemptible()
    }

    /// Records that the current thread has learned of a message.
    pub(super) fn record_receive(&mut self) {
        let position = self.get_log_position();
        let thread = self.get_thread_mut();
        thread.activity.work_end = thread.get_work_end_before_polling();
        thread.activity.last_receive = position;
        self.record_progress();
    }

    /// Tells the other threads of the current rank that this one may have written a variable that they wait for.
    /// `is_looping` is whether it suspends as part of its own idle loop.
    pub(super) fn notify_idle_siblings(&mut self, is_looping: bool) {
        let (rank, idle_loop) = (self.get_current_rank() as usize, &mut self.threads[self.current].idle_loop);
        let chain_length = match is_looping && idle_loop.is_futile {
            true => std::mem::take(&mut idle_loop.remaining_wake_chain),
            false => WAKE_CHAIN_LENGTH + 1,
        };
        if chain_length == 0 {
            return;
        }
        for position in 0..self.ranks[rank].live_threads.len() {
            let index = self.ranks[rank].live_threads[position];
            if index == self.current {
                continue;
            }
            let sibling = &mut self.threads[index];
            let is_suspended = sibling.wait == Some(Wait::Idle);
            sibling.idle_loop.record_event(is_suspended, self.now);
            sibling.idle_loop.remaining_wake_chain = chain_length - 1;
            if is_suspended {
                self.wake_sibling(index);
            }
        }
    }

    /// Wakes the threads of `rank` that poll MPI, and those whose wait satisfies `is_affected`.
    pub(super) fn notify_rank(&mut self, rank: u32, is_affected: impl Fn(&Wait) -> bool) {
        for position in 0..self.ranks[rank as usize].live_threads.len() {
            let index = self.ranks[rank as usize].live_threads[position];
            let thread = &mut self.threads[index];
            let (is_idle, is_polling) = (thread.wait == Some(Wait::Idle), thread.idle_loop.has_called(IdleCall::Poll));
            if is_polling {
                thread.idle_loop.record_event(is_idle, self.now);
            }
            if (is_idle && is_polling) || thread.wait.as_ref().is_some_and(&is_affected) {
                self.wake_thread(index, WakeReason::Notification);
            }
        }
    }
}
