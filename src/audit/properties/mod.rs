//! The requirements of an assignment beyond exclusion. Each is a named property, in a file of its own.

mod agreement;
mod group_size;
mod min_peak;
mod once;
mod order;
mod ranks;
mod reenter;
mod requires;
mod served;

use foldhash::HashMap;

use super::{requests::Request, resource_visits::Reentries, visits::Visit};
use crate::guild::{Constraints, EventId, Rank, Requirements, ResourceId, escape_control_characters};
use crate::trace::{Causality, Operation, Trace};

const RESOURCE_PROPERTIES: [Property; 9] = [
    served::PROPERTY,
    ranks::PROPERTY,
    min_peak::PROPERTY,
    order::PROPERTY,
    requires::PROPERTY,
    group_size::PROPERTY,
    group_size::UNITS_PROPERTY,
    once::PROPERTY,
    reenter::PROPERTY,
];

struct Property {
    /// Its key in a rules file.
    key: &'static str,
    is_required: fn(&Requirements) -> bool,
    check: fn(&ResourceHistory<'_>) -> Outcome,
}

/// What a trace shows about one property. The default means that it holds.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Something that must not happen, and has.
    pub violation: Option<Evidence>,
    /// Whether one more entry in the trace could remove `violation`.
    pub is_omission: bool,
    /// The oldest thing that must happen, and has not. It is a violation once all ranks have ended.
    pub obligation: Option<Evidence>,
    /// Why the trace does not exercise the property.
    pub untested_reason: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub ranks: Vec<Rank>,
    pub events: Vec<EventId>,
    pub description: String,
}

impl Evidence {
    /// Cites the entries and exits of `visits`.
    fn from_visits(visits: &[&Visit], description: String) -> Self {
        let events = visits.iter().flat_map(|visit| visit.iter_events()).collect();
        Self { ranks: visits.iter().map(|visit| visit.visitors[0]).collect(), events, description }
    }
}

/// What the traversal has collected.
#[derive(Clone, Copy)]
pub struct RunHistory<'a> {
    pub trace: &'a Trace,
    pub causality: &'a Causality,
    pub visits: &'a [Visit],
    pub requests: &'a [Request],
    pub reentries: &'a Reentries,
    pub is_complete: bool,
}

/// One named resource's part of a run. The lists are in causal order.
pub struct ResourceHistory<'a> {
    pub run: RunHistory<'a>,
    pub id: ResourceId,
    pub visits: Vec<&'a Visit>,
    pub requests: Vec<&'a Request>,
    /// At most the capacity.
    pub peak: u32,
    pub is_exclusion_broken: bool,
}

impl<'a> ResourceHistory<'a> {
    fn get_requirements(&self) -> &'a Requirements {
        &self.run.trace.get_resource(self.id).requirements
    }

    fn format_name(&self) -> String {
        escape_control_characters(&self.run.trace.get_resource(self.id).name)
    }

    fn format_visitor(&self, visit: &Visit) -> String {
        self.run.trace.header.format_rank(visit.visitors[0])
    }

    fn format_instance(&self, visit: &Visit) -> String {
        self.run.trace.format_instance(visit.instance)
    }

    /// Checks each required property, and returns its rule's name and its outcome.
    pub fn check_properties(&self) -> Vec<(String, Outcome)> {
        let mut requirements = self.get_requirements().clone();
        requirements.served.get_or_insert(!self.requests.is_empty());
        let name = &self.run.trace.get_resource(self.id).name;
        iter_required(name, &requirements).map(|(rule_name, property)| (rule_name, (property.check)(self))).collect()
    }
}

impl<'a> RunHistory<'a> {
    /// Iterates over the entries and exits of all visits to named resources, in causal order.
    fn iter_operations(&self) -> impl Iterator<Item = (Operation, &'a Visit)> {
        let mut operations = HashMap::default();
        for visit in self.visits.iter().filter(|visit| !visit.instance.resource.is_guild()) {
            operations.insert(visit.get_first_entry(), (Operation::Enter, visit));
            operations.extend(visit.iter_exits().map(|exit| (exit, (Operation::Leave, visit))));
        }
        self.causality.iter_in_causal_order().filter_map(move |event| operations.get(&event).copied())
    }

    /// Checks each agreement, and returns its rule's name and its outcome.
    pub fn check_agreements(&self) -> Vec<(String, Outcome)> {
        let names = self.trace.header.constraints.agreements.keys();
        (0..)
            .zip(names)
            .map(|(index, name)| (agreement::format_rule_name(name), agreement::check(self, index)))
            .collect()
    }
}

fn iter_required(resource_name: &str, requirements: &Requirements) -> impl Iterator<Item = (String, Property)> {
    let properties = RESOURCE_PROPERTIES.into_iter().filter(|property| (property.is_required)(requirements));
    properties.map(move |property| (format!("{resource_name}.{}", property.key), property))
}

/// Lists the names of all rules that `constraints` declare.
pub fn list_rule_names(constraints: &Constraints) -> Vec<String> {
    let mut names = constraints.list_guild_rule_names();
    for resource in &constraints.resources {
        names.push(resource.name.clone());
        names.extend(iter_required(&resource.name, &resource.requirements).map(|(rule_name, _)| rule_name));
    }
    names.extend(constraints.agreements.keys().map(|name| agreement::format_rule_name(name)));
    names
}
