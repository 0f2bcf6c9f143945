//! Builds and writes HTTP responses.

use std::io::{self, Write};

use serde::Serialize;

/// Sent with every response. They keep the secret URL out of caches and `Referer`, and disable sniffing and framing.
const SECURITY_HEADERS: [(&str, &str); 4] = [
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
];

/// An HTTP status code. The reason phrase is the variant's name in title case.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "title_case")]
pub enum Status {
    Ok = 200,
    NoContent = 204,
    TemporaryRedirect = 307,
    BadRequest = 400,
    Forbidden = 403,
    NotFound = 404,
    MethodNotAllowed = 405,
    Conflict = 409,
    LengthRequired = 411,
    ContentTooLarge = 413,
    UnsupportedMediaType = 415,
    UnprocessableContent = 422,
    HeadersTooLarge = 431,
    InternalServerError = 500,
}

pub struct Response {
    status: Status,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Response {
    /// Creates a response with an empty body.
    pub fn new(status: Status) -> Self {
        let headers = SECURITY_HEADERS.map(|(name, value)| (name, value.into()));
        Self { status, headers: headers.into(), body: Vec::new() }
    }

    pub fn from_text(status: Status, text: impl Into<String>) -> Self {
        Self::new(status).with_body("text/plain; charset=utf-8", text.into().into_bytes())
    }

    pub fn from_html(html: impl Into<Vec<u8>>) -> Self {
        Self::new(Status::Ok).with_body("text/html; charset=utf-8", html.into())
    }

    pub fn from_json(value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(json) => Self::new(Status::Ok).with_body("application/json", json),
            Err(error) => Self::from_text(Status::InternalServerError, format!("cannot serialize JSON: {error}")),
        }
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Writes the response. If `is_head`, it replies to a HEAD request, and the body is omitted.
    pub(super) fn write_to(&self, mut writer: impl Write, is_head: bool) -> io::Result<()> {
        let mut head = Vec::new();
        write!(head, "HTTP/1.1 {} {}\r\n", self.status as u16, self.status)?;
        for (name, value) in &self.headers {
            write!(head, "{name}: {value}\r\n")?;
        }
        // RFC 9110, 8.6 forbids `Content-Length` with status 204.
        if self.status != Status::NoContent {
            write!(head, "Content-Length: {}\r\n", self.body.len())?;
        }
        write!(head, "\r\n")?;
        writer.write_all(&head)?;
        if is_head { Ok(()) } else { writer.write_all(&self.body) }
    }

    fn with_body(self, content_type: &str, body: Vec<u8>) -> Self {
        Self { body, ..self }.with_header("Content-Type", content_type)
    }
}
