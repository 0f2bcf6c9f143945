//! Turns a child of the fork server into a rank.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, io};

use crate::mpi::lifecycle::get_launcher_variables;
use crate::posix::{files::enable_overlay, threads::attach_thread};
use crate::runtime::{Mode, output, set_mode, spin, with_simulation};

/// A larger file makes the run inconclusive.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// Returns at the rank's first turn.
///
/// # Safety
/// The caller must be the only thread of a new child, and `stack_end` must be in its stack, above the program's frames.
pub unsafe fn start_rank(
    rank: u32,
    rank_count: u32,
    directory: &Path,
    stack_end: usize,
    initializes_mpi: bool,
) -> io::Result<()> {
    output::redirect_output();
    // The ranks must not share an offset in a file that a wrapper script has made their input.
    if fs::metadata("/proc/self/fd/0").is_ok_and(|metadata| metadata.is_file()) {
        let input = File::open("/proc/self/fd/0")?;
        // SAFETY: no Rust value owns standard input.
        unsafe { libc::dup2(input.as_raw_fd(), libc::STDIN_FILENO) };
    }
    if initializes_mpi {
        super::setup::initialize_mpi()?;
    }
    let mut stack_limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is valid, and the caller guarantees the stack and that no other thread uses the environment.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
        // A rank that signals its process group must not reach the fork server.
        libc::setpgid(0, 0);
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: MAX_FILE_BYTES, rlim_max: MAX_FILE_BYTES });
        libc::getrlimit(libc::RLIMIT_STACK, &mut stack_limit);
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        libc::pthread_atfork(None, None, Some(leave_simulation));
        super::launch::restore_temporary_directory();
        for (name, value) in get_launcher_variables().into_iter().zip([rank, rank_count]) {
            env::set_var(name, value.to_string());
        }
        let stack_size = stack_limit.rlim_cur.min(1 << 30) as usize / 8 * 7;
        attach_thread(rank as usize, stack_end - stack_size..stack_end);
    }
    enable_overlay(directory);
    if with_simulation(|simulation| simulation.options.debugged_rank) == Some(rank) {
        spin::IS_DEBUGGED.store(true, Relaxed);
        wait_for_debugger()?;
    }
    Ok(())
}

/// A rank's child process runs in real time.
unsafe extern "C" fn leave_simulation() {
    set_mode(Mode::Native);
}

fn wait_for_debugger() -> io::Result<()> {
    // SAFETY: this option takes a process id. Without it, Yama lets only an ancestor attach.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    while fs::read_to_string("/proc/self/status")?.contains("TracerPid:\t0\n") {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
