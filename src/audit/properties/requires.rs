//! `requires`: a rank enters only while it is inside each of the named resources.

use foldhash::HashMap;

use super::{Evidence, Outcome, Property, ResourceHistory};
use crate::guild::{Rank, escape_control_characters};
use crate::trace::Operation;

pub(super) const PROPERTY: Property =
    Property { key: "requires", is_required: |requirements| requirements.requires.is_some(), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let required_names = resource.get_requirements().requires.as_deref().unwrap_or_default();
    let mut open_visit_counts = HashMap::<(Rank, &str), u32>::default();
    for (operation, visit) in resource.run.iter_operations() {
        let rank = visit.visitors[0];
        let is_outside = |name: &&String| open_visit_counts.get(&(rank, name)).is_none_or(|&count| count == 0);
        if operation == Operation::Enter
            && visit.instance.resource == resource.id
            && let Some(name) = required_names.iter().find(is_outside)
        {
            let (visitor, instance) = (resource.format_visitor(visit), resource.format_instance(visit));
            let description =
                format!("{visitor} enters {instance} while it is outside {}", escape_control_characters(name));
            let violation = Evidence { ranks: vec![rank], events: vec![visit.get_first_entry()], description };
            return Outcome { violation: Some(violation), is_omission: true, ..Outcome::default() };
        }
        let name = &resource.run.trace.get_resource(visit.instance.resource).name;
        let count = open_visit_counts.entry((rank, name)).or_default();
        *count = if operation == Operation::Enter { *count + 1 } else { *count - 1 };
    }
    Outcome::default()
}
