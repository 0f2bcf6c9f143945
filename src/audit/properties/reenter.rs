//! `reenter = "error"`: a rank does not enter an instance that it is in.

use super::{Evidence, Outcome, Property, ResourceHistory};
use crate::guild::Reentry;

pub(super) const PROPERTY: Property =
    Property { key: "reenter", is_required: |requirements| requirements.reenter == Some(Reentry::Error), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let violation = resource.run.reentries.get(&resource.id).map(|&(visit_index, entry)| {
        let visit = &resource.run.visits[visit_index];
        let (visitor, instance) = (resource.format_visitor(visit), resource.format_instance(visit));
        let description = format!("{visitor} enters {instance} again, without having left it");
        Evidence { ranks: visit.visitors.to_vec(), events: vec![visit.get_first_entry(), entry], description }
    });
    Outcome { violation, ..Outcome::default() }
}
