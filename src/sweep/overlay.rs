//! Adds the summaries of MPI runs to a plot of simulated runs.

use super::{
    dimension::{Dimension, Parameter, Setting},
    plot::{Plot, Series},
    row::{Row, format_cell},
};
use crate::guild::{Scenario, escape_control_characters};
use crate::summary::RunParameters;

/// A summary cannot be added to the plot.
#[derive(Debug, thiserror::Error)]
pub enum OverlayError {
    #[error("the summary has no scenario")]
    MissingScenario,
    #[error("the run was simulated: give the summary of an MPI run")]
    SimulatedRun,
    #[error("{} is {value:?}, which is not a value on the x axis", .parameter.get_column())]
    UnknownXValue { parameter: Parameter, value: String },
}

impl Plot<'_> {
    /// Adds the MPI run whose summary is `row`. It gets the label of the matching simulated series, extended by every
    /// parameter that differs. `format_unset_column` labels a column that the sweep sets and the MPI run does not.
    pub fn add_overlay(&mut self, row: &Row, format_unset_column: impl Fn(&str) -> String) -> Result<(), OverlayError> {
        let has_scenario = !get_parameter_cell(row, Parameter::PaperworkTime).is_empty();
        let thief_count = get_parameter_cell(row, Parameter::Thieves).parse().ok().filter(|_| has_scenario);
        let thief_count = thief_count.ok_or(OverlayError::MissingScenario)?;
        if !get_parameter_cell(row, Parameter::HandlingTime).is_empty() {
            return Err(OverlayError::SimulatedRun);
        }
        let x_value = get_parameter_cell(row, self.x_parameter);
        if !self.x_values.contains(&x_value) {
            if x_value.parse::<u32>().is_err() {
                return Err(OverlayError::UnknownXValue { parameter: self.x_parameter, value: x_value });
            }
            self.x_values.push(x_value);
        }
        let label = self.format_overlay_label(row, thief_count, format_unset_column);
        self.add_row_to_series(Series { label, is_mpi_run: true }, row);
        Ok(())
    }

    fn format_overlay_label(
        &self,
        row: &Row,
        thief_count: u32,
        format_unset_column: impl Fn(&str) -> String,
    ) -> String {
        let house_lock = row.get("house_lock").and_then(|name| name.as_str());
        let mut parts =
            vec![self.grid.format_protocol_label(&get_cell(row, "protocol"), &get_cell(row, "assign"), house_lock)];
        for dimension in &self.grid.dimensions {
            let value = get_parameter_cell(row, dimension.parameter);
            if dimension.parameter == self.x_parameter || !is_comparable(dimension.parameter, &value) {
                continue;
            }
            let name = dimension.parameter.get_short_name();
            match find_matching_setting(dimension, &value, thief_count) {
                Some(_) if dimension.settings.len() == 1 => {}
                Some(setting) => parts.push(format!("{name}={setting}")),
                None => parts.push(format!("{name}={value}")),
            }
        }
        for (column, sweep_value) in list_constant_columns(&self.grid.base_scenario) {
            match get_cell(row, column) {
                value if value == sweep_value => {}
                value if value.is_empty() => parts.push(format_unset_column(column)),
                value => parts.push(format!("{column}={value}")),
            }
        }
        escape_control_characters(&parts.join(", "))
    }
}

fn get_cell(row: &Row, column: &str) -> String {
    row.get(column).map(format_cell).unwrap_or_default()
}

fn get_parameter_cell(row: &Row, parameter: Parameter) -> String {
    get_cell(row, parameter.get_column())
}

/// Whether an MPI run's `value` of `parameter` selects its series.
fn is_comparable(parameter: Parameter, value: &str) -> bool {
    match parameter {
        // Only simulated runs have a handling time, and the time limit does not affect the steady state.
        Parameter::HandlingTime | Parameter::TimeLimit => false,
        Parameter::Latency | Parameter::Channels => !value.is_empty(),
        _ => true,
    }
}

/// Finds the setting of `dimension` that evaluates to `value` in a guild of `thief_count` thieves.
fn find_matching_setting(dimension: &Dimension, value: &str, thief_count: u32) -> Option<Setting> {
    dimension.settings.iter().copied().find(|setting| {
        let mut scenario = Scenario::default();
        scenario.charter.sizes.thieves = thief_count;
        setting.apply_to_scenario(&mut scenario);
        dimension.parameter.format_value(&scenario) == value
    })
}

/// Lists the columns that a grid never varies, with their cells for `scenario`.
fn list_constant_columns(scenario: &Scenario) -> [(&'static str, String); 2] {
    let slowdowns = RunParameters::from_scenario(scenario).slow;
    let fault = scenario.charter.fault.map(|fault| fault.to_string());
    [("slow", slowdowns.unwrap_or_default()), ("fault", fault.unwrap_or_default())]
}
