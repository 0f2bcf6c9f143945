//! The messages of the `classic` protocol.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use castaway::cast;

use super::kinds::{GUILD_KINDS, KindNames};
use crate::guild::{self, Details, HOUSE_LOCK_PREFIX, House, Rank};
use crate::protocol::Stamp;
use crate::protocol::lock::{Lock, LockMessage, RicartAgrawala};

/// The text of a large message, such as a token with a number for each rank, is cut to this length.
const MAX_FIELD_CHARACTERS: usize = 120;

/// A message of `classic`. A `stamp` and the sender's rank form the key of a request.
#[derive(Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
// A 64-bit discriminant makes copies word-aligned, which measurably speeds up the simulator.
#[repr(u64)]
pub enum Message<L: Lock = RicartAgrawala> {
    /// Lamport's REQUEST: inserts the sender into the queue. `stop` propagates a stop request.
    Request { stamp: Stamp, stop: bool },
    /// Lamport's REPLY: acknowledges a `Request`. `stop` propagates a stop request.
    Confirm { stop: bool },
    /// Lamport's RELEASE, broadcast by a clerk after the paperwork: removes the queue entries of the clerk (`stamp`)
    /// and of its burglar (`partner`, `partner_stamp`).
    Release { stamp: Stamp, partner: Rank, partner_stamp: Stamp },
    /// PARTNER, burglar to clerk: establishes the pair. `stamp` identifies the burglar's queue entry.
    Paired { stamp: Stamp },
    /// PARTNER, clerk to burglar: the paperwork is complete, and `house` is assigned to the pair.
    PapersDone { house: House },
    /// PARTNER, burglar to clerk: the robbery is complete.
    RobberyDone,
    /// A message of the lock of `house`.
    House { house: House, message: L::Message },
    /// The sender has seen all thieves retire, and sends no further message. Ricart–Agrawala does not need it.
    Farewell,
}

impl<L: Lock> Clone for Message<L> {
    #[inline(always)]
    fn clone(&self) -> Self {
        // The default lock's message is `Copy`. Cloning it field by field would slow the simulator by a quarter.
        if let Ok(&message) = cast!(self, &Message<RicartAgrawala>)
            && let Ok(message) = cast!(message, Self)
        {
            return message;
        }
        match *self {
            Self::Request { stamp, stop } => Self::Request { stamp, stop },
            Self::Confirm { stop } => Self::Confirm { stop },
            Self::Release { stamp, partner, partner_stamp } => Self::Release { stamp, partner, partner_stamp },
            Self::Paired { stamp } => Self::Paired { stamp },
            Self::PapersDone { house } => Self::PapersDone { house },
            Self::RobberyDone => Self::RobberyDone,
            Self::House { house, ref message } => Self::House { house, message: message.clone() },
            Self::Farewell => Self::Farewell,
        }
    }
}

impl<L: Lock<Message: Copy>> Copy for Message<L> {}

impl<L: Lock> guild::Message for Message<L> {
    const KINDS: &'static [&'static str] = KindNames::<L>::ALL;
    const HAS_FULL_DISPLAY: bool = true;
    const TAGS: u8 = 4;

    #[inline(always)]
    fn kind(&self) -> usize {
        match self {
            Self::Request { .. } => 0,
            Self::Confirm { .. } => 1,
            Self::Release { .. } => 2,
            Self::Paired { .. } => 3,
            Self::PapersDone { .. } => 4,
            Self::RobberyDone => 5,
            Self::House { message, .. } => GUILD_KINDS.len() + message.get_variant_index(),
            Self::Farewell => KindNames::<L>::FAREWELL_INDEX,
        }
    }

    fn details(&self) -> Details {
        let with_stamp = |stamp: Stamp| Details { stamp: Some(stamp.0), ..Details::NONE };
        match *self {
            Self::Request { stamp, .. } | Self::Paired { stamp } => with_stamp(stamp),
            Self::Release { stamp, partner, partner_stamp } => {
                Details { partner: Some(partner), partner_stamp: Some(partner_stamp.0), ..with_stamp(stamp) }
            }
            Self::House { house, ref message } => {
                Details { house: Some(house), stamp: message.get_stamp().map(|stamp| stamp.0), ..Details::NONE }
            }
            Self::PapersDone { house } => Details { house: Some(house), ..Details::NONE },
            Self::Confirm { .. } | Self::RobberyDone | Self::Farewell => Details::NONE,
        }
    }

    fn get_token_name(&self) -> Option<String> {
        let Self::House { house, .. } = self else { return None };
        (Self::KINDS[self.kind()] == "house_token").then(|| house.to_string())
    }

    fn tag(&self) -> u8 {
        match self {
            Self::House { message, .. } => message.get_stamp().is_some().into(),
            Self::Confirm { .. } | Self::Farewell => 0,
            Self::Request { .. } => 1,
            Self::Release { .. } => 2,
            Self::Paired { .. } | Self::PapersDone { .. } | Self::RobberyDone => 3,
        }
    }
}

impl<L: Lock> fmt::Display for Message<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_stop_flag = |stop| if stop { " [stop]" } else { "" };
        match *self {
            Self::Request { stamp, stop } => write!(f, "REQUEST(stamp {}){}", stamp.0, format_stop_flag(stop)),
            Self::Confirm { stop } => write!(f, "CONFIRM{}", format_stop_flag(stop)),
            Self::Release { partner, .. } => write!(f, "RELEASE(with {partner})"),
            Self::Paired { .. } => write!(f, "PARTNER(we are a pair)"),
            Self::PapersDone { house } => write!(f, "PARTNER(papers done, {house})"),
            Self::RobberyDone => write!(f, "PARTNER(robbery done)"),
            Self::House { house, ref message } => {
                let name = guild::AnyMessage::get_kind_name(self)[HOUSE_LOCK_PREFIX.len()..].to_ascii_uppercase();
                match message.get_stamp() {
                    Some(stamp) => write!(f, "{name}({house}, stamp {})", stamp.0),
                    None => write!(f, "{name}({house}{:.MAX_FIELD_CHARACTERS$})", format_fields(message)),
                }
            }
            Self::Farewell => write!(f, "FAREWELL"),
        }
    }
}

/// Formats the fields of `Request { requester: Rank(3) }` as `, requester: Rank(3)`.
fn format_fields(message: &impl fmt::Debug) -> String {
    let text = format!("{message:?}");
    text.find(['{', '(']).map_or(String::new(), |start| format!(", {}", text[start + 1..text.len() - 1].trim()))
}
