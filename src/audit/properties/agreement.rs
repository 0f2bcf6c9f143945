//! `[agreement.NAME]`: for each instance, all ranks decide, and on the same value.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::{Evidence, Outcome, RunHistory};
use crate::guild::{EventId, Label, Rank, escape_control_characters};
use crate::trace::RecordKind;

/// The decisions on one instance.
struct Election {
    first_decision: EventId,
    /// An index into the trace's names.
    value_index: u32,
    deciders: HashSet<Rank>,
}

pub(super) fn format_rule_name(agreement_name: &str) -> String {
    format!("{agreement_name}.agreement")
}

pub(super) fn check(run: &RunHistory<'_>, agreement_index: u32) -> Outcome {
    let (trace, header) = (run.trace, &run.trace.header);
    let (name, keys) = header.constraints.agreements.get_index(agreement_index as usize).expect("the index is valid");
    let create_violation = |events: Vec<EventId>, description| {
        let ranks = events.iter().map(|&event| trace.get_subject(event)).collect();
        Outcome { violation: Some(Evidence { ranks, events, description }), ..Outcome::default() }
    };

    let mut elections = IndexMap::<u32, Election>::new();
    for event in run.causality.iter_in_causal_order() {
        let RecordKind::Decide { agreement, instance, value } = trace.get_record(event).kind else { continue };
        if agreement != agreement_index {
            continue;
        }
        let create_election = || Election { first_decision: event, value_index: value, deciders: HashSet::default() };
        let election = elections.entry(instance).or_insert_with(create_election);
        if election.value_index != value {
            let description =
                format!("{}, but {}", trace.describe_event(election.first_decision), trace.describe_event(event));
            return create_violation(vec![election.first_decision, event], description);
        }
        if let Some(Label(expected)) = keys.value.as_ref().filter(|label| label.0 != trace.names[value as usize]) {
            let expected = escape_control_characters(expected);
            return create_violation(
                vec![event],
                format!("{}, but the value must be {expected}", trace.describe_event(event)),
            );
        }
        election.deciders.insert(trace.get_subject(event));
    }

    let is_listed = |&rank: &Rank| keys.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank));
    let list_undecided_ranks = |election: &Election| -> Vec<Rank> {
        header.iter_ranks().filter(is_listed).filter(|rank| !election.deciders.contains(rank)).collect()
    };
    let has_ended = |election: &&Election| list_undecided_ranks(election).is_empty();
    let obligation = elections.values().find(|election| !has_ended(election)).map(|election| {
        let (ranks, decision) = (list_undecided_ranks(election), trace.describe_event(election.first_decision));
        let description =
            format!("{decision}, but there is no decision by {}", header.format_ranks(ranks.iter().copied()));
        Evidence { ranks, events: vec![election.first_decision], description }
    });
    let obligation = obligation.or_else(|| {
        let description = format!("nobody decides on {}", escape_control_characters(name));
        let ranks = header.iter_ranks().filter(is_listed).collect();
        elections.is_empty().then_some(Evidence { ranks, events: Vec::new(), description })
    });
    let subject = if elections.is_empty() { "nobody decides" } else { "not all ranks decide" };
    let untested_reason = (!elections.values().any(|election| has_ended(&election)))
        .then(|| format!("{subject} on {}, so its rule was not put to the test", escape_control_characters(name)));
    Outcome { obligation, untested_reason, ..Outcome::default() }
}
