//! The errors of scenario validation.

use crate::guild::{Assign, Fault, Rank, Slowdown};

/// A field of [`Sizes`](crate::guild::Sizes). Displays as its JSON key and its script key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum SizeField {
    /// The number of thieves.
    #[strum(to_string = "thieves (Z)")]
    Thieves,
    /// The number of desks.
    #[strum(to_string = "desks (P)")]
    Desks,
    /// The number of houses.
    #[strum(to_string = "houses (D)")]
    Houses,
}

impl SizeField {
    /// Returns the reason for this field's minimum value.
    pub(crate) fn get_minimum_reason(self) -> &'static str {
        match self {
            Self::Thieves => "a pair needs two thieves",
            Self::Desks => "a pair needs two desks",
            Self::Houses => "a robbery needs a house",
        }
    }
}

/// A scenario is invalid, or its protocol does not support it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's comment describes its fields")]
pub enum ScenarioError {
    /// The `value` of `field` is below `min`.
    #[error("{field} is {value}, but {}: use {min} or more", .field.get_minimum_reason())]
    SizeTooSmall { field: SizeField, value: u32, min: u32 },
    /// The `value` of `field` is above `max`.
    #[error("{field} is {value}: use at most {max}")]
    SizeTooLarge { field: SizeField, value: u32, max: u32 },
    /// The rank of `slowdown` is above `max_rank`.
    #[error("slow contains {slowdown}, but the maximum rank is {max_rank}")]
    UnknownSlowdownRank { slowdown: Slowdown, max_rank: u32 },
    /// Several slowdowns have the same `rank`.
    #[error("slow contains several factors for {rank}")]
    DuplicateSlowdown { rank: Rank },
    /// `protocol` does not support the policy `assign`, but supports `default_policy`.
    #[error("the {protocol} protocol has no assign={assign}: its default policy is {default_policy}")]
    UnsupportedPolicy { protocol: &'static str, assign: Assign, default_policy: Assign },
    /// `protocol` does not implement `fault`.
    #[error("the {protocol} protocol has no fault={fault}: use protocol=classic")]
    UnsupportedFault { protocol: &'static str, fault: Fault },
    /// `house_lock` does not implement `fault`.
    #[error("the {house_lock} lock has no fault={fault}: use fault=lock-bug")]
    UnsupportedLockFault { house_lock: &'static str, fault: Fault },
}
