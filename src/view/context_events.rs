//! Selects the context events: the events before a time range that determine the state at its start.

use foldhash::{HashMap, HashSet};

use super::{Timeline, visit_layout::TimelinePosition};
use crate::audit::Visit;
use crate::guild::{EventId, Nanos};
use crate::trace::RecordKind;

/// The number of output lines that a rank's panel displays.
const OUTPUT_LINE_COUNT: usize = 6;

/// Selects the context events from `earlier_events`, preserving their time order.
pub fn select_context_events(timeline: &Timeline<'_>, earlier_events: &[(Nanos, EventId)]) -> Vec<(Nanos, EventId)> {
    let trace = timeline.audit.trace;
    let visits = timeline.visit_layouts.iter().map(|layout| layout.visit).chain(find_last_visits(timeline));
    let visit_events: HashSet<EventId> = visits.flat_map(Visit::iter_all_events).collect();
    let in_flight_sends = find_in_flight_sends(timeline, earlier_events);

    let mut seen_kinds = HashSet::default();
    let mut line_counts = vec![0; trace.histories.len()];
    let mut is_context_event = |event: EventId| {
        let has_output_line = trace.get_text(event).is_some();
        line_counts[event.rank.to_index()] += usize::from(has_output_line);
        let is_required = match trace.get_record(event).kind {
            RecordKind::Send { .. } => in_flight_sends.contains_key(&event),
            RecordKind::Receive { from: sender, id } | RecordKind::Lost { from: sender, id } => {
                trace.find_send(sender, id).is_some_and(|send| in_flight_sends.contains_key(&send))
            }
            kind if trace.get_operation(kind).is_some() => visit_events.contains(&event),
            kind => seen_kinds.insert((event.rank, trace.get_subject(event), kind.get_event_name())),
        };
        is_required || (has_output_line && line_counts[event.rank.to_index()] <= OUTPUT_LINE_COUNT)
    };
    let mut context_events: Vec<_> =
        earlier_events.iter().rev().copied().filter(|&(_, event)| is_context_event(event)).collect();
    context_events.reverse();
    context_events
}

/// Finds each rank's last visits before the time range: to the office, to a house, and to any named resource.
fn find_last_visits<'a>(timeline: &Timeline<'a>) -> impl Iterator<Item = &'a Visit> {
    let mut last_visits = HashMap::default();
    for visit in timeline
        .audit
        .visits
        .iter()
        .filter(|visit| timeline.locate_event(visit.get_first_entry()) == TimelinePosition::Before)
    {
        let guild_resource = Some(visit.instance.resource).filter(|resource| resource.is_guild());
        for &rank in &visit.visitors {
            last_visits.insert((rank, guild_resource), visit);
        }
    }
    last_visits.into_values()
}

/// Maps each send that is still in flight after `earlier_events` to its number of pending receivers.
fn find_in_flight_sends(timeline: &Timeline<'_>, earlier_events: &[(Nanos, EventId)]) -> HashMap<EventId, u64> {
    let trace = timeline.audit.trace;
    let mut pending_receiver_counts = HashMap::default();
    for &(_, event) in earlier_events {
        match trace.get_record(event).kind {
            RecordKind::Send { to: recipients, .. } => {
                pending_receiver_counts.insert(event, recipients.count_recipients(trace.header.thief_count));
            }
            RecordKind::Receive { from: sender, id } | RecordKind::Lost { from: sender, id } => {
                let Some(send) = trace.find_send(sender, id) else { continue };
                pending_receiver_counts.entry(send).and_modify(|receiver_count| *receiver_count -= 1);
                if pending_receiver_counts.get(&send) == Some(&0) {
                    pending_receiver_counts.remove(&send);
                }
            }
            _ => {}
        }
    }
    pending_receiver_counts
}
