//! `gildia judge`.

mod output_directory;
mod report;
mod rule_results;
mod session;
mod totals;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Result, ensure};

pub use self::rule_results::list_judged_rules;
pub use self::totals::{RuleResult, RuleVerdict};
use self::{output_directory::OutputDirectory, session::Session};
use super::{
    exit::ExitStatus,
    files::FileRegistry,
    options::{SummaryOption, allow_negative_values, parse_run_count},
    output_file::OutputFile,
};
use crate::driver::Signals;
use crate::guild::{Nanos, parse_time};
use crate::judge::{Judge, Program, ScheduleFile, Verdict};
use crate::memory::{get_available_memory, get_worker_thread_count};
use crate::rules_file::Rules;

const MAX_JOBS: u32 = 256;
/// A run may use this much memory, or its share of half the available memory if that is less.
const MAX_RUN_MEMORY_BYTES: u64 = 4 << 30;

#[derive(clap::Args)]
#[command(mut_args = allow_negative_values)]
#[command(
    after_help = "The program runs with your rights: judge is no sandbox. docs/rules.md explains the rules file."
)]
pub struct Options {
    /// Number of ranks; -np is an alias
    #[arg(short = 'n', long = "np", value_name = "RANKS")]
    rank_count: u32,

    /// Rules file with line patterns and constraints [default: detect only hangs and crashes]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    /// Take the [[line]] and [tags] tables from this file, and only the limits from --rules
    #[arg(long, value_name = "FILE", requires = "rules")]
    lines: Option<PathBuf>,

    /// Continue after a failure, to give each rule its own verdict
    #[arg(long, conflicts_with = "replay")]
    all_rules: bool,

    /// Maximum number of runs; stops at the first failure
    #[arg(long, value_name = "K", default_value_t = 200, value_parser = parse_run_count)]
    runs: u32,

    /// The seed of the first run, incremented for each run [default: random, and printed]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,

    /// Number of parallel runs; the result does not depend on it [default: the number of cores]
    #[arg(short, long, value_name = "J", value_parser = parse_job_count())]
    jobs: Option<u32>,

    #[command(flatten)]
    limits: RunLimits,

    /// Run with no adversary
    #[arg(long)]
    calm: bool,

    /// Save only the reported run, and stop if the parent process ends
    #[arg(long, hide = true)]
    for_grade: bool,

    /// Run the schedule.json of an earlier failure, instead of searching
    #[arg(long, value_name = "FILE", help_heading = "Replay")]
    replay: Option<PathBuf>,

    /// Run this rank of the replay under gdb
    #[arg(long, value_name = "RANK", requires = "replay", help_heading = "Replay")]
    debug: Option<u32>,

    /// Output directory for the runs' traces, output and page [default: a new directory]
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Replace the existing runs in the output directory
    #[arg(long, requires = "output", help_heading = "Output")]
    force: bool,

    #[command(flatten)]
    summary: SummaryOption,

    /// The program and its arguments; for more programs, add `: -n RANKS PROGRAM`
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

/// The options that `grade` passes on.
#[derive(clap::Args)]
pub struct RunLimits {
    /// Stop the adversary after this duration on the virtual clock; a short fair phase follows
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10m")]
    time_limit: Nanos,

    /// Give up, with no verdict, if one run takes this long in real time
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "1m")]
    real_time_limit: Nanos,

    /// Treat a warning of unsafe MPI as a failure
    #[arg(long)]
    strict: bool,
}

impl RunLimits {
    pub fn validate(&self) -> Result<()> {
        ensure!(self.time_limit > 0, "--time-limit is 0: use a positive duration");
        ensure!(self.real_time_limit > 0, "--real-time-limit is 0: use a positive duration");
        Ok(())
    }

    pub fn to_arguments(&self) -> Vec<String> {
        let limits =
            [format!("--time-limit={}ns", self.time_limit), format!("--real-time-limit={}ns", self.real_time_limit)];
        limits.into_iter().chain(self.strict.then(|| "--strict".into())).collect()
    }
}

pub fn parse_job_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(MAX_JOBS))
}

impl Options {
    fn get_job_count(&self) -> u32 {
        self.jobs.unwrap_or(get_worker_thread_count() as u32).min(MAX_JOBS)
    }

    fn read_schedule(&self, rank_count: u32) -> Result<Option<ScheduleFile>> {
        let Some(schedule) = self.replay.as_deref().map(ScheduleFile::from_path).transpose()? else { return Ok(None) };
        ensure!(
            schedule.ranks == rank_count,
            "the schedule has {} ranks, but the command has {rank_count}",
            schedule.ranks
        );
        if let Some(rank) = self.debug {
            ensure!(rank < rank_count, "--debug is {rank}, but the ranks are 0 to {}", rank_count - 1);
            ensure!(which::which("gdb").is_ok(), "--debug needs gdb, which is not installed");
        }
        Ok(Some(schedule))
    }
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    options.limits.validate()?;
    #[cfg(target_os = "linux")]
    if options.for_grade {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
    }
    let mut input_paths: Vec<PathBuf> =
        options.program.iter().map(PathBuf::from).filter(|argument_path| argument_path.is_file()).collect();
    input_paths.extend(options.rules.iter().chain(&options.lines).chain(&options.replay).cloned());
    let mut registry =
        FileRegistry::new(&input_paths.iter().map(PathBuf::as_path).collect::<Vec<_>>(), options.output.as_deref())?;
    let mut summary_file = options.summary.register_output(&mut registry)?;
    let mut rules = options.rules.as_deref().map(Rules::from_path).transpose()?.unwrap_or_default();
    options.lines.iter().try_for_each(|path| rules.replace_lines(path))?;
    let program = Program::new(options.rank_count, &options.program)?;
    rules.check_rank_count(program.get_rank_count())?;
    let schedule = options.read_schedule(program.get_rank_count())?;
    let requested_directory =
        options.output.as_deref().map(|path| OutputDirectory::open(path, options.force)).transpose()?;

    // Any later error is caused by the judged program, and must not leave a stale verdict in the summary file.
    summary_file.iter().try_for_each(OutputFile::create_backup)?;
    // No single run has to reach a `min_peak`.
    let run_rules = rules.filter_min_peaks(|_| false);
    let judge = Judge {
        program: &program,
        rules: &run_rules,
        failed_rules: None,
        is_strict: options.limits.strict,
        real_time_limit: options.limits.real_time_limit,
        memory_limit: (get_available_memory() / 2 / u64::from(options.get_job_count())).min(MAX_RUN_MEMORY_BYTES),
    };
    let result = judge_program(
        Session::new(options, &rules, judge, requested_directory, signals),
        schedule,
        options,
        &mut summary_file,
    );
    // An interrupted judge writes no verdict, even if the signal first caused another error.
    if result.is_err() {
        signals.check_termination()?;
    }
    if let (Err(error), Some(file)) = (&result, summary_file) {
        file.write_error_verdict("unrunnable", error);
    }
    result
}

fn judge_program(
    session: Session<'_>,
    schedule: Option<ScheduleFile>,
    options: &Options,
    summary_file: &mut Option<OutputFile>,
) -> Result<ExitStatus> {
    let report = match schedule {
        Some(schedule) => session.replay_schedule(&schedule)?,
        None => session.search_for_failure()?,
    };
    options.summary.write_summary(summary_file.take(), None, report.to_json(), &report.to_text())?;
    Ok(match report.verdict {
        Verdict::Pass => ExitStatus::Success,
        Verdict::Inconclusive => ExitStatus::Inconclusive,
        Verdict::Broken | Verdict::Stuck | Verdict::Crashed => ExitStatus::RuleViolation,
    })
}
