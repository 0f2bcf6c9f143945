//! Schedules a sweep's runs on all cores, shortest job first, within a memory budget.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
};

use rayon::{ThreadPoolBuildError, prelude::*};

use super::{
    grid::Grid,
    row::{Row, build_row, format_cell, format_csv_line},
};
use crate::driver::{Observers, RunError, Signals, sim};
use crate::guild::Violation;
use crate::memory::get_worker_thread_count;

/// The message count of a run of about one second. Shorter runs are scheduled in row order.
const SHORT_RUN_MESSAGE_COUNT: u64 = 20_000_000;

/// A run's result. Workers format the CSV line, because formatting takes as long as a small run.
pub struct FinishedRun {
    pub row: Row,
    pub csv_line: Vec<u8>,
    pub failure: Option<Violation>,
}

/// A run's row index and result.
type IndexedResult = (usize, Result<FinishedRun, RunError>);

/// Starts the runs on detached threads, and returns a channel of their results in completion order.
pub fn start_workers(grid: Arc<Grid>, memory_bytes: u64) -> Result<Receiver<IndexedResult>, ThreadPoolBuildError> {
    let mut points: Vec<GridPointCost> =
        (0..grid.count_runs()).step_by(grid.seed_count).map(|row_index| GridPointCost::new(&grid, row_index)).collect();
    points.sort_by_key(|point| point.message_count.max(SHORT_RUN_MESSAGE_COUNT));

    // Runs that need more than one core's share of `memory_bytes` go in a second stage, with fewer threads.
    let core_count = get_worker_thread_count() as u64;
    let (small_points, large_points): (Vec<GridPointCost>, Vec<GridPointCost>) =
        points.into_iter().partition(|point| point.memory_bytes <= memory_bytes / core_count);
    let mut stages = Vec::new();
    for points in [small_points, large_points] {
        let Some(max_bytes) = points.iter().map(|point| point.memory_bytes).max() else { continue };
        let thread_count = (memory_bytes / max_bytes).clamp(1, core_count) as usize;
        stages.push((points, rayon::ThreadPoolBuilder::new().num_threads(thread_count).build()?));
    }

    let (sender, receiver) = mpsc::sync_channel(256);
    thread::spawn(move || {
        for (points, pool) in stages {
            let row_indices =
                points.iter().flat_map(|point| point.first_row_index..point.first_row_index + grid.seed_count);
            // `par_bridge` dispatches the runs in iterator order.
            pool.install(|| {
                row_indices
                    .par_bridge()
                    .try_for_each(|row_index| sender.send((row_index, simulate_run(&grid, row_index))).ok())
            });
        }
    });
    Ok(receiver)
}

/// The estimated cost of each run at one point of the grid.
struct GridPointCost {
    first_row_index: usize,
    message_count: u64,
    memory_bytes: u64,
}

impl GridPointCost {
    fn new(grid: &Grid, first_row_index: usize) -> Self {
        let scenario = grid.build_scenario(first_row_index);
        let description = grid.get_protocol(first_row_index).get_description();
        Self {
            first_row_index,
            message_count: sim::estimate_message_count(&scenario, &description),
            memory_bytes: sim::estimate_memory_bytes(&scenario, &description),
        }
    }
}

fn simulate_run(grid: &Grid, row_index: usize) -> Result<FinishedRun, RunError> {
    let scenario = grid.build_scenario(row_index);
    let outcome = grid.get_protocol(row_index).simulate(&scenario, Observers::default(), &Signals::default())?;
    let row = build_row(&outcome);
    Ok(FinishedRun { csv_line: format_csv_line(row.values().map(format_cell)), row, failure: outcome.failure })
}
