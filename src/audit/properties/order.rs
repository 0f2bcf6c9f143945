//! `order = "causal"`: a request does not overtake those that its rank had received, unless there is room for them all.

use foldhash::HashMap;

use super::{Evidence, Outcome, Property, Request, ResourceHistory, Visit};
use crate::guild::{EventId, Rank};
use crate::trace::RecordKind;

pub(super) const PROPERTY: Property =
    Property { key: "order", is_required: |requirements| requirements.order.is_some(), check };

/// A served request that a rank knows of, and the event at which it learned of it.
#[derive(Clone, Copy)]
struct KnownRequest<'a> {
    request: &'a Request,
    visit: &'a Visit,
    receipt: EventId,
}

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let (trace, causality) = (resource.run.trace, resource.run.causality);
    let mut requests_by_event = HashMap::<EventId, (&Request, &Visit)>::default();
    for &request in &resource.requests {
        let Some(visit) = request.visit_index.map(|index| &resource.run.visits[index]) else { continue };
        requests_by_event.extend(request.sends.iter().chain([&request.event]).map(|&event| (event, (request, visit))));
    }
    // For each rank, the latest request of each other rank that it knows of.
    let mut known_requests = HashMap::<Rank, HashMap<Rank, KnownRequest<'_>>>::default();
    let mut is_tested = false;
    for event in causality.iter_in_causal_order() {
        let source = match trace.get_record(event).kind {
            RecordKind::Receive { from, .. } => causality.get_matching_send(event, from),
            RecordKind::Request { .. } => event,
            _ => continue,
        };
        let Some(&(request, visit)) = requests_by_event.get(&source) else { continue };
        let (known, current) =
            (known_requests.entry(event.rank).or_default(), KnownRequest { request, visit, receipt: event });
        if source == event
            && let Some(violation) = find_overtaking(resource, current, known)
        {
            return Outcome { violation: Some(violation), ..Outcome::default() };
        }
        // A coordinator that records the requests of others knows them in that order.
        if request.rank != event.rank {
            known.insert(request.rank, current);
            is_tested = true;
        }
    }
    let describe_missing_messages = || {
        let name = resource.format_name();
        format!("no rank is seen to receive a request for {name}, so its order was not put to the test")
    };
    let untested_reason =
        (!is_tested).then(|| resource.describe_missing_requests().unwrap_or_else(describe_missing_messages));
    Outcome { untested_reason, ..Outcome::default() }
}

fn find_overtaking(
    resource: &ResourceHistory<'_>,
    later: KnownRequest<'_>,
    known_requests: &HashMap<Rank, KnownRequest<'_>>,
) -> Option<Evidence> {
    let (trace, visit) = (resource.run.trace, later.visit);
    let is_overtaken =
        |earlier: &&KnownRequest<'_>| earlier.visit.instance == visit.instance && visit.precedes(earlier.visit);
    let mut overtaken: Vec<_> = known_requests.values().filter(is_overtaken).collect();
    overtaken.sort_by_key(|earlier| earlier.request.rank);
    let unit_count: u64 = overtaken.iter().map(|earlier| u64::from(earlier.visit.unit_count)).sum();
    if let Some(&other_class) = overtaken.iter().find(|earlier| earlier.visit.class_index != visit.class_index) {
        overtaken = vec![other_class];
    } else if overtaken.is_empty()
        || unit_count + u64::from(visit.unit_count) <= trace.get_resource(resource.id).capacity.into()
    {
        return None;
    }
    let mut events: Vec<EventId> =
        overtaken.iter().flat_map(|earlier| [earlier.request.event, earlier.receipt]).collect();
    events.dedup();
    events.extend([later.request.event, visit.get_first_entry()]);
    events.extend(overtaken.iter().map(|earlier| earlier.visit.get_first_entry()));
    let mut ranks: Vec<Rank> = overtaken.iter().map(|earlier| earlier.request.rank).collect();
    let description = format!(
        "{} is served in {} before {}, although {} had received {} first",
        resource.format_visitor(visit),
        resource.format_instance(visit),
        trace.header.format_ranks(ranks.iter().copied()),
        trace.header.format_rank(later.receipt.rank),
        if ranks.len() == 1 { "that rank's request" } else { "their requests" }
    );
    ranks.push(later.request.rank);
    Some(Evidence { ranks, events, description })
}
