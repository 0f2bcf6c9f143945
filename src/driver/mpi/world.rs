//! The [`World`] implementation of one MPI rank: a physical clock, timers and the link.

use std::{collections::VecDeque, marker::PhantomData, time::Instant};

use super::{
    Job,
    link::{Link, Packet},
    log::Log,
};
use crate::driver::{Envelope, Observers, Timer, World, workload::Workload};
use crate::guild::{Event, EventKind, House, Message, Nanos, Rank, Scenario, Task};
use crate::summary::StatisticsCollector;

/// The ranks keep so many house events in all, for the statistics that relate the events of several ranks.
const MAX_HOUSE_EVENTS: usize = 60_000;
const MIN_RANK_HOUSE_EVENTS: usize = 60;

pub struct MpiWorld<'a, M> {
    pub scenario: &'a Scenario,
    pub link: Link<'a>,
    pub statistics: StatisticsCollector,
    pub observers: Observers<'a>,
    pub log: Option<Log<'a>>,
    /// Packets received while the thief was blocked on the log.
    pub deferred_packets: VecDeque<Packet<M>>,
    /// The latest clock reading. All events of a turn have this time.
    pub now: Nanos,
    /// The time at which the thief entered its current state.
    pub state_entry_time: Nanos,
    pub rests_are_over: bool,
    own_rank: Rank,
    message_type: PhantomData<M>,
    start_time: Instant,
    workload: Workload,
    task_timer: Option<(Nanos, Timer)>,
    /// The quarantines and timeouts, sorted by deadline.
    other_timers: VecDeque<(Nanos, Timer)>,
}

impl<'a, M: Message> MpiWorld<'a, M> {
    /// Creates the world and synchronizes the start time. Collective: every rank must call it.
    pub fn new(
        job: &Job,
        scenario: &'a Scenario,
        link: Link<'a>,
        observers: Observers<'a>,
        log: Option<Log<'a>>,
    ) -> Self {
        let statistics = StatisticsCollector::new(job.get_rank_count(), M::KINDS)
            .with_house_event_log((MAX_HOUSE_EVENTS / job.get_rank_count() as usize).max(MIN_RANK_HOUSE_EVENTS));
        let workload = Workload::new(scenario.seed, job.get_rank());
        let (start_time, other_timers) = (job.synchronize_start(), VecDeque::new());
        Self {
            scenario,
            link,
            statistics,
            observers,
            log,
            deferred_packets: VecDeque::new(),
            now: 0,
            state_entry_time: 0,
            start_time,
            workload,
            task_timer: None,
            rests_are_over: false,
            own_rank: job.get_rank(),
            message_type: PhantomData,
            other_timers,
        }
    }

    pub fn read_clock(&mut self) -> Nanos {
        self.now = self.start_time.elapsed().as_nanos() as Nanos;
        self.now
    }

    /// Sleeps until a packet may have arrived, the log must be polled, or the clock reaches `deadline`.
    pub fn sleep_until(&mut self, deadline: Nanos, idle_duration: Nanos) {
        let log_deadline = self.log.as_ref().and_then(Log::get_next_deadline);
        let timeout = log_deadline.map_or(deadline, |time| time.min(deadline)).saturating_sub(self.read_clock());
        self.link.wait_for_packet(idle_duration, timeout);
    }

    pub fn broadcast_packet(&mut self, packet: Packet<M>) {
        for rank in self.scenario.charter.sizes.ranks().filter(|&rank| rank != self.own_rank) {
            self.link.send_packet(rank, 0, &packet, &[]);
        }
    }

    pub fn take_expired_task_timer(&mut self) -> Option<Timer> {
        if self.get_task_deadline()? > self.now {
            return None;
        }
        self.task_timer.take().map(|(_, timer)| timer)
    }

    fn get_task_deadline(&self) -> Option<Nanos> {
        let (deadline, timer) = self.task_timer?;
        Some(if self.rests_are_over && timer == Timer::Task(Task::Rest) { 0 } else { deadline })
    }

    pub fn pop_expired_other_timer(&mut self) -> Option<Timer> {
        self.other_timers.front().filter(|(deadline, _)| *deadline <= self.now)?;
        self.other_timers.pop_front().map(|(_, timer)| timer)
    }

    fn insert_other_timer(&mut self, deadline: Nanos, timer: Timer) {
        let index = self.other_timers.partition_point(|&(other_deadline, _)| other_deadline <= deadline);
        self.other_timers.insert(index, (deadline, timer));
    }

    pub fn get_next_deadline(&self) -> Nanos {
        let other_deadline = self.other_timers.front().map(|&(deadline, _)| deadline);
        self.get_task_deadline().into_iter().chain(other_deadline).min().unwrap_or(Nanos::MAX)
    }
}

impl<M: Message> World for MpiWorld<'_, M> {
    type Message = M;

    fn scenario(&self) -> &Scenario {
        self.scenario
    }

    fn now(&self) -> Nanos {
        self.now
    }

    fn send_envelope(&mut self, to: Rank, envelope: Envelope<M>) {
        let send_time = self.log.as_mut().map(|log| log.record_send(self.now).to_le_bytes());
        let payload = send_time.as_slice().as_flattened();
        self.link.send_message(to, envelope.get_lane(&self.scenario.charter), envelope, payload);
    }

    fn start_timer(&mut self, rank: Rank, timer: Timer) {
        let deadline = self.now.saturating_add(self.workload.sample_timer_duration(self.scenario, rank, timer));
        match timer {
            Timer::Task(_) => self.task_timer = Some((deadline, timer)),
            _ => self.insert_other_timer(deadline, timer),
        }
    }

    fn start_timeout(&mut self, _: Rank, id: u32, duration: Nanos) {
        self.other_timers.retain(|&(_, timer)| timer != Timer::Timeout(id));
        self.insert_other_timer(self.now.saturating_add(duration), Timer::Timeout(id));
    }

    fn end_rests(&mut self) {
        if self.rests_are_over {
            return;
        }
        self.rests_are_over = true;
        self.broadcast_packet(Packet::EndOfRests(self.own_rank));
    }

    fn draw_house(&mut self, _: Rank) -> House {
        self.workload.draw_house(self.scenario)
    }

    #[inline(always)]
    fn observe_event(&mut self, event: Event<'_, M>) {
        if let EventKind::State { .. } = event.kind {
            self.state_entry_time = event.time;
        }
        self.statistics.observe(&event);
        if let Some(log) = &mut self.log {
            // The clone lets the compiler construct the event only in this branch.
            log.record_event(&event.clone().erase_message_type());
        }
        self.observers.observe_event(event);
    }
}
