//! The signals that stop a run.

use std::{
    io,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use signal_hook::{consts, flag};

use super::RunError;

/// Flags set by signal handlers. The default value has no handlers registered.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    is_stop_requested: Arc<AtomicBool>,
    termination_signal: Arc<AtomicUsize>,
    exits_immediately: Arc<AtomicBool>,
}

impl Signals {
    /// Registers a SIGUSR1 handler that requests a graceful stop.
    pub(crate) fn register_stop_handler(&self) -> io::Result<()> {
        #[cfg(unix)]
        flag::register(consts::SIGUSR1, self.is_stop_requested.clone())?;
        Ok(())
    }

    /// Registers SIGINT and SIGTERM handlers that make the driver flush the trace and abort the run.
    pub(crate) fn register_termination_handlers(&self) -> io::Result<()> {
        for signal in [consts::SIGINT, consts::SIGTERM] {
            flag::register_usize(signal, self.termination_signal.clone(), signal as usize)?;
            flag::register_conditional_shutdown(signal, 128 + signal, self.exits_immediately.clone())?;
        }
        Ok(())
    }

    /// Runs `operation`, which may block (a pipe write, for example). During the call the SIGINT and SIGTERM handlers
    /// exit the process directly, so the caller must have no unsaved state.
    pub(crate) fn run_interruptible<T>(&self, operation: impl FnOnce() -> T) -> T {
        self.exits_immediately.store(true, SeqCst);
        if let Err(RunError::Signal(signal)) = self.check_termination() {
            signal_hook::low_level::exit(128 + i32::from(signal));
        }
        let result = operation();
        self.exits_immediately.store(false, SeqCst);
        result
    }

    /// Runs `operation`, during which Ctrl-C is meant for a child process that shares the terminal.
    pub(crate) fn run_without_interrupts<T>(&self, operation: impl FnOnce() -> T) -> io::Result<T> {
        let handler = flag::register(consts::SIGINT, Arc::default())?;
        let result = operation();
        signal_hook::low_level::unregister(handler);
        Ok(result)
    }

    /// Like [`Self::register_termination_handlers`], but also works while the driver is blocked in a write: after the
    /// signal, a watchdog thread calls `save_state` and exits with code 128 + the signal number.
    pub(crate) fn spawn_termination_watchdog(&self, save_state: impl FnOnce() + Send + 'static) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::{thread, time::Duration};

            /// Open MPI 5 sends SIGKILL 250 ms after SIGTERM, and MPICH as soon as one rank has exited.
            const SAVE_DELAY: Duration = Duration::from_millis(50);
            /// Grace period in which an unblocked driver exits normally and the other ranks save their state.
            const EXIT_DELAY: Duration = Duration::from_millis(300);

            let mut signals = signal_hook::iterator::Signals::new([consts::SIGINT, consts::SIGTERM])?;
            thread::Builder::new().spawn(move || {
                let Some(signal) = signals.forever().next() else { return };
                thread::sleep(SAVE_DELAY);
                save_state();
                thread::sleep(EXIT_DELAY);
                signal_hook::low_level::exit(128 + signal)
            })?;
        }
        self.register_termination_handlers()
    }

    /// Returns whether SIGUSR1 was received.
    pub(crate) fn is_stop_requested(&self) -> bool {
        self.is_stop_requested.load(Relaxed)
    }

    /// Returns an error if SIGINT or SIGTERM was received.
    pub(crate) fn check_termination(&self) -> Result<(), RunError> {
        match self.termination_signal.load(Relaxed) {
            0 => Ok(()),
            signal => Err(RunError::Signal(signal as u8)),
        }
    }
}
