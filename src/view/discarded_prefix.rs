//! Shortens the trace that a live page draws. No verdict is ever computed from a shortened trace.

use foldhash::{HashMap, HashSet};

use super::{Timeline, visit_layout::TimelinePosition};
use crate::audit::Visit;
use crate::driver::rerun::{DivergenceError, Rerun};
use crate::guild::{EventId, Fact, ResourceId};
use crate::trace::{Location, RecordKind};

/// What a timeline needs to know about the events before it. The default value represents a complete trace.
#[derive(Default)]
pub struct DiscardedPrefix {
    /// For each rank, the number of leading events that were retained from the prefix.
    retained_counts: Vec<u32>,
    /// The number of visits to each resource that began in the prefix.
    pub(super) visit_counts: HashMap<ResourceId, usize>,
    /// The protocol state after the prefix, or the location where the replay diverged from the trace.
    protocol_state: Option<Result<Box<dyn Rerun>, Location>>,
    /// The start time of the run.
    pub origin: Option<i128>,
}

impl DiscardedPrefix {
    /// Summarizes the events before the time range of `timeline`, and returns those that can be removed. The messages
    /// among the last `message_margin` of them are retained, because they relate one partner's entry to the other's exit.
    pub fn from_timeline(timeline: &Timeline<'_>, message_margin: usize) -> (Self, HashSet<EventId>) {
        let discarded_events = select_discarded_events(timeline, message_margin);
        let mut retained_counts: Vec<u32> =
            timeline.iter_ranks().map(|rank| timeline.count_earlier_events(rank)).collect();
        for event in &discarded_events {
            retained_counts[event.rank.to_index()] -= 1;
        }
        let mut visit_counts = timeline.prefix.map(|prefix| prefix.visit_counts.clone()).unwrap_or_default();
        for visit in &timeline.audit.visits {
            let is_counted = visit.entries.iter().any(|entry| timeline.is_in_prefix(entry.event));
            if !is_counted && visit.entries.iter().any(|entry| timeline.is_before_range(entry.event)) {
                *visit_counts.entry(visit.instance.resource).or_default() += 1;
            }
        }
        let (protocol_state, origin) = (replay_to_range_start(timeline), Some(timeline.origin));
        (Self { retained_counts, visit_counts, protocol_state, origin }, discarded_events)
    }

    /// Counts the events that were retained from the prefix.
    pub fn count_retained_events(&self) -> usize {
        self.retained_counts.iter().map(|&retained_count| retained_count as usize).sum()
    }

    pub(super) fn contains_event(&self, event: EventId) -> bool {
        self.retained_counts.get(event.rank.to_index()).is_some_and(|&retained_count| event.index < retained_count)
    }
}

/// Selects the events before the time range, except the unreleased visits, the current pairs, the recent messages and
/// the other context events. A visit, a pair or a message is retained or discarded as a whole.
fn select_discarded_events(timeline: &Timeline<'_>, message_margin: usize) -> HashSet<EventId> {
    let (audit, trace) = (timeline.audit, timeline.audit.trace);
    let earlier_events: Vec<EventId> =
        audit.causality.iter_in_causal_order().filter(|&event| timeline.is_before_range(event)).collect();
    let recent_events: HashSet<EventId> = earlier_events.iter().rev().take(message_margin).copied().collect();
    let is_on_page = |event: EventId| timeline.find_position(event).is_some();

    let range_start = TimelinePosition::At(timeline.context_event_count);
    let unreleased_layouts = timeline.visit_layouts.iter().filter(|layout| layout.release_position >= range_start);
    let mut retained_facts: HashSet<EventId> =
        unreleased_layouts.map(|layout| layout.visit).flat_map(Visit::iter_all_events).collect();
    for pair in &audit.pairs {
        let is_retained = |&index: &usize| retained_facts.contains(&audit.visits[index].get_first_entry());
        if pair.visit_indexes.iter().any(is_retained) || pair.paired_events.iter().copied().any(is_on_page) {
            retained_facts.extend(&pair.paired_events);
        }
    }

    let is_message_retained = |send: EventId| recent_events.contains(&send) || is_on_page(send);
    let is_retained = |event: EventId| match trace.get_record(event).kind {
        RecordKind::Send { .. } => is_message_retained(event),
        RecordKind::Receive { from, .. } => is_message_retained(audit.causality.get_matching_send(event, from)),
        RecordKind::Fact(Fact::Paired { .. }) => retained_facts.contains(&event),
        kind if trace.get_operation(kind).is_some() => retained_facts.contains(&event),
        _ => is_on_page(event),
    };
    earlier_events.into_iter().filter(|&event| !is_retained(event)).collect()
}

/// Replays the protocol up to the start of the time range. Returns `None` if the protocol is unavailable or `timeline`
/// is a sample.
pub(super) fn replay_to_range_start(timeline: &Timeline<'_>) -> Option<Result<Box<dyn Rerun>, Location>> {
    let (audit, trace) = (timeline.audit, timeline.audit.trace);
    let mut protocol_state = match timeline.prefix.and_then(|prefix| prefix.protocol_state.as_ref()) {
        Some(Ok(protocol_state)) => protocol_state.clone_boxed(),
        Some(Err(location)) => return Some(Err(location.clone())),
        None => timeline.protocol.filter(|_| !timeline.is_sample)?.rerun(&trace.header)?,
    };
    let needs_replay = |&event: &EventId| timeline.is_before_range(event) && !timeline.is_in_prefix(event);
    let replay_result = audit
        .causality
        .iter_in_causal_order()
        .filter(needs_replay)
        .try_for_each(|event| protocol_state.apply_event(trace, event).map(drop));
    Some(replay_result.map(|()| protocol_state).map_err(|DivergenceError(event)| trace.get_location(event)))
}
