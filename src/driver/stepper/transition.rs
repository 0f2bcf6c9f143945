//! Transitions of the asynchronous model, in which message delays and timer durations are unbounded.

use crate::driver::{Envelope, Input, Timer};
use crate::guild::{House, Rank};

/// A FIFO channel from one thief to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel {
    /// The receiver's rank.
    pub to: Rank,
    /// The sender's rank.
    pub from: Rank,
    /// See `Envelope::get_lane`.
    pub lane: u8,
}

/// A scheduler choice that triggers one thief's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Delivers the oldest message of the channel.
    Deliver(Channel),
    /// Loses the oldest message of the channel.
    Lose(Channel),
    /// Crashes the thief.
    Crash(Rank),
    /// Expires a timer of the thief.
    Expire(Rank, Timer),
    /// Sends a stop request to the thief.
    Stop(Rank),
    /// Starts the thief. It is a separate action only if starting selects a random house; no other is then enabled.
    Start(Rank),
}

impl Action {
    /// Returns the rank that executes the turn.
    pub fn get_rank(self) -> Rank {
        match self {
            Self::Deliver(channel) | Self::Lose(channel) => channel.to,
            Self::Expire(rank, _) | Self::Stop(rank) | Self::Start(rank) | Self::Crash(rank) => rank,
        }
    }

    /// Returns the channel whose oldest message the action removes.
    pub fn get_channel(self) -> Option<Channel> {
        if let Self::Deliver(channel) | Self::Lose(channel) = self { Some(channel) } else { None }
    }

    /// Whether the action expires a [`Timer::Timeout`].
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::Expire(_, Timer::Timeout(_)))
    }

    /// Converts the action to a node input. A delivery requires `head`, the first message of its channel.
    pub(crate) fn to_input<M>(self, head: Option<Envelope<M>>) -> Input<M> {
        match self {
            Self::Deliver(_) => Input::Message(head.expect("a delivery requires a non-empty channel")),
            Self::Expire(_, timer) => Input::Timer(timer),
            Self::Lose(_) => Input::Loss(head.expect("a loss requires a non-empty channel")),
            Self::Crash(_) => Input::Crash,
            Self::Stop(_) => Input::Stop,
            Self::Start(_) => Input::Start,
        }
    }
}

/// An action together with the results of its turn's random draws.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transition {
    /// The action that triggers the turn.
    pub action: Action,
    /// The houses that the thief draws, in order.
    pub draws: Vec<House>,
}

/// Creates a transition without draws.
impl From<Action> for Transition {
    fn from(action: Action) -> Self {
        Self { action, draws: Vec::new() }
    }
}
