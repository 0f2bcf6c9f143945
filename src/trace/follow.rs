//! Incremental reading of a trace that is still being written.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{
    Header, Location, Trace, TraceReadError,
    directory::list_jsonl_files,
    line::LINE_LIMIT_BYTES,
    read::{Cursor, Reader, create_read_error},
};
use crate::guild::{Constraints, EventId};

/// The number of most recently read bytes that are compared with the file to detect a replacement.
const FINGERPRINT_BYTES: usize = 256;
/// The number of bytes that [`TraceFollower::read_to_end`] reads at a time.
const BATCH_BYTES: u64 = 8 << 20;
/// The minimum sample size per file.
const MIN_SAMPLE_BYTES: u64 = 4 << 10;

/// Tails a directory of `*.jsonl` files or a single such file. The path need not exist yet.
pub struct TraceFollower {
    path: PathBuf,
    reader: Reader,
    tails: Vec<FileTail>,
}

/// The incremental read state of one file.
struct FileTail {
    cursor: Cursor,
    /// The byte offset of the next line.
    offset: u64,
    last_bytes: Vec<u8>,
    /// The length of the incomplete line at `offset`.
    partial_line_bytes: u64,
    size_bytes: u64,
    /// The modification time when `size_bytes` last changed.
    modification_time: Option<SystemTime>,
    /// The number of consecutive polls that have found the same size with another modification time.
    modified_poll_count: u32,
}

/// The change in the files since the previous poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    /// No new bytes are available.
    None,
    /// The number of unread bytes grew by this amount.
    Growth(u64),
    /// A file was deleted or rewritten, so the events read so far belong to another run.
    Replacement,
}

impl TraceFollower {
    /// Creates a follower of `path`. If given, `constraints` override the header's constraints.
    pub fn new(path: &Path, constraints: Option<&Constraints>) -> Self {
        Self { path: path.into(), reader: Reader::new(constraints), tails: Vec::new() }
    }

    /// Discovers new files, refreshes the file sizes and detects replaced files.
    pub fn poll_files(&mut self) -> Result<FileChange, TraceReadError> {
        let previous_unread_bytes = self.count_unread_bytes();
        let mut paths = match self.path.is_dir() {
            true => list_jsonl_files(&self.path).map_err(|error| create_read_error(&self.path, &error))?,
            false => vec![self.path.clone()],
        };
        let known_paths: HashSet<&PathBuf> = self.reader.files.iter().collect();
        paths.retain(|path| !known_paths.contains(path) && path.is_file());
        for path in paths {
            let cursor = self.reader.add_file(path);
            self.tails.push(FileTail {
                cursor,
                offset: 0,
                last_bytes: Vec::new(),
                partial_line_bytes: 0,
                size_bytes: 0,
                modification_time: None,
                modified_poll_count: 0,
            });
        }
        for tail in &mut self.tails {
            match tail.refresh_and_verify() {
                Ok(true) => {}
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(create_read_error(tail.get_path(), &error));
                }
                _ => return Ok(FileChange::Replacement),
            }
        }
        Ok(match self.count_unread_bytes().saturating_sub(previous_unread_bytes) {
            0 => FileChange::None,
            byte_count => FileChange::Growth(byte_count),
        })
    }

    /// Sums the file sizes at the last poll.
    pub fn count_bytes(&self) -> u64 {
        self.tails.iter().map(|tail| tail.size_bytes).sum()
    }

    /// Returns `None` until a header has been read.
    pub fn get_header(&self) -> Option<&Header> {
        self.reader.header.as_ref()
    }

    /// Counts the unread bytes, based on the file sizes at the last poll.
    pub fn count_unread_bytes(&self) -> u64 {
        self.tails.iter().map(FileTail::count_unread_bytes).sum()
    }

    /// Reads approximately `byte_count` bytes. The files in `deferred_file_indexes` are read only if all unread bytes
    /// fit in the batch, or no other file has unread bytes.
    pub fn read_batch(&mut self, byte_count: u64, deferred_file_indexes: &[usize]) -> Result<(), TraceReadError> {
        let unread_files = (0..self.tails.len()).filter(|&file_index| self.tails[file_index].count_unread_bytes() > 0);
        let (deferred_files, priority_files): (Vec<_>, Vec<_>) =
            unread_files.partition(|file_index| deferred_file_indexes.contains(file_index));
        let fits_in_batch = self.count_unread_bytes() <= byte_count;
        let files = if fits_in_batch || priority_files.is_empty() {
            [priority_files, deferred_files].concat()
        } else {
            priority_files
        };
        let bytes_per_file = if fits_in_batch { byte_count } else { byte_count / files.len() as u64 };
        self.reader.reset_event_limit();
        files.into_iter().try_for_each(|file_index| self.tails[file_index].read_lines(bytes_per_file, &mut self.reader))
    }

    /// Reads the bytes that the last poll has found. Unlike [`Trace::read`], it allows concurrent writes.
    pub fn read_to_end(mut self) -> Result<Option<Trace>, TraceReadError> {
        let mut previous_unread_bytes = u64::MAX;
        // A file that has been deleted or shortened makes no progress.
        while (1..previous_unread_bytes).contains(&self.count_unread_bytes()) {
            previous_unread_bytes = self.count_unread_bytes();
            self.read_batch(BATCH_BYTES, &[])?;
        }
        Ok(complete_trace(self.reader, &self.tails))
    }

    /// Builds a trace of the retained events. Returns `None` until a header has been read.
    pub fn build_trace(&self) -> Option<Trace> {
        complete_trace(self.reader.clone(), &self.tails)
    }

    /// Counts the retained events.
    pub fn count_events(&self) -> usize {
        self.reader.histories.iter().map(|history| history.records.len()).sum()
    }

    /// Keeps the events that satisfy `is_retained`, and reindexes them from 0.
    pub fn retain_events(&mut self, is_retained: impl Fn(EventId) -> bool) {
        super::filter::retain_events(&mut self.reader.histories, is_retained);
    }

    /// Reads approximately the last `byte_count` bytes as a separate trace, whose line numbers and verdict are invalid.
    pub fn read_sample(&self, byte_count: u64) -> Option<Trace> {
        let mut reader = self.reader.clone_without_events();
        let bytes_per_file = (byte_count / self.tails.len().max(1) as u64).max(MIN_SAMPLE_BYTES);
        for tail in self.tails.iter().filter(|tail| tail.cursor.has_header) {
            let start_offset = tail.size_bytes.saturating_sub(bytes_per_file);
            let text = tail.read_lines_at(start_offset, bytes_per_file).ok()?;
            let first_line_offset = if start_offset == 0 { 0 } else { memchr::memchr(b'\n', &text)? + 1 };
            reader.read_lines(&text[first_line_offset..], &mut tail.cursor.clone_for_seek()).ok()?;
        }
        let mut trace = reader.into_trace()?;
        super::filter::drop_orphaned_events(&mut trace.histories);
        Some(trace)
    }
}

fn complete_trace(reader: Reader, tails: &[FileTail]) -> Option<Trace> {
    let mut trace = reader.into_trace()?;
    trace.truncations.extend(tails.iter().filter_map(FileTail::find_truncation));
    Some(trace)
}

impl FileTail {
    fn get_path(&self) -> &Path {
        &self.cursor.location.file
    }

    fn count_unread_bytes(&self) -> u64 {
        self.size_bytes.saturating_sub(self.offset + self.partial_line_bytes)
    }

    /// Updates `size_bytes`, and returns whether the file has only been appended to.
    fn refresh_and_verify(&mut self) -> io::Result<bool> {
        let mut file = File::open(self.get_path())?;
        let metadata = file.metadata()?;
        if metadata.len() != self.size_bytes || self.offset == 0 {
            (self.size_bytes, self.modification_time) = (metadata.len(), metadata.modified().ok());
        }
        let is_modified = metadata.modified().ok() != self.modification_time;
        self.modified_poll_count = if is_modified { self.modified_poll_count + 1 } else { 0 };
        file.seek(SeekFrom::Start(self.offset - self.last_bytes.len() as u64))?;
        let mut actual_bytes = Vec::new();
        file.take(self.last_bytes.len() as u64).read_to_end(&mut actual_bytes)?;
        // A write sets the time before the size, so one poll cannot tell it from an edit in place.
        Ok(actual_bytes == self.last_bytes && self.modified_poll_count < 2)
    }

    /// Reads `byte_count` bytes from `start_offset`, and then up to the next newline.
    fn read_lines_at(&self, start_offset: u64, byte_count: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.get_path())?;
        file.seek(SeekFrom::Start(start_offset))?;
        let (mut file, mut text) = (BufReader::new(file), Vec::new());
        (&mut file).take(byte_count).read_to_end(&mut text)?;
        file.take(LINE_LIMIT_BYTES as u64 + 1).read_until(b'\n', &mut text)?;
        Ok(text)
    }

    fn read_lines(&mut self, byte_count: u64, reader: &mut Reader) -> Result<(), TraceReadError> {
        let mut text = match self.read_lines_at(self.offset, byte_count) {
            // The next `poll_files` call reports the deleted file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read_result => read_result.map_err(|error| create_read_error(self.get_path(), &error))?,
        };
        let last_line_offset = memchr::memrchr(b'\n', &text).map_or(0, |newline_offset| newline_offset + 1);
        let complete_byte_count =
            if reader.is_truncated(&text[last_line_offset..]) { last_line_offset } else { text.len() };
        self.partial_line_bytes = (text.len() - complete_byte_count) as u64;
        text.truncate(complete_byte_count);
        self.offset += complete_byte_count as u64;
        self.last_bytes.extend(&text[complete_byte_count.saturating_sub(FINGERPRINT_BYTES)..]);
        self.last_bytes.drain(..self.last_bytes.len().saturating_sub(FINGERPRINT_BYTES));

        reader.read_lines(&text[..], &mut self.cursor)?;
        if complete_byte_count > last_line_offset {
            // The line's newline is not yet written, and must not count as another line.
            self.cursor.location.line_number -= 1;
        }
        Ok(())
    }

    fn find_truncation(&self) -> Option<Location> {
        let next_line = Location { line_number: self.cursor.location.line_number + 1, ..self.cursor.location.clone() };
        self.cursor.find_truncation().or((self.partial_line_bytes > 0).then_some(next_line))
    }
}
