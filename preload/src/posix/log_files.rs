//! Logs the text that a rank writes to a file, at the time of the call and not of the flush. The file is still written.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use libc::FILE;

use crate::protocol::FIRST_FILE_STREAM;
use crate::runtime::output::{get_file_id, is_captured_file};
use crate::runtime::{Call, Mode, Outcome, get_mode, set_mode, with_simulation};

/// A longer write is data, and not a line of a log.
const MAX_WRITE_BYTES: usize = 4096;
const MAX_FILES: usize = 64;

/// The id of the file of each stream of the log, or 0.
static FILE_IDS: [AtomicU64; MAX_FILES] = [const { AtomicU64::new(0) }; MAX_FILES];
/// The address of each `FILE` that has been written, and of its tee.
static TEES: [[AtomicUsize; 2]; MAX_FILES] = [const { [const { AtomicUsize::new(0) }; 2] }; MAX_FILES];

// SAFETY: the handler has a prefix of the parameters of its function.
intercept!(unsafe Simulated {
    // `std::filebuf::open`
    "_ZNSt13basic_filebufIcSt11char_traitsIcEE4openEPKcSt13_Ios_Openmode" => disable_file_buffer,
});

/// glibc's `cookie_io_functions_t`.
#[repr(C)]
struct CookieFunctions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: CookieFunctions) -> *mut FILE;
    fn fwrite_unlocked(data: *const c_char, size: usize, count: usize, stream: *mut FILE) -> usize;
}

/// Logs `length` bytes at `address`, if they are text and `descriptor` is a regular file.
///
/// # Safety
/// The bytes must be readable.
pub unsafe fn log_write(descriptor: i32, address: *const c_void, length: usize) {
    let Some(file_id) = get_file_id(descriptor).filter(|&id| !is_captured_file(id) && length > 0 && !address.is_null())
    else {
        return;
    };
    // SAFETY: the caller guarantees the bytes.
    let mut bytes = unsafe { std::slice::from_raw_parts(address.cast::<u8>(), length.min(MAX_WRITE_BYTES)) }.to_vec();
    if length > MAX_WRITE_BYTES {
        bytes.push(b'\n');
    }
    let slot = FILE_IDS.iter().position(|id| [0, file_id].contains(&id.load(Relaxed)));
    if let Some(index) = slot.filter(|_| !bytes.contains(&0)) {
        FILE_IDS[index].store(file_id, Relaxed);
        with_simulation(|simulation| simulation.log_output(FIRST_FILE_STREAM + index as u8, bytes));
    }
}

/// Returns an unbuffered stream that logs what it is given and passes it to `stream`, unless that is no file.
///
/// # Safety
/// `stream` must be an open stream.
pub unsafe fn get_tee(stream: *mut FILE) -> Option<usize> {
    // SAFETY: the caller guarantees the stream.
    if unsafe { libc::fileno(stream) } <= libc::STDERR_FILENO {
        return None;
    }
    let [address, tee] = TEES.iter().find(|[address, _]| [0, stream as usize].contains(&address.load(Relaxed)))?;
    if address.swap(stream as usize, Relaxed) == 0 {
        let functions = CookieFunctions { read: 0, write: write_to_tee, seek: 0, close: 0 };
        // SAFETY: the mode is a C string, and an unbuffered stream needs no buffer.
        unsafe {
            let new_tee = std::ptr::NonNull::new(fopencookie(stream.cast(), c"w".as_ptr(), functions))?;
            libc::setvbuf(new_tee.as_ptr(), std::ptr::null_mut(), libc::_IONBF, 0);
            tee.store(new_tee.as_ptr() as usize, Relaxed);
        }
    }
    Some(tee.load(Relaxed)).filter(|&tee| tee != 0)
}

/// # Safety
/// `stream` must be an open stream, and `data` must have `length` bytes.
unsafe extern "C" fn write_to_tee(stream: *mut c_void, data: *const c_char, length: usize) -> isize {
    let mode = get_mode();
    // SAFETY: the caller guarantees the arguments. No other thread of the job runs, so the stream needs no lock.
    unsafe {
        if mode == Mode::Program {
            set_mode(Mode::Simulator);
            log_write(libc::fileno(stream.cast()), data.cast(), length);
        }
        let written_length = fwrite_unlocked(data, 1, length, stream.cast());
        set_mode(mode);
        written_length as isize
    }
}

/// Makes a C++ stream that only writes text call `write` for each insertion.
fn disable_file_buffer(_: &mut Call, file_buffer: usize, _path: usize, mode: u32) -> Outcome {
    const BINARY_OR_INPUT: u32 = 4 | 8;
    type SetBuffer = unsafe extern "C" fn(usize, *mut c_char, isize) -> usize;
    // SAFETY: the symbol is `std::filebuf::setbuf`, which may be called before `open`, and ignores an open file.
    unsafe {
        let address = libc::dlsym(libc::RTLD_NEXT, c"_ZNSt13basic_filebufIcSt11char_traitsIcEE6setbufEPcl".as_ptr());
        if mode & BINARY_OR_INPUT == 0 && !address.is_null() {
            std::mem::transmute::<*mut c_void, SetBuffer>(address)(file_buffer, std::ptr::null_mut(), 0);
        }
    }
    Outcome::FORWARD
}
