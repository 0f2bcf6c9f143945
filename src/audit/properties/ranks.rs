//! `ranks`: each listed rank enters.

use foldhash::HashSet;

use super::{Evidence, Outcome, Property, ResourceHistory};
use crate::guild::Rank;

pub(super) const PROPERTY: Property =
    Property { key: "ranks", is_required: |requirements| requirements.ranks.is_some(), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let (header, name) = (&resource.run.trace.header, resource.format_name());
    let is_listed = |&rank: &Rank| resource.get_requirements().ranks.as_ref().is_some_and(|ranks| ranks.contains(rank));
    if !header.iter_ranks().any(|rank| is_listed(&rank)) {
        let reason = format!("the ranks of {name} include none of the {} ranks of this run", header.thief_count);
        return Outcome { untested_reason: Some(reason), ..Outcome::default() };
    }
    let visitors: HashSet<Rank> = resource.visits.iter().map(|visit| visit.visitors[0]).collect();
    let ranks: Vec<Rank> = header.iter_ranks().filter(is_listed).filter(|rank| !visitors.contains(rank)).collect();
    if ranks.is_empty() {
        return Outcome::default();
    }
    let description = format!("{name} is never entered by {}", header.format_ranks(ranks.iter().copied()));
    Outcome {
        untested_reason: Some(format!("{description} before the run is stopped")),
        obligation: Some(Evidence { ranks, events: Vec::new(), description }),
        ..Outcome::default()
    }
}
