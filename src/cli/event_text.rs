//! Formats events for the log and for counterexamples.

use std::fmt;

use crate::guild::{AnyMessage, Event, EventKind, Fact, Rank};

/// Tracks each thief's partner, so that a pair's events can name both.
pub struct EventDescriber {
    partners: Vec<Rank>,
}

/// An event's description, which follows the thief's name in a log line.
pub struct EventText<'a> {
    kind: EventKind<'a, &'a dyn AnyMessage>,
    partner: Rank,
}

impl EventDescriber {
    pub fn new(thief_count: u32) -> Self {
        Self { partners: (0..thief_count).map(Rank).collect() }
    }

    pub fn describe_event<'a>(&mut self, event: &Event<'a>) -> EventText<'a> {
        if let EventKind::Fact(Fact::Paired { partner }) = event.kind {
            self.partners[event.rank.to_index()] = partner;
        }
        EventText { kind: event.kind, partner: self.partners[event.rank.to_index()] }
    }
}

impl fmt::Display for EventText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            EventKind::Fact(
                fact @ (Fact::Rests
                | Fact::Drew { .. }
                | Fact::Joined
                | Fact::Paired { .. }
                | Fact::HouseReopen { .. }
                | Fact::Retired),
            ) => fact.fmt(f),
            EventKind::Fact(fact) => write!(f, "{fact} with {}", self.partner),
            EventKind::Send { to, message, .. } => write!(f, "sends {message} to {to}"),
            EventKind::Receive { from, message, .. } => write!(f, "receives {message} from {from}"),
            EventKind::Drop { message, state } => write!(f, "drops {message}, which cannot come in {state}"),
            EventKind::Defer { requester, requested_resource } => {
                write!(f, "defers the request of {requester} for {requested_resource}")
            }
            EventKind::State { name, knowledge } => write!(f, "is in {name}{knowledge}"),
            EventKind::Loss { from, message, .. } => write!(f, "never gets {message} from {from}: it is lost"),
            EventKind::Timeout { id } => write!(f, "reaches its timeout {id}"),
            EventKind::Crash => f.write_str("crashes"),
            EventKind::Stop => f.write_str("is asked to stop"),
            EventKind::End => f.write_str("finishes"),
        }
    }
}
