//! The exclusion check of one instance: the office, a house, or an instance of a named resource.

use super::{
    capacity::{find_antichain, find_class_conflict},
    cooldown::{Cooldown, CooldownViolation, describe_time_overlap},
    guild,
    violations::ViolationSet,
    visits::Visit,
};
use crate::guild::{InstanceId, Violation, format_count, format_measured_time, format_time};
use crate::trace::Trace;

/// Checks the `visits` to `instance`, which are in causal order: first for overlaps, and then against `cooldown`.
pub fn check_instance(
    trace: &Trace,
    instance: InstanceId,
    visits: &[&Visit],
    cooldown: Cooldown<'_>,
    violations: &mut ViolationSet,
) {
    let rule = instance.resource.get_exclusion_rule();
    if !violations.contains_rule(rule)
        && !guild::is_capacity_unreachable(trace, instance)
        && let Some((antichain, conflict_text)) = find_conflict(trace, instance, visits, Cooldown::zero(trace))
    {
        let violation = guild::describe_overlap(trace, instance, &antichain).unwrap_or_else(|| {
            let cause_text = match antichain.len() {
                1 => "one visit alone means",
                _ => "no chain of messages orders any two of these visits, so there may be",
            };
            create_resource_violation(trace, instance, &antichain, format!("{cause_text} {conflict_text}"))
        });
        violations.insert(Violation { why: violation.why + &describe_time_overlap(trace, &antichain), ..violation });
    }
    if cooldown.duration == 0 {
        return;
    }
    if instance.resource.is_guild() {
        guild::check_quarantine(visits, cooldown, violations);
    } else if !violations.contains_rule(rule)
        && let Some((antichain, conflict_text)) = find_conflict(trace, instance, visits, cooldown)
    {
        let description = format!(
            "with the cooldown of {} after each leaving, there may be {conflict_text}: {}",
            format_time(cooldown.duration),
            describe_cooldown_violation(&antichain, cooldown)
        );
        violations.insert(create_resource_violation(trace, instance, &antichain, description));
    }
}

/// Finds visits that are concurrent in `order` and exceed the capacity or differ in class, and describes the conflict.
fn find_conflict<'a>(
    trace: &Trace,
    instance: InstanceId,
    visits: &[&'a Visit],
    order: Cooldown<'_>,
) -> Option<(Vec<&'a Visit>, String)> {
    let capacity = trace.get_resource(instance.resource).capacity;
    if let Some(antichain) = find_antichain(visits, capacity, order) {
        let units_text = format_count(antichain.iter().map(|visit| u64::from(visit.unit_count)).sum(), "unit", "units");
        let instance_name = trace.format_instance(instance);
        return Some((antichain, format!("{units_text} of {instance_name} taken at once, and it has {capacity}")));
    }
    Some((find_class_conflict(visits, order)?, format!("two classes in {} at once", trace.format_instance(instance))))
}

/// Creates a violation of a named resource's rule, which cites each visit of `antichain`.
fn create_resource_violation(
    trace: &Trace,
    instance: InstanceId,
    antichain: &[&Visit],
    description: String,
) -> Violation {
    let events = antichain.iter().flat_map(|visit| visit.iter_events().chain(visit.get_first_reopening()));
    let ranks = antichain.iter().map(|visit| visit.visitors[0]);
    Violation {
        events: events.collect(),
        name: Some(trace.get_resource(instance.resource).name.clone()),
        ..Violation::new(instance.resource.get_exclusion_rule(), ranks, description)
    }
}

fn describe_cooldown_violation(antichain: &[&Visit], cooldown: Cooldown<'_>) -> String {
    for (index, later_visit) in antichain.iter().enumerate().rev().filter(|_| cooldown.min_delay > 0) {
        for visit in antichain[..index].iter().filter(|visit| visit.precedes(later_visit)) {
            if let Some(CooldownViolation::Premature { elapsed_time, .. }) = cooldown.find_violation(visit, later_visit)
            {
                return format!("an entry comes only {} after a leaving", format_measured_time(elapsed_time));
            }
        }
    }
    "no chain of messages puts the end of one visit's cooldown before another's entry".into()
}
