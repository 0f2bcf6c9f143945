//! The discrete-event simulator: runs all thieves in one process, in virtual time, deterministically from a seed.

mod admission;
mod arrival_times;
mod failure_injector;
mod handling_queue;
mod network;
mod schedule;
mod slot_set;
mod wheel;
mod world;

pub use admission::check_feasibility;
pub(crate) use admission::{estimate_memory_bytes, estimate_message_count};

use self::world::SimWorld;
use super::{Node, Observers, RunError, Signals, failure, stepper::Transition};
use crate::guild::{Scenario, Violation};
use crate::protocol::Thief;
use crate::summary::Summary;

/// The result of a simulated run.
#[derive(Debug)]
pub struct Outcome {
    /// The statistics, up to the failure if there was one.
    pub summary: Summary,
    /// The first failure, if any.
    pub failure: Option<Violation>,
    /// The transitions of the run, if it had observers and is within the size limits of a script.
    pub schedule: Option<Vec<Transition>>,
}

/// Simulates `scenario` until all thieves finish or a failure occurs. A panic in the protocol is a failure.
pub fn run<T: Thief>(scenario: &Scenario, observers: Observers<'_>, signals: &Signals) -> Result<Outcome, RunError> {
    let charter = &scenario.charter;
    let mut nodes: Vec<Node<T>> = Vec::new();
    let mut world = SimWorld::new(scenario, &T::PROTOCOL, observers);
    let result = failure::catch_panic(None, || {
        nodes.extend(charter.sizes.ranks().map(|rank| Node::new(rank, charter)));
        world.run_event_loop(&mut nodes, signals)
    });
    let run_result = result.unwrap_or_else(|violation| {
        world.failure.get_or_insert(*violation);
        Ok(())
    });
    world.finish_run(&nodes, run_result)
}
