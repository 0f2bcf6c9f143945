//! `served`: each request is followed by an entry.

use super::{Evidence, Outcome, Property, ResourceHistory};

pub(super) const PROPERTY: Property =
    Property { key: "served", is_required: |requirements| requirements.served == Some(true), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let (trace, name) = (resource.run.trace, resource.format_name());
    let unserved_requests = resource.requests.iter().filter(|request| request.visit_index.is_none());
    let oldest_request = unserved_requests.min_by_key(|request| trace.get_record(request.event).time);
    Outcome {
        obligation: oldest_request.map(|request| Evidence {
            ranks: vec![request.rank],
            events: vec![request.event],
            description: format!("{} requests {name}, and is never served", trace.header.format_rank(request.rank)),
        }),
        untested_reason: resource.describe_missing_requests(),
        ..Outcome::default()
    }
}

impl ResourceHistory<'_> {
    pub(super) fn describe_missing_requests(&self) -> Option<String> {
        let name = self.format_name();
        self.requests.is_empty().then(|| format!("nobody requests {name}, so its service was not put to the test"))
    }
}
