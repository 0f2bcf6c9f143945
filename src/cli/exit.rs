//! Exit codes, and the mapping from errors to them.

use std::{io, process::ExitCode};

use crate::driver::RunError;
use crate::guild::{Rule, Violation, escape_control_characters};

use super::{error_text::format_error, output::print_stderr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    /// The command completed, and every checked property held.
    Success,
    /// A rule was violated, or the guild deadlocked.
    RuleViolation,
    /// Invalid arguments, or an I/O error on a file.
    UsageError,
    /// The trace is incomplete, or the search reached a limit.
    Inconclusive,
    /// No rule was violated, but an injected failure blocked the guild.
    Blocked,
    /// A panic.
    InternalError,
    /// Terminated by the signal with this number.
    Signal(u8),
}

impl ExitStatus {
    /// The output pipe was closed, as by `| head`. By convention the command exits without an error message.
    pub const BROKEN_PIPE: Self = Self::Signal(signal_hook::consts::SIGPIPE as u8);

    /// Returns the status of a simulation or a search that found `failure`.
    pub fn from_failure(failure: &Violation) -> Self {
        match failure.rule {
            Rule::Crashed => Self::InternalError,
            Rule::Blocked => Self::Blocked,
            _ => Self::RuleViolation,
        }
    }

    pub fn to_exit_code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::RuleViolation => 1,
            Self::UsageError => 2,
            Self::Inconclusive => 3,
            Self::Blocked => 4,
            Self::InternalError => 70,
            Self::Signal(signal_number) => 128 + signal_number,
        }
    }

    /// Returns the status for `error`. clap also reports `--help` and `--version` as errors.
    pub fn from_error(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref::<clap::Error>()) {
            (Some(&RunError::Signal(signal_number)), _) => Self::Signal(signal_number),
            _ if is_broken_pipe(error) => Self::BROKEN_PIPE,
            (_, Some(error)) if !error.use_stderr() => Self::Success,
            _ => Self::UsageError,
        }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(exit_status: ExitStatus) -> Self {
        exit_status.to_exit_code().into()
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_error =
        if let Some(RunError::Output(error)) = error.downcast_ref() { Some(error) } else { error.downcast_ref() };
    io_error.is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints `error` to standard error, and returns its exit status.
pub fn report_error(error: &anyhow::Error) -> ExitStatus {
    match error.downcast_ref::<clap::Error>() {
        Some(error) => drop(error.print()),
        None if is_broken_pipe(error) => {}
        // A newline in the message can only come from user input, such as a file name, so it is escaped too.
        None => print_stderr(format_args!("error: {}", escape_control_characters(&format_error(error)))),
    }
    ExitStatus::from_error(error)
}
