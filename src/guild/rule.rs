//! The properties that a run must satisfy, and their violations.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{EventId, Rank, escape_control_characters};

/// A property that a run can violate: one of the guild's five rules, a resource's constraints, liveness, or a protocol
/// invariant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Rule {
    /// Partners agree on each other, and a thief is in one pair at a time
    Pairing,
    /// A pair does its paperwork before each robbery
    Paperwork,
    /// At most ⌊P/2⌋ pairs are in the office at once
    Office,
    /// At most one pair is in a house at once
    House,
    /// A robbed house stays closed for the quarantine duration
    Quarantine,
    /// The resource with this index in `Constraints` is used within its constraints
    #[cfg_attr(feature = "cli", value(skip))]
    #[serde(skip)]
    Resource(u32),
    /// A requirement of a resource, or an agreement, with this index among a trace's rules
    #[cfg_attr(feature = "cli", value(skip))]
    #[serde(skip)]
    Property(u32),
    /// No thief is blocked in a state with no enabled transition
    Deadlock,
    /// No fair schedule, in which every message is delivered and every timer expires, cycles forever
    Livelock,
    /// No injected failure keeps a thief waiting for ever
    #[cfg_attr(feature = "cli", value(skip))]
    Blocked,
    /// The protocol's internal invariants hold
    #[cfg_attr(feature = "cli", value(skip))]
    Bug,
    /// A judged program does not hang
    #[cfg_attr(feature = "cli", value(skip))]
    Stuck,
    /// A judged program does not crash, and a protocol does not panic
    #[cfg_attr(feature = "cli", value(skip))]
    Crashed,
}

/// A violation of a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Violation {
    /// The violated rule.
    pub rule: Rule,
    /// The thieves involved, sorted by rank.
    pub thieves: Vec<Rank>,
    /// A one-sentence description of the violation.
    pub why: String,
    /// For a deadlock or a livelock, one sentence per blocked thief. For a hang or a crash, the diagnostic details.
    pub waits: Vec<String>,
    /// The witness events, if the violation was found in a trace.
    #[serde(skip)]
    pub events: Vec<EventId>,
    /// The rule's name, if `rule` is [`Rule::Resource`] or [`Rule::Property`].
    #[serde(skip)]
    pub name: Option<String>,
}

impl Violation {
    /// Creates a violation, with `thieves` sorted and deduplicated.
    pub fn new(rule: Rule, thieves: impl IntoIterator<Item = Rank>, description: String) -> Self {
        let mut thieves: Vec<Rank> = thieves.into_iter().collect();
        thieves.sort();
        thieves.dedup();
        Self { rule, thieves, why: description, waits: Vec::new(), events: Vec::new(), name: None }
    }

    /// Returns the name of the rule, such as `office`, `boat` or `boat.order`.
    pub(crate) fn get_rule_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.rule.to_string())
    }

    /// Formats a short title for the violation.
    pub(crate) fn format_title(&self) -> String {
        match self.rule {
            Rule::Deadlock | Rule::Livelock => self.rule.to_string(),
            Rule::Blocked => "the guild is blocked".into(),
            Rule::Bug => "a bug in the protocol".into(),
            Rule::Stuck => "the program is stuck".into(),
            Rule::Crashed => "the program crashed or misused MPI".into(),
            _ => format!("the {} rule is broken", escape_control_characters(&self.get_rule_name())),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.format_title(), self.why)?;
        self.waits.iter().try_for_each(|wait_description| write!(f, "\n  {wait_description}"))
    }
}
