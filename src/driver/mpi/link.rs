//! The packet transport of one rank: sending, receiving and waiting for packets.

use std::{collections::BTreeMap, mem, thread, time::Duration};

use borsh::{BorshDeserialize, BorshSerialize};
use mpi::{
    collective::SystemOperation,
    traits::{Communicator, CommunicatorCollectives},
};

use super::{
    Job,
    log::{LogPacket, PRINTER_RANK},
    system,
    wakeup::WakeupCounters,
    wire::{PACKET_BYTES, Wire},
};
use crate::driver::Envelope;
use crate::guild::{Charter, Fault, MILLISECOND, Message, Nanos, Rank};

/// Maximum sleep duration of a rank that must poll because wakeups are unavailable.
const MAX_POLL_INTERVAL: Nanos = MILLISECOND;
const MIN_POLL_INTERVAL: Nanos = 20_000;
/// Maximum sleep duration of any rank. Bounds the latency of a signal that arrives just before the sleep.
const MAX_SLEEP_DURATION: Nanos = 100 * MILLISECOND;

/// Polling MPI again is faster than an iteration of the main loop, which reads the clock.
const RECEIVE_ATTEMPTS_WITH_OWN_CORE: u32 = 32;

/// A longer serialized packet is sent in parts. The rest of the buffer is for the header and the payload.
/// In a debug build it is small, so that the tests need no huge message.
const MAX_PART_BYTES: usize = if cfg!(debug_assertions) { 64 } else { PACKET_BYTES - 64 };

/// The unit of transmission between ranks.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub enum Packet<M> {
    /// A protocol message. If the log is enabled, the payload is the log time of the send.
    Message(Envelope<M>),
    /// Notifies the receiver that all rests are over. Holds the sender.
    EndOfRests(Rank),
    /// Forwards a stop signal. Holds the sender.
    Stop(Rank),
    /// A log fragment or acknowledgement.
    Log(LogPacket),
    /// The payload has the next `length` bytes of a long packet. After the last part, it has that packet's payload.
    Part { from: Rank, lane: u8, length: u32, is_last: bool },
}

impl<M> Packet<M> {
    fn get_sender(&self) -> Rank {
        match *self {
            Self::Message(Envelope { from, .. })
            | Self::EndOfRests(from)
            | Self::Stop(from)
            | Self::Part { from, .. } => from,
            Self::Log(LogPacket::Fragment { from, .. }) => from,
            Self::Log(LogPacket::Acknowledgement { .. }) => PRINTER_RANK,
        }
    }
}

pub struct Link<'job> {
    wire: Wire<'job>,
    /// If `None`, the ranks on this host poll.
    wakeup_counters: Option<WakeupCounters>,
    /// Whether every sender can wake its receiver.
    can_all_ranks_wake: bool,
    has_own_core: bool,
    /// Packets sent minus packets received. The sum over all ranks is the number of packets in flight.
    net_send_count: i64,
    payload_offset: usize,
    /// The received parts of long packets, by sender and lane.
    partial_packets: BTreeMap<(Rank, u8), Vec<u8>>,
}

impl<'job> Link<'job> {
    /// Collective: every rank must call it.
    pub fn open<M: Message>(job: &'job Job, charter: &Charter) -> Self {
        let host_communicator = &job.host_communicator;
        // The launcher may have pinned each rank to one core, so use the union of the affinity masks.
        let mut cores = system::CoreSet::default();
        host_communicator.all_reduce_into(
            &system::get_allowed_cores()[..],
            &mut cores[..],
            SystemOperation::bitwise_or(),
        );
        system::minimize_timer_slack();
        let wakeup_counters = WakeupCounters::create_shared(job, host_communicator);
        Self {
            wire: Wire::open(job, if charter.has_fault(Fault::PerTagFifo) { M::TAGS } else { 1 }),
            can_all_ranks_wake: system::CAN_WAKE
                && wakeup_counters.is_some()
                && host_communicator.size() == job.world.size(),
            wakeup_counters,
            has_own_core: cores.iter().map(|word| word.count_ones()).sum::<u32>() >= host_communicator.size() as u32,
            net_send_count: 0,
            payload_offset: 0,
            partial_packets: BTreeMap::new(),
        }
    }

    pub fn has_own_core(&self) -> bool {
        self.has_own_core
    }

    #[inline(always)]
    pub fn send_packet<M: BorshSerialize>(&mut self, to: Rank, lane: u8, packet: &Packet<M>, payload: &[u8]) {
        if let Some(wakeup_counters) = &self.wakeup_counters {
            wakeup_counters.record_send(to);
        }
        self.wire.send_packet(to, lane, packet, payload);
        if let Some(wakeup_counters) = &self.wakeup_counters {
            wakeup_counters.wake_rank(to);
        }
        self.net_send_count += 1;
    }

    /// Sends a protocol message of any length.
    #[inline(always)]
    pub fn send_message<M: Message>(&mut self, to: Rank, lane: u8, envelope: Envelope<M>, payload: &[u8]) {
        let (from, packet) = (envelope.from, Packet::Message(envelope));
        // A message without heap data grows at most fourfold, through the tags of nested enums.
        let is_always_short = !mem::needs_drop::<M>() && 4 * size_of::<Packet<M>>() <= PACKET_BYTES / 2;
        if is_always_short || borsh::object_length(&packet).is_ok_and(|length| length <= MAX_PART_BYTES) {
            return self.send_packet(to, lane, &packet, payload);
        }
        self.send_parts(from, to, lane, &borsh::to_vec(&packet).expect("a message must be serializable"), payload);
    }

    #[cold]
    fn send_parts(&mut self, from: Rank, to: Rank, lane: u8, bytes: &[u8], payload: &[u8]) {
        let mut parts = bytes.chunks(MAX_PART_BYTES).peekable();
        while let Some(part) = parts.next() {
            let header = Packet::<()>::Part { from, lane, length: part.len() as u32, is_last: parts.peek().is_none() };
            self.send_packet(to, lane, &header, &[part, payload].concat());
        }
    }

    /// Stores the part that has just been received, and returns the whole packet after its last part.
    #[cold]
    fn receive_part<M: Message>(&mut self, key: (Rank, u8), length: usize, is_last: bool) -> Option<Packet<M>> {
        let part = &self.wire.get_last_packet()[self.payload_offset..][..length];
        self.partial_packets.entry(key).or_default().extend(part);
        self.payload_offset += length;
        let bytes = is_last.then(|| self.partial_packets.remove(&key))??;
        Some(borsh::from_slice(&bytes).expect("all ranks must use the same packet encoding"))
    }

    pub fn send_log_packet(&mut self, to: Rank, packet: LogPacket, payload: &[u8]) {
        // The encoding of `Packet::Log` does not depend on the message type parameter.
        self.send_packet(to, 0, &Packet::<()>::Log(packet), payload);
    }

    /// Returns the receive buffer from the end of the last packet's header to the end of the buffer.
    pub fn get_payload(&self) -> &[u8] {
        &self.wire.get_last_packet()[self.payload_offset..]
    }

    #[inline(always)]
    pub fn receive_packet<M: Message>(&mut self) -> Option<Packet<M>> {
        // On an oversubscribed host an unsuccessful MPI poll yields the core, so check the wakeup counter first.
        if self.can_all_ranks_wake
            && !self.has_own_core
            && !self.wakeup_counters.as_ref().is_some_and(WakeupCounters::has_pending_packet)
        {
            self.wire.poll_sends();
            return None;
        }
        if self.has_own_core {
            // Polling here overlaps with the peer's turn. Otherwise it would delay the next send.
            self.wire.poll_sends();
        }
        let attempt_count = if self.has_own_core { RECEIVE_ATTEMPTS_WITH_OWN_CORE } else { 1 };
        if !(0..attempt_count).any(|_| self.wire.try_receive()) {
            return None;
        }
        let mut remaining_bytes = self.wire.get_last_packet();
        let packet = Packet::deserialize(&mut remaining_bytes).expect("all ranks must use the same packet encoding");
        self.payload_offset = PACKET_BYTES - remaining_bytes.len();
        if let Some(wakeup_counters) = &mut self.wakeup_counters {
            wakeup_counters.record_receive(packet.get_sender());
        }
        self.net_send_count -= 1;
        match packet {
            Packet::Part { from, lane, length, is_last } => self.receive_part((from, lane), length as usize, is_last),
            packet => Some(packet),
        }
    }

    /// Sleeps until a packet may have arrived, for at most `timeout`.
    pub fn wait_for_packet(&mut self, idle_duration: Nanos, timeout: Nanos) {
        let poll_interval =
            Duration::from_nanos((idle_duration / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL).min(timeout));
        let are_sends_complete = self.wire.poll_sends();
        let Some(wakeup_counters) = &self.wakeup_counters else { return thread::sleep(poll_interval) };
        if wakeup_counters.has_pending_packet() {
            // The pending packet has arrived, or its sender needs CPU time to complete the send.
            if idle_duration < MAX_POLL_INTERVAL { thread::yield_now() } else { thread::sleep(poll_interval) }
        } else if self.can_all_ranks_wake && are_sends_complete {
            wakeup_counters.wait_for_wakeup(Duration::from_nanos(timeout.min(MAX_SLEEP_DURATION)));
        } else {
            wakeup_counters.wait_for_wakeup(poll_interval);
        }
    }

    /// Receives and returns all in-flight packets. Collective: every rank must call it.
    pub fn drain_packets<M: Message>(&mut self, job: &Job) -> Vec<Packet<M>> {
        let mut undelivered_packets = Vec::new();
        while job.reduce_sum(self.net_send_count) > 0 {
            undelivered_packets.extend(self.receive_packet());
        }
        undelivered_packets
    }

    /// Every rank must call it after [`Link::drain_packets`].
    pub fn close(self) {
        self.wire.close();
    }
}
