//! The grid of a sweep, and the mapping from row indexes to scenarios.

use super::dimension::{Dimension, Setting};
use crate::catalog::Protocol;
use crate::guild::{Assign, Bottleneck, Scenario, ThroughputBound};
use crate::protocol::lock::{Lock, RicartAgrawala};

pub const MAX_RUN_COUNT: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("the grid has {run_count} runs, but a sweep has at most {MAX_RUN_COUNT}: split the grid")]
pub struct GridSizeError {
    run_count: usize,
}

/// The Cartesian product of protocols, dimensions and seeds. Rows are in that order, with the seed varying fastest.
pub struct Grid {
    /// The parameters that no dimension overrides, and the first seed.
    pub base_scenario: Scenario,
    pub protocol_policies: Vec<(&'static dyn Protocol, Assign)>,
    /// Applied in order, so the thief count must precede sizes that are proportional to it.
    pub dimensions: Vec<Dimension>,
    pub seed_count: usize,
}

impl Grid {
    pub fn new(
        base_scenario: Scenario,
        protocol_policies: Vec<(&'static dyn Protocol, Assign)>,
        dimensions: Vec<Dimension>,
        seed_count: usize,
    ) -> Result<Self, GridSizeError> {
        let grid = Self { base_scenario, protocol_policies, dimensions, seed_count };
        let run_count = grid.count_runs();
        if run_count > MAX_RUN_COUNT {
            return Err(GridSizeError { run_count });
        }
        Ok(grid)
    }

    pub fn count_runs(&self) -> usize {
        let lengths = self.dimensions.iter().map(|dimension| dimension.settings.len());
        lengths.chain([self.protocol_policies.len(), self.seed_count]).fold(1, usize::saturating_mul)
    }

    pub fn get_protocol(&self, row_index: usize) -> &'static dyn Protocol {
        self.protocol_policies[row_index / self.count_rows_per_protocol()].0
    }

    pub fn build_scenario(&self, row_index: usize) -> Scenario {
        let (protocol, assign) = self.protocol_policies[row_index / self.count_rows_per_protocol()];
        let mut scenario = self.base_scenario.clone();
        protocol.get_description().apply_to_scenario(&mut scenario);
        scenario.charter.assign = assign;
        scenario.seed = scenario.seed.wrapping_add((row_index % self.seed_count) as u64);
        for setting in self.iter_row_settings(row_index) {
            setting.apply_to_scenario(&mut scenario);
        }
        if scenario.charter.robberies.is_none() && scenario.time_limit.is_none() {
            scenario.charter.robberies = Some(compute_default_robbery_count(&scenario));
        }
        scenario
    }

    /// Iterates over each grid point's first row index and scenario. The point's other rows differ only in their seeds.
    pub fn iter_points(&self) -> impl Iterator<Item = (usize, Scenario)> {
        (0..self.count_runs()).step_by(self.seed_count).map(|row_index| (row_index, self.build_scenario(row_index)))
    }

    /// Iterates over the settings of row `row_index`, one per dimension.
    pub fn iter_row_settings(&self, row_index: usize) -> impl Iterator<Item = Setting> {
        let mut rows_per_setting = self.count_rows_per_protocol();
        self.dimensions.iter().map(move |Dimension { settings, .. }| {
            rows_per_setting /= settings.len();
            settings[row_index / rows_per_setting % settings.len()]
        })
    }

    /// Formats a series' protocol and policy. It names `house_lock`, unless the grid and the series have only the original.
    pub fn format_protocol_label(&self, protocol: &str, assign: &str, house_lock: Option<&str>) -> String {
        let has_other_lock = self
            .protocol_policies
            .iter()
            .any(|(protocol, _)| protocol.get_description().get_house_lock_setting().is_some());
        match house_lock.filter(|&name| has_other_lock || name != RicartAgrawala::NAME) {
            Some(name) => format!("{name}, {assign}"),
            None => format!("{protocol}, {assign}"),
        }
    }

    fn count_rows_per_protocol(&self) -> usize {
        self.count_runs() / self.protocol_policies.len()
    }
}

/// Returns a robbery count at which warm-up and retirement change a run's metrics by at most a few percent.
fn compute_default_robbery_count(scenario: &Scenario) -> u64 {
    let sizes = scenario.charter.sizes;
    // A house's first robbery waits for no quarantine, which biases short runs if houses are the bottleneck.
    let is_house_limited =
        ThroughputBound::from_scenario(scenario).is_some_and(|bound| bound.bottlenecks.contains(&Bottleneck::Houses));
    let min_count_for_houses = if is_house_limited { 100 * u64::from(sizes.houses) } else { 0 };
    (20 * u64::from(sizes.thieves)).max(min_count_for_houses).max(1000)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::BUILT_IN;
    use crate::sweep::SizeExpression;

    #[test]
    fn seed_varies_fastest_and_proportional_size_uses_row_thief_count() {
        let thieves = vec![Setting::Thieves(4), Setting::Thieves(8)];
        let desks = vec![Setting::Desks(SizeExpression::Proportional { numerator: 1, denominator: 2 })];
        let dimensions = [thieves, desks].into_iter().filter_map(Dimension::from_settings).collect();
        let grid = Grid::new(Scenario::default(), vec![(BUILT_IN[0], Assign::Rotate)], dimensions, 2).unwrap();
        let rows: Vec<_> = (0..grid.count_runs())
            .map(|row_index| grid.build_scenario(row_index))
            .map(|scenario| (scenario.charter.sizes.thieves, scenario.charter.sizes.desks, scenario.seed))
            .collect();
        assert_eq!(rows, [(4, 2, 0), (4, 2, 1), (8, 4, 0), (8, 4, 1)]);
    }
}
