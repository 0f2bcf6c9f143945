//! The global allocator, which keeps this library's data out of the program's heap. That heap is then the same in
//! every run, and a program that corrupts it cannot corrupt the simulation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::architecture::SHARED_ADDRESS;
use super::{Mode, get_mode};
use crate::protocol::SHARED_MEMORY_BYTES;

/// The offset of the simulator's heap in the shared memory, after the `Shared` header.
pub const HEAP_OFFSET: usize = 1 << 20;
const SERVER_HEAP_BYTES: usize = 1 << 30;
const ALIGNMENT: usize = 16;

/// The header of a heap, which one thread uses at a time. Its blocks follow it, and their sizes are powers of two.
#[repr(C, align(16))]
struct Heap {
    used_bytes: AtomicUsize,
    capacity: AtomicUsize,
    /// The first free block of each size. A free block starts with the address of the next one.
    free_lists: [AtomicUsize; 64],
}

thread_local! {
    /// The private heap of a fork server's main thread.
    static SERVER_HEAP: Cell<Option<&'static Heap>> = const { Cell::new(None) };
}

impl Heap {
    fn reset(&self, capacity: usize) {
        self.used_bytes.store(size_of::<Self>(), Relaxed);
        self.capacity.store(capacity, Relaxed);
        self.free_lists.iter().for_each(|list| list.store(0, Relaxed));
    }

    fn get_address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    fn contains(&self, block: *mut u8) -> bool {
        (block as usize).wrapping_sub(self.get_address()) < self.capacity.load(Relaxed)
    }
}

/// Returns the heap on which the calling thread allocates, or `None` for the system's.
fn select_heap() -> Option<&'static Heap> {
    match get_mode() {
        // SAFETY: the shared memory is mapped before any thread enters this mode, and any bits are a valid `Heap`.
        Mode::Simulator => Some(unsafe { &*((SHARED_ADDRESS + HEAP_OFFSET) as *const Heap) }),
        _ => SERVER_HEAP.get(),
    }
}

/// Frees every block of the shared heap.
///
/// # Safety
/// The caller must be in `Mode::Simulator`, and no earlier block may be used again.
pub unsafe fn reset_shared_heap() {
    select_heap().inspect(|heap| heap.reset(SHARED_MEMORY_BYTES - HEAP_OFFSET));
}

/// Gives the calling thread a private heap.
pub fn create_server_heap() -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, zeroed and never removed.
    let heap = unsafe {
        match libc::mmap(std::ptr::null_mut(), SERVER_HEAP_BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) {
            libc::MAP_FAILED => return Err(io::Error::last_os_error()),
            address => &*address.cast::<Heap>(),
        }
    };
    heap.reset(SERVER_HEAP_BYTES);
    SERVER_HEAP.set(Some(heap));
    Ok(())
}

fn get_size_class(layout: Layout) -> usize {
    layout.size().max(ALIGNMENT).next_power_of_two().trailing_zeros() as usize
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: each heap has one user at a time, and each block is either in use or on one free list.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the requirements are the same.
        let Some(heap) = select_heap() else { return unsafe { System.alloc(layout) } };
        let size_class = get_size_class(layout);
        let (block, offset) = (heap.free_lists[size_class].load(Relaxed) as *mut usize, heap.used_bytes.load(Relaxed));
        if layout.align() > ALIGNMENT || (block.is_null() && offset + (1 << size_class) > heap.capacity.load(Relaxed)) {
            return std::ptr::null_mut();
        }
        if block.is_null() {
            heap.used_bytes.store(offset + (1 << size_class), Relaxed);
            return (heap.get_address() + offset) as *mut u8;
        }
        // SAFETY: a free block starts with the address of the next one.
        heap.free_lists[size_class].store(unsafe { block.read() }, Relaxed);
        block.cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match select_heap() {
            Some(heap) if heap.contains(block) => {
                let free_list = &heap.free_lists[get_size_class(layout)];
                // SAFETY: the block is unused, aligned, and at least one word long.
                unsafe { block.cast::<usize>().write(free_list.load(Relaxed)) };
                free_list.store(block as usize, Relaxed);
            }
            // A block of another heap is leaked.
            Some(_) => {}
            // SAFETY: a thread with no heap of its own never gets a block from another thread.
            None => unsafe { System.dealloc(block, layout) },
        }
    }
}
