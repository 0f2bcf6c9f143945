//! A node with its running timers, and turn execution that records effects instead of performing them.

use std::collections::{BTreeMap, VecDeque};

use super::{
    Action, Channel,
    channels::Channels,
    untimed_monitor::{TurnRecord, UntimedMonitor},
};
use crate::driver::{Envelope, Input, Node, Observers, Timer, World, failure};
use crate::guild::{
    Charter, Event, EventKind, FailureCounts, FailureModel, FailureScope, House, Message, Nanos, Rank, Scenario,
    Violation,
};
use crate::protocol::{Resource, Stamp, Thief};

/// Maximum number of draw sequences that are enumerated for one turn.
pub const DRAW_LIMIT: usize = 5000;

/// One turn has too many possible draw sequences to enumerate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("one turn has more than {DRAW_LIMIT} possible sequences of house draws")]
pub struct DrawLimitError;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeState<T> {
    pub node: Node<T>,
    /// The running timers, sorted.
    pub timers: Vec<Timer>,
    pub has_started: bool,
}

/// The stamp-order abstraction: allocates stamps from a request counter per resource instead of from Lamport clocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StampCounters {
    base_stamp: u64,
    request_counts: BTreeMap<u8, u64>,
}

impl StampCounters {
    pub fn from_base_stamp(stamp: Stamp) -> Self {
        Self { base_stamp: stamp.0, request_counts: BTreeMap::new() }
    }

    fn allocate_stamp(&mut self, resource: Resource) -> Stamp {
        let request_count = self.request_counts.entry(resource.0).or_default();
        *request_count += 1;
        Stamp(self.base_stamp + *request_count)
    }
}

/// The parameters of a turn other than its input.
pub struct TurnContext<'a, 'o> {
    pub scenario: &'a Scenario,
    pub now: Nanos,
    pub observers: &'a mut Observers<'o>,
    /// The results of the turn's house draws, in order.
    pub draws: &'a [House],
    /// If `None`, stamps come from the Lamport clock.
    pub counters: Option<StampCounters>,
}

/// The recorded effects of one turn.
pub struct TurnEffects<M> {
    pub sent_messages: Vec<(Channel, Envelope<M>)>,
    pub turn_record: TurnRecord,
    pub draws: Vec<House>,
    pub stamps: Vec<Stamp>,
    /// The id and duration of each started timeout.
    pub timeouts: Vec<(u32, Nanos)>,
    pub counters: Option<StampCounters>,
}

/// The node state after a turn, and the turn's effects.
pub type TurnOutcome<T> = (NodeState<T>, TurnEffects<<T as Thief>::Message>);

impl<T: Thief> NodeState<T> {
    pub fn new(rank: Rank, charter: &Charter) -> Self {
        Self { node: Node::new(rank, charter), timers: Vec::new(), has_started: false }
    }

    pub fn run_turn(&mut self, input: Input<T::Message>, mut context: TurnContext<'_, '_>) -> TurnEffects<T::Message> {
        let mut turn_record = TurnRecord::new(self.node.rank());
        match input {
            Input::Start => self.has_started = true,
            Input::Stop => turn_record.is_stop_requested = true,
            Input::Timer(timer) => {
                let index = self.timers.binary_search(&timer).expect("an expired timer must be running");
                self.timers.remove(index);
                turn_record.expired_timer = Some(timer);
            }
            Input::Loss(_) => turn_record.failure_counts.drops = 1,
            Input::Crash => turn_record.failure_counts.crashes = 1,
            Input::Message(_) => {}
        }
        let counters = context.counters.take();
        let effects = TurnEffects {
            sent_messages: Vec::new(),
            turn_record,
            draws: Vec::new(),
            stamps: Vec::new(),
            timeouts: Vec::new(),
            counters,
        };
        let mut world = RecordingWorld { context, effects };
        let result = failure::catch_panic(Some(self.node.rank()), || self.node.run_turn(input, &mut world));

        let mut effects = world.effects;
        effects.turn_record.violation = result.and_then(|result| result).err().map(|violation| *violation);
        self.timers.extend(&effects.turn_record.started_timers);
        for &(id, _) in &effects.timeouts {
            self.timers.retain(|&timer| timer != Timer::Timeout(id));
            self.timers.push(Timer::Timeout(id));
        }
        self.timers.sort();
        if self.node.is_finished() {
            self.timers.clear();
        }
        effects
    }

    /// Runs a turn on a clone of this state, without observers.
    pub fn simulate_turn(
        &self,
        input: Input<T::Message>,
        draws: &[House],
        counters: Option<StampCounters>,
        scenario: &Scenario,
    ) -> TurnOutcome<T> {
        let mut node_state = self.clone();
        let observers = &mut Observers::default();
        let effects = node_state.run_turn(input, TurnContext { scenario, now: 0, observers, draws, counters });
        (node_state, effects)
    }

    /// Returns the outcome of the turn for each possible draw sequence.
    pub fn enumerate_outcomes(
        &self,
        input: Input<T::Message>,
        counters: Option<&StampCounters>,
        scenario: &Scenario,
    ) -> Result<Vec<TurnOutcome<T>>, DrawLimitError> {
        let house_count = scenario.charter.sizes.houses;
        let mut outcomes = Vec::new();
        let mut pending_draws = VecDeque::from([Vec::new()]);
        while let Some(draws) = pending_draws.pop_front() {
            let (node_state, effects) = self.simulate_turn(input.clone(), &draws, counters.cloned(), scenario);
            if effects.draws.len() == draws.len() {
                outcomes.push((node_state, effects));
            } else if outcomes.len() + pending_draws.len() + house_count as usize <= DRAW_LIMIT {
                // The turn needs another draw, so branch on every house.
                pending_draws.extend((0..house_count).map(|house| [&draws[..], &[House(house)]].concat()));
            } else {
                return Err(DrawLimitError);
            }
        }
        Ok(outcomes)
    }
}

/// Lists the enabled actions except stop requests and failures. An action stays enabled until it is applied.
pub fn list_enabled_actions<'a, T: Thief, M: Clone>(
    node_states: impl Iterator<Item = &'a NodeState<T>>,
    messages: &Channels<M>,
) -> Vec<Action> {
    let mut actions = Vec::with_capacity(16);
    actions.extend(messages.iter_heads().map(|(channel, _)| Action::Deliver(channel)));
    for node_state in node_states {
        let rank = node_state.node.rank();
        if !node_state.has_started {
            return vec![Action::Start(rank)];
        }
        actions.extend(node_state.timers.iter().map(|&timer| Action::Expire(rank, timer)));
    }
    actions.dedup();
    actions
}

/// Lists the losses and crashes that `model` allows after `counts`. `is_affected` is whether a message is in its scope.
pub fn list_failure_actions<'a, T: Thief, M: Clone>(
    node_states: impl Iterator<Item = &'a NodeState<T>>,
    messages: &Channels<M>,
    is_affected: impl Fn(&M) -> bool,
    (model, counts): (FailureModel, FailureCounts),
) -> Vec<Action> {
    let mut actions = Vec::new();
    for node in node_states.map(|node_state| &node_state.node).filter(|node| !node.is_finished()) {
        let heads =
            messages.iter_heads().filter(|(channel, message)| channel.to == node.rank() && is_affected(message));
        let losses: Vec<Action> = heads.map(|(channel, _)| Action::Lose(channel)).collect();
        if counts.crashes < model.max_crashes && (model.scope == FailureScope::All || !losses.is_empty()) {
            actions.push(Action::Crash(node.rank()));
        }
        if counts.drops < model.max_drops {
            actions.extend(losses);
        }
    }
    actions
}

/// Returns the failure of a terminal state, or `None` if the state is valid or not terminal.
pub fn check_terminal_state<'a, T: Thief, M: Clone>(
    node_states: impl Iterator<Item = &'a NodeState<T>> + Clone,
    messages: &Channels<M>,
    untimed_monitor: &UntimedMonitor,
    charter: &Charter,
) -> Option<Violation> {
    let is_terminal = messages.as_slice().is_empty()
        && node_states.clone().all(|node_state| node_state.has_started && node_state.timers.is_empty());
    if !is_terminal {
        return None;
    }
    failure::check_final_state(
        node_states.map(|node_state| &node_state.node),
        charter,
        untimed_monitor.monitor().robbery_count(),
        untimed_monitor.was_stopped(),
        untimed_monitor.get_failure_counts(),
    )
}

/// The [`World`] of one turn, which records the turn's effects.
struct RecordingWorld<'a, 'o, M> {
    context: TurnContext<'a, 'o>,
    effects: TurnEffects<M>,
}

impl<M: Message> World for RecordingWorld<'_, '_, M> {
    type Message = M;

    fn scenario(&self) -> &Scenario {
        self.context.scenario
    }

    fn now(&self) -> Nanos {
        self.context.now
    }

    fn send_envelope(&mut self, to: Rank, envelope: Envelope<M>) {
        let channel = Channel { to, from: envelope.from, lane: envelope.get_lane(self.charter()) };
        self.effects.sent_messages.push((channel, envelope));
    }

    fn start_timer(&mut self, _: Rank, timer: Timer) {
        self.effects.turn_record.started_timers.push(timer);
    }

    fn start_timeout(&mut self, _: Rank, id: u32, duration: Nanos) {
        self.effects.timeouts.push((id, duration));
    }

    /// No-op: the stepper can already expire any rest timer at any time.
    fn end_rests(&mut self) {}

    fn draw_house(&mut self, _: Rank) -> House {
        let draw_count = self.effects.draws.len();
        // After `context.draws` is exhausted, houses are drawn round-robin so that a retry loop terminates.
        let round_robin_house = House(draw_count as u32 % self.charter().sizes.houses);
        let house = self.context.draws.get(draw_count).copied().unwrap_or(round_robin_house);
        self.effects.draws.push(house);
        house
    }

    fn observe_event(&mut self, event: Event<'_, M>) {
        if let EventKind::Fact(fact) = event.kind {
            self.effects.turn_record.facts.push(fact);
        }
        self.context.observers.observe_event(event);
    }

    fn create_stamp(&mut self, resource: Resource, clock: u64) -> Stamp {
        let stamp = match &mut self.effects.counters {
            Some(counters) => counters.allocate_stamp(resource),
            None => Stamp(clock),
        };
        self.effects.stamps.push(stamp);
        stamp
    }
}
