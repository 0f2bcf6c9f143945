//! A driver that executes a small guild one transition at a time, with concrete Lamport clocks.
//!
//! ```
//! use gildia::driver::{Observers, stepper::Stepper};
//! use gildia::guild::{Rank, Scenario};
//! use gildia::protocol::classic::Classic;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let observers = &mut Observers::default();
//! let mut stepper = Stepper::new::<Classic>(&Scenario::default(), observers);
//! for line in ["0 ends rest", "0 -> 1 request"] {
//!     stepper.apply_transition(&stepper.parse_transition(line)?, observers)?;
//! }
//! assert_eq!(stepper.get_thief_status(Rank(1)).knowledge.to_string(), "; queue [(1,0)]");
//! assert_eq!(stepper.format_transition(&stepper.list_transitions()?[0]), "1 -> 0 confirm");
//! # Ok(())
//! # }
//! ```

mod channels;
mod global_state;
mod node_state;
mod script;
mod syntax;
mod transition;
mod untimed_monitor;

use std::{any::Any, io};

pub(crate) use global_state::InFlightMessage;
pub use global_state::ThiefStatus;
pub use node_state::DrawLimitError;
pub use script::Script;
pub use transition::{Action, Channel, Transition};

pub(crate) use self::{
    channels::Channels,
    global_state::GlobalState,
    node_state::{
        NodeState, StampCounters, TurnEffects, check_terminal_state, list_enabled_actions, list_failure_actions,
    },
    untimed_monitor::{TurnRecord, UntimedMonitor},
};
use self::{global_state::AnyGlobalState, node_state::TurnContext};
use super::{Observers, Timer};
use crate::guild::{InputError, Nanos, Rank, Scenario, Violation, format_count};
use crate::monitor::Monitor;
use crate::protocol::Thief;

/// Maximum number of thieves in a script or a model-checking run.
pub const THIEF_LIMIT: u32 = 16;
/// Maximum number of transitions in a game or its script. Each frame replays all of them.
pub const TRANSITION_LIMIT: usize = 10_000;

/// A guild of any protocol whose transitions the caller selects. To undo a transition, keep a clone.
///
/// Time is nominal: messages have zero latency, and a timer expiry advances the time to the timer's deadline, if that
/// is later.
#[derive(Clone)]
pub struct Stepper {
    scenario: Scenario,
    global_state: Box<dyn AnyGlobalState>,
    now: Nanos,
    /// The deadlines of the running timers, in start order.
    deadlines: Vec<(Rank, Timer, Nanos)>,
    history: Vec<Transition>,
    failures: Vec<Violation>,
}

impl Stepper {
    /// Creates a stepper and starts its thieves. `scenario` must be valid.
    pub fn new<T: Thief>(scenario: &Scenario, observers: &mut Observers<'_>) -> Self {
        let mut stepper = Self {
            scenario: scenario.clone(),
            global_state: Box::new(GlobalState::<T>::new(&scenario.charter)),
            now: 0,
            deadlines: Vec::new(),
            history: Vec::new(),
            failures: Vec::new(),
        };
        for rank in scenario.charter.sizes.ranks() {
            let start_transition = Transition::from(Action::Start(rank));
            if stepper.global_state.compute_draws(&start_transition, scenario).is_empty() {
                stepper.run_turn(&start_transition, observers);
            }
        }
        stepper
    }

    /// Lists the enabled actions except failures and [`Action::Stop`], which is enabled while the list is non-empty.
    pub fn list_actions(&self) -> Vec<Action> {
        self.global_state.list_actions()
    }

    /// Lists the losses and crashes that are enabled.
    pub fn list_failure_actions(&self) -> Vec<Action> {
        match self.list_actions()[..] {
            [] | [Action::Start(_)] => Vec::new(),
            _ => self.global_state.list_failure_actions(self.scenario.charter.failures),
        }
    }

    /// Lists the enabled actions in low-latency order: due timers, then messages from the oldest, then the other
    /// timers.
    pub(crate) fn list_actions_in_default_order(&self) -> Vec<Action> {
        let (mut actions, messages) = (self.list_actions(), self.list_messages());
        actions.sort_by_key(|&action| match action {
            Action::Deliver(channel) => {
                (self.now, messages.iter().find(|message| message.channel == channel).map(|message| message.clock))
            }
            _ => {
                (self.find_deadline_index(action).map_or(self.now, |index| self.deadlines[index].2.max(self.now)), None)
            }
        });
        actions
    }

    /// Lists one transition per possible draw sequence of `action`. The list is empty if `action` is not enabled.
    pub fn list_action_transitions(&self, action: Action) -> Result<Vec<Transition>, DrawLimitError> {
        if self.validate_action(action).is_err() {
            return Ok(Vec::new());
        }
        self.global_state.list_action_transitions(action, &self.scenario)
    }

    /// Lists the transitions of all actions in [`Stepper::list_actions`].
    pub fn list_transitions(&self) -> Result<Vec<Transition>, DrawLimitError> {
        let mut transitions = Vec::new();
        for action in self.list_actions() {
            transitions.extend(self.global_state.list_action_transitions(action, &self.scenario)?);
        }
        Ok(transitions)
    }

    /// Applies `transition` and emits its events to `observers`. An invalid transition leaves the state unchanged.
    pub fn apply_transition(
        &mut self,
        transition: &Transition,
        observers: &mut Observers<'_>,
    ) -> Result<(), InputError> {
        self.validate_transition(transition)?;
        self.failures.clear();
        self.run_turn(transition, observers);
        self.history.push(transition.clone());
        Ok(())
    }

    /// Records the last transition's violations, flushes `observers` and returns their first I/O error.
    pub fn finish_recording(&self, observers: &mut Observers<'_>) -> io::Result<()> {
        self.record_violations(observers);
        observers.flush()
    }

    /// Reports the last transition's violations to `observers`.
    pub(crate) fn record_violations(&self, observers: &mut Observers<'_>) {
        for violation in &self.failures {
            observers.record_violation(violation);
        }
    }

    /// Returns the last transition's failures: rule violations, deadlocks or bugs. Further transitions are allowed.
    pub fn failures(&self) -> &[Violation] {
        &self.failures
    }

    /// Lists the in-flight messages, sorted by channel, then by send order.
    pub fn list_messages(&self) -> Vec<InFlightMessage<'_>> {
        self.global_state.list_messages()
    }

    /// Returns a snapshot of thief `rank`.
    pub fn get_thief_status(&self, rank: Rank) -> ThiefStatus {
        self.global_state.get_thief_status(rank, &self.scenario.charter)
    }

    /// Returns the monitor that tracks office and house occupancy.
    pub fn get_monitor(&self) -> &Monitor {
        self.global_state.untimed_monitor().monitor()
    }

    /// Returns the transitions applied so far.
    pub fn history(&self) -> &[Transition] {
        &self.history
    }

    /// Returns the nominal time.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// Returns the run's parameters.
    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    pub(crate) fn global_state<T: Thief>(&self) -> &GlobalState<T> {
        let global_state: &dyn Any = self.global_state.as_ref();
        global_state.downcast_ref().expect("T must be the protocol that the stepper was created with")
    }

    fn validate_action(&self, action: Action) -> Result<(), InputError> {
        let rank = action.get_rank();
        let thief_count = self.scenario.charter.sizes.thieves;
        let enabled_actions = self.list_actions();
        let description = match (action, &enabled_actions[..]) {
            _ if rank.0 >= thief_count => format!("there is no {rank}: ranks run from 0 to {}", thief_count - 1),
            _ if enabled_actions.contains(&action) => return Ok(()),
            (_, []) => "the run has ended: no move is enabled".into(),
            (_, [Action::Start(first_rank)]) => format!("{first_rank} must start first"),
            (Action::Stop(_), _) => return Ok(()),
            (Action::Lose(_) | Action::Crash(_), _) if self.list_failure_actions().contains(&action) => return Ok(()),
            (Action::Lose(_) | Action::Crash(_), _) => match self.scenario.charter.failures.describe() {
                Some(text) => format!("this failure is not possible now, with {text}"),
                None => "a failure needs max-drops or max-crashes".into(),
            },
            (Action::Expire(_, Timer::Timeout(id)), _) => format!("{rank} has no running timeout {id}"),
            (Action::Start(_), _) => format!("{rank} has already started"),
            (Action::Deliver(channel), _) => format!("no message from {} is in flight to {rank}", channel.from),
            (Action::Expire(_, Timer::Task(task)), _) => format!("{rank} has no running {task} timer"),
            (Action::Expire(_, Timer::Quarantine(house)), _) => format!("{rank} has no quarantine timer for {house}"),
        };
        Err(InputError(description))
    }

    fn validate_transition(&self, transition: &Transition) -> Result<(), InputError> {
        self.validate_action(transition.action)?;
        let house_count = self.scenario.charter.sizes.houses;
        if let Some(house) = transition.draws.iter().find(|house| house.0 >= house_count) {
            return Err(InputError(format!("there is no {house}: houses run from 0 to {}", house_count - 1)));
        }
        let draws = self.global_state.compute_draws(transition, &self.scenario);
        if draws == transition.draws {
            return Ok(());
        }
        let rank = transition.action.get_rank();
        let draw_count_text = format_count(draws.len() as u64, "house", "houses");
        let example = self.format_transition(&Transition { action: transition.action, draws });
        Err(InputError(format!("{rank} draws {draw_count_text} in this turn, as in `{example}`")))
    }

    /// Returns the index in `deadlines` of the timer that `action` expires.
    fn find_deadline_index(&self, action: Action) -> Option<usize> {
        self.deadlines.iter().position(|&(owner, timer, _)| action == Action::Expire(owner, timer))
    }

    fn run_turn(&mut self, Transition { action, draws }: &Transition, observers: &mut Observers<'_>) {
        let rank = action.get_rank();
        if let Some(index) = self.find_deadline_index(*action) {
            let (_, _, deadline) = self.deadlines.remove(index);
            self.now = self.now.max(deadline);
        }
        let context = TurnContext { scenario: &self.scenario, now: self.now, observers, draws, counters: None };
        let (timers, failures) = self.global_state.apply_action(*action, context);
        self.failures.extend(failures);
        for (timer, duration) in timers {
            let action = Action::Expire(rank, timer);
            if let Some(index) = self.find_deadline_index(action).filter(|_| action.is_timeout()) {
                self.deadlines.remove(index);
            }
            self.deadlines.push((rank, timer, self.now.saturating_add(duration)));
        }
    }
}
