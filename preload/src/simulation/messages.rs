//! Sends, receives and probes. Messages from one rank to another arrive in order if they have the same tag.

use std::collections::BTreeMap;

use super::mailbox::{Envelope, Mailbox};
use super::{Context, FunctionName, Pattern, Simulation, Wait, timers::Timer};
use crate::protocol::{
    CallSite, ChoiceKind, Ending, Event, EventKind, Field, MICROSECOND, MILLISECOND, MessageLabel, Nanos, Payload,
    StackTrace, ThreadId,
};

const MIN_LATENCY: Nanos = 50 * MICROSECOND;
const MAX_LATENCY: Nanos = 25 * MILLISECOND;
/// The latency is adjusted after this many arrival times.
const LATENCY_WINDOW: u64 = 32;
const MAX_LOGGED_PAYLOAD_BYTES: usize = 256;
const MAX_BUFFERED_BYTES: usize = 512 << 20;

/// The id of a pending send, receive or synchronization. Ids increase in the order of creation.
pub type TransferId = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendMode {
    /// The adversary decides whether the send waits for its receive.
    Standard,
    Synchronous,
    Buffered,
}

pub struct OutgoingMessage {
    pub context: Context,
    /// A rank in `MPI_COMM_WORLD`.
    pub to: u32,
    pub tag: i32,
    pub bytes: Vec<u8>,
    /// The type signature of one element.
    pub fields: Vec<Field>,
    pub mode: SendMode,
}

/// The part of a message that a probe returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageInfo {
    pub source: u32,
    pub tag: i32,
    pub length: usize,
}

pub struct Message {
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
    pub(super) envelope: Envelope,
    pub(super) to: u32,
    sender: ThreadId,
    function: FunctionName,
    stack: Option<Box<StackTrace>>,
    /// The id in the log, until the receiver learns of the message.
    id: Option<u64>,
    delay: Nanos,
    /// The sender's transfer, if it completes only at the match.
    send_transfer: Option<TransferId>,
    /// Whether the program relies on that completion, so that it orders the two ranks.
    has_receipt: bool,
}

impl Message {
    pub fn get_info(&self) -> MessageInfo {
        MessageInfo { source: self.envelope.source, tag: self.envelope.tag, length: self.bytes.len() }
    }

    pub fn get_send_site(&self) -> CallSite {
        CallSite { thread: self.sender, function: self.function.as_str().into(), stack: self.stack.clone() }
    }
}

pub(super) enum TransferState {
    Receiving(Pattern),
    Sending {
        to: u32,
        tag: i32,
    },
    /// Waiting until all members have entered the collective with this communicator and sequence number.
    Synchronizing(u32, u64),
    Received(Box<Message>),
    /// The receipt's sender and id, if any.
    Completed(Option<(u32, u64)>),
}

pub(super) struct Transfer {
    pub state: TransferState,
    owner: ThreadId,
    is_awaited: bool,
}

pub(super) struct Network {
    pub mailboxes: Vec<Mailbox<Box<Message>>>,
    pub transfers: BTreeMap<TransferId, Transfer>,
    transfer_count: u64,
    send_counts: Vec<u64>,
    /// For each sender, its number of messages by destination and context.
    sequence_counts: Vec<BTreeMap<(u32, Context), u64>>,
    /// For each sender, the arrival time of its last message by destination, context and tag.
    last_arrivals: Vec<BTreeMap<(u32, Context, u64), Nanos>>,
    buffered_byte_count: usize,
    latency: Nanos,
    last_arrival_time: Nanos,
    arrival_time_count: u64,
    window_start: Nanos,
}

impl Network {
    pub fn new(rank_count: u32) -> Self {
        Self {
            mailboxes: (0..rank_count).map(|_| Mailbox::new()).collect(),
            transfers: BTreeMap::new(),
            transfer_count: 0,
            send_counts: vec![0; rank_count as usize],
            sequence_counts: vec![BTreeMap::new(); rank_count as usize],
            last_arrivals: vec![BTreeMap::new(); rank_count as usize],
            buffered_byte_count: 0,
            latency: MIN_LATENCY,
            last_arrival_time: 0,
            arrival_time_count: 0,
            window_start: 0,
        }
    }

    pub fn mark_awaited(&mut self, ids: &[TransferId]) {
        for id in ids {
            self.transfers.entry(*id).and_modify(|transfer| transfer.is_awaited = true);
        }
    }

    fn allocate_send_id(&mut self, rank: u32) -> u64 {
        self.send_counts[rank as usize] += 1;
        self.send_counts[rank as usize] - 1
    }
}

impl Simulation {
    /// Starts a send of the current thread. Returns `None` if it is already complete.
    pub fn start_send(&mut self, outgoing: OutgoingMessage) -> Option<TransferId> {
        let OutgoingMessage { context, to, tag, bytes, fields, mode } = outgoing;
        self.record_progress();
        self.reserve_buffer(bytes.len());
        let sender = self.get_thread().id;
        let is_synchronous = match mode {
            SendMode::Standard => self.choose_synchronous(bytes.len()),
            _ => mode == SendMode::Synchronous,
        };
        let send_transfer = is_synchronous.then(|| self.add_transfer(TransferState::Sending { to, tag }));
        let sequence_count = self.network.sequence_counts[sender.rank as usize].entry((to, context)).or_default();
        let sequence = std::mem::replace(sequence_count, *sequence_count + 1);
        let mut message = Box::new(Message {
            bytes,
            fields,
            envelope: Envelope { context, source: sender.rank, tag, sequence },
            to,
            sender,
            function: self.get_thread().function,
            stack: self.get_thread().stack.clone(),
            id: None,
            delay: 0,
            send_transfer,
            has_receipt: mode == SendMode::Synchronous,
        });
        // A rank's own share of a collective is a local copy.
        if context.is_collective && to == sender.rank {
            self.deliver_message(message);
            return send_transfer;
        }
        let calm_arrival_time = self.now + self.network.latency;
        let channel_tag = if context.is_collective { 0 } else { tag as u64 };
        let delay = self.choose_duration(ChoiceKind::MessageDelay, channel_tag, calm_arrival_time);
        let last_arrival =
            self.network.last_arrivals[sender.rank as usize].entry((to, context, channel_tag)).or_default();
        let arrival_time = calm_arrival_time.saturating_add(delay).max(*last_arrival);
        *last_arrival = arrival_time;
        // The latency may have fallen since the previous message, which is no injected delay.
        let is_behind_delayed_message = arrival_time <= self.last_delay_end;
        message.delay = if is_behind_delayed_message { arrival_time - calm_arrival_time } else { 0 };
        message.id = Some(self.log_send(&message));
        self.timers.insert(arrival_time, Timer::Arrival(message));
        send_transfer
    }

    fn reserve_buffer(&mut self, byte_count: usize) {
        self.count_memory_steps(4 * byte_count);
        self.network.buffered_byte_count += byte_count;
        if self.network.buffered_byte_count > MAX_BUFFERED_BYTES {
            let text = format!("the unreceived messages exceed {} MiB", MAX_BUFFERED_BYTES >> 20);
            self.end_run(Ending::Inconclusive { finding: self.create_finding(text) });
        }
    }

    fn log_send(&mut self, message: &Message) -> u64 {
        let label = match message.envelope.context.is_collective {
            true => MessageLabel::Name { name: self.get_thread().function.as_str().into() },
            false => MessageLabel::Tag { tag: message.envelope.tag },
        };
        let payload = self.options.has_details.then(|| {
            let bytes = message.bytes.iter().copied().take(MAX_LOGGED_PAYLOAD_BYTES).collect();
            Box::new(Payload { bytes, total_length: message.bytes.len() as u64, fields: message.fields.clone() })
        });
        let id = self.network.allocate_send_id(message.sender.rank);
        self.log_event(EventKind::Send { id, to: message.to, label, payload });
        id
    }

    pub(super) fn deliver_message(&mut self, message: Box<Message>) {
        self.adjust_latency();
        let (rank, envelope) = (message.to, message.envelope);
        for (id, message) in self.network.mailboxes[rank as usize].add_message(envelope, message) {
            self.complete_receive(id, message);
        }
        self.notify_rank(rank, |wait| matches!(wait, Wait::Probe(pattern) if pattern.context == envelope.context));
    }

    /// Slows the network while messages circulate without a pause, as an idle token does. At the minimum latency, such
    /// a run would reach its step limit before any sleep of the program ended.
    fn adjust_latency(&mut self) {
        let is_throttled = self.is_throttled();
        let network = &mut self.network;
        if std::mem::replace(&mut network.last_arrival_time, self.now) == self.now {
            return;
        }
        network.arrival_time_count += 1;
        if !network.arrival_time_count.is_multiple_of(LATENCY_WINDOW) {
            return;
        }
        let window_duration = self.now - std::mem::replace(&mut network.window_start, self.now);
        let is_saturated = window_duration <= 2 * LATENCY_WINDOW * network.latency;
        let has_distant_timer = self.timers.get_last_time().is_some_and(|time| time > self.now + 2 * network.latency);
        let latency = match is_throttled && is_saturated && has_distant_timer {
            true => 4 * network.latency,
            false => network.latency / 2,
        };
        network.latency = latency.min(MAX_LATENCY).min(self.longest_sleep / 16).max(MIN_LATENCY);
    }

    pub fn start_receive(&mut self, pattern: Pattern) -> TransferId {
        let (id, rank) = (self.add_transfer(TransferState::Receiving(pattern)), self.get_current_rank());
        if let Some(message) = self.network.mailboxes[rank as usize].add_receive(pattern, id) {
            self.complete_receive(id, message);
        }
        id
    }

    fn complete_receive(&mut self, id: TransferId, message: Box<Message>) {
        if let Some(send_transfer) = message.send_transfer {
            let receipt = message.has_receipt.then(|| {
                let (thread, receipt_id) =
                    (self.network.transfers[&id].owner, self.network.allocate_send_id(message.to));
                let label = MessageLabel::Name { name: "Ssend receipt".into() };
                let kind = EventKind::Send { id: receipt_id, to: message.sender.rank, label, payload: None };
                self.append_event(&Event { time: self.now, thread, stack: None, kind });
                (message.to, receipt_id)
            });
            self.complete_transfer(send_transfer, TransferState::Completed(receipt));
        }
        self.complete_transfer(id, TransferState::Received(message));
    }

    pub(super) fn add_transfer(&mut self, state: TransferState) -> TransferId {
        self.network.transfer_count += 1;
        let transfer = Transfer { state, owner: self.get_thread().id, is_awaited: false };
        self.network.transfers.insert(self.network.transfer_count, transfer);
        self.network.transfer_count
    }

    pub(super) fn complete_transfer(&mut self, id: TransferId, state: TransferState) {
        let Some(transfer) = self.network.transfers.get_mut(&id) else { return };
        transfer.state = state;
        let (rank, is_awaited) = (transfer.owner.rank, transfer.is_awaited);
        self.notify_rank(rank, |wait| is_awaited && matches!(wait, Wait::Transfers(_)));
    }

    pub fn is_transfer_complete(&mut self, id: TransferId) -> bool {
        // One call can test thousands of requests.
        self.step_count += 1;
        let state = self.network.transfers.get(&id).map(|transfer| &transfer.state);
        matches!(state, None | Some(TransferState::Received(_) | TransferState::Completed(_)))
    }

    /// Removes a complete transfer, of which the current thread has learned. Returns the message of a receive.
    pub fn finish_transfer(&mut self, id: TransferId) -> Option<Box<Message>> {
        match self.network.transfers.remove(&id)?.state {
            TransferState::Received(mut message) => {
                self.network.buffered_byte_count -= message.bytes.len();
                self.log_receive(message.sender.rank, message.id.take(), message.delay);
                return Some(message);
            }
            TransferState::Completed(Some((from, receipt_id))) => self.log_receive(from, Some(receipt_id), 0),
            _ => self.record_progress(),
        }
        None
    }

    /// Completes an unmatched receive without a message. Returns whether it was unmatched.
    pub fn cancel_receive(&mut self, id: TransferId) -> bool {
        let Some(&Transfer { state: TransferState::Receiving(pattern), owner, .. }) = self.network.transfers.get(&id)
        else {
            return false;
        };
        self.network.mailboxes[owner.rank as usize].remove_receive(pattern, id);
        self.complete_transfer(id, TransferState::Completed(None));
        true
    }

    /// Returns the message that a receive with `pattern` would get now.
    pub fn probe(&mut self, pattern: Pattern) -> Option<MessageInfo> {
        let rank = self.get_current_rank();
        let message = self.network.mailboxes[rank as usize].find_message(pattern)?;
        let (info, id, delay) = (message.get_info(), message.id.take(), message.delay);
        if id.is_some() {
            self.log_receive(info.source, id, delay);
        }
        Some(info)
    }

    fn log_receive(&mut self, from: u32, id: Option<u64>, delay: Nanos) {
        if let Some(id) = id {
            self.log_event(EventKind::Receive { from, id, delay });
        }
        self.record_receive();
    }

    /// Iterates over the messages that no receive has matched.
    pub(super) fn iter_unmatched_messages(&self) -> impl Iterator<Item = &Message> {
        let arrived_messages = self.network.mailboxes.iter().flat_map(Mailbox::iter_messages);
        arrived_messages.map(|message| &**message).chain(self.timers.iter_messages())
    }
}
