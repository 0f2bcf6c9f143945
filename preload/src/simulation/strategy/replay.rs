//! Repeats recorded choices.

use std::collections::BTreeMap;

use super::{Decision, Strategy};
use crate::protocol::{Adversary, ChoiceKind, Nanos, ThreadId};
use crate::simulation::FunctionName;

/// The duration of each choice, by kind, thread, function hash and index.
pub struct ReplayTable(BTreeMap<(ChoiceKind, ThreadId, u64, u32), Nanos>);

impl ReplayTable {
    pub fn new(adversary: &Adversary) -> Self {
        let Adversary::Replay { choices } = adversary else { return Self(BTreeMap::new()) };
        let entries = choices.iter().map(|choice| {
            ((choice.kind, choice.thread, FunctionName::new(&choice.function).hash, choice.index), choice.duration)
        });
        Self(entries.collect())
    }
}

impl Strategy for ReplayTable {
    fn choose(&self, decision: &Decision) -> Option<Nanos> {
        self.0.get(&(decision.kind, decision.thread, decision.function_hash, decision.index)).copied()
    }
}
