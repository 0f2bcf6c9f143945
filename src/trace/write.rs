//! Incremental writing of a trace during a run.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    EVENT_LIMIT, Header,
    directory::DirectoryLock,
    serialize::{EventFields, serialize_doubt, serialize_event, serialize_live_event, serialize_verdict},
};
use crate::guild::{Event, Nanos, Observer, Rank, Violation, escape_control_characters};

const BUFFER_BYTES: usize = 1 << 16;

/// Writes one file of a trace, in whole lines.
pub struct TraceWriter {
    /// Shared with [`TraceWriter::create_flush_callback`].
    output: Arc<Mutex<BufferedOutput>>,
    _lock: Arc<DirectoryLock>,
    remaining_event_count: u64,
}

struct BufferedOutput {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

impl TraceWriter {
    /// Creates the file at `path`, which must not exist, and writes `header`.
    pub(super) fn create(path: PathBuf, header: &Header, lock: Arc<DirectoryLock>) -> io::Result<Self> {
        let mut file = File::create_new(&path)?;
        file.write_all(format!("{}\n", header.to_json()).as_bytes())?;
        Ok(Self {
            output: Arc::new(Mutex::new(BufferedOutput { path, file, buffer: Vec::new() })),
            _lock: lock,
            remaining_event_count: EVENT_LIMIT,
        })
    }

    /// Creates a callback with which another thread can flush the buffer while the run's thread is blocked.
    pub(crate) fn create_flush_callback(&self) -> impl Fn() + Send + use<> {
        let output = self.output.clone();
        move || drop(lock_output(&output).flush_buffer())
    }
}

fn lock_output(output: &Mutex<BufferedOutput>) -> MutexGuard<'_, BufferedOutput> {
    output.lock().unwrap_or_else(PoisonError::into_inner)
}

impl BufferedOutput {
    fn append(&mut self, write_line: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        write_line(&mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.flush_buffer() } else { Ok(()) }
    }

    fn flush_buffer(&mut self) -> io::Result<()> {
        let write_result = self.file.write_all(&self.buffer);
        self.buffer.clear();
        write_result.map_err(|error| {
            io::Error::other(format!(
                "cannot write the trace {}: {error}",
                escape_control_characters(&self.path.to_string_lossy())
            ))
        })
    }
}

impl Observer for TraceWriter {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        if self.remaining_event_count == 0 {
            let error_message =
                format!("the trace has reached the reader's limit of {EVENT_LIMIT} events: record a shorter run");
            return Err(io::Error::other(error_message));
        }
        self.remaining_event_count -= 1;
        lock_output(&self.output).append(|buffer| serialize_live_event(event, buffer))
    }

    fn record_violation(&mut self, violation: &Violation) -> io::Result<()> {
        lock_output(&self.output).append(|buffer| serialize_verdict(violation, buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        lock_output(&self.output).flush_buffer()
    }
}

/// A trace that is buffered in memory.
pub struct TraceText(Vec<u8>);

impl TraceText {
    /// Creates a buffer that contains the `header` line.
    pub fn new(header: &Header) -> Self {
        Self(format!("{}\n", header.to_json()).into_bytes())
    }

    /// Appends an event without a Lamport clock. `text` is the program's output line, or a message's content.
    pub fn append_event(&mut self, rank: Rank, thread: u32, time: Nanos, fields: EventFields<'_>, text: Option<&str>) {
        serialize_event(rank, time, None, (thread > 0).then_some(thread), fields, text, &mut self.0);
    }

    /// Appends the `reason` why the trace's causal order is unreliable.
    pub fn append_doubt(&mut self, reason: &str) {
        serialize_doubt(reason, &mut self.0);
    }

    /// Appends a `violation` that the trace's writer observed.
    pub fn append_verdict(&mut self, violation: &Violation) {
        serialize_verdict(violation, &mut self.0);
    }

    /// Returns the buffer.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// The buffered lines.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Observer for &mut TraceText {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        serialize_live_event(event, &mut self.0);
        Ok(())
    }

    fn record_violation(&mut self, violation: &Violation) -> io::Result<()> {
        self.append_verdict(violation);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
