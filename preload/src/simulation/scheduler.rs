//! Selects the next thread, and advances the virtual clock when none can run.
//!
//! A run has two phases. The adversary acts until a time or step limit, and then a fair phase shows whether the program
//! still makes progress.

use super::{FunctionName, Simulation, ThreadIndex, Wait, WakeReason, step_cost, thread::Thread, timers::Timer};
use crate::protocol::{Ending, MILLISECOND, Nanos, SECOND, ThreadId};

/// The run ends when it has created this many threads.
pub const MAX_THREADS: usize = 1 << 17;
/// A thread is preempted after this many calls at one virtual time.
const TIME_SLICE_CALLS: u64 = 4096;
/// The fair phase lasts at least this long, plus three times the longest sleep.
const MIN_FAIR_DURATION: Nanos = 30 * SECOND;
/// A longer sleep usually means "forever", so it extends the fair phase no further.
const MAX_AWAITED_SLEEP: Nanos = 3600 * SECOND;
/// An extended fair phase is as long as if the step limit were at least this.
const MIN_CONFIRMATION_STEPS: u64 = 1_000_000;
const RANKS_PER_FAIR_DURATION: u64 = 16;
/// A protocol that asks all ranks for each entry needs about this many steps until each rank has entered.
const ROTATION_STEPS_PER_RANK_PAIR: u64 = 900;
const MAX_FAIR_STEPS: u64 = 60_000_000;

#[derive(Clone, Copy)]
pub struct FairPhase {
    pub start_time: Nanos,
    pub start_step: u64,
}

impl Simulation {
    pub(super) fn add_thread(&mut self, rank: u32) -> ThreadIndex {
        let (index, rank_state) = (self.threads.len(), &mut self.ranks[rank as usize]);
        self.threads.push(Thread::new(ThreadId { rank, ordinal: rank_state.created_thread_count }, self.now));
        rank_state.created_thread_count += 1;
        rank_state.live_threads.push(index);
        self.run_queue.push_back(index);
        index
    }

    /// Adds a runnable thread to the current rank. Returns `None`, and ends the run, if there are too many.
    pub fn create_thread(&mut self) -> Option<ThreadIndex> {
        if self.threads.len() == MAX_THREADS {
            self.end_run(Ending::StepLimit);
            return None;
        }
        self.step_count += step_cost::THREAD_CREATION;
        self.record_progress();
        let index = self.add_thread(self.get_current_rank());
        let (activity, blocked_signals) = (self.get_thread().activity, self.get_thread().blocked_signals);
        self.threads[index].activity = activity;
        self.threads[index].blocked_signals = blocked_signals;
        Some(index)
    }

    /// Removes the current thread, and wakes the threads that may wait for it.
    pub fn exit_current_thread(&mut self) {
        let index = self.current;
        self.remove_thread(index);
        self.wake_siblings(|wait| *wait == Wait::Join(index));
        self.notify_idle_siblings(false);
    }

    pub(super) fn remove_thread(&mut self, index: ThreadIndex) {
        let thread = &mut self.threads[index];
        thread.leave_waiting_site();
        thread.has_exited = true;
        thread.wait = None;
        self.timers.remove(thread.timer.take());
        self.ranks[thread.id.rank as usize].live_threads.retain(|&live_index| live_index != index);
    }

    pub fn has_exited(&self, index: ThreadIndex) -> bool {
        self.threads[index].has_exited
    }

    pub fn has_siblings(&self) -> bool {
        self.ranks[self.get_current_rank() as usize].live_threads.len() > 1
    }

    /// Starts a call of the current thread. `site` identifies its position in the program.
    pub fn begin_call(&mut self, function: &FunctionName, site: u64) {
        self.step_count += 1;
        let advance_count = self.advance_count;
        let thread = self.get_thread_mut();
        (thread.function, thread.site, thread.stack, thread.interrupted_stack) = (*function, site, None, None);
        if thread.instant != advance_count {
            (thread.instant, thread.instant_call_count) = (advance_count, 0);
        }
        thread.instant_call_count += 1;
    }

    /// Returns how long the current thread must pause, if it has used up its time slice. Computation takes no virtual
    /// time, so a thread that never blocks would otherwise stop the clock.
    pub fn take_time_slice_pause(&mut self) -> Option<Nanos> {
        let thread = self.get_thread_mut();
        if thread.instant_call_count < TIME_SLICE_CALLS {
            return None;
        }
        thread.time_slice_count += 1;
        thread.instant_call_count = 0;
        Some(MILLISECOND << thread.time_slice_count.min(7))
    }

    /// Suspends the current thread. The caller must then call [`Self::select_next_thread`].
    pub fn suspend(&mut self, wait: Wait, deadline: Option<Nanos>) {
        self.notify_idle_siblings(matches!(wait, Wait::Idle | Wait::Sleep));
        if let Wait::Transfers(ids) = &wait {
            self.network.mark_awaited(ids);
        }
        let timer = deadline.map(|deadline| self.timers.insert(deadline, Timer::Deadline(self.current)));
        let (position, step_count) = (self.get_log_position(), self.step_count);
        let thread = self.get_thread_mut();
        // The wake-ups of an idle loop are parts of one wait.
        let continues_wait = wait == Wait::Idle && thread.idle_loop.has_resumed();
        if !continues_wait {
            thread.wait_start = (position, thread.activity);
        }
        if !matches!(wait, Wait::Sleep | Wait::Stall | Wait::Mutex { .. }) && thread.waiting_site != Some(thread.site) {
            thread.leave_waiting_site();
            thread.waiting_site = Some(thread.site);
        }
        (thread.wait, thread.timer, thread.suspension_step) = (Some(wait), timer, step_count);
    }

    /// Moves the current thread to the end of the run queue.
    pub fn yield_current(&mut self) {
        self.notify_idle_siblings(true);
        self.run_queue.push_back(self.current);
    }

    /// Returns why the current thread was resumed.
    pub fn get_wake_reason(&self) -> WakeReason {
        self.get_thread().wake_reason
    }

    pub(super) fn wake_thread(&mut self, index: ThreadIndex, reason: WakeReason) {
        let thread = &mut self.threads[index];
        if thread.wait.take().is_some() {
            thread.wake_reason = reason;
            self.timers.remove(thread.timer.take());
            self.run_queue.push_back(index);
        }
    }

    /// Makes the longest-runnable thread the current one. Returns `None` if the run has ended.
    pub fn select_next_thread(&mut self) -> Option<ThreadIndex> {
        loop {
            self.check_step_limits();
            if self.ending.is_some() {
                return None;
            }
            while let Some(timer) = self.timers.pop_expired(self.now) {
                match timer {
                    Timer::Deadline(index) => self.wake_thread(index, WakeReason::Timeout),
                    Timer::Arrival(message) => self.deliver_message(message),
                    Timer::Alarm { rank } => self.expire_alarm(rank),
                }
            }
            match self.run_queue.pop_front() {
                Some(index) if self.threads[index].has_exited => {}
                Some(index) => {
                    self.step_count += if index == self.current { 1 } else { step_cost::THREAD_SWITCH };
                    self.current = index;
                    return Some(index);
                }
                None => self.advance_clock(),
            }
        }
    }

    fn advance_clock(&mut self) {
        let Some(next_time) = self.timers.get_first_time() else { return self.end_run(Ending::Blocked) };
        let phase_end = match self.fair_phase {
            Some(phase) => phase.start_time.saturating_add(self.compute_fair_duration()),
            None => self.options.schedule.time_limit,
        };
        self.now = self.now.max(next_time.min(phase_end));
        self.advance_count += 1;
        match self.fair_phase {
            _ if next_time <= phase_end => {}
            Some(_) => self.end_run(Ending::TimeLimit),
            None => self.start_fair_phase(),
        }
    }

    fn compute_fair_duration(&self) -> Nanos {
        let minimum = MIN_FAIR_DURATION + 3 * self.longest_sleep.min(MAX_AWAITED_SLEEP);
        // Many ranks take longer until each has had its turn.
        let rank_factor = u64::from(self.options.rank_count).div_ceil(RANKS_PER_FAIR_DURATION);
        minimum.saturating_mul((self.options.schedule.fair_phase_factor * rank_factor).max(1))
    }

    fn check_step_limits(&mut self) {
        let schedule = &self.options.schedule;
        let rotation_steps = ROTATION_STEPS_PER_RANK_PAIR * u64::from(self.options.rank_count).pow(2);
        let fair_step_limit = match schedule.fair_phase_factor {
            0 => schedule.step_limit / 3,
            1 => (schedule.step_limit / 3).max(rotation_steps),
            factor => (schedule.step_limit.max(MIN_CONFIRMATION_STEPS) / 3).max(rotation_steps).saturating_mul(factor),
        };
        let fair_step_limit = fair_step_limit.min(MAX_FAIR_STEPS);
        match self.fair_phase {
            None if self.step_count > schedule.step_limit => self.start_fair_phase(),
            Some(phase) if self.step_count - phase.start_step > fair_step_limit => self.end_run(Ending::StepLimit),
            _ => {}
        }
    }

    fn start_fair_phase(&mut self) {
        self.fair_phase =
            Some(FairPhase { start_time: self.now.max(self.last_delay_end), start_step: self.step_count });
    }

    /// Whether very frequent sleeps and messages are slowed now.
    pub(super) fn is_throttled(&self) -> bool {
        self.options.schedule.is_throttled || self.fair_phase.is_some()
    }
}
