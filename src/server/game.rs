//! An interactive run in which the user schedules the transitions, with undo and redo.

use std::{collections::BTreeSet, io};

use rand::seq::IndexedRandom;
use serde::Deserialize;
use serde_json::Value;

use super::{CheckRequest, move_panel};
use crate::audit::Audit;
use crate::catalog::Protocol;
use crate::check::{CheckConfig, Goal, Limits};
use crate::driver::Observers;
use crate::driver::stepper::{Action, Script, Stepper, TRANSITION_LIMIT, Transition};
use crate::guild::{InputError, Rank, Rule, Violation, format_count};
use crate::trace::{Header, Trace, TraceText};
use crate::view::{PageData, Timeline};

/// A user command, deserialized from the JSON that play.js sends.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Applies the transition given in script syntax.
    Move(String),
    /// Applies the first transition in the default order, skipping held channels and frozen thieves.
    Step,
    /// Applies `Step` until the given number of transitions is applied, a rule is violated, or none is enabled. A lower
    /// number undoes transitions.
    RunUntil(usize),
    /// Undoes the last transition, if there is one.
    Undo,
    /// Redoes the first undone transition, if there is one.
    Redo,
    /// Undoes or redoes transitions until the given number of them is applied.
    GoTo(usize),
    /// Holds (`true`) or releases (`false`) the channel from the first rank to the second.
    Hold(Rank, Rank, bool),
    /// Freezes (`true`) or unfreezes (`false`) a thief.
    Freeze(Rank, bool),
}

impl Command {
    /// Whether the command can discard the redo history, and so requires that its sender has seen the current state.
    pub fn can_discard_moves(&self) -> bool {
        matches!(self, Self::Move(_) | Self::Step | Self::RunUntil(_))
    }
}

/// The state of a game: the transition history, the held channels and the frozen thieves.
pub struct Game {
    pub(super) protocol: &'static dyn Protocol,
    pub(super) config: CheckConfig,
    /// The state after the applied transitions.
    pub(super) stepper: Stepper,
    /// The applied transitions followed by the undone transitions, each with its text in script syntax.
    pub(super) transitions: Vec<(Transition, String)>,
    pub(super) held_channels: BTreeSet<(Rank, Rank)>,
    pub(super) frozen_ranks: BTreeSet<Rank>,
}

impl Game {
    /// Creates a game in the initial state. `config` must be valid for `protocol`.
    pub fn new(protocol: &'static dyn Protocol, config: CheckConfig) -> Self {
        let stepper = protocol.create_stepper(&config.scenario, &mut Observers::default());
        Self {
            protocol,
            config,
            stepper,
            transitions: Vec::new(),
            held_channels: BTreeSet::new(),
            frozen_ranks: BTreeSet::new(),
        }
    }

    /// Applies the transitions of `script`, whose scenario must match the game's.
    pub fn apply_script(&mut self, script: &Script) -> Result<(), InputError> {
        script.for_each_transition(|text| self.apply_command(Command::Move(text.into())))
    }

    /// Applies `command`. On error, the game is unchanged.
    pub fn apply_command(&mut self, command: Command) -> Result<(), InputError> {
        match command {
            Command::Move(text) => self.apply_transition(self.stepper.parse_transition(&text)?)?,
            Command::Step => {
                let action = self.find_next_action().ok_or_else(|| self.create_blocked_error())?;
                let transitions =
                    self.stepper.list_action_transitions(action).map_err(|error| InputError(error.to_string()))?;
                self.apply_transition(
                    transitions.choose(&mut rand::rng()).expect("an enabled action must have a transition").clone(),
                )?;
            }
            Command::RunUntil(applied_count) => self.run_until(applied_count)?,
            Command::Undo => self.seek(self.count_applied_transitions().saturating_sub(1)),
            Command::Redo => self.seek(self.count_applied_transitions() + 1),
            Command::GoTo(applied_count) => self.seek(applied_count),
            Command::Hold(sender, recipient, true) => {
                self.held_channels.insert((self.validate_rank(sender)?, self.validate_rank(recipient)?));
            }
            Command::Hold(sender, recipient, false) => drop(self.held_channels.remove(&(sender, recipient))),
            Command::Freeze(rank, true) => drop(self.frozen_ranks.insert(self.validate_rank(rank)?)),
            Command::Freeze(rank, false) => drop(self.frozen_ranks.remove(&rank)),
        }
        Ok(())
    }

    /// Builds the page's data: the timeline of the applied transitions, and the move panel.
    pub fn build_frame(&self) -> (PageData, Value) {
        let page_data = self.with_audit(|audit| {
            let mut timeline = Timeline::from_stepper_trace(audit);
            timeline.protocol = Some(self.protocol);
            PageData::from_timeline(&timeline)
        });
        (page_data, move_panel::serialize_move_panel(self))
    }

    /// Creates the header of the game's trace.
    pub fn create_header(&self) -> Header {
        Header::repeatable(&self.config.scenario)
    }

    /// Formats the applied transitions in script syntax, one per line.
    pub fn format_transitions(&self) -> String {
        self.transitions[..self.count_applied_transitions()].iter().map(|(_, text)| format!("{text}\n")).collect()
    }

    /// Replays the applied transitions, and emits their events to `observers`.
    pub fn notify_observers(&self, observers: &mut Observers<'_>) -> io::Result<()> {
        self.replay_transitions(self.count_applied_transitions(), observers);
        observers.flush()
    }

    /// Snapshots the current state for a search that can run concurrently with later commands.
    pub fn create_check_request(&self, goal: Goal, limits: Limits) -> CheckRequest {
        let config = CheckConfig { schedule_prefix: self.stepper.history().to_vec(), ..self.config.clone() };
        let may_have_unordered_visits = self.with_audit(|audit| {
            let has_completed_visit = audit.visits.iter().any(|visit| !visit.exits.is_empty());
            let have_all_robberies_started =
                config.scenario.charter.robberies == Some(audit.checked_counts.house_visits as u64);
            match goal {
                Goal::Rule(Rule::Deadlock | Rule::Livelock) => false,
                Goal::Rule(_) => has_completed_visit,
                // Once all robberies have started, the checker reports any later visit as an excess robbery.
                Goal::Any | Goal::AnyExceptBlocked => has_completed_visit && !have_all_robberies_started,
            }
        });
        let is_goal = |violation: &&Violation| match goal {
            Goal::Any => true,
            Goal::AnyExceptBlocked => violation.rule != Rule::Blocked,
            Goal::Rule(rule) => violation.rule == rule,
        };
        CheckRequest {
            existing_violation: self.with_audit(|audit| audit.violations.iter().find(is_goal).cloned()),
            protocol: self.protocol,
            config,
            stepper: self.stepper.clone(),
            goal,
            limits,
            may_have_unordered_visits,
        }
    }

    pub(super) fn count_applied_transitions(&self) -> usize {
        self.stepper.history().len()
    }

    pub(super) fn find_next_action(&self) -> Option<Action> {
        let is_held = |action: &Action| match action {
            Action::Deliver(channel) => self.held_channels.contains(&(channel.from, channel.to)),
            _ => false,
        };
        let is_enabled = |action: &Action| !is_held(action) && !self.frozen_ranks.contains(&action.get_rank());
        self.stepper.list_actions_in_default_order().into_iter().find(is_enabled)
    }

    fn seek(&mut self, applied_count: usize) {
        self.stepper = self.replay_transitions(applied_count, &mut Observers::default());
    }

    fn run_until(&mut self, target_count: usize) -> Result<(), InputError> {
        let start_count = self.count_applied_transitions();
        if target_count <= start_count {
            self.seek(target_count);
            return Ok(());
        }
        let start_violation_count = self.count_violations(start_count);
        self.apply_command(Command::Step)?;
        while self.count_applied_transitions() < target_count && self.apply_command(Command::Step).is_ok() {}
        // An audit after every transition would take quadratic time.
        let counts: Vec<usize> = (start_count..self.count_applied_transitions()).collect();
        self.seek(start_count + counts.partition_point(|&count| self.count_violations(count) <= start_violation_count));
        Ok(())
    }

    /// Counts the rules that the first `transition_count` transitions violate.
    fn count_violations(&self, transition_count: usize) -> usize {
        self.with_prefix_audit(transition_count, |audit| audit.violations.len())
    }

    fn create_blocked_error(&self) -> InputError {
        let held_text = format_count(self.held_channels.len() as u64, "channel is", "channels are");
        let frozen_text = format_count(self.frozen_ranks.len() as u64, "thief is", "thieves are");
        InputError(format!("no transition is enabled: {held_text} held and {frozen_text} frozen"))
    }

    fn validate_rank(&self, rank: Rank) -> Result<Rank, InputError> {
        let thief_count = self.config.scenario.charter.sizes.thieves;
        if rank.0 >= thief_count {
            return Err(InputError(format!("there is no {rank}: ranks range from 0 to {}", thief_count - 1)));
        }
        Ok(rank)
    }

    /// Applies `transition`. Clears the redo history unless `transition` is its first entry.
    fn apply_transition(&mut self, transition: Transition) -> Result<(), InputError> {
        let (applied_count, text) = (self.count_applied_transitions(), self.stepper.format_transition(&transition));
        if applied_count == TRANSITION_LIMIT {
            return Err(InputError(format!("the game has reached the limit of {TRANSITION_LIMIT} moves")));
        }
        self.stepper.apply_transition(&transition, &mut Observers::default())?;
        if self.transitions.get(applied_count).is_none_or(|(undone_transition, _)| *undone_transition != transition) {
            self.transitions.truncate(applied_count);
            self.transitions.push((transition, text));
        }
        Ok(())
    }

    /// Replays the first `transition_count` transitions. Emits every violation, because a game continues after one.
    fn replay_transitions(&self, transition_count: usize, observers: &mut Observers<'_>) -> Stepper {
        let mut stepper = self.protocol.create_stepper(&self.config.scenario, observers);
        for (transition, _) in self.transitions.iter().take(transition_count) {
            stepper.record_violations(observers);
            stepper.apply_transition(transition, observers).expect("a recorded transition must be enabled on replay");
        }
        stepper.record_violations(observers);
        stepper
    }

    fn with_audit<T>(&self, callback: impl FnOnce(&Audit<'_>) -> T) -> T {
        self.with_prefix_audit(self.count_applied_transitions(), callback)
    }

    fn with_prefix_audit<T>(&self, transition_count: usize, callback: impl FnOnce(&Audit<'_>) -> T) -> T {
        let expect_message = "a trace written by the stepper must be valid";
        let mut trace_text = TraceText::new(&self.create_header());
        self.replay_transitions(transition_count, &mut Observers::default().with(Some(&mut trace_text)));
        let trace = Trace::from_text("trace.jsonl", trace_text.as_bytes()).expect(expect_message);
        callback(&Audit::of(&trace).expect(expect_message))
    }
}
