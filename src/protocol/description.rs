//! Protocol metadata. Every default is sound for any protocol.

use super::lock::{Lock, RicartAgrawala};
use crate::guild::{Assign, Charter, FailureScope, Fault, Scenario, ScenarioError};

/// A protocol's metadata, for the drivers and the command line. Start from [`Description::named`].
#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// The protocol's name, as the value of `--protocol`.
    pub name: &'static str,
    /// A one-line summary for `--help`.
    pub about: &'static str,
    /// For `classic`, its house lock.
    pub house_lock: Option<LockDescription>,
    /// The page's state diagram: each role with its ordered states. If empty, the page lists the states in the trace.
    pub states: &'static [(&'static str, &'static [&'static str])],
    /// The states in which a thief branches on its local knowledge. A counterexample prints that knowledge.
    pub deciding_states: &'static [&'static str],
    /// The exact message count of a run, if known.
    pub messages: Option<Formula>,
    /// Whether every thief may have a message in flight to every other, so that simulation needs O(Z²) memory.
    pub asks_everybody: bool,
    /// Whether a thief may keep state for each house that it has accessed.
    pub remembers_houses: bool,
    /// The supported house assignment policies. The first is the default.
    pub policies: &'static [Assign],
    /// The supported fault injections.
    pub faults: &'static [Fault],
    /// Returns the reductions for the given fault, or for none. Callers use [`Description::get_sound_reductions`].
    pub reductions: fn(Option<Fault>) -> Reductions,
    /// Whether the soundness arguments for `reductions` cover the given charter.
    pub is_reducible: fn(&Charter) -> bool,
}

impl Description {
    /// Creates a description with `name` and conservative defaults.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            about: "",
            house_lock: None,
            states: &[],
            deciding_states: &[],
            messages: None,
            asks_everybody: true,
            remembers_houses: true,
            policies: &[Assign::Rotate, Assign::Random],
            faults: &[],
            reductions: |_| Reductions::NONE,
            is_reducible: |_| true,
        }
    }

    /// Fails if `scenario` is invalid, or has a policy or a fault that this protocol does not support.
    pub fn validate(&self, scenario: &Scenario) -> Result<(), ScenarioError> {
        scenario.validate()?;
        let Charter { assign, fault, .. } = scenario.charter;
        if !self.policies.contains(&assign) {
            let default_policy = self.policies[0];
            return Err(ScenarioError::UnsupportedPolicy { protocol: self.name, assign, default_policy });
        }
        match fault {
            Some(fault) if !self.faults.contains(&fault) => Err(match self.house_lock {
                Some(lock) => ScenarioError::UnsupportedLockFault { house_lock: lock.name, fault },
                None => ScenarioError::UnsupportedFault { protocol: self.name, fault },
            }),
            _ => Ok(()),
        }
    }

    /// Returns the reductions that are sound for `charter`: none unless `is_reducible` accepts it.
    pub fn get_sound_reductions(&self, charter: &Charter) -> Reductions {
        let reductions = if (self.is_reducible)(charter) { (self.reductions)(charter.fault) } else { Reductions::NONE };
        // The checker delivers a message eagerly only if no failure can affect it.
        let affects_all = charter.failures.is_enabled() && charter.failures.scope == FailureScope::All;
        Reductions { eager_delivery: reductions.eager_delivery && !affects_all, ..reductions }
    }

    /// Returns the value of [`Scenario::house_lock`] that selects this protocol.
    pub fn get_house_lock_setting(&self) -> Option<&'static str> {
        self.house_lock.map(|lock| lock.name).filter(|&name| name != RicartAgrawala::NAME)
    }

    /// Sets the protocol and the house lock of `scenario`.
    pub fn apply_to_scenario(&self, scenario: &mut Scenario) {
        scenario.protocol = self.name.into();
        scenario.house_lock = self.get_house_lock_setting().map(String::from);
    }
}

/// The metadata of a house lock.
#[derive(Clone, Copy, Debug)]
pub struct LockDescription {
    /// [`Lock::NAME`].
    pub name: &'static str,
    /// [`Lock::ABOUT`].
    pub about: &'static str,
}

/// The total message count of a run.
#[derive(Clone, Copy, Debug)]
pub struct Formula {
    /// The formula as text, in terms of Z and N.
    pub text: &'static str,
    /// Evaluates the formula for Z thieves and N robberies.
    pub count: fn(u64, u64) -> u64,
}

/// The model checker's state-space reductions. docs/check.md states the assumptions of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reductions {
    /// Clock abstraction: requests are stamped 1, 2, 3… in creation order, and Lamport clocks are omitted. It is
    /// implicit for a protocol without requests. For any other, `symmetry` and `eager_delivery` require it.
    pub stamp_order: bool,
    /// Symmetry reduction: initial rests end in rank order. Every thief must start with a rest, and ranks must be
    /// interchangeable.
    pub symmetry: bool,
    /// Partial-order reduction: a message that [commutes](super::Thief::commutes) is delivered immediately.
    pub eager_delivery: bool,
}

impl Reductions {
    /// No reduction: the checker explores every schedule.
    pub const NONE: Self = Self { stamp_order: false, symmetry: false, eager_delivery: false };

    /// Lists the names of the enabled reductions.
    pub(crate) fn list_enabled_names(self) -> Vec<&'static str> {
        let named_flags =
            [(self.stamp_order, "stamp order"), (self.symmetry, "symmetry"), (self.eager_delivery, "eager delivery")];
        named_flags.into_iter().filter(|&(is_enabled, _)| is_enabled).map(|(_, name)| name).collect()
    }
}

/// A coverage goal: a corner case that a search should reach, so that a pass is not vacuous.
pub struct Situation<T> {
    /// The name in the coverage report.
    pub name: &'static str,
    /// Whether the situation is reachable in a correct guild with the given charter.
    pub is_possible: fn(&Charter) -> bool,
    /// Whether the given thief's state matches the situation.
    pub is_seen: fn(&T, &Charter) -> bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_reductions_are_empty_for_irreducible_charter() {
        const SYMMETRY: Reductions = Reductions { symmetry: true, ..Reductions::NONE };
        let description = Description {
            reductions: |_| SYMMETRY,
            is_reducible: |charter| charter.sizes.thieves <= 6,
            ..Description::named("test")
        };
        let mut charter = Scenario::default().charter;
        assert_eq!(description.get_sound_reductions(&charter), SYMMETRY);
        charter.sizes.thieves = 7;
        assert_eq!(description.get_sound_reductions(&charter), Reductions::NONE);
    }
}
