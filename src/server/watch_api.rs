//! The HTTP endpoint of `gildia watch`.

use std::sync::Mutex;

use super::{
    Watcher,
    http::{Api, Request, Response, Status},
    lock_ignoring_poison, parse_client_version,
};

/// Shares a [`Watcher`] between the polling loop and the connection threads.
pub struct WatchApi {
    watcher: Mutex<Watcher>,
}

impl WatchApi {
    pub fn new(watcher: Watcher) -> Self {
        Self { watcher: Mutex::new(watcher) }
    }

    /// Calls [`Watcher::poll_trace`] under the lock.
    pub fn poll_trace(&self) -> bool {
        lock_ignoring_poison(&self.watcher).poll_trace()
    }

    /// Returns the latest version and its frame, or status 204 if `client_version` is the latest version.
    fn serve_frame(&self, client_version: i64) -> Response {
        let mut watcher = lock_ignoring_poison(&self.watcher);
        watcher.poll_trace();
        match watcher.version() {
            version if version as i64 == client_version => Response::new(Status::NoContent),
            version => Response::from_json(&(version, watcher.build_frame())),
        }
    }
}

impl Api for WatchApi {
    fn handle_request(&self, endpoint: &str, request: &Request) -> Result<Response, Response> {
        Ok(self.serve_frame(parse_client_version(endpoint, request)?))
    }
}
