//! Diagnostics that distinguish a malformed trace from an incorrect program: misspelled and missing events.

use foldhash::HashSet;

use super::resource_visits::UnmatchedEvents;
use crate::guild::{Rank, Rule, Violation, format_count};
use crate::trace::{History, Trace};

/// Returns the event names whose absence from a trace causes a false violation of `rule`.
fn get_required_events(rule: Rule) -> &'static [&'static str] {
    match rule {
        Rule::Pairing => &["send", "recv", "paired", "house_enter", "house_leave"],
        Rule::Paperwork => &["send", "recv", "paired", "office_enter", "office_leave", "house_enter", "house_leave"],
        Rule::Office => &["send", "recv", "paired", "office_leave"],
        Rule::House => &["send", "recv", "paired", "house_enter", "house_leave"],
        Rule::Quarantine => &["send", "recv", "paired", "house_enter", "house_leave", "house_reopen"],
        Rule::Resource(_) => &["send", "recv", "enter", "leave", "reopen"],
        Rule::Property(_) => &["send", "recv", "enter", "leave", "request", "decide"],
        Rule::Deadlock | Rule::Livelock | Rule::Blocked | Rule::Bug | Rule::Stuck | Rule::Crashed => &[],
    }
}

/// Returns one message for each unknown `ev` value that resembles a required event name.
pub fn describe_misspellings(trace: &Trace) -> Vec<String> {
    let mut messages = Vec::new();
    for skipped_event in &trace.skipped_events {
        if let Some(suggested_name) = skipped_event.suggested_name {
            let (event_name, count_text, first_location) = (
                &skipped_event.event_name,
                format_count(skipped_event.line_count, "time", "times"),
                &skipped_event.first_location,
            );
            messages
                .push(format!("\"{event_name}\" is no event ({count_text}, first at {first_location}): it probably means \"{suggested_name}\""));
        }
    }
    messages
}

/// Returns one message for each resource that has an exit without a matching entry.
pub fn describe_unmatched_exits(trace: &Trace, unmatched_events: &UnmatchedEvents) -> Vec<String> {
    let messages = unmatched_events.exits.values().map(|&(event, count)| {
        let description = trace.describe_event(event);
        let (count_text, first_location) = (format_count(count, "time", "times"), trace.get_location(event));
        trace.append_program_line(
            format!("{description} without having entered it ({count_text}, first at {first_location})"),
            event,
        )
    });
    messages.collect()
}

/// Whether a violation of `rule` may be a false positive caused by a misspelled event name.
pub fn is_explained_by_misspelling(trace: &Trace, rule: Rule) -> bool {
    // In version 2, "enter" or "reopened" without a prefix matches a resource event, but may be a misspelled guild
    // event.
    let is_misspelled = |event_name: &&str| {
        trace.has_misspelled_event(event_name)
            || event_name.split_once('_').is_some_and(|(_, verb)| trace.has_misspelled_event(verb))
    };
    get_required_events(rule).iter().any(is_misspelled)
}

/// Appends to each violation's description the missing record kinds that could explain the violation.
pub fn append_missing_record_hints(trace: &Trace, violations: &mut [Violation]) {
    if violations.is_empty() {
        return;
    }
    let list_event_names =
        |history: &History| history.records.iter().map(|record| record.kind.get_event_name()).collect();
    let event_names_by_rank: Vec<HashSet<&str>> = trace.histories.iter().map(list_event_names).collect();
    let all_event_names: HashSet<&str> = event_names_by_rank.iter().flatten().copied().collect();
    for violation in violations.iter_mut().filter(|violation| !matches!(violation.rule, Rule::Property(_))) {
        if matches!(violation.rule, Rule::Resource(_)) && violation.thieves.len() == 1 {
            // Program order already orders the visits of a single rank.
            continue;
        }
        let needs_reopenings = !trace.header.has_shared_clock
            && match violation.rule {
                Rule::Resource(index) => trace.header.constraints.resources[index as usize].cooldown > 0,
                _ => true,
            };
        let is_required = |event_name: &str| needs_reopenings || !event_name.ends_with("reopen");
        let is_missing = |event_name: &&str| is_required(event_name) && !all_event_names.contains(event_name);
        let missing_events: Vec<&str> =
            get_required_events(violation.rule).iter().copied().filter(is_missing).collect();
        let ranks_without_receives: Vec<Rank> = violation
            .thieves
            .iter()
            .copied()
            .filter(|rank| !event_names_by_rank[rank.to_index()].contains("recv"))
            .collect();
        if !missing_events.is_empty() {
            let missing_events = missing_events.join(" or ");
            violation.why += &format!(
                ". The trace has no {missing_events} anywhere, so perhaps the program only fails to record that"
            );
        } else if !ranks_without_receives.is_empty() {
            let ranks_without_receives = trace.header.format_ranks(ranks_without_receives);
            violation.why += &format!(
                ". The trace has no recv by {ranks_without_receives}, so perhaps the program only fails to record what they receive"
            );
        }
    }
}
