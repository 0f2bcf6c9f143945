//! Available and used memory of this process, and the thread count that its resource limits allow.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;

use std::{sync::LazyLock, thread};

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(not(target_os = "linux"))]
use self::portable as platform;

/// Reserved for the allocations that every command makes regardless of its input size.
const RESERVED_BYTES: u64 = 16 << 20;

/// Returns the bytes that this process can still allocate within physical memory, its cgroup limits and `ulimit`.
pub fn get_available_memory() -> u64 {
    platform::get_available_bytes(get_worker_thread_count()).saturating_sub(RESERVED_BYTES)
}

/// Returns the bytes that this process has allocated. On Linux this includes non-resident pages, as `ulimit` does.
pub fn get_used_memory() -> u64 {
    platform::get_used_bytes()
}

/// Returns the number of cores, capped by the number of threads that the `ulimit` memory limits allow.
pub fn get_worker_thread_count() -> usize {
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    platform::get_max_thread_count().map_or(core_count, |max_thread_count| max_thread_count.clamp(1, core_count))
}

/// Whether `ulimit -v` or `ulimit -d` is set. These limit virtual memory, whereas cgroups limit resident memory.
pub fn has_ulimit() -> bool {
    // Cached, because a sweep calls this function once per point.
    static HAS_ULIMIT: LazyLock<bool> = LazyLock::new(|| platform::get_max_thread_count().is_some());
    *HAS_ULIMIT
}
