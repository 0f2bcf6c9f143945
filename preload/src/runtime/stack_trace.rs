//! Captures stack traces, without touching the program's heap.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::modules::{self, Library};
use super::{output, with_simulation};
use crate::protocol::StackTrace;

const MAX_FRAMES: usize = 24;
const MAX_TRACEBACK_BYTES: usize = 1024;

/// The interpreter's functions that are safe without its lock, and a file for their output.
struct Python {
    get_thread_state: unsafe extern "C" fn() -> *mut c_void,
    dump_traceback: unsafe extern "C" fn(i32, *mut c_void),
    file: File,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

unsafe extern "C" {
    fn _Unwind_Backtrace(callback: unsafe extern "C" fn(*mut c_void, *mut c_void) -> i32, data: *mut c_void) -> i32;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut i32) -> usize;
}

pub fn prepare_stack_traces() -> io::Result<()> {
    // The unwinder initializes itself at its first use, which only some runs would make.
    list_return_addresses();
    let find_symbol = |name| Library::GLOBAL.find_symbol(name);
    if let (Some(get), Some(dump)) = (find_symbol("PyGILState_GetThisThreadState"), find_symbol("_Py_DumpTraceback")) {
        let file = output::create_private_file()?;
        // SAFETY: these are CPython's prototypes.
        PYTHON.get_or_init(|| unsafe {
            use std::mem::transmute;
            Python {
                get_thread_state: transmute::<usize, unsafe extern "C" fn() -> *mut c_void>(get),
                dump_traceback: transmute::<usize, unsafe extern "C" fn(i32, *mut c_void)>(dump),
                file,
            }
        });
    }
    Ok(())
}

/// Records the stack of the current call, if the run has details.
pub fn record_stack() {
    if with_simulation(|simulation| simulation.needs_stack()) {
        let stack = capture_stack();
        with_simulation(|simulation| simulation.set_stack(stack));
    }
}

pub fn capture_stack() -> StackTrace {
    StackTrace { addresses: list_return_addresses(), python_traceback: read_python_traceback().unwrap_or_default() }
}

fn list_return_addresses() -> Vec<u64> {
    unsafe extern "C" fn add_frame(context: *mut c_void, addresses: *mut c_void) -> i32 {
        let mut is_interrupted = 0;
        // SAFETY: the unwinder passes a valid context, and the vector below.
        let (address, addresses) =
            unsafe { (_Unwind_GetIPInfo(context, &mut is_interrupted), &mut *addresses.cast::<Vec<u64>>()) };
        if !modules::is_this_library(address) {
            // Like a return address, the result points behind the first byte of its instruction.
            addresses.push(address as u64 + is_interrupted as u64);
        }
        i32::from(addresses.len() == MAX_FRAMES)
    }
    let mut addresses = Vec::<u64>::new();
    // SAFETY: the callback expects this vector.
    unsafe { _Unwind_Backtrace(add_frame, (&raw mut addresses).cast()) };
    addresses
}

fn read_python_traceback() -> Option<String> {
    let Python { get_thread_state, dump_traceback, file } = PYTHON.get()?;
    (&*file).rewind().ok()?;
    // SAFETY: Python's own fault handler makes these calls from any thread, without the interpreter's lock.
    unsafe { dump_traceback(file.as_raw_fd(), get_thread_state().as_mut()?) };
    let mut bytes = vec![0; MAX_TRACEBACK_BYTES.min((&*file).stream_position().ok()? as usize)];
    file.read_exact_at(&mut bytes, 0).ok()?;
    String::from_utf8(bytes).ok()
}
