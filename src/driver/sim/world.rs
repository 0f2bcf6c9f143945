//! The simulator's event loop and its [`World`] implementation.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Outcome, failure_injector::FailureInjector, network::Network, schedule::ScheduleRecorder};
use crate::driver::{
    Envelope, Input, Node, Observers, RunError, Signals, Timer, UNORDERED_LANE, World, failure,
    summary::create_summary, workload::Workload,
};
use crate::guild::{Event, EventKind, FailureCounts, House, Message, Nanos, Rank, Rule, Scenario, Task, Violation};
use crate::monitor::Monitor;
use crate::protocol::{Description, Thief};
use crate::summary::StatisticsCollector;

/// Low enough that adding the maximum duration to any time cannot overflow.
const MAX_VIRTUAL_TIME: Nanos = Nanos::MAX / 2;
const TURNS_BETWEEN_SIGNAL_CHECKS: u32 = 1024;
/// After so many timeouts for each thief with no fact, and with no task running, the guild waits for ever.
const MAX_FUTILE_TIMEOUTS: u64 = 1000;

/// All simulator state except the nodes.
pub struct SimWorld<'a, M> {
    scenario: &'a Scenario,
    now: Nanos,
    network: Network<M>,
    timers: BinaryHeap<Reverse<(Nanos, Rank, Timer)>>,
    /// The time of the stop request, or `None` after the request was delivered.
    stop_time: Option<Nanos>,
    /// The minimum of `stop_time` and the earliest timer deadline.
    next_deadline: Nanos,
    rests_are_over: bool,
    unfinished_count: u32,
    /// The number of timeouts since the last fact.
    futile_timeout_count: u64,
    /// Whether the run has observers or failures. Other runs take a faster path for each message.
    is_instrumented: bool,
    failure_injector: Option<Box<FailureInjector>>,
    workloads: Vec<Workload>,
    monitor: Monitor,
    statistics: StatisticsCollector,
    observers: Observers<'a>,
    schedule_recorder: ScheduleRecorder,
    pub failure: Option<Violation>,
}

impl<'a, M: Message> SimWorld<'a, M> {
    pub fn new(scenario: &'a Scenario, protocol: &Description, observers: Observers<'a>) -> Self {
        let sizes = scenario.charter.sizes;
        Self {
            scenario,
            now: 0,
            network: Network::new(scenario, protocol),
            timers: BinaryHeap::new(),
            stop_time: Some(scenario.time_limit.unwrap_or(MAX_VIRTUAL_TIME)),
            next_deadline: scenario.time_limit.unwrap_or(MAX_VIRTUAL_TIME),
            rests_are_over: false,
            unfinished_count: sizes.thieves,
            futile_timeout_count: 0,
            is_instrumented: !observers.is_empty() || scenario.charter.failures.is_enabled(),
            failure_injector: FailureInjector::new(scenario),
            workloads: sizes.ranks().map(|rank| Workload::new(scenario.seed, rank)).collect(),
            monitor: Monitor::new(&sizes, scenario.times.quarantine),
            statistics: StatisticsCollector::new(sizes.thieves, M::KINDS),
            schedule_recorder: ScheduleRecorder::new(!observers.is_empty(), &scenario.charter),
            observers,
            failure: None,
        }
    }

    /// Runs until a failure occurs or no event is pending.
    pub fn run_event_loop<T: Thief<Message = M>>(
        &mut self,
        nodes: &mut [Node<T>],
        signals: &Signals,
    ) -> Result<(), RunError> {
        self.broadcast_input(nodes, Input::Start);
        loop {
            for _ in 0..TURNS_BETWEEN_SIGNAL_CHECKS {
                if self.failure.is_some() {
                    return Ok(());
                }
                if let Some((time, (to, envelope))) =
                    self.network.pop_delivery_before(self.now, self.next_deadline).cloned()
                {
                    self.now = self.now.max(time);
                    if self.is_instrumented {
                        self.deliver_instrumented(&mut nodes[to.to_index()], envelope);
                    } else {
                        self.run_turn(&mut nodes[to.to_index()], Input::Message(envelope));
                    }
                } else if self.network.is_idle() && (self.timers.is_empty() || self.unfinished_count == 0) {
                    return Ok(());
                } else {
                    self.handle_deadline(nodes)?;
                }
            }
            signals.check_termination()?;
            self.observers.take_error()?;
            if signals.is_stop_requested() {
                self.stop_time = self.stop_time.map(|_| self.now);
                self.update_next_deadline();
            }
        }
    }

    /// Checks the final state, flushes the observers and builds the outcome.
    pub fn finish_run<T: Thief>(
        mut self,
        nodes: &[Node<T>],
        run_result: Result<(), RunError>,
    ) -> Result<Outcome, RunError> {
        let (charter, robbery_count) = (&self.scenario.charter, self.monitor.robbery_count());
        if run_result.is_ok() && self.failure.is_none() {
            self.failure = failure::check_final_state(
                nodes.iter(),
                charter,
                robbery_count,
                self.stop_time.is_none(),
                self.get_failure_counts(),
            );
        }
        if let Some(violation) = &self.failure {
            self.observers.record_violation(violation);
        }
        self.observers.flush()?;
        run_result?;
        let summary = create_summary::<T>(self.statistics, self.scenario);
        Ok(Outcome { summary, failure: self.failure, schedule: self.schedule_recorder.into_transitions() })
    }

    /// Expires the earliest timer or delivers the stop request. Not inlined, to keep the delivery loop small.
    #[inline(never)]
    fn handle_deadline<T: Thief<Message = M>>(&mut self, nodes: &mut [Node<T>]) -> Result<(), RunError> {
        let stop_time = self.stop_time.unwrap_or(MAX_VIRTUAL_TIME);
        if self.next_deadline < stop_time
            && let Some(Reverse((deadline, rank, timer))) = self.timers.pop()
        {
            self.now = self.now.max(deadline);
            self.run_rare_turn(&mut nodes[rank.to_index()], Input::Timer(timer));
            if let Timer::Timeout(_) = timer {
                self.count_timeout(nodes);
            }
        } else if stop_time < MAX_VIRTUAL_TIME {
            (self.now, self.stop_time) = (self.now.max(stop_time), None);
            self.broadcast_input(nodes, Input::Stop);
            self.end_rests();
        } else {
            return Err(RunError::VirtualTimeOverflow);
        }
        self.update_next_deadline();
        Ok(())
    }

    fn update_next_deadline(&mut self) {
        let stop_time = self.stop_time.unwrap_or(MAX_VIRTUAL_TIME);
        self.next_deadline = self.timers.peek().map_or(stop_time, |&Reverse((deadline, ..))| deadline.min(stop_time));
    }

    fn get_failure_counts(&self) -> FailureCounts {
        self.failure_injector.as_ref().map(|injector| injector.counts).unwrap_or_default()
    }

    /// Ends a run whose thieves retry for ever.
    #[cold]
    fn count_timeout<T: Thief>(&mut self, nodes: &[Node<T>]) {
        self.futile_timeout_count += 1;
        if self.futile_timeout_count < MAX_FUTILE_TIMEOUTS * nodes.len() as u64 {
            return;
        }
        let description = format!("{} timeouts in a row bring no progress", self.futile_timeout_count);
        self.futile_timeout_count = 0;
        if self.timers.iter().all(|Reverse((_, _, timer))| matches!(timer, Timer::Timeout(_))) {
            let (charter, counts) = (&self.scenario.charter, self.get_failure_counts());
            let violation = failure::create_wait_violation(Rule::Livelock, description, nodes.iter(), charter, counts);
            self.failure.get_or_insert(violation);
        }
    }

    #[cold]
    fn send_instrumented(&mut self, to: Rank, envelope: Envelope<M>) {
        let charter = &self.scenario.charter;
        if self.schedule_recorder.is_recording() {
            self.schedule_recorder.record_send(to, envelope.clone(), charter);
        }
        match envelope.get_lane(charter) {
            UNORDERED_LANE => self.network.send_unordered(self.now, to, envelope),
            _ => self.network.send_envelope(self.now, to, envelope),
        }
    }

    #[cold]
    fn deliver_instrumented<T: Thief<Message = M>>(&mut self, node: &mut Node<T>, envelope: Envelope<M>) {
        let input = match &mut self.failure_injector {
            Some(injector) if !node.is_finished() => injector.select_input(envelope, self.monitor.robbery_count()),
            _ => Input::Message(envelope),
        };
        self.run_rare_turn(node, input);
    }

    fn broadcast_input<T: Thief<Message = M>>(&mut self, nodes: &mut [Node<T>], input: Input<M>) {
        nodes.iter_mut().for_each(|node| self.run_rare_turn(node, input.clone()));
    }

    /// One copy of the turn's code for all inputs but ordinary deliveries.
    #[inline(never)]
    fn run_rare_turn<T: Thief<Message = M>>(&mut self, node: &mut Node<T>, input: Input<M>) {
        if self.schedule_recorder.is_recording() {
            self.schedule_recorder.record_turn(node.rank(), input.clone());
        }
        self.run_turn(node, input);
    }

    #[inline(always)]
    fn run_turn<T: Thief<Message = M>>(&mut self, node: &mut Node<T>, input: Input<M>) {
        if let Err(violation) = node.run_turn(input, self) {
            self.failure.get_or_insert(*violation);
        }
    }
}

impl<M: Message> World for SimWorld<'_, M> {
    type Message = M;

    fn scenario(&self) -> &Scenario {
        self.scenario
    }

    fn now(&self) -> Nanos {
        self.now
    }

    #[inline(always)]
    fn send_envelope(&mut self, to: Rank, envelope: Envelope<M>) {
        if self.is_instrumented {
            return self.send_instrumented(to, envelope);
        }
        self.network.send_envelope(self.now, to, envelope);
    }

    fn start_timer(&mut self, rank: Rank, timer: Timer) {
        let is_skipped = self.rests_are_over && timer == Timer::Task(Task::Rest);
        let duration = if is_skipped {
            0
        } else {
            self.workloads[rank.to_index()].sample_timer_duration(self.scenario, rank, timer)
        };
        self.timers.push(Reverse((self.now.saturating_add(duration), rank, timer)));
        self.update_next_deadline();
    }

    fn start_timeout(&mut self, rank: Rank, id: u32, duration: Nanos) {
        self.timers.retain(|&Reverse((_, owner, timer))| (owner, timer) != (rank, Timer::Timeout(id)));
        self.timers.push(Reverse((self.now.saturating_add(duration), rank, Timer::Timeout(id))));
        self.update_next_deadline();
    }

    fn end_rests(&mut self) {
        if self.rests_are_over {
            return;
        }
        self.rests_are_over = true;
        for Reverse((deadline, rank, timer)) in std::mem::take(&mut self.timers) {
            let deadline = if timer == Timer::Task(Task::Rest) { self.now } else { deadline };
            self.timers.push(Reverse((deadline, rank, timer)));
        }
        self.update_next_deadline();
    }

    fn draw_house(&mut self, rank: Rank) -> House {
        let house = self.workloads[rank.to_index()].draw_house(self.scenario);
        self.schedule_recorder.record_draw(house);
        house
    }

    fn is_observed(&self) -> bool {
        !self.observers.is_empty()
    }

    #[inline(always)]
    fn observe_event(&mut self, event: Event<'_, M>) {
        match event.kind {
            EventKind::Fact(fact) => {
                self.futile_timeout_count = 0;
                self.monitor.observe_fact(event.rank, event.time, fact, |violation| {
                    self.failure.get_or_insert(violation);
                });
            }
            EventKind::End | EventKind::Crash => self.unfinished_count -= 1,
            _ => {}
        }
        self.statistics.observe(&event);
        self.observers.observe_event(event);
    }
}
