//! The log of an MPI run. Each rank sends its lines to rank 0 in batches, and rank 0 prints them in causal order.
//!
//! Log time is a hybrid logical clock: a rank's real time, plus an offset that grows whenever a message would
//! otherwise arrive before it was sent. Timers and traces do not use it. Batches are not protocol messages.

mod merger;
mod printer;

use std::{io, mem};

use borsh::{BorshDeserialize, BorshSerialize};

use self::{
    merger::{Batch, FINAL_WATERMARK, Record},
    printer::Printer,
};
use super::{Job, link::Link, wire::PACKET_BYTES};
use crate::guild::{Event, MILLISECOND, Nanos, Rank};

pub const PRINTER_RANK: Rank = Rank(0);
/// Minimum interval between two batches of one rank, unless a batch reaches `BATCH_LIMIT_BYTES`.
const BATCH_INTERVAL: Nanos = 20 * MILLISECOND;
const BATCH_LIMIT_BYTES: usize = 32 << 10;
/// The flow-control window: a rank with this many unacknowledged bytes runs no turns.
const WINDOW_BYTES: usize = 128 << 10;
/// Maximum fragment size. Reserves 16 bytes of a packet for the header.
const FRAGMENT_BYTES: usize = PACKET_BYTES - 16;

/// The format and destination of the log.
pub trait LogOutput {
    /// Formats `event` without its time, or returns `None` if the log omits it. Called on the event's rank.
    fn format_event(&mut self, event: &Event<'_>) -> Option<String>;

    /// Appends the whole line, with its newline, to `buffer`. Called on rank 0.
    fn format_line(&self, rank: Rank, time: Nanos, text: &str, buffer: &mut Vec<u8>);

    /// Writes a prefix of `bytes` without blocking, and returns its length. Called on rank 0.
    fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize>;
}

/// A packet of the log transport.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub enum LogPacket {
    /// Sent to rank 0. The payload is `length` bytes of a serialized [`Batch`].
    Fragment { from: Rank, is_last: bool, length: usize },
    /// Sent by rank 0. The receiver may send `byte_count` more bytes.
    Acknowledgement { byte_count: usize },
}

/// The log state of one rank. Every `now` parameter is a reading of the rank's physical clock.
pub struct Log<'a> {
    rank: Rank,
    output: &'a mut dyn LogOutput,
    clock_offset: Nanos,
    records: Vec<Record>,
    record_bytes: usize,
    /// By sender: the log time of the latest send that was received since the last batch.
    dependencies: Vec<Option<Nanos>>,
    /// Whether this rank has logged or sent anything since its last batch, so that rank 0 may be waiting for the next.
    is_batch_pending: bool,
    next_batch_time: Nanos,
    unacknowledged_bytes: usize,
    printer: Option<Printer>,
}

impl<'a> Log<'a> {
    pub fn new(job: &Job, output: &'a mut dyn LogOutput) -> Self {
        Self {
            rank: job.get_rank(),
            output,
            clock_offset: 0,
            records: Vec::new(),
            record_bytes: 0,
            dependencies: vec![None; job.get_rank_count() as usize],
            is_batch_pending: true,
            next_batch_time: 0,
            unacknowledged_bytes: 0,
            printer: (job.get_rank() == PRINTER_RANK).then(|| Printer::new(job.get_rank_count())),
        }
    }

    pub fn record_event(&mut self, event: &Event<'_>) {
        let Some(text) = self.output.format_event(event) else { return };
        let record = Record { rank: self.rank, time: event.time + self.clock_offset, text };
        self.record_bytes += record.get_size_bytes();
        self.records.push(record);
        self.is_batch_pending = true;
    }

    /// Records a protocol message send, and returns the log time to attach to the message.
    pub fn record_send(&mut self, now: Nanos) -> Nanos {
        self.is_batch_pending = true;
        now + self.clock_offset
    }

    /// `now` must be read after the message arrived, or `clock_offset` would grow with every message.
    pub fn record_receive(&mut self, now: Nanos, from: Rank, send_time: Nanos) {
        self.advance_clock(now, send_time + 1);
        let dependency = &mut self.dependencies[from.to_index()];
        *dependency = (*dependency).max(Some(send_time));
    }

    pub fn handle_packet(&mut self, now: Nanos, packet: LogPacket, payload: &[u8]) {
        match packet {
            LogPacket::Acknowledgement { byte_count } => self.unacknowledged_bytes -= byte_count,
            LogPacket::Fragment { from, is_last, length } => {
                let printer = self.printer.as_mut().expect("only rank 0 receives fragments");
                if let Some(watermark) = printer.add_fragment(from, &payload[..length], is_last) {
                    // Otherwise the records of a host whose clock is ahead would be delayed by the clock skew.
                    self.advance_clock(now, watermark);
                }
            }
        }
    }

    /// Sends a batch if one is due, and polls the printer on rank 0. Must be called between turns.
    pub fn poll(&mut self, now: Nanos, link: &mut Link<'_>) -> io::Result<()> {
        // A blocked rank sends all its records, so that rank 0 can always reduce its backlog.
        let is_due = now >= self.next_batch_time || self.record_bytes >= BATCH_LIMIT_BYTES || self.is_blocked();
        if self.is_batch_pending && is_due {
            // The increment orders this batch's events before later events with the same `now`.
            self.clock_offset += 1;
            self.next_batch_time = now + BATCH_INTERVAL;
            self.send_batch(now + self.clock_offset, link);
        }
        match &mut self.printer {
            Some(printer) => printer.poll(now + self.clock_offset, self.output, link),
            None => Ok(()),
        }
    }

    /// Returns the time at which [`Self::poll`] must next be called.
    pub fn get_next_deadline(&self) -> Option<Nanos> {
        let batch_time = self.is_batch_pending.then_some(self.next_batch_time);
        let print_time = self.printer.as_ref().and_then(Printer::get_next_deadline);
        batch_time.into_iter().chain(print_time.map(|time| time.saturating_sub(self.clock_offset))).min()
    }

    /// Returns whether the flow-control window is full, in which case the thief must not run.
    pub fn is_blocked(&self) -> bool {
        self.unacknowledged_bytes >= WINDOW_BYTES
    }

    /// After this call the rank must not log or send protocol messages. Repeated calls are allowed.
    pub fn send_final_batch(&mut self, link: &mut Link<'_>) {
        self.send_batch(FINAL_WATERMARK, link);
    }

    /// On rank 0, stops waiting for batches that a failed job may never send.
    pub fn release_all_records(&mut self) {
        self.printer.iter_mut().for_each(Printer::release_all_records);
    }

    /// Returns whether all lines of all ranks are written, or `None` on ranks other than 0.
    pub fn is_complete(&self) -> Option<bool> {
        self.printer.as_ref().map(Printer::is_complete)
    }

    fn advance_clock(&mut self, now: Nanos, min_time: Nanos) {
        self.clock_offset = self.clock_offset.max(min_time.saturating_sub(now));
    }

    fn send_batch(&mut self, watermark: Nanos, link: &mut Link<'_>) {
        let senders = (0..).map(Rank).zip(&mut self.dependencies);
        let dependencies = senders.filter_map(|(sender, time)| Some((sender, time.take()?))).collect();
        let batch = Batch { records: mem::take(&mut self.records), dependencies, watermark };
        let serialized = borsh::to_vec(&batch).expect("a batch has fewer than 2^32 records");
        let mut fragments = serialized.chunks(FRAGMENT_BYTES).peekable();
        while let Some(bytes) = fragments.next() {
            let is_last = fragments.peek().is_none();
            link.send_log_packet(
                PRINTER_RANK,
                LogPacket::Fragment { from: self.rank, is_last, length: bytes.len() },
                bytes,
            );
        }
        self.unacknowledged_bytes += serialized.len();
        self.record_bytes = 0;
        self.is_batch_pending = false;
    }
}
