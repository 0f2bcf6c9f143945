//! The event log: level filtering and line formatting.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use clap::{ColorChoice, ValueEnum};
use log::{Level, LevelFilter};

use super::{event_text::EventDescriber, options::RunOptions, output};
use crate::guild::{Event, EventKind, Fault, MILLISECOND, Nanos, Observer, Rank, Scenario, format_time};

const FLUSH_THRESHOLD_BYTES: usize = 4 << 10;
/// The initial capacity of a line's buffer, which avoids reallocation for most lines.
const LINE_CAPACITY_BYTES: usize = 96;

const COLORS: [AnsiColor; 6] =
    [AnsiColor::Red, AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan];

/// Formats the lines of the log.
pub struct LogFormatter {
    level: LevelFilter,
    describer: EventDescriber,
    is_colored: bool,
}

impl LogFormatter {
    /// Creates the formatter and installs the global `log` logger, so call it only once.
    pub fn new(options: &RunOptions, thief_count: u32) -> Self {
        let mut logger = env_logger::Builder::new();
        match (options.log.quiet || options.summary.writes_to_stdout(), options.log.verbose) {
            (true, _) => logger.filter_level(LevelFilter::Off),
            // A RUST_LOG directive for another crate does not override this default level.
            (_, 0) => logger.filter_level(LevelFilter::Info).parse_default_env(),
            (_, 1) => logger.filter_level(LevelFilter::Debug),
            (_, _) => logger.filter_level(LevelFilter::Trace),
        };
        logger.init();
        let level = Level::iter().filter(|&level| log::log_enabled!(level)).last();
        Self {
            level: level.map_or(LevelFilter::Off, |level| level.to_level_filter()),
            describer: EventDescriber::new(if level >= Some(Level::Info) { thief_count } else { 0 }),
            is_colored: is_colored(options.log.color),
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.level >= Level::Info
    }

    /// Prints the scenario's parameters. The fault warning is printed even with `-q`.
    pub fn print_header(&self, scenario: &Scenario, options: &RunOptions) -> io::Result<()> {
        let Scenario { charter, times, seed, .. } = scenario;
        match charter.fault.map(format_fault_warning) {
            Some(warning) if options.summary.writes_to_stdout() => output::print_stderr(format_args!("{warning}")),
            Some(warning) => output::print_stdout(warning + "\n")?,
            None => {}
        }
        if !self.is_enabled() {
            return Ok(());
        }
        let (sizes, quarantine) = (charter.sizes, format_time(times.quarantine));
        let protocol = scenario.describe_protocol();
        let failures = charter.failures.describe().map(|text| format!("Failures: {text}.\n")).unwrap_or_default();
        output::print_stdout(format!(
            "The guild: {sizes}; {protocol}, seed {seed}.\n{failures}\
             Paperwork takes {}, a robbery {}, and quarantine {quarantine}.\n\n",
            times.paperwork, times.robbery
        ))
    }

    fn format_text(&mut self, event: &Event<'_>) -> Option<String> {
        let level = match event.kind {
            EventKind::Fact(_) | EventKind::Stop | EventKind::Drop { .. } | EventKind::Defer { .. } => Level::Info,
            EventKind::Loss { .. } | EventKind::Crash => Level::Info,
            EventKind::State { .. } | EventKind::Timeout { .. } | EventKind::End => Level::Debug,
            EventKind::Send { .. } | EventKind::Receive { .. } => Level::Trace,
        };
        if level > self.level {
            return None;
        }
        let mut text = String::with_capacity(LINE_CAPACITY_BYTES);
        write!(text, "clock {:>4}  {} {}", event.clock, event.rank, self.describer.describe_event(event)).ok()?;
        if let EventKind::Receive { send_clock, .. } = event.kind {
            write!(text, ", sent at clock {send_clock}").ok()?;
        }
        Some(text)
    }

    fn append_line(&self, rank: Rank, time: Nanos, text: &str, buffer: &mut Vec<u8>) {
        let color = COLORS[rank.to_index() % COLORS.len()].bright(rank.to_index() / COLORS.len() % 2 == 1);
        let style = if self.is_colored { color.on_default() } else { Style::new() };
        let (seconds, millis) = (time / MILLISECOND / 1000, time / MILLISECOND % 1000);
        writeln!(buffer, "{style}{seconds:>4}.{millis:03}s  {text}{style:#}").expect("writing to a Vec cannot fail");
    }
}

#[cfg(feature = "mpi")]
impl crate::driver::mpi::LogOutput for LogFormatter {
    fn format_event(&mut self, event: &Event<'_>) -> Option<String> {
        self.format_text(event)
    }

    fn format_line(&self, rank: Rank, time: Nanos, text: &str, buffer: &mut Vec<u8>) {
        self.append_line(rank, time, text, buffer);
    }

    fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        output::try_print_stdout(bytes)
    }
}

/// The log of a single-process run, whose events are already totally ordered.
pub struct SequentialLog {
    formatter: LogFormatter,
    buffer: Vec<u8>,
}

impl SequentialLog {
    /// Returns `None` if `formatter` would omit every event.
    pub fn new(formatter: LogFormatter) -> Option<Self> {
        formatter.is_enabled().then(|| Self { formatter, buffer: Vec::new() })
    }
}

impl Observer for SequentialLog {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        if let Some(text) = self.formatter.format_text(event) {
            self.formatter.append_line(event.rank, event.time, &text, &mut self.buffer);
        }
        if self.buffer.len() >= FLUSH_THRESHOLD_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = output::print_stdout(&self.buffer);
        self.buffer.clear();
        result
    }
}

pub fn format_fault_warning(fault: Fault) -> String {
    let help_text = fault.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default();
    format!("FAULT {fault}: this guild is broken on purpose. {help_text}.")
}

fn is_colored(color_choice: ColorChoice) -> bool {
    match color_choice {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        // Open MPI always gives a rank a pseudoterminal, whose size is 0 if the launcher's output is redirected.
        ColorChoice::Auto if io::stdout().is_terminal() && terminal_size::terminal_size_of(io::stdout()).is_none() => {
            false
        }
        ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
    }
}
