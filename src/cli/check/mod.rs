//! `gildia check`.

mod counterexample_format;
mod report_format;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{
    exit::ExitStatus,
    failure_options::FailureOptions,
    options::{
        CommonOptions, GuildOptions, TIME_SYNTAX_HELP, TimeOptions, TraceOptions, allow_negative_values,
        create_default_scenario,
    },
    output::print_stdout,
    program,
    progress::ProgressReporter,
    script_file::{format_script, open_trace_directory, save_script},
    termination,
};
use crate::catalog::Protocol;
use crate::check::{CheckConfig, CheckOutcome, Counterexample, Coverage, Goal, Limits, Report};
use crate::driver::Signals;
use crate::driver::stepper::THIEF_LIMIT;
use crate::guild::{
    Assign, InputError, Nanos, Rule, Scenario, escape_control_characters, format_count, parse_count, parse_time,
};
use crate::memory::get_available_memory;
use crate::trace::{Header, MOVES_FILE, TraceFolder};

const MAX_RANDOM_HOUSE_COUNT: u32 = 64;
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
const MIB: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = format!("Times only label the counterexample's trace. {TIME_SYNTAX_HELP}"), mut_args = allow_negative_values)]
#[group(id = "check")]
pub struct Options {
    #[command(flatten)]
    guild: GuildOptions,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    times: TimeOptions,
    #[command(flatten)]
    failures: FailureOptions,

    /// Search only for a violation of this rule, or for a deadlock or a livelock
    #[arg(long, value_name = "NAME", help_heading = "Search")]
    rule: Option<Rule>,

    /// Also explore a stop request to any thief in any state
    #[arg(long, help_heading = "Search")]
    stop_anytime: bool,

    /// Let up to K of a protocol's timeouts expire although a message or another timer is pending
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = parse_count::<u32>, help_heading = "Search")]
    max_early_timeouts: u32,

    /// Disable the protocol's state-space reductions
    #[arg(long, help_heading = "Search")]
    no_reductions: bool,

    /// Stop with no verdict after this duration [default: 5m; 4s in play]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Search")]
    time_limit: Option<Nanos>,

    /// Stop with no verdict at this memory use, or at half of the free memory [default: 4096]
    #[arg(long, value_name = "MIB", value_parser = parse_count::<u64>, help_heading = "Search")]
    memory_limit: Option<u64>,

    #[command(flatten)]
    pub trace: TraceOptions,
}

/// Where a scenario was given. It decides whether an error names an option or a script's key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScenarioSource {
    Options,
    Script,
}

impl Options {
    pub fn build_scenario(&self) -> Result<Scenario> {
        let mut scenario = Scenario { latency: None, ..create_default_scenario() };
        scenario.charter.sizes.thieves = 3;
        scenario.charter.robberies = Some(2);
        self.guild.apply_to_scenario(&mut scenario)?;
        self.common.apply_to_scenario(&mut scenario);
        self.times.apply_to_scenario(&mut scenario);
        self.failures.apply_to_scenario(&mut scenario, self.guild.house_lock.is_some());
        Ok(scenario)
    }

    /// Validates `scenario` and builds its configuration. `play` may pass a script's scenario, whose errors then name
    /// the script's keys instead of options.
    pub fn build_config(&self, scenario: Scenario, source: ScenarioSource) -> Result<CheckConfig> {
        let is_from_options = source == ScenarioSource::Options;
        let description = program::get_protocol(&scenario)?.get_description();
        match description.validate(&scenario) {
            Err(error) if !is_from_options => return Err(InputError::from(error).into()),
            result => result?,
        }
        let charter = scenario.charter;
        ensure!(
            charter.sizes.thieves <= THIEF_LIMIT,
            "-Z/--thieves is {}: the checker's limit is {THIEF_LIMIT}, and a search completes up to about 5",
            charter.sizes.thieves
        );
        let (house_key, policy_setting) =
            if is_from_options { ("-D/--houses", "--assign random") } else { ("D", "assign=random") };
        ensure!(
            charter.assign != Assign::Random || charter.sizes.houses <= MAX_RANDOM_HOUSE_COUNT,
            "{house_key} is {}: the checker enumerates every draw of {policy_setting}, so use at most {MAX_RANDOM_HOUSE_COUNT}",
            charter.sizes.houses
        );
        let mut config = CheckConfig {
            can_stop_anytime: self.stop_anytime,
            max_early_timeouts: self.max_early_timeouts,
            ..CheckConfig::new(scenario)
        };
        if !self.no_reductions {
            config.reductions = description.get_sound_reductions(&charter);
        }
        Ok(config)
    }

    pub fn get_goal(&self) -> Goal {
        self.rule.map_or(Goal::Any, Goal::Rule)
    }

    pub fn compute_limits(&self, default_time_limit: Duration) -> Limits {
        // A hash table holds both its old and its new allocation while it grows.
        let memory_bytes = self.memory_limit.unwrap_or(4096).saturating_mul(MIB).min(get_available_memory() / 2);
        Limits {
            max_duration: self.time_limit.map_or(default_time_limit, Duration::from_nanos),
            max_memory_bytes: memory_bytes,
        }
    }
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    let config = options.build_config(options.build_scenario()?, ScenarioSource::Options)?;
    let protocol = program::get_protocol(&config.scenario)?;
    let goal = options.get_goal();
    let limits = options.compute_limits(DEFAULT_TIME_LIMIT);
    let trace_directory = open_trace_directory(&options.trace)?;
    termination::install_signal_handler(signals, trace_directory.as_ref(), None)?;

    print_stdout(report_format::format_header(&config))?;
    let report = run_search(protocol, &config, goal, limits, signals)?;
    let exit_status = match &report.outcome {
        CheckOutcome::Failure(counterexample) => {
            report_counterexample(protocol, &config.scenario, counterexample, trace_directory.as_ref())?;
            return Ok(ExitStatus::from_failure(&counterexample.failure));
        }
        CheckOutcome::Blocked(counterexample, limit) => {
            report_counterexample(protocol, &config.scenario, counterexample, trace_directory.as_ref())?;
            let Some(limit) = *limit else {
                print_stdout(format!(
                    "The five rules hold in every schedule.\n{}",
                    report_format::format_timeout_note(&config, &report)
                ))?;
                return Ok(ExitStatus::Blocked);
            };
            print_stdout(format!(
                "Whether a rule can break too is unknown. {}",
                report_format::format_inconclusive_report(limit, limits)
            ))?;
            return Ok(ExitStatus::Inconclusive);
        }
        CheckOutcome::Pass => {
            trace_directory.iter().try_for_each(TraceFolder::discard_old_run)?;
            print_stdout(report_format::format_pass_report(&config, goal, &report.situations))?;
            print_stdout(report_format::format_timeout_note(&config, &report))?;
            ExitStatus::Success
        }
        CheckOutcome::Inconclusive(limit) => {
            print_stdout(report_format::format_inconclusive_report(*limit, limits))?;
            ExitStatus::Inconclusive
        }
    };
    if trace_directory.is_some() {
        print_stdout("There is no counterexample, so no trace was written.\n")?;
    }
    Ok(exit_status)
}

fn run_search(
    protocol: &dyn Protocol,
    config: &CheckConfig,
    goal: Goal,
    limits: Limits,
    signals: &Signals,
) -> Result<Report> {
    let started_at = Instant::now();
    let mut progress = ProgressReporter::new();
    let mut show_progress = |coverage: Coverage| progress.show_message(format!("{} states", coverage.state_count));
    let report = protocol.check_model(config, goal, limits, signals, &mut show_progress);
    drop(progress);
    signals.check_termination()?;
    let Coverage { state_count, max_depth: depth } = report.coverage;
    let elapsed_seconds = started_at.elapsed().as_secs_f64();
    print_stdout(format!("Explored {state_count} states, to a depth of {depth}, in {elapsed_seconds:.1} s.\n\n"))?;
    Ok(report)
}

/// Prints `counterexample`, and saves its trace and script in `directory`, if given.
fn report_counterexample(
    protocol: &dyn Protocol,
    scenario: &Scenario,
    counterexample: &Counterexample,
    directory: Option<&TraceFolder>,
) -> Result<()> {
    let header = Header::repeatable(scenario);
    let trace_writer = directory.map(|directory| directory.recreate_writer(&header)).transpose()?;
    let formatted = counterexample_format::format_counterexample(protocol, scenario, counterexample, trace_writer)?;
    let step_count_text = format_count(counterexample.transitions.len() as u64, "step", "steps");
    let label = if counterexample.failure.rule == Rule::Blocked { "BLOCKED" } else { "FAIL" };
    let mut text =
        format!("A counterexample, in {step_count_text}:\n{}\n{label}: {}\n", formatted.log, counterexample.failure);

    if let Some(directory) = directory {
        save_script(directory, &format_script(&header, &counterexample.failure.format_title(), &formatted.script))?;
        directory.discard_old_run()?;
        let path = escape_control_characters(&directory.get_path().to_string_lossy());
        text += &format!("Its trace is in {path}, with its {MOVES_FILE}.\n");
    }
    Ok(print_stdout(text)?)
}
