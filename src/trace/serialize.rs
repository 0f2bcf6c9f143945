//! Serialization of a trace's lines, for gildia's own runs and for the judge's recordings.

use std::fmt::Display;

use super::json_line::JsonLine;
use crate::guild::{Audience, Details, Event, EventKind, Fact, Nanos, Rank, Violation};

/// The `ev` of an event line, with the keys that are specific to it. A key whose value is `None` is omitted.
#[derive(Clone, Copy)]
pub enum EventFields<'a> {
    Send {
        id: u64,
        to: Audience,
        kind: &'a str,
        details: Details,
        request: Option<&'a str>,
    },
    Receive {
        from: Rank,
        id: u64,
        delayed_ns: Option<Nanos>,
    },
    Fact(Fact),
    State {
        name: &'a str,
    },
    Enter {
        resource: &'a str,
        instance: Option<&'a str>,
        units: Option<u32>,
        class: Option<&'a str>,
        subject: Option<u32>,
    },
    Leave {
        resource: &'a str,
        instance: Option<&'a str>,
        subject: Option<u32>,
    },
    Request {
        resource: &'a str,
        subject: Option<u32>,
    },
    Decide {
        agreement: &'a str,
        instance: Option<&'a str>,
        value: &'a str,
        subject: Option<u32>,
    },
    Line,
    Dropped,
    Lost {
        from: Rank,
        id: u64,
    },
    Timeout {
        id: u32,
    },
    Crash,
    Stop,
    End,
    Cut,
}

/// Appends the line of a live `event`. A deferral has no line.
pub fn serialize_live_event(event: &Event<'_>, buffer: &mut Vec<u8>) {
    let mut sent_message = None;
    let fields = match event.kind {
        EventKind::Send { id, to, message } => {
            sent_message = Some(message);
            EventFields::Send {
                id,
                to,
                kind: message.get_kind_name(),
                details: message.get_trace_details(),
                request: None,
            }
        }
        EventKind::Receive { from, id, .. } => EventFields::Receive { from, id, delayed_ns: None },
        EventKind::Fact(fact) => EventFields::Fact(fact),
        EventKind::State { name, .. } => EventFields::State { name },
        EventKind::Drop { .. } => EventFields::Dropped,
        EventKind::Loss { from, id, .. } => EventFields::Lost { from, id },
        EventKind::Timeout { id } => EventFields::Timeout { id },
        EventKind::Crash => EventFields::Crash,
        EventKind::Stop => EventFields::Stop,
        EventKind::End => EventFields::End,
        EventKind::Defer { .. } => return,
    };
    serialize_event(event.rank, event.time, Some(event.clock), None, fields, sent_message, buffer);
}

/// Appends an event line. `clock` is the Lamport clock, and `text` is the message or the program's output line.
#[inline]
pub fn serialize_event(
    rank: Rank,
    time: Nanos,
    clock: Option<u64>,
    thread: Option<u32>,
    fields: EventFields<'_>,
    text: Option<impl Display>,
    buffer: &mut Vec<u8>,
) {
    let mut line = JsonLine::new(buffer);
    line.write_number("rank", rank.0).write_number("t", time).write_optional_number("clock", clock);
    match fields {
        EventFields::Send { id, to, kind, details, request } => {
            line.write_value("ev", "send").write_number("id", id);
            match to {
                Audience::One(recipient) => line.write_number("to", recipient.0),
                Audience::All => line.write_value("to", "all"),
            };
            line.write_value("kind", kind).write_optional_number("stamp", details.stamp);
            line.write_optional_number("house", details.house.map(|house| house.0));
            line.write_optional_number("partner", details.partner.map(|partner| partner.0));
            line.write_optional_number("partner_stamp", details.partner_stamp).write_optional_text("request", request)
        }
        EventFields::Receive { from, id, delayed_ns } => {
            line.write_value("ev", "recv").write_number("from", from.0).write_number("id", id);
            line.write_optional_number("delayed_ns", delayed_ns)
        }
        EventFields::Fact(fact) => {
            line.write_value("ev", <&str>::from(fact));
            match fact {
                Fact::Paired { partner } => line.write_number("partner", partner.0),
                _ => line.write_optional_number("house", fact.get_house().map(|house| house.0)),
            }
        }
        EventFields::State { name } => line.write_value("ev", "state").write_value("name", name),
        EventFields::Enter { resource, instance, units, class, subject } => {
            line.write_value("ev", "enter").write_value("resource", resource).write_optional_text("instance", instance);
            line.write_optional_number("units", units)
                .write_optional_text("class", class)
                .write_optional_number("for", subject)
        }
        EventFields::Leave { resource, instance, subject } => {
            line.write_value("ev", "leave").write_value("resource", resource);
            line.write_optional_text("instance", instance).write_optional_number("for", subject)
        }
        EventFields::Request { resource, subject } => {
            line.write_value("ev", "request").write_value("resource", resource).write_optional_number("for", subject)
        }
        EventFields::Decide { agreement, instance, value, subject } => {
            line.write_value("ev", "decide").write_value("agreement", agreement).write_value("value", value);
            line.write_optional_text("instance", instance).write_optional_number("for", subject)
        }
        EventFields::Line => line.write_value("ev", "line"),
        EventFields::Dropped => line.write_value("ev", "dropped"),
        EventFields::Lost { from, id } => {
            line.write_value("ev", "lost").write_number("from", from.0).write_number("id", id)
        }
        EventFields::Timeout { id } => line.write_value("ev", "timeout").write_number("id", id),
        EventFields::Crash => line.write_value("ev", "crash"),
        EventFields::Stop => line.write_value("ev", "stop"),
        EventFields::End => line.write_value("ev", "end"),
        EventFields::Cut => line.write_value("ev", "cut"),
    };
    line.write_optional_number("thread", thread).write_optional_text("text", text).finish();
}

/// Appends a `gildia_verdict` line.
pub fn serialize_verdict(violation: &Violation, buffer: &mut Vec<u8>) {
    JsonLine::new(buffer).write_value("ev", "gildia_verdict").write_value("violation", violation).finish();
}

/// Appends a `gildia_doubt` line that marks the causal order as unreliable.
pub fn serialize_doubt(reason: &str, buffer: &mut Vec<u8>) {
    let mut line = JsonLine::new(buffer);
    line.write_value("ev", "gildia_doubt").write_value("why", reason).write_value("withholds", &true).finish();
}
