//! Fault injection. Each fault is one line of protocol code, marked `FAULT`.

use serde::{Deserialize, Serialize};

/// A fault that can be injected into a protocol, for teaching.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// Messages keep their order only within a tag
    PerTagFifo,
    /// Equal timestamps are not ordered by rank
    NoTieBreak,
    /// Receiving and answering leave the Lamport clock alone
    NoClockMerge,
    /// A thief reads its queue position without waiting for the answers
    SkipQueueConfirms,
    /// A burglar enters the house without waiting for the answers
    SkipHouseConfirms,
    /// A house reopens as soon as the robbery ends
    EarlyReopen,
    /// The house lock has its own planted bug
    LockBug,
}
