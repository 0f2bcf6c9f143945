//! `gildia sim`.

use crate::catalog::Protocol;
use crate::driver::stepper::{THIEF_LIMIT, TRANSITION_LIMIT, Transition};
use crate::driver::{Observers, Signals, sim};
use crate::guild::{DurationDistribution, Nanos, Rule, Scenario, Violation, parse_time};
use crate::memory::get_available_memory;
use crate::trace::{Header, MOVES_FILE, TraceFolder, has_unrelated_file};
use anyhow::Result;

use super::{
    event_log::{LogFormatter, SequentialLog},
    exit::ExitStatus,
    failure_options::FailureOptions,
    options::{RunOptions, TIME_SYNTAX_HELP, allow_negative_values, create_default_scenario, list_scenario_options},
    output::print_stderr,
    output_file::OutputFile,
    program,
    script_file::{format_script, save_script},
    termination,
};

#[derive(clap::Args)]
#[command(after_help = TIME_SYNTAX_HELP, mut_args = allow_negative_values)]
pub struct Options {
    #[command(flatten)]
    run: RunOptions,

    /// Message latency
    #[arg(long, value_name = "SPREAD", default_value_t = Scenario::DEFAULT_LATENCY, help_heading = "Times")]
    latency: DurationDistribution,

    /// Processing time per message; a thief handles messages sequentially
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "0", help_heading = "Times")]
    handling_time: Nanos,

    #[command(flatten)]
    failures: FailureOptions,
}

pub fn run_command(
    Options { run: options, latency, handling_time, failures }: &Options,
    signals: &Signals,
) -> Result<ExitStatus> {
    let mut scenario = Scenario { latency: Some(*latency), handling: *handling_time, ..options.build_scenario()? };
    failures.apply_to_scenario(&mut scenario, options.guild.house_lock.is_some());
    let protocol = program::get_protocol(&scenario)?;
    protocol.get_description().validate(&scenario)?;
    sim::check_feasibility(&scenario, &protocol.get_description(), get_available_memory())?;
    let summary_file = options.summary.register_output(&mut options.trace.create_file_registry(&scenario)?)?;
    let trace_directory = options.trace.open_directory()?;

    let header = Header::repeatable(&scenario);
    summary_file.iter().try_for_each(OutputFile::create_backup)?;
    let trace_writer = trace_directory.as_ref().map(|trace_directory| trace_directory.replace(&header)).transpose()?;
    termination::install_signal_handler(signals, trace_directory.as_ref(), trace_writer.as_ref())?;
    let formatter = LogFormatter::new(options, scenario.charter.sizes.thieves);
    formatter.print_header(&scenario, options)?;
    let observers = Observers::default().with(trace_writer).with(SequentialLog::new(formatter));
    let outcome = protocol.simulate(&scenario, observers, signals)?;
    if let (Some(directory), Some(failure)) = (&trace_directory, &outcome.failure) {
        let script_lines = outcome.schedule.map(|schedule| format_moves(protocol, &scenario, &schedule));
        save_moves(directory, &header, failure, script_lines)?;
    }
    trace_directory.iter().try_for_each(TraceFolder::discard_old_run)?;
    options.write_summary(summary_file, &header, &outcome.summary)?;
    if outcome.failure.is_none() && scenario.charter.fault.is_some() {
        print_stderr(format_args!(
            "The fault did no harm in this schedule. Try other seeds, or `gildia check`, which tries every schedule."
        ));
    }
    Ok(outcome.failure.map_or(ExitStatus::Success, |failure| report_failure(&failure, &scenario)))
}

/// Formats `schedule` as script lines. Omits turns that are not transitions: an implicit start, or a finished thief's
/// timer.
fn format_moves(protocol: &dyn Protocol, scenario: &Scenario, schedule: &[Transition]) -> String {
    let mut stepper = protocol.create_stepper(scenario, &mut Observers::default());
    let mut lines = String::new();
    for transition in schedule {
        let line = stepper.format_transition(transition) + "\n";
        if stepper.apply_transition(transition, &mut Observers::default()).is_ok() {
            lines += &line;
        }
    }
    lines
}

/// Saves the script of a failed run in `directory`, or prints the reason why it was not saved.
fn save_moves(
    directory: &TraceFolder,
    header: &Header,
    failure: &Violation,
    script_lines: Option<String>,
) -> Result<()> {
    let path = directory.get_path().join(MOVES_FILE);
    let note = match script_lines {
        None => {
            format!(
                "no {MOVES_FILE} was written: a script has at most {THIEF_LIMIT} thieves and {TRANSITION_LIMIT} moves"
            )
        }
        Some(_) if has_unrelated_file(directory.get_path(), MOVES_FILE) => {
            format!("{} does not belong to this run, so the moves were not saved", path.display())
        }
        Some(script_lines) => {
            save_script(directory, &format_script(header, &failure.format_title(), &script_lines))?;
            let quoted_path = shlex::try_quote(&path.to_string_lossy())?.into_owned();
            format!("to step through the failure: {} play --script {quoted_path}", program::get_command_name())
        }
    };
    print_stderr(format_args!("note: {note}"));
    Ok(())
}

/// Prints `failure`, and the command that reproduces it.
pub fn report_failure(failure: &Violation, scenario: &Scenario) -> ExitStatus {
    let default_settings = list_scenario_options(&create_default_scenario());
    let required_settings = list_scenario_options(scenario)
        .into_iter()
        .filter(|setting| matches!(setting.0, "-N" | "--seed") || !default_settings.contains(setting));
    let arguments: String =
        required_settings.filter_map(|(option, value)| Some(format!(" {option} {}", value?))).collect();
    let label = if failure.rule == Rule::Blocked { "BLOCKED: no rule is broken, but" } else { "error:" };
    print_stderr(format_args!("{label} {failure}\nTo repeat it: {} sim{arguments}", program::get_command_name()));
    ExitStatus::from_failure(failure)
}
