//! The failures that the network and the thieves may have in a simulated or checked run.

use serde::{Deserialize, Serialize};

use super::{Message, format_count};

/// The delivery order of each channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChannelOrder {
    /// Messages from one sender arrive in order
    #[default]
    Fifo,
    /// A message may overtake any other
    Unordered,
}

/// The messages that failures affect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailureScope {
    /// All messages; a thief may crash at any moment
    #[default]
    All,
    /// Only the house lock's messages; a thief may crash while one is in flight to it
    Lock,
}

/// The bounds on the failures of one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureModel {
    /// The order of the messages in `scope`.
    pub channels: ChannelOrder,
    /// The messages that may be reordered or lost.
    pub scope: FailureScope,
    /// The maximum number of lost messages.
    pub max_drops: u32,
    /// The maximum number of crashed thieves.
    pub max_crashes: u32,
}

/// The failures that a run has had so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FailureCounts {
    /// The number of lost messages.
    pub drops: u32,
    /// The number of crashed thieves.
    pub crashes: u32,
}

impl FailureModel {
    /// Reliable FIFO channels, and no crash.
    pub const NONE: Self =
        Self { channels: ChannelOrder::Fifo, scope: FailureScope::All, max_drops: 0, max_crashes: 0 };

    /// Whether any failure is possible.
    pub fn is_enabled(&self) -> bool {
        self.channels == ChannelOrder::Unordered || self.max_drops > 0 || self.max_crashes > 0
    }

    /// Whether a failure can affect `message`.
    pub(crate) fn affects(&self, message: &impl Message) -> bool {
        self.is_enabled() && (self.scope == FailureScope::All || message.is_house_lock_message())
    }

    /// Whether a run with these `counts` may be blocked by a failure, and not by a deadlock of its own.
    pub(crate) fn explains_blocking(&self, counts: FailureCounts) -> bool {
        self.channels == ChannelOrder::Unordered || counts != FailureCounts::default()
    }

    /// Describes the failures, if any is possible.
    pub(crate) fn describe(&self) -> Option<String> {
        let format_limit = |count: u32, singular, plural| {
            (count > 0).then(|| format!("up to {}", format_count(count.into(), singular, plural)))
        };
        let parts = [
            (self.channels == ChannelOrder::Unordered).then(|| "unordered channels".into()),
            format_limit(self.max_drops, "lost message", "lost messages"),
            format_limit(self.max_crashes, "crashed thief", "crashed thieves"),
        ];
        let scope = if self.scope == FailureScope::Lock { "the house lock only" } else { "the whole protocol" };
        self.is_enabled().then(|| format!("{}, in {scope}", Vec::from_iter(parts.into_iter().flatten()).join(", ")))
    }
}
