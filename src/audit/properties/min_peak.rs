//! `min_peak`: so many units of one instance are taken at once.

use super::{Evidence, Outcome, Property, ResourceHistory};
use crate::guild::format_count;

pub(super) const PROPERTY: Property =
    Property { key: "min_peak", is_required: |requirements| requirements.min_peak.is_some(), check };

fn check(resource: &ResourceHistory<'_>) -> Outcome {
    let min_peak = resource.get_requirements().min_peak.unwrap_or(0);
    let is_final = resource.run.is_complete && !resource.visits.is_empty();
    let violation = (is_final && resource.peak < min_peak).then(|| {
        let (units, name) = (format_count(resource.peak.into(), "unit", "units"), resource.format_name());
        let description = format!("{name} never has more than {units} taken at once, but min_peak is {min_peak}");
        Evidence { ranks: Vec::new(), events: Vec::new(), description }
    });
    Outcome { violation, ..Outcome::default() }
}
