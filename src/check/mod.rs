//! An explicit-state model checker: explores all interleavings of deliveries and timer expiries in a small guild.
//! docs/check.md gives the soundness argument.

mod counterexample;
mod coverage;
mod graph;
mod interner;
mod limit_monitor;
mod random_walk;
mod search;

use std::time::Duration;

pub use counterexample::Counterexample;
pub use coverage::SituationCoverage;

use self::{
    graph::Graph,
    limit_monitor::LimitMonitor,
    random_walk::RandomWalker,
    search::{CandidateCounterexample, Search, SearchCutoff},
};
use crate::driver::{
    Observers, Signals,
    stepper::{Stepper, THIEF_LIMIT, Transition},
};
use crate::guild::{Rule, Scenario};
use crate::protocol::{Reductions, Thief};

/// The model to check.
#[derive(Clone, Debug)]
pub struct CheckConfig {
    /// The sizes, policy and fault. Must be valid and have at most [`THIEF_LIMIT`] thieves.
    pub scenario: Scenario,
    /// Whether any thief may receive a stop request in any state.
    pub can_stop_anytime: bool,
    /// The number of timeouts in a schedule that may expire while a message or another timer is pending.
    pub max_early_timeouts: u32,
    /// The state-space reductions. They are sound only from the initial state, so they are ignored if `schedule_prefix`
    /// is non-empty.
    pub reductions: Reductions,
    /// The transitions to apply before the search, as returned by [`Stepper::history`].
    pub schedule_prefix: Vec<Transition>,
}

impl CheckConfig {
    /// Creates a configuration with no stop requests, reductions or schedule prefix.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            can_stop_anytime: false,
            max_early_timeouts: 1,
            reductions: Reductions::NONE,
            schedule_prefix: Vec::new(),
        }
    }
}

/// The failures to search for. A panic is always reported, because the states after it are invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Any failure.
    Any,
    /// Any failure but [`Rule::Blocked`].
    AnyExceptBlocked,
    /// A violation of this rule.
    Rule(Rule),
}

impl Goal {
    fn matches_rule(self, rule: Rule) -> bool {
        match (self, rule) {
            (Self::Any, _) | (_, Rule::Crashed) | (Self::Rule(Rule::Deadlock | Rule::Livelock), Rule::Blocked) => true,
            (Self::AnyExceptBlocked, _) => rule != Rule::Blocked,
            (Self::Rule(goal_rule), _) => goal_rule == rule,
        }
    }
}

/// The resource limits of a search.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Maximum wall-clock duration.
    pub max_duration: Duration,
    /// Maximum memory usage of the process.
    pub max_memory_bytes: u64,
}

/// The reason why a search ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// [`Limits::max_duration`] was exceeded.
    Time,
    /// [`Limits::max_memory_bytes`] was exceeded.
    Memory,
    /// A stop or termination signal was received.
    Signal,
    /// A turn has [too many draws](crate::driver::stepper::DrawLimitError).
    Draws,
}

/// The verdict of a search.
#[derive(Clone, Debug)]
pub enum CheckOutcome {
    /// No schedule fails.
    Pass,
    /// The counterexample's schedule fails.
    Failure(Counterexample),
    /// The counterexample's schedule blocks the guild. No schedule fails otherwise, unless that search reached the limit.
    Blocked(Counterexample, Option<Limit>),
    /// The search reached a limit before it found a failure.
    Inconclusive(Limit),
}

/// The size of the explored state space.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    /// Number of distinct states.
    pub state_count: usize,
    /// Maximum number of edges on an explored path.
    pub max_depth: usize,
}

impl Coverage {
    fn update_maxima(&mut self, state_count: usize, depth: usize) {
        self.state_count = self.state_count.max(state_count);
        self.max_depth = self.max_depth.max(depth);
    }
}

/// The result of [`check_model`].
#[derive(Clone, Debug)]
pub struct Report {
    /// The verdict.
    pub outcome: CheckOutcome,
    /// The size of the explored state space.
    pub coverage: Coverage,
    /// The coverage of each edge case.
    pub situations: Vec<SituationCoverage>,
    /// Whether the protocol starts timeouts, so that [`CheckConfig::max_early_timeouts`] bounds the search.
    pub has_timeouts: bool,
}

/// Explores every schedule of `config`, calling `on_progress` periodically. A panic in a turn is a failure.
pub fn check_model<T: Thief>(
    config: &CheckConfig,
    goal: Goal,
    limits: Limits,
    on_progress: impl FnMut(Coverage),
) -> Report {
    check_model_until_signal::<T>(config, goal, limits, &Signals::default(), on_progress)
}

/// Like [`check_model`], but also ends the search when `signals` reports a signal.
pub fn check_model_until_signal<T: Thief>(
    config: &CheckConfig,
    goal: Goal,
    limits: Limits,
    signals: &Signals,
    mut on_progress: impl FnMut(Coverage),
) -> Report {
    let thief_count = config.scenario.charter.sizes.thieves;
    assert!(thief_count <= THIEF_LIMIT, "the thief count is {thief_count}, but the limit is {THIEF_LIMIT}");
    let mut initial_stepper = Stepper::new::<T>(&config.scenario, &mut Observers::default());
    for transition in &config.schedule_prefix {
        initial_stepper
            .apply_transition(transition, &mut Observers::default())
            .expect("every transition of schedule_prefix must be enabled");
    }
    let limit_monitor = LimitMonitor::new(limits, signals, &mut on_progress);
    let mut checker =
        ModelChecker { config, goal, initial_stepper, limit_monitor, situations: Vec::new(), has_timeouts: false };
    let outcome = match checker.compute_outcome::<T>() {
        // A broken rule is worse, and may be behind this counterexample.
        CheckOutcome::Failure(counterexample) if goal == Goal::Any && counterexample.failure.rule == Rule::Blocked => {
            checker.goal = Goal::AnyExceptBlocked;
            match checker.compute_outcome::<T>() {
                CheckOutcome::Pass => CheckOutcome::Blocked(counterexample, None),
                CheckOutcome::Inconclusive(limit) => CheckOutcome::Blocked(counterexample, Some(limit)),
                failure => failure,
            }
        }
        outcome => outcome,
    };
    Report {
        outcome,
        coverage: checker.limit_monitor.coverage,
        situations: checker.situations,
        has_timeouts: checker.has_timeouts,
    }
}

/// The state of one model-checking run, which may consist of several searches.
struct ModelChecker<'a> {
    config: &'a CheckConfig,
    goal: Goal,
    initial_stepper: Stepper,
    limit_monitor: LimitMonitor<'a>,
    situations: Vec<SituationCoverage>,
    has_timeouts: bool,
}

/// The condition under which a search without failures proves a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Soundness {
    /// Unconditionally.
    Always,
    /// Only if no thief makes a request, because clocks are then unobservable.
    WithoutRequests,
}

impl ModelChecker<'_> {
    /// Runs the fastest search first. A failure from any search is valid, because it is replayed with concrete clocks.
    fn compute_outcome<T: Thief>(&mut self) -> CheckOutcome {
        let empty_candidate = CandidateCounterexample { stem: Vec::new(), cycle: Vec::new() };
        if let Some(counterexample) =
            Counterexample::validate_candidate::<T>(&self.initial_stepper, &empty_candidate, self.goal)
        {
            return CheckOutcome::Failure(counterexample);
        }

        let declared_reductions =
            if self.config.schedule_prefix.is_empty() { self.config.reductions } else { Reductions::NONE };
        let soundness = if declared_reductions.stamp_order { Soundness::Always } else { Soundness::WithoutRequests };
        if let Some(outcome) = self.run_search::<T>(Reductions { stamp_order: true, ..declared_reductions }, soundness)
        {
            return outcome;
        }
        // The verdict depends on clock values, so search without reductions.
        self.run_search::<T>(Reductions::NONE, Soundness::Always).expect("the protocol must be deterministic")
    }

    /// Returns `None` if the result requires another search without reductions.
    fn run_search<T: Thief>(&mut self, reductions: Reductions, soundness: Soundness) -> Option<CheckOutcome> {
        let charter = &self.config.scenario.charter;
        let has_state_budget = soundness != Soundness::Always;
        self.limit_monitor.coverage = Coverage::default();
        let mut search = Search {
            graph: Graph::<T>::new(self.config, reductions, self.goal),
            limit_monitor: &mut self.limit_monitor,
            stepper: &self.initial_stepper,
            goal: self.goal,
            walker: RandomWalker::new(),
            has_state_budget,
            has_spurious_counterexample: false,
        };
        let result = search.run();
        let is_sound = match soundness {
            Soundness::Always => !search.has_spurious_counterexample,
            Soundness::WithoutRequests => !search.has_spurious_counterexample && !search.graph.has_requests(),
        };
        self.situations = coverage::compute_situation_coverage(&search.graph, charter);
        self.has_timeouts = search.graph.has_timeouts;
        drop(search);

        match result {
            Ok(Some(counterexample)) => {
                Some(CheckOutcome::Failure(counterexample.shrink::<T>(&self.initial_stepper, &mut self.limit_monitor)))
            }
            Ok(None) if is_sound => Some(CheckOutcome::Pass),
            Ok(None) | Err(SearchCutoff::BudgetExhausted) => None,
            Err(SearchCutoff::Limit(limit)) => Some(CheckOutcome::Inconclusive(limit)),
        }
    }
}
