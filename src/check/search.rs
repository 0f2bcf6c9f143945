//! Searches the state graph for a failing edge or a fair cycle.

use std::{collections::VecDeque, vec};

use foldhash::HashSet;
use indexmap::IndexMap;

use super::graph::{Edge, Graph, State, Turns};
use super::interner::Id;
use super::limit_monitor::LimitMonitor;
use super::random_walk::RandomWalker;
use super::{Counterexample, Coverage, Goal, Limit};
use crate::driver::stepper::{Action, Stepper, Transition};
use crate::guild::Rule;
use crate::protocol::Thief;

/// Maximum number of states per breadth-first search.
const BFS_STATE_LIMIT: usize = 50_000;

/// Returns the total random-walk step budget after `state_count` states of depth-first search. A step costs about half
/// a state expansion, so the ratio decreases once a shallow failure is unlikely.
fn get_random_step_budget(state_count: usize) -> usize {
    (state_count / 2).min(100_000 + state_count / 12)
}

/// A schedule that fails in the abstract graph. It may be spurious with concrete clocks.
pub struct CandidateCounterexample {
    pub stem: Vec<Transition>,
    /// For a livelock, the transitions that repeat after `stem`.
    pub cycle: Vec<Transition>,
}

/// The reason why a search ended before visiting every state.
pub enum SearchCutoff {
    Limit(Limit),
    /// The state budget was exceeded; see [`Search::has_state_budget`].
    BudgetExhausted,
}

pub struct Search<'a, 'm, T: Thief> {
    pub graph: Graph<'a, T>,
    pub limit_monitor: &'a mut LimitMonitor<'m>,
    /// The initial state, with concrete clocks.
    pub stepper: &'a Stepper,
    pub goal: Goal,
    pub walker: RandomWalker,
    /// Whether the depth-first search also stops after [`BFS_STATE_LIMIT`] states if any thief makes a request.
    pub has_state_budget: bool,
    /// Whether a candidate failed validation. Another path to the same state might be a valid counterexample.
    pub has_spurious_counterexample: bool,
}

/// States keyed by fingerprint, in discovery order.
type StateMap = IndexMap<u64, State, foldhash::fast::FixedState>;

/// A state on the depth-first path.
struct Frame {
    incoming_turns: Turns,
    unexplored_edges: vec::IntoIter<Edge>,
    /// The state's index in `open_states`, the stack of Tarjan's algorithm.
    stack_index: usize,
    /// The lowest known stack index that an edge from this state or its descendants reaches.
    lowlink: usize,
}

impl<T: Thief> Search<'_, '_, T> {
    /// Runs a bounded breadth-first search, then a depth-first search. Breadth-first search finds the shortest
    /// counterexample, but needs far more memory and does not detect cycles.
    pub fn run(&mut self) -> Result<Option<Counterexample>, SearchCutoff> {
        let initial_state = self.intern_initial_state();
        if let Some((turns, _)) =
            self.find_shortest_path(&initial_state, BFS_STATE_LIMIT, |_| true, |_, edge| edge.is_failure)?
            && let Some(counterexample) = self.validate_path(&turns, &[])
        {
            return Ok(Some(counterexample));
        }
        self.search_depth_first(initial_state)
    }

    /// Visits every state and finds the strongly connected components with Tarjan's algorithm, to detect cycles.
    fn search_depth_first(&mut self, initial_state: State) -> Result<Option<Counterexample>, SearchCutoff> {
        // A state stays in `open_states` until its strongly connected component is complete.
        let mut open_states = StateMap::default();
        let mut closed_states = FingerprintSet::new();
        let mut coverage = Coverage { state_count: 1, max_depth: 0 };
        self.limit_monitor.coverage = coverage;
        let mut path = vec![self.enter_state(Turns::new(), initial_state, &mut open_states)?];

        while let Some(frame) = path.last_mut() {
            if let Some(edge) = frame.unexplored_edges.next() {
                let fingerprint = self.graph.compute_fingerprint(&edge.target);
                if edge.is_failure {
                    let turns = [collect_path_turns(&path), edge.turns.to_vec()].concat();
                    if let Some(counterexample) = self.validate_path(&turns, &[]) {
                        return Ok(Some(counterexample));
                    }
                } else if let Some(stack_index) = open_states.get_index_of(&fingerprint) {
                    frame.lowlink = frame.lowlink.min(stack_index);
                } else if !closed_states.contains(fingerprint) {
                    coverage = Coverage {
                        state_count: coverage.state_count + 1,
                        max_depth: coverage.max_depth.max(path.len()),
                    };
                    self.limit_monitor.coverage = coverage;
                    if self.has_state_budget && self.graph.has_requests() && coverage.state_count > BFS_STATE_LIMIT {
                        return Err(SearchCutoff::BudgetExhausted);
                    }
                    if let Some(counterexample) = self.run_random_walks(get_random_step_budget(coverage.state_count))? {
                        return Ok(Some(counterexample));
                    }
                    path.push(self.enter_state(edge.turns, edge.target, &mut open_states)?);
                }
                continue;
            }

            let Frame { stack_index, lowlink, .. } = *frame;
            let has_cycle = lowlink == stack_index;
            let failure_counts = self.graph.get_failure_counts(&open_states[stack_index]);
            let is_blocked = self.graph.get_charter().failures.explains_blocking(failure_counts);
            if has_cycle
                && self.goal.matches_rule(if is_blocked { Rule::Blocked } else { Rule::Livelock })
                && self.is_fair(&open_states, stack_index)?
                && let Some(counterexample) = self.build_livelock_counterexample(&path, &open_states, stack_index)?
            {
                return Ok(Some(counterexample));
            }
            path.pop();
            if lowlink < stack_index {
                let parent = path.last_mut().expect("a state with a lower lowlink has a parent");
                parent.lowlink = parent.lowlink.min(lowlink);
            } else {
                while open_states.len() > stack_index {
                    let (fingerprint, _) = open_states.pop().expect("open_states is non-empty");
                    closed_states.insert(fingerprint);
                }
            }
        }
        Ok(None)
    }

    /// Runs random walks until their total step count reaches `step_budget`. Depth-first search varies only the suffix
    /// of one schedule for a long time, so it can miss a failure that many other schedules reach.
    fn run_random_walks(&mut self, step_budget: usize) -> Result<Option<Counterexample>, SearchCutoff> {
        while self.walker.get_step_count() < step_budget {
            let initial_state = self.intern_initial_state();
            if let Some(turns) = self
                .walker
                .find_failure(&mut self.graph, initial_state, self.limit_monitor)
                .map_err(SearchCutoff::Limit)?
                && let Some(counterexample) = self.validate_path(&turns, &[])
            {
                return Ok(Some(counterexample));
            }
        }
        Ok(None)
    }

    fn enter_state(
        &mut self,
        incoming_turns: Turns,
        state: State,
        open_states: &mut StateMap,
    ) -> Result<Frame, SearchCutoff> {
        let unexplored_edges = self.expand_state(&state)?.into_iter();
        let (stack_index, _) = open_states.insert_full(self.graph.compute_fingerprint(&state), state);
        Ok(Frame { incoming_turns, unexplored_edges, stack_index, lowlink: usize::MAX })
    }

    /// Returns whether the strongly connected component `open_states[root_index..]` contains a fair cycle.
    ///
    /// An action stays enabled until it is applied. An action on no edge of the component is therefore enabled in all
    /// of its states or in none, so checking the root is sufficient.
    fn is_fair(&mut self, open_states: &StateMap, root_index: usize) -> Result<bool, SearchCutoff> {
        let mut starved_actions = self.graph.list_pending_actions(&open_states[root_index]);
        for stack_index in root_index..open_states.len() {
            for edge in self.expand_state(&open_states[stack_index])? {
                if open_states.contains_key(&self.graph.compute_fingerprint(&edge.target)) {
                    starved_actions.retain(|&action| !has_action(&self.graph, &edge.turns, action));
                }
            }
        }
        Ok(starved_actions.is_empty())
    }

    /// Builds a lasso: a stem to the root of a fair component, and a cycle that applies every pending action.
    fn build_livelock_counterexample(
        &mut self,
        path: &[Frame],
        open_states: &StateMap,
        root_index: usize,
    ) -> Result<Option<Counterexample>, SearchCutoff> {
        let (&root_fingerprint, root) = open_states.get_index(root_index).expect("root_index must be in open_states");
        let reaches_root = |graph: &Graph<T>, edge: &Edge| graph.compute_fingerprint(&edge.target) == root_fingerprint;
        let is_in_component = |fingerprint| open_states.contains_key(&fingerprint);
        let connectivity_invariant = "the component must be strongly connected";

        let mut cycle = Vec::new();
        let mut current_state = root.clone();
        for action in self.graph.list_pending_actions(root) {
            if !has_action(&self.graph, &cycle, action) {
                let performs_action = |graph: &Graph<T>, edge: &Edge| has_action(graph, &edge.turns, action);
                let (turns, end_state) = self
                    .find_shortest_path(&current_state, usize::MAX, is_in_component, performs_action)?
                    .expect(connectivity_invariant);
                cycle.extend(turns);
                current_state = end_state;
            }
        }
        if current_state != *root {
            let (turns, _) = self
                .find_shortest_path(&current_state, usize::MAX, is_in_component, reaches_root)?
                .expect(connectivity_invariant);
            cycle.extend(turns);
        }

        let mut stem = collect_path_turns(path);
        let initial_state = self.intern_initial_state();
        if let Some((turns, _)) = self.find_shortest_path(&initial_state, BFS_STATE_LIMIT, |_| true, reaches_root)?
            && turns.len() < stem.len()
        {
            stem = turns;
        }
        Ok(self.validate_path(&stem, &cycle))
    }

    /// Searches breadth-first for an edge that satisfies `is_target`. Visits at most `max_state_count` states, and only
    /// those whose fingerprint satisfies `is_allowed`.
    fn find_shortest_path(
        &mut self,
        start_state: &State,
        max_state_count: usize,
        is_allowed: impl Fn(u64) -> bool,
        is_target: impl Fn(&Graph<T>, &Edge) -> bool,
    ) -> Result<Option<(Vec<Id>, State)>, SearchCutoff> {
        let mut visited = HashSet::from_iter([self.graph.compute_fingerprint(start_state)]);
        // Entry `i - 1` holds the predecessor index of state `i` and the turns of the edge from that predecessor.
        let mut predecessors: Vec<(usize, Turns)> = Vec::new();
        let mut queue = VecDeque::from([(0, 0, start_state.clone())]);

        while let Some((state_index, depth, state)) = queue.pop_front() {
            if visited.len() > max_state_count {
                break;
            }
            self.limit_monitor.coverage.update_maxima(visited.len(), depth + 1);
            for edge in self.expand_state(&state)? {
                let fingerprint = self.graph.compute_fingerprint(&edge.target);
                if !is_allowed(fingerprint) {
                    continue;
                }
                if is_target(&self.graph, &edge) {
                    return Ok(Some((
                        [reconstruct_path(&predecessors, state_index), edge.turns.to_vec()].concat(),
                        edge.target,
                    )));
                }
                if visited.insert(fingerprint) {
                    predecessors.push((state_index, edge.turns));
                    queue.push_back((predecessors.len(), depth + 1, edge.target));
                }
            }
        }
        Ok(None)
    }

    fn expand_state(&mut self, state: &State) -> Result<Vec<Edge>, SearchCutoff> {
        self.limit_monitor.check_limits().map_err(SearchCutoff::Limit)?;
        self.graph.compute_edges(state).map_err(|_| SearchCutoff::Limit(Limit::Draws))
    }

    fn intern_initial_state(&mut self) -> State {
        self.graph.intern_state(self.stepper.global_state())
    }

    fn validate_path(&mut self, stem: &[Id], cycle: &[Id]) -> Option<Counterexample> {
        let to_transitions =
            |turns: &[Id]| turns.iter().map(|&turn_id| self.graph.get_transition(turn_id).clone()).collect();
        let candidate = CandidateCounterexample { stem: to_transitions(stem), cycle: to_transitions(cycle) };
        let counterexample = Counterexample::validate_candidate::<T>(self.stepper, &candidate, self.goal);
        self.has_spurious_counterexample |= counterexample.is_none();
        counterexample
    }
}

fn has_action<T: Thief>(graph: &Graph<T>, turns: &[Id], action: Action) -> bool {
    turns.iter().any(|&turn_id| graph.get_transition(turn_id).action == action)
}

fn collect_path_turns(path: &[Frame]) -> Vec<Id> {
    path.iter().flat_map(|frame| frame.incoming_turns.iter().copied()).collect()
}

/// Returns the turn ids on the path from the start state to state `state_index`.
fn reconstruct_path(predecessors: &[(usize, Turns)], mut state_index: usize) -> Vec<Id> {
    let mut path_turns = Vec::new();
    while state_index > 0 {
        let (previous_index, turns) = &predecessors[state_index - 1];
        path_turns.extend(turns.iter().rev());
        state_index = *previous_index;
    }
    path_turns.reverse();
    path_turns
}

/// A sharded hash set. Resizing a single table would double memory usage at once and overshoot the memory limit.
struct FingerprintSet(Vec<HashSet<u64>>);

impl FingerprintSet {
    const SHARD_COUNT: u64 = 256;

    fn new() -> Self {
        Self(vec![HashSet::default(); Self::SHARD_COUNT as usize])
    }

    fn contains(&self, fingerprint: u64) -> bool {
        self.0[(fingerprint % Self::SHARD_COUNT) as usize].contains(&fingerprint)
    }

    fn insert(&mut self, fingerprint: u64) {
        self.0[(fingerprint % Self::SHARD_COUNT) as usize].insert(fingerprint);
    }
}
