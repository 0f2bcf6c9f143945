//! Audits a run's lines. Where they can be read in several ways, a violation counts only if every reading has one.

use super::Error;
use super::lines::quote_line;
use super::statements::Reading;
use super::transcript::{Rendering, Transcript};
use crate::audit::{AppliedRule, Audit};
use crate::guild::{EventId, Violation};
use crate::rules_file::LineAction;
use crate::summary::UsageSummary;
use crate::trace::{RecordKind, Trace};

/// The audit of one reading of the lines.
pub struct Audited {
    pub rendering: Rendering,
    pub trace: Trace,
    pub violations: Vec<Violation>,
    pub doubts: Vec<String>,
    pub rules: Vec<AppliedRule>,
    /// The rules that only another reading violates.
    pub uncertain_rules: Vec<String>,
    pub entry_counts: Vec<u64>,
    pub robbery_count: u64,
    pub usage: UsageSummary,
}

/// Returns the audit of the reading that decides the verdict, and the reasons why its violations do not count.
pub fn audit_statements(transcript: &Transcript<'_>) -> Result<(Audited, Vec<String>), Error> {
    let mut doubts = transcript.doubts.clone();
    let strict = audit_reading(transcript, Reading::default())?;
    if strict.violations.is_empty() || !doubts.is_empty() {
        return Ok((strict, doubts));
    }
    // A mistyped pattern can cause a false positive: a missed leave, or a visit to the wrong instance.
    let may_cause_overlap =
        |action| matches!(action, LineAction::StoreCaptures(_) | LineAction::Leave(_) | LineAction::Fact(_));
    let mut reading = Reading { closes_open_visits: true, moves_past_receives: true, ignores_reentry: true };
    let mut lenient = audit_reading(transcript, reading)?;
    let is_omission = |violation: &Violation| {
        lenient.rules.iter().any(|rule| rule.is_omission && rule.name == violation.get_rule_name())
    };
    if !lenient.violations.is_empty() && lenient.violations.iter().all(is_omission) {
        doubts.extend(
            lenient.describe_missed_lines(transcript, lenient.violations.iter().map(|violation| &violation.events[..])),
        );
    } else {
        doubts.extend(transcript.rules.describe_unmatched_rules(&transcript.match_counts, may_cause_overlap));
    }
    if !doubts.is_empty() {
        return Ok((lenient, doubts));
    }
    if !lenient.violations.is_empty() {
        let stricter = audit_reading(transcript, Reading { closes_open_visits: true, ..Reading::default() })?;
        lenient.uncertain_rules = stricter.violations.iter().map(Violation::get_rule_name).collect();
        return Ok((lenient, doubts));
    }
    reading.ignores_reentry = false;
    let counted = audit_reading(transcript, reading)?;
    if let Some(text) = counted.find_cited_line(|kind| matches!(kind, RecordKind::Enter { .. })) {
        let advice =
            "add reenter = \"ignore\" to the resource if the line only repeats itself, or else reenter = \"count\"";
        doubts.push(format!(
            "a rule is broken only if a rank can enter again before it leaves, as with {text}: {advice}"
        ));
        return Ok((counted, doubts));
    }
    reading.moves_past_receives = false;
    let closed = audit_reading(transcript, reading)?;
    if let Some(text) = closed.find_cited_line(|kind| !matches!(kind, RecordKind::Enter { .. })) {
        let advice = "add as_printed = false to its [[line]] if that receive is part of releasing, \
                      or else as_printed = true";
        doubts.push(format!("a rule is broken only if a visit lasts until the receive before {text}: {advice}"));
    }
    Ok((closed, doubts))
}

fn audit_reading(transcript: &Transcript<'_>, reading: Reading) -> Result<Audited, Error> {
    let rendering = transcript.render_trace(reading);
    let trace = Trace::from_text("trace.jsonl", rendering.text.as_bytes())?;
    let audit = Audit::of(&trace)?;
    let (entry_counts, robbery_count) = (audit.count_entries_per_rank(), audit.checked_counts.house_visits as u64);
    let Audit { violations, mut doubts, untested_rule_count, rules, usage, .. } = audit;
    doubts.truncate(doubts.len() - untested_rule_count);
    Ok(Audited {
        rendering,
        trace,
        violations,
        doubts,
        rules,
        uncertain_rules: Vec::new(),
        entry_counts,
        robbery_count,
        usage,
    })
}

impl Audited {
    pub fn has_untested_rule(&self) -> bool {
        self.rules.iter().any(|rule| rule.untested_reason.is_some())
    }

    /// Returns the index of the log event from which `event` comes.
    pub fn find_log_index(&self, event: EventId) -> Option<usize> {
        *self.rendering.event_indexes[event.rank.to_index()].get(event.index as usize)?
    }

    /// Describes each pattern that never matched, and so may be why the entry or decision after some `citations` is absent.
    pub fn describe_missed_lines<'e>(
        &self,
        transcript: &Transcript<'_>,
        mut citations: impl Iterator<Item = &'e [EventId]>,
    ) -> Vec<String> {
        // A thread that prints nothing else after its request has no line that a pattern could miss.
        let is_last_line = |events: &[EventId]| match *events {
            [event] if matches!(self.trace.get_record(event).kind, RecordKind::Request { .. }) => {
                self.find_log_index(event).is_some_and(|index| !transcript.has_later_unmatched_line(index))
            }
            _ => false,
        };
        let is_certain = citations.any(is_last_line);
        let is_included = |action| !is_certain && matches!(action, LineAction::Enter(_) | LineAction::Decide(_));
        let mut doubts = transcript.rules.describe_unmatched_rules(&transcript.match_counts, is_included);
        if doubts.is_empty()
            && transcript.statements.iter().all(Vec::is_empty)
            && !transcript.rules.has_verified_patterns
        {
            doubts.push("no line matches a [[line]] or has the fixed form".into());
        }
        doubts
    }

    /// Returns the indexes of the log events that the earliest violation cites.
    pub fn list_cited_events(&self) -> Vec<usize> {
        let list_indexes = |violation: &Violation| {
            violation.events.iter().filter_map(|&event| self.find_log_index(event)).collect::<Vec<_>>()
        };
        let citations = self.violations.iter().map(list_indexes);
        citations.min_by_key(|indexes| indexes.iter().max().copied().unwrap_or(usize::MAX)).unwrap_or_default()
    }

    /// Quotes a line that the first violation cites, preferably one whose kind satisfies `is_preferred`.
    fn find_cited_line(&self, is_preferred: impl Fn(RecordKind) -> bool) -> Option<String> {
        let events = &self.violations.first()?.events;
        let event = events.iter().find(|&&event| is_preferred(self.trace.get_record(event).kind)).or(events.first());
        Some(format!(
            "the line \"{}\"",
            quote_line(event.and_then(|&event| self.trace.get_text(event)).unwrap_or_default())
        ))
    }
}
