//! The messages of the `token` protocol.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::{IntoDiscriminant, VariantNames};

use crate::guild::{self, Details, House, Rank};

/// The token of the pairing lock. It carries a ticket counter, which each holder increments as in a ticket lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct PairingToken {
    /// The next ticket to issue.
    pub ticket: u64,
    /// The rank that took `ticket - 1`.
    pub previous_holder: Rank,
    /// The lowest ticket whose holder retires.
    pub cutoff_ticket: u64,
}

/// A message of `token`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
pub enum Message {
    /// The Naimi–Tréhel request of `requester` for the pairing lock.
    BenchAsk { requester: Rank },
    /// Transfers the token of the pairing lock.
    BenchToken(PairingToken),
    /// Burglar to clerk: establishes the pair.
    Paired,
    /// Clerk to the coordinator of `epoch`: requests an office slot (the semaphore's P operation).
    Knock { epoch: u64 },
    /// Coordinator to clerk: grants an office slot.
    Admit,
    /// Releases `slot_count` office slots to the coordinator of `epoch` (the semaphore's V operation).
    Places { epoch: u64, slot_count: u32 },
    /// Clerk to burglar: the paperwork is complete, and `house` is assigned to the pair.
    PapersDone { house: House },
    /// The Naimi–Tréhel request of `requester` for the lock of `house`.
    HouseAsk { house: House, requester: Rank },
    /// Transfers the token of the lock of `house`.
    HouseToken { house: House },
    /// Burglar to clerk: the robbery is complete.
    RobberyDone,
    /// Termination phase 1, from the last thief to retire to the coordinator of the last epoch.
    AllRetired,
    /// Termination phase 2, broadcast by the last coordinator once all office slots are released: no other message is
    /// in flight, and receivers may terminate.
    Farewell,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = Self::VARIANTS;
    const HAS_FULL_DISPLAY: bool = true;

    fn kind(&self) -> usize {
        self.discriminant() as usize
    }

    fn get_token_name(&self) -> Option<String> {
        match self {
            Self::BenchToken(_) => Some("bench".into()),
            Self::HouseToken { house } => Some(house.to_string()),
            _ => None,
        }
    }

    fn details(&self) -> Details {
        match *self {
            Self::PapersDone { house } | Self::HouseAsk { house, .. } | Self::HouseToken { house } => {
                Details { house: Some(house), ..Details::NONE }
            }
            _ => Details::NONE,
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BenchAsk { requester } => write!(f, "ASK(bench, for {requester})"),
            Self::BenchToken(token) => write!(f, "TOKEN(bench, ticket {})", token.ticket),
            Self::Paired => write!(f, "PARTNER(we are a pair)"),
            Self::Knock { epoch } => write!(f, "KNOCK(shift {epoch})"),
            Self::Admit => write!(f, "ADMIT"),
            Self::Places { epoch, slot_count } => write!(f, "PLACES({slot_count}, shift {epoch})"),
            Self::PapersDone { house } => write!(f, "PARTNER(papers done, {house})"),
            Self::HouseAsk { house, requester } => write!(f, "ASK({house}, for {requester})"),
            Self::HouseToken { house } => write!(f, "TOKEN({house})"),
            Self::RobberyDone => write!(f, "PARTNER(robbery done)"),
            Self::AllRetired => write!(f, "ALL RETIRED"),
            Self::Farewell => write!(f, "FAREWELL"),
        }
    }
}
