//! The drivers that execute a protocol (MPI, simulator and stepper), and the turn logic that they share.

pub(crate) mod failure;
#[cfg(feature = "mpi")]
#[doc(hidden)]
pub mod mpi;
mod node;
#[doc(hidden)]
pub mod rerun;
mod signals;
pub mod sim;
pub mod stepper;
pub(crate) mod summary;
pub(crate) mod workload;
mod world;

use std::io;

pub(crate) use node::Node;
pub use signals::Signals;
pub use world::Timer;
pub(crate) use world::{Envelope, Input, UNORDERED_LANE, World};

use crate::guild::{Event, Message, Observer, Violation};

/// An error that aborts a run and is not caused by the protocol.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// SIGINT or SIGTERM was received. Holds the signal number.
    #[error("terminated by signal {0}")]
    Signal(u8),
    /// Writing the trace or the log failed.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// Virtual time exceeded its maximum value.
    #[error("virtual time exceeds the limit of 290 years: use shorter times or fewer robberies")]
    VirtualTimeOverflow,
}

/// The event observers of a run, such as the log and the trace writer. Stores their first I/O error for the driver.
#[derive(Default)]
pub struct Observers<'a> {
    observers: Vec<Box<dyn Observer + 'a>>,
    first_error: Option<io::Error>,
}

impl<'a> Observers<'a> {
    /// Adds `observer` unless it is `None`.
    #[must_use]
    pub fn with(mut self, observer: Option<impl Observer + 'a>) -> Self {
        if let Some(observer) = observer {
            self.observers.push(Box::new(observer));
        }
        self
    }

    fn is_empty(&self) -> bool {
        self.observers.is_empty()
    }

    #[inline(always)]
    fn observe_event<M: Message>(&mut self, event: Event<'_, M>) {
        if !self.is_empty() {
            // The move lets the compiler construct the event only in this branch.
            let event = { event };
            self.notify_all(|observer| observer.observe(&event.erase_message_type()));
        }
    }

    pub(crate) fn record_violation(&mut self, violation: &Violation) {
        self.notify_all(|observer| observer.record_violation(violation));
    }

    /// Flushes every observer and returns the first I/O error.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.notify_all(|observer| observer.flush());
        self.take_error()
    }

    /// Calls `notify` on every observer, even after an error, so that a closed pipe does not truncate the trace.
    fn notify_all(&mut self, notify: impl Fn(&mut dyn Observer) -> io::Result<()>) {
        for observer in &mut self.observers {
            if let Err(error) = notify(observer.as_mut()) {
                self.first_error.get_or_insert(error);
            }
        }
    }

    fn take_error(&mut self) -> io::Result<()> {
        self.first_error.take().map_or(Ok(()), Err)
    }
}
