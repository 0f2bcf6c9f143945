//! Connects real threads to the simulation: it intercepts their calls, and lets exactly one of them run.

#[macro_use]
mod intercept;

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[macro_use]
pub mod architecture;

mod arguments;
mod call;
pub mod futex;
pub mod heap;
mod local;
pub mod modules;
pub mod output;
pub mod scheduling;
pub mod shared;
pub mod signal_handlers;
pub mod spin;
mod stack_trace;
pub mod state_hash;

pub use arguments::{Argument, Array, Input, Output, Text};
pub use call::{Call, Cancelled, Function, IntoOutcome, Outcome, Scope, dispatch};
pub use intercept::Handler;
pub use local::{
    Mode, force_mode, get_mode, get_stack_range, get_thread_index, run_as_simulator, set_mode, set_thread,
};
pub use shared::with_simulation;
pub use stack_trace::{prepare_stack_traces, record_stack};
