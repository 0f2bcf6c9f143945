//! The data that the judge and the preloaded library exchange. Both crates compile this module.

// Each crate uses half of the functions and constants.
#![allow(dead_code, unused_imports)]

mod control;
mod encoding;
mod log;

pub use control::*;
pub use encoding::{Encode, decode_all, read_frame, read_value, write_frame, write_value};
pub use log::*;

/// A duration, or a time since the start of the run, on the virtual clock.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

/// Combines two values into a pseudorandom one, with the finalizer of SplitMix64.
pub const fn mix_hash(hash: u64, value: u64) -> u64 {
    let hash = (hash ^ (hash >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(value).wrapping_add(1);
    let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}
