//! MPI initialization, collective operations and finalization. None of these count as protocol messages.

use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

use mpi::{
    collective::SystemOperation,
    datatype::PartitionMut,
    environment::Universe,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Root},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::driver::{RunError, Signals};
use crate::guild::Rank;

/// This process's handle to the MPI job. Dropping it finalizes MPI, so every rank must drop it.
pub struct Job {
    pub(super) world: SimpleCommunicator,
    /// The ranks that share memory with this rank. Must be dropped before `_universe` finalizes MPI.
    pub(super) host_communicator: SimpleCommunicator,
    panic_exit_code: u8,
    _universe: Universe,
}

impl Drop for Job {
    fn drop(&mut self) {
        // `MPI_Finalize` would deadlock, because the other ranks are waiting for this rank.
        if thread::panicking() {
            Self::abort(self.panic_exit_code);
        }
    }
}

impl Job {
    /// Initializes MPI. A later panic aborts the job with `panic_exit_code`, so that the other ranks do not hang.
    ///
    /// The thread level is `MPI_THREAD_SINGLE`, so the process must not spawn threads. Higher levels enable locking in
    /// Open MPI, which reduces the message rate by 10%.
    ///
    /// # Panics
    /// If called twice.
    pub fn initialize(panic_exit_code: u8) -> Self {
        let universe = mpi::initialize().expect("MPI must be initialized only once");
        Self {
            world: universe.world(),
            host_communicator: universe.world().split_shared(0),
            panic_exit_code,
            _universe: universe,
        }
    }

    /// Returns the name and version of the loaded MPI library.
    pub fn get_library_version() -> String {
        let version_text = mpi::environment::library_version().unwrap_or_default();
        let name = version_text.split([',', '\n', '\0']).next().unwrap_or_default();
        name.split_whitespace().filter(|&token| token != "Version:").collect::<Vec<_>>().join(" ")
    }

    /// Aborts all ranks of the job with `exit_code`.
    pub fn abort(exit_code: u8) -> ! {
        // Launchers discard output that they have not yet forwarded, such as the error message.
        thread::sleep(Duration::from_millis(100));
        SimpleCommunicator::world().abort(exit_code.into())
    }

    /// Returns this process's rank.
    pub fn get_rank(&self) -> Rank {
        Rank(self.world.rank() as u32)
    }

    /// Returns the number of ranks.
    pub fn get_rank_count(&self) -> u32 {
        self.world.size() as u32
    }

    /// Returns the lowest rank whose `condition` is true. Collective: every rank must call it.
    pub fn find_first_rank(&self, condition: bool) -> Option<Rank> {
        // The sentinel is not `u32::MAX`, because `MPI_MIN` in MPICH 4.0 compares unsigned integers as signed.
        let (sentinel, mut first_rank) = (self.get_rank_count(), 0);
        self.world.all_reduce_into(
            &if condition { self.get_rank().0 } else { sentinel },
            &mut first_rank,
            SystemOperation::min(),
        );
        (first_rank != sentinel).then_some(Rank(first_rank))
    }

    /// Returns the `value` of rank 0. Collective: every rank must call it.
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(&self, value: &T) -> T {
        let (root, mut bytes) = (self.world.process_at_rank(0), encode_json(value));
        let mut length = bytes.len();
        root.broadcast_into(&mut length);
        bytes.resize(length, 0);
        root.broadcast_into(&mut bytes[..]);
        decode_json(&bytes)
    }

    /// Returns the `value` of every other rank on rank 0, and `None` elsewhere. Collective: every rank must call it.
    pub(super) fn gather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Option<Vec<T>> {
        let (root, bytes) = (self.world.process_at_rank(0), encode_json(value));
        let mut lengths = vec![0; self.get_rank_count() as usize];
        self.world.all_gather_into(&(bytes.len() as i32), &mut lengths[..]);
        if self.get_rank() != Rank(0) {
            root.gather_varcount_into(&bytes[..]);
            return None;
        }
        let offsets: Vec<i32> = lengths
            .iter()
            .scan(0, |total_length, length| Some(std::mem::replace(total_length, *total_length + length)))
            .collect();
        let mut receive_buffer = vec![0u8; lengths.iter().sum::<i32>() as usize];
        root.gather_varcount_into_root(
            &bytes[..],
            &mut PartitionMut::new(&mut receive_buffer[..], &lengths[..], &offsets[..]),
        );
        Some(
            offsets
                .iter()
                .zip(&lengths)
                .skip(1)
                .map(|(&offset, &length)| decode_json(&receive_buffer[offset as usize..][..length as usize]))
                .collect(),
        )
    }

    /// Executes a barrier and returns the run's start time. Collective: every rank must call it.
    ///
    /// Ranks exit a barrier milliseconds apart, so all ranks of a host use the start time of the host's first rank.
    pub(super) fn synchronize_start(&self) -> Instant {
        let get_wall_time = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        self.world.barrier();
        let mut start_time = get_wall_time();
        self.host_communicator.process_at_rank(0).broadcast_into(&mut start_time);
        let elapsed = Duration::from_nanos(get_wall_time().saturating_sub(start_time));
        Instant::now() - elapsed
    }

    /// Polls a barrier with exponential backoff. Returns an error on SIGINT or SIGTERM.
    pub(super) fn wait_for_all_ranks(&self, signals: &Signals) -> Result<(), RunError> {
        let (mut barrier, mut sleep_duration) = (self.world.immediate_barrier(), Duration::from_micros(50));
        while let Err(pending_barrier) = barrier.test() {
            barrier = pending_barrier;
            if let Err(error) = signals.check_termination() {
                // A barrier cannot be cancelled, and the process is about to exit.
                std::mem::forget(barrier);
                return Err(error);
            }
            thread::sleep(sleep_duration);
            sleep_duration = (sleep_duration * 2).min(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Returns the sum of `value` over all ranks. Collective: every rank must call it.
    pub(super) fn reduce_sum(&self, value: i64) -> i64 {
        let mut sum = 0;
        self.world.all_reduce_into(&value, &mut sum, SystemOperation::sum());
        sum
    }
}

fn encode_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the value must be serializable as JSON")
}

fn decode_json<T: DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).expect("all ranks must use the same JSON schema")
}
