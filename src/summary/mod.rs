//! A run's statistics, computed from the same events by every driver and by the audit.

mod bottleneck;
mod collector;
mod contention;
mod parameters;
mod text;
mod usage;
mod waits;

use std::cmp::Reverse;

pub use bottleneck::LimitingFactor;
pub(crate) use collector::StatisticsCollector;
use indexmap::IndexMap;
use itertools::Itertools;
pub use parameters::RunParameters;
use serde::{Serialize, Serializer, ser::SerializeMap};
pub(crate) use usage::{ResourceUsage, UsageSummary, WaitTotals, format_messages_per_entry, format_peak_and_waits};
pub use waits::WaitStatistics;

use self::bottleneck::{BottleneckAnalysis, compute_sustainable_rate};
use crate::guild::{
    Assign, ChannelOrder, FailureScope, Fault, HOUSE_LOCK_PREFIX, Nanos, Rank, SECOND, Scenario, Sizes,
    ThroughputBound, to_seconds,
};

/// The reason why a run terminated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    /// The run completed N robberies.
    Robberies,
    /// The run reached `--time-limit`.
    TimeLimit,
    /// A thief received SIGUSR1.
    Signal,
    /// Another program's run terminated, and its trace does not record the reason.
    Finished,
    /// At least one thief did not terminate.
    CutShort,
}

/// A run's metrics. The fields are the keys of the JSON summary, documented in docs/options.md. Fields derived from the
/// scenario are `None` for another program's trace.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[expect(missing_docs, reason = "documented once, for users, in docs/options.md")]
pub struct Summary {
    pub protocol: Option<String>,
    pub assign: Option<Assign>,
    #[serde(flatten)]
    pub sizes: Sizes,
    pub seed: Option<u64>,
    pub fault: Option<Fault>,
    pub stopped_by: StopReason,
    pub robberies: u64,
    pub elapsed_s: f64,
    pub robberies_per_s: Option<f64>,
    pub bound_per_s: Option<f64>,
    pub bottleneck: Option<String>,
    pub messages: u64,
    pub messages_formula: Option<u64>,
    #[serde(skip)]
    formula_text: &'static str,
    pub messages_per_robbery: Option<f64>,
    #[serde(serialize_with = "serialize_counts")]
    pub messages_by_kind: Vec<(String, u64)>,
    #[serde(flatten, serialize_with = "serialize_wait_statistics")]
    pub waits: [Option<WaitStatistics>; 3],
    pub office_use: Option<f64>,
    pub house_use: Option<f64>,
    pub fairness: Option<f64>,
    pub robberies_per_thief: Vec<u64>,
    pub share_of_bound: Option<f64>,
    pub limited_by: Option<LimitingFactor>,
    pub steady_robberies_per_s: Option<f64>,
    pub steady_messages_per_robbery: Option<f64>,
    #[serde(flatten)]
    pub conditions: RunParameters,
    pub busiest_thief: Option<Rank>,
    pub busiest_share: Option<f64>,
    pub house_lock: Option<String>,
    pub house_messages_per_entry: Option<f64>,
    pub synchronization_delay_mean_s: Option<f64>,
    pub response_time_mean_s: Option<f64>,
    pub max_bypass_count: Option<u64>,
    pub channels: Option<ChannelOrder>,
    pub max_drops: Option<u32>,
    pub max_crashes: Option<u32>,
    pub failure_scope: Option<FailureScope>,
    #[serde(skip)]
    protocol_text: Option<String>,
    #[serde(skip)]
    failure_text: Option<String>,
}

/// The names of the wait kinds, in the order of [`Summary::waits`].
pub const WAIT_KINDS: [&str; 3] = ["partner", "desk", "house"];

impl Summary {
    /// Adds a zero count for each of `kinds` that does not occur in the trace.
    pub(crate) fn add_message_kinds(&mut self, kinds: &[&str]) {
        let mut counts: IndexMap<String, u64> = kinds.iter().map(|&kind| (kind.into(), 0)).collect();
        counts.extend(self.messages_by_kind.drain(..));
        self.messages_by_kind = counts.into_iter().collect();
        // A lock whose token never moves sends no message.
        if self.robberies > 0
            && self.assign != Some(Assign::Free)
            && kinds.iter().any(|kind| kind.starts_with(HOUSE_LOCK_PREFIX))
        {
            self.house_messages_per_entry.get_or_insert(0.0);
        }
    }

    /// Sets the message count that a protocol's formula predicts. It applies only to a run that finished.
    pub(crate) fn set_expected_messages(&mut self, message_count: u64, formula_text: &'static str) {
        if self.stopped_by != StopReason::CutShort {
            self.messages_formula = Some(message_count);
            self.formula_text = formula_text;
        }
    }

    /// Computes the summary from `statistics`. `scenario` is `None` for another program's trace.
    pub fn new(
        mut statistics: StatisticsCollector,
        sizes: Sizes,
        quarantine: Nanos,
        scenario: Option<&Scenario>,
    ) -> Self {
        let contention = statistics.take_contention();
        let (robberies, elapsed) = (statistics.robbery_count, statistics.elapsed as f64);
        let messages = statistics.message_counts.iter().map(|(_, count)| count).sum();
        let bound = scenario.and_then(ThroughputBound::from_scenario);
        let stopped_by = determine_stop_reason(&statistics, sizes, scenario);
        let house_time =
            statistics.house_visits.total_time + u128::from(statistics.quarantine_count) * u128::from(quarantine);
        let per_thief_counts = statistics.robberies_per_thief.iter().map(|&count| count as f64);
        let is_comparable = bound.is_some() && stopped_by != StopReason::CutShort;
        let analysis =
            if is_comparable { BottleneckAnalysis::from_statistics(&statistics, sizes, quarantine) } else { None };
        // Each robbery counts as two cycles, one per partner. The steady state requires a cycle from every thief.
        let steady_cycles = statistics.steady_cycles;
        let steady_robbery_count =
            (steady_cycles.thief_count == sizes.thieves).then_some(steady_cycles.count as f64 / 2.0);
        let steady_seconds = steady_cycles.total_time as f64 / f64::from(sizes.thieves) / SECOND as f64;
        // Robberies occur in batches, so the window boundaries can inflate the measured rate, which is therefore
        // capped. A run without an `analysis` is not capped, because it may have exceeded the bound by violating a
        // rule.
        let max_rate = scenario
            .filter(|_| analysis.is_some())
            .and_then(|run_scenario| compute_sustainable_rate(&statistics, run_scenario));
        let steady_rate = steady_robbery_count.and_then(|robberies| compute_ratio(robberies, steady_seconds));
        let failures = scenario.map(|scenario| scenario.charter.failures);
        let house_kinds = statistics.message_counts.iter().filter(|(kind, _)| kind.starts_with(HOUSE_LOCK_PREFIX));
        // A coordinator that assigns free houses needs no house lock.
        let has_house_lock = scenario.is_none_or(|scenario| scenario.charter.assign != Assign::Free);
        let house_message_count = house_kinds.map(|(_, count)| count).sum1::<u64>().filter(|_| has_house_lock);
        let waits = statistics.wait_histograms.map(|histogram| histogram.compute_statistics());
        let visits = statistics.house_visits;
        let mean_robbery_seconds = compute_ratio(visits.total_time as f64 / SECOND as f64, visits.count as f64);
        let total_received_count = statistics.received_counts.iter().sum::<u64>();
        let busiest_receiver = sizes
            .ranks()
            .zip(statistics.received_counts)
            .min_by_key(|&(_, count)| Reverse(count))
            .filter(|_| total_received_count > 0);
        Self {
            protocol: scenario.map(|run_scenario| run_scenario.protocol.clone()),
            assign: scenario.map(|run_scenario| run_scenario.charter.assign),
            sizes,
            seed: scenario.map(|run_scenario| run_scenario.seed),
            fault: scenario.and_then(|run_scenario| run_scenario.charter.fault),
            stopped_by,
            robberies,
            elapsed_s: to_seconds(statistics.elapsed),
            robberies_per_s: compute_ratio(robberies as f64, to_seconds(statistics.elapsed)),
            bound_per_s: bound.as_ref().map(|bound| bound.robberies_per_second),
            bottleneck: bound.map(|bound| bound.bottlenecks.iter().join(" and ")),
            messages,
            messages_formula: None,
            formula_text: "",
            messages_per_robbery: compute_ratio(messages as f64, robberies as f64),
            messages_by_kind: statistics.message_counts.into_iter().filter(|&(_, count)| count > 0).collect(),
            waits,
            office_use: compute_ratio(statistics.office_visits.total_time as f64, f64::from(sizes.places()) * elapsed),
            house_use: compute_ratio(house_time as f64, f64::from(sizes.houses) * elapsed),
            // Jain's index.
            fairness: compute_ratio(
                per_thief_counts.clone().sum::<f64>().powi(2),
                f64::from(sizes.thieves)
                    * per_thief_counts.map(|robbery_count| robbery_count * robbery_count).sum::<f64>(),
            ),
            robberies_per_thief: statistics.robberies_per_thief,
            share_of_bound: analysis.as_ref().map(|analysis| analysis.share_of_bound),
            limited_by: analysis.map(|analysis| analysis.limited_by),
            steady_robberies_per_s: steady_rate.map(|rate| rate.min(max_rate.unwrap_or(f64::INFINITY))),
            steady_messages_per_robbery: steady_robbery_count
                .and_then(|robberies| compute_ratio(steady_cycles.message_count as f64, robberies)),
            conditions: scenario.map(RunParameters::from_scenario).unwrap_or_default(),
            busiest_thief: busiest_receiver.map(|(thief, _)| thief),
            busiest_share: busiest_receiver.map(|(_, count)| count as f64 / total_received_count as f64),
            house_lock: scenario.and_then(|scenario| scenario.house_lock.clone()),
            house_messages_per_entry: house_message_count
                .and_then(|count| compute_ratio(count as f64, robberies as f64)),
            synchronization_delay_mean_s: contention.get_mean_delay_seconds(),
            response_time_mean_s: waits[2].zip(mean_robbery_seconds).map(|(wait, robbery)| wait.seconds[0] + robbery),
            max_bypass_count: contention.max_bypass_count,
            channels: failures.map(|failures| failures.channels),
            max_drops: failures.map(|failures| failures.max_drops),
            max_crashes: failures.map(|failures| failures.max_crashes),
            failure_scope: failures.filter(|failures| failures.is_enabled()).map(|failures| failures.scope),
            protocol_text: scenario.map(Scenario::describe_protocol),
            failure_text: failures.and_then(|failures| failures.describe()),
        }
    }
}

fn compute_ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

fn determine_stop_reason(statistics: &StatisticsCollector, sizes: Sizes, scenario: Option<&Scenario>) -> StopReason {
    match (scenario, statistics.first_stop_time) {
        _ if statistics.finished_count < sizes.thieves => StopReason::CutShort,
        (Some(scenario), _) if scenario.charter.robberies == Some(statistics.robbery_count) => StopReason::Robberies,
        (Some(scenario), Some(time)) if scenario.time_limit.is_some_and(|time_limit| time >= time_limit) => {
            StopReason::TimeLimit
        }
        (Some(_), Some(_)) => StopReason::Signal,
        _ => StopReason::Finished,
    }
}

fn serialize_counts<S: Serializer>(counts: &[(String, u64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(counts.iter().map(|(kind, count)| (kind, count)))
}

/// Serializes `waits` as flat keys, such as `desk_wait_p99_s`, so that CSV columns can use the same names.
fn serialize_wait_statistics<S: Serializer>(
    waits: &[Option<WaitStatistics>; 3],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    for (wait_kind, wait_statistics) in WAIT_KINDS.iter().zip(waits) {
        for (index, name) in WaitStatistics::NAMES.iter().enumerate() {
            map.serialize_entry(
                &format!("{wait_kind}_wait_{name}_s"),
                &wait_statistics.map(|statistics| statistics.seconds[index]),
            )?;
        }
    }
    map.end()
}
