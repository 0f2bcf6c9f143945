//! The signals that this library handles itself.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;

use super::architecture::SignalContext;
use super::local::SANITIZER_ANNOTATIONS;
use super::modules::Library;
use super::shared::{get_shared, try_with_simulation};
use super::{Mode, get_mode, set_mode, stack_trace};

/// The signal of the timers that look for busy-waits: the second highest real-time signal.
pub const TIMER_SIGNAL: i32 = 63;
/// The program can neither block nor handle these.
pub const RESERVED_SIGNALS: [i32; 3] = [TIMER_SIGNAL, libc::SIGTRAP, libc::SIGSYS];
const FATAL_SIGNALS: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const SIGNAL_STACK_BYTES: usize = 512 << 10;

pub type SignalHandler = unsafe extern "C" fn(i32, &libc::siginfo_t, &mut SignalContext);

unsafe extern "C" {
    /// glibc's own `sigaction`. ThreadSanitizer's would defer a signal until the next call.
    fn __sigaction(signal: i32, action: *const libc::sigaction, previous: *mut libc::sigaction) -> i32;
}

/// Installs a handler that runs on the signal stack, so that it leaves nothing in the program's stack.
///
/// # Safety
/// `handler` must be safe to run whenever `signal` is raised.
pub unsafe fn install_handler(signal: i32, handler: SignalHandler, flags: i32) {
    // SAFETY: a zeroed action has an empty mask, and the caller guarantees the handler.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = flags | libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK | libc::SA_NODEFER;
        libc::sigaddset(&mut action.sa_mask, TIMER_SIGNAL);
        __sigaction(signal, &action, std::ptr::null_mut());
    }
}

pub fn has_handler(signal: i32) -> bool {
    // SAFETY: a zeroed action is valid, and the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        __sigaction(signal, std::ptr::null(), &mut action);
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
    }
}

/// Makes a crash record where it happened, unless a sanitizer handles it. Makes a panic end the run without a verdict.
pub fn install_crash_handlers() {
    for signal in FATAL_SIGNALS.into_iter().filter(|&signal| !has_handler(signal)) {
        // SAFETY: the handler uses the simulation only in the running thread, and only if it is not borrowed.
        unsafe { install_handler(signal, handle_crash, libc::SA_RESETHAND) };
    }
    std::panic::set_hook(Box::new(|info| {
        get_shared().has_panicked.store(true, SeqCst);
        eprintln!("{info}");
    }));
}

unsafe extern "C" fn handle_crash(signal: i32, _: &libc::siginfo_t, _: &mut SignalContext) {
    record_interrupted_stack();
    // SAFETY: `raise` takes no pointer. The signal's default action has been restored.
    unsafe { libc::raise(signal) };
}

/// Records where a signal has interrupted the running thread.
pub(super) fn record_interrupted_stack() {
    let mode = get_mode();
    if matches!(mode, Mode::Program | Mode::Simulator) {
        set_mode(Mode::Simulator);
        try_with_simulation(|simulation| simulation.set_interrupted_stack(stack_trace::capture_stack()));
        set_mode(mode);
    }
}

/// Hides the simulator's memory accesses from ThreadSanitizer. Returns whether the program uses it.
pub fn detect_thread_sanitizer() -> bool {
    let find_annotation = |name| {
        // SAFETY: each annotation takes a file name and a line number.
        Library::GLOBAL.find_symbol(name).map(|address| unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(*const std::ffi::c_char, i32)>(address)
        })
    };
    let annotations = find_annotation("AnnotateIgnoreReadsBegin").zip(find_annotation("AnnotateIgnoreReadsEnd"));
    let annotations = annotations.filter(|_| Library::GLOBAL.find_symbol("__tsan_init").is_some());
    annotations.is_some_and(|annotations| SANITIZER_ANNOTATIONS.set(annotations.into()).is_ok())
}

/// The calling thread's stack for signal handlers.
#[derive(Clone, Copy)]
pub struct SignalStack(*mut c_void);

impl SignalStack {
    pub fn install() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and only `remove` frees it.
        unsafe {
            let address =
                libc::mmap(std::ptr::null_mut(), SIGNAL_STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            assert!(address != libc::MAP_FAILED, "cannot map a signal stack");
            libc::sigaltstack(
                &libc::stack_t { ss_sp: address, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES },
                std::ptr::null_mut(),
            );
            Self(address)
        }
    }

    /// # Safety
    /// The caller must be the thread that installed the stack, and must do this only once.
    pub unsafe fn remove(self) {
        let disabled_stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: `sigaltstack` fails if the stack is in use.
        unsafe {
            if libc::sigaltstack(&disabled_stack, std::ptr::null_mut()) == 0 {
                libc::munmap(self.0, SIGNAL_STACK_BYTES);
            }
        }
    }
}
