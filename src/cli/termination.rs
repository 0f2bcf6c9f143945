//! Prompt termination on SIGINT and SIGTERM, with the trace flushed.

use std::io;

use crate::driver::Signals;
use crate::trace::{TraceFolder, TraceWriter};

/// Makes SIGINT and SIGTERM stop the driver. If the driver is blocked, as on a full pipe, a watchdog thread flushes the
/// trace, releases the directory lock and exits the process.
pub fn install_signal_handler(
    signals: &Signals,
    directory: Option<&TraceFolder>,
    trace_writer: Option<&TraceWriter>,
) -> io::Result<()> {
    let (release_lock, flush_trace) =
        (directory.map(TraceFolder::create_release_callback), trace_writer.map(TraceWriter::create_flush_callback));
    signals.spawn_termination_watchdog(move || {
        if let Some(flush_trace) = flush_trace {
            flush_trace();
        }
        if let Some(release_lock) = release_lock {
            release_lock();
        }
    })
}
