//! Simulates the futex calls inside libc and libgomp, which cannot be intercepted as symbols.
//!
//! A seccomp filter turns each into a `SIGSYS`. This covers every other blocking primitive with one mechanism:
//! barriers, read-write locks, `pthread_once`, C11's locks, the locks of `FILE`s, and OpenMP.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::architecture::{SignalContext, call_kernel};
use super::modules::LoadedModule;
use super::output::check_result;
use super::signal_handlers::install_handler;
use super::{Mode, get_mode, scheduling, set_mode, with_simulation};
use crate::simulation::{FunctionName, Wait, WakeReason, convert_duration};

/// Offsets in the kernel's `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ADDRESS_LOW_OFFSET: u32 = 8;
const ADDRESS_HIGH_OFFSET: u32 = 12;

/// Installs the filter for the calling thread and its future children.
pub fn install_filter(modules: &[LoadedModule]) -> io::Result<()> {
    let create_instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| create_instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let allow = create_instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let mut filter =
        vec![load(NUMBER_OFFSET), create_instruction(BPF_JMP | BPF_JEQ, libc::SYS_futex as u32, 1, 0), allow];
    for module in modules
        .iter()
        .filter(|module| ["libc.", "libpthread.", "libgomp"].iter().any(|name| module.has_name_prefix(name)))
    {
        // The filter compares 32 bits at a time.
        for high in module.code.start >> 32..=module.code.end >> 32 {
            let (first, last) = (module.code.start.max(high << 32), module.code.end.min(high << 32 | 0xffff_ffff));
            filter.extend([
                load(ADDRESS_HIGH_OFFSET),
                create_instruction(BPF_JMP | BPF_JEQ, high as u32, 0, 4),
                load(ADDRESS_LOW_OFFSET),
                create_instruction(BPF_JMP | BPF_JGE, first as u32, 0, 2),
                create_instruction(BPF_JMP | BPF_JGT, last as u32, 1, 0),
                create_instruction(BPF_RET, libc::SECCOMP_RET_TRAP, 0, 0),
            ]);
        }
    }
    filter.push(allow);
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the handler completes the trapped call in any thread, and the program outlives the system call.
    unsafe {
        install_handler(libc::SIGSYS, handle_trapped_call, 0);
        check_result(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize))?;
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let result = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        check_result(result as i32)?;
    }
    Ok(())
}

unsafe extern "C" fn handle_trapped_call(_: i32, _: &libc::siginfo_t, context: &mut SignalContext) {
    static NAME: FunctionName = FunctionName::new("a futex call");
    let arguments = context.get_system_call_arguments();
    // SAFETY: these are the arguments of a futex call, and `errno` is a thread-local variable.
    let result = unsafe {
        if get_mode() == Mode::Program {
            let errno = *libc::__errno_location();
            scheduling::begin_call(&NAME, context.get_program_counter(), context.get_stack_pointer());
            let result = simulate_futex(arguments);
            set_mode(Mode::Program);
            *libc::__errno_location() = errno;
            result
        } else {
            call_kernel(libc::SYS_futex, arguments)
        }
    };
    context.set_system_call_result(result);
}

/// Returns what the kernel would: a count, or a negated error number.
///
/// # Safety
/// The arguments must be valid for the `futex` system call.
pub unsafe fn simulate_futex([address, operation, value, timeout, ..]: [usize; 6]) -> isize {
    let operation = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    if operation == libc::FUTEX_WAKE || operation == libc::FUTEX_WAKE_BITSET {
        let count = with_simulation(|simulation| simulation.wake_waiters(address, value as u32 as usize));
        if count > 0 {
            scheduling::yield_thread();
        }
        scheduling::offer_preemption();
        return count as isize;
    }
    if operation != libc::FUTEX_WAIT && operation != libc::FUTEX_WAIT_BITSET {
        scheduling::reject_call(&format!("the futex operation {operation}"));
    }
    // SAFETY: a wait takes an aligned word, and an optional timeout.
    let (word, timeout) = unsafe { (AtomicU32::from_ptr(address as _), (timeout as *const libc::timespec).as_ref()) };
    if word.load(SeqCst) != value as u32 {
        return -libc::EAGAIN as isize;
    }
    let timeout = timeout.map(|time| match operation {
        libc::FUTEX_WAIT => convert_duration(time),
        _ => with_simulation(|simulation| simulation.compute_timeout(time)),
    });
    match scheduling::wait_for_object(Wait::Object { address }, timeout) {
        WakeReason::Notification => 0,
        WakeReason::Timeout => -libc::ETIMEDOUT as isize,
        WakeReason::Interruption => -libc::EINTR as isize,
    }
}
