//! Failures other than rule violations: deadlocks, wrong robbery counts and panics.

use std::panic::{self, AssertUnwindSafe};

use super::Node;
use crate::guild::{Charter, FailureCounts, Rank, Rule, Violation, format_count, format_thief_list};
use crate::protocol::Thief;

/// Maximum number of blocked thieves that a deadlock report describes.
const MAX_REPORTED_WAITS: usize = 16;

/// Calls `run_protocol` and converts a panic into a violation. `rank` is the running thief, if known.
pub fn catch_panic<T>(rank: Option<Rank>, run_protocol: impl FnOnce() -> T) -> Result<T, Box<Violation>> {
    panic::catch_unwind(AssertUnwindSafe(run_protocol)).map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        let panic_source = rank.map_or("the protocol".into(), |rank| rank.to_string());
        Violation::new(Rule::Crashed, rank, format!("{panic_source} panics: {}", message.unwrap_or("no message")))
            .into()
    })
}

/// Reports that the unfinished `nodes` wait for ever, as a violation of `rule`, unless a failure explains that.
pub fn create_wait_violation<'a, T: Thief>(
    rule: Rule,
    description: String,
    nodes: impl Iterator<Item = &'a Node<T>> + Clone,
    charter: &Charter,
    failure_counts: FailureCounts,
) -> Violation {
    let blocked_nodes: Vec<_> = nodes.clone().filter(|node| !node.is_finished()).collect();
    let mut waits: Vec<String> =
        blocked_nodes.iter().take(MAX_REPORTED_WAITS).map(|node| node.describe_wait(charter)).collect();
    if blocked_nodes.len() > MAX_REPORTED_WAITS {
        waits.push(format!("and {} more thieves wait", blocked_nodes.len() - MAX_REPORTED_WAITS));
    }
    let blocked_ranks = blocked_nodes.iter().map(|node| node.rank());
    if !charter.failures.explains_blocking(failure_counts) {
        return Violation { waits, ..Violation::new(rule, blocked_ranks, description) };
    }
    let losses = format_count(failure_counts.drops.into(), "lost message", "lost messages");
    let crashes =
        format!("the crash of {}", format_thief_list(nodes.filter(|node| node.has_crashed()).map(Node::rank)));
    let cause = match failure_counts {
        FailureCounts { drops: 0, crashes: 0 } => "on unordered channels".into(),
        FailureCounts { crashes: 0, .. } => format!("after {losses}"),
        FailureCounts { drops: 0, .. } => format!("after {crashes}"),
        _ => format!("after {losses} and {crashes}"),
    };
    Violation { waits, ..Violation::new(Rule::Blocked, blocked_ranks, format!("{cause}, {description}")) }
}

/// Checks a terminal state for a deadlock or a wrong `robbery_count`. If `was_stopped`, a lower count is valid.
pub fn check_final_state<'a, T: Thief>(
    nodes: impl Iterator<Item = &'a Node<T>> + Clone,
    charter: &Charter,
    robbery_count: u64,
    was_stopped: bool,
    failure_counts: FailureCounts,
) -> Option<Violation> {
    if nodes.clone().any(|node| !node.is_finished()) {
        let description = "no message or timer is left, yet thieves wait".into();
        return Some(create_wait_violation(Rule::Deadlock, description, nodes, charter, failure_counts));
    }
    let expected_count = charter.robberies?;
    let is_count_wrong = robbery_count > expected_count
        || (robbery_count < expected_count && !was_stopped && failure_counts.crashes == 0);
    if is_count_wrong && charter.fault.is_none() {
        return Some(Violation::new(
            Rule::Bug,
            [],
            format!("the guild stopped after {robbery_count} robberies, not {expected_count}"),
        ));
    }
    None
}
