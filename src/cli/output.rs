//! Standard output and standard error.

use std::{
    fmt,
    io::{self, Write},
    path::Path,
};

use crate::guild::escape_control_characters;

/// Writes to standard output. Unlike `print!`, returns an error on a closed pipe instead of panicking.
pub fn print_stdout(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let write_result = stdout.write_all(text.as_ref()).and_then(|()| stdout.flush());
    write_result.map_err(describe_stdout_error)
}

/// Writes to standard output if `poll` reports it writable, and returns the byte count. A write larger than `PIPE_BUF`
/// may block.
#[cfg(feature = "mpi")]
pub fn try_print_stdout(bytes: &[u8]) -> io::Result<usize> {
    use rustix::{
        event::{PollFd, PollFlags, Timespec, poll},
        io::{Errno, write},
    };

    let stdout = io::stdout();
    let ready_count = poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], Some(&Timespec::default()));
    match ready_count.and_then(|count| if count == 0 { Ok(0) } else { write(&stdout, bytes) }) {
        Err(Errno::INTR | Errno::AGAIN) => Ok(0),
        result => result.map_err(|error| describe_stdout_error(error.into())),
    }
}

fn describe_stdout_error(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
}

/// Writes `lines` to standard error in one call, with control characters escaped. A write error is ignored, because it
/// cannot be reported.
pub fn print_stderr(lines: fmt::Arguments<'_>) {
    let text: String = lines.to_string().split('\n').map(|line| escape_control_characters(line) + "\n").collect();
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Whether `path` is `-`, which denotes standard output.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}
