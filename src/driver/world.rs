//! The interface between a node and its driver.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::guild::{ChannelOrder, Charter, Event, Fault, House, Message, Nanos, Rank, Scenario, Task};
use crate::protocol::{Resource, Stamp};

/// A protocol message with its transport metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
// `message` is first so that its loads align with the stores that copied the envelope, which avoids a store-forwarding
// stall in the simulator.
#[repr(C)]
pub struct Envelope<M> {
    /// The protocol message.
    pub message: M,
    /// The sender's Lamport clock.
    pub clock: u64,
    /// The sender's sequence number, starting at 0.
    pub id: u64,
    /// The sender's rank.
    pub from: Rank,
}

/// The lane of a message that may overtake any other.
pub const UNORDERED_LANE: u8 = 128;

impl<M: Message> Envelope<M> {
    /// Returns the message's lane. Delivery is FIFO per sender, receiver and lane. It is normally 0.
    #[inline(always)]
    pub fn get_lane(&self, charter: &Charter) -> u8 {
        if charter.failures.channels == ChannelOrder::Unordered && charter.failures.affects(&self.message) {
            return UNORDERED_LANE;
        }
        self.get_fifo_lane(charter)
    }

    /// Returns the lane of a message that is not unordered.
    #[inline(always)]
    pub fn get_fifo_lane(&self, charter: &Charter) -> u8 {
        if charter.has_fault(Fault::PerTagFifo) {
            return self.message.tag(); // FAULT
        }
        0
    }
}

/// The kind of a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// A rest, paperwork or a robbery.
    Task(Task),
    /// The quarantine of a house.
    Quarantine(House),
    /// A timer with this id, whose duration the protocol has chosen.
    Timeout(u32),
}

/// The input that triggers a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input<M> {
    /// The run starts.
    Start,
    /// A message is delivered.
    Message(Envelope<M>),
    /// A timer expires.
    Timer(Timer),
    /// A message is lost instead of delivered. The thief does not notice.
    Loss(Envelope<M>),
    /// The thief crashes.
    Crash,
    /// A graceful stop is requested.
    Stop,
}

/// The environment that a driver provides to its nodes: network, timers, randomness and observers.
pub trait World {
    /// The protocol's message type.
    type Message: Message;

    /// Returns the run's parameters.
    fn scenario(&self) -> &Scenario;

    /// Returns the guild's sizes and policies.
    fn charter(&self) -> &Charter {
        &self.scenario().charter
    }

    /// Returns the time of the current turn.
    fn now(&self) -> Nanos;

    /// Sends `envelope` to rank `to`, in FIFO order per sender and receiver.
    fn send_envelope(&mut self, to: Rank, envelope: Envelope<Self::Message>);

    /// Starts `timer` for `rank`. Its expiry is delivered as [`Input::Timer`].
    fn start_timer(&mut self, rank: Rank, timer: Timer);

    /// Starts [`Timer::Timeout`] with `id` for `rank`, and cancels a running one.
    fn start_timeout(&mut self, rank: Rank, id: u32, duration: Nanos);

    /// Expires all rest timers, and gives later rest timers a duration of zero.
    fn end_rests(&mut self);

    /// Draws a random house for the pair of thief `rank`.
    fn draw_house(&mut self, rank: Rank) -> House;

    /// Records `event`.
    fn observe_event(&mut self, event: Event<'_, Self::Message>);

    /// Returns whether [`World::observe_event`] needs every state change. Detecting them slows the simulator by 10%.
    fn is_observed(&self) -> bool {
        true
    }

    /// Returns the stamp of a request made at Lamport time `clock`. Only the model checker uses a different value.
    fn create_stamp(&mut self, _resource: Resource, clock: u64) -> Stamp {
        Stamp(clock)
    }
}
