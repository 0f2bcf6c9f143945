//! The state of one run: its threads, virtual clock, messages and log.
//!
//! All processes of a job share one [`Simulation`], and they may load this library at different addresses. It must
//! therefore contain no pointer into the library: no `&'static str`, trait object or `HashMap`.

#![forbid(unsafe_code)]

mod choices;
mod clocks;
mod collectives;
mod deadlock;
mod idle;
mod lifecycle;
mod mailbox;
mod messages;
mod scheduler;
mod signals;
mod signature;
mod snapshot;
mod strategy;
#[cfg(test)]
mod tests;
mod thread;
mod timers;
pub mod topology;
mod waits;

use std::collections::{BTreeMap, VecDeque};

pub use self::clocks::{Clock, convert_duration};
pub use self::collectives::CollectiveCall;
pub use self::idle::{HashScope, IdleCall, SHORT_SLEEP};
pub use self::mailbox::{Context, Pattern};
pub use self::messages::{Message, MessageInfo, OutgoingMessage, SendMode, TransferId};
pub use self::scheduler::MAX_THREADS;
pub use self::signature::{append_fields, are_signatures_compatible, describe_signature};
pub use self::thread::{FunctionName, ThreadIndex, Wait, WakeReason};
use self::{collectives::Collectives, lifecycle::MpiState, messages::Network, signals::RankSignals};
use self::{strategy::ReplayTable, thread::Thread, timers::TimerQueue};
use crate::protocol::{
    CallSite, Encode, Ending, Event, EventKind, Finding, LogPosition, Nanos, RunOptions, StackTrace, Warning,
    WarningKind,
};

/// The run ends after this many events.
const MAX_EVENTS: u64 = 3_000_000;
/// Beyond this size of the log, events have no stack traces.
const MAX_DETAILED_LOG_BYTES: usize = 64 << 20;

/// The cost of each operation in steps, roughly in proportion to its real time. An intercepted call is one step.
mod step_cost {
    pub const THREAD_SWITCH: u64 = 60;
    pub const THREAD_CREATION: u64 = 500;
    pub const EVENT: u64 = 12;
    pub const SINGLE_STEP: u64 = 100;
    pub const OUTPUT_BYTES_PER_STEP: u64 = 16;
    pub const MEMORY_BYTES_PER_STEP: u64 = 1024;
}

pub struct Simulation {
    pub options: RunOptions,
    pub now: Nanos,
    pub counts_whole_seconds: bool,
    pub log: Vec<u8>,
    event_count: u64,
    step_count: u64,
    threads: Vec<Thread>,
    ranks: Vec<Rank>,
    /// The only thread that runs.
    current: ThreadIndex,
    run_queue: VecDeque<ThreadIndex>,
    timers: TimerQueue,
    /// The number of times that the clock has advanced because no thread could run.
    advance_count: u64,
    longest_sleep: Nanos,
    fair_phase: Option<scheduler::FairPhase>,
    /// The time by which all injected delays have ended.
    last_delay_end: Nanos,
    replay_table: ReplayTable,
    network: Network,
    collectives: Collectives,
    warnings: BTreeMap<WarningKind, Finding>,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Rank {
    live_threads: Vec<ThreadIndex>,
    created_thread_count: u32,
    entropy_draw_count: u64,
    mpi: MpiState,
    signals: RankSignals,
    /// Whether it has a child process or a socket, whose activity is not simulated.
    has_external_peer: bool,
}

impl Simulation {
    /// Creates a run in which the main thread of each rank is runnable. Its index equals the rank.
    pub fn new(options: RunOptions) -> Self {
        let rank_count = options.rank_count;
        let mut simulation = Self {
            replay_table: ReplayTable::new(&options.schedule.adversary),
            options,
            now: 0,
            counts_whole_seconds: false,
            log: Vec::new(),
            event_count: 0,
            step_count: 0,
            threads: Vec::new(),
            ranks: (0..rank_count).map(|_| Rank::default()).collect(),
            current: 0,
            run_queue: VecDeque::new(),
            timers: TimerQueue::default(),
            advance_count: 0,
            longest_sleep: 0,
            fair_phase: None,
            last_delay_end: 0,
            network: Network::new(rank_count),
            collectives: Collectives::new(rank_count),
            warnings: BTreeMap::new(),
            ending: None,
        };
        for rank in 0..rank_count {
            simulation.add_thread(rank);
        }
        simulation
    }

    pub fn get_current_rank(&self) -> u32 {
        self.get_thread().id.rank
    }

    /// Ends the run, unless it has already ended.
    pub fn end_run(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
    }

    /// Creates a finding about the current call.
    pub fn create_finding(&self, text: String) -> Finding {
        Finding { text, calls: vec![self.get_call_site()] }
    }

    pub fn add_warning(&mut self, kind: WarningKind, finding: Finding) {
        self.warnings.entry(kind).or_insert(finding);
    }

    pub fn get_call_site(&self) -> CallSite {
        self.get_thread().get_call_site()
    }

    pub fn needs_stack(&self) -> bool {
        self.options.has_details && self.get_thread().stack.is_none()
    }

    /// Sets the stack trace of the current call.
    pub fn set_stack(&mut self, stack: StackTrace) {
        self.get_thread_mut().stack = Some(Box::new(stack));
    }

    /// Sets the stack trace at which a signal interrupted the current thread. It appears only in the snapshot.
    pub fn set_interrupted_stack(&mut self, stack: StackTrace) {
        self.get_thread_mut().interrupted_stack = Some(Box::new(stack));
    }

    /// Logs bytes that the current thread has printed since its last call.
    pub fn log_output(&mut self, stream: u8, bytes: Vec<u8>) {
        self.step_count += bytes.len() as u64 / step_cost::OUTPUT_BYTES_PER_STEP;
        let thread = self.get_thread_mut();
        let (activity, first_work_end) = (thread.activity, thread.first_work_end.take());
        self.log_event(EventKind::Output { stream, bytes, activity, first_work_end });
    }

    /// Adds the cost of copying, comparing or hashing `byte_count` bytes.
    pub fn count_memory_steps(&mut self, byte_count: usize) {
        self.step_count += byte_count as u64 / step_cost::MEMORY_BYTES_PER_STEP;
    }

    fn log_event(&mut self, kind: EventKind) {
        let thread = self.get_thread();
        let stack = thread.stack.clone().filter(|_| self.log.len() < MAX_DETAILED_LOG_BYTES);
        self.append_event(&Event { time: self.now, thread: thread.id, stack, kind });
    }

    fn append_event(&mut self, event: &Event) {
        event.encode(&mut self.log);
        self.event_count += 1;
        self.step_count += step_cost::EVENT;
        if self.event_count > MAX_EVENTS {
            self.end_run(Ending::StepLimit);
        }
    }

    fn get_log_position(&self) -> LogPosition {
        LogPosition { event_index: self.event_count, time: self.now }
    }

    fn list_warnings(&self) -> Vec<Warning> {
        self.warnings.iter().map(|(&kind, finding)| Warning { kind, finding: finding.clone() }).collect()
    }

    fn get_thread(&self) -> &Thread {
        &self.threads[self.current]
    }

    fn get_thread_mut(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    fn get_rank_mut(&mut self) -> &mut Rank {
        &mut self.ranks[self.threads[self.current].id.rank as usize]
    }
}
