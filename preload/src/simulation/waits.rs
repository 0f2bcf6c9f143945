//! Sleeps, and waits for another thread of the same rank.

use super::{SHORT_SLEEP, Simulation, ThreadIndex, Wait, WakeReason, idle::IdleLoop};
use crate::protocol::{Activity, ChoiceKind, LogPosition, MILLISECOND, Nanos};

/// Python's interpreter lock waits with a shorter timeout than this, which must not count as the program's work.
const MIN_WORK_TIMEOUT: Nanos = 10 * MILLISECOND;

impl Simulation {
    /// Records that the current thread did something that a wait loop does not do.
    pub fn record_progress(&mut self) {
        let now = self.now;
        let thread = self.get_thread_mut();
        thread.leave_waiting_site();
        thread.idle_loop = IdleLoop::new(now);
        thread.progress_time = now;
    }

    /// Lets the adversary act again, at a call that no wait loop makes.
    pub fn end_idle_loop(&mut self) {
        let now = self.now;
        self.get_thread_mut().idle_loop = IdleLoop::new(now);
    }

    /// Returns the end of a sleep that the current thread requests now.
    pub fn compute_sleep_deadline(&mut self, duration: Nanos) -> Nanos {
        let duration = self.adjust_timeout(duration);
        let extension = self.choose_duration(ChoiceKind::SleepExtension, duration, self.now.saturating_add(duration));
        self.now.saturating_add(duration).saturating_add(extension)
    }

    /// Returns the duration of a sleep or a timed wait, which is longer than `duration` in a fast polling loop.
    pub fn adjust_timeout(&mut self, duration: Nanos) -> Nanos {
        self.longest_sleep = self.longest_sleep.max(duration);
        if duration >= SHORT_SLEEP {
            self.get_thread_mut().idle_loop = IdleLoop::new(self.now);
            return duration;
        }
        let is_throttled = self.is_throttled();
        self.get_thread_mut().idle_loop.add_short_sleep(duration, is_throttled)
    }

    /// Records that a sleep of `duration` has ended.
    pub fn finish_sleep(&mut self, duration: Nanos) {
        if duration >= SHORT_SLEEP {
            self.record_progress();
            self.get_thread_mut().time_slice_count = 0;
        }
        self.record_work();
    }

    /// Records that a wait for an object has ended, with a timeout after `expired_timeout` or with a notification.
    pub fn finish_object_wait(&mut self, expired_timeout: Option<Nanos>) {
        match expired_timeout {
            Some(timeout) if timeout >= MIN_WORK_TIMEOUT => self.finish_sleep(timeout),
            Some(_) => {}
            None => self.get_thread_mut().idle_loop = IdleLoop::new(self.now),
        }
    }

    pub(super) fn record_work(&mut self) {
        let position = self.get_log_position();
        let thread = self.get_thread_mut();
        thread.activity.work_end = position;
        thread.first_work_end.get_or_insert(position);
        thread.wait_start.1.work_end = position;
    }

    pub fn record_mutex_lock(&mut self) {
        self.get_thread_mut().held_mutex_count += 1;
    }

    pub fn record_mutex_unlock(&mut self) {
        let thread = self.get_thread_mut();
        thread.held_mutex_count = thread.held_mutex_count.saturating_sub(1);
    }

    /// Wakes up to `limit` threads that wait for the object at `address`, oldest first. Returns their number.
    pub fn wake_waiters(&mut self, address: usize, limit: usize) -> usize {
        let mut waiters = self.list_waiting_siblings(|wait| match *wait {
            Wait::Object { address: awaited } | Wait::Mutex { address: awaited, .. } => awaited == address,
            _ => false,
        });
        waiters.sort_by_key(|&index| self.threads[index].suspension_step);
        waiters.truncate(limit);
        waiters.iter().for_each(|&index| self.wake_sibling(index));
        waiters.len()
    }

    pub(super) fn wake_siblings(&mut self, is_selected: impl Fn(&Wait) -> bool) {
        for index in self.list_waiting_siblings(is_selected) {
            self.wake_sibling(index);
        }
    }

    pub(super) fn wake_sibling(&mut self, index: ThreadIndex) {
        let waker = self.get_thread();
        let mut activity = Activity { work_end: waker.get_work_end_before_polling(), ..waker.activity };
        // A thread that waits for a mutex does not wait for the messages that its holder receives.
        if matches!(self.threads[index].wait, Some(Wait::Mutex { .. })) {
            activity.last_receive = LogPosition::default();
        }
        self.threads[index].inherit_activity(activity);
        self.wake_thread(index, WakeReason::Notification);
    }

    fn list_waiting_siblings(&self, is_selected: impl Fn(&Wait) -> bool) -> Vec<ThreadIndex> {
        let siblings = self.ranks[self.get_current_rank() as usize].live_threads.iter().copied();
        siblings.filter(|&index| self.threads[index].wait.as_ref().is_some_and(&is_selected)).collect()
    }
}
