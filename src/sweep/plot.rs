//! Groups a sweep's rows into the series of a plot.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    dimension::Parameter,
    grid::Grid,
    metrics::Metric,
    row::{Row, format_cell},
    statistics::Estimate,
};

/// The maximum number of distinct series labels in a legible plot.
pub const MAX_SERIES_COUNT: usize = 16;

/// Identifies the runs that differ only in the x parameter and the seed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Series {
    pub label: String,
    pub is_mpi_run: bool,
}

/// A series' samples, by x value and then by metric.
type Samples = IndexMap<String, IndexMap<Metric, Vec<f64>>>;

pub struct Plot<'a> {
    pub(super) grid: &'a Grid,
    pub(super) x_parameter: Parameter,
    /// One chart is drawn per metric.
    pub(super) metrics: Vec<Metric>,
    /// The distinct values of `x_parameter`, formatted as CSV cells.
    pub(super) x_values: Vec<String>,
    pub(super) series_samples: IndexMap<Series, Samples>,
    /// The number of runs that have no value for at least one of `metrics`.
    pub incomplete_run_count: usize,
}

impl<'a> Plot<'a> {
    /// Creates a plot with an empty series for each configuration in `grid`.
    pub fn new(grid: &'a Grid, x_parameter: Parameter, metrics: &[Metric]) -> Self {
        let mut plot = Self {
            grid,
            x_parameter,
            metrics: metrics.iter().copied().unique().collect(),
            x_values: grid.iter_points().map(|(_, scenario)| x_parameter.format_value(&scenario)).unique().collect(),
            series_samples: IndexMap::new(),
            incomplete_run_count: 0,
        };
        for row_index in (0..grid.count_runs()).step_by(grid.seed_count) {
            plot.series_samples.entry(plot.get_series(row_index)).or_default();
        }
        plot
    }

    /// Returns the parameter with the most distinct values in `grid`, or the first such parameter on a tie.
    pub fn select_default_x_parameter(grid: &Grid) -> Parameter {
        let dimension = grid
            .dimensions
            .iter()
            .rev()
            .max_by_key(|dimension| dimension.settings.iter().map(ToString::to_string).unique().count());
        dimension.expect("a grid has at least one dimension").parameter
    }

    pub fn count_x_values(&self) -> usize {
        self.x_values.len()
    }

    /// Counts the series. An MPI series and a simulated series with the same label count as one.
    pub fn count_series(&self) -> usize {
        self.series_samples.keys().unique_by(|series| &series.label).count()
    }

    pub fn add_row(&mut self, row_index: usize, row: &Row) {
        self.add_row_to_series(self.get_series(row_index), row);
    }

    /// Iterates over the x values of `series` that have samples of `metric`, each with its estimate.
    pub(super) fn iter_estimates(&self, series: &Series, metric: Metric) -> impl Iterator<Item = (&str, Estimate)> {
        self.series_samples[series].iter().filter_map(move |(x_value, samples_by_metric)| {
            Some((x_value.as_str(), Estimate::from_samples(samples_by_metric.get(&metric)?)?))
        })
    }

    pub(super) fn add_row_to_series(&mut self, series: Series, row: &Row) {
        let is_incomplete = self.metrics.iter().any(|metric| metric.get_value(row).is_none());
        self.incomplete_run_count += usize::from(is_incomplete);
        let x_value = format_cell(&row[self.x_parameter.get_column()]);
        let samples_by_metric = self.series_samples.entry(series).or_default().entry(x_value).or_default();
        for &metric in self.metrics.iter().chain(&[Metric::Bound]) {
            samples_by_metric.entry(metric).or_default().extend(metric.get_value(row));
        }
    }

    fn get_series(&self, row_index: usize) -> Series {
        let scenario = self.grid.build_scenario(row_index);
        let house_lock = self.grid.get_protocol(row_index).get_description().house_lock.map(|lock| lock.name);
        let mut label =
            self.grid.format_protocol_label(&scenario.protocol, &scenario.charter.assign.to_string(), house_lock);
        for (dimension, setting) in self.grid.dimensions.iter().zip(self.grid.iter_row_settings(row_index)) {
            if dimension.parameter != self.x_parameter && dimension.settings.len() > 1 {
                label += &format!(", {}={setting}", dimension.parameter.get_short_name());
            }
        }
        Series { label, is_mpi_run: false }
    }
}
