//! Notes: anomalies that violate no rule, but often explain a violation or weaken a `Pass` verdict.

use rayon::prelude::*;
use strum::VariantArray;

use super::visits::Visit;
use crate::guild::{EventId, Rank, escape_control_characters, format_thief_list, format_time};
use crate::summary::Summary;
use crate::trace::{Causality, Header, RecordKind, Trace};

/// The maximum number of unknown event names that get a separate note.
const MAX_UNKNOWN_EVENT_NOTES: usize = 8;

/// One kind of anomaly, with its first occurrence.
#[derive(Clone, Debug)]
pub struct Note {
    /// The description of the anomaly.
    pub text: String,
    /// The number of occurrences.
    pub count: u64,
    /// The events of the first occurrence. May be empty.
    pub events: Vec<EventId>,
}

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
enum Anomaly {
    #[strum(to_string = "a message overtook an earlier one from the same sender")]
    MessageReordered,
    #[strum(to_string = "a receive's Lamport clock is not past that of its send")]
    ClockNotMerged,
    #[strum(to_string = "a Lamport clock went backwards")]
    ClockDecreased,
    #[strum(to_string = "a rank's time went backwards")]
    TimeDecreased,
}

/// Returns the notes on message reordering, Lamport clocks and timestamps.
pub fn list_message_notes(trace: &Trace, causality: &Causality) -> Vec<Note> {
    let ranks = (0..trace.header.thief_count).into_par_iter().map(Rank);
    let create_receive_table = || vec![None; trace.histories.len()];
    let notes_by_rank: Vec<_> = ranks
        .map_init(create_receive_table, |latest_receives, rank| {
            find_rank_anomalies(trace, causality, rank, latest_receives)
        })
        .collect();
    let mut notes = Vec::new();
    for &anomaly in Anomaly::VARIANTS {
        let mut matching_notes = notes_by_rank.iter().filter_map(|notes| notes[anomaly as usize].as_ref());
        if let Some(first_note) = matching_notes.next() {
            let count = first_note.count + matching_notes.map(|note| note.count).sum::<u64>();
            notes.push(Note { count, ..first_note.clone() });
        }
    }
    notes
}

/// `latest_receives` maps each sender to the highest message id received and its receive event. The buffer is reused
/// across ranks, so entries whose event is not on `rank` are stale.
fn find_rank_anomalies(
    trace: &Trace,
    causality: &Causality,
    rank: Rank,
    latest_receives: &mut [Option<(u64, EventId)>],
) -> [Option<Note>; Anomaly::VARIANTS.len()] {
    let mut notes: [Option<Note>; Anomaly::VARIANTS.len()] = Default::default();
    let mut record_anomaly = |anomaly: Anomaly, events: [EventId; 2]| {
        let create_note = || Note { text: anomaly.to_string(), count: 0, events: events.into() };
        notes[anomaly as usize].get_or_insert_with(create_note).count += 1;
    };
    let records = causality.get_records(trace, rank);
    for (index, record) in (0..).zip(records) {
        let event = EventId { rank, index };
        if let RecordKind::Receive { from, id } = record.kind {
            match latest_receives[from.to_index()] {
                Some((later_id, latest_receive)) if latest_receive.rank == rank && later_id > id => {
                    record_anomaly(Anomaly::MessageReordered, [latest_receive, event])
                }
                _ => latest_receives[from.to_index()] = Some((id, event)),
            }
            let send = causality.get_matching_send(event, from);
            if let (Some(send_clock), Some(receive_clock)) = (trace.get_record(send).clock, record.clock)
                && receive_clock <= send_clock
            {
                record_anomaly(Anomaly::ClockNotMerged, [send, event]);
            }
        }
        if index > 0 {
            let previous_event = EventId { rank, index: index - 1 };
            if let (Some(previous_clock), Some(current_clock)) = (trace.get_record(previous_event).clock, record.clock)
                && current_clock < previous_clock
            {
                record_anomaly(Anomaly::ClockDecreased, [previous_event, event]);
            }
            if record.time < trace.get_record(previous_event).time {
                record_anomaly(Anomaly::TimeDecreased, [previous_event, event]);
            }
        }
    }
    notes
}

/// Returns the notes on skipped events whose names resemble no required event name.
pub fn list_skipped_line_notes(trace: &Trace) -> Vec<Note> {
    let mut unrecognized_events =
        trace.skipped_events.iter().filter(|skipped_event| skipped_event.suggested_name.is_none());
    let mut notes = Vec::new();
    for skipped_event in unrecognized_events.by_ref().take(MAX_UNKNOWN_EVENT_NOTES) {
        let text = format!(
            "skipped an unknown or ill-formed event \"{}\", first at {}",
            skipped_event.event_name, skipped_event.first_location
        );
        notes.push(Note { text, count: skipped_event.line_count, events: Vec::new() });
    }
    let count = unrecognized_events.map(|skipped_event| skipped_event.line_count).sum();
    if count > 0 {
        notes.push(Note { text: "skipped other unknown events".into(), count, events: Vec::new() });
    }
    notes
}

/// Returns the notes on cooldowns that are not checked because they do not exceed `header.tolerance`.
pub fn list_tolerance_notes(header: &Header) -> Vec<Note> {
    let resources = header.constraints.resources.iter().map(|resource| (resource.name.as_str(), resource.cooldown));
    let mut notes = Vec::new();
    for (resource_name, cooldown) in resources.chain([("the houses", header.get_quarantine_duration())]) {
        if header.has_shared_clock && (1..=header.tolerance).contains(&cooldown) {
            let (escaped_name, tolerance) = (escape_control_characters(resource_name), format_time(header.tolerance));
            let text = format!(
                "the cooldown of {escaped_name} was not timed, since it is within the tolerance of {tolerance}"
            );
            notes.push(Note { text, count: 1, events: Vec::new() });
        }
    }
    notes
}

/// Returns the notes that apply only to a complete trace: open visits, and thieves with no robbery.
pub fn list_complete_run_notes(trace: &Trace, visits: &[Visit], summary: Option<&Summary>) -> Vec<Note> {
    let mut notes = Vec::new();
    let have_visitors_ended =
        |visit: &Visit| visit.visitors.iter().all(|rank| trace.histories[rank.to_index()].has_ended());
    let mut open_visits = visits.iter().filter(|visit| visit.exits.is_empty() && have_visitors_ended(visit));
    if let Some(first_visit) = open_visits.next() {
        let is_guild = first_visit.instance.resource.is_guild();
        let visitor_name = if is_guild { "a pair".into() } else { trace.header.format_rank(first_visit.visitors[0]) };
        let text =
            format!("the run ends with {visitor_name} still inside {}", trace.format_instance(first_visit.instance));
        notes.push(Note { text, count: 1 + open_visits.count() as u64, events: vec![first_visit.get_first_entry()] });
    }
    let Some(summary) = summary else { return notes };
    let idle_ranks: Vec<Rank> =
        summary.sizes.ranks().filter(|rank| summary.robberies_per_thief[rank.to_index()] == 0).collect();
    if !idle_ranks.is_empty() && summary.robberies > 0 {
        let text = format!("{} never robbed, while others did", format_thief_list(idle_ranks));
        notes.push(Note { text, count: 1, events: Vec::new() });
    }
    notes
}
