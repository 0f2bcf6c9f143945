//! Memory limits on Linux: physical memory, `ulimit -v`, `ulimit -d` and cgroups. proc(5) documents the file formats.

use std::{fs, path::Path};

use rustix::process::{Resource, getrlimit};

const KIB: u64 = 1 << 10;
const STACK_BYTES: u64 = 2 << 20;
/// Address space per thread: its stack and the arena that glibc's malloc reserves for it.
const THREAD_BYTES: u64 = STACK_BYTES + (64 << 20);

/// The mount point, file names and keys of one cgroup version.
#[derive(Debug, PartialEq)]
struct CgroupLayout {
    root: &'static str,
    /// Includes `memory.high`, above which the kernel throttles a process until it frees memory.
    limit_files: &'static [&'static str],
    /// The `memory.stat` keys of unreclaimable memory. The page cache is reclaimable, except shared memory and tmpfs.
    unreclaimable_keys: [&'static str; 2],
}

const CGROUP_V1: CgroupLayout = CgroupLayout {
    root: "/sys/fs/cgroup/memory",
    limit_files: &["memory.limit_in_bytes"],
    unreclaimable_keys: ["total_rss", "total_shmem"],
};
const CGROUP_V2: CgroupLayout = CgroupLayout {
    root: "/sys/fs/cgroup",
    limit_files: &["memory.max", "memory.high"],
    unreclaimable_keys: ["anon", "shmem"],
};

/// Returns the bytes available under the lowest limit, after `worker_count` worker threads have started.
pub fn get_available_bytes(worker_count: usize) -> u64 {
    let physical_bytes = parse_available_bytes(&read_proc_file("/proc/meminfo"));
    let limits = [physical_bytes, get_ulimit_available_bytes(worker_count), get_cgroup_available_bytes()];
    limits.into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// Returns the number of threads that fit in a quarter of the `ulimit` memory limits, or `None` if neither is set.
pub fn get_max_thread_count() -> Option<usize> {
    let address_space_bytes = get_soft_limit_bytes(Resource::As);
    let data_bytes = get_soft_limit_bytes(Resource::Data);
    let thread_count = (address_space_bytes / THREAD_BYTES).min(data_bytes / STACK_BYTES) / 4;
    (address_space_bytes.min(data_bytes) < u64::MAX).then_some(thread_count as usize)
}

/// Returns the size of the data segment, which includes the heap and the thread stacks.
pub fn get_used_bytes() -> u64 {
    parse_field(&read_proc_file("/proc/self/status"), "VmData").unwrap_or(0) * KIB
}

fn get_soft_limit_bytes(resource: Resource) -> u64 {
    getrlimit(resource).current.unwrap_or(u64::MAX)
}

fn get_ulimit_available_bytes(worker_count: usize) -> Option<u64> {
    let status = read_proc_file("/proc/self/status");
    // The total includes the main thread and the dispatcher thread.
    let pending_thread_count = (worker_count as u64 + 2).saturating_sub(parse_field(&status, "Threads")?);
    let address_space_bytes = get_soft_limit_bytes(Resource::As).saturating_sub(parse_field(&status, "VmSize")? * KIB);
    let data_bytes = get_soft_limit_bytes(Resource::Data).saturating_sub(parse_field(&status, "VmData")? * KIB);
    // malloc shares an arena if it cannot map a new one, so reserve at most half of the address space for threads.
    let thread_reserve_bytes = (pending_thread_count * THREAD_BYTES).min(address_space_bytes / 2);
    let stack_reserve_bytes = pending_thread_count * STACK_BYTES;
    Some((address_space_bytes - thread_reserve_bytes).min(data_bytes.saturating_sub(stack_reserve_bytes)))
}

/// Returns the minimum over the process's cgroups and their ancestors, where Slurm and systemd set the limit.
fn get_cgroup_available_bytes() -> Option<u64> {
    let memberships = read_proc_file("/proc/self/cgroup");
    let mut available_byte_counts = Vec::new();
    for (layout, path) in memberships.lines().filter_map(parse_cgroup_line) {
        available_byte_counts.extend(path.ancestors().filter_map(|group_path| layout.read_available_bytes(group_path)));
    }
    available_byte_counts.into_iter().min()
}

/// Returns an empty string if the file is unreadable. Decoding is lossy, because a process name need not be UTF-8.
fn read_proc_file(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Parses the number in the line `key: number [kB]` of `/proc/meminfo` or `/proc/PID/status`.
fn parse_field(text: &str, key: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

fn parse_available_bytes(meminfo: &str) -> Option<u64> {
    let parse_bytes = |key| parse_field(meminfo, key).map(|kibibytes| kibibytes * KIB);
    parse_bytes("MemAvailable").or_else(|| {
        // Kernels before 3.14 have no `MemAvailable`.
        let cache_bytes: u64 = ["Buffers", "Cached", "SReclaimable"].into_iter().filter_map(parse_bytes).sum();
        Some((parse_bytes("MemFree")? + cache_bytes).saturating_sub(parse_bytes("Shmem").unwrap_or(0)))
    })
}

/// Parses `hierarchy-ID:controller-list:cgroup-path`. Returns `None` for a v1 hierarchy without the memory controller.
fn parse_cgroup_line(line: &str) -> Option<(CgroupLayout, &Path)> {
    let (hierarchy_id, remainder) = line.split_once(':')?;
    let (controllers, path) = remainder.split_once(':')?;
    let layout = match hierarchy_id {
        "0" => CGROUP_V2,
        _ if controllers.split(',').any(|name| name == "memory") => CGROUP_V1,
        _ => return None,
    };
    Some((layout, Path::new(path.trim_start_matches('/'))))
}

impl CgroupLayout {
    /// Returns `None` if the cgroup at `group_path` has no limit, or is not visible in this container.
    fn read_available_bytes(&self, group_path: &Path) -> Option<u64> {
        let read_file =
            |file_name: &str| fs::read_to_string(Path::new(self.root).join(group_path).join(file_name)).ok();
        let limit_bytes: u64 =
            self.limit_files.iter().filter_map(|file_name| read_file(file_name)?.trim().parse().ok()).min()?;
        let statistics = read_file("memory.stat")?;
        let entries = statistics.lines().filter_map(|line| line.split_once(' '));
        let unreclaimable_entries = entries.filter(|(key, _)| self.unreclaimable_keys.contains(key));
        let unreclaimable_bytes = unreclaimable_entries.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(limit_bytes.saturating_sub(unreclaimable_bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_is_matched_by_whole_key_at_line_start() {
        let status = "Name:\tVmData: 1 (x)\nVmDataX:\t2 kB\nVmData:\t     360 kB\nThreads:\t4\n";
        assert_eq!(parse_field(status, "VmData"), Some(360));
        assert_eq!(parse_field(status, "Threads"), Some(4));
        assert_eq!(parse_field(status, "VmSize"), None);
    }

    #[test]
    fn available_memory_is_estimated_if_kernel_does_not_report_it() {
        let meminfo = "MemFree: 100 kB\nBuffers: 20 kB\nSwapCached: 999 kB\nCached: 30 kB\nShmem: 10 kB\n";
        assert_eq!(parse_available_bytes(meminfo), Some(140 * KIB));
        assert_eq!(parse_available_bytes(&format!("{meminfo}MemAvailable: 120 kB\n")), Some(120 * KIB));
        assert_eq!(parse_available_bytes(""), None);
    }

    #[test]
    fn cgroup_line_selects_layout_and_keeps_colons_in_path() {
        assert_eq!(parse_cgroup_line("0::/pod:a/b"), Some((CGROUP_V2, Path::new("pod:a/b"))));
        assert_eq!(parse_cgroup_line("4:cpu,memory:/job"), Some((CGROUP_V1, Path::new("job"))));
        assert_eq!(parse_cgroup_line("1:name=memory:/job"), None);
    }
}
