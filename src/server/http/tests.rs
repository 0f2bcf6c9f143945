//! Tests of the HTTP server over loopback sockets, with a mock API.

use std::{
    io::{BufRead, Read, Write},
    sync::Barrier,
    time::Instant,
};

use super::{
    connection_table::MAX_CONNECTION_COUNT,
    request::{MAX_BODY_BYTES, MAX_HEAD_BYTES},
    *,
};

const READ_TIMEOUT: Duration = Duration::from_secs(60);

struct MockApi {
    /// The `block` endpoint waits on this barrier twice: on entry and before it returns.
    barrier: Barrier,
}

impl Api for MockApi {
    fn handle_request(&self, endpoint: &str, request: &Request) -> Result<Response, Response> {
        match endpoint {
            "echo" => Ok(Response::from_json(&request.parse_json::<u32>()?)),
            "large" => Ok(Response::from_html(vec![b' '; 32 << 20])),
            "panic" => panic!("mock failure"),
            "block" => {
                self.barrier.wait();
                self.barrier.wait();
                Ok(Response::new(Status::NoContent))
            }
            _ => Err(Response::new(Status::NotFound)),
        }
    }
}

struct MockServer {
    address: String,
    secret: String,
    api: Arc<MockApi>,
}

impl MockServer {
    fn start() -> Self {
        let api = Arc::new(MockApi { barrier: Barrier::new(2) });
        let url = HttpServer::bind(0).unwrap().spawn("page".into(), api.clone()).unwrap();
        let segments: Vec<&str> = url.split('/').collect();
        Self { address: segments[2].into(), secret: segments[3].into(), api }
    }

    fn connect(&self) -> Client {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
        Client { reader: BufReader::new(stream), secret: self.secret.clone() }
    }
}

struct Client {
    reader: BufReader<TcpStream>,
    secret: String,
}

impl Client {
    /// Sends `text` with `SECRET` replaced by the server's secret.
    fn send_text(&mut self, text: &str) {
        self.reader.get_mut().write_all(text.replace("SECRET", &self.secret).as_bytes()).unwrap();
    }

    fn read_head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.reader.read_line(&mut head).unwrap(), 0, "EOF after {head:?}");
        }
        head
    }

    /// Sends `request`, asserts that the response has `expected_status`, and returns its head and body.
    #[track_caller]
    fn assert_status(&mut self, request: &str, expected_status: u16) -> (String, String) {
        self.send_text(request);
        let head = self.read_head();
        assert!(head.starts_with(&format!("HTTP/1.1 {expected_status} ")), "{request:.200}\n{head}");
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.reader.read_exact(&mut body).unwrap();
        (head, String::from_utf8(body).unwrap())
    }

    #[track_caller]
    fn assert_page_is_served(&mut self) {
        assert_eq!(self.assert_status("GET /SECRET/ HTTP/1.1\r\n\r\n", 200).1, "page");
    }

    #[track_caller]
    fn assert_closed(&mut self) {
        if let Err(error) = io::copy(&mut self.reader, &mut io::sink()) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
    }
}

fn format_echo_request(content_type: &str, body: &str) -> String {
    let length = body.len();
    format!("POST /SECRET/api/echo HTTP/1.1\r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n\r\n{body}")
}

#[test]
fn responses_have_expected_status_and_security_headers() {
    let server = MockServer::start();
    for (request_line, expected_status, expected_header) in [
        ("GET /SECRET/?key=value", 200, "Content-Type: text/html; charset=utf-8"),
        ("GET /SECRET", 307, &format!("Location: /{}/", server.secret)),
        ("GET /", 403, "Connection: close"),
        ("GET /SECRETx/", 404, "Content-Length: 0"),
        ("DELETE /SECRET/", 405, "Allow: GET, HEAD"),
    ] {
        let (head, _) = server.connect().assert_status(&format!("{request_line} HTTP/1.1\r\n\r\n"), expected_status);
        for header in [
            expected_header,
            "Cache-Control: no-store",
            "Referrer-Policy: no-referrer",
            "X-Content-Type-Options: nosniff",
            "X-Frame-Options: DENY",
        ] {
            assert!(head.lines().any(|line| line == header), "{header} is missing in {head}");
        }
    }
}

#[test]
fn json_body_is_validated() {
    let server = MockServer::start();
    let max_length_body = " ".repeat(MAX_BODY_BYTES - 1) + "7";
    for (content_type, body, expected_status) in [
        ("Application/JSON; charset=utf-8", "7", 200),
        ("text/plain", "7", 415),
        ("application/json", "", 400),
        ("application/json", "true", 422),
        ("application/json", &max_length_body, 200),
        ("application/json", &format!(" {max_length_body}"), 413),
    ] {
        server.connect().assert_status(&format_echo_request(content_type, body), expected_status);
    }
}

#[test]
fn invalid_head_is_rejected_without_waiting_for_body() {
    let server = MockServer::start();
    for (request, expected_status) in [
        ("not HTTP\r\n\r\n", 400),
        ("\r\n\r\n", 400),
        ("POST /api/echo HTTP/1.1\r\nContent-Length: 5\r\n\r\n", 403),
        ("POST /SECRET/ HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        ("POST /SECRET/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        ("POST /SECRET/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", 411),
        (&format!("GET /SECRET/ HTTP/1.1\r\n{}\r\n", "Name: value\r\n".repeat(101)), 431),
        (&"x".repeat(MAX_HEAD_BYTES + 1), 431),
    ] {
        let mut client = server.connect();
        client.assert_status(request, expected_status);
        client.assert_closed();
    }
}

#[test]
fn connection_is_reused_until_client_requests_close() {
    let server = MockServer::start();
    for last_request in ["GET /SECRET/ HTTP/1.1\r\nConnection: close\r\n\r\n", "GET /SECRET/ HTTP/1.0\r\n\r\n"] {
        let mut client = server.connect();
        client.send_text("HEAD /SECRET/ HTTP/1.1\r\n\r\n");
        assert!(client.read_head().contains("Content-Length: 4\r\n"));
        assert_eq!(client.assert_status(&format_echo_request("application/json", "7"), 200).1, "7");
        client.assert_status(last_request, 200);
        client.assert_closed();
    }
}

#[test]
fn handler_panic_fails_only_its_request() {
    let mut client = MockServer::start().connect();
    let (_, body) = client.assert_status("GET /SECRET/api/panic HTTP/1.1\r\n\r\n", 500);
    assert!(body.ends_with("mock failure"), "{body}");
    client.assert_page_is_served();
}

#[test]
fn stalled_connections_block_no_request_and_are_evicted_at_limit() {
    let server = MockServer::start();
    let mut busy_client = server.connect();
    busy_client.send_text("GET /SECRET/api/block HTTP/1.1\r\n\r\n");
    server.api.barrier.wait();

    let mut slow_reader = server.connect();
    slow_reader.send_text("GET /SECRET/api/large HTTP/1.1\r\n\r\n");
    slow_reader.read_head();
    let mut stalled_clients = vec![slow_reader];
    for partial_request in ["", "GET /SEC", "POST /SECRET/api/echo HTTP/1.1\r\nContent-Length: 5\r\n\r\n1"] {
        let mut client = server.connect();
        client.send_text(partial_request);
        stalled_clients.push(client);
    }

    let mut idle_clients = Vec::new();
    for _ in 0..MAX_CONNECTION_COUNT {
        let mut client = server.connect();
        client.assert_page_is_served();
        idle_clients.push(client);
    }
    stalled_clients.iter_mut().for_each(Client::assert_closed);
    server.api.barrier.wait();
    assert!(busy_client.read_head().starts_with("HTTP/1.1 204 No Content\r\n"));
}

#[test]
fn responses_do_not_wait_for_delayed_ack() {
    let mut client = MockServer::start().connect();
    let mut measure_latency = || {
        let start_time = Instant::now();
        client.assert_page_is_served();
        start_time.elapsed()
    };
    // Linux acknowledges the first 16 segments immediately, and delays later ACKs by at least 40 ms.
    let latencies: Vec<Duration> = (0..60).map(|_| measure_latency()).collect();
    let fast_count = latencies[20..].iter().filter(|latency| latency.as_millis() < 30).count();
    assert!(fast_count > 10, "{latencies:?}");
}
