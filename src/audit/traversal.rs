//! Traverses the events once in causal order to collect the visits, then checks the rules on each instance.

use super::{
    capacity::BYTES_PER_UNIT,
    clock_snapshots::ClockSnapshots,
    cooldown::Cooldown,
    exclusion,
    guild::{self, Pair, PairTracker},
    requests::{Request, RequestTracker},
    resource_visits::{ResourceVisitTracker, UnmatchedEvents},
    vector_clocks::{VectorClock, VectorClocks},
    violations::ViolationSet,
    visits::{Visit, VisitTable},
};
use crate::guild::{EventId, Fact, Violation};
use crate::memory::get_available_memory;
use crate::trace::{Causality, Operation, RecordKind, Trace, TraceReadError};

pub struct TraversalResult {
    pub visits: Vec<Visit>,
    pub pairs: Vec<Pair>,
    pub requests: Vec<Request>,
    pub violations: Vec<Violation>,
    pub unmatched_events: UnmatchedEvents,
}

/// One fact with its vector clock, and the tables that the fact updates.
pub struct FactContext<'a> {
    pub trace: &'a Trace,
    pub event: EventId,
    pub clock: &'a VectorClock,
    pub visits: &'a mut VisitTable,
    pub violations: &'a mut ViolationSet,
}

struct Traversal<'a> {
    clocks: VectorClocks,
    pairs: PairTracker,
    requests: RequestTracker,
    trace: &'a Trace,
    clock_snapshots: ClockSnapshots<'a>,
    resource_visits: ResourceVisitTracker<'a>,
    visits: VisitTable,
    violations: ViolationSet,
}

pub fn traverse_events(trace: &Trace, causality: &Causality) -> Result<TraversalResult, TraceReadError> {
    let reopened_resources = trace.find_reopened_resources();
    let mut traversal = Traversal {
        clocks: VectorClocks::new(trace.header.thief_count),
        pairs: PairTracker::new(trace.header.thief_count),
        requests: RequestTracker::default(),
        trace,
        clock_snapshots: ClockSnapshots::new(trace),
        resource_visits: ResourceVisitTracker::new(trace, &reopened_resources),
        visits: VisitTable::default(),
        violations: ViolationSet::default(),
    };
    let memory_limit_bytes = get_available_memory() / 2;
    for event in causality.iter_in_causal_order() {
        let record = trace.get_record(event);
        match record.kind {
            RecordKind::Send { to, .. } => {
                traversal.clocks.record_send(event, to);
                if let Some(resource) = trace.get_requested_resource(event) {
                    traversal.requests.record_send(resource, event);
                }
            }
            RecordKind::Request { resource } => {
                traversal.requests.record_request(trace.get_subject(event), resource, event)
            }
            RecordKind::Receive { from, .. } => {
                traversal.clock_snapshots.take_due_snapshots(event, record.time, &traversal.clocks);
                traversal.clocks.record_receive(event.rank, causality.get_matching_send(event, from));
            }
            kind => traversal.handle_fact(event, kind),
        }
        if traversal.clocks.estimate_size_bytes() + traversal.visits.estimate_size_bytes() > memory_limit_bytes {
            return Err(trace.get_location(event).create_error(format!(
                "at this event, the vector clocks and visits exceed the limit of {memory_limit_bytes} bytes, \
                 half of the free memory"
            )));
        }
    }

    let Traversal { pairs, requests, visits, mut violations, resource_visits, .. } = traversal;
    pairs.check_unmatched_offers(|rank| causality.has_finished(trace, rank), &mut violations);
    for (instance, visits) in visits.iter_by_instance() {
        let capacity = trace.get_resource(instance.resource).capacity;
        let unit_count: u64 = visits.iter().map(|visit| u64::from(visit.unit_count.min(capacity))).sum();
        if unit_count * BYTES_PER_UNIT > memory_limit_bytes {
            return Err(trace.get_location(visits[0].get_first_entry()).create_error(format!(
                "the visits to {} have {unit_count} units in total, which would exceed the limit of \
                 {memory_limit_bytes} bytes, half of the free memory",
                trace.format_instance(instance)
            )));
        }
        let cooldown = Cooldown::new(trace, instance.resource, &reopened_resources);
        exclusion::check_instance(trace, instance, &visits, cooldown, &mut violations);
    }
    Ok(TraversalResult {
        visits: visits.list,
        pairs: pairs.into_vec(),
        requests: requests.requests,
        violations: violations.into_vec(),
        unmatched_events: resource_visits.unmatched_events,
    })
}

impl Traversal<'_> {
    /// Records a pairing or a resource operation. The guild and the named resources differ only in how they match an
    /// operation to its visit.
    fn handle_fact(&mut self, event: EventId, kind: RecordKind) {
        let Self { clocks, pairs, requests, trace, clock_snapshots, resource_visits, visits, violations } = self;
        let mut context = FactContext { trace, event, clock: clocks.get_clock(event.rank), visits, violations };
        if let RecordKind::Fact(Fact::Paired { partner }) = kind {
            pairs.record_pairing(partner, context);
            return clocks.record_fact(event);
        }
        let Some((operation, instance)) = trace.get_operation(kind) else { return };
        let is_guild = instance.resource.is_guild();
        match operation {
            Operation::Enter => {
                let visit_index = if is_guild {
                    pairs.match_entry(instance, &mut context)
                } else {
                    let Some(visit_index) = resource_visits.match_entry(instance, &mut context) else { return };
                    requests.record_entry(trace.get_subject(event), instance.resource, visit_index);
                    visit_index
                };
                context.visits.record_entry(visit_index, event, context.clock);
            }
            Operation::Leave => {
                let visit_index = if is_guild {
                    pairs.match_exit(instance, &mut context)
                } else {
                    resource_visits.match_exit(instance, &context)
                };
                if let Some(visit_index) = visit_index {
                    context.visits.record_exit(visit_index, event);
                }
            }
            Operation::Reopen => {
                let earlier_clock = clock_snapshots.take_earlier_clock(event, clocks);
                let has_waited = |exit| clock_snapshots.has_cooldown_elapsed(exit, event, &earlier_clock);
                let visit_index = if is_guild {
                    guild::match_reopening(instance, has_waited, &mut context)
                } else {
                    resource_visits.match_reopening(instance, has_waited, &context)
                };
                if let Some(visit_index) = visit_index {
                    context.visits.record_reopening(visit_index, event, has_waited);
                }
            }
        }
        clocks.record_fact(event);
    }
}
