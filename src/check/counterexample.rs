//! Counterexample validation on a stepper with concrete Lamport clocks, and counterexample shrinking.

use std::io;

use super::{Goal, limit_monitor::LimitMonitor, search::CandidateCounterexample};
use crate::driver::{
    Observers,
    failure::create_wait_violation,
    stepper::{Stepper, Transition},
};
use crate::guild::{Rank, Rule, Violation, format_count, format_thief_list};
use crate::protocol::Thief;

/// A schedule that leads to a failure.
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The transitions that follow [`CheckConfig::schedule_prefix`](super::CheckConfig::schedule_prefix).
    pub transitions: Vec<Transition>,
    /// For a livelock, the index in `transitions` at which the cycle starts.
    pub loop_start: Option<usize>,
    /// The resulting failure.
    pub failure: Violation,
}

impl Counterexample {
    /// Applies the transitions to `stepper`, which must have applied the schedule prefix, and reports the failure to
    /// `observers`. Calls `before_transition` before each transition.
    pub fn replay(
        &self,
        stepper: &mut Stepper,
        observers: &mut Observers<'_>,
        mut before_transition: impl FnMut(&Stepper, &Transition),
    ) -> io::Result<()> {
        for transition in &self.transitions {
            before_transition(stepper, transition);
            stepper.apply_transition(transition, observers).map_err(io::Error::other)?;
        }
        if self.loop_start.is_some() {
            observers.record_violation(&self.failure);
        }
        stepper.finish_recording(observers)
    }

    /// Replays `candidate`, skipping disabled transitions. Returns a counterexample if a failure matches `goal`.
    pub(super) fn validate_candidate<T: Thief>(
        initial_stepper: &Stepper,
        candidate: &CandidateCounterexample,
        goal: Goal,
    ) -> Option<Self> {
        let mut stepper = initial_stepper.clone();
        let mut stem = candidate.stem.iter();
        loop {
            if let Some(failure) = stepper.failures().iter().find(|failure| goal.matches_rule(failure.rule)) {
                return Some(Self {
                    transitions: list_transitions_between(initial_stepper, &stepper),
                    loop_start: None,
                    failure: failure.clone(),
                });
            }
            let Some(transition) = stem.next() else { break };
            apply_if_enabled(&mut stepper, transition);
        }

        let cycle_start_stepper = stepper.clone();
        for transition in &candidate.cycle {
            apply_if_enabled(&mut stepper, transition);
        }
        let cycle = list_transitions_between(&cycle_start_stepper, &stepper);
        let is_fair = cycle_start_stepper
            .list_actions()
            .iter()
            .all(|&action| cycle.iter().any(|transition| transition.action == action));
        if cycle.is_empty()
            || !is_fair
            || !stepper.global_state::<T>().is_equivalent_to(cycle_start_stepper.global_state())
        {
            return None;
        }
        let transitions = list_transitions_between(initial_stepper, &stepper);
        Some(Self {
            loop_start: Some(transitions.len() - cycle.len()),
            transitions,
            failure: create_livelock_violation::<T>(&stepper, &cycle),
        })
    }

    /// Removes transitions while the same rule is still violated, until no single one is removable or a limit is
    /// reached.
    pub(super) fn shrink<T: Thief>(mut self, initial_stepper: &Stepper, limit_monitor: &mut LimitMonitor<'_>) -> Self {
        let goal = Goal::Rule(self.failure.rule);
        let mut previous_length = usize::MAX;
        while self.transitions.len() < previous_length {
            previous_length = self.transitions.len();
            for index in (0..previous_length).rev() {
                if limit_monitor.check_limits().is_err() {
                    return self;
                }
                if let Some(shorter_counterexample) =
                    Self::validate_candidate::<T>(initial_stepper, &self.create_candidate_without(index), goal)
                {
                    self = shorter_counterexample;
                }
            }
        }
        self
    }

    fn create_candidate_without(&self, index: usize) -> CandidateCounterexample {
        let mut candidate = CandidateCounterexample { stem: Vec::new(), cycle: Vec::new() };
        for (other_index, transition) in
            self.transitions.iter().enumerate().filter(|&(other_index, _)| other_index != index)
        {
            let is_in_loop = self.loop_start.is_some_and(|loop_start| other_index >= loop_start);
            let segment = if is_in_loop { &mut candidate.cycle } else { &mut candidate.stem };
            segment.push(transition.clone());
        }
        candidate
    }
}

fn apply_if_enabled(stepper: &mut Stepper, transition: &Transition) {
    stepper.apply_transition(transition, &mut Observers::default()).ok();
}

fn list_transitions_between(earlier_stepper: &Stepper, later_stepper: &Stepper) -> Vec<Transition> {
    later_stepper.history()[earlier_stepper.history().len()..].to_vec()
}

fn create_livelock_violation<T: Thief>(stepper: &Stepper, cycle: &[Transition]) -> Violation {
    let mut active_ranks: Vec<Rank> = cycle.iter().map(|transition| transition.action.get_rank()).collect();
    active_ranks.sort();
    active_ranks.dedup();
    let step_count_text = format_count(cycle.len() as u64, "step", "steps");
    let description = format!(
        "a loop of {step_count_text} by {} can repeat for ever, although every message arrives and every timer ends",
        format_thief_list(active_ranks.clone())
    );
    let nodes = stepper.global_state::<T>().node_states.iter().map(|node_state| &node_state.node);
    let failure_counts = stepper.global_state::<T>().untimed_monitor.get_failure_counts();
    let violation =
        create_wait_violation(Rule::Livelock, description, nodes, &stepper.scenario().charter, failure_counts);
    Violation { thieves: active_ranks, ..violation }
}
