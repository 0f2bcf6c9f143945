//! Writes a sweep's CSV in grid order, with a timeout on head-of-line blocking by a slow run.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fixedbitset::FixedBitSet;

use crate::cli::output_file::OutputFile;
use crate::sweep::{Row, format_csv_line};

/// The maximum time that a row is buffered for an earlier row. A file can be sorted afterwards, but a pipe cannot.
const FILE_ROW_TIMEOUT: Duration = Duration::from_secs(1);
const PIPE_ROW_TIMEOUT: Duration = Duration::from_secs(10);
/// Above this many buffered rows, the first is written immediately, to bound memory use.
const BUFFERED_ROW_LIMIT: usize = 20_000;

/// A row's byte range in the file.
struct WrittenRow {
    row_index: u32,
    byte_count: u32,
    offset: u64,
}

pub struct CsvTable {
    file: OutputFile,
    header: Vec<u8>,
    /// The unwritten rows by row index, each with its CSV line and the time when it was buffered.
    buffered_rows: BTreeMap<usize, (Vec<u8>, Instant)>,
    written_rows: Vec<WrittenRow>,
    finished_rows: FixedBitSet,
    first_unfinished_row: usize,
}

impl CsvTable {
    pub fn new(file: OutputFile, row_count: usize) -> Self {
        let (header, buffered_rows, written_rows) = Default::default();
        let finished_rows = FixedBitSet::with_capacity(row_count);
        Self { file, header, buffered_rows, written_rows, finished_rows, first_unfinished_row: 0 }
    }

    pub fn add_row(&mut self, row_index: usize, row: &Row, csv_line: Vec<u8>) {
        if self.header.is_empty() {
            self.header = format_csv_line(row.keys().cloned());
        }
        self.buffered_rows.insert(row_index, (csv_line, Instant::now()));
        self.finished_rows.insert(row_index);
        while self.finished_rows.contains(self.first_unfinished_row) {
            self.first_unfinished_row += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.written_rows.is_empty()
    }

    /// Whether the first buffered row is next in grid order, or the buffer has exceeded its timeout or size limit.
    pub fn has_writable_row(&self) -> bool {
        let timeout = if self.file.get_regular_path().is_some() { FILE_ROW_TIMEOUT } else { PIPE_ROW_TIMEOUT };
        self.buffered_rows.first_key_value().is_some_and(|(&row_index, (_, buffered_at))| {
            row_index < self.first_unfinished_row
                || self.buffered_rows.len() > BUFFERED_ROW_LIMIT
                || buffered_at.elapsed() > timeout
        })
    }

    pub fn write_writable_rows(&mut self) -> Result<()> {
        while self.has_writable_row() {
            self.write_first_row()?;
        }
        Ok(())
    }

    /// Writes the buffered rows, and sorts a regular file. Deletes the backups only if `is_complete`.
    pub fn finish(mut self, is_complete: bool) -> Result<()> {
        while !self.buffered_rows.is_empty() {
            self.write_first_row()?;
        }
        if let Some(path) = self.file.get_regular_path()
            && !self.written_rows.is_sorted_by_key(|row| row.row_index)
        {
            let unsorted_file = File::open(path).with_context(|| format!("cannot sort {}", path.display()))?;
            self.written_rows.sort_unstable_by_key(|row| row.row_index);
            self.file.reset_writer();
            self.file.write(|writer| {
                writer.write_all(&self.header)?;
                for row in &self.written_rows {
                    let mut line = vec![0; row.byte_count as usize];
                    unsorted_file.read_exact_at(&mut line, row.offset)?;
                    writer.write_all(&line)?;
                }
                Ok(())
            })?;
        }
        if is_complete && !self.is_empty() { self.file.discard_backups() } else { Ok(()) }
    }

    fn write_first_row(&mut self) -> Result<()> {
        let Some((row_index, (line, _))) = self.buffered_rows.pop_first() else { return Ok(()) };
        if self.is_empty() {
            self.file.create_backup()?;
        }
        let (header, offset) = match self.written_rows.last() {
            Some(last_row) => (&[][..], last_row.offset + u64::from(last_row.byte_count)),
            None => (&self.header[..], self.header.len() as u64),
        };
        self.file.write(|writer| writer.write_all(header).and_then(|()| writer.write_all(&line)))?;
        self.written_rows.push(WrittenRow { row_index: row_index as u32, byte_count: line.len() as u32, offset });
        Ok(())
    }
}
