//! The command-line interface. No other module prints.

mod audit;
mod check;
mod error_text;
mod event_log;
mod event_text;
mod exit;
mod export;
mod failure_options;
mod files;
mod grade;
mod judge;
#[cfg(feature = "mpi")]
mod launcher;
mod options;
mod output;
mod output_file;
mod panic_hook;
mod play;
mod program;
mod progress;
mod resolved_path;
#[cfg(feature = "mpi")]
mod run;
mod script_file;
mod serve;
mod sim;
mod sweep;
mod termination;
mod view;
mod watch;

use std::{env, ffi::OsString, panic, process::ExitCode};

use crate::catalog;
use crate::driver::Signals;
use crate::guild::{DurationDistribution, escape_control_characters};
use crate::protocol::{Thief, classic::ClassicWith, lock::Lock};
use clap::{CommandFactory, Parser, Subcommand};

use self::{exit::ExitStatus, options::RunOptions};

/// The Thieves' Guild: Z thieves pair up, queue for an office with P desks and rob D houses, with no central
/// coordinator.
#[derive(Parser)]
#[command(name = program::get_name(), version = format_version(), args_conflicts_with_subcommands = true, args_override_self = true)]
#[command(override_usage = format!("mpirun -np Z {0} [OPTIONS]\n       {0} <COMMAND>", program::get_name()), after_help = options::TIME_SYNTAX_HELP)]
#[command(mut_args = options::allow_negative_values)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    run: RunOptions,

    /// Run until a rank receives SIGUSR1
    #[arg(long, conflicts_with_all = ["robberies", "time_limit"], help_heading = "Stopping")]
    forever: bool,

    /// Add this delay to each message, to make it visible in flight; channels stay FIFO
    #[arg(long, value_name = "SPREAD", help_heading = "Times")]
    latency: Option<DurationDistribution>,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a run deterministically, in one process and in virtual time
    Sim(sim::Options),
    /// Run `sim` over a grid of sizes, on all cores
    Sweep(sweep::Options),
    /// Verify a recorded run against the five rules
    Audit(audit::Options),
    /// Find race conditions in any unmodified MPI program
    Judge(judge::Options),
    /// Build and judge each submission of a class, and write a table of grades
    Grade(grade::Options),
    /// Explore every schedule of a small guild
    Check(check::Options),
    /// Schedule a small guild interactively in a browser, one message delivery at a time
    Play(play::Options),
    /// Follow a run in a browser while it is being recorded
    Watch(watch::Options),
    /// Write an HTML page that replays a recorded run
    View(view::Options),
    /// Write a recorded run for Perfetto or ShiViz
    Export(export::Options),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command line with `T` as the default protocol. The built-in protocols remain available for comparison.
pub fn main_with<T: Thief>() -> ExitCode {
    program::register_custom_protocols(vec![catalog::create_protocol::<T>()]);
    main()
}

/// A house lock for [`main_with_locks`].
pub struct RegisteredLock(&'static dyn catalog::Protocol);

/// Compiles the `classic` protocol with the house lock `L`.
pub fn register_lock<L: Lock>() -> RegisteredLock {
    RegisteredLock(catalog::create_protocol::<ClassicWith<L>>())
}

/// Runs the command line with `locks` as further values of `--house-lock`. The first is the default.
pub fn main_with_locks(locks: &[RegisteredLock]) -> ExitCode {
    program::register_custom_protocols(locks.iter().map(|lock| lock.0).collect());
    main()
}

/// The `gildia` command.
pub fn main() -> ExitCode {
    // Register this handler first: a batch system may send SIGUSR1 at any time, and its default action terminates.
    let signals = Signals::default();
    if let Err(error) = signals.register_stop_handler() {
        return exit::report_error(&error.into()).into();
    }
    panic_hook::install_hook();
    panic::catch_unwind(|| dispatch_command(&signals)).unwrap_or(ExitStatus::InternalError).into()
}

fn parse_arguments() -> Result<Cli, clap::Error> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let mut result = Cli::try_parse_from(&arguments);
    // clap parses mpirun's `-np` as `-n p`. If the arguments parse unchanged, any `-np` belongs to the judged program.
    if result.is_err()
        && arguments.get(1).is_some_and(|command| command == "judge" || command == "grade")
        && let Some(option) = arguments.iter_mut().take_while(|token| *token != "--").find(|token| *token == "-np")
    {
        *option = "--np".into();
        result = Cli::try_parse_from(&arguments);
    }
    result.map_err(|error| {
        // clap echoes the rejected argument, so parse again with control characters escaped.
        let escaped_arguments = arguments.iter().map(|argument| escape_control_characters(&argument.to_string_lossy()));
        Cli::try_parse_from(escaped_arguments).err().unwrap_or(error)
    })
}

fn dispatch_command(signals: &Signals) -> ExitStatus {
    let parse_result = parse_arguments();
    #[cfg(feature = "mpi")]
    if launcher::is_mpi_run(&parse_result) {
        return run::run_command(parse_result, signals);
    }
    let result = match parse_result.map(|cli| cli.command) {
        Err(error) => return exit::report_error(&error.into()),
        Ok(None) => Err(anyhow::anyhow!(
            "this {0} was built without MPI: use `{0} sim`, or install it with default features",
            program::get_name()
        )),
        Ok(Some(Command::Sim(options))) => sim::run_command(&options, signals),
        Ok(Some(Command::Sweep(options))) => sweep::run_command(&options, signals),
        Ok(Some(Command::Audit(options))) => audit::run_command(&options),
        Ok(Some(Command::Judge(options))) => judge::run_command(&options, signals),
        Ok(Some(Command::Grade(options))) => grade::run_command(&options, signals),
        Ok(Some(Command::Check(options))) => check::run_command(&options, signals),
        Ok(Some(Command::Play(options))) => play::run_command(&options, signals),
        Ok(Some(Command::Watch(options))) => watch::run_command(&options, signals),
        Ok(Some(Command::View(options))) => view::run_command(&options),
        Ok(Some(Command::Export(options))) => export::run_command(&options),
        Ok(Some(Command::Completions { shell })) => print_completions(shell),
    };
    result.unwrap_or_else(|error| exit::report_error(&error))
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitStatus> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), program::get_name(), &mut script);
    output::print_stdout(script)?;
    Ok(ExitStatus::Success)
}

fn format_version() -> String {
    #[cfg(feature = "mpi")]
    let library = crate::driver::mpi::Job::get_library_version();
    #[cfg(not(feature = "mpi"))]
    let library = "without MPI";
    format!("{} ({library})", env!("CARGO_PKG_VERSION"))
}
