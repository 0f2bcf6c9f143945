//! The protocols, as deterministic state machines with no I/O, clock, randomness or logging.
//!
//! A thief's state changes only in calls from a driver, and all its side effects go through [`Effects`]. The same code
//! therefore runs under MPI, in the simulator and in the model checker.

pub mod classic;
mod description;
mod knowledge;
pub mod lock;
pub mod relay;
pub mod token;

use std::{fmt, hash::Hash};

use borsh::{BorshDeserialize, BorshSerialize};
pub use description::{Description, Formula, LockDescription, Reductions, Situation};
pub use knowledge::{Item, Knowledge, Meaning};

use crate::guild::{Assign, Audience, Charter, Fact, House, Message, Nanos, Rank, Task, format_thief_list};

/// The state machine of one thief.
///
/// A driver passes one input: a message, the expiry of a timer, or a stop request. The driver then calls
/// [`Thief::step`] until that method returns `false`.
pub trait Thief: Clone + Eq + Hash + fmt::Debug + Send + Sync + 'static {
    /// The protocol's message type.
    type Message: Message;

    /// The protocol's name and metadata.
    const PROTOCOL: Description;

    /// Protocol-specific coverage targets. The model checker reports whether its search reached each one.
    const SITUATIONS: &'static [Situation<Self>] = &[];

    /// Creates the initial state of the thief with `own_rank`.
    fn new(own_rank: Rank, charter: &Charter) -> Self;

    /// Handles the start of the run by beginning the first [`Task::Rest`].
    fn start(&mut self, effects: &mut impl Effects<Self::Message>);

    /// Handles `message` from rank `from`. Returns [`Impossible`] if the message is invalid in the current state.
    fn communicate(
        &mut self,
        from: Rank,
        message: Self::Message,
        effects: &mut impl Effects<Self::Message>,
    ) -> Result<(), Impossible>;

    /// Handles the completion of the task started with [`Effects::begin`].
    fn finish_task(&mut self, effects: &mut impl Effects<Self::Message>);

    /// Handles the expiry of the quarantine timer of `house` by reopening the house.
    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Self::Message>);

    /// Handles the expiry of the timer that [`Effects::start_timeout`] started with `id`.
    fn handle_timeout(&mut self, _id: u32, _effects: &mut impl Effects<Self::Message>) {}

    /// Requests early termination of the run. The protocol propagates the request from this thief.
    fn request_stop(&mut self);

    /// Executes at most one internal transition, and returns whether the state changed. A protocol that does all its
    /// work in the input handlers can keep the default.
    fn step(&mut self, _effects: &mut impl Effects<Self::Message>) -> bool {
        false
    }

    /// Whether the thief may terminate: no other thief depends on it, and no message to it is in flight.
    fn is_finished(&self, charter: &Charter) -> bool;

    /// Returns the name of the current state.
    fn state(&self) -> &'static str;

    /// Describes the wait condition, as text that follows "waits for". The default derives it from [`Thief::tell`].
    fn awaited(&self, charter: &Charter) -> String {
        let mut knowledge = Knowledge::default();
        self.tell(charter, &mut knowledge);
        match knowledge.list_awaited_thieves() {
            senders if senders.is_empty() => format!("a message{knowledge}"),
            senders => format!("a message from {}{knowledge}", format_thief_list(senders)),
        }
    }

    /// Adds the thief's local state to a [`Knowledge`], for the log and the viewer page.
    fn tell(&self, _charter: &Charter, _knowledge: &mut Knowledge) {}

    /// The independence relation for the partial-order reduction [`Reductions::eager_delivery`]: whether delivering
    /// `message` now leads to the same states as delivering it after any other input. `may_be_stopped` is true if those
    /// inputs include a stop request. `charter.failures` says whether `message` can be overtaken.
    fn commutes(&self, _from: Rank, _message: &Self::Message, _may_be_stopped: bool, _charter: &Charter) -> bool {
        false
    }
}

/// The side effects available to a thief. `M` is the protocol's message type.
pub trait Effects<M> {
    /// Returns the guild's sizes and policies.
    fn charter(&self) -> &Charter;

    /// Sends `message` to rank `to`, which may be the sender's own rank.
    fn send(&mut self, to: Rank, message: M);

    /// Sends `message` to all other thieves.
    fn broadcast(&mut self, message: M);

    /// Sends the request that `create_message` builds from a new Lamport timestamp, and returns the timestamp.
    fn request(&mut self, to: Audience, resource: Resource, create_message: impl FnOnce(Stamp) -> M) -> Stamp;

    /// Returns a Lamport timestamp for a request that takes several messages. Call it before the turn's first send.
    fn create_stamp(&mut self, resource: Resource) -> Stamp;

    /// Starts the timer `id`, or restarts it if it is running. On expiry, the driver calls [`Thief::handle_timeout`].
    fn start_timeout(&mut self, id: u32, duration: Nanos);

    /// Starts `task`; the driver calls [`Thief::finish_task`] on completion. A thief runs at most one task at a time.
    fn begin(&mut self, task: Task);

    /// Signals that no further pair will form, so that rest timers expire immediately and do not delay retirement.
    ///
    /// This is only an optimization. The driver propagates the signal out of band, not as a protocol message.
    fn end_rests(&mut self);

    /// Starts the quarantine timer of `house`; the driver calls [`Thief::end_quarantine`] on expiry.
    fn quarantine(&mut self, house: House);

    /// Records `fact`. Call this before sending any message that depends on the fact. The thief that records the entry
    /// to the office or a house must also record the exit, and the reopening of the house.
    fn fact(&mut self, fact: Fact);

    /// Logs that the request of `requester` for `requested_resource` is deferred. Affects only the log.
    fn defer(&mut self, requester: Rank, requested_resource: &dyn fmt::Display);

    /// Returns a random house.
    fn draw_house(&mut self) -> House;

    /// Returns the house that the assignment policy selects for the zero-based `pair_index`. Under [`Assign::Free`] the
    /// protocol selects houses itself.
    fn assign_house(&mut self, pair_index: u64) -> House {
        match self.charter().assign {
            Assign::Rotate | Assign::Free => House((pair_index % u64::from(self.charter().sizes.houses)) as u32),
            Assign::Random => self.draw_house(),
        }
    }
}

/// The Lamport timestamp of a request. Protocols may compare stamps, but must not do arithmetic on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Stamp(pub u64);

/// A protocol-defined identifier of the requested resource. Stamps of different resources are never compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource(pub u8);

/// The error for a message that is invalid in the receiver's current state, which indicates a protocol violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impossible;

/// Returns the cutoff ticket for a stop request at `ticket`. Rounds up to an even value, so that a thief that already
/// waits for a partner is still paired.
fn compute_cutoff_ticket(ticket: u64) -> u64 {
    ticket.next_multiple_of(2)
}
