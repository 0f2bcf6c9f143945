//! Formats the summary as text.

use std::fmt;

use super::{LimitingFactor, StopReason, Summary, WAIT_KINDS, WaitStatistics};
use crate::guild::{escape_control_characters, format_count};

impl Summary {
    /// Formats the summary as rows of a label and a text.
    pub(crate) fn format_rows(&self) -> Vec<(String, String)> {
        let mut rows = vec![
            ("guild".into(), self.format_guild()),
            ("robberies".into(), self.format_robberies()),
            ("throughput".into(), self.format_throughput()),
            ("limited by".into(), self.format_limiting_factor()),
            ("steady state".into(), self.format_steady_state()),
            ("messages".into(), self.format_messages()),
        ];
        rows.push(("by kind".into(), format_kind_counts(&self.messages_by_kind)));
        if let (Some(thief), Some(share)) = (self.busiest_thief, self.busiest_share) {
            let uniform_percent = 100.0 / f64::from(self.sizes.thieves);
            let text = format!(
                "{thief} handled {}% of them; an even share is {}%",
                format_rounded(share * 100.0),
                format_rounded(uniform_percent)
            );
            rows.push(("busiest".into(), text));
        }
        for (wait_kind, wait_statistics) in WAIT_KINDS.iter().zip(self.waits) {
            let named_values = wait_statistics
                .iter()
                .flat_map(|wait_statistics| WaitStatistics::NAMES.iter().zip(wait_statistics.seconds));
            let text =
                named_values.map(|(name, time)| format!("{name} {}", format_rounded_time(time))).collect::<Vec<_>>();
            rows.push((format!("{wait_kind} wait"), text.join(", ")));
        }
        rows.push(("house lock".into(), self.format_house_lock()));
        if let (Some(office_utilization), Some(house_utilization)) = (self.office_use, self.house_use) {
            let text = format!(
                "office {:.0}%, houses {:.0}% (robbed or in quarantine)",
                office_utilization * 100.0,
                house_utilization * 100.0
            );
            rows.push(("use".into(), text));
        }
        let counts = self.robberies_per_thief.iter();
        if let (Some(fairness_index), Some(min_count), Some(max_count)) =
            (self.fairness, counts.clone().min(), counts.max())
        {
            rows.push((
                "fairness".into(),
                format!("{min_count} to {max_count} robberies a thief; Jain's index {fairness_index:.3}"),
            ));
        }
        rows.retain(|(_, text)| !text.is_empty());
        rows
    }

    fn format_guild(&self) -> String {
        let details = [
            self.protocol_text.as_ref().map(|text| format!("; {text}")),
            self.assign.map(|assign| format!(", {assign} houses")),
            self.seed.map(|seed| format!(", seed {seed}")),
            self.fault.map(|fault| format!("; FAULT {fault}")),
            self.failure_text.as_ref().map(|text| format!("; {text}")),
        ];
        self.sizes.to_string() + &details.into_iter().flatten().collect::<String>()
    }

    fn format_robberies(&self) -> String {
        let reason = match self.stopped_by {
            StopReason::Robberies => ", as asked",
            StopReason::TimeLimit => ", stopped by the time limit",
            StopReason::Signal => ", stopped by SIGUSR1",
            StopReason::Finished => "",
            StopReason::CutShort => ", cut short",
        };
        format!("{} in {}{reason}", self.robberies, format_rounded_time(self.elapsed_s))
    }

    fn format_throughput(&self) -> String {
        let Some(rate) = self.robberies_per_s else { return String::new() };
        let bound_suffix = match (self.share_of_bound, self.bound_per_s) {
            (Some(share), _) => format!(", {:.1}% of the bound for this much work", share * 100.0),
            (None, None) if self.protocol.is_some() => "; no bound, as all times are zero".into(),
            (None, _) => String::new(),
        };
        format!("{} robberies/s{bound_suffix}", format_rounded(rate))
    }

    fn format_limiting_factor(&self) -> String {
        let Some(limited_by) = self.limited_by else { return String::new() };
        let text = match limited_by {
            LimitingFactor::Office => "the office",
            LimitingFactor::Houses => "the houses",
            LimitingFactor::Thieves => "the number of thieves",
            LimitingFactor::PartnerWait => "pairing: thieves lost most time waiting for a partner",
            LimitingFactor::DeskWait => "the way into the office: pairs lost most time waiting for a desk",
            LimitingFactor::HouseWait => "the way into the houses: pairs lost most time waiting for theirs",
            LimitingFactor::Handover => "messages between partners, which took most of the lost time",
            LimitingFactor::Ending => "the run's end: thieves lost most time waiting for the last pairs",
        };
        text.into()
    }

    fn format_steady_state(&self) -> String {
        let steady_text = self
            .steady_robberies_per_s
            .map(|rate| format!("{} robberies/s between start and end", format_rounded(rate)));
        let bound = self.bound_per_s.map(|bound| format!("the mean times allow {} robberies/s", format_rounded(bound)));
        steady_text.into_iter().chain(bound).collect::<Vec<_>>().join("; ")
    }

    fn format_house_lock(&self) -> String {
        let parts = [
            self.house_messages_per_entry.map(|count| format!("{count:.1} messages an entry")),
            self.synchronization_delay_mean_s
                .map(|delay| format!("synchronization delay {}", format_rounded_time(delay))),
            self.response_time_mean_s.map(|time| format!("response time {}", format_rounded_time(time))),
            self.max_bypass_count.map(|count| format!("at most {}", format_count(count, "bypass", "bypasses"))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    fn format_messages(&self) -> String {
        let mut text = self.messages.to_string();
        if let Some(per_robbery_count) = self.messages_per_robbery {
            text += &format!(", or {per_robbery_count:.1} a robbery");
        }
        if let Some(expected_count) = self.messages_formula {
            text += &format!(
                "; {} = {expected_count} for {}",
                self.formula_text,
                format_count(self.robberies, "robbery", "robberies")
            );
        }
        text
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format_rows().iter().try_for_each(|(label, text)| writeln!(f, "  {label:<13} {text}"))
    }
}

pub(super) fn format_kind_counts(counts: &[(String, u64)]) -> String {
    counts
        .iter()
        .map(|(kind, count)| format!("{} {count}", escape_control_characters(kind)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Formats `number` with at least three significant digits.
fn format_rounded(number: f64) -> String {
    let decimal_count = if number > 0.0 { (2.0 - number.log10().floor()).max(0.0) as usize } else { 0 };
    format!("{number:.decimal_count$}")
}

pub(super) fn format_rounded_time(seconds: f64) -> String {
    match seconds {
        0.0 => "0".into(),
        ..1e-3 => format!("{} µs", format_rounded(seconds * 1e6)),
        ..1.0 => format!("{} ms", format_rounded(seconds * 1e3)),
        _ => format!("{} s", format_rounded(seconds)),
    }
}
