//! The metrics that a sweep can plot.

use itertools::iproduct;

use super::row::Row;
use crate::guild::capitalize_first_letter;
use crate::summary::{WAIT_KINDS, WaitStatistics};

/// A numeric column of the CSV.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Metric {
    SteadyThroughput,
    SteadyMessageCost,
    Throughput,
    MessageCost,
    ShareOfBound,
    BusiestShare,
    Fairness,
    OfficeUtilization,
    HouseUtilization,
    ElapsedTime,
    HouseMessageCost,
    SynchronizationDelay,
    ResponseTime,
    MaxBypassCount,
    /// One of [`WaitStatistics::NAMES`] for one of [`WAIT_KINDS`].
    Wait {
        kind: &'static str,
        statistic: &'static str,
    },
    /// The throughput bound, which is drawn on the throughput charts and has no chart of its own.
    Bound,
}

impl Metric {
    pub const DEFAULTS: [Self; 2] = [Self::SteadyThroughput, Self::SteadyMessageCost];

    /// Iterates over the metrics that can have a chart.
    pub fn iter_selectable() -> impl Iterator<Item = Self> {
        let wait_metrics =
            iproduct!(WAIT_KINDS, WaitStatistics::NAMES).map(|(kind, statistic)| Self::Wait { kind, statistic });
        [
            Self::SteadyThroughput,
            Self::SteadyMessageCost,
            Self::Throughput,
            Self::MessageCost,
            Self::ShareOfBound,
            Self::BusiestShare,
            Self::Fairness,
            Self::OfficeUtilization,
            Self::HouseUtilization,
            Self::ElapsedTime,
            Self::HouseMessageCost,
            Self::SynchronizationDelay,
            Self::ResponseTime,
            Self::MaxBypassCount,
        ]
        .into_iter()
        .chain(wait_metrics)
    }

    pub fn format_column(self) -> String {
        match self {
            Self::SteadyThroughput => "steady_robberies_per_s".into(),
            Self::SteadyMessageCost => "steady_messages_per_robbery".into(),
            Self::Throughput => "robberies_per_s".into(),
            Self::MessageCost => "messages_per_robbery".into(),
            Self::ShareOfBound => "share_of_bound".into(),
            Self::BusiestShare => "busiest_share".into(),
            Self::Fairness => "fairness".into(),
            Self::OfficeUtilization => "office_use".into(),
            Self::HouseUtilization => "house_use".into(),
            Self::ElapsedTime => "elapsed_s".into(),
            Self::HouseMessageCost => "house_messages_per_entry".into(),
            Self::SynchronizationDelay => "synchronization_delay_mean_s".into(),
            Self::ResponseTime => "response_time_mean_s".into(),
            Self::MaxBypassCount => "max_bypass_count".into(),
            Self::Wait { kind, statistic } => format!("{kind}_wait_{statistic}_s"),
            Self::Bound => "bound_per_s".into(),
        }
    }

    pub fn format_title(self) -> String {
        match self {
            Self::SteadyThroughput => "Robberies per second".into(),
            Self::SteadyMessageCost => "Messages per robbery".into(),
            Self::Throughput => "Robberies per second, whole run".into(),
            Self::MessageCost => "Messages per robbery, whole run".into(),
            Self::ShareOfBound => "Share of the bound".into(),
            Self::BusiestShare => "The busiest thief's share of the messages".into(),
            Self::Fairness => "Fairness, by Jain's index".into(),
            Self::OfficeUtilization => "Use of the office".into(),
            Self::HouseUtilization => "Use of the houses".into(),
            Self::ElapsedTime => "Length of the run, in seconds".into(),
            Self::HouseMessageCost => "The house lock's messages per entry".into(),
            Self::SynchronizationDelay => "Synchronization delay, in seconds".into(),
            Self::ResponseTime => "Response time, in seconds".into(),
            Self::MaxBypassCount => "Most bypasses of one request".into(),
            Self::Wait { kind, statistic } => {
                format!("{} wait, {statistic}, in seconds", capitalize_first_letter(kind))
            }
            Self::Bound => "the bound".into(),
        }
    }

    /// Whether [`Metric::Bound`] is an upper bound on this metric.
    pub fn has_bound(self) -> bool {
        matches!(self, Self::SteadyThroughput | Self::Throughput)
    }

    /// Returns the metric's value in `row`, or `None` if the run has none.
    pub fn get_value(self, row: &Row) -> Option<f64> {
        row.get(&self.format_column())?.as_f64()
    }
}
