//! The guild's layer over the resource model.
//!
//! The office and the houses are ordinary resources. This module adds the pairing and paperwork rules, assigns the
//! facts of two partners to one visit, and formats the violations of the office, house and quarantine rules.

mod pairs;

pub use pairs::{Pair, PairTracker};

use super::{
    cooldown::{Cooldown, CooldownViolation},
    traversal::FactContext,
    violations::{ViolationSet, create_violation},
    visits::Visit,
};
use crate::guild::{EventId, House, InstanceId, ResourceId, Rule, Violation, format_measured_time, format_time};
use crate::trace::Trace;

/// Whether `instance` is an office whose capacity exceeds the thief count, so that its exclusion check is skipped.
///
/// More concurrent visits than thieves violate the paperwork rule, and partitioning them takes quadratic time.
pub fn is_capacity_unreachable(trace: &Trace, instance: InstanceId) -> bool {
    instance == InstanceId::OFFICE && trace.get_resource(instance.resource).capacity > trace.header.thief_count
}

/// Formats the concurrent visits in `antichain` as an office or house violation. Returns `None` for a named resource.
pub fn describe_overlap(trace: &Trace, instance: InstanceId, antichain: &[&Visit]) -> Option<Violation> {
    match (instance.resource, antichain) {
        (ResourceId::OFFICE, _) => {
            let (pair_count, capacity) = (antichain.len(), trace.get_resource(instance.resource).capacity);
            let description = format!(
                "no chain of messages orders any two of these visits, so {pair_count} pairs may be in an office with \
                 room for {capacity}"
            );
            Some(create_violation(Rule::Office, antichain.iter().map(|visit| visit.get_first_entry()), description))
        }
        (ResourceId::HOUSES, [first_visit, second_visit]) => {
            let description = format!(
                "{} and {} both enter {}, and no chain of messages puts one pair's leaving before the other's entry, \
                 so they may be inside at once",
                first_visit.get_first_entry().rank,
                second_visit.get_first_entry().rank,
                trace.format_instance(instance)
            );
            let events = first_visit.iter_events().chain(second_visit.entries.iter().map(|entry| entry.event));
            Some(create_violation(Rule::House, events, description))
        }
        _ => None,
    }
}

/// Returns the index of the latest visit to `instance` with an exit that happens before the reopening.
///
/// Unlike a named resource's, a house's reopening violates a rule if it is premature or matches no visit.
pub fn match_reopening(
    instance: InstanceId,
    has_waited: impl Fn(EventId) -> bool,
    context: &mut FactContext<'_>,
) -> Option<usize> {
    let &mut FactContext { trace, event, clock, ref visits, ref mut violations } = context;
    let (rank, house) = (event.rank, House(instance.index));
    // After a violation the result is used only for display, so the search is bounded to avoid quadratic time.
    let search_limit = if violations.contains_rule(Rule::Quarantine) { trace.histories.len() } else { usize::MAX };
    let mut newest_visits = visits.get_visit_indexes(instance).iter().rev().take(search_limit);
    let Some(&visit_index) = newest_visits.find(|&&index| visits.list[index].is_exit_known(clock)) else {
        violations.add(Rule::Quarantine, [event], || {
            format!("{rank} reopens {house} without having heard that anybody left it")
        });
        return None;
    };
    let visit = &visits.list[visit_index];
    if let Some(first_reopening) = visit.reopenings.iter().find(|reopening| reopening.visit_event.event.rank == rank) {
        violations.add(Rule::Quarantine, [first_reopening.visit_event.event, event], || {
            format!("{rank} reopens {house} again, without having heard of another leaving")
        });
        return None;
    }
    if !visit.iter_exits().any(has_waited) {
        violations.add(Rule::Quarantine, visit.iter_exits().chain([event]), || {
            let quarantine = format_time(trace.get_resource(instance.resource).cooldown);
            let Some(own_exit) = visit.iter_exits().find(|exit| exit.rank == rank) else {
                return format!(
                    "{rank} reopens {house} less than the quarantine of {quarantine} after it heard of the leaving"
                );
            };
            let elapsed_time =
                format_measured_time(trace.get_record(event).time.saturating_sub(trace.get_record(own_exit).time));
            format!("{rank} reopens {house} {elapsed_time} after leaving it, but the quarantine is {quarantine}")
        });
    }
    Some(visit_index)
}

/// Checks the `cooldown` between consecutive `visits` to one house, which suffices because the capacity is 1.
///
/// Overlapping visits violate the house rule instead and are skipped, so that both rules can be reported.
pub fn check_quarantine(visits: &[&Visit], cooldown: Cooldown<'_>, violations: &mut ViolationSet) {
    for (visit, next_visit) in visits.iter().zip(&visits[1..]).filter(|(visit, next_visit)| visit.precedes(next_visit))
    {
        let house = House(visit.instance.index);
        match cooldown.find_violation(visit, next_visit) {
            Some(CooldownViolation::Premature { entry, elapsed_time }) => {
                violations.add(Rule::Quarantine, visit.iter_exits().chain([entry]), || {
                    let (rank, elapsed_time, quarantine) =
                        (entry.rank, format_measured_time(elapsed_time), format_time(cooldown.duration));
                    format!(
                        "{rank} enters {house} {elapsed_time} after it was left, but the quarantine is {quarantine}"
                    )
                });
            }
            Some(CooldownViolation::NotReopened { exit, entry }) => {
                let events = [exit].into_iter().chain(visit.get_first_reopening()).chain([entry]);
                violations.add(Rule::Quarantine, events, || {
                    format!(
                        "{} enters {house} after {} robbed it, but no chain of messages puts the end of that \
                         quarantine before the entry, so the house may still be closed",
                        entry.rank, exit.rank
                    )
                });
            }
            None => {}
        }
    }
}
