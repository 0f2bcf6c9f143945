//! Coverage of edge cases, which detects a vacuous pass.

use super::graph::Graph;
use crate::guild::{Assign, Charter};
use crate::protocol::Thief;

/// The coverage of one edge case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SituationCoverage {
    /// The name of the case.
    pub name: &'static str,
    /// Whether the guild's sizes permit the case. A correct protocol may still never reach it.
    pub is_possible: bool,
    /// Whether any explored state matches the case.
    pub is_covered: bool,
}

/// Returns the coverage of the protocol-independent cases, followed by that of `T::SITUATIONS`.
pub fn compute_situation_coverage<T: Thief>(graph: &Graph<'_, T>, charter: &Charter) -> Vec<SituationCoverage> {
    let pair_count = charter.get_cutoff_ticket() / 2;
    let iter_monitors = || graph.monitors.iter().map(|untimed_monitor| untimed_monitor.monitor());
    let mut situations = vec![SituationCoverage {
        name: "two pairs in the office",
        is_possible: charter.sizes.thieves >= 4 && charter.sizes.places() >= 2 && pair_count >= 2,
        is_covered: iter_monitors().any(|monitor| monitor.office_pair_count() >= 2),
    }];
    // Under `Assign::Free` no pair waits for a specific house.
    if charter.assign != Assign::Free {
        situations.push(SituationCoverage {
            name: "a contested house",
            is_possible: pair_count > if charter.assign == Assign::Rotate { charter.sizes.houses.into() } else { 1 },
            is_covered: iter_monitors().any(|monitor| monitor.has_contested_house()),
        });
    }
    situations.extend(T::SITUATIONS.iter().map(|situation| SituationCoverage {
        name: situation.name,
        is_possible: (situation.is_possible)(charter),
        is_covered: graph.node_states.iter().any(|node_state| (situation.is_seen)(node_state.node.thief(), charter)),
    }));
    situations
}
