//! `once`: each instance is entered at most once.

use foldhash::HashMap;

use super::{Evidence, Outcome, Property, ResourceHistory};

pub(super) const PROPERTY: Property =
    Property { key: "once", is_required: |requirements| requirements.once == Some(true), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let mut first_visits = HashMap::default();
    let violation = resource.visits.iter().find_map(|&visit| {
        let first_visit = first_visits.insert(visit.instance, visit)?;
        let description = format!("{} is entered twice", resource.format_instance(visit));
        Some(Evidence::from_visits(&[first_visit, visit], description))
    });
    Outcome { violation, ..Outcome::default() }
}
