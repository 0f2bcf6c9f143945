//! The options and the main loop that `watch` and `play` share.

use std::{io::Write, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::{
    exit::ExitStatus,
    output::{print_stderr, print_stdout},
};
use crate::driver::{RunError, Signals};
use crate::server::http::{Api, HttpServer};

#[derive(clap::Args)]
#[command(next_help_heading = "Page")]
pub struct ServeOptions {
    /// Open the page in the default browser
    #[arg(long)]
    open: bool,

    /// Listen on this port of 127.0.0.1 [default: any free port]
    #[arg(long)]
    port: Option<u16>,
}

/// A bound server that does not accept connections yet.
pub struct Server<'a> {
    options: &'a ServeOptions,
    http_server: HttpServer,
}

impl ServeOptions {
    pub fn bind_server(&self) -> Result<Server<'_>> {
        let port = self.port.unwrap_or(0);
        let http_server = HttpServer::bind(port).with_context(|| format!("cannot listen on port {port}"))?;
        Ok(Server { options: self, http_server })
    }
}

impl Server<'_> {
    /// Serves `page` and `api` until a signal arrives. Calls `poll` in a loop, and sleeps for the duration it returns.
    pub fn run(
        self,
        page: String,
        api: Arc<dyn Api>,
        signals: &Signals,
        mut poll: impl FnMut() -> Duration,
    ) -> Result<ExitStatus> {
        signals.register_termination_handlers()?;
        let url = self.http_server.spawn(page, api).context("cannot start the HTTP server")?;
        print_stdout(format!("{url}\n"))?;
        let _redirect_file = if self.options.open { Some(open_in_browser(&url)?) } else { None };

        loop {
            match signals.check_termination() {
                Err(RunError::Signal(signal_number)) => return Ok(ExitStatus::Signal(signal_number)),
                _ if signals.is_stop_requested() => return Ok(ExitStatus::Success),
                _ => thread::sleep(poll()),
            }
        }
    }
}

/// Passes the browser a private file that redirects to `url`, because process arguments are visible to all users.
fn open_in_browser(url: &str) -> Result<NamedTempFile> {
    let mut redirect_file = tempfile::Builder::new().prefix("gildia-").suffix(".html").tempfile()?;
    writeln!(redirect_file, "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={url}\">")?;
    if let Err(error) = open::that_detached(redirect_file.path()) {
        print_stderr(format_args!("warning: cannot start a browser ({error}): open the URL manually"));
    }
    Ok(redirect_file)
}
