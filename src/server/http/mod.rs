//! A blocking HTTP/1.1 server for one user, with one thread per connection.
//!
//! The server listens on loopback only, and rejects every request whose path does not start with a random secret.

mod connection_table;
mod request;
mod response;
mod router;
#[cfg(test)]
mod tests;

use std::{
    io::{self, BufReader},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use self::{
    connection_table::{Connection, ConnectionTable},
    request::{Method, ReadError},
    router::Router,
};
pub use self::{
    request::Request,
    response::{Response, Status},
    router::Api,
};

/// The delay after a failed `accept`, which prevents a busy loop while no file descriptor is available.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// A bound socket that does not accept connections yet.
pub struct HttpServer {
    listener: TcpListener,
}

impl HttpServer {
    /// Binds `port` on 127.0.0.1. Port 0 selects any free port.
    pub fn bind(port: u16) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port))? })
    }

    /// Serves `page` and `api` on background threads until the process exits. Returns the URL of `page`.
    pub fn spawn(self, page: String, api: Arc<dyn Api>) -> io::Result<String> {
        let router = Arc::new(Router::new(page, api));
        let url = format!("http://{}{}", self.listener.local_addr()?, router.get_index_path());
        thread::Builder::new().spawn(move || accept_connections(&self.listener, &router))?;
        Ok(url)
    }
}

fn accept_connections(listener: &TcpListener, router: &Arc<Router>) {
    let table = Arc::new(ConnectionTable::default());
    for stream in listener.incoming() {
        let Ok(stream) = stream else {
            thread::sleep(ACCEPT_RETRY_DELAY);
            continue;
        };
        let Some(connection) = table.insert(stream) else { continue };
        let router = router.clone();
        // An I/O error, or a failure to spawn the thread, closes only this connection.
        thread::Builder::new().spawn(move || serve_connection(&connection, &router)).ok();
    }
}

fn serve_connection(connection: &Connection, router: &Router) -> io::Result<()> {
    let stream = connection.stream();
    // With Nagle's algorithm, the body would wait for the client's delayed ACK of the response head.
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let request = match Request::read(&mut reader, |path| router.authorize_path(path)) {
            Ok(request) => request,
            Err(ReadError::Io(error)) => return Err(error),
            Err(ReadError::Rejected { response, is_head }) => {
                response.with_header("Connection", "close").write_to(stream, is_head)?;
                return close_gracefully(stream);
            }
        };
        let Some(response) = connection.run_handler(|| router.route_request(&request)) else { return Ok(()) };
        let is_head = request.method == Method::Head;
        if !request.is_keep_alive {
            response.with_header("Connection", "close").write_to(stream, is_head)?;
            return close_gracefully(stream);
        }
        response.write_to(stream, is_head)?;
    }
}

/// Discards input until EOF. Closing a socket with unread input sends RST, and the client could lose the response.
fn close_gracefully(mut stream: &TcpStream) -> io::Result<()> {
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream, &mut io::sink())?;
    Ok(())
}
