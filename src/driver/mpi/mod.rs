//! The MPI driver: one thief per rank, in real time.

mod job;
mod latency;
mod link;
mod log;
mod log_loop;
mod system;
mod wait_policy;
mod wakeup;
mod wire;
mod world;

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    thread,
};

pub use job::Job;
pub use log::LogOutput;

use self::{
    latency::LatencyInjector,
    link::{Link, Packet},
    log::Log,
    wait_policy::{SpinPolicy, compute_stall_timeout},
    world::MpiWorld,
};
use super::{Input, Node, Observers, RunError, Signals, summary::create_summary};
use crate::guild::{Nanos, Scenario, Violation, to_seconds};
use crate::protocol::Thief;
use crate::summary::Summary;

/// A fatal error of one rank. The caller must abort the job, because other ranks wait for this rank.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A termination signal or an output error.
    #[error(transparent)]
    Run(#[from] RunError),
    /// A bug in the protocol.
    #[error("{0}")]
    ProtocolBug(Box<Violation>),
}

/// Runs this rank's thief to completion. Returns the summary of all ranks on rank 0, and `None` elsewhere.
///
/// `log_output` must be `Some` on all ranks or on none. `emit_warning` is called when the thief stays in one state for
/// longer than the stall timeout of `scenario`.
pub fn run_rank<T: Thief>(
    job: &Job,
    scenario: &Scenario,
    observers: Observers<'_>,
    log_output: Option<&mut dyn LogOutput>,
    signals: &Signals,
    emit_warning: impl FnMut(String),
) -> Result<Option<Summary>, Error> {
    let link = Link::open::<T::Message>(job, &scenario.charter);
    let log = log_output.map(|output| Log::new(job, output));
    let mut process = RankProcess::<T, _> {
        node: Node::new(job.get_rank(), &scenario.charter),
        spin_policy: SpinPolicy::new(link.has_own_core()),
        world: MpiWorld::new(job, scenario, link, observers, log),
        latency_injector: LatencyInjector::new(scenario, job.get_rank()),
        stop_time: Some(scenario.time_limit.unwrap_or(Nanos::MAX)),
        last_turn_time: 0,
        stall_timeout: compute_stall_timeout(scenario),
        reported_stall_start: None,
        signals,
        emit_warning,
    };
    // Catch a panic to flush the trace and the log, which are needed to debug it.
    let result = panic::catch_unwind(AssertUnwindSafe(|| process.run_main_loop()));
    if !matches!(result, Ok(Ok(()))) {
        process.world.observers.flush().ok();
        process.world.abort_log();
    }
    result.unwrap_or_else(|payload| panic::resume_unwind(payload))?;

    job.wait_for_all_ranks(signals)?;
    // Messages remain in flight only with an injected fault. Without one, delivering them reports a bug.
    let undelivered_packets = process.world.link.drain_packets(job);
    process.deliver_delayed_messages(Nanos::MAX)?;
    for packet in mem::take(&mut process.world.deferred_packets).into_iter().chain(undelivered_packets) {
        if let Packet::Message(envelope) = packet {
            process.run_turn(Input::Message(envelope))?;
        }
    }
    let MpiWorld { link, mut statistics, .. } = process.world;
    link.close();
    Ok(job.gather_values(&statistics).map(|other_statistics| {
        other_statistics.iter().for_each(|rank_statistics| statistics.merge(rank_statistics));
        create_summary::<T>(statistics, scenario)
    }))
}

/// The state of one rank's main loop.
struct RankProcess<'a, T: Thief, W> {
    node: Node<T>,
    world: MpiWorld<'a, T::Message>,
    spin_policy: SpinPolicy,
    latency_injector: Option<LatencyInjector<T::Message>>,
    /// The time of the stop request, or `None` after the request was delivered.
    stop_time: Option<Nanos>,
    last_turn_time: Nanos,
    stall_timeout: Nanos,
    /// The start time of the last reported stall.
    reported_stall_start: Option<Nanos>,
    signals: &'a Signals,
    emit_warning: W,
}

impl<T: Thief, W: FnMut(String)> RankProcess<'_, T, W> {
    fn run_main_loop(&mut self) -> Result<(), Error> {
        self.run_turn(Input::Start)?;
        // With a zero rest time, the thief must join the queue before it receives any message.
        self.expire_task_timers()?;
        while !self.node.is_finished() {
            self.poll_inputs()?;
            self.expire_task_timers()?;
            self.expire_other_timers()?;
            self.world.update_log(self.signals)?;
            self.wait_for_input()?;
        }
        self.world.observers.flush().map_err(RunError::from)?;
        Ok(self.world.finish_log(self.signals)?)
    }

    /// Handles a pending stop request and the next packet.
    fn poll_inputs(&mut self) -> Result<(), Error> {
        self.signals.check_termination()?;
        let now = self.world.read_clock();
        match self.stop_time {
            Some(stop_time) if now >= stop_time => self.request_stop()?,
            Some(_) if self.signals.is_stop_requested() => {
                // The signal may have reached only this rank, and the protocol propagates a stop slowly to resting
                // thieves.
                if self.world.scenario.times.has_rests() {
                    self.world.broadcast_packet(Packet::Stop(self.node.rank()));
                }
                self.request_stop()?;
            }
            _ => {}
        }
        match (self.world.receive_packet(), &mut self.latency_injector) {
            (Some(Packet::Message(envelope)), None) => self.run_turn(Input::Message(envelope))?,
            (Some(Packet::Message(envelope)), Some(latency_injector)) => {
                latency_injector.delay_message(self.world.now, envelope);
                // More packets may be pending, so prevent the main loop from sleeping.
                self.last_turn_time = self.world.now;
            }
            (Some(Packet::EndOfRests(_)), _) => self.world.rests_are_over = true,
            (Some(Packet::Stop(_)), _) => self.request_stop()?,
            (Some(Packet::Log(_) | Packet::Part { .. }) | None, _) => {}
        }
        self.deliver_delayed_messages(self.world.now)
    }

    /// Delivers the stop request once and ends this rank's rests. Ending a rest without it would start a robbery.
    fn request_stop(&mut self) -> Result<(), Error> {
        if self.stop_time.take().is_some() {
            self.world.rests_are_over = true;
            self.run_turn(Input::Stop)?;
        }
        Ok(())
    }

    /// Delivers the delayed messages whose due time is at most `now`.
    fn deliver_delayed_messages(&mut self, now: Nanos) -> Result<(), Error> {
        while let Some(envelope) =
            self.latency_injector.as_mut().and_then(|latency_injector| latency_injector.pop_due_message(now))
        {
            self.run_turn(Input::Message(envelope))?;
        }
        Ok(())
    }

    fn expire_task_timers(&mut self) -> Result<(), Error> {
        while let Some(timer) = self.world.take_expired_task_timer() {
            self.run_turn(Input::Timer(timer))?;
        }
        Ok(())
    }

    fn expire_other_timers(&mut self) -> Result<(), Error> {
        while let Some(timer) = self.world.pop_expired_other_timer() {
            self.run_turn(Input::Timer(timer))?;
        }
        Ok(())
    }

    fn run_turn(&mut self, input: Input<T::Message>) -> Result<(), Error> {
        self.spin_policy.record_wait(self.world.now - self.last_turn_time);
        self.last_turn_time = self.world.now;
        self.node.run_turn(input, &mut self.world).map_err(Error::ProtocolBug)?;
        Ok(self.world.observers.take_error().map_err(RunError::from)?)
    }

    /// Spins or sleeps, unless a turn has run since the last clock reading.
    fn wait_for_input(&mut self) -> Result<(), RunError> {
        let idle_duration = self.world.now - self.last_turn_time;
        if idle_duration == 0 || !self.world.deferred_packets.is_empty() {
            return Ok(());
        }
        if self.spin_policy.should_spin(idle_duration) {
            if !self.world.link.has_own_core() {
                thread::yield_now();
            }
            return Ok(());
        }
        self.world.observers.flush()?;
        self.warn_if_stalled();
        let next_message_time = self.latency_injector.as_ref().and_then(LatencyInjector::get_next_due_time);
        let deadline =
            [self.stop_time, next_message_time].into_iter().flatten().fold(self.world.get_next_deadline(), Nanos::min);
        self.world.sleep_until(deadline, idle_duration);
        Ok(())
    }

    fn warn_if_stalled(&mut self) {
        let state_entry_time = self.world.state_entry_time;
        let wait_duration = self.world.now - state_entry_time;
        if wait_duration > self.stall_timeout
            && self.reported_stall_start.replace(state_entry_time) != Some(state_entry_time)
        {
            let wait_description = self.node.describe_wait(&self.world.scenario.charter);
            (self.emit_warning)(format!(
                "{wait_description}. The wait has lasted {:.0} s, above this scenario's stall timeout of {:.0} s",
                to_seconds(wait_duration),
                to_seconds(self.stall_timeout)
            ));
        }
    }
}
