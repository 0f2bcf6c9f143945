//! The memory that all processes of a job map at the same address.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::SeqCst};

use super::architecture::SHARED_ADDRESS;
use super::{Mode, get_mode, heap};
use crate::protocol::{RunOptions, SHARED_MEMORY_BYTES};
use crate::simulation::{MAX_THREADS, Simulation};

#[repr(C)]
pub struct Shared {
    simulation: AtomicPtr<RefCell<Simulation>>,
    pub has_ended: AtomicBool,
    /// Whether this library has failed, which says nothing about the program.
    pub has_panicked: AtomicBool,
    pub running_rank: AtomicU32,
    /// The process and thread id of a thread that has handed over for the last time, but may still exist.
    pub exiting_thread: AtomicU64,
    /// Hashes of the return addresses after which a busy-wait has begun. They only speed up its detection.
    pub sites_before_spin: [AtomicU32; 1024],
    /// A futex for each thread, which is 1 when the thread may run.
    pub turns: [AtomicU32; MAX_THREADS],
}

const _: () = assert!(size_of::<Shared>() <= heap::HEAP_OFFSET);

static SHARED: OnceLock<&Shared> = OnceLock::new();

pub fn map_shared_memory(file: &File) -> io::Result<()> {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
    // SAFETY: without `MAP_FIXED`, the address is only a hint, so no mapping is replaced.
    let address =
        unsafe { libc::mmap(SHARED_ADDRESS as _, SHARED_MEMORY_BYTES, protection, flags, file.as_raw_fd(), 0) };
    if address as usize != SHARED_ADDRESS {
        return Err(io::Error::other("cannot map 4 GiB of address space for the simulation: raise `ulimit -v`"));
    }
    // SAFETY: the mapping is never removed, and `Shared` consists of atomics, which start as zeros.
    SHARED.get_or_init(|| unsafe { &*address.cast() });
    Ok(())
}

pub fn get_shared() -> &'static Shared {
    SHARED.get().expect("the shared memory is mapped")
}

/// Discards the previous run, and creates the next one.
///
/// # Safety
/// The caller must be in `Mode::Simulator`, and no process may hold a value from the shared heap.
pub unsafe fn reset_simulation(options: &RunOptions) {
    // SAFETY: the requirements are the same.
    unsafe { heap::reset_shared_heap() };
    let shared = get_shared();
    shared.simulation.store(Box::leak(Box::new(RefCell::new(Simulation::new(options.clone())))), SeqCst);
    shared.has_ended.store(false, SeqCst);
    shared.has_panicked.store(false, SeqCst);
    shared.exiting_thread.store(0, SeqCst);
    shared.turns[..options.rank_count as usize].iter().for_each(|turn| turn.store(0, SeqCst));
}

/// Ends the borrow of a thread that died while it used the simulation.
///
/// # Safety
/// The caller must be in `Mode::Simulator`, and the thread that ran last must no longer exist.
pub unsafe fn salvage_simulation() {
    let cell = get_shared().simulation.load(SeqCst);
    // SAFETY: nothing refers to the cell, and its value is moved exactly once.
    unsafe { cell.write(RefCell::new(cell.read().into_inner())) };
}

/// Runs `operation` on the simulation. Returns `None` if a signal has interrupted another such operation.
pub fn try_with_simulation<T>(operation: impl FnOnce(&mut Simulation) -> T) -> Option<T> {
    assert!(get_mode() == Mode::Simulator);
    // SAFETY: `reset_simulation` has stored a valid pointer, and only one thread runs in `Mode::Simulator`.
    let simulation = unsafe { get_shared().simulation.load(SeqCst).as_ref() }?;
    Some(operation(&mut *simulation.try_borrow_mut().ok()?))
}

pub fn with_simulation<T>(operation: impl FnOnce(&mut Simulation) -> T) -> T {
    try_with_simulation(operation).expect("the simulation is not borrowed")
}
