//! The state of the calling thread.

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::ops::Range;
use std::sync::OnceLock;

use crate::simulation::ThreadIndex;

/// Whose code the thread runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The thread is not simulated: it belongs to a wrapper script, a child process or the real MPI.
    Native,
    /// The thread is not simulated and runs this library, whose own calls are forwarded.
    Forwarding,
    /// The thread is the one that runs, in the judged program.
    Program,
    /// The thread is simulated and runs this library. It may use the shared heap and the simulation.
    Simulator,
}

const MAX_PATH_BYTES: usize = 1024;

type Annotation = unsafe extern "C" fn(*const c_char, i32);

/// ThreadSanitizer's functions that begin and end a region whose memory accesses it ignores.
pub static SANITIZER_ANNOTATIONS: OnceLock<[Annotation; 2]> = OnceLock::new();

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Native) };
    static INDEX: Cell<ThreadIndex> = const { Cell::new(0) };
    static STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static PATHS: RefCell<[[u8; MAX_PATH_BYTES]; 4]> = const { RefCell::new([[0; MAX_PATH_BYTES]; 4]) };
}

pub fn get_mode() -> Mode {
    MODE.get()
}

/// Switches to a mode with no more rights than the current one, or from `Program` to `Simulator`.
pub fn set_mode(mode: Mode) {
    let has_turn = |mode| matches!(mode, Mode::Program | Mode::Simulator);
    assert!(has_turn(get_mode()) || !has_turn(mode), "a thread that is not simulated cannot take a turn");
    // SAFETY: the thread gains no turn.
    unsafe { force_mode(mode) };
}

/// # Safety
/// For `Program` and `Simulator`, the caller must be the only thread of the job that runs in either.
pub unsafe fn force_mode(mode: Mode) {
    let was_simulator = MODE.replace(mode) == Mode::Simulator;
    if let Some([begin_ignoring, end_ignoring]) = SANITIZER_ANNOTATIONS.get()
        && was_simulator != (mode == Mode::Simulator)
    {
        // SAFETY: both take a file name and a line number, which are optional.
        unsafe { (if was_simulator { end_ignoring } else { begin_ignoring })(std::ptr::null(), 0) };
    }
}

/// Runs `operation` in `Mode::Simulator`. Its result cannot own memory, which would be on the shared heap.
///
/// # Safety
/// No simulated thread may run meanwhile, in any process.
pub unsafe fn run_as_simulator<T: Copy>(operation: impl FnOnce() -> T) -> T {
    let mode = get_mode();
    // SAFETY: the requirements are the same.
    unsafe { force_mode(Mode::Simulator) };
    let result = operation();
    set_mode(mode);
    result
}

/// Records which simulated thread this is.
///
/// # Safety
/// `stack.end` must be an address in this thread's stack, above the program's frames.
pub unsafe fn set_thread(index: ThreadIndex, stack: Range<usize>) {
    INDEX.set(index);
    STACK.set((stack.start, stack.end));
}

pub fn get_thread_index() -> ThreadIndex {
    INDEX.get()
}

/// Empty if the thread is not simulated.
pub fn get_stack_range() -> Range<usize> {
    STACK.get().0..STACK.get().1
}

/// Copies `bytes` to a thread-local buffer, and returns its address.
pub fn store_path(slot: usize, bytes: &[u8]) -> Option<usize> {
    PATHS.with_borrow_mut(|paths| {
        paths[slot].get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(paths[slot].as_ptr() as usize)
    })
}
