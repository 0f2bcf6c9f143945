//! Option groups that several commands share.

use std::path::PathBuf;

use crate::guild::{
    Assign, Charter, DirectoryError, DurationDistribution, Fault, InputError, Nanos, Scenario, Sizes, Slowdown,
    format_time, parse_count, parse_time,
};
use crate::summary::Summary;
use crate::trace::{Header, TraceFolder};
use clap::{Arg, ArgAction, Args, ColorChoice};
use serde_json::{Value, json};

use super::{
    files::FileRegistry,
    output::{is_stdout, print_stdout},
    output_file::OutputFile,
    program,
};

pub const TIME_SYNTAX_HELP: &str = "A TIME is a fixed duration (3s, 300ms, 0). A SPREAD is a distribution: a TIME, uniform (200ms..400ms) or exponential (exp:300ms).";

/// Passes negative values, as in `-P -1` and `--rest-time -3s`, to the option's parser for a specific error.
pub fn allow_negative_values(option: Arg) -> Arg {
    let is_time = option
        .get_value_names()
        .is_some_and(|names| names.iter().any(|name| ["TIME", "SPREAD", "TIMES", "SPREADS"].contains(&name.as_str())));
    let takes_value = option.get_action().takes_values();
    option.allow_negative_numbers(takes_value).allow_hyphen_values(is_time)
}

/// Parses a run count, which must be at least 1.
pub fn parse_run_count(text: &str) -> Result<u32, InputError> {
    Some(parse_count(text)?).filter(|&count| count > 0).ok_or(InputError("the run count is 0: use 1 or more".into()))
}

pub fn create_default_scenario() -> Scenario {
    let mut scenario = Scenario::default();
    program::list_protocols()[0].get_description().apply_to_scenario(&mut scenario);
    scenario
}

/// The guild's sizes, protocol and house assignment policy.
#[derive(Args)]
#[command(next_help_heading = "Guild")]
pub struct GuildOptions {
    /// Number of thieves [default: the number of ranks; 6 in sim; 3 in check and play]
    #[arg(short = 'Z', long, value_name = "Z", value_parser = parse_count::<u32>)]
    pub thieves: Option<u32>,

    /// Number of desks in the office; a pair occupies two
    #[arg(short = 'P', long, value_name = "P", value_parser = parse_count::<u32>, default_value_t = create_default_scenario().charter.sizes.desks)]
    desks: u32,

    /// Number of houses
    #[arg(short = 'D', long, value_name = "D", value_parser = parse_count::<u32>, default_value_t = create_default_scenario().charter.sizes.houses)]
    houses: u32,

    /// Mutual exclusion protocol
    #[arg(long, default_value_t = create_default_scenario().protocol, value_parser = program::create_protocol_parser())]
    protocol: String,

    /// The classic protocol's lock for each house [default: the first of these]
    #[arg(long, value_name = "NAME", value_parser = program::create_lock_parser())]
    pub house_lock: Option<String>,

    /// House assignment policy [default: rotate; free for relay]
    #[arg(long)]
    assign: Option<Assign>,
}

/// The options of every command that executes a protocol.
#[derive(Args)]
pub struct CommonOptions {
    /// Inject a fault into the classic protocol
    #[arg(long, value_name = "NAME", help_heading = "Guild")]
    fault: Option<Fault>,

    /// Stop after exactly N robberies in the whole guild [default: 20, unless another limit is set; 2 in check and
    /// play; in sweep, enough to reach a steady state]
    #[arg(short = 'N', long, value_name = "N", value_parser = parse_count::<u64>, help_heading = "Stopping")]
    pub robberies: Option<u64>,
}

/// The duration options of a single run. `sweep` takes lists instead.
#[derive(Args)]
pub struct TimeOptions {
    /// Duration of a pair's office visit
    #[arg(long, value_name = "SPREAD", default_value_t = create_default_scenario().times.paperwork, help_heading = "Times")]
    paperwork_time: DurationDistribution,

    /// Duration of a pair's house visit
    #[arg(long, value_name = "SPREAD", default_value_t = create_default_scenario().times.robbery, help_heading = "Times")]
    robbery_time: DurationDistribution,

    /// Duration of a thief's rest before it joins the queue
    #[arg(long, value_name = "SPREAD", default_value_t = create_default_scenario().times.rest, help_heading = "Times")]
    rest_time: DurationDistribution,

    /// Duration of a robbed house's quarantine
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = format_time(create_default_scenario().times.quarantine), help_heading = "Times")]
    quarantine_time: Nanos,
}

/// The options of a run in real or virtual time, which `check` does not accept.
#[derive(Args)]
pub struct TimedRunOptions {
    /// Multiply one thief's paperwork, robbery and rest durations by FACTOR; repeatable
    #[arg(long, value_name = "RANK:FACTOR", help_heading = "Times")]
    slow: Vec<Slowdown>,

    /// Seed of the random number generator [default: random, and printed]
    #[arg(long, help_heading = "Guild")]
    pub seed: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct TraceOptions {
    /// Write the run's trace to this directory
    #[arg(long, value_name = "DIR")]
    pub trace: Option<PathBuf>,

    /// Replace the existing run in the trace directory
    #[arg(long, requires = "trace")]
    pub force: bool,
}

#[derive(Args)]
pub struct SummaryOption {
    /// Write the summary as JSON; `-` writes it to standard output and suppresses other output
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub summary: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct LogOptions {
    /// Print the summary only
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,

    /// Also print states and queues; -vv also prints every message. Without -q and -v, RUST_LOG sets the level: off,
    /// info, debug or trace
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,

    /// Colour log lines by thief
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

/// The options of a single run, under MPI or simulated.
#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub guild: GuildOptions,
    #[command(flatten)]
    pub common: CommonOptions,
    /// Stop gracefully after this duration
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Stopping")]
    time_limit: Option<Nanos>,
    #[command(flatten)]
    times: TimeOptions,
    #[command(flatten)]
    pub timed_run: TimedRunOptions,
    #[command(flatten)]
    pub trace: TraceOptions,
    #[command(flatten)]
    pub summary: SummaryOption,
    #[command(flatten)]
    pub log: LogOptions,
}

impl GuildOptions {
    pub fn apply_to_scenario(&self, scenario: &mut Scenario) -> anyhow::Result<()> {
        let thief_count = self.thieves.unwrap_or(scenario.charter.sizes.thieves);
        scenario.charter.sizes = Sizes { thieves: thief_count, desks: self.desks, houses: self.houses };
        let description = program::select_protocol(&self.protocol, self.house_lock.as_deref())?.get_description();
        description.apply_to_scenario(scenario);
        scenario.charter.assign = self.assign.unwrap_or(description.policies[0]);
        Ok(())
    }
}

impl CommonOptions {
    pub fn apply_to_scenario(&self, scenario: &mut Scenario) {
        let charter = &mut scenario.charter;
        *charter = Charter { fault: self.fault, robberies: self.robberies.or(charter.robberies), ..*charter };
    }
}

impl TimeOptions {
    pub fn apply_to_scenario(&self, Scenario { times, .. }: &mut Scenario) {
        (times.paperwork, times.robbery, times.rest) = (self.paperwork_time, self.robbery_time, self.rest_time);
        times.quarantine = self.quarantine_time;
    }
}

impl TimedRunOptions {
    pub fn apply_to_scenario(&self, scenario: &mut Scenario) {
        // A 32-bit seed is short to type, and a spreadsheet stores it without rounding.
        scenario.seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        scenario.times.slow = self.slow.clone();
    }
}

impl TraceOptions {
    /// Creates the registry for a run of `scenario`. Fails if the trace would exceed [`Header::THIEF_LIMIT`].
    pub fn create_file_registry(&self, scenario: &Scenario) -> anyhow::Result<FileRegistry> {
        let (thief_count, thief_limit) = (scenario.charter.sizes.thieves, Header::THIEF_LIMIT);
        anyhow::ensure!(
            self.trace.is_none() || thief_count <= thief_limit,
            "--trace: a trace has at most {thief_limit} thieves, and this guild has {thief_count}: use fewer, or no --trace"
        );
        FileRegistry::new(&[], self.trace.as_deref())
    }

    pub fn open_directory(&self) -> Result<Option<TraceFolder>, DirectoryError> {
        self.trace.as_deref().map(|path| TraceFolder::open(path, self.force)).transpose()
    }
}

impl SummaryOption {
    pub fn register_output(&self, registry: &mut FileRegistry) -> anyhow::Result<Option<OutputFile>> {
        self.summary.as_deref().map(|path| registry.register_output("--summary", path)).transpose()
    }

    pub fn writes_to_stdout(&self) -> bool {
        self.summary.as_deref().is_some_and(is_stdout)
    }

    /// Writes `json` to `file`, if given, with the run id from `header`. Prints `text` unless the JSON goes to standard
    /// output.
    pub fn write_summary(
        &self,
        file: Option<OutputFile>,
        header: Option<&Header>,
        mut json: Value,
        text: &str,
    ) -> anyhow::Result<()> {
        json["run"] = json!(header.and_then(|header| header.run_id.as_ref()));
        let write_result = file.map(|file| file.write_all(|writer| writeln!(writer, "{json:#}"))).transpose();
        if !self.writes_to_stdout() {
            print_stdout(text)?;
        }
        write_result.map(drop)
    }
}

impl RunOptions {
    pub fn build_scenario(&self) -> anyhow::Result<Scenario> {
        let mut scenario = Scenario { time_limit: self.time_limit, ..create_default_scenario() };
        if self.time_limit.is_some() {
            scenario.charter.robberies = None;
        }
        self.guild.apply_to_scenario(&mut scenario)?;
        self.common.apply_to_scenario(&mut scenario);
        self.times.apply_to_scenario(&mut scenario);
        self.timed_run.apply_to_scenario(&mut scenario);
        Ok(scenario)
    }

    pub fn write_summary(&self, file: Option<OutputFile>, header: &Header, summary: &Summary) -> anyhow::Result<()> {
        let separator = if self.log.quiet { "" } else { "\n" };
        let header = self.trace.trace.is_some().then_some(header);
        self.summary.write_summary(file, header, json!(summary), &format!("{separator}Summary\n{summary}"))
    }
}

/// Lists every option that defines `scenario`, with its value.
pub fn list_scenario_options(scenario: &Scenario) -> Vec<(&'static str, Option<String>)> {
    let Scenario {
        protocol,
        house_lock: _,
        charter,
        times,
        time_limit,
        latency,
        added_latency,
        handling: handling_time,
        seed,
    } = scenario;
    let house_lock = program::get_protocol(scenario).ok().and_then(|protocol| protocol.get_description().house_lock);
    let failures = charter.failures;
    let slowdowns: Vec<String> = times.slow.iter().map(Slowdown::to_string).collect();
    vec![
        ("-Z", Some(charter.sizes.thieves.to_string())),
        ("-P", Some(charter.sizes.desks.to_string())),
        ("-D", Some(charter.sizes.houses.to_string())),
        ("-N", charter.robberies.map(|robbery_count| robbery_count.to_string())),
        ("--time-limit", time_limit.map(format_time)),
        ("--protocol", Some(protocol.to_string())),
        ("--house-lock", house_lock.map(|lock| lock.name.into())),
        ("--channels", Some(failures.channels.to_string())),
        ("--max-drops", Some(failures.max_drops.to_string())),
        ("--max-crashes", Some(failures.max_crashes.to_string())),
        ("--failure-scope", failures.is_enabled().then(|| failures.scope.to_string())),
        ("--assign", Some(charter.assign.to_string())),
        ("--fault", charter.fault.map(|fault| fault.to_string())),
        ("--paperwork-time", Some(times.paperwork.to_string())),
        ("--robbery-time", Some(times.robbery.to_string())),
        ("--rest-time", Some(times.rest.to_string())),
        ("--quarantine-time", Some(format_time(times.quarantine))),
        ("--slow", (!slowdowns.is_empty()).then(|| slowdowns.join(" --slow "))),
        ("--latency", latency.or(*added_latency).map(|latency| latency.to_string())),
        ("--handling-time", Some(format_time(*handling_time))),
        ("--seed", Some(seed.to_string())),
    ]
}
