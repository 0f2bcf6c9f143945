//! Serializes the audit result for the page.

use std::cell::LazyCell;

use serde::Serialize;
use serde_json::{Value, json};

use super::timeline::describe_event;
use crate::audit::{Audit, Verdict};
use crate::guild::{EventId, Nanos, Violation, capitalize_first_letter, format_truncated_lines};
use crate::trace::{CommonTime, History};

/// The verdict, its evidence and the summary. verdict.js declares the same JSON schema.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    verdict: Verdict,
    headline: String,
    disclaimer: Option<&'static str>,
    violations: Vec<Value>,
    inconclusive_reasons: Vec<String>,
    notes: Vec<Value>,
    unfinished_ranks: Vec<String>,
    truncations: Vec<String>,
    summary: Vec<(String, String)>,
    /// The duration of the audited events, if the trace continues after them.
    audited_until: Option<Nanos>,
    #[serde(skip)]
    duration: Nanos,
}

impl Findings {
    /// Builds the findings of a trace that has no further events.
    pub fn from_audit(audit: &Audit<'_>) -> Self {
        let trace = audit.trace;
        let serialize_event = |&event: &EventId| {
            let (rank, location) = (trace.header.format_rank(event.rank), trace.get_location(event));
            json!({
                "text": format!("{rank} {}", describe_event(audit, event)),
                "rank": event.rank,
                "line": location.line_number,
                "location": location.format_without_directory(),
            })
        };
        // This takes several passes over the trace, which a run without a violation does not need.
        let common_time = LazyCell::new(|| CommonTime::from_trace(trace, &audit.causality));
        let serialize_violation = |violation: &Violation| {
            json!({
                "rule": violation.get_rule_name(),
                "title": capitalize_first_letter(&violation.format_title()),
                "description": violation.why,
                "ranks": violation.thieves,
                "waitDescriptions": violation.waits,
                "events": violation.events.iter().map(serialize_event).collect::<Value>(),
                "times": violation.events.iter().map(|&event| common_time.get_time(event)).collect::<Value>(),
            })
        };
        let notes = audit.notes.iter().map(|note| {
            let events: Value = note.events.iter().map(serialize_event).collect();
            json!({"text": note.text, "count": note.count, "events": events})
        });
        Self {
            verdict: audit.verdict(),
            headline: audit.format_verdict(),
            disclaimer: audit.get_pass_disclaimer(),
            violations: audit.violations.iter().map(serialize_violation).collect(),
            inconclusive_reasons: audit.doubts.clone(),
            notes: notes.collect(),
            unfinished_ranks: format_truncated_lines(audit.iter_unfinished_ranks(), |rank| {
                audit.describe_last_state(rank)
            }),
            truncations: format_truncated_lines(trace.truncations.iter(), |location| {
                location.format_without_directory()
            }),
            summary: audit.build_summary_rows(),
            audited_until: None,
            duration: trace.histories.iter().filter_map(compute_duration).max().unwrap_or(0),
        }
    }

    /// Marks the findings as those of a prefix of the trace.
    pub fn into_provisional(self) -> Self {
        Self { audited_until: Some(self.duration), ..self }
    }
}

fn compute_duration(history: &History) -> Option<Nanos> {
    Some(history.records.last()?.time.saturating_sub(history.records.first()?.time))
}
