//! The trait for protocol messages, and its type-erased form for observers.

use std::{fmt, hash::Hash};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{House, Rank};

/// A protocol's message: a value that is cheap to clone. Put a large field in a `Box`, because every message takes
/// the size of the largest variant.
pub trait Message:
    Clone + Eq + Hash + fmt::Debug + fmt::Display + BorshSerialize + BorshDeserialize + Send + Sync + 'static
{
    /// The names of all message kinds.
    const KINDS: &'static [&'static str];
    /// The number of distinct tags.
    const TAGS: u8 = 1;
    /// Whether `Display` includes all relevant fields. If false, a message that displays as only its kind name has its
    /// fields appended from `Debug`.
    const HAS_FULL_DISPLAY: bool = false;

    /// This message's index in [`Message::KINDS`].
    fn kind(&self) -> usize;

    /// The optional keys of this message's trace record.
    fn details(&self) -> Details {
        Details::NONE
    }

    /// The name of the token that this message transfers, so that the page can draw it in flight. It is the text, up to
    /// any comma, of the item that the token's holder lists under [`Meaning::Holds`](crate::protocol::Meaning::Holds).
    fn get_token_name(&self) -> Option<String> {
        None
    }

    /// Whether this message belongs to a house's lock.
    fn is_house_lock_message(&self) -> bool {
        Self::KINDS[self.kind()].starts_with(HOUSE_LOCK_PREFIX)
    }

    /// The MPI tag that a program with one tag per purpose would use. Only the `per-tag-fifo` fault reads it.
    fn tag(&self) -> u8 {
        0
    }
}

/// The prefix of the kinds of a house lock's messages.
pub const HOUSE_LOCK_PREFIX: &str = "house_";

/// The optional keys of a trace's `send` record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Details {
    /// The timestamp of the sender's request.
    pub stamp: Option<u64>,
    /// The house that the message refers to.
    pub house: Option<House>,
    /// The sender's partner, if the message is also sent on the partner's behalf.
    pub partner: Option<Rank>,
    /// The timestamp of that partner's request.
    pub partner_stamp: Option<u64>,
}

impl Details {
    /// No optional keys.
    pub const NONE: Self = Self { stamp: None, house: None, partner: None, partner_stamp: None };
}

/// A type-erased message of any protocol, for observers.
pub trait AnyMessage {
    /// Formats the message for the log, the page and the trace.
    fn write_text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    /// Returns the name of the message's kind.
    fn get_kind_name(&self) -> &'static str;

    /// See [`Message::details`].
    fn get_trace_details(&self) -> Details;

    /// See [`Message::get_token_name`].
    fn get_carried_token(&self) -> Option<String>;
}

impl fmt::Display for dyn AnyMessage + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_text(f)
    }
}

impl<M: Message> AnyMessage for M {
    fn write_text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if M::HAS_FULL_DISPLAY || self.to_string() != self.get_kind_name() {
            return write!(f, "{self}");
        }
        let debug_text = format!("{self:?}");
        let fields = debug_text.trim_start_matches(|character| !matches!(character, ' ' | '('));
        write!(f, "{}{fields}", self.get_kind_name())
    }

    fn get_kind_name(&self) -> &'static str {
        M::KINDS[self.kind()]
    }

    fn get_trace_details(&self) -> Details {
        self.details()
    }

    fn get_carried_token(&self) -> Option<String> {
        self.get_token_name()
    }
}
