//! The textbook's mutual exclusion algorithms, as house locks of the `classic` protocol.
//!
//! A [`Lock`] is one house's lock on one rank. The guild supplies all else: pairing, the office, and termination.
//! `examples/locks/` shows how to add your own.

mod lamport;
mod maekawa;
mod naimi_trehel;
pub(super) mod path_reversal;
mod quorum;
mod raymond;
mod replies;
mod ricart_agrawala;
mod suzuki_kasami;

use std::{fmt, hash::Hash};

use borsh::{BorshDeserialize, BorshSerialize};
pub use lamport::Lamport;
pub use maekawa::Maekawa;
pub use naimi_trehel::NaimiTrehel;
pub use raymond::Raymond;
pub use replies::PendingReplies;
pub use ricart_agrawala::{Message as RicartAgrawalaMessage, RicartAgrawala};
pub use suzuki_kasami::SuzukiKasami;

pub use super::{Impossible, Stamp};
pub use crate::guild::{Fault, Nanos, Rank};

/// One rank's state of one lock. It is a pure state machine, whose side effects go through a [`Context`].
pub trait Lock: Clone + Eq + Hash + fmt::Debug + Send + Sync + 'static {
    /// The lock's message type.
    type Message: LockMessage;

    /// The value of `--house-lock`.
    const NAME: &'static str;
    /// A one-line summary for `--help`.
    const ABOUT: &'static str = "";
    /// Whether ranks are interchangeable, apart from breaking ties between stamps. It speeds up the model checker.
    const IS_SYMMETRIC: bool = false;
    /// Whether this is the original algorithm's lock. All its messages precede an entry, so it needs no FAREWELL.
    #[doc(hidden)]
    const IS_ORIGINAL: bool = false;

    /// Creates the initial state.
    fn new(site: Site) -> Self;

    /// Begins to acquire the lock, which this rank neither holds nor awaits. `stamp` is the request's Lamport timestamp.
    fn request(&mut self, stamp: Stamp, context: &mut impl Context<Self::Message>);

    /// Whether the request has been granted. The guild asks after each other call, and enters once it is true.
    fn is_held(&self) -> bool;

    /// Releases the lock, which this rank holds.
    fn release(&mut self, context: &mut impl Context<Self::Message>);

    /// Handles `message` from rank `from`. Returns [`Impossible`] if the message is invalid in the current state.
    fn receive(
        &mut self,
        from: Rank,
        message: Self::Message,
        context: &mut impl Context<Self::Message>,
    ) -> Result<(), Impossible>;

    /// Handles the expiry of the timer of [`Context::start_timeout`].
    fn handle_timeout(&mut self, _context: &mut impl Context<Self::Message>) {}

    /// Describes the state, for the log, the page and deadlock reports.
    fn get_status(&self) -> Status {
        Status::default()
    }

    /// Whether the state equals that of [`Lock::new`], so that the guild need not store it.
    fn is_initial(&self) -> bool {
        false
    }

    /// For the model checker: whether handling `message` commutes with the rank's other inputs, as in
    /// [`Thief::commutes`](super::Thief::commutes). `may_request` is whether one of those may begin a request.
    fn commutes(&self, _message: &Self::Message, _may_request: bool) -> bool {
        false
    }
}

/// A lock's message: an enum of up to 16 variants, which traces name with the prefix `house_`. The page draws a
/// variant named `Token` as the token in flight.
pub trait LockMessage:
    Clone + Eq + Hash + fmt::Debug + BorshSerialize + BorshDeserialize + strum::VariantNames + Send + Sync + 'static
{
    /// Returns the index of this message's variant.
    fn get_variant_index(&self) -> usize;

    /// Returns the timestamp, if this message is a request that has one. The page draws it.
    fn get_stamp(&self) -> Option<Stamp> {
        None
    }
}

/// A rank's position in one lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// This rank.
    pub rank: Rank,
    /// The number of ranks.
    pub rank_count: u32,
    /// The rank at which a token or a coordinator should start. It differs between houses, to spread the load.
    pub first_owner: Rank,
}

/// The side effects available to a lock. `M` is its message type.
pub trait Context<M> {
    /// Returns the argument of [`Lock::new`].
    fn get_site(&self) -> Site;

    /// Sends `message` to rank `to`. A message to this rank is received right after the current call, and not counted.
    fn send(&mut self, to: Rank, message: M);

    /// Sends `message` to all other ranks.
    fn broadcast(&mut self, message: M);

    /// Logs that the request of `requester` must wait.
    fn defer(&mut self, requester: Rank);

    /// Starts or restarts this lock's only timer. On expiry, the guild calls [`Lock::handle_timeout`].
    fn start_timeout(&mut self, duration: Nanos);

    /// Whether `--fault` injects `fault`. A lock may plant a bug of its own under [`Fault::LockBug`].
    fn has_fault(&self, fault: Fault) -> bool;
}

/// What a rank knows about one lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The ranks from which its request awaits a message.
    pub awaited_ranks: Vec<Rank>,
    /// The ranks whose requests wait at this rank.
    pub deferred_ranks: Vec<Rank>,
    /// Whether it has the token.
    pub has_token: bool,
    /// The rank to which it forwards requests, or has given its vote.
    pub target: Option<Rank>,
}
