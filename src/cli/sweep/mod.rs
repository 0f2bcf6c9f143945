//! `gildia sweep`.

mod grid_options;
mod lists;
mod plot_options;
mod table;

use std::{
    panic,
    path::PathBuf,
    sync::{Arc, mpsc::RecvTimeoutError},
    time::Duration,
};

use anyhow::{Context, Result};

use self::{
    grid_options::{GridOptions, format_grid_summary},
    plot_options::PlotOptions,
    table::CsvTable,
};
use super::{
    exit::ExitStatus,
    files::FileRegistry,
    options::{CommonOptions, TIME_SYNTAX_HELP, TimedRunOptions, allow_negative_values, create_default_scenario},
    output::print_stderr,
    output_file::OutputFile,
    program,
    progress::ProgressReporter,
    sim::report_failure,
};
use crate::driver::{Signals, sim};
use crate::guild::{Rule, Scenario, Violation, format_count};
use crate::memory::get_available_memory;
use crate::sweep::{FinishedRun, Grid, Plot, render_svg, start_workers};

/// The interval between checks for a stop request while waiting for a result.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = TIME_SYNTAX_HELP, mut_args = allow_negative_values)]
pub struct Options {
    #[command(flatten)]
    grid: GridOptions,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    timed_run: TimedRunOptions,

    /// Write one CSV row per run to this file; `-` for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", help_heading = "Output")]
    output: PathBuf,

    #[command(flatten)]
    plot: PlotOptions,
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    let mut base_scenario = create_default_scenario();
    base_scenario.charter.robberies = None;
    options.common.apply_to_scenario(&mut base_scenario);
    options.timed_run.apply_to_scenario(&mut base_scenario);
    let first_seed = base_scenario.seed;
    let grid = Arc::new(options.grid.build_grid(base_scenario)?);
    let memory_bytes = get_available_memory();
    for (_, scenario) in grid.iter_points() {
        let description = program::get_protocol(&scenario)?.get_description();
        let describe_point = || describe_grid_point(&scenario);
        description.validate(&scenario).with_context(describe_point)?;
        sim::check_feasibility(&scenario, &description, memory_bytes).with_context(describe_point)?;
    }
    let mut registry = FileRegistry::new(&options.plot.overlay.iter().map(PathBuf::as_path).collect::<Vec<_>>(), None)?;
    let table = CsvTable::new(registry.register_output("-o/--output", &options.output)?, grid.count_runs());
    let plot_file = options.plot.plot.as_deref().map(|path| registry.register_output("--plot", path)).transpose()?;
    let plot = plot_file.is_some().then(|| options.plot.build_plot(&grid)).transpose()?;

    print_stderr(format_args!("Sweeping {}", format_grid_summary(&grid)));
    let mut sweep =
        Sweep { table, plot: plot_file.zip(plot), finished_run_count: 0, failure_count: 0, first_failure: None };
    let result = sweep.collect_results(&grid, memory_bytes, signals);
    sweep.back_up_plot_before_first_row()?;
    let Sweep { table, plot, finished_run_count, failure_count, first_failure } = sweep;
    let table_result = table.finish(result.is_ok());
    result.and(table_result)?;
    if finished_run_count == 0 {
        print_stderr(format_args!("SIGUSR1 stopped the sweep before its first row, so no file was written"));
        return Ok(ExitStatus::Inconclusive);
    }
    plot.map(write_plot).transpose()?;
    if finished_run_count < grid.count_runs() {
        print_stderr(format_args!(
            "SIGUSR1 stopped the sweep after {finished_run_count} of its {} runs",
            grid.count_runs()
        ));
    }
    let pass_count = finished_run_count - failure_count;
    print_stderr(format_args!("{pass_count} of {finished_run_count} runs passed, with seeds from {first_seed}"));
    Ok(first_failure
        .map_or(ExitStatus::Success, |(row_index, failure)| report_failure(&failure, &grid.build_scenario(row_index))))
}

/// The state of a running sweep.
struct Sweep<'a> {
    table: CsvTable,
    plot: Option<(OutputFile, Plot<'a>)>,
    finished_run_count: usize,
    failure_count: usize,
    /// The failure with the lowest row index. A blocked run counts only if no other fails.
    first_failure: Option<(usize, Violation)>,
}

impl Sweep<'_> {
    /// Collects results in completion order, until every run has finished or a stop is requested.
    fn collect_results(&mut self, grid: &Arc<Grid>, memory_bytes: u64, signals: &Signals) -> Result<()> {
        let results = start_workers(grid.clone(), memory_bytes)?;
        let mut progress = ProgressReporter::new();
        while self.finished_run_count < grid.count_runs() && !signals.is_stop_requested() {
            match results.recv_timeout(POLL_INTERVAL) {
                Ok((row_index, result)) => self
                    .add_run(row_index, result.with_context(|| describe_grid_point(&grid.build_scenario(row_index)))?),
                Err(RecvTimeoutError::Timeout) => {}
                // A worker has panicked outside a turn, and the panic hook has reported it.
                Err(RecvTimeoutError::Disconnected) => panic::resume_unwind(Box::new(())),
            }
            progress.show_message(format!("{} of {} runs", self.finished_run_count, grid.count_runs()));
            if self.table.has_writable_row() {
                self.back_up_plot_before_first_row()?;
                progress.suspend(|| self.table.write_writable_rows())?;
            }
        }
        Ok(())
    }

    /// Backs up the old plot when the first row is about to replace the old CSV, so that the two files stay consistent.
    fn back_up_plot_before_first_row(&self) -> Result<()> {
        match &self.plot {
            Some((file, _)) if self.finished_run_count > 0 && self.table.is_empty() => file.create_backup(),
            _ => Ok(()),
        }
    }

    fn add_run(&mut self, row_index: usize, FinishedRun { row, csv_line, failure }: FinishedRun) {
        self.table.add_row(row_index, &row, csv_line);
        self.plot.iter_mut().for_each(|(_, plot)| plot.add_row(row_index, &row));
        self.finished_run_count += 1;
        self.failure_count += usize::from(failure.is_some());
        let failures = self.first_failure.take().into_iter().chain(failure.map(|failure| (row_index, failure)));
        self.first_failure = failures.min_by_key(|(row_index, failure)| (failure.rule == Rule::Blocked, *row_index));
    }
}

fn write_plot((file, plot): (OutputFile, Plot<'_>)) -> Result<()> {
    let svg = render_svg(&plot)?;
    file.write_all(|writer| writer.write_all(svg.as_bytes()))?;
    if plot.incomplete_run_count > 0 {
        let run_count_text = format_count(plot.incomplete_run_count as u64, "run", "runs");
        print_stderr(format_args!(
            "warning: the plot leaves out {run_count_text} with no value for a plotted metric. \
             A steady state needs four robberies per thief"
        ));
    }
    Ok(())
}

fn describe_grid_point(scenario: &Scenario) -> String {
    format!("at the grid point with {}", scenario.charter.sizes)
}
