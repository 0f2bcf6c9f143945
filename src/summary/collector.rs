//! Accumulates counters and durations incrementally from events.

use serde::{Deserialize, Serialize};

use super::contention::{Contention, HouseEvent, HouseEventLog};
use super::waits::WaitHistogram;
use crate::guild::{Event, EventKind, Fact, Message, Nanos, Rank, ResourceId};

/// The number of initial cycles per thief that the steady state excludes, because all thieves start simultaneously with
/// all houses free.
const WARM_UP_CYCLES: u64 = 2;

/// The running statistics of some or all thieves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StatisticsCollector {
    /// Messages sent, by kind.
    pub(super) message_counts: Vec<(String, u64)>,
    /// Messages received, by thief.
    pub(super) received_counts: Vec<u64>,
    pub(super) robbery_count: u64,
    pub(super) robberies_per_thief: Vec<u64>,
    /// The durations of the waits for a partner, a desk and a house, in that order.
    pub(super) wait_histograms: [WaitHistogram; 3],
    /// The total time from pairing to house entry, for burglars that record no `Assigned` fact.
    pub(super) unassigned_wait_time: u128,
    pub(super) office_visits: VisitStatistics,
    pub(super) house_visits: VisitStatistics,
    pub(super) quarantine_count: u64,
    pub(super) rest_time: u128,
    /// The total time from each thief's last `Joined` fact to its termination.
    pub(super) retired_time: u128,
    pub(super) steady_cycles: CycleStatistics,
    pub(super) first_stop_time: Option<Nanos>,
    pub(super) finished_count: u32,
    pub(super) elapsed: Nanos,
    /// `None` if the facts arrive in the order of their times, and go directly to `contention`.
    house_event_log: Option<HouseEventLog>,
    #[serde(skip)]
    contention: Contention,
    #[serde(skip)]
    thief_progress: Vec<ThiefProgress>,
    /// The messages that each thief has sent in its current cycle.
    #[serde(skip)]
    cycle_sent_counts: Vec<u64>,
}

/// The statistics of completed visits.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct VisitStatistics {
    pub count: u64,
    pub total_time: u128,
    pub min_duration: Option<Nanos>,
}

/// The statistics of thieves' cycles. A cycle spans the ends of two consecutive robberies, so it excludes startup and
/// retirement. Pairings are unsuitable boundaries: their rate exceeds the robbery rate while the house queue grows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct CycleStatistics {
    /// The number of thieves that have completed a steady-state cycle.
    pub thief_count: u32,
    pub count: u64,
    pub total_time: u128,
    pub message_count: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct ThiefProgress {
    last_fact: Option<Fact>,
    last_fact_time: Nanos,
    partner: Option<Rank>,
    /// Whether the thief has paired since its last cycle ended.
    is_paired: bool,
    cycle_count: u64,
    cycle_start_time: Nanos,
    entered_at: Nanos,
}

impl StatisticsCollector {
    /// Creates empty statistics. [`Self::record_send`] takes indexes into `kinds`.
    pub fn new(thief_count: u32, kinds: &[impl AsRef<str>]) -> Self {
        Self {
            message_counts: kinds.iter().map(|kind| (kind.as_ref().into(), 0)).collect(),
            received_counts: vec![0; thief_count as usize],
            robberies_per_thief: vec![0; thief_count as usize],
            thief_progress: vec![ThiefProgress::default(); thief_count as usize],
            cycle_sent_counts: vec![0; thief_count as usize],
            ..Self::default()
        }
    }

    /// Prepares for facts that are ordered only within each rank. At most `capacity` house events are kept.
    pub fn with_house_event_log(self, capacity: usize) -> Self {
        Self { house_event_log: Some(HouseEventLog::new(capacity)), ..self }
    }

    /// Records the effect of `fact` on its house's queue. `time` must be comparable between ranks.
    pub fn record_house_event(&mut self, rank: Rank, time: Nanos, fact: Fact) {
        match (HouseEvent::from_fact(time, rank, fact), &mut self.house_event_log) {
            (Some(event), Some(log)) => log.add_event(event),
            (Some(event), None) => self.contention.add_event(event),
            (None, _) => {}
        }
    }

    pub(super) fn take_contention(&mut self) -> Contention {
        self.house_event_log.take().map_or(std::mem::take(&mut self.contention), HouseEventLog::compute_contention)
    }

    /// Updates the statistics with `event` from a live run.
    #[inline(always)]
    pub fn observe<M: Message>(&mut self, event: &Event<'_, M>) {
        let Event { rank, time, .. } = *event;
        match event.kind {
            EventKind::Send { to, ref message, .. } => {
                self.record_send(rank, message.kind(), to.count_recipients(self.cycle_sent_counts.len() as u32))
            }
            EventKind::Fact(fact) => self.record_live_fact(rank, time, fact),
            EventKind::Stop => self.record_stop(time),
            EventKind::End => self.record_end(rank, time),
            EventKind::Receive { .. } => self.record_receive(rank),
            _ => {}
        }
    }

    /// Records `fact` without storing visits, because a live run is unbounded. Assumes that the entering thief also
    /// exits.
    fn record_live_fact(&mut self, rank: Rank, time: Nanos, fact: Fact) {
        if let Fact::HouseEnter { .. } = fact {
            self.record_unassigned_wait(rank, time);
        }
        self.record_fact(rank, time, fact);
        self.record_house_event(rank, time, fact);
        let progress = &mut self.thief_progress[rank.to_index()];
        let visit_duration = time - progress.entered_at;
        match fact {
            Fact::OfficeEnter => progress.entered_at = time,
            Fact::OfficeLeave => self.record_visit_end(ResourceId::OFFICE, visit_duration),
            Fact::HouseEnter { .. } => {
                progress.entered_at = time;
                let pair = progress.partner.into_iter().chain([rank]);
                self.record_robbery(pair);
            }
            Fact::HouseLeave { .. } => self.record_visit_end(ResourceId::HOUSES, visit_duration),
            Fact::HouseReopen { .. } => self.record_reopen(),
            _ => {}
        }
    }

    /// If `burglar` recorded no fact between pairing and house entry, records a wait that starts at its clerk's office
    /// exit. Under MPI the clerk is in another process, so only the audit can compute this wait.
    fn record_unassigned_wait(&mut self, burglar: Rank, time: Nanos) {
        if let Some(Fact::Paired { partner }) = self.thief_progress[burglar.to_index()].last_fact
            && let Some(&ThiefProgress { last_fact: Some(Fact::OfficeLeave), last_fact_time, .. }) =
                self.thief_progress.get(partner.to_index())
        {
            self.record_house_wait(time - last_fact_time);
        }
    }

    /// Records a house wait that is derived from the facts of two thieves.
    pub fn record_house_wait(&mut self, duration: Nanos) {
        self.wait_histograms[2].record(duration);
    }

    /// Counts a message received by `rank`.
    #[inline]
    pub fn record_receive(&mut self, rank: Rank) {
        self.received_counts[rank.to_index()] += 1;
    }

    /// Counts `message_count` messages of kind `kind_index` sent by `rank`.
    #[inline]
    pub fn record_send(&mut self, rank: Rank, kind_index: usize, message_count: u64) {
        self.message_counts[kind_index].1 += message_count;
        self.cycle_sent_counts[rank.to_index()] += message_count;
    }

    /// Counts a robbery by `visitors` at its entry.
    pub fn record_robbery(&mut self, visitors: impl Iterator<Item = Rank>) {
        self.robbery_count += 1;
        for visitor in visitors {
            self.robberies_per_thief[visitor.to_index()] += 1;
        }
    }

    /// Counts a completed visit to `resource`, which is the office or the houses.
    pub fn record_visit_end(&mut self, resource: ResourceId, duration: Nanos) {
        let visits = if resource == ResourceId::OFFICE { &mut self.office_visits } else { &mut self.house_visits };
        visits.merge(&VisitStatistics { count: 1, total_time: duration.into(), min_duration: Some(duration) });
    }

    /// Counts a quarantine that has ended.
    pub fn record_reopen(&mut self) {
        self.quarantine_count += 1;
    }

    /// Updates the wait, rest and cycle durations of `rank` with its next `fact`.
    pub fn record_fact(&mut self, rank: Rank, time: Nanos, fact: Fact) {
        self.update_elapsed(time);
        if let Fact::HouseReopen { .. } | Fact::Drew { .. } = fact {
            // These facts are asynchronous to the thief's cycle, and end no wait.
            return;
        }
        let progress = &mut self.thief_progress[rank.to_index()];
        let duration = time.saturating_sub(progress.last_fact_time);
        match (progress.last_fact, fact) {
            (Some(Fact::Rests), Fact::Joined) => self.rest_time += u128::from(duration),
            (Some(Fact::Joined), Fact::Paired { .. }) => self.wait_histograms[0].record(duration),
            (Some(Fact::Paired { .. }), Fact::OfficeEnter) => self.wait_histograms[1].record(duration),
            (Some(Fact::Assigned { .. }), Fact::HouseEnter { .. }) => self.wait_histograms[2].record(duration),
            (Some(Fact::Paired { .. }), Fact::HouseEnter { .. }) => self.unassigned_wait_time += u128::from(duration),
            (Some(Fact::Joined), Fact::Retired) => self.retired_time += u128::from(duration),
            _ => {}
        }
        progress.last_fact = Some(fact);
        progress.last_fact_time = time;
        // Only one partner records the house exit, but both then record one of these facts.
        if progress.is_paired && matches!(fact, Fact::Rests | Fact::Joined | Fact::Paired { .. } | Fact::Retired) {
            self.end_cycle(rank, time);
        }
        if let Fact::Paired { partner } = fact {
            let progress = &mut self.thief_progress[rank.to_index()];
            (progress.partner, progress.is_paired) = (Some(partner), true);
        }
    }

    fn end_cycle(&mut self, rank: Rank, time: Nanos) {
        let progress = &mut self.thief_progress[rank.to_index()];
        if progress.cycle_count > WARM_UP_CYCLES {
            self.steady_cycles.merge(&CycleStatistics {
                thief_count: (progress.cycle_count == WARM_UP_CYCLES + 1).into(),
                count: 1,
                total_time: time.saturating_sub(progress.cycle_start_time).into(),
                message_count: self.cycle_sent_counts[rank.to_index()],
            });
        }
        progress.is_paired = false;
        progress.cycle_count += 1;
        progress.cycle_start_time = time;
        self.cycle_sent_counts[rank.to_index()] = 0;
    }

    /// Records a stop request at `time`.
    pub fn record_stop(&mut self, time: Nanos) {
        self.first_stop_time = Some(self.first_stop_time.map_or(time, |first_time| first_time.min(time)));
    }

    /// Records that `rank` terminated normally at `time`.
    pub fn record_end(&mut self, rank: Rank, time: Nanos) {
        let progress = &self.thief_progress[rank.to_index()];
        if progress.last_fact == Some(Fact::Retired) {
            self.retired_time += u128::from(time.saturating_sub(progress.last_fact_time));
        }
        self.finished_count += 1;
        self.update_elapsed(time);
    }

    /// Raises the elapsed time to at least `time`.
    pub fn update_elapsed(&mut self, time: Nanos) {
        self.elapsed = self.elapsed.max(time);
    }

    /// Merges `other`, the statistics of other thieves of the same run.
    pub fn merge(&mut self, other: &Self) {
        for (own_value, other_value) in self.message_counts.iter_mut().zip(&other.message_counts) {
            own_value.1 += other_value.1;
        }
        for (own_value, other_value) in self.robberies_per_thief.iter_mut().zip(&other.robberies_per_thief) {
            *own_value += other_value;
        }
        for (own_value, other_value) in self.received_counts.iter_mut().zip(&other.received_counts) {
            *own_value += other_value;
        }
        for (own_value, other_value) in self.wait_histograms.iter_mut().zip(&other.wait_histograms) {
            own_value.merge(other_value);
        }
        if let Some((own_log, other_log)) = self.house_event_log.as_mut().zip(other.house_event_log.as_ref()) {
            own_log.merge(other_log);
        }
        self.robbery_count += other.robbery_count;
        self.office_visits.merge(&other.office_visits);
        self.house_visits.merge(&other.house_visits);
        self.quarantine_count += other.quarantine_count;
        self.unassigned_wait_time += other.unassigned_wait_time;
        self.rest_time += other.rest_time;
        self.retired_time += other.retired_time;
        self.steady_cycles.merge(&other.steady_cycles);
        self.finished_count += other.finished_count;
        self.update_elapsed(other.elapsed);
        if let Some(time) = other.first_stop_time {
            self.record_stop(time);
        }
    }
}

impl VisitStatistics {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_time += other.total_time;
        self.min_duration = self.min_duration.into_iter().chain(other.min_duration).min();
    }
}

impl CycleStatistics {
    fn merge(&mut self, other: &Self) {
        self.thief_count += other.thief_count;
        self.count += other.count;
        self.total_time += other.total_time;
        self.message_count += other.message_count;
    }
}
