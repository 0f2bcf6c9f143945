//! `gildia view`, and the code that `export` shares with it.

use std::path::PathBuf;

use crate::guild::{Nanos, format_measured_time, format_time, parse_time};
use crate::trace::parse_run_id;
use crate::view::{Format, Timeline, TimelineError};
use anyhow::{Result, anyhow};

use super::{
    audit::{RulesOption, audit_trace, find_trace_protocol, read_trace},
    exit::ExitStatus,
};

#[derive(clap::Args)]
pub struct Options {
    /// A directory of *.jsonl files, or one such file
    trace: PathBuf,

    /// The file to write; `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Omit the events before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Nanos>,

    /// Omit the events after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Nanos>,

    #[command(flatten)]
    rules: RulesOption,
}

pub fn run_command(options: &Options) -> Result<ExitStatus> {
    write_view(options, Format::Page)
}

pub fn write_view(options: &Options, format: Format) -> Result<ExitStatus> {
    let output_file =
        options.rules.register_input_files(&options.trace)?.register_output("-o/--output", &options.output)?;
    let trace = read_trace(&options.trace, &options.rules)?;
    let audit = audit_trace(&trace)?;
    let mut timeline = Timeline::new(&audit, options.from, options.to, format).map_err(describe_timeline_error)?;
    timeline.protocol = find_trace_protocol(&trace);
    output_file.write_all(|writer| {
        format.write_timeline(&timeline, writer)?;
        match trace.header.run_id.as_ref().and_then(parse_run_id) {
            // `--force` uses this run id to identify the page of the run that it replaces.
            Some(id) if format == Format::Page => writeln!(writer, "<!-- gildia run {id} -->"),
            _ => Ok(()),
        }
    })?;
    Ok(ExitStatus::Success)
}

/// Adds the names of the options that select the time range.
fn describe_timeline_error(error: TimelineError) -> anyhow::Error {
    match error {
        TimelineError::EmptyRange { duration } => {
            anyhow!("--from and --to leave no event: the run lasts from 0 to {}", format_measured_time(duration))
        }
        TimelineError::TooManyEvents { duration, suggested_range: (start_time, end_time), .. } => {
            let (duration, [start_time, end_time]) =
                (format_measured_time(duration), [start_time, end_time].map(format_time));
            anyhow!("{error}. Choose a part of the run's {duration}, as in --from {start_time} --to {end_time}")
        }
        TimelineError::OutOfMemory { .. } => error.into(),
    }
}
