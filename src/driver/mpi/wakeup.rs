//! Shared-memory counters with which ranks on one host wake each other. Message data is sent only through MPI.
//!
//! A wakeup counter is the number of packets sent to its rank. The rank sleeps only while the counter equals its
//! receive count. The futex wait compares the two atomically, so no wakeup is lost.

#![expect(unsafe_code, reason = "the wakeup counters are in shared memory")]

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use memmap2::{MmapOptions, MmapRaw};
use mpi::{
    collective::SystemOperation,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Root},
};
use tempfile::NamedTempFile;

use super::{Job, system};
use crate::guild::Rank;

const SHARED_MEMORY_DIRECTORY: &str = "/dev/shm";

/// Padded to prevent false sharing.
#[repr(C)]
struct WakeupCounter {
    sent_count: AtomicU32,
    is_sleeping: AtomicU32,
    padding: [AtomicU32; 30],
}

/// The wakeup counters of the ranks on one host.
pub struct WakeupCounters {
    shared_memory: MmapRaw,
    /// Maps each rank to its counter index, or to `None` if the rank is on another host.
    counter_indexes: Vec<Option<usize>>,
    own_index: usize,
    received_count: u32,
}

impl WakeupCounters {
    /// Creates the counters. Collective over `host_communicator`: returns `Some` on all of its ranks or on none.
    ///
    /// Uses a memory-mapped file, because MPI aborts the job if it cannot allocate a shared window.
    pub fn create_shared(job: &Job, host_communicator: &SimpleCommunicator) -> Option<Self> {
        let mut ranks = vec![0; host_communicator.size() as usize];
        host_communicator.all_gather_into(&job.get_rank().0, &mut ranks[..]);
        let mut counter_indexes = vec![None; job.get_rank_count() as usize];
        for (index, &rank) in ranks.iter().enumerate() {
            counter_indexes[rank as usize] = Some(index);
        }

        let size_bytes = ranks.len() * size_of::<WakeupCounter>();
        let mut file_id: u64 = rand::random();
        let file = if host_communicator.rank() == 0 { create_shared_file(file_id, size_bytes).ok() } else { None };
        host_communicator.process_at_rank(0).broadcast_into(&mut file_id);
        let shared_memory = map_shared_file(file_id, size_bytes).ok();
        let mut mapped_count = 0;
        host_communicator.all_reduce_into(
            &i32::from(shared_memory.is_some()),
            &mut mapped_count,
            SystemOperation::sum(),
        );
        // Unlink the file, so that the kernel frees it when the last rank exits, even after a crash.
        drop(file);
        if mapped_count < host_communicator.size() {
            return None;
        }
        Some(Self {
            shared_memory: shared_memory?,
            counter_indexes,
            own_index: host_communicator.rank() as usize,
            received_count: 0,
        })
    }

    fn as_slice(&self) -> &[WakeupCounter] {
        // SAFETY: the mapping starts at a page, and lasts as long as `self`. Its file was filled with zeros,
        // which are valid wakeup counters, and all ranks touch it only through these atomics.
        unsafe {
            std::slice::from_raw_parts(
                self.shared_memory.as_ptr().cast(),
                self.shared_memory.len() / size_of::<WakeupCounter>(),
            )
        }
    }

    fn get_counter(&self, rank: Rank) -> Option<&WakeupCounter> {
        self.counter_indexes[rank.to_index()].map(|index| &self.as_slice()[index])
    }

    fn get_own_counter(&self) -> &WakeupCounter {
        &self.as_slice()[self.own_index]
    }

    /// Increments the counter of rank `to`. Must be called before the packet is sent.
    pub fn record_send(&self, to: Rank) {
        if let Some(counter) = self.get_counter(to) {
            counter.sent_count.fetch_add(1, SeqCst);
        }
    }

    /// Wakes rank `to` if it is sleeping. Must follow [`Self::record_send`].
    pub fn wake_rank(&self, to: Rank) {
        if let Some(counter) = self.get_counter(to)
            && counter.is_sleeping.load(SeqCst) == 1
            && counter.is_sleeping.swap(0, SeqCst) == 1
        {
            system::wake_waiter(&counter.sent_count);
        }
    }

    /// Increments `received_count` if rank `from` is on this host.
    pub fn record_receive(&mut self, from: Rank) {
        self.received_count = self.received_count.wrapping_add(self.get_counter(from).is_some().into());
    }

    /// Returns whether a rank on this host has recorded a send that this rank has not received.
    pub fn has_pending_packet(&self) -> bool {
        self.get_own_counter().sent_count.load(SeqCst) != self.received_count
    }

    /// Sleeps until a wakeup, a signal or `timeout`. Returns immediately if a packet is pending.
    pub fn wait_for_wakeup(&self, timeout: Duration) {
        self.get_own_counter().is_sleeping.store(1, SeqCst);
        system::sleep_while_equal(&self.get_own_counter().sent_count, self.received_count, timeout);
        self.get_own_counter().is_sleeping.store(0, SeqCst);
    }
}

fn format_file_name(file_id: u64) -> String {
    format!("gildia-{file_id:016x}")
}

/// Creates a zero-filled file that is deleted on drop.
fn create_shared_file(file_id: u64, size_bytes: usize) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(&format_file_name(file_id))
        .rand_bytes(0)
        .tempfile_in(SHARED_MEMORY_DIRECTORY)?;
    // `set_len` would create a sparse file, and the first counter write on a full file system would raise SIGBUS.
    file.write_all(&vec![0; size_bytes])?;
    Ok(file)
}

fn map_shared_file(file_id: u64, size_bytes: usize) -> io::Result<MmapRaw> {
    let file = File::options()
        .read(true)
        .write(true)
        .open(Path::new(SHARED_MEMORY_DIRECTORY).join(format_file_name(file_id)))?;
    MmapOptions::new().len(size_bytes).map_raw(&file)
}
