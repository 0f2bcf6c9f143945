//! The record of one run: its events, and its final state.

use super::Nanos;
use super::encoding::{Encode, define_enums, define_structs};

/// The streams from this one on are the files that a rank writes.
pub const FIRST_FILE_STREAM: u8 = 2;

define_structs! {
    #[derive(Copy, Default, Hash, PartialOrd, Ord)]
    pub struct ThreadId {
        pub rank: u32,
        /// The creation order within the rank. The main thread is 0.
        pub ordinal: u32,
    }

    #[derive(Default)]
    pub struct StackTrace {
        /// Return addresses, innermost first.
        pub addresses: Vec<u64>,
        /// The interpreter's traceback, if the program is in Python.
        pub python_traceback: String,
    }

    /// A thread's call to an intercepted function.
    pub struct CallSite {
        pub thread: ThreadId,
        pub function: String,
        pub stack: Option<Box<StackTrace>>,
    }

    /// A position between two events of the log.
    #[derive(Copy, Default, PartialOrd, Ord)]
    pub struct LogPosition {
        pub event_index: u64,
        pub time: Nanos,
    }

    /// The positions to which a thread's late line can be moved back.
    #[derive(Copy, Default)]
    pub struct Activity {
        /// The end of the thread's last sleep or timer, or of one that it waited for in another thread.
        pub work_end: LogPosition,
        /// The last receive of the thread, or of a thread that woke it.
        pub last_receive: LogPosition,
    }

    /// A decision of the adversary that differs from a calm run.
    pub struct Choice {
        pub kind: ChoiceKind,
        pub thread: ThreadId,
        pub function: String,
        /// The number of earlier decisions of this kind, thread and function.
        pub index: u32,
        /// 0 for the kinds that have no duration.
        pub duration: Nanos,
    }

    /// Consecutive basic elements of one type.
    #[derive(Copy)]
    pub struct Field {
        pub kind: FieldKind,
        pub size: u32,
        pub count: u64,
    }

    /// The start of a message's packed data.
    pub struct Payload {
        pub bytes: Vec<u8>,
        pub total_length: u64,
        /// The type signature of one element.
        pub fields: Vec<Field>,
    }

    pub struct Event {
        pub time: Nanos,
        pub thread: ThreadId,
        pub stack: Option<Box<StackTrace>>,
        pub kind: EventKind,
    }

    /// A sentence about the program, and the calls that it concerns.
    pub struct Finding {
        pub text: String,
        pub calls: Vec<CallSite>,
    }

    /// The state of a live thread at the end of the run.
    pub struct ThreadSnapshot {
        pub call: CallSite,
        pub status: ThreadStatus,
        /// What the call waits for, as in "from any rank, with tag 3".
        pub wait_description: String,
        /// The ranks whose call would end the wait. A receive from any source lists its whole communicator.
        pub awaited_ranks: Vec<u32>,
        /// The ordinal of the thread that it joins, or that holds its mutex.
        pub awaited_thread: Option<u32>,
        /// When the thread last communicated, slept or created a thread.
        pub progress_time: Nanos,
        /// Whether it waits only for threads that can never run again.
        pub is_deadlocked: bool,
        /// The threads that have waited at the same call and then continued.
        pub resumed_threads: Vec<ThreadId>,
        pub activity: Activity,
    }

    #[derive(Default)]
    pub struct Snapshot {
        pub ending: Option<Ending>,
        pub end_time: Nanos,
        pub step_count: u64,
        pub fair_phase_start: Option<Nanos>,
        /// Whether `Schedule::step_limit` stopped the adversary.
        pub has_reached_step_limit: bool,
        pub longest_sleep: Nanos,
        /// Whether the program called `time`, which has a resolution of one second.
        pub counts_whole_seconds: bool,
        /// The thread that ran last.
        pub last_call: Option<CallSite>,
        pub threads: Vec<ThreadSnapshot>,
        /// The first warning of each kind.
        pub warnings: Vec<Warning>,
    }

    /// A use of MPI that is unsafe, but works in practice.
    pub struct Warning {
        pub kind: WarningKind,
        pub finding: Finding,
    }
}

define_enums! {
    #[derive(Copy, PartialOrd, Ord)]
    pub enum ChoiceKind {
        /// A thread is preempted at a call.
        Stall,
        MessageDelay,
        SleepExtension,
        /// A send or a collective of over 4 KiB waits for its peers, as it does in practice.
        LargeSynchronousCall,
        /// A smaller one does so, which MPI allows but no implementation does.
        SmallSynchronousCall,
    }

    #[derive(Copy)]
    pub enum FieldKind {
        Signed,
        Unsigned,
        Float,
        Character,
        /// Bytes with no known type, which match any type.
        Opaque,
    }

    pub enum MessageLabel {
        Tag { tag: i32 },
        /// A collective's name, or the receipt of a synchronous send.
        Name { name: String },
    }

    pub enum EventKind {
        /// `id` counts the rank's sends, from 0.
        Send { id: u64, to: u32, label: MessageLabel, payload: Option<Box<Payload>> },
        /// The thread learned of a message, by a receive or a probe.
        Receive { from: u32, id: u64, delay: Nanos },
        /// `stream` is 0 for standard output, 1 for standard error, or else a file. `first_work_end` is since the
        /// thread's previous output.
        Output { stream: u8, bytes: Vec<u8>, activity: Activity, first_work_end: Option<LogPosition> },
        Choice { choice: Box<Choice> },
    }

    #[derive(Copy)]
    pub enum ThreadStatus {
        /// Runnable, or waiting for a timer.
        Active,
        /// Waiting in a call, or in a loop whose state repeats.
        Blocked,
        /// Waiting in `MPI_Finalize`, a collective, a join or `pause`, as a thread does after its last round.
        Finishing,
        /// In a long loop whose state does not repeat, so that it may still end.
        Computing,
        /// Waiting for a process or a socket that is not simulated.
        External,
    }

    pub enum Ending {
        /// All ranks called `MPI_Finalize` and exited.
        Completed,
        /// A rank called `MPI_Abort` with code 0.
        Aborted,
        /// No thread can run, and no timer is pending.
        Blocked,
        /// The fair phase reached its time limit.
        TimeLimit,
        /// The fair phase reached its step limit, or the log is full.
        StepLimit,
        /// A crash, or a misuse of MPI.
        Failure { finding: Finding },
        /// The program did something that cannot be simulated, or exceeded a limit of the machine.
        Inconclusive { finding: Finding },
        /// A rank exited before any rank had called `MPI_Init`. `status` is as in "exited with code 1".
        NotInitialized { rank: u32, status: String },
    }

    #[derive(Copy, PartialOrd, Ord)]
    pub enum WarningKind {
        UnreceivedMessage,
        IncompleteRequest,
        TypeMismatch,
        ChangedReceiveBuffer,
        CallAfterFinalize,
    }
}
