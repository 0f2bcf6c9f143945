//! The options that define a sweep's grid.

use std::iter;

use anyhow::{Result, bail};

use super::lists::ValueList;
use crate::catalog::Protocol;
use crate::cli::{
    failure_options::ScopeOption,
    options::{create_default_scenario, parse_run_count},
    program,
};
use crate::guild::{Assign, ChannelOrder, DurationDistribution, Nanos, Scenario, format_count, format_time};
use crate::sweep::{Dimension, Grid, Setting, SizeExpression};

#[derive(clap::Args)]
#[command(next_help_heading = "Grid")]
pub struct GridOptions {
    /// Thief counts: numbers and inclusive ranges, as in 4,8,16 or 2..10. Repeating an option extends its list
    #[arg(short = 'Z', long, value_name = "LIST", default_value = create_default_scenario().charter.sizes.thieves.to_string())]
    thieves: Vec<ValueList<u32>>,

    /// Desk counts: numbers, ranges, or fractions of Z, as in Z/2
    #[arg(short = 'P', long, value_name = "LIST", default_value = create_default_scenario().charter.sizes.desks.to_string())]
    desks: Vec<ValueList<SizeExpression>>,

    /// House counts, in the same syntax as desk counts
    #[arg(short = 'D', long, value_name = "LIST", default_value = create_default_scenario().charter.sizes.houses.to_string())]
    houses: Vec<ValueList<SizeExpression>>,

    /// Comma-separated protocols
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_values_t = [create_default_scenario().protocol], value_parser = program::create_protocol_parser())]
    protocol: Vec<String>,

    /// Comma-separated house locks of the classic protocol
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = program::create_lock_parser())]
    house_lock: Vec<String>,

    /// Comma-separated house assignment policies; a protocol that supports none of them uses its default [default: rotate; free for relay]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    assign: Vec<Assign>,

    /// Number of runs per grid point, with consecutive seeds starting at --seed
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = parse_run_count)]
    seeds: u32,

    /// Duration of a pair's office visit; each option in this group takes a comma-separated list
    #[arg(long, value_name = "SPREADS", default_value = create_default_scenario().times.paperwork.to_string(), help_heading = "Times")]
    paperwork_time: Vec<ValueList<DurationDistribution>>,

    /// Duration of a pair's house visit
    #[arg(long, value_name = "SPREADS", default_value = create_default_scenario().times.robbery.to_string(), help_heading = "Times")]
    robbery_time: Vec<ValueList<DurationDistribution>>,

    /// Duration of a thief's rest before it joins the queue
    #[arg(long, value_name = "SPREADS", default_value = create_default_scenario().times.rest.to_string(), help_heading = "Times")]
    rest_time: Vec<ValueList<DurationDistribution>>,

    /// Duration of a robbed house's quarantine
    #[arg(long, value_name = "TIMES", default_value = format_time(create_default_scenario().times.quarantine), help_heading = "Times")]
    quarantine_time: Vec<ValueList<Nanos>>,

    /// Message latency
    #[arg(long, value_name = "SPREADS", default_value = Scenario::DEFAULT_LATENCY.to_string(), help_heading = "Times")]
    latency: Vec<ValueList<DurationDistribution>>,

    /// Processing time per message; a thief handles messages sequentially
    #[arg(long, value_name = "TIMES", default_value = "0", help_heading = "Times")]
    handling_time: Vec<ValueList<Nanos>>,

    /// Stop gracefully after this duration
    #[arg(long, value_name = "TIMES", help_heading = "Stopping")]
    time_limit: Vec<ValueList<Nanos>>,

    /// Comma-separated orders of the messages from one thief to another
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "fifo", help_heading = "Failures")]
    channels: Vec<ChannelOrder>,

    #[command(flatten)]
    scope: ScopeOption,
}

impl GridOptions {
    pub fn build_grid(&self, mut base_scenario: Scenario) -> Result<Grid> {
        let has_chosen_lock = !self.house_lock.is_empty() || base_scenario.house_lock.is_some();
        base_scenario.charter.failures.scope = self.scope.get_scope(has_chosen_lock);
        let dimensions = [
            create_dimension(&self.thieves, Setting::Thieves),
            create_dimension(&self.desks, Setting::Desks),
            create_dimension(&self.houses, Setting::Houses),
            create_dimension(&self.paperwork_time, Setting::PaperworkTime),
            create_dimension(&self.robbery_time, Setting::RobberyTime),
            create_dimension(&self.rest_time, Setting::RestTime),
            create_dimension(&self.quarantine_time, Setting::QuarantineTime),
            create_dimension(&self.latency, Setting::Latency),
            create_dimension(&self.handling_time, Setting::HandlingTime),
            create_dimension(&self.time_limit, Setting::TimeLimit),
            Dimension::from_settings(self.channels.iter().copied().map(Setting::Channels).collect()),
        ];
        let dimensions = dimensions.into_iter().flatten().collect();
        Ok(Grid::new(base_scenario, self.list_protocol_policies()?, dimensions, self.seeds as usize)?)
    }

    /// Lists the protocols, with each requested house lock for one that has locks.
    fn list_protocols(&self) -> Result<Vec<&'static dyn Protocol>> {
        let mut protocols = Vec::new();
        let has_locks = |protocol: &&dyn Protocol| protocol.get_description().house_lock.is_some();
        for name in &self.protocol {
            let protocol = program::select_protocol(name, None)?;
            if self.house_lock.is_empty() || !has_locks(&protocol) {
                protocols.push(protocol);
                continue;
            }
            for house_lock in &self.house_lock {
                protocols.push(program::select_protocol(name, Some(house_lock))?);
            }
        }
        if !self.house_lock.is_empty() && !protocols.iter().any(has_locks) {
            bail!("none of these protocols has a --house-lock: add classic to --protocol");
        }
        Ok(protocols)
    }

    /// Pairs each protocol with each requested policy that it supports, or else with its default policy.
    fn list_protocol_policies(&self) -> Result<Vec<(&'static dyn Protocol, Assign)>> {
        let mut protocol_policies = Vec::new();
        for protocol in self.list_protocols()? {
            let supported_policies = protocol.get_description().policies;
            let mut policies = self.assign.clone();
            policies.retain(|policy| supported_policies.contains(policy));
            if policies.is_empty() {
                policies.push(supported_policies[0]);
            }
            protocol_policies.extend(policies.into_iter().map(|policy| (protocol, policy)));
        }
        for requested_policy in &self.assign {
            if !protocol_policies.iter().any(|(_, policy)| policy == requested_policy) {
                bail!("none of these protocols supports --assign {requested_policy}");
            }
        }
        Ok(protocol_policies)
    }
}

fn create_dimension<T: Copy>(lists: &[ValueList<T>], create_setting: fn(T) -> Setting) -> Option<Dimension> {
    Dimension::from_settings(lists.iter().flat_map(|list| &list.0).copied().map(create_setting).collect())
}

/// Formats the run count and the values of each varied parameter, so that the user can verify how lists were parsed.
pub fn format_grid_summary(grid: &Grid) -> String {
    const MAX_DISPLAYED_VALUE_COUNT: usize = 12;
    let protocol_texts: Vec<String> = grid
        .protocol_policies
        .iter()
        .map(|(protocol, policy)| {
            let description = protocol.get_description();
            let house_lock = description.get_house_lock_setting().map(|name| format!("{name}, ")).unwrap_or_default();
            format!("{} ({house_lock}{policy})", description.name)
        })
        .collect();
    let dimension_texts = grid.dimensions.iter().map(|dimension| {
        (dimension.parameter.get_short_name(), dimension.settings.iter().map(Setting::to_string).collect())
    });
    let mut parts = vec![format_count(grid.count_runs() as u64, "run", "runs")];
    for (name, mut texts) in iter::once(("protocol", protocol_texts)).chain(dimension_texts) {
        if texts.len() > MAX_DISPLAYED_VALUE_COUNT {
            texts.splice(MAX_DISPLAYED_VALUE_COUNT - 2..texts.len() - 1, ["…".into()]);
        }
        if texts.len() > 1 {
            parts.push(format!("{name} = {}", texts.join(", ")));
        }
    }
    parts.extend((grid.seed_count > 1).then(|| format!("{} seeds each", grid.seed_count)));
    parts.join("; ")
}
