//! Protects the machine from a run. Exceeding a limit says nothing about the program's correctness.

#![forbid(unsafe_code)]

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::descendants::list_descendants;
use super::directories::list_directory;
use crate::protocol::RunOptions;

pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_CHILD_PROCESSES: usize = 512;
const MAX_DISK_BYTES: u64 = 256 << 20;
/// The disk space that even an empty file takes.
const MIN_FILE_BYTES: u64 = 4096;

/// Describes the limit that the run has exceeded, if any.
pub fn check_limits(options: &RunOptions, start: Instant, overlay_root: &Path) -> Option<String> {
    let time_limit = Duration::from_nanos(options.real_time_limit);
    let descendants = list_descendants();
    // Each rank starts with the fork server's pages, without copying them.
    let inherited_bytes = measure_private_memory("self");
    let used_bytes: u64 =
        descendants.iter().map(|id| measure_private_memory(&id.to_string()).saturating_sub(inherited_bytes)).sum();
    if used_bytes > options.memory_limit {
        Some(format!("the program uses over {} MiB of memory", options.memory_limit >> 20))
    } else if descendants.len() > options.rank_count as usize + MAX_CHILD_PROCESSES {
        Some(format!("the program has started over {MAX_CHILD_PROCESSES} processes"))
    } else if measure_disk_usage(overlay_root) > MAX_DISK_BYTES {
        Some(format!("the program has written over {} MiB of files", MAX_DISK_BYTES >> 20))
    } else if start.elapsed() > time_limit {
        Some(format!(
            "a run took over {time_limit:?} of real time, in a computation, a busy-wait that changes memory, or a \
             blocking call that is not simulated. Raise --real-time-limit, or lower --time-limit"
        ))
    } else {
        None
    }
}

fn measure_private_memory(process: &str) -> u64 {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let parse_line = |line: &str| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
    String::from_utf8_lossy(&status).lines().find_map(parse_line).unwrap_or(0) << 10
}

fn measure_disk_usage(directory: &Path) -> u64 {
    let measure_entry = |entry: &PathBuf| match entry.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => MIN_FILE_BYTES + measure_disk_usage(entry),
        metadata => MIN_FILE_BYTES + metadata.map_or(0, |metadata| metadata.len()),
    };
    list_directory(directory).iter().map(measure_entry).sum()
}
