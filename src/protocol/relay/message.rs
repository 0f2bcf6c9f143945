//! The messages of the `relay` protocol.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::{IntoDiscriminant, VariantNames};

use super::coordinator::CoordinatorState;
use crate::guild::{self, Details, House, Rank};

/// A message of `relay`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
pub enum Message {
    /// To the coordinator: `thief` requests a partner. `stop` requests early termination.
    Join { thief: Rank, stop: bool },
    /// Clerk to coordinator: releases the pair's office slot, and requests a house for `burglar`.
    PapersDone { burglar: Rank },
    /// To the coordinator: releases `house` after its quarantine.
    FreeHouse { house: House },

    /// Coordinator to burglar: assigns `clerk` as the partner. `has_slot` also grants an office slot.
    Paired { clerk: Rank, has_slot: bool },
    /// Burglar to clerk: establishes the pair, and forwards `has_slot` and the rank of the `coordinator`.
    Agreed { coordinator: Rank, has_slot: bool },
    /// Coordinator to clerk: grants an office slot.
    Admit,
    /// Coordinator to burglar: grants exclusive access to `house`.
    Rob { house: House },
    /// Burglar to clerk: the robbery is complete. `coordinator` is the rank that granted the house.
    RobberyDone { coordinator: Rank },

    /// State transfer: makes the receiver the coordinator of the next epoch.
    Duty(CoordinatorState),
    /// State transfer: the pending request of `clerk` for an office slot.
    Knock { clerk: Rank },
    /// State transfer: the pending request of `burglar` for a house.
    HouseAsk { burglar: Rank },
    /// State transfer: the houses from `first_house` to D−1 have never been allocated.
    UnusedHouses { first_house: House },

    /// Termination phase 1, broadcast by the last coordinator: all robberies are complete, and receivers must send no
    /// further `FreeHouse`.
    Retire,
    /// The reply to `Retire` from a thief that has `house_count` > 0 houses in quarantine.
    Kept { house_count: u32 },
    /// Termination phase 2, broadcast by the last coordinator once all houses are accounted for: no other message is in
    /// flight, and receivers may terminate.
    Farewell,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = Self::VARIANTS;
    const HAS_FULL_DISPLAY: bool = true;

    fn kind(&self) -> usize {
        self.discriminant() as usize
    }

    fn get_token_name(&self) -> Option<String> {
        matches!(self, Self::Duty(_)).then(|| "the duty".into())
    }

    fn details(&self) -> Details {
        match *self {
            Self::FreeHouse { house } | Self::Rob { house } => Details { house: Some(house), ..Details::NONE },
            _ => Details::NONE,
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Join { thief, stop: false } => write!(f, "JOIN({thief})"),
            Self::Join { thief, stop: true } => write!(f, "JOIN({thief}, stop)"),
            Self::PapersDone { burglar } => write!(f, "PAPERS DONE(for {burglar})"),
            Self::FreeHouse { house } => write!(f, "FREE({house})"),
            Self::Paired { clerk, has_slot: false } => write!(f, "PAIRED(with {clerk})"),
            Self::Paired { clerk, has_slot: true } => write!(f, "PAIRED(with {clerk}, and a place)"),
            Self::Agreed { has_slot: false, .. } => write!(f, "PARTNER(we are a pair)"),
            Self::Agreed { has_slot: true, .. } => write!(f, "PARTNER(we are a pair, with a place)"),
            Self::Admit => write!(f, "ADMIT"),
            Self::Rob { house } => write!(f, "ROB({house})"),
            Self::RobberyDone { .. } => write!(f, "PARTNER(robbery done)"),
            Self::Duty(state) => write!(f, "DUTY(ticket {})", state.next_ticket),
            Self::Knock { clerk } => write!(f, "KNOCK(for {clerk})"),
            Self::HouseAsk { burglar } => write!(f, "ASK(a house, for {burglar})"),
            Self::UnusedHouses { first_house } => write!(f, "FREE(from {first_house} on)"),
            Self::Retire => write!(f, "RETIRE"),
            Self::Kept { house_count } => write!(f, "KEPT({house_count})"),
            Self::Farewell => write!(f, "FAREWELL"),
        }
    }
}
