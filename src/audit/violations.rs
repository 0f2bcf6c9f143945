//! Collects the violations that an audit finds.

use std::collections::BTreeMap;

use crate::guild::{EventId, Fact, Rank, Rule, Violation};
use crate::trace::{Causality, Record, RecordKind, Trace};

/// The first violation of each rule. Later violations are usually consequences of the first.
#[derive(Default)]
pub struct ViolationSet(BTreeMap<Rule, Violation>);

impl ViolationSet {
    /// Records a violation of `rule` that cites `events`, unless the set already contains one for `rule`.
    pub fn add(
        &mut self,
        rule: Rule,
        events: impl IntoIterator<Item = EventId>,
        describe_violation: impl FnOnce() -> String,
    ) {
        if !self.contains_rule(rule) {
            self.insert(create_violation(rule, events, describe_violation()));
        }
    }

    pub fn insert(&mut self, violation: Violation) {
        self.0.entry(violation.rule).or_insert(violation);
    }

    pub fn contains_rule(&self, rule: Rule) -> bool {
        self.0.contains_key(&rule)
    }

    pub fn into_vec(self) -> Vec<Violation> {
        self.0.into_values().collect()
    }
}

/// Creates a violation of `rule` by the ranks of `events`.
pub fn create_violation(rule: Rule, events: impl IntoIterator<Item = EventId>, description: String) -> Violation {
    let events: Vec<EventId> = events.into_iter().collect();
    let violation = Violation::new(rule, events.iter().map(|event| event.rank), description);
    Violation { events, ..violation }
}

/// Adds the violations that the driver recorded in `trace`. The driver observes the global state, so it can distinguish
/// a deadlock from a delay, and detect a pairing violation before the thieves finish.
pub fn add_recorded_violations(trace: &Trace, causality: &Causality, violations: &mut Vec<Violation>) {
    for recorded_violation in &trace.violations {
        if violations.iter().all(|existing_violation| existing_violation.rule != recorded_violation.rule) {
            let find_event = |&rank| find_cited_event(trace, causality, recorded_violation.rule, rank);
            let events = recorded_violation.thieves.iter().filter_map(find_event).collect();
            violations.push(Violation { events, ..recorded_violation.clone() });
        }
    }
    violations.sort_by_key(|violation| violation.rule);
}

/// Finds the last fact of `rank` that `rule` concerns, or else its last event.
fn find_cited_event(trace: &Trace, causality: &Causality, rule: Rule, rank: Rank) -> Option<EventId> {
    let is_relevant = |record: &Record| {
        matches!(
            (rule, record.kind),
            (Rule::Pairing, RecordKind::Fact(Fact::Paired { .. }))
                | (Rule::Office, RecordKind::Fact(Fact::OfficeEnter))
                | (Rule::Paperwork | Rule::House, RecordKind::Fact(Fact::HouseEnter { .. }))
                | (Rule::Quarantine, RecordKind::Fact(Fact::HouseEnter { .. } | Fact::HouseLeave { .. }))
        )
    };
    let records = causality.get_records(trace, rank);
    // A `cut` only marks the end of the run, which may be long after the rank got stuck.
    let find_last_action = || records.iter().rposition(|record| record.kind != RecordKind::Cut);
    let index = records.iter().rposition(is_relevant).or_else(find_last_action)?;
    Some(EventId { rank, index: index as u32 })
}
