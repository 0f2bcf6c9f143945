//! The reduced state graph: global states and the transitions that remain after the reductions.
//!
//! A guild has millions of global states, but each thief has only thousands of local states. A global state is
//! therefore a tuple of interned ids, and turns are memoized: protocol code runs once per local state and input.

use std::{
    hash::{BuildHasher, Hasher},
    ops::Range,
};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::interner::{Id, Interner};
use super::{CheckConfig, Goal};
use crate::driver::stepper::{
    self, Action, Channel, Channels, DrawLimitError, GlobalState, NodeState, StampCounters, THIEF_LIMIT, Transition,
    TurnRecord, UntimedMonitor,
};
use crate::driver::{Envelope, Timer, UNORDERED_LANE};
use crate::guild::{Charter, FailureCounts, Rank, Task};
use crate::protocol::{Reductions, Thief};

/// After this many consecutive eager deliveries the state is fully expanded, so that no transition is starved.
const EAGER_DELIVERY_LIMIT: usize = 64;

/// A global state with interned components.
#[derive(Clone, PartialEq, Eq)]
pub struct State {
    node_state_ids: [Id; THIEF_LIMIT as usize],
    messages: Channels<Id>,
    monitor_id: Id,
    counters_id: Id,
    /// Under symmetry reduction, the number of thieves that have completed their first rest.
    activated_count: u32,
    /// The number of timeouts that expired while another action was enabled.
    early_timeout_count: u32,
}

/// A transition and the eager deliveries that follow it.
pub struct Edge {
    pub turns: Turns,
    pub target: State,
    /// Whether the last turn causes a failure that matches the goal.
    pub is_failure: bool,
}

/// Indexes into `Graph::turns`.
pub type Turns = SmallVec<[Id; 8]>;

/// One memoized outcome of a turn.
struct Turn {
    transition: Transition,
    node_state_id: Id,
    counters_id: Id,
    sent_messages: Vec<(Channel, Id)>,
    turn_record_id: Id,
}

/// The cache key of a turn: all its inputs except the draws.
#[derive(PartialEq, Eq, Hash)]
struct TurnKey {
    node_state_id: Id,
    counters_id: Id,
    action: Action,
    message_id: Option<Id>,
}

pub struct Graph<'a, T: Thief> {
    config: &'a CheckConfig,
    reductions: Reductions,
    goal: Goal,
    pub node_states: Interner<NodeState<T>>,
    pub monitors: Interner<UntimedMonitor>,
    messages: Interner<(Channel, Envelope<T::Message>)>,
    counters: Interner<Option<StampCounters>>,
    turn_records: Interner<TurnRecord>,
    turns: Vec<Turn>,
    turn_cache: HashMap<TurnKey, Range<Id>>,
    /// Maps (monitor id, turn record id) to the next monitor id and whether a violation matches the goal.
    monitor_cache: HashMap<(Id, Id), (Id, bool)>,
    has_requests: bool,
    pub has_timeouts: bool,
}

impl<'a, T: Thief> Graph<'a, T> {
    pub fn new(config: &'a CheckConfig, reductions: Reductions, goal: Goal) -> Self {
        Self {
            config,
            reductions,
            goal,
            node_states: Interner::new(),
            monitors: Interner::new(),
            messages: Interner::new(),
            counters: Interner::new(),
            turn_records: Interner::new(),
            turns: Vec::new(),
            turn_cache: HashMap::default(),
            monitor_cache: HashMap::default(),
            has_requests: false,
            has_timeouts: false,
        }
    }

    pub fn intern_state(&mut self, global_state: &GlobalState<T>) -> State {
        let mut node_state_ids = [0; THIEF_LIMIT as usize];
        for (index, node_state) in global_state.node_states.iter().enumerate() {
            node_state_ids[index] = self.intern_node_state(node_state.clone());
        }
        let mut messages = Channels::new();
        for &(channel, ref envelope) in global_state.messages.as_slice() {
            messages.enqueue_message(channel, self.intern_message(channel, envelope.clone()));
        }
        let monitor_id = self.monitors.intern(global_state.untimed_monitor.clone());
        let counters = self.reductions.stamp_order.then(|| StampCounters::from_base_stamp(global_state.max_stamp));
        State {
            node_state_ids,
            messages,
            monitor_id,
            counters_id: self.counters.intern(counters),
            activated_count: 0,
            early_timeout_count: 0,
        }
    }

    /// Returns a 64-bit hash that identifies `state` in the visited sets.
    pub fn compute_fingerprint(&self, state: &State) -> u64 {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        for component in [state.monitor_id, state.counters_id, state.activated_count, state.early_timeout_count] {
            hasher.write_u32(component);
        }
        for &node_state_id in &state.node_state_ids[..self.get_thief_count()] {
            hasher.write_u32(node_state_id);
        }
        for &(channel, message_id) in state.messages.as_slice() {
            if channel.lane >= UNORDERED_LANE {
                hasher.write_u8(channel.lane);
            }
            // The hasher pads with zeros, so a hashed message id must be nonzero.
            hasher.write_u32(message_id + 1);
        }
        hasher.finish()
    }

    /// Returns whether any explored turn made a request, the only operation that exposes a thief's clock.
    pub fn has_requests(&self) -> bool {
        self.has_requests
    }

    /// Lists the actions that a fair schedule must eventually apply.
    pub fn list_pending_actions(&self, state: &State) -> Vec<Action> {
        stepper::list_enabled_actions(self.iter_node_states(state), &state.messages)
    }

    pub fn get_failure_counts(&self, state: &State) -> FailureCounts {
        self.monitors[state.monitor_id].get_failure_counts()
    }

    pub fn get_charter(&self) -> &Charter {
        &self.config.scenario.charter
    }

    pub fn get_transition(&self, turn_id: Id) -> &Transition {
        &self.turns[turn_id as usize].transition
    }

    /// Returns the outgoing edges of `source` in a deterministic order.
    pub fn compute_edges(&mut self, source: &State) -> Result<Vec<Edge>, DrawLimitError> {
        let actions = self.list_reduced_actions(source);
        let mut edges = Vec::with_capacity(actions.len());
        for action in actions {
            self.add_edges(source, action, &mut edges)?;
        }
        Ok(edges)
    }

    /// Appends to `edges` one edge per possible draw sequence of `action`.
    #[inline]
    pub fn add_edges(&mut self, source: &State, action: Action, edges: &mut Vec<Edge>) -> Result<(), DrawLimitError> {
        let is_early_timeout =
            action.is_timeout() && !self.list_pending_actions(source).iter().all(|action| action.is_timeout());
        for turn_id in self.get_or_compute_turns(source, action)? {
            let mut edge = Edge { turns: Turns::new(), target: source.clone(), is_failure: false };
            edge.target.early_timeout_count += u32::from(is_early_timeout);
            self.extend_edge(&mut edge, turn_id);
            let is_no_op_stop = matches!(action, Action::Stop(_)) && !edge.is_failure && edge.target == *source;
            if !is_no_op_stop {
                self.deliver_eagerly(&mut edge)?;
                edges.push(edge);
            }
        }
        Ok(())
    }

    /// Lists the actions to explore in `state`, after symmetry reduction.
    pub fn list_reduced_actions(&self, state: &State) -> Vec<Action> {
        let mut actions = self.list_pending_actions(state);
        let is_running = !matches!(actions[..], [] | [Action::Start(_)]);
        // Without this bound, retries would fill the channels without limit.
        if state.early_timeout_count >= self.config.max_early_timeouts
            && !actions.iter().all(|action| action.is_timeout())
        {
            actions.retain(|action| !action.is_timeout());
        }
        let model = self.config.scenario.charter.failures;
        if model.is_enabled() && is_running {
            let is_affected = |&message_id: &Id| model.affects(&self.messages[message_id].1.message);
            let limits = (model, self.get_failure_counts(state));
            actions.extend(stepper::list_failure_actions(
                self.iter_node_states(state),
                &state.messages,
                is_affected,
                limits,
            ));
        }
        if self.config.can_stop_anytime && is_running {
            actions.extend(self.config.scenario.charter.sizes.ranks().map(Action::Stop));
        }
        if self.reductions.symmetry {
            actions.retain(|&action| get_rest_expiry_rank(action).is_none_or(|rank| rank.0 <= state.activated_count));
        }
        actions
    }

    fn deliver_eagerly(&mut self, edge: &mut Edge) -> Result<(), DrawLimitError> {
        while self.reductions.eager_delivery && !edge.is_failure && edge.turns.len() <= EAGER_DELIVERY_LIMIT {
            let Some(channel) = self.find_eager_channel(&edge.target) else { break };
            let turns = self.get_or_compute_turns(&edge.target, Action::Deliver(channel))?;
            if turns.len() > 1 {
                break; // The turn draws a house, and each result needs a separate edge.
            }
            self.extend_edge(edge, turns.start);
        }
        Ok(())
    }

    fn find_eager_channel(&self, state: &State) -> Option<Channel> {
        if self.iter_node_states(state).any(|node_state| !node_state.has_started) {
            return None;
        }
        let commutes = |&(channel, message_id): &(Channel, Id)| {
            let receiver = self.node_states[state.node_state_ids[channel.to.to_index()]].node.thief();
            let (_, envelope) = &self.messages[message_id];
            let charter = self.get_charter();
            let can_fail = charter.failures.max_drops > 0 || charter.failures.max_crashes > 0;
            !(can_fail && charter.failures.affects(&envelope.message))
                && receiver.commutes(channel.from, &envelope.message, self.config.can_stop_anytime, charter)
        };
        state.messages.iter_heads().find(commutes).map(|(channel, _)| channel)
    }

    /// Appends turn `turn_id` to `edge` and updates its target state.
    fn extend_edge(&mut self, edge: &mut Edge, turn_id: Id) {
        let Turn {
            transition: Transition { action, .. },
            node_state_id,
            counters_id,
            ref sent_messages,
            turn_record_id,
        } = self.turns[turn_id as usize];
        let state = &mut edge.target;
        if let Some(channel) = action.get_channel() {
            state.messages.remove_head(channel);
        }
        for &(channel, message_id) in sent_messages {
            state.messages.enqueue_message(channel, message_id);
        }
        state.node_state_ids[action.get_rank().to_index()] = node_state_id;
        state.counters_id = counters_id;
        if self.reductions.symmetry && get_rest_expiry_rank(action) == Some(Rank(state.activated_count)) {
            state.activated_count += 1;
        }
        let (monitor_id, has_violation) = self.advance_monitor(state.monitor_id, turn_record_id);
        state.monitor_id = monitor_id;
        if self.config.scenario.charter.failures.max_crashes > 0 {
            let has_crashed = |rank: Rank| self.node_states[state.node_state_ids[rank.to_index()]].node.has_crashed();
            state.messages.remove_messages_to(has_crashed);
        }

        let charter = &self.config.scenario.charter;
        let terminal_failure = stepper::check_terminal_state(
            self.iter_node_states(state),
            &state.messages,
            &self.monitors[monitor_id],
            charter,
        );
        edge.is_failure = has_violation || terminal_failure.is_some_and(|failure| self.goal.matches_rule(failure.rule));
        edge.turns.push(turn_id);
    }

    /// Returns the turn ids of all outcomes of `action` in `state`.
    fn get_or_compute_turns(&mut self, state: &State, action: Action) -> Result<Range<Id>, DrawLimitError> {
        let message_id = state.messages.peek_delivery(action);
        let key = TurnKey {
            node_state_id: state.node_state_ids[action.get_rank().to_index()],
            counters_id: state.counters_id,
            action,
            message_id,
        };
        if let Some(turns) = self.turn_cache.get(&key) {
            return Ok(turns.clone());
        }
        let turns = self.run_protocol(&key)?;
        self.turn_cache.insert(key, turns.clone());
        Ok(turns)
    }

    fn run_protocol(
        &mut self,
        &TurnKey { node_state_id, counters_id, action, message_id }: &TurnKey,
    ) -> Result<Range<Id>, DrawLimitError> {
        let input = action.to_input(message_id.map(|message_id| self.messages[message_id].1.clone()));
        let first_turn_id = self.turns.len() as Id;
        for (node_state, effects) in self.node_states[node_state_id].enumerate_outcomes(
            input,
            self.counters[counters_id].as_ref(),
            &self.config.scenario,
        )? {
            self.has_requests |= !effects.stamps.is_empty();
            self.has_timeouts |= !effects.timeouts.is_empty();
            let mut sent_messages = Vec::with_capacity(effects.sent_messages.len());
            for (channel, envelope) in effects.sent_messages {
                sent_messages.push((channel, self.intern_message(channel, envelope)));
            }
            let turn = Turn {
                transition: Transition { action, draws: effects.draws },
                node_state_id: self.intern_node_state(node_state),
                counters_id: self.counters.intern(effects.counters),
                sent_messages,
                turn_record_id: self.turn_records.intern(effects.turn_record),
            };
            self.turns.push(turn);
        }
        Ok(first_turn_id..self.turns.len() as Id)
    }

    fn advance_monitor(&mut self, monitor_id: Id, turn_record_id: Id) -> (Id, bool) {
        *self.monitor_cache.entry((monitor_id, turn_record_id)).or_insert_with(|| {
            let mut monitor = self.monitors[monitor_id].clone();
            let violations = monitor.check_turn(&self.turn_records[turn_record_id]);
            (self.monitors.intern(monitor), violations.iter().any(|violation| self.goal.matches_rule(violation.rule)))
        })
    }

    fn intern_node_state(&mut self, mut node_state: NodeState<T>) -> Id {
        node_state.node.reset_counters(!self.reductions.stamp_order);
        self.node_states.intern(node_state)
    }

    fn intern_message(&mut self, channel: Channel, envelope: Envelope<T::Message>) -> Id {
        let clock = if self.reductions.stamp_order { 0 } else { envelope.clock };
        self.messages.intern((channel, Envelope { id: 0, clock, ..envelope }))
    }

    fn iter_node_states(&self, state: &State) -> impl Iterator<Item = &NodeState<T>> + Clone {
        state.node_state_ids[..self.get_thief_count()].iter().map(|&node_state_id| &self.node_states[node_state_id])
    }

    fn get_thief_count(&self) -> usize {
        self.config.scenario.charter.sizes.thieves as usize
    }
}

fn get_rest_expiry_rank(action: Action) -> Option<Rank> {
    if let Action::Expire(rank, Timer::Task(Task::Rest)) = action { Some(rank) } else { None }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashSet};

    use super::*;
    use crate::driver::{Observers, stepper::Stepper};
    use crate::guild::{Scenario, Sizes};
    use crate::protocol::classic::Classic;

    /// Collects the robbery count and the multiset of state names of every reachable state with no in-flight message.
    fn collect_quiescent_states(config: &CheckConfig, reductions: Reductions) -> BTreeSet<(u64, Vec<&'static str>)> {
        let mut graph = Graph::<Classic>::new(config, reductions, Goal::Any);
        let initial_stepper = Stepper::new::<Classic>(&config.scenario, &mut Observers::default());
        let mut unexplored_states = vec![graph.intern_state(initial_stepper.global_state())];
        let mut visited = HashSet::new();
        let mut quiescent_states = BTreeSet::new();
        while let Some(state) = unexplored_states.pop() {
            if state.messages.as_slice().is_empty() {
                let mut state_names: Vec<_> =
                    graph.iter_node_states(&state).map(|node_state| node_state.node.thief().state()).collect();
                state_names.sort();
                quiescent_states.insert((graph.monitors[state.monitor_id].monitor().robbery_count(), state_names));
            }
            for edge in graph.compute_edges(&state).unwrap() {
                if visited.insert(graph.compute_fingerprint(&edge.target)) {
                    unexplored_states.push(edge.target);
                }
            }
        }
        quiescent_states
    }

    /// Stricter than comparing verdicts: a correct protocol passes even if a reduction omits too many states.
    #[test]
    fn reductions_preserve_quiescent_states() {
        let stamp_order_only = Reductions { stamp_order: true, ..Reductions::NONE };
        for (thief_count, robbery_count, can_stop_anytime, baseline_reductions) in [
            (2, 2, true, Reductions::NONE),
            (3, 0, false, Reductions::NONE),
            (3, 2, false, stamp_order_only),
            (3, 1, true, stamp_order_only),
        ] {
            let mut scenario = Scenario::default();
            scenario.charter.sizes = Sizes { thieves: thief_count, desks: 2, houses: 1 };
            scenario.charter.robberies = Some(robbery_count);
            let config = CheckConfig { can_stop_anytime, ..CheckConfig::new(scenario) };
            let all_reductions = (Classic::PROTOCOL.reductions)(None);
            assert_eq!(
                collect_quiescent_states(&config, all_reductions),
                collect_quiescent_states(&config, baseline_reductions),
                "{config:?}"
            );
        }
    }
}
