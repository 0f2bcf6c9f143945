//! Reports panics in gildia or in a custom protocol.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    collections::BTreeSet,
    panic,
    sync::Mutex,
};

use super::{output::print_stderr, program};

/// The checker and a sweep run a panicking turn many times, so each source location is reported once.
static REPORTED_LOCATIONS: Mutex<BTreeSet<Option<String>>> = Mutex::new(BTreeSet::new());

pub fn install_hook() {
    panic::set_hook(Box::new(|panic_info| {
        let location = panic_info.location().map(ToString::to_string);
        if REPORTED_LOCATIONS.lock().is_ok_and(|mut locations| !locations.insert(location)) {
            return;
        }
        let backtrace = Backtrace::capture();
        let details = match backtrace.status() {
            BacktraceStatus::Captured => format!("stack backtrace:\n{backtrace}"),
            _ => "Set RUST_BACKTRACE=1 for a backtrace.".into(),
        };
        print_stderr(format_args!("error: a bug in {}: {panic_info}\n{details}", program::get_name()));
    }));
}
