//! The errors of the simulator's admission control.

use crate::guild::format_bytes;

/// A category of the simulator's memory use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum MemoryConsumer {
    /// The Z² channels of a broadcasting protocol.
    #[strum(to_string = "channels")]
    Channels,
    /// The thieves' fixed-size state.
    #[strum(to_string = "thieves")]
    Thieves,
    /// The timers and state of quarantined houses.
    #[strum(to_string = "quarantines")]
    Quarantines,
    /// The thieves' per-house lock state.
    #[strum(to_string = "house locks")]
    HouseLocks,
}

/// A valid scenario cannot be simulated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FeasibilityError {
    /// The robbery count is unlimited, and virtual time does not advance.
    #[error("time_limit is never reached when a pair's times and latency are all 0: set robberies")]
    UnreachableTimeLimit,
    /// The estimated memory use exceeds the available memory.
    #[error(
        "the simulation needs about {} of memory, mostly for {largest_consumer}, and {} is free",
        format_bytes(*.required_bytes),
        format_bytes(*.available_bytes)
    )]
    InsufficientMemory {
        /// The estimated peak memory use.
        required_bytes: u64,
        /// The memory limit that the caller passed.
        available_bytes: u64,
        /// The largest part of `required_bytes`.
        largest_consumer: MemoryConsumer,
    },
}
