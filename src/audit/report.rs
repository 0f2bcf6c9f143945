//! Formats an audit as a text report and as JSON.

use std::fmt;

use serde_json::{Value, json};

use super::{Audit, CheckedCounts, Verdict};
use crate::guild::{
    EventId, Fact, Rank, capitalize_first_letter, escape_control_characters, format_count, format_time,
    format_truncated_lines,
};
use crate::trace::{Record, RecordKind};

impl Audit<'_> {
    /// Formats the verdict as the first line of the report.
    pub fn format_verdict(&self) -> String {
        let rule_names: Vec<String> =
            self.violations.iter().map(|violation| escape_control_characters(&violation.get_rule_name())).collect();
        match self.verdict() {
            Verdict::Pass if self.summary.is_none() || !self.usage.resources.is_empty() => {
                "PASS: the rules held in this run, by the order of its recorded messages".into()
            }
            Verdict::Pass => "PASS: all five rules held in this run, by the order of its recorded messages".into(),
            Verdict::Broken => format!("BROKEN: {}", rule_names.join(", ")),
            Verdict::Blocked => "BLOCKED: no rule was broken, but a failure keeps the guild from finishing".into(),
            Verdict::Incomplete => "INCOMPLETE: no rule was broken so far, but the trace stops early".into(),
            Verdict::Inconclusive => "INCONCLUSIVE: this trace cannot show whether the rules held".into(),
        }
    }

    /// Returns the disclaimer for a `Pass` verdict, or `None` for any other verdict.
    pub(crate) fn get_pass_disclaimer(&self) -> Option<&'static str> {
        let disclaimer =
            "This says nothing of other runs. Each recv counts as order, whether or not the program waited for it.";
        (self.verdict() == Verdict::Pass).then_some(disclaimer)
    }

    /// Serializes the verdict, its evidence and the run's statistics as JSON.
    pub(crate) fn to_json(&self) -> Value {
        let events_to_json =
            |events: &[EventId]| -> Vec<Value> { events.iter().map(|&event| self.event_to_json(event)).collect() };
        let violations = self.violations.iter().map(|violation| {
            json!({
                "rule": violation.get_rule_name(),
                "thieves": violation.thieves,
                "why": violation.why,
                "waits": violation.waits,
                "events": events_to_json(&violation.events),
            })
        });
        let notes = self
            .notes
            .iter()
            .map(|note| json!({"note": note.text, "count": note.count, "events": events_to_json(&note.events)}));
        let mut json = self.summary.as_ref().map_or_else(|| json!(self.usage), |summary| json!(summary));
        let header = &self.trace.header;
        if header.version > 1 || !self.usage.resources.is_empty() {
            json["resources"] = json!(self.usage)["resources"].take();
            json["one_clock"] = json!(header.has_shared_clock);
            json["tolerance_ns"] = json!(header.tolerance);
        }
        json["verdict"] = json!(self.verdict());
        json["violations"] = violations.collect();
        json["doubts"] = json!(self.doubts);
        json["notes"] = notes.collect();
        json["unfinished"] = self.iter_unfinished_ranks().map(|rank| rank.0).collect();
        json["checked"] = match self.summary {
            Some(_) => json!(self.checked_counts),
            None => json!({"events": self.checked_counts.events}),
        };
        json
    }

    fn event_to_json(&self, event: EventId) -> Value {
        let location = self.trace.get_location(event);
        let mut json =
            json!({"rank": event.rank, "file": location.file.to_string_lossy(), "line": location.line_number});
        if let Some(text) = self.trace.get_text(event) {
            json["text"] = json!(text);
        }
        json
    }

    /// Describes the last state and fact of the unfinished `rank` in the consistent prefix.
    pub(crate) fn describe_last_state(&self, rank: Rank) -> String {
        let (records, prefix_length) =
            (&self.trace.histories[rank.to_index()].records, self.causality.get_prefix_length(rank));
        let rank_name = self.trace.header.format_rank(rank);
        let Some(last_index) = prefix_length.checked_sub(1).or((!records.is_empty()).then_some(0)) else {
            return format!("{rank_name} has no events: its file is missing or empty");
        };
        let find_latest_record = |predicate: fn(&RecordKind) -> bool| {
            records[..prefix_length as usize].iter().rev().find(|record| predicate(&record.kind))
        };
        let state_record = find_latest_record(|kind| matches!(kind, RecordKind::State { .. }));
        let fact_record = find_latest_record(|kind| match kind {
            RecordKind::Fact(fact) => !matches!(fact, Fact::HouseReopen { .. }),
            other_kind => matches!(other_kind, RecordKind::Enter { .. } | RecordKind::Leave { .. }),
        });
        let mut parts: Vec<String> = [state_record, fact_record]
            .into_iter()
            .flatten()
            .map(|record| self.trace.describe_record(record.kind))
            .collect();
        if let Some(next_record @ Record { kind: RecordKind::Receive { .. }, .. }) = records.get(prefix_length as usize)
        {
            parts.push(format!(
                "next it {}, whose send is past the record",
                self.trace.describe_record(next_record.kind)
            ));
        }
        let description = if parts.is_empty() { "has stated no fact".into() } else { parts.join("; ") };
        format!("{rank_name} {description} ({})", self.trace.get_location(EventId { rank, index: last_index }))
    }

    /// Formats each violation with the events that it cites.
    pub(crate) fn format_violations(&self) -> String {
        let mut text = String::new();
        self.write_violations(&mut text).expect("writing to a String cannot fail");
        text
    }

    fn write_violations(&self, f: &mut impl fmt::Write) -> fmt::Result {
        for violation in &self.violations {
            let title = capitalize_first_letter(&violation.format_title());
            match self.trace.header.format_ranks(violation.thieves.iter().copied()) {
                _ if violation.thieves.is_empty() => writeln!(f, "\n  {title}: {}.", violation.why)?,
                rank_names => writeln!(f, "\n  {title} ({rank_names}): {}.", violation.why)?,
            }
            if violation.waits.is_empty() {
                self.write_events(f, &violation.events)?;
            }
            write_list(f, violation.waits.iter().cloned())?;
        }
        Ok(())
    }

    fn write_events(&self, f: &mut impl fmt::Write, events: &[EventId]) -> fmt::Result {
        let describe_event = |&event: &EventId| {
            format!(
                "{}: {}",
                self.trace.get_location(event),
                self.trace.append_program_line(self.trace.describe_event(event), event)
            )
        };
        write_list(f, events.iter().map(describe_event))
    }

    fn write_checked_counts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CheckedCounts {
            events: event_count,
            pairs: pair_count,
            office_visits: office_visit_count,
            house_visits: house_visit_count,
            quarantines: quarantine_count,
        } = self.checked_counts;
        let header = &self.trace.header;
        let format_total = |count: usize, singular, plural| format_count(count as u64, singular, plural);
        let sizes_text = header
            .get_sizes()
            .map_or_else(|| format_count(header.thief_count.into(), "rank", "ranks"), |sizes| sizes.to_string());
        let has_cooldown = header.get_quarantine_duration() > 0
            || header.constraints.resources.iter().any(|resource| resource.cooldown > 0);
        let clock_text = if header.has_shared_clock && has_cooldown {
            format!(", and by one clock to within {}", format_time(header.tolerance))
        } else {
            String::new()
        };
        writeln!(
            f,
            "  checked {} of {sizes_text}, by happens-before{clock_text}:",
            format_count(event_count, "event", "events")
        )?;
        if let Some(sizes) = header.get_sizes() {
            writeln!(
                f,
                "  {}, {} (room for {} at once), {} and {}",
                format_total(pair_count, "pair", "pairs"),
                format_total(office_visit_count, "office visit", "office visits"),
                sizes.places(),
                format_total(house_visit_count, "robbery", "robberies"),
                format_total(quarantine_count, "quarantine", "quarantines"),
            )?;
        }
        for resource in &self.usage.resources {
            writeln!(f, "  {}{}", resource.describe_visits(), resource.describe_peak_and_waits())?;
        }
        self.usage.describe_messages_per_entry().iter().try_for_each(|text| writeln!(f, "  {text}"))
    }
}

/// Writes `lines` indented, truncating a long list. The JSON output is not truncated.
fn write_list(f: &mut impl fmt::Write, lines: impl Iterator<Item = String>) -> fmt::Result {
    format_truncated_lines(lines, |line| line).iter().try_for_each(|line| writeln!(f, "    {line}"))
}

impl fmt::Display for Audit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.format_verdict())?;
        self.write_checked_counts(f)?;
        if let Some(disclaimer) = self.get_pass_disclaimer() {
            writeln!(f, "  {disclaimer}")?;
        }
        self.write_violations(f)?;
        if !self.doubts.is_empty() {
            writeln!(f, "\n  Why it cannot pass:")?;
            write_list(f, self.doubts.iter().cloned())?;
        }
        if !self.trace.truncations.is_empty() {
            writeln!(f, "\n  Cut off in the middle of a line, or before the header:")?;
            write_list(f, self.trace.truncations.iter().map(ToString::to_string))?;
        }
        // A driver aborts the run at a violation, so unfinished ranks are expected in that case.
        if self.iter_unfinished_ranks().next().is_some() && self.trace.violations.is_empty() {
            let rank_noun = if self.summary.is_some() { "thieves" } else { "ranks" };
            writeln!(f, "\n  Where the unfinished {rank_noun} stood:")?;
            write_list(f, self.iter_unfinished_ranks().map(|rank| self.describe_last_state(rank)))?;
        }
        for note in &self.notes {
            let count_suffix = if note.count > 1 { format!(" ({} times)", note.count) } else { String::new() };
            writeln!(f, "\n  Note: {}{count_suffix}{}", note.text, if note.events.is_empty() { "." } else { ":" })?;
            self.write_events(f, &note.events)?;
        }
        Ok(())
    }
}
