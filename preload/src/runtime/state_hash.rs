//! Hashes the running thread's memory, to find out whether a loop changes anything.

use std::ops::Range;
use std::sync::OnceLock;

use super::architecture::call_kernel;
use super::get_stack_range;
use super::modules::LoadedModule;
use crate::protocol::mix_hash;
use crate::simulation::HashScope;

const INNERMOST_STACK_BYTES: usize = 2048;

struct ProgramMemory {
    static_data: Vec<Range<usize>>,
    /// The start of the program's part of the `brk` heap. `None` if a sanitizer has replaced `malloc`.
    heap_start: Option<usize>,
}

static PROGRAM_MEMORY: OnceLock<ProgramMemory> = OnceLock::new();

/// Selects the static data of the executable, of its own libraries, and of libc, which has the state of `rand`.
pub fn record_program_memory(modules: &[LoadedModule], heap_start: Option<usize>) {
    let is_included = |module: &&LoadedModule| {
        let is_system_library = module.path.starts_with("/lib") || module.path.starts_with("/usr/lib");
        let is_foreign = is_system_library || module.is_mpi_implementation() || module.is_this_library();
        !is_foreign || module.has_name_prefix("libc.")
    };
    let static_data = modules.iter().filter(is_included).flat_map(|module| module.data.clone()).collect();
    PROGRAM_MEMORY.get_or_init(|| ProgramMemory { static_data, heap_start });
}

/// Returns a hash of the state in `scope`, and the number of bytes hashed. Without access to the heap, no two hashes
/// of `HashScope::Memory` are equal.
///
/// # Safety
/// `stack_start` must be within the calling thread's live stack.
pub unsafe fn hash_state(stack_start: usize, scope: HashScope) -> (u64, usize) {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static UNIQUE_HASH: AtomicU64 = AtomicU64::new(0);
    match scope {
        // SAFETY: the requirements are the same.
        HashScope::Stack => (unsafe { hash_innermost_frames(stack_start) }, INNERMOST_STACK_BYTES),
        HashScope::Memory if PROGRAM_MEMORY.get().is_some_and(|memory| memory.heap_start.is_some()) => {
            // SAFETY: as above.
            unsafe { hash_memory(stack_start) }
        }
        HashScope::Memory => (UNIQUE_HASH.fetch_add(1, Relaxed), 0),
    }
}

/// Returns the stack above `start`, which is empty on a signal stack or in a coroutine.
fn get_live_stack(start: usize) -> Range<usize> {
    let stack = get_stack_range();
    if stack.contains(&start) { start..stack.end } else { start..start }
}

/// # Safety
/// As for [`hash_state`].
pub unsafe fn hash_innermost_frames(stack_start: usize) -> u64 {
    let stack = get_live_stack(stack_start);
    // SAFETY: the live stack is mapped.
    unsafe { hash_range(0, stack.start..stack.end.min(stack.start + INNERMOST_STACK_BYTES)) }
}

/// # Safety
/// As for [`hash_state`].
pub unsafe fn hash_memory(stack_start: usize) -> (u64, usize) {
    let memory = PROGRAM_MEMORY.get().expect("the fork server has recorded the program's memory");
    // SAFETY: an invalid address only reads the end of the heap. glibc's copy of it may be stale in a signal handler.
    let heap = memory.heap_start.map(|start| start..unsafe { call_kernel(libc::SYS_brk, [0; 6]) } as usize);
    let ranges = memory.static_data.iter().cloned().chain(heap).chain([get_live_stack(stack_start)]);
    ranges.fold((0, 0), |(hash, byte_count), range| {
        let length = range.len();
        // SAFETY: all these ranges are mapped, and no other thread runs.
        (unsafe { hash_range(hash, range) }, byte_count + length)
    })
}

/// # Safety
/// The range must be readable.
unsafe fn hash_range(hash: u64, range: Range<usize>) -> u64 {
    // SAFETY: the caller guarantees the range.
    hash_bytes(hash, unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) })
}

pub fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    // Independent lanes hide the latency of the multiplication.
    let mut lanes = [hash; 8];
    let (blocks, remainder) = bytes.as_chunks::<64>();
    for block in blocks {
        for (lane, word) in lanes.iter_mut().zip(block.as_chunks::<8>().0) {
            *lane = (lane.rotate_left(23) ^ u64::from_ne_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
    let tail = remainder.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    lanes.into_iter().fold(tail, mix_hash)
}
