//! Prepares the fork server's process, once for all runs.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::FromRawFd;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, io};

use super::launch::{LIBRARY_VARIABLE, redirect_temporary_files, remove_server_variables, set_address_randomization};
use super::supervisor::Server;
use crate::mpi::{library, lifecycle};
use crate::posix::stdio::disable_output_buffer;
use crate::protocol::{CHANNELS_VARIABLE, Module, ServerInfo, write_value};
use crate::runtime::architecture::{HAS_TRAP_FLAG, fix_stack_canary};
use crate::runtime::modules::{Library, LoadedModule, list_modules, record_code_ranges};
use crate::runtime::output::{check_result, create_streams};
use crate::runtime::{futex, heap, prepare_stack_traces, scheduling, shared, signal_handlers, spin, state_hash};

const HEAP_ALIGNMENT: usize = 16 << 20;
/// glibc's per-thread cache holds up to 7 blocks of each size up to 1,032 bytes.
const CACHED_SIZES: std::ops::RangeInclusive<usize> = 24..=1032;
const CACHED_BLOCK_COUNT: usize = 7;

pub fn create_server(directory: &Path, stack_end: usize) -> io::Result<Server> {
    heap::create_server_heap()?;
    let (channels, library_path) = (read_variable(CHANNELS_VARIABLE)?, read_variable(LIBRARY_VARIABLE)?);
    let [request_path, reply_path, memory_path] = channels.split(':').collect::<Vec<_>>()[..] else {
        return Err(io::Error::other(format!("{CHANNELS_VARIABLE} is malformed")));
    };
    let (requests, replies) = (File::open(request_path)?, File::options().write(true).open(reply_path)?);
    shared::map_shared_memory(&File::options().read(true).write(true).open(memory_path)?)?;
    create_streams()?;
    prepare_stack_traces()?;
    let has_sanitizer_heap = Library::GLOBAL.find_symbol("__sanitizer_get_heap_size").is_some();
    // SAFETY: the process has one thread, and no frame with a canary. The path is that of the program's MPI.
    let child_signals = unsafe {
        remove_server_variables();
        redirect_temporary_files(directory);
        fix_stack_canary();
        library::load_library(&CString::new(library_path.clone())?)
            .ok_or_else(|| io::Error::other(format!("cannot load {library_path}")))?;
        configure_process()?
    };
    lifecycle::select_abi(&library_path).map_err(io::Error::other)?;
    // A filter outlives `exec`, so a rank's children need other addresses than those that it traps.
    let has_fixed_addresses = set_address_randomization(true);
    signal_handlers::install_crash_handlers();
    spin::install_handlers();

    // ThreadSanitizer stops working in the child of a process with threads, which MPI creates.
    let initializes_mpi_in_rank = signal_handlers::detect_thread_sanitizer();
    let has_futex_filter = initializes_mpi_in_rank || initialize_mpi()?;
    let modules = list_modules();
    let limitations = list_limitations(has_fixed_addresses, has_futex_filter);
    write_value(
        &replies,
        &ServerInfo { mpi_library: library_path, modules: describe_modules(&modules)?, limitations },
    )?;

    disable_output_buffer();
    if !initializes_mpi_in_rank {
        // If a rank added these itself, its heap would depend on the size of the environment.
        // SAFETY: MPI has been initialized, and its idle threads do not read the environment.
        lifecycle::get_launcher_variables().iter().for_each(|name| unsafe { env::set_var(name, "0") });
    }
    state_hash::record_program_memory(&modules, (!has_sanitizer_heap).then(normalize_heap));
    Ok(Server::new(requests, replies, child_signals, directory, stack_end, initializes_mpi_in_rank))
}

fn read_variable(name: &str) -> io::Result<String> {
    env::var(name).map_err(io::Error::other)
}

/// Initializes the real MPI and the futex filter. Returns whether the filter is available.
pub fn initialize_mpi() -> io::Result<bool> {
    let mapped_files = list_shared_memory_files();
    lifecycle::initialize_real_mpi().map_err(io::Error::other)?;
    // Only `MPI_Finalize` would remove these.
    for path in list_shared_memory_files().into_iter().filter(|path| !mapped_files.contains(path)) {
        fs::remove_file(path).ok();
    }
    let modules = list_modules();
    record_code_ranges(&modules);
    Ok(futex::install_filter(&modules).is_ok())
}

fn list_shared_memory_files() -> Vec<String> {
    let mappings = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    mappings.split_whitespace().filter(|word| word.starts_with("/dev/shm/")).map(String::from).collect()
}

/// Returns a descriptor that is readable after a `SIGCHLD`.
///
/// # Safety
/// The process must have one thread, so that all later ones inherit its signal mask.
unsafe fn configure_process() -> io::Result<File> {
    scheduling::SERVER_ID.store(std::process::id() as i32, SeqCst);
    // SAFETY: each pointer is valid, and the new descriptor gets one owner.
    unsafe {
        // The server must outlive the judge, to terminate the ranks and every process that they have orphaned.
        check_result(libc::prctl(libc::PR_SET_PDEATHSIG, 0_usize))?;
        check_result(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_usize))?;
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // With this policy, a woken thread does not preempt the one that is about to wait.
        libc::sched_setscheduler(0, libc::SCHED_BATCH, &libc::sched_param { sched_priority: 0 });
        // The state hash covers only the main heap.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGCHLD);
        let descriptor = check_result(libc::signalfd(-1, &signals, libc::SFD_NONBLOCK | libc::SFD_CLOEXEC))?;
        libc::sigaddset(&mut signals, libc::SIGPIPE);
        libc::sigaddset(&mut signals, libc::SIGHUP);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        Ok(File::from_raw_fd(descriptor))
    }
}

/// Allocates every free block and pads the heap, because MPI's initialization leaves a different heap each time.
/// Returns the address at which the program's allocations begin.
fn normalize_heap() -> usize {
    // SAFETY: the blocks are only leaked.
    unsafe {
        let allocate = |size| std::hint::black_box(libc::malloc(size)) as usize;
        for size in CACHED_SIZES.step_by(16) {
            (0..CACHED_BLOCK_COUNT).for_each(|_| _ = allocate(size));
        }
        // This merges the fast bins, and a block that is larger than any free one comes from the top.
        libc::malloc_trim(0);
        let top = allocate(HEAP_ALIGNMENT);
        let end = std::iter::repeat_with(|| allocate(1)).find(|&block| block == 0 || block > top).unwrap_or(0) + 32;
        let padding_size = HEAP_ALIGNMENT + end.next_multiple_of(HEAP_ALIGNMENT) - end;
        allocate(padding_size) + padding_size
    }
}

fn describe_modules(modules: &[LoadedModule]) -> io::Result<Vec<Module>> {
    let executable = env::current_exe()?.to_string_lossy().into_owned();
    let describe_module = |module: &LoadedModule| Module {
        path: if module.path.is_empty() { executable.clone() } else { module.path.clone() },
        bias: module.bias as u64,
        start: module.code.start as u64,
        end: module.code.end as u64,
    };
    Ok(modules.iter().map(describe_module).collect())
}

fn list_limitations(has_fixed_addresses: bool, has_futex_filter: bool) -> Vec<String> {
    let features = [
        (has_fixed_addresses, "this system refuses `personality`, so a run that depends on addresses does not repeat"),
        (
            has_futex_filter,
            "this system refuses seccomp filters, so OpenMP, barriers and read-write locks are inconclusive",
        ),
        (HAS_TRAP_FLAG, "this processor has no trap flag, so a busy-wait with no call in it is inconclusive"),
    ];
    features.into_iter().filter(|(is_available, _)| !is_available).map(|(_, text)| text.into()).collect()
}
