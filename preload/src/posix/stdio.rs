//! The functions that print or read standard input. A loop of them makes system calls, so single-stepping cannot
//! classify it.

use libc::FILE;

use super::log_files::{get_tee, log_write};
use crate::runtime::output::mirror_output;
use crate::runtime::scheduling::{check_cancellation, offer_preemption};
use crate::runtime::{Array, Call, Cancelled, IntoOutcome, Outcome, Output};
use crate::simulation::IdleCall;

// SAFETY: each handler has a prefix of the parameters of its functions.
intercept!(unsafe Simulated {
    "printf" | "dprintf" | "vprintf" | "wprintf" | "__printf_chk" | "__vprintf_chk" | "puts" | "putchar" | "perror"
        => print_text,
    "fprintf" | "vfprintf" | "__fprintf_chk" | "__vfprintf_chk" => |call: &mut Call, stream| print_to_stream(call, 0, stream),
    "fputs" | "putc" | "fputc" => |call: &mut Call, _text: usize, stream| print_to_stream(call, 1, stream),
    "fwrite" => |call: &mut Call, _data: usize, _size: usize, _count: usize, stream| print_to_stream(call, 3, stream),
    "write" => write_bytes,
    "writev" => write_vectors,
    "dup2" => |_: &mut Call, source, target| mirror_output(source, target).then_some(target).ok_or(Outcome::FORWARD),
    "fgets" | "getchar" | "getc" | "fgetc" | "getline" | "scanf" | "__isoc99_scanf" | "__isoc23_scanf" => read_text,
    "setvbuf" | "setbuf" | "setbuffer" | "setlinebuf" => set_buffer,
    // `std::ios_base::sync_with_stdio` is only a hint. Ignoring it leaves `cout` without a buffer of its own.
    "_ZNSt8ios_base15sync_with_stdioEb" => |_: &mut Call| 1,
});

unsafe extern "C" {
    static stdout: *mut FILE;
    static stderr: *mut FILE;
}

/// Makes each print reach the log at once, so that it has its own time and thread.
pub fn disable_output_buffer() {
    // SAFETY: `stdout` is open, and an unbuffered stream needs no buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0) };
}

fn print_text(call: &mut Call) -> Result<Outcome, Cancelled> {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    check_cancellation().map(|()| Outcome::FORWARD)
}

/// `stream` is the call's argument at `index`.
fn print_to_stream(call: &mut Call, index: usize, stream: Output<FILE>) -> Result<Outcome, Cancelled> {
    let outcome = print_text(call)?;
    // SAFETY: these functions require an open stream, and a tee stays open.
    unsafe {
        if let Some(tee) = Some(stream.as_ptr()).filter(|stream| !stream.is_null()).and_then(|stream| get_tee(stream)) {
            call.set_argument(index, tee);
        }
    }
    Ok(outcome)
}

fn write_bytes(call: &mut Call, descriptor: i32, data: Array<u8>, length: usize) -> Result<Outcome, Cancelled> {
    let outcome = print_text(call)?;
    // SAFETY: `write` requires that `data` has `length` bytes.
    unsafe { log_write(descriptor, data.get_address() as _, length) };
    Ok(outcome)
}

fn write_vectors(
    call: &mut Call,
    descriptor: i32,
    vectors: Array<libc::iovec>,
    count: i32,
) -> Result<Outcome, Cancelled> {
    let outcome = print_text(call)?;
    // SAFETY: `writev` requires `count` vectors, each of readable bytes.
    unsafe {
        for vector in vectors.to_vec(count.clamp(0, libc::UIO_MAXIOV) as usize) {
            log_write(descriptor, vector.iov_base, vector.iov_len);
        }
    }
    Ok(outcome)
}

fn read_text(call: &mut Call) -> Result<Outcome, Cancelled> {
    call.record_idle(IdleCall::Local);
    check_cancellation().map(|()| Outcome::FORWARD)
}

/// Returns the descriptor of `stream`, if that is standard output or error.
pub fn find_standard_descriptor(stream: usize) -> Option<i32> {
    // SAFETY: only the running thread can change these variables.
    let index = unsafe { [stdout, stderr] }.iter().position(|&standard_stream| standard_stream as usize == stream)?;
    Some(libc::STDOUT_FILENO + index as i32)
}

fn set_buffer(call: &mut Call, stream: usize) -> Outcome {
    if find_standard_descriptor(stream).is_some() { 0.into_outcome(call) } else { Outcome::FORWARD }
}
