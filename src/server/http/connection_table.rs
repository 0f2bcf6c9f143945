//! Bounds the number of connections, and therefore of threads and buffers, by least-recently-used eviction.
//!
//! Sockets need no timeout: an idle, slow or half-open connection blocks only its own thread until it is evicted.

use std::{
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex},
    time::Instant,
};

use crate::server::lock_ignoring_poison;

/// A browser opens at most six connections per host.
pub const MAX_CONNECTION_COUNT: usize = 32;

#[derive(Default)]
pub struct ConnectionTable {
    entries: Mutex<Vec<Entry>>,
}

struct Entry {
    stream: Arc<TcpStream>,
    /// When the connection was accepted or its last handler returned. `None` while a handler runs.
    idle_since: Option<Instant>,
}

/// An accepted connection. Dropping it removes its entry from the table and closes the socket.
pub struct Connection {
    table: Arc<ConnectionTable>,
    stream: Arc<TcpStream>,
}

impl ConnectionTable {
    /// Evicts the longest-idle connection if the table is full. Returns `None` if every connection runs a handler.
    pub fn insert(self: &Arc<Self>, stream: TcpStream) -> Option<Connection> {
        let mut entries = lock_ignoring_poison(&self.entries);
        if entries.len() == MAX_CONNECTION_COUNT {
            let idle_entries = entries.iter().enumerate().filter_map(|(index, entry)| Some((entry.idle_since?, index)));
            let (_, oldest_index) = idle_entries.min()?;
            // The shutdown unblocks the connection's thread, which then exits.
            entries.remove(oldest_index).stream.shutdown(Shutdown::Both).ok();
        }
        let stream = Arc::new(stream);
        entries.push(Entry { stream: stream.clone(), idle_since: Some(Instant::now()) });
        Some(Connection { table: self.clone(), stream })
    }
}

impl Connection {
    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    /// Runs `handler`, during which the connection cannot be evicted. Returns `None` if it has already been evicted.
    pub fn run_handler<T>(&self, handler: impl FnOnce() -> T) -> Option<T> {
        self.set_idle_since(None)?;
        let output = handler();
        self.set_idle_since(Some(Instant::now()))?;
        Some(output)
    }

    fn set_idle_since(&self, idle_since: Option<Instant>) -> Option<()> {
        let mut entries = lock_ignoring_poison(&self.table.entries);
        let entry = entries.iter_mut().find(|entry| Arc::ptr_eq(&entry.stream, &self.stream))?;
        entry.idle_since = idle_since;
        Some(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        lock_ignoring_poison(&self.table.entries).retain(|entry| !Arc::ptr_eq(&entry.stream, &self.stream));
    }
}
