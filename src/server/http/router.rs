//! Authorizes requests by their secret path prefix, and routes them to the page or the API.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use subtle::ConstantTimeEq;

use super::{Request, Response, Status};

/// The endpoints under `/SECRET/api/`.
pub trait Api: Send + Sync {
    /// Handles `request`, whose path relative to `api/` is `endpoint`. Called concurrently by the connection threads.
    fn handle_request(&self, endpoint: &str, request: &Request) -> Result<Response, Response>;
}

pub struct Router {
    /// A slash followed by 128 random bits in hexadecimal.
    secret_prefix: String,
    page: String,
    api: Arc<dyn Api>,
}

impl Router {
    pub fn new(page: String, api: Arc<dyn Api>) -> Self {
        Self { secret_prefix: format!("/{:032x}", rand::random::<u128>()), page, api }
    }

    pub fn get_index_path(&self) -> String {
        format!("{}/", self.secret_prefix)
    }

    /// Fails with status 403 unless `path` starts with the secret. The comparison takes constant time.
    pub fn authorize_path(&self, path: &str) -> Result<(), Response> {
        let path_prefix = path.as_bytes().get(..self.secret_prefix.len()).unwrap_or_default();
        if path_prefix.ct_eq(self.secret_prefix.as_bytes()).into() {
            Ok(())
        } else {
            Err(Response::from_text(Status::Forbidden, "Open the complete URL that gildia printed.\n"))
        }
    }

    /// Returns the response to an authorized request. A panic in the handler becomes status 500.
    pub fn route_request(&self, request: &Request) -> Response {
        match panic::catch_unwind(AssertUnwindSafe(|| self.dispatch_request(request))) {
            Ok(Ok(response) | Err(response)) => response,
            Err(payload) => {
                let formatted_message = payload.downcast_ref::<String>().map(String::as_str);
                let panic_message = formatted_message.or(payload.downcast_ref().copied()).unwrap_or("no message");
                let message = format!("a bug in the protocol or in gildia caused a panic: {panic_message}");
                Response::from_text(Status::InternalServerError, message)
            }
        }
    }

    fn dispatch_request(&self, request: &Request) -> Result<Response, Response> {
        let relative_path = &request.path[self.secret_prefix.len()..];
        if let Some(endpoint) = relative_path.strip_prefix("/api/") {
            return self.api.handle_request(endpoint, request);
        }
        let response = match relative_path {
            "/" => Response::from_html(self.page.as_str()),
            // The page's relative URLs resolve correctly only with the trailing slash.
            "" => Response::new(Status::TemporaryRedirect).with_header("Location", self.get_index_path()),
            _ => return Err(Response::new(Status::NotFound)),
        };
        request.require_get()?;
        Ok(response)
    }
}
