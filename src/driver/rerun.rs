//! Deterministic replay of a trace's inputs, to recover data that the trace omits: thief state and message contents.

use foldhash::HashMap;

use super::{Envelope, Input, Node, Timer, World, failure};
use crate::guild::{AnyMessage, Event, EventId, EventKind, Fact, House, Message, Nanos, Rank, Scenario};
use crate::protocol::{Knowledge, Resource, Stamp, Thief};
use crate::trace::{Header, History, Record, RecordKind, Trace};

/// The replay diverges from the trace at this event, because the trace was edited or the protocol has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DivergenceError(pub EventId);

/// A type-erased replay. It holds no reference into the trace, so applied events may be removed from the trace.
pub trait Rerun: Send {
    /// Applies `event_id` and returns whether it starts a turn. Events must be applied in causal order.
    fn apply_event(&mut self, trace: &Trace, event_id: EventId) -> Result<bool, DivergenceError>;

    /// Adds the state of thief `rank` after its latest turn to `knowledge`.
    fn describe_thief(&self, rank: Rank, knowledge: &mut Knowledge);

    /// Returns message `id` of sender `from`, if it is in flight.
    fn get_message(&self, from: Rank, id: u64) -> Option<&dyn AnyMessage>;

    /// Clones the replay at its current position.
    fn clone_boxed(&self) -> Box<dyn Rerun>;
}

/// Creates a replay of protocol `T`. Returns `None` unless `header` has a scenario that is valid for `T`.
pub fn create_rerun<T: Thief>(header: &Header) -> Option<Box<dyn Rerun>> {
    let scenario = header.scenario.clone()?;
    let charter = &scenario.charter;
    if Some(charter.sizes) != header.get_sizes() || T::PROTOCOL.validate(&scenario).is_err() {
        return None;
    }
    let create_node = |rank| RerunNode {
        node: Node::<T>::new(rank, charter),
        timers: Vec::new(),
        has_started: false,
        remaining_record_count: 0,
    };
    let nodes = charter.sizes.ranks().map(create_node).collect();
    Some(Box::new(GuildRerun { scenario, nodes, messages: HashMap::default() }))
}

/// Maps (sender, message id) to the message and its remaining receiver count.
type InFlightMessages<M> = HashMap<(Rank, u64), (M, u64)>;

#[derive(Clone)]
struct GuildRerun<T: Thief> {
    scenario: Scenario,
    nodes: Vec<RerunNode<T>>,
    messages: InFlightMessages<T::Message>,
}

#[derive(Clone)]
struct RerunNode<T> {
    node: Node<T>,
    /// The running timers. A protocol is not required to handle the expiry of any other timer.
    timers: Vec<Timer>,
    has_started: bool,
    /// Number of upcoming trace records that the latest turn has already matched.
    remaining_record_count: usize,
}

impl<T: Thief> GuildRerun<T> {
    /// Infers the input of a turn from `record_kind`, the kind of the turn's first record.
    fn infer_input(&mut self, rank: Rank, record_kind: RecordKind) -> Option<Input<T::Message>> {
        Some(match record_kind {
            _ if !self.nodes[rank.to_index()].has_started => Input::Start,
            RecordKind::Receive { from, id } | RecordKind::Lost { from, id } => {
                let (message, remaining_receiver_count) = self.messages.get_mut(&(from, id))?;
                let envelope = Envelope { from, id, clock: 0, message: message.clone() };
                *remaining_receiver_count -= 1;
                if *remaining_receiver_count == 0 {
                    self.messages.remove(&(from, id));
                }
                if matches!(record_kind, RecordKind::Lost { .. }) {
                    Input::Loss(envelope)
                } else {
                    Input::Message(envelope)
                }
            }
            RecordKind::Timeout { id } => self.expire_timer(rank, |timer| timer == Timer::Timeout(id))?,
            RecordKind::Crash => Input::Crash,
            RecordKind::Stop => Input::Stop,
            RecordKind::Fact(Fact::HouseReopen { house }) => {
                self.expire_timer(rank, |timer| timer == Timer::Quarantine(house))?
            }
            _ => self.expire_timer(rank, |timer| matches!(timer, Timer::Task(_)))?,
        })
    }

    fn expire_timer(&mut self, rank: Rank, predicate: impl Fn(Timer) -> bool) -> Option<Input<T::Message>> {
        let timers = &mut self.nodes[rank.to_index()].timers;
        let index = timers.iter().position(|&timer| predicate(timer))?;
        Some(Input::Timer(timers.remove(index)))
    }
}

impl<T: Thief> Rerun for GuildRerun<T> {
    fn apply_event(&mut self, trace: &Trace, event_id: EventId) -> Result<bool, DivergenceError> {
        let (rank_index, record_index) = (event_id.rank.to_index(), event_id.index as usize);
        if self.nodes[rank_index].remaining_record_count > 0 {
            self.nodes[rank_index].remaining_record_count -= 1;
            return Ok(false);
        }
        let input =
            self.infer_input(event_id.rank, trace.get_record(event_id).kind).ok_or(DivergenceError(event_id))?;
        let Self { scenario, nodes, messages } = self;
        let (rerun_node, history) = (&mut nodes[rank_index], &trace.histories[rank_index]);
        let mut world = RerunWorld {
            trace,
            scenario,
            history,
            next_index: record_index,
            messages,
            timers: &mut rerun_node.timers,
            matches_trace: true,
        };
        // The error is ignored: the events before a violation or a panic are still in the trace.
        failure::catch_panic(None, || rerun_node.node.run_turn(input, &mut world)).ok();
        world.skip_driver_facts();
        rerun_node.has_started = true;
        rerun_node.remaining_record_count = world.next_index.saturating_sub(record_index + 1);
        if world.matches_trace && world.next_index > record_index { Ok(true) } else { Err(DivergenceError(event_id)) }
    }

    fn describe_thief(&self, rank: Rank, knowledge: &mut Knowledge) {
        self.nodes[rank.to_index()].node.thief().tell(&self.scenario.charter, knowledge);
    }

    fn get_message(&self, from: Rank, id: u64) -> Option<&dyn AnyMessage> {
        Some(&self.messages.get(&(from, id))?.0)
    }

    fn clone_boxed(&self) -> Box<dyn Rerun> {
        Box::new(self.clone())
    }
}

/// The [`World`] of one replayed turn. Compares each emitted event with the next trace record.
struct RerunWorld<'a, M> {
    trace: &'a Trace,
    scenario: &'a Scenario,
    history: &'a History,
    next_index: usize,
    messages: &'a mut InFlightMessages<M>,
    timers: &'a mut Vec<Timer>,
    matches_trace: bool,
}

/// Returns whether `fact` is emitted by the driver, not the protocol. Such facts are optional in a trace.
fn is_driver_fact(fact: Fact) -> bool {
    matches!(fact, Fact::Rests | Fact::Drew { .. })
}

impl<M: Message> RerunWorld<'_, M> {
    fn skip_driver_facts(&mut self) {
        while let Some(Record { kind: RecordKind::Fact(fact), .. }) = self.history.records.get(self.next_index)
            && is_driver_fact(*fact)
        {
            self.next_index += 1;
        }
    }

    fn is_recorded_as(&self, event_kind: EventKind<'_, M>, record_kind: RecordKind) -> bool {
        let get_name = |index: u32| self.trace.names[index as usize].as_str();
        match (event_kind, record_kind) {
            (EventKind::Send { to, message, .. }, RecordKind::Send { to: recorded_audience, kind: kind_index }) => {
                to == recorded_audience && message.get_kind_name() == get_name(kind_index)
            }
            (EventKind::Fact(fact), RecordKind::Fact(recorded_fact)) => fact == recorded_fact,
            (EventKind::State { name: state, .. }, RecordKind::State { name: name_index }) => {
                state == get_name(name_index)
            }
            (EventKind::Receive { .. }, RecordKind::Receive { .. })
            | (EventKind::Loss { .. }, RecordKind::Lost { .. })
            | (EventKind::Timeout { .. }, RecordKind::Timeout { .. })
            | (EventKind::Crash, RecordKind::Crash)
            | (EventKind::Stop, RecordKind::Stop)
            | (EventKind::End, RecordKind::End) => true,
            _ => false,
        }
    }
}

impl<M: Message> World for RerunWorld<'_, M> {
    type Message = M;

    fn scenario(&self) -> &Scenario {
        self.scenario
    }

    fn now(&self) -> Nanos {
        0
    }

    // No-op: the trace determines message delivery and timer expiry.
    fn send_envelope(&mut self, _: Rank, _: Envelope<M>) {}

    fn start_timer(&mut self, _: Rank, timer: Timer) {
        self.timers.push(timer);
    }

    fn start_timeout(&mut self, _: Rank, id: u32, _: Nanos) {
        self.timers.retain(|&timer| timer != Timer::Timeout(id));
        self.timers.push(Timer::Timeout(id));
    }

    fn end_rests(&mut self) {}

    /// Returns the house of the next `Drew` fact or, in a trace without these, of the next message that names a house.
    fn draw_house(&mut self, _: Rank) -> House {
        let get_house_at = |index: usize| match self.history.records[index].kind {
            RecordKind::Fact(Fact::Drew { house }) => Some(house),
            _ => self.history.get_details(index as u32).house,
        };
        let drawn_house = (self.next_index..self.history.records.len()).find_map(get_house_at).unwrap_or(House(0));
        if let Some(Record { kind: RecordKind::Fact(Fact::Drew { .. }), .. }) =
            self.history.records.get(self.next_index)
        {
            self.next_index += 1;
        }
        House(drawn_house.0.min(self.scenario.charter.sizes.houses - 1))
    }

    fn observe_event(&mut self, event: Event<'_, M>) {
        match event.kind {
            EventKind::Drop { .. } | EventKind::Defer { .. } => return,
            EventKind::Fact(fact) if is_driver_fact(fact) => return,
            EventKind::Send { id, to, ref message } => {
                self.messages.insert(
                    (event.rank, id),
                    (message.clone(), to.count_recipients(self.scenario.charter.sizes.thieves)),
                );
            }
            _ => {}
        }
        self.skip_driver_facts();
        // A truncated trace may end in the middle of a turn.
        if let Some(record) = self.history.records.get(self.next_index) {
            self.matches_trace &= self.is_recorded_as(event.kind, record.kind);
            self.next_index += 1;
        }
    }

    /// Returns the clock of the request's send record, which equals its stamp. Another record has the clock before it.
    fn create_stamp(&mut self, _: Resource, clock: u64) -> Stamp {
        self.skip_driver_facts();
        let recorded_clock = self.history.records.get(self.next_index).and_then(|record| {
            Some(record.clock?.saturating_add(u64::from(!matches!(record.kind, RecordKind::Send { .. }))))
        });
        // The cap prevents overflow in later clock increments.
        Stamp(recorded_clock.unwrap_or(clock).clamp(1, u64::MAX / 2))
    }
}
