//! Gives each rule its result over all runs.

use indexmap::IndexMap;

use super::totals::{RuleResult, Totals};
use crate::audit::list_rule_names;
use crate::guild::{Rule, SharedResource};
use crate::rules_file::Rules;

/// Lists the rules that a judged program must keep: those of the rules file, and then `stuck` and `crashed`.
pub fn list_judged_rules(rules: &Rules) -> Vec<String> {
    [list_rule_names(&rules.constraints), vec![Rule::Stuck.to_string(), Rule::Crashed.to_string()]].concat()
}

/// Whether `resource` has been entered, but never by as many as its `min_peak` requires.
pub fn is_below_min_peak(resource: &SharedResource, totals: &Totals) -> bool {
    let min_peak = resource.requirements.min_peak.unwrap_or(0);
    totals.resources.get(&resource.name).is_some_and(|usage| usage.entries > 0 && usage.bounded_peak < min_peak)
}

/// `early_stop_reason` is why some seeds were not tried.
pub fn list_rule_results(
    rules: &Rules,
    totals: &Totals,
    early_stop_reason: Option<&str>,
) -> IndexMap<String, RuleResult> {
    let unmatched_rules = rules.describe_unmatched_rules(&totals.match_counts, |_| true);
    let find_peak_doubt = |name: &str| {
        let resource =
            rules.constraints.resources.iter().find(|resource| name == format!("{}.min_peak", resource.name))?;
        is_below_min_peak(resource, totals).then_some("the peak is not reached, but another fault may be the cause")
    };
    let find_doubt = |name: &str| {
        let doubt = totals.doubts.first().map(String::as_str).or(early_stop_reason);
        if [Rule::Stuck, Rule::Crashed].iter().any(|rule| rule.to_string() == name) {
            return doubt;
        }
        let untested_reason = totals.untested_reasons.get(name).and_then(Option::as_deref);
        let is_uncertain = totals.uncertain_rules.contains(name);
        let line_doubt = is_uncertain.then_some("it depends on how the lines are read: see as_printed and reenter");
        doubt
            .or(unmatched_rules.first().map(String::as_str))
            .or(untested_reason)
            .or(totals.unmet_reasons.get(name).map(String::as_str))
            .or(line_doubt)
            .or(find_peak_doubt(name))
    };
    // A request in the fixed format adds a rule that the file does not have.
    let names = list_judged_rules(rules).into_iter().chain(totals.untested_reasons.keys().cloned());
    let create_result = |name: &str| match totals.failures.get(name) {
        Some(failure) => failure.clone(),
        None => find_doubt(name).map_or(RuleResult::PASS, RuleResult::create_inconclusive),
    };
    names.map(|name| (name.clone(), create_result(&name))).collect()
}
