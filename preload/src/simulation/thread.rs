//! A simulated thread.

use std::collections::BTreeMap;

use super::{Pattern, TransferId, idle::IdleLoop, timers::TimerKey};
use crate::protocol::{Activity, CallSite, ChoiceKind, LogPosition, Nanos, StackTrace, ThreadId, mix_hash};

/// An index into `Simulation::threads`. It is never reused within a run.
pub type ThreadIndex = usize;

/// A function's name, stored inline. See the restriction on pointers in the parent module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionName {
    pub hash: u64,
    bytes: [u8; 39],
    length: u8,
}

impl FunctionName {
    /// Truncates an ASCII `name` to 39 bytes.
    pub const fn new(name: &str) -> Self {
        let mut result = Self { hash: 0, bytes: [0; 39], length: 0 };
        while (result.length as usize) < name.len() && (result.length as usize) < result.bytes.len() {
            let byte = name.as_bytes()[result.length as usize];
            result.bytes[result.length as usize] = byte;
            result.hash = mix_hash(result.hash, byte as u64);
            result.length += 1;
        }
        result
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length as usize]).unwrap_or_default()
    }
}

/// What a suspended thread waits for, apart from its deadline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Only its deadline or a signal.
    Sleep,
    /// Only its deadline: the thread is preempted.
    Stall,
    /// A condition variable, a semaphore or a futex.
    Object {
        address: usize,
    },
    Mutex {
        address: usize,
        owner: Option<ThreadIndex>,
    },
    Join(ThreadIndex),
    /// The completion of any of these transfers.
    Transfers(Vec<TransferId>),
    Probe(Pattern),
    /// Any event that can end its loop.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeReason {
    Timeout,
    /// The awaited event may have happened.
    Notification,
    /// A signal or a cancellation request is pending.
    Interruption,
}

pub struct Thread {
    pub id: ThreadId,
    /// `None` if the thread is runnable or has exited.
    pub wait: Option<Wait>,
    pub wake_reason: WakeReason,
    pub timer: Option<TimerKey>,
    /// The step count at its last suspension, which orders the waiters of one object.
    pub suspension_step: u64,
    pub has_exited: bool,

    /// The current call, or else the last one.
    pub function: FunctionName,
    /// A hash of that call's return address and stack depth.
    pub site: u64,
    pub stack: Option<Box<StackTrace>>,
    pub interrupted_stack: Option<Box<StackTrace>>,
    pub is_in_mpi: bool,

    /// The number of decisions so far, by kind and function hash.
    pub decision_counts: BTreeMap<(ChoiceKind, u64), u32>,
    pub idle_loop: IdleLoop,
    pub held_mutex_count: u32,
    /// The cost of its calls since the clock last advanced, and `Simulation::advance_count` at that time.
    pub instant_call_count: u64,
    pub instant: u64,
    /// The number of consecutive time slices that it has used up.
    pub time_slice_count: u32,

    pub activity: Activity,
    /// The end of its first work since its last output.
    pub first_work_end: Option<LogPosition>,
    /// The start of its current wait for another thread, and its activity at that moment.
    pub wait_start: (LogPosition, Activity),
    pub progress_time: Nanos,
    /// The site of its last wait, until it continues from there.
    pub waiting_site: Option<u64>,
    pub resumed_sites: Vec<u64>,

    /// Signal sets, in which bit `n - 1` stands for signal `n`.
    pub blocked_signals: u64,
    pub pending_signals: u64,
    pub is_cancel_requested: bool,
}

impl Thread {
    pub fn new(id: ThreadId, now: Nanos) -> Self {
        Self {
            id,
            wait: None,
            wake_reason: WakeReason::Notification,
            timer: None,
            suspension_step: 0,
            has_exited: false,
            function: FunctionName::new("its start"),
            site: 0,
            stack: None,
            interrupted_stack: None,
            is_in_mpi: false,
            decision_counts: BTreeMap::new(),
            idle_loop: IdleLoop::new(now),
            held_mutex_count: 0,
            instant_call_count: 0,
            instant: 0,
            time_slice_count: 0,
            activity: Activity::default(),
            first_work_end: None,
            wait_start: Default::default(),
            progress_time: now,
            waiting_site: None,
            resumed_sites: Vec::new(),
            blocked_signals: 0,
            pending_signals: 0,
            is_cancel_requested: false,
        }
    }

    pub fn get_call_site(&self) -> CallSite {
        CallSite { thread: self.id, function: self.function.as_str().into(), stack: self.stack.clone() }
    }

    /// The short sleeps of a loop that polls for a message are no work.
    pub fn get_work_end_before_polling(&self) -> LogPosition {
        self.idle_loop.work_end_before_polling.unwrap_or(self.activity.work_end)
    }

    /// Records that the thread has continued from the site of its last wait.
    pub fn leave_waiting_site(&mut self) {
        if let Some(site) = self.waiting_site.take()
            && !self.resumed_sites.contains(&site)
        {
            self.resumed_sites.push(site);
        }
    }

    /// Counts the work that `waker` did during this thread's wait as this thread's own.
    pub fn inherit_activity(&mut self, waker: Activity) {
        let (start, own) = self.wait_start;
        let select_position = |own, inherited| if inherited > start { inherited } else { own };
        self.activity = Activity {
            work_end: select_position(own.work_end, waker.work_end),
            last_receive: select_position(own.last_receive, waker.last_receive),
        };
    }
}
