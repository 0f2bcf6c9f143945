//! Metadata and state introspection of `relay`, for the tools. The algorithm does not depend on this module.

use super::{INITIAL_COORDINATOR, Relay, coordinator::get_pairs_per_epoch, state::State::*};
use crate::guild::{Assign, Rank};
use crate::protocol::{Description, Item, Knowledge, Meaning, Reductions, Situation};

pub const RELAY: Description = Description {
    about: "A rotating coordinator: about 9 messages per robbery",
    states: &[
        ("all", &["Partnership_insert", "Partnership_wait_for_keeper"]),
        ("clerk", &["Docs_wait_for_place", "Docs_critical_section", "House_wait_for_partner"]),
        ("burglar", &["House_wait_for_keeper", "House_critical_section"]),
        ("at last", &["Retired"]),
    ],
    policies: &[Assign::Free],
    asks_everybody: false,
    remembers_houses: false,
    // The protocol uses no timestamps, so `stamp_order` only omits the Lamport clocks. Symmetry reduction is unsound,
    // because the coordinator role rotates in rank order.
    reductions: |_| Reductions { stamp_order: true, ..Reductions::NONE },
    ..Description::named("relay")
};

pub const SITUATIONS: &[Situation<Relay>] = &[
    Situation {
        name: "a pair that waits for a house",
        is_possible: |charter| charter.get_cutoff_ticket() / 2 > charter.sizes.houses.into(),
        is_seen: |thief, _| {
            thief.coordinator.as_ref().is_some_and(|coordinator| !coordinator.waiting_burglars.is_empty())
        },
    },
    Situation {
        name: "a change of keeper",
        is_possible: |charter| charter.get_cutoff_ticket() / 2 > get_pairs_per_epoch(&charter.sizes),
        is_seen: |thief, _| thief.coordinator.is_some() && thief.own_rank != INITIAL_COORDINATOR,
    },
    Situation {
        name: "a place that comes before the partner",
        is_possible: |charter| {
            charter.sizes.thieves / 2 > charter.sizes.places()
                && charter.get_cutoff_ticket() / 2 > charter.sizes.places().into()
        },
        is_seen: |thief, _| thief.is_admitted_early,
    },
];

impl Relay {
    pub(super) fn collect_knowledge(&self, knowledge: &mut Knowledge) {
        let local_coordinator = self.coordinator.as_deref();
        let clerks = local_coordinator.into_iter().flat_map(|coordinator| coordinator.waiting_clerks.iter().copied());
        let burglars =
            local_coordinator.into_iter().flat_map(|coordinator| coordinator.waiting_burglars.iter().copied());
        let role_item =
            local_coordinator.map(|coordinator| Item::Numbered("the duty, at ticket", coordinator.state.next_ticket));
        knowledge.add(Meaning::Holds, "holds", role_item);
        knowledge.add(Meaning::Awaits, "waits for", self.get_awaited_thief().map(Item::Thief));
        knowledge.add(
            Meaning::Defers,
            "to be paired",
            local_coordinator.and_then(|coordinator| coordinator.state.unpaired_thief).map(Item::Thief),
        );
        knowledge.add(Meaning::Defers, "at its door", clerks.map(Item::Thief));
        knowledge.add(Meaning::Defers, "without a house", burglars.map(Item::Thief));
        knowledge.add(
            Meaning::Plain,
            "free places",
            local_coordinator.map(|coordinator| Item::Number(coordinator.state.free_slot_count.into())),
        );
        knowledge.add(
            Meaning::Plain,
            "free houses",
            local_coordinator.map(|coordinator| Item::Number(coordinator.count_free_houses().into())),
        );
        knowledge.add(
            Meaning::Points,
            "last keeper",
            local_coordinator.is_none().then_some(Item::Thief(self.last_coordinator)),
        );
    }

    pub(super) fn describe_wait(&self) -> String {
        let coordinator_text = format!("the keeper, last known as {}", self.last_coordinator);
        match self.state {
            Partnership_wait_for_keeper => format!("a partner from {coordinator_text}"),
            Docs_wait_for_place { .. } => format!("a place in the office from {coordinator_text}"),
            House_wait_for_keeper { clerk } => {
                format!("the paperwork of {clerk}, and then a house from {coordinator_text}")
            }
            House_wait_for_partner { burglar } => format!("\"robbery done\" from {burglar}"),
            Retired => format!("\"farewell\" from {}", self.last_coordinator),
            _ => "the end of its own task".into(),
        }
    }

    fn get_awaited_thief(&self) -> Option<Rank> {
        match self.state {
            House_wait_for_partner { burglar } => Some(burglar),
            Partnership_wait_for_keeper | Docs_wait_for_place { .. } | House_wait_for_keeper { .. } => {
                Some(self.last_coordinator)
                    .filter(|&coordinator| coordinator != self.own_rank && self.coordinator.is_none())
            }
            _ => None,
        }
    }
}
