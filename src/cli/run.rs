//! `mpirun -np Z gildia`: one thief per rank.

use std::{thread, time::Duration};

use crate::driver::{
    Observers, Signals,
    mpi::{self, Job, LogOutput},
};
use crate::guild::{Rank, Scenario};
use crate::trace::{DirectoryLockAttempt, Header, TraceFolder, TraceWriter};
use anyhow::{Result, bail};

use super::{
    Cli,
    event_log::LogFormatter,
    exit::{ExitStatus, report_error},
    launcher::{self, LaunchInfo},
    options::{RunOptions, list_scenario_options},
    output::print_stderr,
    output_file::OutputFile,
    program,
};

/// The time that a failing rank allows other ranks to flush their output, because the launcher kills the job when one
/// rank exits with an error.
const GRACE_PERIOD: Duration = Duration::from_millis(150);

/// The configuration that all ranks agreed on, and the outputs that this rank opened.
struct PreparedRun {
    options: RunOptions,
    scenario: Scenario,
    header: Header,
    summary_file: Option<OutputFile>,
    trace_directory: Option<TraceFolder>,
    trace_writer: Option<TraceWriter>,
}

pub fn run_command(parse_result: Result<Cli, clap::Error>, signals: &Signals) -> ExitStatus {
    let launch_info = LaunchInfo::from_environment();
    // A rank with invalid options still calls `MPI_Init`, because ranks with valid options would block on it.
    let must_join_job = launch_info.as_ref().is_some_and(LaunchInfo::provides_mpi);
    let parse_result = match parse_result {
        Err(error) if !(error.use_stderr() && must_join_job) => {
            return report_error_once(&error.into(), launch_info.as_ref());
        }
        parse_result => parse_result,
    };
    let job = Job::initialize(ExitStatus::InternalError.to_exit_code());
    let cli = parse_result.map_err(anyhow::Error::from).and_then(|cli| {
        launcher::check_world_size(&job, launch_info.as_ref())?;
        Ok(cli)
    });
    if let (Err(error), 1) = (&cli, job.get_rank_count()) {
        return report_error_once(error, launch_info.as_ref());
    }
    match synchronize_result(&job, cli).and_then(|cli| prepare_run(&job, cli)) {
        Ok(prepared_run) => execute_run(&job, prepared_run, signals),
        Err(exit_status) => exit_status,
    }
}

/// Prints `error` only in the launcher's first process. Used before `MPI_Init`, or under a mismatched launcher.
fn report_error_once(error: &anyhow::Error, launch_info: Option<&LaunchInfo>) -> ExitStatus {
    if launch_info.is_none_or(LaunchInfo::is_first_rank) {
        return report_error(error);
    }
    let exit_status = ExitStatus::from_error(error);
    if exit_status != ExitStatus::Success {
        thread::sleep(4 * GRACE_PERIOD);
    }
    exit_status
}

/// Collective: if `result` is an error on any rank, the lowest such rank prints it, and all ranks return the same exit
/// status.
fn synchronize_result<T>(job: &Job, result: Result<T>) -> Result<T, ExitStatus> {
    let Some(reporting_rank) = job.find_first_rank(result.is_err()) else {
        return result.map_err(|error| report_error(&error));
    };
    let exit_status = result.as_ref().err().map(ExitStatus::from_error);
    if let Some(error) = result.err().filter(|_| reporting_rank == job.get_rank()) {
        let omits_rank_context = reporting_rank == Rank(0) || error.is::<clap::Error>();
        report_error(&if omits_rank_context { error } else { error.context(format!("on rank {}", reporting_rank.0)) });
    }
    // Any other error is `--help` or `--version`.
    let failure_statuses = [ExitStatus::UsageError, ExitStatus::BROKEN_PIPE];
    Err(failure_statuses
        .into_iter()
        .find(|&failure_status| job.find_first_rank(exit_status == Some(failure_status)).is_some())
        .unwrap_or(ExitStatus::Success))
}

fn prepare_run(job: &Job, cli: Cli) -> Result<PreparedRun, ExitStatus> {
    let mut scenario = synchronize_result(job, build_scenario(job, &cli))?;
    let options = cli.run;
    let (random_seed, run_id) = job.broadcast_value(&(scenario.seed, rand::random()));
    scenario.seed = options.timed_run.seed.unwrap_or(random_seed);
    synchronize_result(job, check_options_match_across_ranks(job, &scenario, &options))?;

    let summary_file = synchronize_result(job, register_summary_file(job, &scenario, &options))?;
    let directory_lock = options.trace.trace.as_deref().map(|path| DirectoryLockAttempt::new(path, run_id));
    let directory_lock = synchronize_result(job, directory_lock.transpose().map_err(Into::into))?;
    let trace_directory = synchronize_result(
        job,
        directory_lock
            .as_ref()
            .map(|directory_lock| directory_lock.open(options.trace.force))
            .transpose()
            .map_err(Into::into),
    )?;

    // Validation is complete, so the previous results can be moved to backups.
    let header = Header::with_run_id(&scenario, run_id);
    // The summary goes first, so that an old one never stands beside the new trace.
    synchronize_result(job, summary_file.iter().try_for_each(OutputFile::create_backup))?;
    let mut trace_writer = None;
    if let Some(trace_directory) = &trace_directory {
        synchronize_result(job, trace_directory.back_up_old_run().map_err(Into::into))?;
        trace_writer = Some(synchronize_result(
            job,
            trace_directory.create_rank_writer(job.get_rank(), &header).map_err(Into::into),
        )?);
    }
    Ok(PreparedRun { options, scenario, header, summary_file, trace_directory, trace_writer })
}

/// Only rank 0 writes the summary, but every rank checks its path for collisions with the local trace directory.
fn register_summary_file(job: &Job, scenario: &Scenario, options: &RunOptions) -> Result<Option<OutputFile>> {
    let mut registry = options.trace.create_file_registry(scenario)?;
    if job.get_rank() == Rank(0) {
        return options.summary.register_output(&mut registry);
    }
    if let Some(path) = &options.summary.summary {
        registry.resolve_output_path("--summary", path)?;
    }
    Ok(None)
}

fn build_scenario(job: &Job, cli: &Cli) -> Result<Scenario> {
    let mut scenario = Scenario { latency: None, added_latency: cli.latency, ..cli.run.build_scenario()? };
    let rank_count = job.get_rank_count();
    if let Some(thief_count) = cli.run.guild.thieves.filter(|&thief_count| thief_count != rank_count) {
        bail!(
            "-Z/--thieves is {thief_count}, but {rank_count} ranks were started: omit it, or use `mpirun -np {thief_count}`"
        );
    }
    scenario.charter.sizes.thieves = rank_count;
    scenario.charter.robberies.take_if(|_| cli.forever);
    program::get_protocol(&scenario)?.get_description().validate(&scenario)?;
    Ok(scenario)
}

/// Fails if this rank's options differ from rank 0's. Only the log options and the trace directory's path may differ.
fn check_options_match_across_ranks(job: &Job, scenario: &Scenario, options: &RunOptions) -> Result<()> {
    let mut settings = list_scenario_options(scenario);
    settings.push(("--trace", options.trace.trace.as_ref().map(|_| "DIR".into())));
    settings.push(("--summary", options.summary.summary.as_ref().map(|path| path.display().to_string())));
    let format_setting =
        |(option, value)| if let Some(value) = value { format!("{option} {value}") } else { format!("no {option}") };
    let own_settings: Vec<String> = settings.into_iter().map(format_setting).collect();
    let root_settings = job.broadcast_value(&own_settings);
    match root_settings.iter().zip(&own_settings).find(|(root_setting, own_setting)| root_setting != own_setting) {
        Some((root_setting, own_setting)) => {
            bail!(
                "ranks were started with different options: {own_setting} here, but {root_setting} on rank 0; pass the same options to every rank"
            )
        }
        None => Ok(()),
    }
}

fn execute_run(job: &Job, prepared_run: PreparedRun, signals: &Signals) -> ExitStatus {
    let PreparedRun { options, scenario, header, summary_file, trace_directory, trace_writer } = prepared_run;
    let mut formatter = LogFormatter::new(&options, job.get_rank_count());
    let has_log = job.find_first_rank(formatter.is_enabled()).is_some();
    let start_run = || {
        signals.register_termination_handlers()?;
        if job.get_rank() == Rank(0) {
            formatter.print_header(&scenario, &options)?;
        }
        Ok(())
    };
    if let Err(exit_status) = signals.run_interruptible(|| synchronize_result(job, start_run())) {
        return exit_status;
    }

    let print_warning = |stall| signals.run_interruptible(|| print_stderr(format_args!("warning: {stall}")));
    let observers = Observers::default().with(trace_writer);
    let log_output = has_log.then_some(&mut formatter as &mut dyn LogOutput);
    let summary = match program::get_protocol(&scenario).expect("the scenario has been validated").run_rank(
        job,
        &scenario,
        observers,
        log_output,
        signals,
        &print_warning,
    ) {
        Ok(summary) => summary,
        Err(error) => {
            drop(trace_directory);
            abort_job(job, error, signals)
        }
    };
    let finish_run = || {
        trace_directory.iter().try_for_each(TraceFolder::discard_old_run)?;
        summary.map_or(Ok(()), |summary| options.write_summary(summary_file, &header, &summary))
    };
    signals.run_interruptible(|| synchronize_result(job, finish_run())).err().unwrap_or(ExitStatus::Success)
}

/// Terminates the job. Returning would deadlock in `MPI_Finalize`, because other ranks are blocked on this rank.
fn abort_job(job: &Job, error: mpi::Error, signals: &Signals) -> ! {
    let (exit_status, error) = match error {
        mpi::Error::Run(run_error) => {
            let error = run_error.into();
            (ExitStatus::from_error(&error), error)
        }
        mpi::Error::ProtocolBug(_) => (ExitStatus::RuleViolation, error.into()),
    };
    if let ExitStatus::Signal(_) = exit_status {
        // Every rank has probably received the signal, and the launcher is already terminating the job.
        thread::sleep(GRACE_PERIOD);
        std::process::exit(exit_status.to_exit_code().into())
    }
    // Stagger by rank, so that an error common to all ranks, such as a full disk, is printed once before the abort.
    thread::sleep(GRACE_PERIOD * job.get_rank().0.min(8));
    signals.run_interruptible(|| print_stderr(format_args!("error: {error}")));
    Job::abort(exit_status.to_exit_code())
}
