//! Formats a counterexample as a numbered log, a script and a trace.

use std::{cell::RefCell, io};

use crate::catalog::Protocol;
use crate::check::Counterexample;
use crate::cli::event_text::EventDescriber;
use crate::driver::{
    Observers, Timer,
    stepper::{Action, Stepper},
};
use crate::guild::{Event, EventKind, Fact, Observer, Scenario};
use crate::trace::TraceWriter;

const LOOP_START_MARKER: &str = "From here on, the steps repeat for ever:";

/// The text forms of a counterexample.
pub struct FormattedCounterexample {
    /// The numbered steps, each with its events.
    pub log: String,
    /// One script line per transition.
    pub script: String,
}

/// One transition of a counterexample.
struct Step {
    command: String,
    /// The transition's trigger, followed by the thief's events.
    lines: Vec<String>,
}

/// Replays `counterexample` to format it, and records its events with `trace_writer`, if given.
pub fn format_counterexample(
    protocol: &dyn Protocol,
    scenario: &Scenario,
    counterexample: &Counterexample,
    trace_writer: Option<TraceWriter>,
) -> io::Result<FormattedCounterexample> {
    let steps = RefCell::new(Vec::new());
    let step_recorder = StepRecorder {
        steps: &steps,
        deciding_states: protocol.get_description().deciding_states,
        describer: EventDescriber::new(scenario.charter.sizes.thieves),
    };
    let mut observers = Observers::default().with(Some(step_recorder)).with(trace_writer);
    let mut stepper = protocol.create_stepper(scenario, &mut observers);
    counterexample.replay(&mut stepper, &mut observers, |stepper, transition| {
        steps.borrow_mut().push(Step {
            command: stepper.format_transition(transition),
            lines: Vec::from_iter(describe_cause(stepper, transition.action)),
        });
    })?;

    let mut formatted = FormattedCounterexample { log: String::new(), script: String::new() };
    for (index, step) in steps.take().into_iter().enumerate() {
        if counterexample.loop_start == Some(index) {
            formatted.log += &format!("{LOOP_START_MARKER}\n");
            formatted.script += &format!("# {LOOP_START_MARKER}\n");
        }
        let lines = step.lines.join("\n        ");
        formatted.log += &format!("{:>4}. {lines}\n", index + 1);
        formatted.script += &format!("{}\n", step.command);
    }
    Ok(formatted)
}

/// Describes the trigger of `action`. Returns `None` if the turn's first event already describes the trigger.
fn describe_cause(stepper: &Stepper, action: Action) -> Option<String> {
    // A finished thief emits no events.
    let has_finished = stepper.get_thief_status(action.get_rank()).wait_reason.is_none();
    match action {
        Action::Deliver(channel) if has_finished => {
            let message = stepper.list_messages().into_iter().find(|in_flight| in_flight.channel == channel)?.message;
            Some(format!("{} has finished, but receives {message} from {}", channel.to, channel.from))
        }
        Action::Stop(rank) if has_finished => Some(format!("{rank} has finished, and is asked to stop")),
        Action::Expire(rank, Timer::Task(task)) => Some(format!("{rank} ends its {task}")),
        Action::Expire(rank, Timer::Quarantine(house)) => Some(format!("{rank} ends the quarantine of {house}")),
        Action::Start(rank) => Some(format!("{rank} starts")),
        Action::Deliver(_)
        | Action::Lose(_)
        | Action::Crash(_)
        | Action::Stop(_)
        | Action::Expire(_, Timer::Timeout(_)) => None,
    }
}

/// Appends each relevant event to the latest step.
struct StepRecorder<'a> {
    steps: &'a RefCell<Vec<Step>>,
    describer: EventDescriber,
    deciding_states: &'static [&'static str],
}

impl Observer for StepRecorder<'_> {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        let event_text = self.describer.describe_event(event);
        let is_relevant = match event.kind {
            EventKind::State { name, .. } => self.deciding_states.contains(&name),
            EventKind::Fact(Fact::Joined) => false,
            _ => true,
        };
        if is_relevant && let Some(Step { lines, .. }) = self.steps.borrow_mut().last_mut() {
            lines.push(if lines.is_empty() { format!("{} {event_text}", event.rank) } else { event_text.to_string() });
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
