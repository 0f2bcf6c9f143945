//! The back end of the live pages: the trace watcher of `watch`, the game of `play`, and their HTTP server.

mod background_audit;
mod check_request;
mod game;
#[cfg(feature = "cli")]
pub(crate) mod http;
mod move_panel;
#[cfg(feature = "cli")]
pub(crate) mod play_api;
#[cfg(feature = "cli")]
pub(crate) mod watch_api;
mod watcher;

pub use check_request::{CheckRequest, CheckResponse};
pub use game::{Command, Game};
pub use watcher::{Frame, Watcher, WatcherLimits};

/// Locks `mutex` even if it is poisoned, so that a panic in a protocol fails only one request.
#[cfg(feature = "cli")]
pub(crate) fn lock_ignoring_poison<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Parses the endpoint `frame/VERSION`, which asks for the current frame unless the client already has it.
#[cfg(feature = "cli")]
fn parse_client_version(endpoint: &str, request: &http::Request) -> Result<i64, http::Response> {
    use http::{Response, Status};
    let version_text = endpoint.strip_prefix("frame/").ok_or_else(|| Response::new(Status::NotFound))?;
    request.require_get()?;
    version_text.parse().map_err(|_| {
        Response::from_text(Status::BadRequest, format!("the version is {version_text:?}, but must be an integer"))
    })
}
