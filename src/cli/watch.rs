//! `gildia watch`: serves a live view of a trace that is being written.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};

use super::{audit::RulesOption, exit::ExitStatus, program, serve::ServeOptions};
use crate::driver::Signals;
use crate::server::{Watcher, WatcherLimits, watch_api::WatchApi};
use crate::view::render_served_page;

/// The interval between polls of the trace files. Each frame request also polls them.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The interval while a finished run has unread data. The sleep lets request handlers acquire the watcher's lock.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub struct Options {
    /// A directory of *.jsonl files, or one such file; it need not exist yet
    trace: PathBuf,
    #[command(flatten)]
    rules: RulesOption,
    #[command(flatten)]
    serve: ServeOptions,
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    let path = &options.trace;
    ensure!(
        path.is_dir() || path.is_file() || !path.try_exists()?,
        "{} is neither a directory nor a regular file: write the trace to a directory or a regular file",
        path.display()
    );
    let watcher =
        Watcher::new(path, options.rules.read_constraints()?, program::list_protocols(), WatcherLimits::default());
    // Build frames on one thread, so that the watched run keeps the other cores.
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;

    let api = Arc::new(WatchApi::new(watcher));
    let poll_trace = || if api.poll_trace() { MIN_POLL_INTERVAL } else { POLL_INTERVAL };
    options.serve.bind_server()?.run(render_served_page("watch"), api.clone(), signals, poll_trace)
}
