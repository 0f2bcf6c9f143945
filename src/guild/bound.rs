//! The upper bound on any protocol's sustained throughput.

use super::{Scenario, to_seconds};

/// The throughput bound of a scenario.
#[derive(Clone, Debug, PartialEq)]
pub struct ThroughputBound {
    /// The maximum sustained throughput.
    pub robberies_per_second: f64,
    /// The resources that determine the bound; several if their limits are equal.
    pub bottlenecks: Vec<Bottleneck>,
}

/// A resource that can bound the throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Bottleneck {
    /// The office's desks.
    Office,
    /// The houses, including their quarantines.
    Houses,
    /// The number of thieves.
    Thieves,
}

impl ThroughputBound {
    /// Computes the bound from the mean durations. Returns `None` if they are all zero.
    pub fn from_scenario(scenario: &Scenario) -> Option<Self> {
        let (sizes, times) = (scenario.charter.sizes, &scenario.times);
        // Use the smallest factor, so that the bound holds even if the fastest thief performs every task.
        let min_slowdown_factor = times.slow.iter().map(|slowdown| slowdown.factor).fold(1.0, f64::min);
        let [paperwork_seconds, robbery_seconds, rest_seconds] = [times.paperwork, times.robbery, times.rest]
            .map(|distribution| to_seconds(distribution.get_mean()) * min_slowdown_factor);
        let pair_limited_rate = f64::from(sizes.thieves / 2) / (paperwork_seconds + robbery_seconds);
        let rest_limited_rate = f64::from(sizes.thieves) / 2.0 / (paperwork_seconds + robbery_seconds + rest_seconds);
        let rate_limits = [
            (Bottleneck::Office, f64::from(sizes.places()) / paperwork_seconds),
            (Bottleneck::Houses, f64::from(sizes.houses) / (robbery_seconds + to_seconds(times.quarantine))),
            (Bottleneck::Thieves, pair_limited_rate.min(rest_limited_rate)),
        ];
        let robberies_per_second = rate_limits.iter().map(|&(_, rate_limit)| rate_limit).fold(f64::INFINITY, f64::min);
        let binding_limits =
            rate_limits.iter().filter(|(_, rate_limit)| *rate_limit <= robberies_per_second * (1.0 + 1e-9));
        let bottlenecks = binding_limits.map(|&(bottleneck, _)| bottleneck).collect();
        robberies_per_second.is_finite().then_some(Self { robberies_per_second, bottlenecks })
    }
}
