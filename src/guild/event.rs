//! The event stream that the log, the trace and the statistics observe.

use std::{fmt, io};

use super::{AnyMessage, House, Message, Nanos, Rank, Violation};

/// A protocol-independent action of a thief. The rules are defined over facts only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment describes its only field")]
pub enum Fact {
    /// The thief began a rest. The driver emits this fact, only in a run with rests.
    Rests,
    /// The thief began to wait for a partner.
    Joined,
    /// The thief paired with `partner`.
    Paired { partner: Rank },
    /// The thief's pair entered the office.
    OfficeEnter,
    /// The thief's pair left the office.
    OfficeLeave,
    /// The thief drew `house` at random. The driver emits this fact.
    Drew { house: House },
    /// The thief was assigned `house`, and began to wait for it.
    Assigned { house: House },
    /// The thief's pair entered `house`.
    HouseEnter { house: House },
    /// The thief's pair left `house`, whose quarantine begins.
    HouseLeave { house: House },
    /// The thief ended the quarantine of `house`.
    HouseReopen { house: House },
    /// The thief retired, and takes part in no further robbery.
    Retired,
}

impl Fact {
    /// Returns the fact's `house` field, if it has one.
    pub(crate) fn get_house(self) -> Option<House> {
        match self {
            Self::Drew { house } | Self::Assigned { house } => Some(house),
            Self::HouseEnter { house } | Self::HouseLeave { house } | Self::HouseReopen { house } => Some(house),
            _ => None,
        }
    }
}

/// Formats the fact as the text that follows the thief's name in a log line.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rests => write!(f, "rests"),
            Self::Joined => write!(f, "looks for a partner"),
            Self::Paired { partner } => write!(f, "pairs with {partner}"),
            Self::OfficeEnter => write!(f, "enters the office"),
            Self::OfficeLeave => write!(f, "leaves the office"),
            Self::Drew { house } => write!(f, "draws {house}"),
            Self::Assigned { house } => write!(f, "is sent to {house}"),
            Self::HouseEnter { house } => write!(f, "breaks into {house}"),
            Self::HouseLeave { house } => write!(f, "leaves {house}"),
            Self::HouseReopen { house } => write!(f, "reopens {house}"),
            Self::Retired => write!(f, "retires"),
        }
    }
}

/// The recipients of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    /// Unicast to one thief.
    One(Rank),
    /// Broadcast to every thief except the sender.
    All,
}

impl Audience {
    /// Returns the number of recipients in a guild of `thief_count` thieves.
    pub fn count_recipients(self, thief_count: u32) -> u64 {
        match self {
            Self::One(_) => 1,
            Self::All => u64::from(thief_count - 1),
        }
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(rank) => rank.fmt(f),
            Self::All => f.write_str("all"),
        }
    }
}

/// The type and payload of an [`Event`].
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are the trace format's keys")]
pub enum EventKind<'a, M> {
    /// The thief sent its `id`-th message.
    Send { id: u64, to: Audience, message: M },
    /// The thief received the `id`-th message of `from`, with the Lamport timestamp `send_clock`.
    Receive { from: Rank, id: u64, send_clock: u64, message: M },
    /// The thief dropped the message just received, which a correct guild never delivers in `state`.
    Drop { message: M, state: &'static str },
    /// The thief deferred a request. Traces omit this event, because rerunning the protocol reproduces it.
    Defer { requester: Rank, requested_resource: &'a dyn fmt::Display },
    /// The thief emitted a fact.
    Fact(Fact),
    /// The thief entered the state `name`. `knowledge` formats its local data, as a suffix to `name`.
    State { name: &'static str, knowledge: &'a dyn fmt::Display },
    /// The network lost the `id`-th message of `from` on its way to the thief.
    Loss { from: Rank, id: u64, message: M },
    /// The thief's timer `id` expired.
    Timeout { id: u32 },
    /// The thief crashed, and has no further event.
    Crash,
    /// The thief received a stop request.
    Stop,
    /// The thief terminated normally.
    End,
}

/// An event of one thief.
#[derive(Clone, Copy)]
pub struct Event<'a, M = &'a dyn AnyMessage> {
    /// The thief's rank.
    pub rank: Rank,
    /// The time since the start of the run, on the thief's local clock.
    pub time: Nanos,
    /// The thief's Lamport clock.
    pub clock: u64,
    /// The event's type and payload.
    pub kind: EventKind<'a, M>,
}

impl<M: Message> Event<'_, M> {
    /// Converts the message to a trait object, for protocol-independent observers.
    pub(crate) fn erase_message_type(&self) -> Event<'_> {
        let kind = match self.kind {
            EventKind::Send { id, to, ref message } => EventKind::Send { id, to, message: message as &dyn AnyMessage },
            EventKind::Receive { from, id, send_clock, ref message } => {
                EventKind::Receive { from, id, send_clock, message: message as _ }
            }
            EventKind::Drop { ref message, state } => EventKind::Drop { message: message as _, state },
            EventKind::Defer { requester, requested_resource } => EventKind::Defer { requester, requested_resource },
            EventKind::Fact(fact) => EventKind::Fact(fact),
            EventKind::State { name, knowledge } => EventKind::State { name, knowledge },
            EventKind::Loss { from, id, ref message } => EventKind::Loss { from, id, message: message as _ },
            EventKind::Timeout { id } => EventKind::Timeout { id },
            EventKind::Crash => EventKind::Crash,
            EventKind::Stop => EventKind::Stop,
            EventKind::End => EventKind::End,
        };
        Event { rank: self.rank, time: self.time, clock: self.clock, kind }
    }
}

/// Identifies an event of a recorded run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId {
    /// The rank that recorded the event.
    pub rank: Rank,
    /// The event's index in that rank's history.
    pub index: u32,
}

/// A consumer of a run's events, such as the log or the trace writer. An error aborts the run.
pub trait Observer {
    /// Handles the next event.
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()>;

    /// Handles the violation that ends the run. Only a driver with the global state calls it.
    fn record_violation(&mut self, _violation: &Violation) -> io::Result<()> {
        Ok(())
    }

    /// Writes buffered output. Drivers call it before they sleep and when the run ends.
    fn flush(&mut self) -> io::Result<()>;
}
