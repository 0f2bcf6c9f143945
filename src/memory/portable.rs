//! Memory statistics on systems other than Linux, where physical memory is the only limit that is applied.

use sysinfo::{Pid, Process, ProcessesToUpdate, System};

pub fn get_available_bytes(_worker_count: usize) -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    system.available_memory()
}

pub fn get_max_thread_count() -> Option<usize> {
    None
}

pub fn get_used_bytes() -> u64 {
    let own_pid = Pid::from_u32(std::process::id());
    let mut system = System::new();
    system.refresh_processes(ProcessesToUpdate::Some(&[own_pid]), false);
    system.process(own_pid).map_or(0, Process::memory)
}
