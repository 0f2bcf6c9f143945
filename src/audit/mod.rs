//! Checks the guild's five rules and each resource's rule against a trace, using the happens-before relation.
//!
//! The audit is an independent check: it shares no code with the protocols or the live monitor. Two visits that no
//! message chain orders count as overlapping, even if their timestamps do not overlap.

mod capacity;
mod clock_snapshots;
mod cooldown;
mod diagnostics;
mod exclusion;
mod guild;
mod notes;
mod peak;
mod properties;
mod reopen_queue;
mod report;
mod requests;
mod requirements;
mod resource_visits;
mod statistics;
mod traversal;
mod vector_clocks;
mod violations;
mod visits;

pub(crate) use cooldown::Cooldown;
use itertools::Itertools;
pub(crate) use notes::Note;
pub(crate) use properties::list_rule_names;
pub(crate) use requirements::AppliedRule;
use serde::Serialize;
pub(crate) use visits::Visit;

use self::properties::RunHistory;
use self::traversal::{TraversalResult, traverse_events};
use crate::guild::{Rank, ResourceId, Rule, Violation};
use crate::summary::{ResourceUsage, Summary, UsageSummary};
use crate::trace::{Causality, Trace, TraceReadError};

/// The outcome of an audit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every resource was visited, every rank finished or was stopped deliberately, and no rule was violated.
    Pass,
    /// A rule was violated, or the run deadlocked, hung or crashed.
    Broken,
    /// No rule is violated, but an injected failure keeps thieves waiting for ever.
    Blocked,
    /// The recorded events violate no rule, but the trace is truncated.
    Incomplete,
    /// The trace has no visit, misspells a required event or key, or contains a `gildia_doubt` record.
    Inconclusive,
}

/// The numbers of events, pairs and visits that the audit checked.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CheckedCounts {
    /// The number of events in the consistent prefix.
    pub events: u64,
    /// The number of pairs formed.
    pub pairs: usize,
    /// The number of office visits.
    pub office_visits: usize,
    /// The number of house visits.
    pub house_visits: usize,
    /// The number of completed quarantines.
    pub quarantines: usize,
}

/// The result of auditing a trace. `Display` formats the text report.
#[derive(Debug)]
pub struct Audit<'a> {
    /// The audited trace.
    pub trace: &'a Trace,
    /// The consistent prefix of `trace` and its causal order.
    pub causality: Causality,
    /// All visits, in the causal order of their first entries.
    pub visits: Vec<Visit>,
    pub(crate) pairs: Vec<guild::Pair>,
    /// The first violation of each violated rule.
    pub violations: Vec<Violation>,
    /// The reasons why the verdict cannot be `Pass`, even if the traced program is correct.
    pub doubts: Vec<String>,
    /// The number of `doubts`, at their end, that name a rule which the run did not exercise.
    pub(crate) untested_rule_count: usize,
    /// The rules that apply to the trace.
    pub(crate) rules: Vec<AppliedRule>,
    /// Anomalies that violate no rule.
    pub notes: Vec<Note>,
    /// The numbers of checked events, pairs and visits.
    pub checked_counts: CheckedCounts,
    /// The guild's statistics, or `None` if the trace declares no guild.
    pub summary: Option<Summary>,
    /// The message and resource statistics, which do not require a guild.
    pub usage: UsageSummary,
}

impl<'a> Audit<'a> {
    /// Audits the longest consistent prefix of `trace`.
    pub fn of(trace: &'a Trace) -> Result<Self, TraceReadError> {
        statistics::check_usage_size(trace)?;
        let causality = Causality::from_trace(trace)?;
        let (traversal_result, (mut notes, statistics)) = rayon::join(
            || traverse_events(trace, &causality),
            || (notes::list_message_notes(trace, &causality), statistics::collect_event_statistics(trace, &causality)),
        );
        let TraversalResult { visits, pairs, requests, mut violations, unmatched_events } = traversal_result?;
        let iter_visits = |resource_id| visits.iter().filter(move |visit| visit.instance.resource == resource_id);
        let checked_counts = CheckedCounts {
            events: causality.count_events(),
            pairs: pairs.len(),
            office_visits: iter_visits(ResourceId::OFFICE).count(),
            house_visits: iter_visits(ResourceId::HOUSES).count(),
            quarantines: iter_visits(ResourceId::HOUSES).filter(|visit| !visit.reopenings.is_empty()).count(),
        };

        let mut doubts = diagnostics::describe_misspellings(trace);
        doubts.extend(trace.doubts.iter().map(|doubt| doubt.why.clone()));
        doubts.extend(diagnostics::describe_unmatched_exits(trace, &unmatched_events));
        let is_complete = is_trace_complete(trace, &causality);
        let run = RunHistory {
            trace,
            causality: &causality,
            visits: &visits,
            requests: &requests,
            reentries: &unmatched_events.reentries,
            is_complete,
        };
        let resources = requirements::list_resource_histories(run, &violations);
        let mut suppressed_rules = unmatched_events.suppressed_rules;
        suppressed_rules.extend(trace.doubts.iter().filter_map(|doubt| doubt.suppressed_rule));
        let is_reliable = |resource: ResourceId| {
            !unmatched_events.exits.contains_key(&resource)
                && !suppressed_rules.contains(&resource.get_exclusion_rule())
        };
        let rules = requirements::apply_rules(run, &resources, checked_counts, is_reliable, &mut violations);
        if trace.doubts.iter().any(|doubt| doubt.withholds) {
            violations.clear();
        }
        violations.retain(|violation| !suppressed_rules.contains(&violation.rule));
        violations.retain(|violation| !diagnostics::is_explained_by_misspelling(trace, violation.rule));
        if trace.violations.is_empty() {
            diagnostics::append_missing_record_hints(trace, &mut violations);
        }
        violations::add_recorded_violations(trace, &causality, &mut violations);

        let usage = statistics::compute_usage(trace, &causality, &statistics, &resources);
        let summary = statistics::build_summary(trace, &causality, statistics, &visits);
        let untested_rules = if is_complete { describe_untested_rules(&rules) } else { Vec::new() };
        let untested_rule_count = untested_rules.len();
        doubts.extend(untested_rules);
        notes.extend(unmatched_events.reopenings);
        notes.extend(notes::list_tolerance_notes(&trace.header));
        notes.extend(notes::list_skipped_line_notes(trace));
        if is_complete {
            notes.extend(notes::list_complete_run_notes(trace, &visits, summary.as_ref()));
        }
        Ok(Self {
            trace,
            causality,
            visits,
            pairs,
            violations,
            doubts,
            untested_rule_count,
            rules,
            notes,
            checked_counts,
            summary,
            usage,
        })
    }

    /// Returns the verdict. Violations take precedence over doubts, and doubts over truncation.
    pub fn verdict(&self) -> Verdict {
        if self.violations.iter().any(|violation| violation.rule != Rule::Blocked) {
            Verdict::Broken
        } else if !self.violations.is_empty() {
            Verdict::Blocked
        } else if !self.doubts.is_empty() {
            Verdict::Inconclusive
        } else if !is_trace_complete(self.trace, &self.causality) {
            Verdict::Incomplete
        } else {
            Verdict::Pass
        }
    }

    /// Counts each rank's visits to named resources, the office and houses.
    pub(crate) fn count_entries_per_rank(&self) -> Vec<u64> {
        let mut entry_counts = vec![0; self.trace.histories.len()];
        let visits = self.visits.iter().filter(|visit| statistics::is_first_of_line(self.trace, visit));
        for visitor in visits.flat_map(|visit| &visit.visitors) {
            entry_counts[visitor.to_index()] += 1;
        }
        entry_counts
    }

    /// Formats the statistics as `(label, text)` rows.
    pub(crate) fn build_summary_rows(&self) -> Vec<(String, String)> {
        let mut rows = self.summary.as_ref().map_or_else(|| self.usage.format_rows(), Summary::format_rows);
        rows.extend(self.usage.resources.iter().map(ResourceUsage::format_row));
        rows
    }

    /// Iterates over the ranks whose `end` or `cut` record is not in the consistent prefix.
    pub(crate) fn iter_unfinished_ranks(&self) -> impl Iterator<Item = Rank> {
        self.trace.header.iter_ranks().filter(|&rank| !self.causality.is_rank_complete(self.trace, rank))
    }
}

/// Returns each distinct reason why a rule was not exercised.
fn describe_untested_rules(rules: &[AppliedRule]) -> Vec<String> {
    if rules.is_empty() {
        return vec!["there is no resource and no guild, so no rule was put to the test".into()];
    }
    rules.iter().filter_map(|rule| rule.untested_reason.clone()).unique().collect()
}

fn is_trace_complete(trace: &Trace, causality: &Causality) -> bool {
    trace.truncations.is_empty() && trace.header.iter_ranks().all(|rank| causality.is_rank_complete(trace, rank))
}
