//! Metadata and state introspection of `classic`, for the tools. The algorithm does not depend on this module.

use itertools::Itertools;

use super::{ClassicWith, state::State::*};
use crate::guild::{Charter, Fault, Rank, format_thief_list};
use crate::protocol::{
    Description, Formula, Item, Knowledge, LockDescription, Meaning, Reductions, Situation, lock::Lock,
};

pub const fn describe_protocol<L: Lock>() -> Description {
    let house_lock = Some(LockDescription { name: L::NAME, about: L::ABOUT });
    if L::IS_ORIGINAL {
        return Description { house_lock, ..ORIGINAL };
    }
    Description {
        house_lock,
        messages: None,
        remembers_houses: true,
        faults: &[
            Fault::PerTagFifo,
            Fault::NoTieBreak,
            Fault::NoClockMerge,
            Fault::SkipQueueConfirms,
            Fault::EarlyReopen,
            Fault::LockBug,
        ],
        reductions: |fault| {
            let reductions = select_reductions(fault);
            Reductions { symmetry: reductions.symmetry && L::IS_SYMMETRIC, ..reductions }
        },
        is_reducible: |_| true,
        ..ORIGINAL
    }
}

const ORIGINAL: Description = Description {
    about: "A Lamport queue and Ricart–Agrawala: 7Z−4 messages per robbery",
    states: &[
        (
            "all",
            &[
                "Partnership_insert",
                "Partnership_wait_for_confirm",
                "Partnership_wait_for_top",
                "Partnership_critical_section",
            ],
        ),
        (
            "clerk",
            &[
                "Partnership_wait_for_partner",
                "Docs_wait_for_top",
                "Docs_critical_section",
                "Partnership_release",
                "House_start_waiting_for_partner",
                "House_wait_for_partner",
            ],
        ),
        (
            "burglar",
            &[
                "Partnership_notify_partner",
                "Docs_start_waiting_for_partner",
                "Docs_wait_for_partner",
                "House_request_entry",
                "House_wait_for_confirm",
                "House_critical_section",
                "House_notify_partner",
            ],
        ),
        ("at last", &["Retired"]),
    ],
    deciding_states: &["Partnership_critical_section"],
    messages: Some(Formula {
        text: "(7Z−4)N + 2Z(Z−1)",
        count: |thief_count, robbery_count| (7 * thief_count - 4) * robbery_count + 2 * thief_count * (thief_count - 1),
    }),
    remembers_houses: false,
    faults: <Fault as strum::VariantArray>::VARIANTS,
    reductions: select_reductions,
    // The stamp-order abstraction requires that a reopening sends at most two deferred CONFIRMs, one per other pair.
    is_reducible: |charter| charter.sizes.thieves <= 7 || charter.robberies.is_some_and(|count| count <= 4),
    ..Description::named("classic")
};

/// Returns the reductions that are sound under `fault`. Some faults break invariants that the soundness proofs assume.
fn select_reductions(fault: Option<Fault>) -> Reductions {
    let all_reductions = Reductions { stamp_order: true, symmetry: true, eager_delivery: true };
    match fault {
        Some(Fault::NoTieBreak | Fault::NoClockMerge) => Reductions::NONE,
        Some(Fault::PerTagFifo | Fault::SkipQueueConfirms) => Reductions { eager_delivery: false, ..all_reductions },
        Some(Fault::SkipHouseConfirms | Fault::EarlyReopen | Fault::LockBug) | None => all_reductions,
    }
}

impl<L: Lock> ClassicWith<L> {
    pub(super) const DUPLICATE_RANK_IN_QUEUE: Situation<Self> = Situation {
        name: "two entries of one rank in a queue",
        is_possible: |charter| charter.sizes.thieves >= 3 && charter.get_cutoff_ticket() >= 2,
        is_seen: |thief, _| !thief.queue.keys().map(|key| key.rank).all_unique(),
    };

    pub(super) fn collect_knowledge(&self, charter: &Charter, knowledge: &mut Knowledge) {
        let queue_items = self.queue.keys().map(|key| Item::Request(key.stamp, key.rank));
        knowledge.add(Meaning::Queue, "queue", queue_items);
        let houses = self.house_locks.list_reported_houses(charter);
        let statuses = houses.map(|house| (house, self.house_locks.get_status(house, charter))).collect_vec();

        // A faulty thief proceeds without its CONFIRMs.
        let awaits_confirms = matches!(self.state, Partnership_wait_for_confirm { .. });
        let mut confirmers = self.pending_confirms.list_pending_ranks().filter(|_| awaits_confirms).collect_vec();
        let mut blocking_ranks = self.list_blocking_ranks(charter);
        let awaited_ranks = statuses.iter().flat_map(|(_, status)| status.awaited_ranks.iter().copied());
        if L::IS_ORIGINAL { &mut confirmers } else { &mut blocking_ranks }.extend(awaited_ranks.unique());
        knowledge.add(Meaning::Awaits, "awaits CONFIRM of", confirmers.into_iter().map(Item::Thief));
        knowledge.add(Meaning::Awaits, "waits for", blocking_ranks.into_iter().map(Item::Thief));

        let deferred_items = statuses
            .iter()
            .flat_map(|(house, status)| status.deferred_ranks.iter().map(|&rank| Item::ThiefForHouse(rank, *house)));
        knowledge.add(Meaning::Defers, if L::IS_ORIGINAL { "defers CONFIRM to" } else { "defers" }, deferred_items);
        let token_houses = statuses.iter().filter(|(_, status)| status.has_token).map(|&(house, _)| house);
        let held_houses = self.house_locks.list_held_houses().merge(token_houses).dedup();
        knowledge.add(Meaning::Holds, "holds", held_houses.map(Item::House));
        if !L::IS_ORIGINAL {
            let targets =
                statuses.iter().filter_map(|(house, status)| Some(Item::ThiefForHouse(status.target?, *house)));
            knowledge.add(Meaning::Plain, "points to", targets);
            let awaited_house = if let House_wait_for_confirm { house, .. } = self.state { Some(house) } else { None };
            knowledge.add(Meaning::Awaits, "waits for the lock of", awaited_house.map(Item::House));
        }
    }

    pub(super) fn describe_wait(&self, charter: &Charter) -> String {
        let unconfirmed_text = format_thief_list(self.pending_confirms.list_pending_ranks());
        let awaited_ranks = self.list_blocking_ranks(charter);
        let awaited_text = format_thief_list(awaited_ranks.clone());
        match self.state {
            Partnership_wait_for_confirm { .. } => format!("a CONFIRM from {unconfirmed_text}"),
            House_wait_for_confirm { house, .. } => match self.house_locks.get_status(house, charter).awaited_ranks {
                ranks if ranks.is_empty() => format!("the lock of {house}"),
                ranks if L::IS_ORIGINAL => format!("a CONFIRM for {house} from {}", format_thief_list(ranks)),
                ranks => format!("the lock of {house}, and so for {}", format_thief_list(ranks)),
            },
            Partnership_wait_for_partner { .. } if awaited_ranks.is_empty() => {
                "\"we are a pair\" from whoever joins the queue next".into()
            }
            Partnership_wait_for_partner { .. } => {
                format!("\"we are a pair\" from {awaited_text}, who is behind it in its queue")
            }
            Partnership_wait_for_top { .. } | Docs_wait_for_top { .. } => {
                format!("a RELEASE of those in front: {awaited_text}")
            }
            Docs_wait_for_partner { .. } => format!("\"papers done\" from {awaited_text}"),
            House_wait_for_partner { .. } => format!("\"robbery done\" from {awaited_text}"),
            House_request_entry { house, .. } => format!("the end of its own quarantine of {house}"),
            Retired { .. } if self.has_sent_farewell => "the FAREWELL of the other thieves".into(),
            Retired { .. } => "the other thieves to retire".into(),
            _ => "the end of its own task".into(),
        }
    }

    /// Returns the ranks whose PARTNER or RELEASE message this thief is blocked on.
    fn list_blocking_ranks(&self, charter: &Charter) -> Vec<Rank> {
        let keys = self.queue.keys();
        let (thief_count, desk_count) = (charter.sizes.thieves as usize, 2 * charter.sizes.places() as usize);
        match self.state {
            // The message has been received, and the next transition consumes it.
            Partnership_wait_for_partner { .. } if self.pending_message.is_some() => Vec::new(),
            Partnership_wait_for_partner { entry } => {
                keys.skip_while(|&key| key <= entry.key).take(1).map(|key| key.rank).collect()
            }
            Partnership_wait_for_top { entry } if self.queue.get_position(entry.key) > thief_count => {
                keys.take(desk_count).map(|key| key.rank).collect()
            }
            Docs_wait_for_top { entry, .. } if self.queue.get_position(entry.key) > desk_count => {
                keys.take(desk_count).map(|key| key.rank).collect()
            }
            Docs_wait_for_partner { clerk } => vec![clerk],
            House_wait_for_partner { burglar } => vec![burglar],
            _ => Vec::new(),
        }
    }
}
