//! Runs the model checker to find whether a violation is reachable from a game's current state.

use std::time::Instant;

use serde::Serialize;

use crate::catalog::Protocol;
use crate::check::{CheckConfig, CheckOutcome, Counterexample, Goal, Limit, Limits};
use crate::driver::stepper::{Action, DrawLimitError, Stepper};
use crate::driver::{Observers, Signals};
use crate::guild::{Nanos, Rule, Violation, format_count, format_time};

/// A snapshot of a game's state, with the goal and the limits of a search from that state.
pub struct CheckRequest {
    pub(super) protocol: &'static dyn Protocol,
    pub(super) config: CheckConfig,
    pub(super) stepper: Stepper,
    pub(super) goal: Goal,
    pub(super) limits: Limits,
    /// A violation of the goal in the game's audit. The checker cannot see two visits that merely lack an order.
    pub(super) existing_violation: Option<Violation>,
    /// Whether a completed visit may lack a happens-before relation to a later visit. A search from the current state
    /// cannot detect that violation.
    pub(super) may_have_unordered_visits: bool,
}

/// The result of a [`CheckRequest`].
#[derive(Debug, Serialize)]
pub struct CheckResponse {
    /// The result as text that begins with "Yes", "No" or "Cannot tell".
    pub text: String,
    /// The counterexample's transitions in script syntax, or empty if none was found.
    pub counterexample: Vec<String>,
}

impl CheckRequest {
    /// Runs the search for at most `limits.max_duration`.
    pub fn run_check(mut self) -> CheckResponse {
        if let Some(violation) = &self.existing_violation {
            let text = format!("Yes, already: {}.", violation.format_title());
            return CheckResponse { text, counterexample: Vec::new() };
        }
        let start_time = Instant::now();
        let passes_from_initial_state = self.passes_from_initial_state();
        let outcome = if passes_from_initial_state {
            CheckOutcome::Pass
        } else {
            self.run_model_checker(
                &self.config,
                Limits { max_duration: self.limits.max_duration.saturating_sub(start_time.elapsed()), ..self.limits },
            )
        };
        let description = match outcome {
            CheckOutcome::Failure(counterexample) | CheckOutcome::Blocked(counterexample, _) => {
                return self.describe_counterexample(&counterexample);
            }
            CheckOutcome::Pass if self.may_have_unordered_visits && !passes_from_initial_state => {
                "Cannot tell. The checker finds nothing from here on, but that may be luck: the verdict also wants \
                 messages to put each later visit after those that are over."
                    .into()
            }
            CheckOutcome::Pass => match self.goal {
                Goal::Any | Goal::AnyExceptBlocked => {
                    "No. From here on, no schedule breaks a rule, deadlocks or livelocks.".into()
                }
                Goal::Rule(rule @ (Rule::Deadlock | Rule::Livelock)) => {
                    format!("No. From here on, no schedule {rule}s.")
                }
                Goal::Rule(rule) => format!("No. From here on, no schedule breaks the {rule} rule."),
            },
            CheckOutcome::Inconclusive(Limit::Draws) => format!("Cannot tell: {DrawLimitError}."),
            CheckOutcome::Inconclusive(Limit::Memory) => {
                "Cannot tell within the memory limit. Play on, and ask again.".into()
            }
            CheckOutcome::Inconclusive(Limit::Time | Limit::Signal) => {
                let time_limit = format_time(self.limits.max_duration.as_nanos() as Nanos);
                format!("Cannot tell within {time_limit}: too many schedules are left. Play on, and ask again.")
            }
        };
        CheckResponse { text: description, counterexample: Vec::new() }
    }

    /// State-space reductions are valid only from the initial state, so a scenario without an injected fault is faster
    /// to verify from there. Uses at most half of the time limit.
    fn passes_from_initial_state(&self) -> bool {
        let CheckConfig { scenario, schedule_prefix: prefix, can_stop_anytime, .. } = &self.config;
        let was_stopped = prefix.iter().any(|transition| matches!(transition.action, Action::Stop(_)));
        let initial_config = CheckConfig {
            schedule_prefix: Vec::new(),
            can_stop_anytime: *can_stop_anytime || was_stopped,
            ..self.config.clone()
        };
        let halved_limits = Limits { max_duration: self.limits.max_duration / 2, ..self.limits };
        !scenario.charter.drops_impossible_messages()
            && !prefix.iter().any(|transition| transition.action.is_timeout())
            && !prefix.is_empty()
            && matches!(self.run_model_checker(&initial_config, halved_limits), CheckOutcome::Pass)
    }

    fn run_model_checker(&self, config: &CheckConfig, limits: Limits) -> CheckOutcome {
        self.protocol.check_model(config, self.goal, limits, &Signals::default(), &mut |_| {}).outcome
    }

    fn describe_counterexample(&mut self, counterexample: &Counterexample) -> CheckResponse {
        let mut transitions = Vec::new();
        let append_transition =
            |stepper: &Stepper, transition: &_| transitions.push(stepper.format_transition(transition));
        counterexample
            .replay(&mut self.stepper, &mut Observers::default(), append_transition)
            .expect("the counterexample's transitions must be enabled in the game's state");
        let description = match transitions.len() {
            0 => format!("Yes, already: {}.", counterexample.failure.format_title()),
            transition_count => format!(
                "Yes, in {}: {}.",
                format_count(transition_count as u64, "move", "moves"),
                counterexample.failure.format_title()
            ),
        };
        CheckResponse { text: description, counterexample: transitions }
    }
}
