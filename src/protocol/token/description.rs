//! Metadata and state introspection of `token`, for the tools. The algorithm does not depend on this module.

use itertools::Itertools;

use super::{PathReversal, Token, get_initial_owner, semaphore, state::State::*};
use crate::guild::{House, Rank, Sizes};
use crate::protocol::{Description, Item, Knowledge, Meaning, Reductions, Situation};

/// The maximum number of house locks in a state snapshot, lowest index first. A thief may store millions.
const MAX_REPORTED_HOUSES: usize = 256;
/// A snapshot lists the tokens of so many houses even before their first use.
const MAX_UNUSED_HOUSES: u32 = 64;

pub const TOKEN: Description = Description {
    about: "Naimi–Tréhel locks: O(log Z) messages per robbery",
    states: &[
        ("all", &["Partnership_insert", "Partnership_wait_for_token"]),
        (
            "clerk",
            &["Partnership_wait_for_partner", "Docs_wait_for_place", "Docs_critical_section", "House_wait_for_partner"],
        ),
        (
            "burglar",
            &["Docs_wait_for_partner", "House_request_entry", "House_wait_for_token", "House_critical_section"],
        ),
        ("at last", &["Retired"]),
    ],
    asks_everybody: false,
    // The protocol uses no timestamps, so `stamp_order` only omits the Lamport clocks. Symmetry reduction is unsound,
    // because each token starts at a specific rank.
    reductions: |_| Reductions { stamp_order: true, ..Reductions::NONE },
    ..Description::named("token")
};

pub const COORDINATOR_CHANGE: Situation<Token> = Situation {
    name: "a change of doorkeeper",
    is_possible: |charter| charter.get_cutoff_ticket() / 2 >= semaphore::get_pairs_per_epoch(&charter.sizes).into(),
    is_seen: |thief, charter| thief.semaphore.epoch() >= charter.sizes.thieves.into(),
};

impl Token {
    pub(super) fn collect_knowledge(&self, sizes: &Sizes, knowledge: &mut Knowledge) {
        let list_locks = || self.house_locks.iter().take(MAX_REPORTED_HOUSES).map(|(&house, &lock)| (house, lock));
        let awaited_house = if let House_wait_for_token { house, .. } = self.state { Some(house) } else { None };
        let has_token = |&(house, lock): &(_, PathReversal)| {
            lock == PathReversal::Idle || (lock.is_claimed() && Some(house) != awaited_house)
        };
        let is_coordinator = self.semaphore.is_active();

        let pairing_token_item = self.pairing_token.map(|token| Item::Numbered("bench, at ticket", token.ticket));
        let semaphore_item = is_coordinator.then_some(Item::Numbered("door, in shift", self.semaphore.epoch()));
        let unused_houses = (0..sizes.houses.min(MAX_UNUSED_HOUSES)).map(House).filter(|&house| {
            get_initial_owner(house, sizes) == self.own_rank && !self.house_locks.contains_key(&house)
        });
        let house_items = list_locks().filter(has_token).map(|(house, _)| house).merge(unused_houses).map(Item::House);
        knowledge.add(Meaning::Holds, "holds", pairing_token_item.into_iter().chain(semaphore_item).chain(house_items));
        knowledge.add(Meaning::Awaits, "waits for", self.get_awaited_thief(sizes).map(Item::Thief));
        let awaited_bench = (self.state == Partnership_wait_for_token).then_some(Item::Word("bench"));
        knowledge.add(Meaning::Awaits, "waits for the token of", awaited_bench.or(awaited_house.map(Item::House)));

        let house_successors =
            list_locks().filter_map(|(house, lock)| Some(Item::ThiefForHouse(lock.get_successor()?, house)));
        let successors = self.pairing_lock.get_successor().map(Item::Thief).into_iter().chain(house_successors);
        knowledge.add(Meaning::Defers, "next in line", successors);
        knowledge.add(Meaning::Defers, "at its door", self.semaphore.waiting_clerks().map(Item::Thief));
        knowledge.add(
            Meaning::Plain,
            "free places",
            is_coordinator.then_some(Item::Number(self.semaphore.free_slot_count().into())),
        );

        knowledge.add(Meaning::Points, "bench toward", self.pairing_lock.get_parent().map(Item::Thief));
        let parent_pointers =
            list_locks().filter_map(|(house, lock)| Some(Item::ThiefForHouse(lock.get_parent()?, house)));
        knowledge.add(Meaning::Plain, "houses toward", parent_pointers);
    }

    pub(super) fn describe_wait(&self, sizes: &Sizes) -> String {
        match (self.state, self.get_awaited_thief(sizes)) {
            (Partnership_wait_for_token, _) => "the bench's token, from the thief that asked before it".into(),
            (Partnership_wait_for_partner { ticket }, _) => {
                format!("\"we are a pair\" from whoever draws ticket {}", ticket + 1)
            }
            (Docs_wait_for_place { .. }, Some(coordinator)) => format!("a place in the office from {coordinator}"),
            (Docs_wait_for_partner { clerk }, _) => format!("\"papers done\" from {clerk}"),
            (House_wait_for_partner { burglar }, _) => format!("\"robbery done\" from {burglar}"),
            (House_request_entry { house, .. }, _) => format!("the end of its own quarantine of {house}"),
            (House_wait_for_token { house, .. }, _) => {
                format!("the token of {house}, from the thief that asked before it")
            }
            (Retired, _) => "the other thieves to retire".into(),
            _ => "the end of its own task".into(),
        }
    }

    /// Returns the partner or coordinator that this thief is blocked on. The sender of an awaited token is unknown.
    fn get_awaited_thief(&self, sizes: &Sizes) -> Option<Rank> {
        match self.state {
            Docs_wait_for_place { ticket, .. } => {
                Some(semaphore::get_coordinator(semaphore::get_epoch(ticket, sizes), sizes))
            }
            Docs_wait_for_partner { clerk } => Some(clerk),
            House_wait_for_partner { burglar } => Some(burglar),
            _ => None,
        }
    }
}
