//! Finds and terminates all processes that the ranks have started, however they detach themselves.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::directories::list_directory;

/// A process that cannot be killed within this many rounds is held by the kernel or a debugger.
const MAX_KILL_ROUNDS: u32 = 2000;

/// Lists the descendants of this process. As a subreaper, it also has those whose parents have exited.
pub fn list_descendants() -> Vec<i32> {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    for entry in list_directory("/proc".as_ref()) {
        let Some(process_id) = entry.file_name().and_then(|name| name.to_str()?.parse().ok()) else { continue };
        let stat = fs::read(entry.join("stat")).unwrap_or_default();
        children.entry(parse_parent_id(&String::from_utf8_lossy(&stat)).unwrap_or(0)).or_default().push(process_id);
    }
    let mut descendants = children.remove(&(std::process::id() as i32)).unwrap_or_default();
    let mut index = 0;
    while let Some(process_id) = descendants.get(index) {
        descendants.extend(children.remove(process_id).unwrap_or_default());
        index += 1;
    }
    descendants
}

/// Parses `pid (name) state ppid …`, in which the name may contain spaces and parentheses.
fn parse_parent_id(stat: &str) -> Option<i32> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

/// Returns the id and status of a child that has ended, `Ok(None)` if none has, and `Err` if there is no child.
pub fn reap_child(process_id: i32, flags: i32) -> Result<Option<(i32, i32)>, ()> {
    let mut status = 0;
    // SAFETY: the pointer is valid.
    match unsafe { libc::waitpid(process_id, &mut status, flags) } {
        ..0 => Err(()),
        0 => Ok(None),
        process_id => Ok(Some((process_id, status))),
    }
}

fn send_signal(process_id: i32, signal: i32) {
    // SAFETY: `kill` takes no pointer.
    unsafe { libc::kill(process_id, signal) };
}

/// Terminates and reaps `rank_ids`, which must not have been reaped, and then all other descendants.
pub fn kill_descendants(rank_ids: &[i32]) {
    for &process_id in rank_ids {
        // A signal to the rank's process group also reaches a child that is being forked.
        send_signal(-process_id, libc::SIGKILL);
        send_signal(process_id, libc::SIGKILL);
    }
    for &process_id in rank_ids {
        reap_child(process_id, 0).ok();
    }
    for _ in 0..MAX_KILL_ROUNDS {
        if std::iter::repeat_with(|| reap_child(-1, libc::WNOHANG)).find(|result| !matches!(result, Ok(Some(_))))
            == Some(Err(()))
        {
            return;
        }
        // A stopped process cannot fork, and keeps its id from being reused by one that can.
        let descendants = list_descendants();
        descendants.iter().for_each(|&process_id| send_signal(process_id, libc::SIGSTOP));
        descendants.iter().for_each(|&process_id| send_signal(process_id, libc::SIGKILL));
        std::thread::sleep(Duration::from_millis(1));
    }
}
