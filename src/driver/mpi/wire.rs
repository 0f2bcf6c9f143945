//! Non-blocking sends and receives of small packets, behind a safe interface.
//!
//! The `mpi` crate ties a request to a scope, which prevents buffer reuse in a run of unbounded length. This module
//! manages lifetimes manually: a buffer is neither freed nor accessed while MPI owns it.

#![expect(unsafe_code, reason = "requests outlive any scope")]

use std::{
    collections::VecDeque,
    io::{self, Write},
    marker::PhantomData,
    ptr::NonNull,
};

use borsh::BorshSerialize;
use mpi::{ffi, raw::AsRaw};

use super::Job;
use crate::guild::Rank;

/// Below the smallest eager limit, Open MPI's 4 KiB on shared memory, so that a send needs no handshake.
pub const PACKET_BYTES: usize = 3968;

type PacketBuffer = [u8; PACKET_BYTES];

/// Serializes `content` and `payload` into `buffer`, and returns the packet length.
fn write_packet(buffer: &mut PacketBuffer, content: &impl BorshSerialize, payload: &[u8]) -> usize {
    let mut writer = PacketWriter { buffer, length: 0 };
    content.serialize(&mut writer).expect("PacketWriter is infallible");
    if !payload.is_empty() {
        writer.write_all(payload).expect("PacketWriter is infallible");
    }
    writer.length
}

/// Unlike the `Write` implementation of a slice, never writes partially, so each field compiles to one store.
struct PacketWriter<'a> {
    buffer: &'a mut PacketBuffer,
    length: usize,
}

impl Write for PacketWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A packet-sized buffer, and the request that may be using it.
struct RequestSlot {
    /// A raw pointer instead of a `Box`, because moving a `Box` asserts that its contents are not aliased.
    buffer: NonNull<PacketBuffer>,
    request: ffi::MPI_Request,
}

impl RequestSlot {
    fn new() -> Self {
        // SAFETY: the `mpi` crate defines this constant once and never writes it.
        let request = unsafe { ffi::RSMPI_REQUEST_NULL };
        Self { buffer: NonNull::from(Box::leak(Box::new([0; PACKET_BYTES]))), request }
    }

    /// Returns whether the request is complete, so that MPI no longer accesses the buffer.
    fn is_complete(&mut self) -> bool {
        let mut completion_flag = 0;
        // SAFETY: `request` is null or live, and MPI sets it to null when it completes.
        unsafe { ffi::MPI_Test(&mut self.request, &mut completion_flag, ffi::RSMPI_STATUS_IGNORE) };
        completion_flag != 0
    }
}

/// One rank's endpoint of all its channels. If dropped without [`Wire::close`], it leaks the buffers that MPI may use.
pub struct Wire<'job> {
    communicator: ffi::MPI_Comm,
    /// One pre-posted `MPI_ANY_SOURCE` receive per lane, which preserves FIFO order per sender.
    receive_slots: Vec<RequestSlot>,
    /// The lane of the completed receive. It is reposted after the thief's turn, which reduces reply latency.
    completed_receive_index: Option<usize>,
    /// Incomplete sends, oldest first.
    pending_sends: VecDeque<RequestSlot>,
    free_slots: Vec<RequestSlot>,
    job: PhantomData<&'job Job>,
}

impl<'job> Wire<'job> {
    pub fn open(job: &'job Job, lane_count: u8) -> Self {
        let receive_slots = (0..lane_count).map(|_| RequestSlot::new()).collect();
        let mut wire = Self {
            communicator: job.world.as_raw(),
            receive_slots,
            completed_receive_index: None,
            pending_sends: VecDeque::new(),
            free_slots: Vec::new(),
            job: PhantomData,
        };
        (0..lane_count.into()).for_each(|lane| wire.post_receive(lane));
        wire
    }

    /// Starts a send of `content` followed by `payload`. Never blocks, regardless of the receiver's backlog.
    pub fn send_packet(&mut self, to: Rank, lane: u8, content: &impl BorshSerialize, payload: &[u8]) {
        if self.free_slots.is_empty() {
            self.poll_sends();
        }
        // Moving the slot after the send would stall until the packet has left this core's store buffer.
        self.pending_sends.push_back(self.free_slots.pop().unwrap_or_else(RequestSlot::new));
        let slot = self.pending_sends.back_mut().expect("pending_sends is non-empty after push_back");
        // SAFETY: a free or new slot has no request, so the buffer is ours to write. It then stays
        // in `pending_sends`, unwritten, until the request is done. `job` keeps MPI initialized.
        unsafe {
            let length = write_packet(slot.buffer.as_mut(), content, payload) as i32;
            let buffer = slot.buffer.as_ptr().cast();
            ffi::MPI_Isend(
                buffer,
                length,
                ffi::RSMPI_UINT8_T,
                to.0 as i32,
                lane.into(),
                self.communicator,
                &mut slot.request,
            );
        }
    }

    /// Drives MPI progress on pending sends, and returns whether all are complete. Sends may stall without this call.
    pub fn poll_sends(&mut self) -> bool {
        while self.pending_sends.front_mut().is_some_and(RequestSlot::is_complete) {
            self.free_slots.extend(self.pending_sends.pop_front());
        }
        self.pending_sends.is_empty()
    }

    /// Returns whether a packet has arrived. [`Wire::get_last_packet`] then returns its buffer.
    pub fn try_receive(&mut self) -> bool {
        self.repost_receive();
        self.completed_receive_index = self.receive_slots.iter_mut().position(RequestSlot::is_complete);
        self.completed_receive_index.is_some()
    }

    /// Returns the buffer that the last [`Wire::try_receive`] filled, or an empty slice if that call returned `false`.
    pub fn get_last_packet(&self) -> &[u8] {
        // SAFETY: this receive is done, and is not posted again while `self` is borrowed.
        self.completed_receive_index.map_or(&[], |lane| unsafe { self.receive_slots[lane].buffer.as_ref() })
    }

    /// Cancels the receives and frees the buffers. No packet may be in flight in either direction.
    pub fn close(mut self) {
        self.repost_receive();
        for slot in &mut self.receive_slots {
            // SAFETY: every receive is live now.
            unsafe { ffi::MPI_Cancel(&mut slot.request) };
        }
        for mut slot in self.receive_slots.into_iter().chain(self.pending_sends).chain(self.free_slots) {
            // SAFETY: after the wait MPI is done with the buffer, a box that nothing else refers to.
            unsafe {
                ffi::MPI_Wait(&mut slot.request, ffi::RSMPI_STATUS_IGNORE);
                drop(Box::from_raw(slot.buffer.as_ptr()));
            }
        }
    }

    fn repost_receive(&mut self) {
        if let Some(lane) = self.completed_receive_index.take() {
            self.post_receive(lane);
        }
    }

    fn post_receive(&mut self, lane: usize) {
        let slot = &mut self.receive_slots[lane];
        let (buffer, length) = (slot.buffer.as_ptr().cast(), size_of::<PacketBuffer>() as i32);
        // SAFETY: the slot has no live request, and its buffer is not read until this one is done.
        unsafe {
            ffi::MPI_Irecv(
                buffer,
                length,
                ffi::RSMPI_UINT8_T,
                ffi::RSMPI_ANY_SOURCE,
                lane as i32,
                self.communicator,
                &mut slot.request,
            );
        }
    }
}
