//! Ricart and Agrawala, "An optimal algorithm for mutual exclusion in computer networks", 1981.
//!
//! A rank broadcasts a timestamped request, and enters once all others have replied. The receiver of a request defers
//! its reply while it holds the lock or has an earlier request of its own.

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::{Context, Fault, Impossible, Lock, LockMessage, PendingReplies, Rank, Site, Stamp, Status};

/// A message of [`RicartAgrawala`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    /// Asks for the receiver's permission.
    Request {
        /// With the sender's rank, the request's priority.
        stamp: Stamp,
    },
    /// The paper's REPLY, which grants the sender's permission.
    Confirm,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }

    fn get_stamp(&self) -> Option<Stamp> {
        if let Self::Request { stamp } = *self { Some(stamp) } else { None }
    }
}

/// The Ricart–Agrawala lock: 2(N−1) messages for an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RicartAgrawala {
    state: State,
    /// The requesters whose reply is deferred, sorted by rank.
    deferred_ranks: Vec<Rank>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum State {
    Released,
    Requested { stamp: Stamp, replies: PendingReplies },
    Held,
}

impl Lock for RicartAgrawala {
    type Message = Message;

    const NAME: &'static str = "ricart-agrawala";
    const ABOUT: &'static str = "Permission from all: 2(Z−1) messages";
    const IS_SYMMETRIC: bool = true;
    const IS_ORIGINAL: bool = true;

    fn new(_: Site) -> Self {
        Self { state: State::Released, deferred_ranks: Vec::new() }
    }

    fn request(&mut self, stamp: Stamp, context: &mut impl Context<Message>) {
        self.state = State::Requested { stamp, replies: PendingReplies::from_peers(context.get_site()) };
        context.broadcast(Message::Request { stamp });
        if context.has_fault(Fault::SkipHouseConfirms) {
            self.state = State::Held; // FAULT
        }
    }

    fn is_held(&self) -> bool {
        matches!(self.state, State::Held)
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.state = State::Released;
        for rank in self.deferred_ranks.drain(..) {
            context.send(rank, Message::Confirm);
        }
    }

    #[inline(always)]
    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match (message, &mut self.state) {
            (Message::Request { stamp }, _) => {
                if self.has_priority_over(stamp, from, context) {
                    self.deferred_ranks.push(from);
                    self.deferred_ranks.sort();
                    context.defer(from);
                } else {
                    context.send(from, Message::Confirm);
                }
            }
            (Message::Confirm, State::Requested { replies, .. }) => {
                replies.record_reply(from)?;
                if replies.is_complete() {
                    self.state = State::Held;
                }
            }
            (Message::Confirm, _) => return Err(Impossible),
        }
        Ok(())
    }

    fn get_status(&self) -> Status {
        let awaited_ranks = match &self.state {
            State::Requested { replies, .. } => replies.list_pending_ranks().collect(),
            _ => Vec::new(),
        };
        Status { awaited_ranks, deferred_ranks: self.deferred_ranks.clone(), ..Status::default() }
    }

    fn is_initial(&self) -> bool {
        matches!(self.state, State::Released)
    }

    fn commutes(&self, message: &Message, may_request: bool) -> bool {
        *message == Message::Confirm || (self.is_initial() && !may_request)
    }
}

impl RicartAgrawala {
    #[inline(always)]
    fn has_priority_over(&self, other_stamp: Stamp, other_rank: Rank, context: &impl Context<Message>) -> bool {
        match self.state {
            State::Released => false,
            State::Requested { stamp, .. } if context.has_fault(Fault::NoTieBreak) => stamp < other_stamp, // FAULT
            State::Requested { stamp, .. } => (stamp, context.get_site().rank) < (other_stamp, other_rank),
            State::Held => !context.has_fault(Fault::LockBug), // FAULT
        }
    }
}
