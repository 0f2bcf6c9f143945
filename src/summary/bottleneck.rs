//! Computes a lower bound on a run's makespan, and identifies the run's bottleneck.

use serde::Serialize;

use super::{StatisticsCollector, collector::VisitStatistics};
use crate::guild::{DurationDistribution, Nanos, Scenario, Sizes, ThroughputBound, Times};

/// The `share_of_bound` at or above which the bottleneck is a saturated resource rather than protocol overhead.
const SATURATION_THRESHOLD: f64 = 0.9;

/// The bottleneck of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LimitingFactor {
    /// The office was saturated.
    Office,
    /// All houses were occupied or in quarantine.
    Houses,
    /// All thieves were busy or resting.
    Thieves,
    /// Thieves waited to be paired.
    PartnerWait,
    /// Pairs waited for a desk, although the office was not saturated.
    DeskWait,
    /// Pairs waited for a house, although the houses were not saturated.
    HouseWait,
    /// Partners waited for each other's messages.
    Handover,
    /// Retired thieves waited for the last pairs.
    Ending,
}

/// A comparison of a run with the optimal schedule of the same visits and rests.
pub struct BottleneckAnalysis {
    /// The lower bound on the makespan, divided by the elapsed time.
    pub share_of_bound: f64,
    pub limited_by: LimitingFactor,
}

impl BottleneckAnalysis {
    /// Returns `None` if the run completed no work, or finished below the lower bound by violating a rule.
    pub fn from_statistics(statistics: &StatisticsCollector, sizes: Sizes, quarantine: Nanos) -> Option<Self> {
        let (limiting_resource, min_duration) =
            find_largest_factor(compute_min_durations(statistics, sizes, quarantine)?);
        if statistics.elapsed == 0 || min_duration > statistics.elapsed.into() {
            return None;
        }
        let share_of_bound = min_duration as f64 / statistics.elapsed as f64;
        let limited_by = if share_of_bound >= SATURATION_THRESHOLD {
            limiting_resource
        } else {
            find_largest_factor(compute_idle_times(statistics, sizes)).0
        };
        Some(Self { share_of_bound, limited_by })
    }
}

/// Computes the maximum sustainable robbery rate from the measured mean paperwork and robbery durations.
pub fn compute_sustainable_rate(statistics: &StatisticsCollector, scenario: &Scenario) -> Option<f64> {
    let get_mean = |visits: VisitStatistics| {
        Some(DurationDistribution::Fixed(visits.total_time.checked_div(visits.count.into())? as Nanos))
    };
    let is_rest_exact = matches!(scenario.times.rest, DurationDistribution::Fixed(_)) && scenario.times.slow.is_empty();
    let times = Times {
        paperwork: get_mean(statistics.office_visits)?,
        robbery: get_mean(statistics.house_visits)?,
        rest: if is_rest_exact { scenario.times.rest } else { DurationDistribution::Fixed(0) },
        quarantine: scenario.times.quarantine,
        slow: Vec::new(),
    };
    Some(ThroughputBound::from_scenario(&Scenario { times, ..scenario.clone() })?.robberies_per_second)
}

fn find_largest_factor<const N: usize>(durations: [(LimitingFactor, u128); N]) -> (LimitingFactor, u128) {
    durations.into_iter().max_by_key(|&(_, duration)| duration).expect("`durations` must not be empty")
}

/// Computes the makespan lower bounds imposed by the office, the houses and the thieves.
fn compute_min_durations(
    statistics: &StatisticsCollector,
    sizes: Sizes,
    quarantine: Nanos,
) -> Option<[(LimitingFactor, u128); 3]> {
    let (min_paperwork_time, min_robbery_time) =
        (u128::from(statistics.office_visits.min_duration?), u128::from(statistics.house_visits.min_duration?));
    let (robbery_count, quarantine) = (u128::from(statistics.house_visits.count), u128::from(quarantine));
    // The makespan is at least the mean load per server, and at least the busiest server's job count times
    // `min_job_time`.
    let compute_makespan = |total_time: u128, min_job_time: u128, server_count: u32| {
        (total_time / u128::from(server_count)).max(robbery_count.div_ceil(server_count.into()) * min_job_time)
    };
    let pair_work_time = statistics.office_visits.total_time + statistics.house_visits.total_time;

    // A robbery follows the last paperwork, and paperwork precedes the first robbery. The last quarantine may outlast
    // the run.
    let office_makespan =
        compute_makespan(statistics.office_visits.total_time, min_paperwork_time, sizes.places()) + min_robbery_time;
    let house_unavailable_time = statistics.house_visits.total_time + robbery_count * quarantine;
    let house_makespan = min_paperwork_time
        + compute_makespan(house_unavailable_time, min_robbery_time + quarantine, sizes.houses)
        - quarantine;
    let pair_makespan = compute_makespan(pair_work_time, min_paperwork_time + min_robbery_time, sizes.thieves / 2);
    let thief_makespan = (2 * pair_work_time + statistics.rest_time) / u128::from(sizes.thieves);
    Some([
        (LimitingFactor::Office, office_makespan),
        (LimitingFactor::Houses, house_makespan),
        (LimitingFactor::Thieves, pair_makespan.max(thief_makespan)),
    ])
}

/// Splits the thieves' idle time by cause. The largest component identifies the bottleneck, where thieves queue.
fn compute_idle_times(statistics: &StatisticsCollector, sizes: Sizes) -> [(LimitingFactor, u128); 5] {
    let elapsed = u128::from(statistics.elapsed);
    // Only one partner records the pair's desk and house waits, so they are doubled.
    let [partner_wait_time, desk_wait_time] =
        [statistics.wait_histograms[0].total_time(), 2 * statistics.wait_histograms[1].total_time()];
    let house_wait_time = 2 * match statistics.unassigned_wait_time {
        0 => statistics.wait_histograms[2].total_time(),
        time_since_pairing => time_since_pairing
            .saturating_sub(statistics.wait_histograms[1].total_time() + statistics.office_visits.total_time),
    };
    let busy_time =
        2 * (statistics.office_visits.total_time + statistics.house_visits.total_time) + statistics.rest_time;
    let accounted_time = busy_time + partner_wait_time + desk_wait_time + house_wait_time + statistics.retired_time;
    let unpaired_thief_time = u128::from(sizes.thieves % 2) * elapsed;
    [
        (LimitingFactor::PartnerWait, partner_wait_time.saturating_sub(unpaired_thief_time)),
        (LimitingFactor::DeskWait, desk_wait_time),
        (LimitingFactor::HouseWait, house_wait_time),
        (LimitingFactor::Handover, (u128::from(sizes.thieves) * elapsed).saturating_sub(accounted_time)),
        (LimitingFactor::Ending, statistics.retired_time),
    ]
}
