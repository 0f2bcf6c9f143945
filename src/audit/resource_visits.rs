//! Matches each `enter`, `leave` and `reopen` event of a named resource to a visit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use smallvec::smallvec;

use super::{
    notes::Note,
    reopen_queue::ReopenQueue,
    traversal::FactContext,
    visits::{Visit, VisitTable},
};
use crate::guild::{EventId, InstanceId, Rank, Reentry, ResourceId, Rule};
use crate::trace::{RecordKind, Trace};

/// The visits that an exit or reopening can match: those of its instance, or of the whole resource if it names none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Resource(ResourceId),
    Instance(u32),
}

/// One rank's visits within one scope, oldest first.
#[derive(Default)]
struct RankVisits {
    /// A visit that was exited through another scope is removed lazily, when it reaches the front.
    open_visits: VecDeque<usize>,
    /// The rank's own exited visits, which are candidates for a reopening.
    own_exited_visits: ReopenQueue,
    /// The reopening candidates of all ranks, from the first `scanned_count` exited visits in the scope.
    all_exited_visits: ReopenQueue,
    scanned_count: usize,
}

/// For each resource that forbids it, the first entry of a rank that is inside, after the index of its open visit.
pub type Reentries = BTreeMap<ResourceId, (usize, EventId)>;

/// The entries, exits and reopenings that match no visit.
#[derive(Default)]
pub struct UnmatchedEvents {
    pub reentries: Reentries,
    /// For each resource, the first exit without an open visit, and the number of such exits.
    pub exits: BTreeMap<ResourceId, (EventId, u64)>,
    /// The rules of resources where an unmatched exit may belong to another instance, whose visit then remains open.
    pub suppressed_rules: BTreeSet<Rule>,
    pub reopenings: Option<Note>,
}

pub struct ResourceVisitTracker<'a> {
    trace: &'a Trace,
    reopened_resources: &'a HashSet<ResourceId>,
    rank_visits: HashMap<(Rank, Scope), RankVisits>,
    /// The visit indexes in exit order. Recorded only for resources that have a cooldown and are reopened in the trace.
    exited_visits: HashMap<Scope, Vec<usize>>,
    pub unmatched_events: UnmatchedEvents,
}

impl<'a> ResourceVisitTracker<'a> {
    pub fn new(trace: &'a Trace, reopened_resources: &'a HashSet<ResourceId>) -> Self {
        Self {
            trace,
            reopened_resources,
            rank_visits: HashMap::default(),
            exited_visits: HashMap::default(),
            unmatched_events: UnmatchedEvents::default(),
        }
    }

    /// Adds the visit that the entry begins, and returns its index. Returns `None` if the entry only repeats one.
    pub fn match_entry(&mut self, instance: InstanceId, context: &mut FactContext<'_>) -> Option<usize> {
        let rank = self.trace.get_subject(context.event);
        let mode = self.trace.get_resource(instance.resource).requirements.reenter;
        if matches!(mode, Some(Reentry::Ignore | Reentry::Error))
            && let Some(index) = self.find_oldest_open_visit(rank, self.get_scope(instance), context.visits)
            && context.visits.list[index].instance == instance
        {
            if mode == Some(Reentry::Error) {
                self.unmatched_events.reentries.entry(instance.resource).or_insert((index, context.event));
            }
            return None;
        }
        let visit_index = context.visits.add_visit(instance, smallvec![rank]);
        if let RecordKind::Enter { units, class, .. } = self.trace.get_record(context.event).kind {
            let visit = &mut context.visits.list[visit_index];
            (visit.unit_count, visit.class_index) = (units, class);
        }
        for scope in self.list_scopes(instance) {
            self.rank_visits.entry((rank, scope)).or_default().open_visits.push_back(visit_index);
        }
        Some(visit_index)
    }

    /// Returns the index of the visit that the exit ends: the rank's oldest open visit in the scope of `instance`.
    pub fn match_exit(&mut self, instance: InstanceId, context: &FactContext<'_>) -> Option<usize> {
        let (event, visits, resource) = (context.event, &*context.visits, instance.resource);
        let rank = self.trace.get_subject(event);
        let Some(visit_index) = self.find_oldest_open_visit(rank, self.get_scope(instance), visits) else {
            // It may belong to a repeated entry, which is already a violation.
            if self.unmatched_events.reentries.contains_key(&resource) {
                return None;
            }
            self.unmatched_events.exits.entry(resource).or_insert((event, 0)).1 += 1;
            if self.find_oldest_open_visit(rank, Scope::Resource(resource), visits).is_some() {
                self.unmatched_events.suppressed_rules.insert(resource.get_exclusion_rule());
            }
            return None;
        };
        if self.trace.get_resource(resource).cooldown > 0 && self.reopened_resources.contains(&resource) {
            for scope in self.list_scopes(visits.list[visit_index].instance) {
                self.exited_visits.entry(scope).or_default().push(visit_index);
                self.rank_visits.entry((event.rank, scope)).or_default().own_exited_visits.push(visit_index, visits);
            }
        }
        Some(visit_index)
    }

    /// Returns the index of the oldest visit whose exit satisfies `has_waited`. The rank's own visits take precedence.
    pub fn match_reopening(
        &mut self,
        instance: InstanceId,
        has_waited: impl Fn(EventId) -> bool,
        context: &FactContext<'_>,
    ) -> Option<usize> {
        if self.trace.get_resource(instance.resource).cooldown == 0 {
            return None;
        }
        let (event, clock, visits) = (context.event, context.clock, &*context.visits);
        let scope = self.get_scope(instance);
        let rank_visits = self.rank_visits.entry((event.rank, scope)).or_default();
        let is_due = |visit: &Visit| visit.is_exit_known(clock) && has_waited(visit.exits[0].event);
        let due_visit_index =
            rank_visits.own_exited_visits.find_oldest_due_visit(visits, clock, is_due).or_else(|| {
                let exited_visits = self.exited_visits.get(&scope)?;
                exited_visits[rank_visits.scanned_count..]
                    .iter()
                    .for_each(|&visit_index| rank_visits.all_exited_visits.push(visit_index, visits));
                rank_visits.scanned_count = exited_visits.len();
                rank_visits.all_exited_visits.find_oldest_due_visit(visits, clock, is_due)
            });
        if due_visit_index.is_none() {
            let text = "a reopening frees nothing: it comes too early, or its rank has heard of no leaving to reopen";
            let create_note = || Note { text: text.into(), count: 0, events: vec![event] };
            self.unmatched_events.reopenings.get_or_insert_with(create_note).count += 1;
        }
        due_visit_index
    }

    fn find_oldest_open_visit(&mut self, rank: Rank, scope: Scope, visits: &VisitTable) -> Option<usize> {
        let open_visits = &mut self.rank_visits.get_mut(&(rank, scope))?.open_visits;
        while !visits.list[*open_visits.front()?].exits.is_empty() {
            open_visits.pop_front();
        }
        open_visits.front().copied()
    }

    /// Returns the scope of an exit or reopening of `instance`.
    fn get_scope(&self, instance: InstanceId) -> Scope {
        let has_name = self.trace.instances[instance.index as usize].name.is_some();
        if has_name { Scope::Instance(instance.index) } else { Scope::Resource(instance.resource) }
    }

    /// Returns the scopes that contain a visit to `instance`.
    fn list_scopes(&self, instance: InstanceId) -> impl Iterator<Item = Scope> + use<> {
        [self.get_scope(instance), Scope::Resource(instance.resource)].into_iter().dedup()
    }
}
