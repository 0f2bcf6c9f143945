//! Reads and validates HTTP requests, with limits on the sizes of the head and the body.

use std::io::{self, BufRead, ErrorKind, Read};

use serde::de::DeserializeOwned;

use super::{Response, Status};

/// Browsers send every cookie of 127.0.0.1 regardless of the port, so a head can be large.
pub const MAX_HEAD_BYTES: usize = 256 << 10;
pub const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_HEADER_COUNT: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Post,
    Other,
}

pub struct Request {
    pub(super) method: Method,
    /// The request target without its query string.
    pub(super) path: String,
    pub(super) is_keep_alive: bool,
    content_type: String,
    body: Vec<u8>,
}

pub enum ReadError {
    Io(io::Error),
    /// The request may be partly unread, so the connection must be closed after `response`.
    Rejected {
        response: Response,
        is_head: bool,
    },
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Response> for ReadError {
    fn from(response: Response) -> Self {
        Self::Rejected { response, is_head: false }
    }
}

impl Request {
    /// Reads the next request. The body is read only if `authorize_path` accepts the path.
    pub(super) fn read(
        reader: &mut impl BufRead,
        authorize_path: impl FnOnce(&str) -> Result<(), Response>,
    ) -> Result<Self, ReadError> {
        let head_bytes = read_head(reader)?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADER_COUNT];
        let mut head = httparse::Request::new(&mut headers);
        parse_head(&mut head, &head_bytes)?;

        let method = match head.method {
            Some("GET") => Method::Get,
            Some("HEAD") => Method::Head,
            Some("POST") => Method::Post,
            _ => Method::Other,
        };
        let target = head.path.unwrap_or_default();
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let body_length = authorize_path(path)
            .and_then(|()| parse_body_length(&head))
            .map_err(|response| ReadError::Rejected { response, is_head: method == Method::Head })?;
        let mut body = vec![0; body_length];
        reader.read_exact(&mut body)?;

        let connection_options = get_header(&head, "Connection").unwrap_or_default();
        let has_close_option = connection_options.split(',').any(|option| option.trim().eq_ignore_ascii_case("close"));
        Ok(Self {
            method,
            path: path.into(),
            is_keep_alive: head.version == Some(1) && !has_close_option,
            content_type: get_header(&head, "Content-Type").unwrap_or_default(),
            body,
        })
    }

    /// Fails with status 405 unless the method is GET or HEAD.
    pub fn require_get(&self) -> Result<(), Response> {
        match self.method {
            Method::Get | Method::Head => Ok(()),
            _ => Err(Response::new(Status::MethodNotAllowed).with_header("Allow", "GET, HEAD")),
        }
    }

    /// Fails with status 405 unless the method is POST.
    pub fn require_post(&self) -> Result<(), Response> {
        match self.method {
            Method::Post => Ok(()),
            _ => Err(Response::new(Status::MethodNotAllowed).with_header("Allow", "POST")),
        }
    }

    /// Deserializes the body. The JSON content type is required, because a cross-origin form cannot send it.
    pub fn parse_json<T: DeserializeOwned>(&self) -> Result<T, Response> {
        let media_type = self.content_type.split(';').next().unwrap_or_default().trim();
        if !media_type.eq_ignore_ascii_case("application/json") {
            let message = format!("Content-Type is {media_type:?}, but must be \"application/json\"");
            return Err(Response::from_text(Status::UnsupportedMediaType, message));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            let status = if error.is_data() { Status::UnprocessableContent } else { Status::BadRequest };
            Response::from_text(status, format!("invalid JSON body: {error}"))
        })
    }
}

/// Reads the request line and the headers, including the empty line that terminates them.
fn read_head(reader: &mut impl BufRead) -> Result<Vec<u8>, ReadError> {
    let mut limited_reader = reader.take(MAX_HEAD_BYTES as u64);
    let mut head_bytes = Vec::new();
    while !head_bytes.ends_with(b"\n\r\n") && !head_bytes.ends_with(b"\n\n") {
        if head_bytes.len() == MAX_HEAD_BYTES {
            let message = format!("the request head exceeds the limit of {MAX_HEAD_BYTES} bytes");
            return Err(Response::from_text(Status::HeadersTooLarge, message).into());
        }
        if limited_reader.read_until(b'\n', &mut head_bytes)? == 0 {
            return Err(ReadError::Io(ErrorKind::UnexpectedEof.into()));
        }
    }
    Ok(head_bytes)
}

fn parse_head<'a>(head: &mut httparse::Request<'_, 'a>, head_bytes: &'a [u8]) -> Result<(), Response> {
    let (status, message) = match head.parse(head_bytes) {
        Ok(httparse::Status::Complete(_)) => return Ok(()),
        Ok(httparse::Status::Partial) => (Status::BadRequest, "the request line is missing".into()),
        Err(httparse::Error::TooManyHeaders) => {
            (Status::HeadersTooLarge, format!("the request exceeds the limit of {MAX_HEADER_COUNT} headers"))
        }
        Err(error) => (Status::BadRequest, format!("malformed request head: {error}")),
    };
    Err(Response::from_text(status, message))
}

fn parse_body_length(head: &httparse::Request<'_, '_>) -> Result<usize, Response> {
    if get_header(head, "Transfer-Encoding").is_some() {
        let message = "Transfer-Encoding is not supported: send Content-Length";
        return Err(Response::from_text(Status::LengthRequired, message));
    }
    let Some(text) = get_header(head, "Content-Length") else { return Ok(0) };
    let (status, message) = match text.parse() {
        Ok(length) if length <= MAX_BODY_BYTES => return Ok(length),
        Ok(length) => {
            (Status::ContentTooLarge, format!("Content-Length is {length}, but the limit is {MAX_BODY_BYTES} bytes"))
        }
        Err(_) => (Status::BadRequest, format!("Content-Length is {text:?}, but must be a non-negative integer")),
    };
    Err(Response::from_text(status, message))
}

/// Returns the value of the header `name`. The values of a repeated header are joined with commas (RFC 9110, 5.3).
fn get_header(head: &httparse::Request<'_, '_>, name: &str) -> Option<String> {
    let matching_headers = head.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
    let values: Vec<_> = matching_headers.map(|header| String::from_utf8_lossy(header.value)).collect();
    (!values.is_empty()).then(|| values.join(","))
}
