//! Checks the properties of each named resource and each agreement, and lists the rules that the run did not exercise.

use super::{
    CheckedCounts,
    peak::compute_peak,
    properties::{Evidence, Outcome, ResourceHistory, RunHistory},
};
use crate::guild::{ResourceId, Rule, Violation, escape_control_characters};

/// A rule that applies to a trace.
#[derive(Clone, Debug)]
pub struct AppliedRule {
    pub name: String,
    /// Why the trace does not exercise it.
    pub untested_reason: Option<String>,
    /// The oldest thing that it requires, and that has not happened.
    pub obligation: Option<Evidence>,
    /// Whether it can be violated in this trace only because an entry or a decision is absent.
    pub is_omission: bool,
}

/// Splits `run` by named resource. `violations` are those of exclusion.
pub fn list_resource_histories<'a>(run: RunHistory<'a>, violations: &[Violation]) -> Vec<ResourceHistory<'a>> {
    let ids = (0..run.trace.header.constraints.resources.len() as u32).map(ResourceId::from_named_index);
    let create_history =
        |id| ResourceHistory { run, id, visits: Vec::new(), requests: Vec::new(), peak: 0, is_exclusion_broken: false };
    let mut histories: Vec<_> = ids.map(create_history).collect();
    for visit in run.visits {
        if let Some(index) = visit.instance.resource.to_named_index() {
            histories[index as usize].visits.push(visit);
        }
    }
    for request in run.requests {
        if let Some(index) = request.resource.to_named_index() {
            histories[index as usize].requests.push(request);
        }
    }
    for history in &mut histories {
        history.is_exclusion_broken =
            violations.iter().any(|violation| violation.rule == history.id.get_exclusion_rule());
        let capacity = run.trace.get_resource(history.id).capacity;
        history.peak = compute_peak(run.trace, &history.visits, capacity);
    }
    histories
}

/// Lists all rules, and adds the violations of properties to `violations`. A resource that `is_reliable` rejects has
/// malformed events, so its properties prove nothing.
pub fn apply_rules(
    run: RunHistory<'_>,
    resources: &[ResourceHistory<'_>],
    checked_counts: CheckedCounts,
    is_reliable: impl Fn(ResourceId) -> bool,
    violations: &mut Vec<Violation>,
) -> Vec<AppliedRule> {
    let mut outcomes = Vec::new();
    let create_outcome =
        |untested_reason: &Option<String>| Outcome { untested_reason: untested_reason.clone(), ..Outcome::default() };
    let guild_reason = (checked_counts.house_visits == 0)
        .then(|| "nobody enters a house, so the rules were not put to the test".into());
    outcomes.extend(
        run.trace
            .header
            .constraints
            .list_guild_rule_names()
            .into_iter()
            .map(|name| (name, create_outcome(&guild_reason))),
    );
    for resource in resources {
        let name = &run.trace.get_resource(resource.id).name;
        let describe_disuse =
            || format!("nobody enters {}, so its rule was not put to the test", escape_control_characters(name));
        let reason = resource.visits.is_empty().then(describe_disuse);
        outcomes.push((name.clone(), create_outcome(&reason)));
        for (name, outcome) in resource.check_properties() {
            let outcome = if is_reliable(resource.id) { outcome } else { Outcome::default() };
            outcomes.push((name, Outcome { untested_reason: reason.clone().or(outcome.untested_reason), ..outcome }));
        }
    }
    outcomes.extend(run.check_agreements());

    let have_all_ended = run.is_complete && run.trace.histories.iter().all(|history| history.has_ended());
    let mut rules = Vec::new();
    for (name, Outcome { violation, is_omission, obligation, untested_reason }) in outcomes {
        let is_omission = is_omission || (violation.is_none() && obligation.is_some());
        let evidence = violation.or_else(|| obligation.clone().filter(|_| have_all_ended));
        let untested_reason = untested_reason.filter(|_| evidence.is_none());
        if let Some(Evidence { ranks, events, description }) = evidence {
            let violation = Violation::new(Rule::Property(rules.len() as u32), ranks, description);
            violations.push(Violation { events, name: Some(name.clone()), ..violation });
        }
        rules.push(AppliedRule { name, untested_reason, obligation, is_omission });
    }
    rules
}
