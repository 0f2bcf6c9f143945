//! The Thieves' Guild: distributed mutual exclusion that stops cleanly and audits each run.
//!
//! Z thieves form pairs, queue for an office with P desks and rob D houses, with no fixed coordinator. A
//! [`protocol`] is a pure state machine with no I/O, time or randomness. Each [`driver`] runs that same code: under
//! MPI, in a simulator, or one transition at a time for the model checker. The [`audit`] checks a [`trace`] without
//! depending on any protocol. docs/code.md lists all modules.
//!
//! To write a house lock of your own, implement [`lock::Lock`], as `examples/locks/` does. For a whole protocol,
//! implement [`protocol::Thief`], as `examples/central.rs` does.
//!
//! # Example
//!
//! Simulate ten robberies, record them, and audit the record.
//!
//! ```
//! use gildia::audit::{Audit, Verdict};
//! use gildia::driver::{Observers, Signals, sim};
//! use gildia::guild::Scenario;
//! use gildia::protocol::classic::Classic;
//! use gildia::trace::{Header, Trace, TraceFolder};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut scenario = Scenario::default();
//! scenario.charter.sizes.thieves = 4;
//! scenario.charter.robberies = Some(10);
//! scenario.times.robbery = "exp:700ms".parse()?;
//! scenario.validate()?;
//!
//! let directory = tempfile::tempdir()?;
//! let writer = TraceFolder::open(directory.path(), false)?.replace(&Header::repeatable(&scenario))?;
//! let outcome = sim::run::<Classic>(&scenario, Observers::default().with(Some(writer)), &Signals::default())?;
//! assert_eq!(outcome.failure, None);
//! assert_eq!(outcome.summary.messages, (7 * 4 - 4) * 10 + 2 * 4 * 3);
//!
//! let trace = Trace::read(directory.path())?;
//! assert_eq!(Audit::of(&trace)?.verdict(), Verdict::Pass);
//! # Ok(())
//! # }
//! ```

// Without a feature, the code that only that feature calls is unused.
#![cfg_attr(not(all(feature = "cli", feature = "mpi")), allow(dead_code, unused_imports))]

pub mod audit;
#[cfg(feature = "cli")]
pub mod cli;
pub mod driver;
pub mod guild;
pub mod protocol;
#[doc(inline)]
pub use protocol::lock;
pub mod summary;
pub mod trace;

// Exported only for the integration tests.
#[doc(hidden)]
pub mod catalog;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod monitor;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod view;

#[cfg(feature = "cli")]
mod judge;
mod memory;
#[cfg(feature = "cli")]
mod rules_file;
#[cfg(feature = "cli")]
mod sweep;
