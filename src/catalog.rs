//! The protocol registry: selects a protocol at run time, and exposes the generic drivers through one trait object.

use std::marker::PhantomData;

use crate::check::{self, CheckConfig, Coverage, Goal, Limits, Report};
#[cfg(feature = "mpi")]
use crate::driver::mpi;
use crate::driver::{
    Observers, RunError, Signals,
    rerun::{self, Rerun},
    sim,
    stepper::Stepper,
    summary::add_protocol_details,
};
use crate::guild::{Message, Scenario};
use crate::protocol::classic::{Classic, ClassicWith};
use crate::protocol::{self, Description, Thief, lock};
use crate::summary::Summary;
use crate::trace::Header;

/// The built-in protocols, with `classic` once for each house lock. The first is the default.
pub const BUILT_IN: &[&dyn Protocol] = &[
    create_protocol::<Classic>(),
    create_protocol::<protocol::token::Token>(),
    create_protocol::<protocol::relay::Relay>(),
    create_protocol::<ClassicWith<lock::Lamport>>(),
    create_protocol::<ClassicWith<lock::Maekawa>>(),
    create_protocol::<ClassicWith<lock::SuzukiKasami>>(),
    create_protocol::<ClassicWith<lock::Raymond>>(),
    create_protocol::<ClassicWith<lock::NaimiTrehel>>(),
];

/// Returns the type-erased [`Protocol`] for the state machine `T`.
pub const fn create_protocol<T: Thief>() -> &'static dyn Protocol {
    &ProtocolAdapter::<T>(PhantomData)
}

/// Returns the element of `protocols` that `scenario` names.
pub fn find_protocol(protocols: &[&'static dyn Protocol], scenario: &Scenario) -> Option<&'static dyn Protocol> {
    let house_lock = scenario.house_lock.as_deref();
    protocols.iter().copied().find(|protocol| {
        let description = protocol.get_description();
        let has_lock =
            [description.get_house_lock_setting(), description.house_lock.map(|lock| lock.name)].contains(&house_lock);
        description.name == scenario.protocol && has_lock
    })
}

/// Returns the element of `protocols` that the scenario in the trace `header` names.
pub fn find_trace_protocol(protocols: &[&'static dyn Protocol], header: &Header) -> Option<&'static dyn Protocol> {
    find_protocol(protocols, header.scenario.as_ref()?)
}

/// A type-erased protocol. Each method calls the generic driver function for the protocol's [`Thief`] type.
pub trait Protocol: Sync {
    /// Returns [`Thief::PROTOCOL`].
    fn get_description(&self) -> Description;

    /// Returns the names of the protocol's message kinds.
    fn get_message_kinds(&self) -> &'static [&'static str];

    /// Adds the protocol's message kinds and message-count formula to an audit's `summary`.
    fn add_details(&self, summary: &mut Summary);

    /// See [`sim::run`].
    fn simulate(
        &self,
        scenario: &Scenario,
        observers: Observers<'_>,
        signals: &Signals,
    ) -> Result<sim::Outcome, RunError>;

    /// See [`mpi::run_rank`].
    #[cfg(feature = "mpi")]
    fn run_rank(
        &self,
        job: &mpi::Job,
        scenario: &Scenario,
        observers: Observers<'_>,
        log_output: Option<&mut dyn mpi::LogOutput>,
        signals: &Signals,
        warn: &dyn Fn(String),
    ) -> Result<Option<Summary>, mpi::Error>;

    /// See [`rerun::create_rerun`].
    fn rerun(&self, header: &Header) -> Option<Box<dyn Rerun>>;

    /// See [`check::check_model_until_signal`].
    fn check_model(
        &self,
        config: &CheckConfig,
        goal: Goal,
        limits: Limits,
        signals: &Signals,
        report_progress: &mut dyn FnMut(Coverage),
    ) -> Report;

    /// See [`Stepper::new`].
    fn create_stepper(&self, scenario: &Scenario, observers: &mut Observers<'_>) -> Stepper;
}

struct ProtocolAdapter<T>(PhantomData<fn() -> T>);

impl<T: Thief> Protocol for ProtocolAdapter<T> {
    fn get_description(&self) -> Description {
        T::PROTOCOL
    }

    fn get_message_kinds(&self) -> &'static [&'static str] {
        T::Message::KINDS
    }

    fn add_details(&self, summary: &mut Summary) {
        add_protocol_details::<T>(summary);
    }

    fn simulate(
        &self,
        scenario: &Scenario,
        observers: Observers<'_>,
        signals: &Signals,
    ) -> Result<sim::Outcome, RunError> {
        sim::run::<T>(scenario, observers, signals)
    }

    #[cfg(feature = "mpi")]
    fn run_rank(
        &self,
        job: &mpi::Job,
        scenario: &Scenario,
        observers: Observers<'_>,
        log_output: Option<&mut dyn mpi::LogOutput>,
        signals: &Signals,
        warn: &dyn Fn(String),
    ) -> Result<Option<Summary>, mpi::Error> {
        mpi::run_rank::<T>(job, scenario, observers, log_output, signals, warn)
    }

    fn rerun(&self, header: &Header) -> Option<Box<dyn Rerun>> {
        rerun::create_rerun::<T>(header)
    }

    fn check_model(
        &self,
        config: &CheckConfig,
        goal: Goal,
        limits: Limits,
        signals: &Signals,
        report_progress: &mut dyn FnMut(Coverage),
    ) -> Report {
        check::check_model_until_signal::<T>(config, goal, limits, signals, report_progress)
    }

    fn create_stepper(&self, scenario: &Scenario, observers: &mut Observers<'_>) -> Stepper {
        Stepper::new::<T>(scenario, observers)
    }
}
