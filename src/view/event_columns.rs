//! Serializes a timeline's events for the page. run.js declares the same JSON schema. −1 encodes `None`.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::{Timeline, state_deltas::StateDeltas, timeline::format_delay};
use crate::guild::{Audience, EventId, Fact, Nanos, Rank, escape_control_characters};
use crate::trace::{RecordKind, Trace};

/// The events in columnar layout.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventColumns {
    /// The time since the previous event. Delta encoding shortens the JSON.
    time_delta: Vec<u64>,
    rank: Vec<u32>,
    /// An index into the deduplicated descriptors.
    descriptor: Vec<usize>,
    /// For a receive, its position minus the position of the matching send; otherwise 0.
    send_offset: Vec<usize>,
    clock: Vec<i64>,
    line: Vec<u32>,
}

/// The properties that many events share.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EventDescriptor {
    /// The value of the `ev` key.
    event_type: &'static str,
    /// The rank or the house that the event refers to.
    subject: i64,
    /// The message kind, the state name, or the requested resource.
    name: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_line: Option<String>,
    /// The name of the token that the message transfers.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    thread: u32,
    is_delayed: bool,
    is_dropped: bool,
}

/// A descriptor before formatting, which is cheaper to deduplicate.
#[derive(PartialEq, Eq, Hash)]
struct DescriptorKey<'a> {
    record_kind: RecordKind,
    message_kind: Option<u32>,
    content: Option<MessageContent<'a>>,
    output_line: Option<&'a str>,
    /// The rank that waits, if the event is a request.
    requester: Option<Rank>,
    thread: u32,
    delay: Nanos,
    is_dropped: bool,
}

/// A message's content, excluding its kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum MessageContent<'a> {
    /// An index into [`StateDeltas::message_texts`].
    TextIndex(u32),
    Payload(&'a str),
    Fields {
        house: Option<u32>,
        stamp: Option<u64>,
    },
}

pub fn encode_optional_number(number: Option<impl TryInto<i64>>) -> i64 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(-1)
}

pub fn build_event_columns(
    timeline: &Timeline<'_>,
    state_deltas: Option<&StateDeltas>,
) -> (EventColumns, Vec<EventDescriptor>) {
    let trace = timeline.audit.trace;
    let get_content = |send_position: usize| match state_deltas {
        Some(state_deltas) => MessageContent::TextIndex(state_deltas.text_indices[send_position]),
        None => get_recorded_content(trace, timeline.events[send_position].1),
    };
    let mut columns = EventColumns::default();
    let mut keys: IndexSet<_, RandomState> = IndexSet::default();
    let mut previous_time = 0;
    for (position, (time, event, record)) in timeline.iter_records().enumerate() {
        let send_position = timeline.find_send_position(event);
        let (record_kind, content) = match record.kind {
            RecordKind::Send { .. } => (record.kind, Some(get_content(position))),
            RecordKind::Receive { from, .. } => (RecordKind::Receive { from, id: 0 }, send_position.map(get_content)),
            record_kind => (record_kind, None),
        };
        let key = DescriptorKey {
            record_kind,
            message_kind: timeline.get_message_kind(event),
            content,
            output_line: trace.get_text(event),
            requester: matches!(record_kind, RecordKind::Request { .. }).then(|| trace.get_subject(event)),
            thread: trace.get_thread(event),
            delay: trace.get_delay(event),
            is_dropped: trace.is_dropped(event),
        };
        columns.descriptor.push(keys.insert_full(key).0);
        columns.time_delta.push(time - previous_time);
        columns.rank.push(event.rank.0);
        columns.send_offset.push(send_position.map_or(0, |send_position| position - send_position));
        columns.clock.push(encode_optional_number(record.clock));
        columns.line.push(record.line_number);
        previous_time = time;
    }
    (columns, keys.iter().map(|key| build_descriptor(trace, key, state_deltas)).collect())
}

fn get_recorded_content(trace: &Trace, send: EventId) -> MessageContent<'_> {
    let details = trace.histories[send.rank.to_index()].get_details(send.index);
    let fields = MessageContent::Fields { house: details.house.map(|house| house.0), stamp: details.stamp };
    trace.get_payload(send).map_or(fields, MessageContent::Payload)
}

fn build_descriptor(trace: &Trace, key: &DescriptorKey<'_>, state_deltas: Option<&StateDeltas>) -> EventDescriptor {
    let name = match key.record_kind {
        RecordKind::State { name } => &trace.names[name as usize],
        RecordKind::Request { resource } => &trace.get_resource(resource).name,
        _ => key.message_kind.map_or("", |name| &trace.names[name as usize]),
    };
    let (message, token) = match (key.content, state_deltas) {
        (Some(MessageContent::TextIndex(index)), Some(deltas)) => deltas.message_texts[index as usize].clone(),
        _ => (escape_control_characters(&format_message(name, key.content)), None),
    };
    let description = match key.record_kind {
        RecordKind::Send { to: Audience::All, .. } => format!("sends {message} to all"),
        RecordKind::Send { to: Audience::One(recipient), .. } => {
            format!("sends {message} to {}", trace.header.format_rank(recipient))
        }
        RecordKind::Receive { from: sender, .. } => {
            let drop_suffix = if key.is_dropped { ", and drops it" } else { "" };
            let (sender, delay_suffix) = (trace.header.format_rank(sender), format_delay(key.delay));
            format!("receives {message} from {sender}{delay_suffix}{drop_suffix}")
        }
        RecordKind::State { .. } => format!("enters {}", escape_control_characters(name)),
        record_kind => trace.describe_record(record_kind),
    };
    EventDescriptor {
        event_type: key.record_kind.get_event_name(),
        subject: encode_optional_number(key.requester.map(|rank| rank.0).or(get_subject_id(key.record_kind))),
        name: name.into(),
        description,
        output_line: key.output_line.map(escape_control_characters),
        token,
        thread: key.thread,
        is_delayed: key.delay > 0,
        is_dropped: key.is_dropped,
    }
}

fn format_message(kind: &str, content: Option<MessageContent<'_>>) -> String {
    match content {
        Some(MessageContent::Payload(payload)) => format!("{kind} {payload}"),
        Some(MessageContent::Fields { house: Some(house), stamp: Some(stamp) }) => {
            format!("{kind} (house {house}, stamp {stamp})")
        }
        Some(MessageContent::Fields { house: Some(house), .. }) => format!("{kind} (house {house})"),
        Some(MessageContent::Fields { stamp: Some(stamp), .. }) => format!("{kind} (stamp {stamp})"),
        _ => kind.into(),
    }
}

/// Returns the rank or the house number that `record_kind` refers to.
fn get_subject_id(record_kind: RecordKind) -> Option<u32> {
    match record_kind {
        RecordKind::Send { to: Audience::One(rank), .. }
        | RecordKind::Receive { from: rank, .. }
        | RecordKind::Fact(Fact::Paired { partner: rank }) => Some(rank.0),
        RecordKind::Fact(fact) => fact.get_house().map(|house| house.0),
        _ => None,
    }
}
