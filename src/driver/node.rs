//! Turn execution and the Lamport clock of one thief. Every driver calls protocol code through this module.

use std::fmt;

use super::{Envelope, Input, Timer, World};
use crate::guild::{
    AnyMessage, Audience, Charter, Event, EventKind, Fact, Fault, House, Nanos, Rank, Rule, Task, Violation,
};
use crate::protocol::{Effects, Knowledge, Resource, Stamp, Thief};

/// Maximum number of steps per turn. Reaching it is reported as an infinite loop.
const STEP_LIMIT: u32 = 10_000;

/// A thief together with its Lamport clock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node<T> {
    thief: T,
    metadata: NodeMetadata,
}

/// Per-thief driver state, which the protocol cannot access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct NodeMetadata {
    rank: Rank,
    clock: u64,
    send_count: u64,
    has_task: bool,
    /// Also true after a crash.
    is_finished: bool,
    has_crashed: bool,
}

impl<T: Thief> Node<T> {
    /// Creates the node of `rank`. Its first input must be [`Input::Start`].
    pub fn new(rank: Rank, charter: &Charter) -> Self {
        let metadata =
            NodeMetadata { rank, clock: 0, send_count: 0, has_task: false, is_finished: false, has_crashed: false };
        Self { thief: T::new(rank, charter), metadata }
    }

    /// Passes `input` to the thief, then calls [`Thief::step`] until it returns `false`.
    ///
    /// A message that the thief rejects is dropped. This returns a violation unless a fault or failure is injected.
    #[inline(always)]
    pub fn run_turn(
        &mut self,
        input: Input<T::Message>,
        world: &mut impl World<Message = T::Message>,
    ) -> Result<(), Box<Violation>> {
        let thief = &mut self.thief;
        let turn = &mut Turn { metadata: &mut self.metadata, world };
        let previous_state = turn.world.is_observed().then(|| thief.state());
        let (is_start, is_task_end) = (matches!(input, Input::Start), matches!(input, Input::Timer(Timer::Task(_))));
        match input {
            Input::Message(envelope) if turn.metadata.is_finished => {
                return turn.reject_message(envelope, "a finished run");
            }
            _ if turn.metadata.is_finished => return Ok(()),
            Input::Message(envelope) => {
                let Envelope { from, id, clock, ref message } = envelope;
                turn.advance_clock(clock);
                turn.emit_event(EventKind::Receive { from, id, send_clock: clock, message: message.clone() });
                if thief.communicate(from, message.clone(), turn).is_err() {
                    turn.emit_event(EventKind::Drop { message: message.clone(), state: thief.state() });
                    turn.reject_message(envelope, thief.state())?;
                }
            }
            Input::Timer(Timer::Task(_)) => {
                turn.metadata.has_task = false;
                thief.finish_task(turn);
            }
            Input::Timer(Timer::Quarantine(house)) => thief.end_quarantine(house, turn),
            Input::Timer(Timer::Timeout(id)) => {
                turn.emit_event(EventKind::Timeout { id });
                thief.handle_timeout(id, turn);
            }
            Input::Loss(Envelope { from, id, message, .. }) => {
                turn.emit_event(EventKind::Loss { from, id, message });
                return Ok(());
            }
            Input::Crash => {
                (turn.metadata.is_finished, turn.metadata.has_crashed) = (true, true);
                turn.emit_event(EventKind::Crash);
                return Ok(());
            }
            Input::Start => thief.start(turn),
            Input::Stop => {
                thief.request_stop();
                turn.emit_event(EventKind::Stop);
            }
        }

        // The pointer comparison almost always avoids the string comparison.
        let has_state_changed =
            previous_state.is_some_and(|name| !std::ptr::eq(thief.state(), name) && thief.state() != name);
        if has_state_changed || is_start {
            turn.emit_state_event(thief);
        }
        let mut step_count = 0;
        while thief.step(turn) {
            turn.emit_state_event(thief);
            step_count += 1;
            if step_count == STEP_LIMIT {
                return Err(create_step_limit_violation(turn.metadata.rank, thief.state()));
            }
        }
        if !has_state_changed && step_count == 0 && is_task_end {
            // Every input must emit at least one event, so that the run can be replayed from its trace.
            turn.emit_state_event(thief);
        }
        if thief.is_finished(turn.charter()) {
            turn.metadata.is_finished = true;
            turn.emit_event(EventKind::End);
        }
        Ok(())
    }

    /// Returns the node's rank.
    pub fn rank(&self) -> Rank {
        self.metadata.rank
    }

    /// Returns the protocol state machine.
    pub fn thief(&self) -> &T {
        &self.thief
    }

    /// Returns whether the thief has crashed.
    pub fn has_crashed(&self) -> bool {
        self.metadata.has_crashed
    }

    /// Returns whether the thief has terminated or crashed.
    pub fn is_finished(&self) -> bool {
        self.metadata.is_finished
    }

    /// Formats the thief's state name and wait reason.
    pub fn describe_wait(&self, charter: &Charter) -> String {
        format!("{} waits in {} for {}", self.rank(), self.thief.state(), self.thief.awaited(charter))
    }

    /// Zeroes the counters that the protocol cannot observe, so that equivalent states compare equal in the model
    /// checker.
    pub(crate) fn reset_counters(&mut self, should_keep_clock: bool) {
        self.metadata.send_count = 0;
        if !should_keep_clock {
            self.metadata.clock = 0;
        }
    }
}

#[cold]
fn create_step_limit_violation(rank: Rank, state: &str) -> Box<Violation> {
    let description = format!("{rank} reached the limit of {STEP_LIMIT} steps in one turn, in state {state}");
    Violation::new(Rule::Bug, [rank], description).into()
}

/// Formats a thief's knowledge lazily, only when an observer prints it.
struct KnowledgeFormatter<'a, T>(&'a T, Charter);

impl<T: Thief> fmt::Display for KnowledgeFormatter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut knowledge = Knowledge::default();
        self.0.tell(&self.1, &mut knowledge);
        knowledge.fmt(f)
    }
}

/// The [`Effects`] implementation for one turn.
struct Turn<'a, W> {
    metadata: &'a mut NodeMetadata,
    world: &'a mut W,
}

impl<W: World> Turn<'_, W> {
    /// Lamport's clock update: sets the clock to `max(clock, received_clock) + 1`. A send passes 0.
    #[inline(always)]
    fn advance_clock(&mut self, received_clock: u64) {
        if self.charter().has_fault(Fault::NoClockMerge) {
            return; // FAULT
        }
        self.metadata.clock = self.metadata.clock.max(received_clock) + 1;
    }

    #[inline(always)]
    fn emit_event(&mut self, kind: EventKind<'_, W::Message>) {
        self.world.observe_event(Event {
            rank: self.metadata.rank,
            time: self.world.now(),
            clock: self.metadata.clock,
            kind,
        });
    }

    #[inline(always)]
    fn emit_state_event(&mut self, thief: &impl Thief) {
        let knowledge = &KnowledgeFormatter(thief, *self.charter());
        self.emit_event(EventKind::State { name: thief.state(), knowledge });
    }

    #[inline(always)]
    fn send_to_audience(&mut self, to: Audience, message: W::Message) {
        let NodeMetadata { rank: from, clock, send_count: id, .. } = *self.metadata;
        let envelope = Envelope { from, id, clock, message: message.clone() };
        self.metadata.send_count += 1;
        let sizes = self.charter().sizes;
        match to {
            Audience::One(rank) => {
                assert!(rank.0 < sizes.thieves, "{from} sends a message to {rank}, whose rank is out of range");
                self.emit_event(EventKind::Send { id, to, message });
                self.world.send_envelope(rank, envelope);
            }
            Audience::All => {
                self.emit_event(EventKind::Send { id, to, message });
                for rank in sizes.ranks().filter(|&rank| rank != from) {
                    self.world.send_envelope(rank, envelope.clone());
                }
            }
        }
    }

    #[cold]
    fn reject_message(&self, envelope: Envelope<W::Message>, state: &str) -> Result<(), Box<Violation>> {
        if self.charter().drops_impossible_messages() {
            return Ok(());
        }
        let Envelope { from, message, .. } = envelope;
        let description =
            format!("{} from {from} reached {} in {state}", &message as &dyn AnyMessage, self.metadata.rank);
        Err(Violation::new(Rule::Bug, [from, self.metadata.rank], description).into())
    }
}

impl<W: World> Effects<W::Message> for Turn<'_, W> {
    fn charter(&self) -> &Charter {
        self.world.charter()
    }

    #[inline(always)]
    fn send(&mut self, to: Rank, message: W::Message) {
        self.advance_clock(0);
        self.send_to_audience(Audience::One(to), message);
    }

    fn broadcast(&mut self, message: W::Message) {
        self.advance_clock(0);
        self.send_to_audience(Audience::All, message);
    }

    fn request(&mut self, to: Audience, resource: Resource, create_message: impl FnOnce(Stamp) -> W::Message) -> Stamp {
        let stamp = self.world.create_stamp(resource, self.metadata.clock + 1);
        self.metadata.clock = stamp.0;
        self.send_to_audience(to, create_message(stamp));
        stamp
    }

    fn create_stamp(&mut self, resource: Resource) -> Stamp {
        let stamp = self.world.create_stamp(resource, self.metadata.clock + 1);
        // The next send advances the clock to the stamp.
        self.metadata.clock = stamp.0 - u64::from(!self.charter().has_fault(Fault::NoClockMerge));
        stamp
    }

    fn start_timeout(&mut self, id: u32, duration: Nanos) {
        // A timeout of 0 could repeat without time passing.
        self.world.start_timeout(self.metadata.rank, id, duration.max(1));
    }

    fn begin(&mut self, task: Task) {
        assert!(!self.metadata.has_task, "{} begins its {task} while another task is running", self.metadata.rank);
        self.metadata.has_task = true;
        if task == Task::Rest && self.world.scenario().times.has_rests() {
            self.fact(Fact::Rests);
        }
        self.world.start_timer(self.metadata.rank, Timer::Task(task));
    }

    fn end_rests(&mut self) {
        if self.world.scenario().times.has_rests() {
            self.world.end_rests();
        }
    }

    fn quarantine(&mut self, house: House) {
        self.world.start_timer(self.metadata.rank, Timer::Quarantine(house));
    }

    fn fact(&mut self, fact: Fact) {
        self.emit_event(EventKind::Fact(fact));
    }

    fn defer(&mut self, requester: Rank, requested_resource: &dyn fmt::Display) {
        self.emit_event(EventKind::Defer { requester, requested_resource });
    }

    fn draw_house(&mut self) -> House {
        let house = self.world.draw_house(self.metadata.rank);
        self.fact(Fact::Drew { house });
        house
    }
}
