//! The judge's requests to a fork server, and its replies. Each program of a job has its own fork server.

use super::encoding::{Encode, define_enums, define_structs};
use super::{Choice, Ending, Nanos};

/// The paths of the request pipe, the reply pipe and the shared memory, separated by colons. A rank does not have it.
pub const CHANNELS_VARIABLE: &str = "GILDIA_JUDGE_CHANNELS";
/// The job's temporary directory.
pub const DIRECTORY_VARIABLE: &str = "GILDIA_JUDGE_DIRECTORY";
/// The size of the shared memory. Only the pages that are used take memory.
pub const SHARED_MEMORY_BYTES: usize = 4 << 30;

define_structs! {
    /// Everything that determines a run, apart from the program and its input.
    pub struct Schedule {
        /// The source of the program's start time, process ids and random bytes.
        pub seed: u64,
        pub adversary: Adversary,
        /// The adversary stops at this time or step count, and the fair phase begins.
        pub time_limit: Nanos,
        pub step_limit: u64,
        /// The length of the fair phase, as a multiple of the usual one. With 0, it does not grow with the rank count.
        pub fair_phase_factor: u64,
        /// Whether very frequent sleeps and messages are slowed from the start, to cover more virtual time.
        pub is_throttled: bool,
    }

    pub struct RunOptions {
        pub rank_count: u32,
        pub schedule: Schedule,
        /// Whether events have stack traces and payloads.
        pub has_details: bool,
        /// The rank that waits for a debugger before it starts.
        pub debugged_rank: Option<u32>,
        pub real_time_limit: Nanos,
        pub memory_limit: u64,
    }

    /// An executable or a shared library, in a fork server's address space.
    pub struct Module {
        pub path: String,
        /// The difference between an address in memory and in the file.
        pub bias: u64,
        pub start: u64,
        pub end: u64,
    }

    /// A fork server's first reply.
    pub struct ServerInfo {
        pub mpi_library: String,
        pub modules: Vec<Module>,
        /// The features that the platform lacks, one sentence each.
        pub limitations: Vec<String>,
    }
}

define_enums! {
    /// The source of a run's choices.
    pub enum Adversary {
        Delay { seed: u64 },
        Stall { seed: u64 },
        Synchronous { seed: u64 },
        /// With no choices, this is a calm run.
        Replay { choices: Vec<Choice> },
    }

    /// The judge sends each request to all fork servers of the job, in rank order.
    pub enum Request {
        /// Forks the ranks in `first_rank..end_rank`.
        Start { options: RunOptions, first_rank: u32, end_rank: u32 },
        /// Terminates all processes of the run.
        Kill,
        /// Logs the remaining output.
        CollectOutput,
        /// Sent to one server only. The replies are a `Snapshot` and a frame of `Event`s.
        ReadLog,
    }

    pub enum Reply {
        Started { process_ids: Vec<i32> },
        /// Sent without a request. `ending` is `None` if the simulation itself ended the run.
        Ended { ending: Option<Ending> },
        Done,
    }
}
