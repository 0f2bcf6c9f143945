//! Finds faults in any MPI program by deterministic simulation. The library in `preload/` executes each run. This
//! module selects the runs, judges them, and shrinks and explains a failure.

mod debugger;
mod environment;
mod evaluation;
mod executor;
mod explanation;
mod fork_server;
mod investigation;
mod line_parser;
mod line_patterns;
mod line_sources;
mod lines;
mod liveness;
mod payload;
mod program;
#[path = "../../preload/src/protocol/mod.rs"]
mod protocol;
mod readings;
mod recording;
mod request_messages;
mod schedule;
mod search;
mod shrink;
mod source_lines;
mod statements;
mod transcript;

use std::io;

pub use self::debugger::debug_rank;
pub use self::evaluation::{Evaluation, Failure, Judge, Verdict};
pub use self::executor::Executor;
pub use self::explanation::{Explanation, Step};
pub use self::investigation::{
    Investigation, describe_warnings, investigate_failure, repeat_with_details, replay_schedule,
};
pub use self::line_patterns::{LinePattern, create_rules_template, list_line_patterns};
pub use self::program::Program;
pub use self::protocol::Schedule;
pub use self::schedule::{ScheduleFile, create_schedule};
pub use self::search::{RunResult, search_seeds};
use crate::guild::InputError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program cannot be judged.
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("cannot run the program: {0}")]
    Io(#[from] io::Error),
    #[error("the judge wrote an invalid trace: {0}")]
    Trace(#[from] crate::trace::TraceReadError),
    #[error("the run was cancelled")]
    Cancelled,
}

/// Returns whether the caller no longer needs the result of a run.
pub type CancellationCheck<'a> = &'a dyn Fn() -> bool;
