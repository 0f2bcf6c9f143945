//! The log printer on rank 0: receives batches, merges them and writes the lines without blocking.

use std::{collections::VecDeque, io, mem};

use super::{
    LogOutput, LogPacket, WINDOW_BYTES,
    merger::{Batch, FINAL_WATERMARK, Merger},
};
use crate::driver::mpi::link::Link;
use crate::guild::{MILLISECOND, Nanos, Rank};

const TICK_INTERVAL: Nanos = 20 * MILLISECOND;
/// A rank is assumed idle after this many ticks without a batch. Counting ticks instead of time prevents a suspension
/// of rank 0 from marking the other ranks as idle.
const IDLE_TICK_COUNT: usize = 5;
/// Above this backlog no batch is acknowledged. The backpressure throttles the run and bounds memory use.
const BACKLOG_LIMIT_BYTES: usize = 2 << 20;
/// `PIPE_BUF`: the maximum size of an atomic write to a pipe.
const CHUNK_BYTES: usize = 4096;
const MIN_RETRY_INTERVAL: Nanos = MILLISECOND / 10;

#[derive(Clone, Default)]
struct Connection {
    /// The received fragments of an incomplete batch.
    partial_batch: Vec<u8>,
    unacknowledged_bytes: usize,
}

pub struct Printer {
    merger: Merger,
    connections: Vec<Connection>,
    /// The ranks whose `unacknowledged_bytes` have reached half a window.
    ranks_to_acknowledge: Vec<Rank>,
    /// The times of the latest ticks, oldest first. Empty while the merger has no records.
    tick_times: VecDeque<Nanos>,
    /// Formatted lines that are not written yet.
    buffer: Vec<u8>,
    last_write_time: Nanos,
    /// The time of the next write attempt after a partial write.
    retry_time: Nanos,
}

impl Printer {
    pub fn new(rank_count: u32) -> Self {
        Self {
            merger: Merger::new(rank_count),
            connections: vec![Connection::default(); rank_count as usize],
            ranks_to_acknowledge: Vec::new(),
            tick_times: VecDeque::new(),
            buffer: Vec::new(),
            last_write_time: 0,
            retry_time: 0,
        }
    }

    /// Appends a fragment of rank `from`. Returns the batch's watermark if the fragment completes a non-final batch.
    pub fn add_fragment(&mut self, from: Rank, bytes: &[u8], is_last: bool) -> Option<Nanos> {
        let connection = &mut self.connections[from.to_index()];
        connection.partial_batch.extend_from_slice(bytes);
        let was_below_threshold = connection.unacknowledged_bytes < WINDOW_BYTES / 2;
        connection.unacknowledged_bytes += bytes.len();
        if was_below_threshold && connection.unacknowledged_bytes >= WINDOW_BYTES / 2 {
            self.ranks_to_acknowledge.push(from);
        }
        if !is_last {
            return None;
        }
        let batch: Batch = borsh::from_slice(&mem::take(&mut connection.partial_batch))
            .expect("all ranks must use the same batch encoding");
        let watermark = batch.watermark;
        self.merger.add_batch(from, batch);
        (watermark != FINAL_WATERMARK).then_some(watermark)
    }

    /// Runs the merges, writes and acknowledgements that are due at log time `now`.
    pub fn poll(&mut self, now: Nanos, output: &mut dyn LogOutput, link: &mut Link<'_>) -> io::Result<()> {
        if self.get_next_tick_time().is_some_and(|time| time <= now) {
            self.run_tick(now);
        }
        if self.retry_time <= now {
            self.write_lines(now, output)?;
        }
        if self.merger.size_bytes() == 0 {
            self.tick_times.clear();
        }
        if self.merger.size_bytes() < BACKLOG_LIMIT_BYTES {
            for rank in self.ranks_to_acknowledge.drain(..) {
                let byte_count = mem::take(&mut self.connections[rank.to_index()].unacknowledged_bytes);
                link.send_log_packet(rank, LogPacket::Acknowledgement { byte_count }, &[]);
            }
        }
        Ok(())
    }

    /// Returns the log time at which [`Self::poll`] must next be called.
    pub fn get_next_deadline(&self) -> Option<Nanos> {
        let retry_time = (!self.buffer.is_empty()).then_some(self.retry_time);
        self.get_next_tick_time().into_iter().chain(retry_time).min()
    }

    /// Releases every record whose causal dependencies have arrived, without waiting for further batches.
    pub fn release_all_records(&mut self) {
        self.merger.advance_horizon(Nanos::MAX);
    }

    pub fn is_complete(&self) -> bool {
        self.merger.size_bytes() == 0 && self.buffer.is_empty() && self.merger.has_all_batches()
    }

    fn get_next_tick_time(&self) -> Option<Nanos> {
        let next_time = self.tick_times.back().map_or(0, |time| time + TICK_INTERVAL);
        (self.merger.size_bytes() > 0).then_some(next_time)
    }

    fn run_tick(&mut self, now: Nanos) {
        let idle_time = if self.tick_times.len() == IDLE_TICK_COUNT { self.tick_times.pop_front() } else { None };
        self.tick_times.push_back(now);
        self.merger.advance_horizon(idle_time.unwrap_or(0));
    }

    /// Writes until `output` would block or no line is ready.
    fn write_lines(&mut self, now: Nanos, output: &mut dyn LogOutput) -> io::Result<()> {
        loop {
            while self.buffer.len() < CHUNK_BYTES
                && let Some(record) = self.merger.pop_record()
            {
                output.format_line(record.rank, record.time, &record.text, &mut self.buffer);
            }
            if self.buffer.is_empty() {
                return Ok(());
            }
            // Chunks end at line boundaries, so that a killed run leaves no partial line.
            let chunk = &self.buffer[..self.buffer.len().min(CHUNK_BYTES)];
            let chunk_length = memchr::memrchr(b'\n', chunk).map_or(chunk.len(), |index| index + 1);
            let written_count = output.try_write(&chunk[..chunk_length])?;
            self.buffer.drain(..written_count);
            if written_count > 0 {
                self.last_write_time = now;
            }
            if written_count < chunk_length {
                self.retry_time = now + (now - self.last_write_time).clamp(MIN_RETRY_INTERVAL, TICK_INTERVAL);
                return Ok(());
            }
        }
    }
}
