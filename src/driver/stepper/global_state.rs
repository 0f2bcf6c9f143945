//! The global state of a guild, and its type-erased interface.

use std::any::Any;

use super::{
    Action, Channel, Channels, DrawLimitError, NodeState, Transition, TurnContext, TurnEffects, UntimedMonitor,
    node_state,
};
use crate::driver::{Envelope, Input, Timer};
use crate::guild::{AnyMessage, Charter, FailureModel, House, Nanos, Rank, Scenario, Violation};
use crate::protocol::{Knowledge, Stamp, Thief};

/// A message in flight.
#[derive(Clone, Copy)]
pub struct InFlightMessage<'a> {
    /// The sender, receiver and lane.
    pub channel: Channel,
    /// The sender's sequence number, as in the send event.
    pub id: u64,
    /// The sender's Lamport clock.
    pub clock: u64,
    /// The protocol message.
    pub message: &'a dyn AnyMessage,
}

/// A snapshot of one thief's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThiefStatus {
    /// The state name.
    pub state: &'static str,
    /// The thief's local view, from [`Thief::tell`].
    pub knowledge: Knowledge,
    /// The wait reason, as a phrase that follows "waits for". `None` after the thief has finished.
    pub wait_reason: Option<String>,
    /// Whether the thief has crashed.
    pub has_crashed: bool,
    /// The running timers.
    pub timers: Vec<Timer>,
}

#[derive(Clone)]
pub struct GlobalState<T: Thief> {
    pub node_states: Vec<NodeState<T>>,
    pub messages: Channels<Envelope<T::Message>>,
    pub untimed_monitor: UntimedMonitor,
    /// Number of requests made by all thieves.
    pub request_count: u64,
    /// The maximum stamp of any request.
    pub max_stamp: Stamp,
}

/// A type-erased [`GlobalState`]. Every `action` argument must be enabled.
pub trait AnyGlobalState: Any + Send + Sync {
    fn clone_boxed(&self) -> Box<dyn AnyGlobalState>;

    fn list_actions(&self) -> Vec<Action>;

    fn list_failure_actions(&self, model: FailureModel) -> Vec<Action>;

    fn list_action_transitions(&self, action: Action, scenario: &Scenario) -> Result<Vec<Transition>, DrawLimitError>;

    /// Returns the houses that the turn actually draws. Their count may differ from that of `transition.draws`.
    fn compute_draws(&self, transition: &Transition, scenario: &Scenario) -> Vec<House>;

    /// Runs the turn of `action`, and returns its started timers with their nominal durations, and its violations.
    fn apply_action(&mut self, action: Action, context: TurnContext<'_, '_>) -> (Vec<(Timer, Nanos)>, Vec<Violation>);

    fn list_messages(&self) -> Vec<InFlightMessage<'_>>;

    fn get_thief_status(&self, rank: Rank, charter: &Charter) -> ThiefStatus;

    fn untimed_monitor(&self) -> &UntimedMonitor;
}

impl<T: Thief> GlobalState<T> {
    pub fn new(charter: &Charter) -> Self {
        Self {
            node_states: charter.sizes.ranks().map(|rank| NodeState::new(rank, charter)).collect(),
            messages: Channels::new(),
            untimed_monitor: UntimedMonitor::new(&charter.sizes),
            request_count: 0,
            max_stamp: Stamp(0),
        }
    }

    /// Returns whether no thief can distinguish this state from `earlier_state`. Clocks are ignored, because they are
    /// observable only through a new request.
    pub fn is_equivalent_to(&self, earlier_state: &Self) -> bool {
        let clear_clock = |node_state: &NodeState<T>| {
            let mut node_state = node_state.clone();
            node_state.node.reset_counters(false);
            node_state
        };
        self.request_count == earlier_state.request_count
            && self.untimed_monitor == earlier_state.untimed_monitor
            && self.node_states.iter().map(clear_clock).eq(earlier_state.node_states.iter().map(clear_clock))
            && self.messages.map(|envelope| envelope.message) == earlier_state.messages.map(|envelope| envelope.message)
    }

    fn get_input(&self, action: Action) -> Input<T::Message> {
        action.to_input(self.messages.peek_delivery(action))
    }
}

impl<T: Thief> AnyGlobalState for GlobalState<T> {
    fn clone_boxed(&self) -> Box<dyn AnyGlobalState> {
        Box::new(self.clone())
    }

    fn list_actions(&self) -> Vec<Action> {
        node_state::list_enabled_actions(self.node_states.iter(), &self.messages)
    }

    fn list_failure_actions(&self, model: FailureModel) -> Vec<Action> {
        let is_affected = |envelope: &Envelope<T::Message>| model.affects(&envelope.message);
        let counts = self.untimed_monitor.get_failure_counts();
        node_state::list_failure_actions(self.node_states.iter(), &self.messages, is_affected, (model, counts))
    }

    fn list_action_transitions(&self, action: Action, scenario: &Scenario) -> Result<Vec<Transition>, DrawLimitError> {
        let outcomes = self.node_states[action.get_rank().to_index()].enumerate_outcomes(
            self.get_input(action),
            None,
            scenario,
        )?;
        Ok(outcomes.into_iter().map(|(_, effects)| Transition { action, draws: effects.draws }).collect())
    }

    fn compute_draws(&self, transition: &Transition, scenario: &Scenario) -> Vec<House> {
        let node_state = &self.node_states[transition.action.get_rank().to_index()];
        let (_, effects) =
            node_state.simulate_turn(self.get_input(transition.action), &transition.draws, None, scenario);
        effects.draws
    }

    fn apply_action(&mut self, action: Action, context: TurnContext<'_, '_>) -> (Vec<(Timer, Nanos)>, Vec<Violation>) {
        let Scenario { charter, times, .. } = context.scenario;
        let input = self.get_input(action);
        if let Some(channel) = action.get_channel() {
            self.messages.remove_head(channel);
        }
        let TurnEffects { sent_messages, turn_record, stamps, timeouts, .. } =
            self.node_states[action.get_rank().to_index()].run_turn(input, context);
        for (channel, envelope) in sent_messages {
            self.messages.enqueue_message(channel, envelope);
        }
        self.messages.remove_messages_to(|rank| self.node_states[rank.to_index()].node.has_crashed());
        for stamp in stamps {
            self.request_count += 1;
            self.max_stamp = self.max_stamp.max(stamp);
        }
        let mut failures = self.untimed_monitor.check_turn(&turn_record);
        failures.extend(node_state::check_terminal_state(
            self.node_states.iter(),
            &self.messages,
            &self.untimed_monitor,
            charter,
        ));
        let timers = turn_record.started_timers.into_iter().map(|timer| match timer {
            Timer::Task(task) => (timer, times.get_distribution(task).get_mean()),
            _ => (timer, times.quarantine),
        });
        (timers.chain(timeouts.into_iter().map(|(id, duration)| (Timer::Timeout(id), duration))).collect(), failures)
    }

    fn list_messages(&self) -> Vec<InFlightMessage<'_>> {
        let mut messages = Vec::new();
        for (channel, Envelope { id, clock, message, .. }) in self.messages.as_slice() {
            messages.push(InFlightMessage { channel: *channel, id: *id, clock: *clock, message });
        }
        messages
    }

    fn get_thief_status(&self, rank: Rank, charter: &Charter) -> ThiefStatus {
        let NodeState { node, timers, .. } = &self.node_states[rank.to_index()];
        let thief = node.thief();
        let mut knowledge = Knowledge::default();
        thief.tell(charter, &mut knowledge);
        let wait_reason = if node.is_finished() { None } else { Some(thief.awaited(charter)) };
        ThiefStatus {
            state: thief.state(),
            knowledge,
            wait_reason,
            has_crashed: node.has_crashed(),
            timers: timers.clone(),
        }
    }

    fn untimed_monitor(&self) -> &UntimedMonitor {
        &self.untimed_monitor
    }
}

impl Clone for Box<dyn AnyGlobalState> {
    fn clone(&self) -> Self {
        self.clone_boxed()
    }
}
