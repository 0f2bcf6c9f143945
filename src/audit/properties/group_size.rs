//! `group_size`: exactly so many different ranks enter each instance. After all have left, the next group may enter.
//! `group_units` counts their units instead.

use indexmap::IndexMap;

use super::{Evidence, Outcome, Property, ResourceHistory, Visit};
use crate::guild::format_count;

pub(super) const PROPERTY: Property = Property {
    key: "group_size",
    is_required: |requirements| requirements.group_size.is_some(),
    check: |resource| check(resource, PROPERTY.key, resource.get_requirements().group_size, ("rank", "ranks"), |_| 1),
};

pub(super) const UNITS_PROPERTY: Property = Property {
    key: "group_units",
    is_required: |requirements| requirements.group_units.is_some(),
    check: |resource| {
        let size = resource.get_requirements().group_units;
        check(resource, UNITS_PROPERTY.key, size, ("unit", "units"), |visit| visit.unit_count)
    },
};

#[derive(Default)]
struct Group<'a> {
    members: Vec<&'a Visit>,
    weight: u64,
}

fn check(
    resource: &ResourceHistory<'_>,
    key: &str,
    size: Option<u32>,
    (singular, plural): (&str, &str),
    get_weight: fn(&Visit) -> u32,
) -> Outcome {
    let size = u64::from(size.unwrap_or(1));
    let describe_group = |group: &Group<'_>, suffix: &str| {
        let (instance, weight) =
            (resource.format_instance(group.members[0]), format_count(group.weight, singular, plural));
        Evidence::from_visits(
            &group.members,
            format!("{key} is {size}, but {instance} has a group of {weight}{suffix}"),
        )
    };
    let mut latest_groups = IndexMap::<_, Group<'_>, foldhash::fast::RandomState>::default();
    let mut has_full_group = false;
    for &visit in &resource.visits {
        let group = latest_groups.entry(visit.instance).or_default();
        if group.weight == size && group.members.iter().all(|member| member.precedes(visit)) {
            *group = Group::default();
        }
        if group.members.iter().any(|member| member.visitors == visit.visitors) {
            let (visitor, is_omission) = (resource.format_visitor(visit), group.weight < size);
            let qualifier = if is_omission { "" } else { ", not all of whom have left," };
            let mut evidence = describe_group(group, &format!("{qualifier} when {visitor} enters again"));
            evidence.events.push(visit.get_first_entry());
            return Outcome { violation: Some(evidence), is_omission, ..Outcome::default() };
        }
        group.members.push(visit);
        group.weight += u64::from(get_weight(visit));
        if group.weight > size {
            return Outcome { violation: Some(describe_group(group, "")), ..Outcome::default() };
        }
        has_full_group |= group.weight == size;
    }
    let get_start_time = |group: &&Group<'_>| resource.run.trace.get_record(group.members[0].get_first_entry()).time;
    let oldest_group = latest_groups.values().filter(|group| group.weight < size).min_by_key(get_start_time);
    Outcome {
        obligation: oldest_group.map(|group| describe_group(group, " that never grows")),
        untested_reason: (!has_full_group).then(|| format!("no group of {} becomes complete", resource.format_name())),
        ..Outcome::default()
    }
}
