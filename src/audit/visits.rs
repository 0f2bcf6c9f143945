//! The visit table, which the rule checks, the statistics and the visualizations share.

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::vector_clocks::VectorClock;
use crate::guild::{EventId, InstanceId, Rank};

/// One occupancy of an instance, from the first entry to the last exit. Either partner, or both, may record each event.
#[derive(Debug)]
pub struct Visit {
    /// The visited instance.
    pub instance: InstanceId,
    /// The rank that entered first and, for a guild visit, its partner.
    pub visitors: SmallVec<[Rank; 2]>,
    /// The number of capacity units that the visit holds.
    pub unit_count: u32,
    /// For a named resource, the index of the visit's class in the trace's name table.
    pub class_index: u32,
    /// The entry events. Never empty.
    pub entries: SmallVec<[VisitEvent; 1]>,
    /// The exit events. Empty if the visit never ends.
    pub exits: SmallVec<[VisitEvent; 1]>,
    /// The reopening events, for a resource with a cooldown.
    pub reopenings: SmallVec<[Reopening; 1]>,
}

/// The end of a cooldown or quarantine, as recorded by one rank.
#[derive(Debug)]
pub struct Reopening {
    /// The reopening event.
    pub visit_event: VisitEvent,
    /// For each exit of the visit, whether the rank waited the full cooldown after the exit entered its causal past.
    pub(super) has_cooldown_elapsed: [bool; 2],
}

/// An event of a visit, with the data for happens-before comparisons with other events of the same instance.
#[derive(Debug)]
pub struct VisitEvent {
    /// The id of the event in the trace.
    pub event: EventId,
    /// The number of earlier visit events of the same instance.
    sequence_number: u32,
    /// For an entry, a subset of its vector clock, sorted by rank. By default, lists the few ranks whose latest event
    /// on this instance is not in the entry's causal past.
    partial_clock: Box<[(Rank, u32)]>,
    /// Whether `partial_clock` instead lists all nonzero clock components, because that list is shorter.
    lists_known_ranks: bool,
}

impl VisitEvent {
    /// Whether this event happens before `entry`, which must belong to the same instance.
    pub(super) fn precedes(&self, entry: &VisitEvent) -> bool {
        if self.sequence_number >= entry.sequence_number {
            return false;
        }
        match entry.partial_clock.binary_search_by_key(&self.event.rank, |&(rank, _)| rank) {
            Ok(position) => self.event.index < entry.partial_clock[position].1,
            Err(_) => !entry.lists_known_ranks,
        }
    }

    /// The number of earlier visit events of the same instance. The event precedes no entry with a lower number.
    pub(super) fn sequence_number(&self) -> u32 {
        self.sequence_number
    }

    /// Whether the causal past of this entry is known to contain no fact.
    pub(super) fn has_empty_clock(&self) -> bool {
        self.lists_known_ranks && self.partial_clock.is_empty()
    }
}

impl Visit {
    /// Iterates over the entries, then the exits.
    pub fn iter_events(&self) -> impl Iterator<Item = EventId> {
        self.entries.iter().chain(&self.exits).map(|visit_event| visit_event.event)
    }

    /// Iterates over the entries, the exits, then the reopenings.
    pub fn iter_all_events(&self) -> impl Iterator<Item = EventId> {
        self.iter_events().chain(self.reopenings.iter().map(|reopening| reopening.visit_event.event))
    }

    /// Iterates over the exits: at most one for each visitor.
    pub fn iter_exits(&self) -> impl Iterator<Item = EventId> {
        self.exits.iter().map(|exit| exit.event)
    }

    /// Returns the first reopening in traversal order.
    pub(super) fn get_first_reopening(&self) -> Option<EventId> {
        self.reopenings.first().map(|reopening| reopening.visit_event.event)
    }

    /// Returns the first entry in traversal order.
    pub fn get_first_entry(&self) -> EventId {
        self.entries[0].event
    }

    /// Whether the whole visit happens before every entry of `later_visit`, which is a visit to the same instance.
    pub(super) fn precedes(&self, later_visit: &Visit) -> bool {
        // A rank's exit follows its entry in program order, so that entry needs no clock lookup.
        let is_after =
            |event: EventId, other_event: EventId| event.rank == other_event.rank && event.index > other_event.index;
        let has_exited = |entry: &VisitEvent| self.exits.iter().any(|exit| is_after(exit.event, entry.event));
        let iter_last_events = || self.exits.iter().chain(self.entries.iter().filter(|entry| !has_exited(entry)));
        let has_ended_before = |entry| iter_last_events().all(|visit_event| visit_event.precedes(entry));
        !self.exits.is_empty() && later_visit.entries.iter().all(has_ended_before)
    }

    pub(super) fn is_entry_known(&self, clock: &VectorClock) -> bool {
        self.entries.iter().any(|entry| clock.includes_event(entry.event))
    }

    pub(super) fn is_exit_known(&self, clock: &VectorClock) -> bool {
        self.iter_exits().any(|exit| clock.includes_event(exit))
    }
}

/// The visits and latest events of one instance.
#[derive(Default)]
struct InstanceLog {
    /// Indexes into `VisitTable::list`.
    visit_indexes: Vec<usize>,
    event_count: u32,
    /// Each rank's latest visit event on this instance, sorted by rank.
    latest_events: Vec<EventId>,
}

/// The visits collected during the traversal, indexed by instance.
#[derive(Default)]
pub struct VisitTable {
    pub list: Vec<Visit>,
    instance_logs: IndexMap<InstanceId, InstanceLog, foldhash::fast::RandomState>,
    clock_entry_count: usize,
}

impl VisitTable {
    /// Adds a visit that has no entry yet, and returns its index.
    pub fn add_visit(&mut self, instance: InstanceId, visitors: SmallVec<[Rank; 2]>) -> usize {
        let index = self.list.len();
        self.instance_logs.entry(instance).or_default().visit_indexes.push(index);
        let (entries, exits, reopenings) = Default::default();
        self.list.push(Visit { instance, visitors, unit_count: 1, class_index: 0, entries, exits, reopenings });
        index
    }

    pub fn record_entry(&mut self, visit_index: usize, event: EventId, clock: &VectorClock) {
        let latest_events = &self.instance_logs[&self.list[visit_index].instance].latest_events;
        let lists_known_ranks = clock.estimate_known_rank_count() < latest_events.len() / 2;
        let partial_clock: Box<[_]> = if lists_known_ranks {
            clock.iter_known_ranks().collect()
        } else {
            let unknown_events = latest_events.iter().filter(|&&latest_event| !clock.includes_event(latest_event));
            unknown_events.map(|&EventId { rank, .. }| (rank, clock.get_event_count(rank))).collect()
        };
        self.clock_entry_count += partial_clock.len();
        let entry = VisitEvent { partial_clock, lists_known_ranks, ..self.create_visit_event(visit_index, event) };
        self.list[visit_index].entries.push(entry);
    }

    pub fn record_exit(&mut self, visit_index: usize, event: EventId) {
        let exit = self.create_visit_event(visit_index, event);
        self.list[visit_index].exits.push(exit);
    }

    /// `has_waited` returns whether the rank of `event` waited the full cooldown after the given exit.
    pub fn record_reopening(&mut self, visit_index: usize, event: EventId, has_waited: impl Fn(EventId) -> bool) {
        let exits = &self.list[visit_index].exits;
        let has_cooldown_elapsed = [0, 1].map(|index| exits.get(index).is_some_and(|exit| has_waited(exit.event)));
        let visit_event = self.create_visit_event(visit_index, event);
        self.list[visit_index].reopenings.push(Reopening { visit_event, has_cooldown_elapsed });
    }

    /// Returns the indexes of the visits to `instance`, in causal order.
    pub fn get_visit_indexes(&self, instance: InstanceId) -> &[usize] {
        self.instance_logs.get(&instance).map_or(&[], |instance_log| &instance_log.visit_indexes)
    }

    /// Iterates over the instances, each with its visits in causal order.
    pub fn iter_by_instance(&self) -> impl Iterator<Item = (InstanceId, Vec<&Visit>)> {
        let list_visits =
            |instance_log: &InstanceLog| instance_log.visit_indexes.iter().map(|&index| &self.list[index]).collect();
        self.instance_logs.iter().map(move |(&instance, instance_log)| (instance, list_visits(instance_log)))
    }

    /// Estimates the heap memory of the table.
    pub fn estimate_size_bytes(&self) -> u64 {
        (self.list.capacity() * size_of::<Visit>() + self.instance_logs.len() * 200 + self.clock_entry_count * 8) as u64
    }

    fn create_visit_event(&mut self, visit_index: usize, event: EventId) -> VisitEvent {
        let instance_log = &mut self.instance_logs[&self.list[visit_index].instance];
        match instance_log.latest_events.binary_search_by_key(&event.rank, |latest_event| latest_event.rank) {
            Ok(position) => instance_log.latest_events[position] = event,
            Err(insert_position) => instance_log.latest_events.insert(insert_position, event),
        }
        instance_log.event_count += 1;
        VisitEvent {
            event,
            sequence_number: instance_log.event_count - 1,
            partial_clock: Box::default(),
            lists_known_ranks: false,
        }
    }
}
