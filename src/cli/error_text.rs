//! Formats the library's typed errors with option names and a suggested fix.

use std::error::Error;

use itertools::Itertools;

use crate::guild::{DirectoryError, FeasibilityError, MemoryConsumer, ScenarioError, SizeField, format_bytes};

/// Formats `error` and its causes on one line. A [`DirectoryError`] is attributed to `--trace`.
pub fn format_error(error: &anyhow::Error) -> String {
    error.chain().map(format_cause).join(": ")
}

fn format_cause(cause: &(dyn Error + 'static)) -> String {
    if let Some(error) = cause.downcast_ref() {
        format_scenario_error(error)
    } else if let Some(error) = cause.downcast_ref() {
        format_feasibility_error(error)
    } else if let Some(error) = cause.downcast_ref() {
        format_directory_error("--trace", error)
    } else {
        cause.to_string()
    }
}

fn format_scenario_error(error: &ScenarioError) -> String {
    match *error {
        ScenarioError::SizeTooSmall { field, value, min } => {
            format!("{} is {value}, but {}: use {min} or more", get_size_option(field), field.get_minimum_reason())
        }
        ScenarioError::SizeTooLarge { field, value, max } => {
            format!("{} is {value}: use at most {max}", get_size_option(field))
        }
        ScenarioError::UnknownSlowdownRank { slowdown, max_rank } => {
            format!("--slow {slowdown}: there is no {}; ranks range from 0 to {max_rank}", slowdown.rank)
        }
        ScenarioError::DuplicateSlowdown { rank } => format!("--slow names {rank} twice: give it one factor"),
        ScenarioError::UnsupportedPolicy { protocol, assign, default_policy } => {
            format!("the {protocol} protocol has no --assign {assign}: its default policy is {default_policy}")
        }
        ScenarioError::UnsupportedLockFault { house_lock, fault } => {
            format!("the {house_lock} lock has no --fault {fault}: use --fault lock-bug")
        }
        ScenarioError::UnsupportedFault { protocol, fault } => {
            format!("the {protocol} protocol has no --fault {fault}: use --protocol classic")
        }
    }
}

fn get_size_option(field: SizeField) -> &'static str {
    match field {
        SizeField::Thieves => "-Z/--thieves",
        SizeField::Desks => "-P/--desks",
        SizeField::Houses => "-D/--houses",
    }
}

fn format_feasibility_error(error: &FeasibilityError) -> String {
    match *error {
        FeasibilityError::UnreachableTimeLimit => {
            "--time-limit is never reached when a pair's times and --latency are all 0: use -N".into()
        }
        FeasibilityError::InsufficientMemory { required_bytes, available_bytes, largest_consumer } => format!(
            "this run needs about {} of memory, and {} is free; {}",
            format_bytes(required_bytes),
            format_bytes(available_bytes),
            get_memory_hint(largest_consumer)
        ),
    }
}

fn get_memory_hint(consumer: MemoryConsumer) -> &'static str {
    match consumer {
        MemoryConsumer::Channels => {
            "every thief broadcasts to all the others: use fewer thieves (-Z), or --protocol token or relay"
        }
        MemoryConsumer::Thieves => "each thief takes about 1 kB: use fewer thieves (-Z)",
        MemoryConsumer::Quarantines => {
            "too many houses are in quarantine at once: use fewer houses (-D), or a shorter --quarantine-time"
        }
        MemoryConsumer::HouseLocks => {
            "a thief stores each house's lock that it has accessed: use fewer houses (-D), or a shorter run"
        }
    }
}

/// Formats `error` for the directory that `option` names.
pub fn format_directory_error(option: &str, error: &DirectoryError) -> String {
    match error {
        DirectoryError::Locked { path, reason } => format!("{option} {} {reason}", path.display()),
        DirectoryError::ExistingResult { path, result_name } => format!(
            "{option} {} already holds {result_name}: name another directory, or add --force to replace it",
            path.display()
        ),
        DirectoryError::ForeignFile { path, error } => {
            format!("{option} {}: {error}: name another directory", path.display())
        }
        DirectoryError::Io { path, error } => {
            format!("{option} {}: cannot write there: {error}; name a writable directory", path.display())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_command_line_message_names_option() {
        let error = ScenarioError::SizeTooLarge { field: SizeField::Desks, value: 9, max: 8 };
        assert_eq!(error.to_string(), "desks (P) is 9: use at most 8");
        let error_with_context = anyhow::Error::from(error).context("on rank 1");
        assert_eq!(format_error(&error_with_context), "on rank 1: -P/--desks is 9: use at most 8");
    }
}
