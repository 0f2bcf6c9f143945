//! The peak of a resource: the most units of one instance that pairwise concurrent visits take.

use foldhash::HashMap;

use super::{capacity::find_antichain, cooldown::Cooldown, visits::Visit};
use crate::trace::Trace;

/// Returns the peak of `visits`, which are to one resource and in causal order, or `capacity` if that is less.
pub fn compute_peak(trace: &Trace, visits: &[&Visit], capacity: u32) -> u32 {
    // A visit that is open where the trace stops may have ended without a record, and would inflate the peak.
    let is_ever_left = visits.iter().any(|visit| !visit.exits.is_empty());
    let is_certain = |visit: &Visit| {
        !visit.exits.is_empty() || !is_ever_left || trace.histories[visit.get_first_entry().rank.to_index()].has_ended()
    };
    let mut visits_by_instance = HashMap::<_, Vec<_>>::default();
    for &visit in visits.iter().filter(|visit| is_certain(visit)) {
        visits_by_instance.entry(visit.instance).or_default().push(visit);
    }
    let mut peak = 0;
    for visits in visits_by_instance.values() {
        let mut upper_bound = capacity;
        while peak < upper_bound {
            // A search that fails takes a whole pass, so the bisection stays near the known peak.
            let limit = (2 * peak).min(peak + (upper_bound - peak - 1) / 2);
            match find_antichain(visits, limit, Cooldown::zero(trace)) {
                Some(antichain) => peak = antichain.iter().map(|visit| visit.unit_count).fold(0, u32::saturating_add),
                None => upper_bound = limit,
            }
        }
    }
    peak.min(capacity)
}
