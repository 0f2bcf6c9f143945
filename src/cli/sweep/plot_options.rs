//! The options that define a sweep's plot.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;

use crate::guild::escape_control_characters;
use crate::sweep::{Grid, MAX_SERIES_COUNT, Metric, OverlayError, Parameter, Plot, Row};

#[derive(clap::Args)]
#[command(next_help_heading = "Plot")]
pub struct PlotOptions {
    /// Plot the runs to this file; with several seeds, their means and 95% confidence intervals
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,

    /// Comma-separated metrics to plot, one chart each
    #[arg(long = "show", value_name = "COLUMNS", requires = "plot", value_delimiter = ',')]
    #[arg(default_values = Metric::DEFAULTS.map(Metric::format_column), value_parser = create_metric_parser())]
    metrics: Vec<Metric>,

    /// Parameter on the x axis, such as Z or latency [default: the option with the most values]
    #[arg(long = "over", value_name = "COLUMN", requires = "plot")]
    x_parameter_name: Option<String>,

    /// Also plot these summaries of MPI runs
    #[arg(long, value_name = "FILE.json", requires = "plot", num_args = 1..)]
    pub overlay: Vec<PathBuf>,
}

impl PlotOptions {
    pub fn build_plot<'a>(&self, grid: &'a Grid) -> Result<Plot<'a>> {
        let x_parameter = match &self.x_parameter_name {
            Some(name) => find_parameter(grid, name)?,
            None => Plot::select_default_x_parameter(grid),
        };
        let mut plot = Plot::new(grid, x_parameter, &self.metrics);
        ensure!(
            plot.count_x_values() > 1,
            "--plot needs at least 2 values on the x axis: give {} several values",
            format_option_name(x_parameter)
        );
        for path in &self.overlay {
            load_overlay(&mut plot, path).with_context(|| format!("--overlay {}", path.display()))?;
        }
        let series_count = plot.count_series();
        ensure!(
            series_count <= MAX_SERIES_COUNT,
            "--plot would have {series_count} series, but the limit is {MAX_SERIES_COUNT}: \
             give fewer values to the parameters other than {}",
            x_parameter.get_short_name()
        );
        Ok(plot)
    }
}

fn create_metric_parser() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(Metric::iter_selectable().map(Metric::format_column)).map(|column| {
        let metric = Metric::iter_selectable().find(|metric| metric.format_column() == column);
        metric.expect("the parser accepts only the columns of selectable metrics")
    })
}

/// Finds the parameter of `grid` whose column, long option or short name is `name`.
fn find_parameter(grid: &Grid, name: &str) -> Result<Parameter> {
    let iter_parameters = || grid.dimensions.iter().map(|dimension| dimension.parameter);
    let column = name.replace('-', "_");
    let parameter =
        iter_parameters().find(|parameter| parameter.get_column() == column || parameter.get_short_name() == name);
    parameter.with_context(|| {
        let columns = iter_parameters().map(Parameter::get_column).join(", ");
        format!("--over {}: use one of {columns}", escape_control_characters(name))
    })
}

fn format_option_name(parameter: Parameter) -> String {
    if parameter.is_size() {
        format!("-{}", parameter.get_short_name())
    } else {
        format!("--{}", parameter.get_column().replace('_', "-"))
    }
}

fn load_overlay(plot: &mut Plot<'_>, path: &Path) -> Result<()> {
    let text = fs::read_to_string(path)?;
    let row: Row =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("the file is not a JSON summary")?;
    plot.add_overlay(&row, |column| format!("no --{column}")).map_err(|error| match error {
        OverlayError::MissingScenario => anyhow!("{error}: write one with --summary, or audit a trace again"),
        _ => error.into(),
    })
}
