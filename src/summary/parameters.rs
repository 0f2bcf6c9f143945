//! The remaining scenario parameters, which make a run reproducible from its summary.

use itertools::Itertools;
use serde::Serialize;

use crate::guild::{DurationDistribution, Scenario, format_time};

/// Each field has the name and the syntax of its command-line option. All are `None` for another program's trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "documented once, for users, in docs/options.md")]
pub struct RunParameters {
    pub latency: Option<DurationDistribution>,
    pub handling_time: Option<String>,
    pub paperwork_time: Option<DurationDistribution>,
    pub robbery_time: Option<DurationDistribution>,
    pub rest_time: Option<DurationDistribution>,
    pub quarantine_time: Option<String>,
    pub slow: Option<String>,
    pub time_limit: Option<String>,
    pub robberies_asked: Option<u64>,
}

impl RunParameters {
    /// Extracts the parameters from `scenario`.
    pub(crate) fn from_scenario(scenario: &Scenario) -> Self {
        let times = &scenario.times;
        Self {
            latency: scenario.latency.or(scenario.added_latency),
            handling_time: scenario.latency.map(|_| format_time(scenario.handling)),
            paperwork_time: Some(times.paperwork),
            robbery_time: Some(times.robbery),
            rest_time: Some(times.rest),
            quarantine_time: Some(format_time(times.quarantine)),
            slow: (!times.slow.is_empty()).then(|| times.slow.iter().join(" ")),
            time_limit: scenario.time_limit.map(format_time),
            robberies_asked: scenario.charter.robberies,
        }
    }
}
