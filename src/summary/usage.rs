//! The statistics that do not require a guild: message counts and resource utilization.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{
    StatisticsCollector, compute_ratio, serialize_counts,
    text::{format_kind_counts, format_rounded_time},
};
use crate::guild::{Nanos, Rank, SharedResource, escape_control_characters, format_count, format_time, to_seconds};

/// The metrics of any trace. The fields are keys of the JSON summary, documented in docs/trace-format.md.
#[derive(Clone, Debug, Serialize)]
pub struct UsageSummary {
    pub thieves: u32,
    pub elapsed_s: f64,
    pub messages: u64,
    #[serde(serialize_with = "serialize_counts")]
    pub messages_by_kind: Vec<(String, u64)>,
    #[serde(serialize_with = "serialize_resources_by_name")]
    pub resources: Vec<ResourceUsage>,
    /// The number of entries to named resources. Those of one printed line count once.
    #[serde(skip)]
    pub entry_count: u64,
}

/// The usage statistics of one resource.
#[derive(Clone, Debug, Serialize)]
pub struct ResourceUsage {
    #[serde(skip)]
    pub name: String,
    pub capacity: u32,
    pub cooldown_ns: Nanos,
    pub instances: u32,
    pub visits: u64,
    pub visits_per_rank: Vec<u64>,
    pub r#use: Option<f64>,
    /// The most units of one instance that concurrent visits take. `None` if its exclusion rule is broken.
    pub peak: Option<u32>,
    /// The peak, or the capacity if that is less.
    #[serde(skip)]
    pub bounded_peak: u32,
    pub waits: WaitTotals,
    /// The sum over all visits of the unit count times the duration.
    #[serde(skip)]
    occupied_unit_time: f64,
}

/// The times from a request to its entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitTotals {
    count: u64,
    total_seconds: f64,
    max_seconds: f64,
}

impl WaitTotals {
    pub fn add_wait(&mut self, wait: Nanos) {
        self.merge(Self { count: 1, total_seconds: to_seconds(wait), max_seconds: to_seconds(wait) });
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.total_seconds += other.total_seconds;
        self.max_seconds = self.max_seconds.max(other.max_seconds);
    }

    fn get_mean_seconds(self) -> Option<f64> {
        compute_ratio(self.total_seconds, self.count as f64)
    }
}

impl Serialize for WaitTotals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let max_seconds = (self.count > 0).then_some(self.max_seconds);
        json!({"count": self.count, "mean_s": self.get_mean_seconds(), "max_s": max_seconds}).serialize(serializer)
    }
}

/// Formats a resource's figures as a suffix: "; peak 2; waits of 1.2 s on average, and 4 s at most".
pub fn format_peak_and_waits(peak: Option<u32>, waits: WaitTotals) -> String {
    let mut text = peak.map(|peak| format!("; peak {peak}")).unwrap_or_default();
    if let Some(mean_seconds) = waits.get_mean_seconds() {
        let (mean, max) = (format_rounded_time(mean_seconds), format_rounded_time(waits.max_seconds));
        text += &format!("; waits of {mean} on average, and {max} at most");
    }
    text
}

/// Formats the mean number of messages for an entry, in all and for the most frequent kinds.
pub fn format_messages_per_entry(message_counts: &[(String, u64)], entry_count: u64) -> Option<String> {
    const MAX_LISTED_KINDS: usize = 8;
    let total = compute_ratio(message_counts.iter().map(|(_, count)| *count as f64).sum(), entry_count as f64)?;
    let by_count = message_counts.iter().sorted_by_key(|(_, count)| Reverse(*count)).take(MAX_LISTED_KINDS);
    let kinds = by_count.map(|(kind, count)| {
        format!("{:.1} × {}", *count as f64 / entry_count as f64, escape_control_characters(kind))
    });
    let ellipsis = if message_counts.len() > MAX_LISTED_KINDS { ", …" } else { "" };
    (total > 0.0).then(|| format!("{total:.1} messages for an entry: {}{ellipsis}", kinds.format(", ")))
}

impl ResourceUsage {
    /// Creates empty statistics for `resource`.
    pub fn new(resource: &SharedResource, rank_count: u32) -> Self {
        Self {
            name: resource.name.clone(),
            capacity: resource.capacity,
            cooldown_ns: resource.cooldown,
            instances: 0,
            visits: 0,
            visits_per_rank: vec![0; rank_count as usize],
            r#use: None,
            peak: None,
            bounded_peak: 0,
            waits: WaitTotals::default(),
            occupied_unit_time: 0.0,
        }
    }

    /// Records a visit by `rank` that holds `unit_count` units for `visit_duration`.
    pub fn add_visit(&mut self, rank: Rank, unit_count: u32, visit_duration: Nanos) {
        self.visits += 1;
        self.visits_per_rank[rank.to_index()] += 1;
        self.occupied_unit_time += f64::from(unit_count) * visit_duration as f64;
    }

    /// Formats the visit count and the constraints, such as "8 visits to boat (room for 2 at once)".
    pub fn describe_visits(&self) -> String {
        let instance_suffix =
            if self.instances > 1 { format!(" in each of {}", self.instances) } else { String::new() };
        let cooldown = match self.cooldown_ns {
            0 => String::new(),
            cooldown => format!(", cooldown {}", format_time(cooldown)),
        };
        let visits_text = format_count(self.visits, "visit", "visits");
        let room = match self.capacity {
            SharedResource::MAX_CAPACITY => "any number".into(),
            capacity => capacity.to_string(),
        };
        format!(
            "{visits_text} to {} (room for {room} at once{instance_suffix}{cooldown})",
            escape_control_characters(&self.name)
        )
    }

    pub fn describe_peak_and_waits(&self) -> String {
        format_peak_and_waits(self.peak.filter(|_| self.visits > 0), self.waits)
    }

    /// Formats the resource's summary row as a label and a text.
    pub fn format_row(&self) -> (String, String) {
        let mut text = self.describe_visits();
        if let (Some(min_count), Some(max_count)) =
            (self.visits_per_rank.iter().min(), self.visits_per_rank.iter().max())
        {
            text += &format!("; {min_count} to {max_count} a rank");
        }
        if let Some(utilization) = self.r#use {
            text += &format!("; use {:.0}%", utilization * 100.0);
        }
        ("resource".into(), text + &self.describe_peak_and_waits())
    }
}

impl UsageSummary {
    /// Computes the summary. `resources` must already include all visits.
    pub fn new(
        statistics: &StatisticsCollector,
        thief_count: u32,
        mut resources: Vec<ResourceUsage>,
        entry_count: u64,
    ) -> Self {
        for resource in &mut resources {
            let unit_count = f64::from(resource.capacity) * f64::from(resource.instances);
            resource.r#use = compute_ratio(resource.occupied_unit_time, unit_count * statistics.elapsed as f64);
        }
        Self {
            thieves: thief_count,
            elapsed_s: to_seconds(statistics.elapsed),
            messages: statistics.message_counts.iter().map(|(_, count)| count).sum(),
            messages_by_kind: statistics.message_counts.iter().filter(|&&(_, count)| count > 0).cloned().collect(),
            resources,
            entry_count,
        }
    }

    /// Formats the messages for a visit to any named resource, if there is one.
    pub fn describe_messages_per_entry(&self) -> Option<String> {
        format_messages_per_entry(&self.messages_by_kind, self.entry_count)
    }

    /// Formats the summary rows for a trace without a guild.
    pub fn format_rows(&self) -> Vec<(String, String)> {
        let ranks_text = format_count(self.thieves.into(), "rank", "ranks");
        let mut rows = vec![
            ("run".into(), format!("{ranks_text} for {}", format_rounded_time(self.elapsed_s))),
            ("messages".into(), self.messages.to_string()),
        ];
        if self.messages > 0 {
            rows.push(("by kind".into(), format_kind_counts(&self.messages_by_kind)));
        }
        rows
    }
}

fn serialize_resources_by_name<S: Serializer>(resources: &[ResourceUsage], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(resources.iter().map(|resource| (&resource.name, resource)))
}
