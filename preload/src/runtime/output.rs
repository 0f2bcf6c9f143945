//! Captures standard output and error, however the program writes them.
//!
//! The ranks of a fork server share one offset in a zero-filled file for each stream. The file is also mapped, so
//! that a check for new output needs no system call.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

use super::with_simulation;
use crate::protocol::{Ending, mix_hash};

/// A write beyond this size fails, and the run ends at three quarters of it.
const CAPACITY_BYTES: usize = 48 << 20;
/// The program's own descriptors stay below this number.
const FIRST_PRIVATE_DESCRIPTOR: i32 = 900;

struct Stream {
    file: File,
    address: usize,
    /// The number of bytes that have been logged. All ranks share it.
    logged_length: &'static AtomicUsize,
    file_id: Option<u64>,
    /// The descriptor of the file to which this rank has redirected the stream, or -1.
    mirror: AtomicI32,
}

static STREAMS: OnceLock<[Stream; 2]> = OnceLock::new();

/// Converts the -1 of a failed libc call to its error.
pub fn check_result(result: i32) -> io::Result<i32> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Creates an anonymous file, with a descriptor that does not disturb the program's numbering.
pub fn create_private_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and each new descriptor gets one owner.
    unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let file = File::from_raw_fd(check_result(libc::memfd_create(c"gildia".as_ptr(), flags))?);
        Ok(File::from_raw_fd(check_result(libc::fcntl(
            file.as_raw_fd(),
            libc::F_DUPFD_CLOEXEC,
            FIRST_PRIVATE_DESCRIPTOR,
        ))?))
    }
}

fn create_stream() -> io::Result<Stream> {
    let file = create_private_file()?;
    file.set_len(CAPACITY_BYTES as u64)?;
    // SAFETY: the file's size is sealed, so its mapping stays valid. A zeroed word is a valid atomic.
    unsafe {
        check_result(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_GROW | libc::F_SEAL_SHRINK))?;
        let map = |length, flags, descriptor| {
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            let address = libc::mmap(std::ptr::null_mut(), length, protection, libc::MAP_SHARED | flags, descriptor, 0);
            if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address) }
        };
        let address = map(CAPACITY_BYTES, 0, file.as_raw_fd())? as usize;
        let logged_length = &*map(size_of::<usize>(), libc::MAP_ANONYMOUS, -1)?.cast();
        Ok(Stream { file_id: get_file_id(file.as_raw_fd()), file, address, logged_length, mirror: AtomicI32::new(-1) })
    }
}

pub fn create_streams() -> io::Result<()> {
    let streams = [create_stream()?, create_stream()?];
    STREAMS.get_or_init(|| streams);
    Ok(())
}

fn iter_streams() -> impl Iterator<Item = (u8, &'static Stream)> {
    (0..).zip(STREAMS.get().into_iter().flatten())
}

/// Makes the streams this process's standard output and error.
pub fn redirect_output() {
    for (index, stream) in iter_streams() {
        // SAFETY: no Rust value owns the standard descriptors.
        unsafe { libc::dup2(stream.file.as_raw_fd(), libc::STDOUT_FILENO + i32::from(index)) };
    }
}

/// Identifies the file of `descriptor`, if it is a regular one.
pub fn get_file_id(descriptor: i32) -> Option<u64> {
    // SAFETY: zeros are a valid `stat`, and `fstat` only fills it.
    let status = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        check_result(libc::fstat(descriptor, &mut status)).ok().map(|_| status)
    }?;
    (status.st_mode & libc::S_IFMT == libc::S_IFREG).then(|| mix_hash(status.st_dev, status.st_ino))
}

pub fn is_captured_file(file_id: u64) -> bool {
    iter_streams().any(|(_, stream)| stream.file_id == Some(file_id))
}

/// Stands in for redirecting the standard descriptor `target` to the file of `source`: the stream stays captured, and
/// is copied to that file. Returns false if the redirection must really take place.
pub fn mirror_output(source: i32, target: i32) -> bool {
    let Some((_, stream)) = iter_streams().find(|&(index, _)| libc::STDOUT_FILENO + i32::from(index) == target) else {
        return false;
    };
    let is_file = get_file_id(source).is_some_and(|file_id| !is_captured_file(file_id));
    // SAFETY: these calls take no pointer, and `mirror` is the only owner of its descriptor.
    unsafe {
        let mirror = if is_file { libc::fcntl(source, libc::F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR) } else { -1 };
        libc::close(stream.mirror.swap(mirror, Relaxed));
    }
    is_file
}

/// Empties the streams for the next run.
pub fn clear_streams() -> io::Result<()> {
    for (_, stream) in iter_streams() {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: `fallocate` takes no pointer.
        check_result(unsafe { libc::fallocate(stream.file.as_raw_fd(), mode, 0, CAPACITY_BYTES as i64) })?;
        (&stream.file).rewind()?;
        stream.logged_length.store(0, Relaxed);
    }
    Ok(())
}

/// Logs the new output as the current thread's.
pub fn collect_output() {
    for (index, stream) in iter_streams() {
        let start = stream.logged_length.load(Relaxed).min(CAPACITY_BYTES - size_of::<u128>());
        // SAFETY: the 16 bytes are within the mapping.
        if unsafe { ((stream.address + start) as *const u128).read_unaligned() } == 0 {
            continue;
        }
        let end = ((&stream.file).stream_position().unwrap_or(0) as usize).clamp(start, CAPACITY_BYTES);
        // SAFETY: the range is within the mapping, and has been written.
        let bytes = unsafe { std::slice::from_raw_parts((stream.address + start) as *const u8, end - start) }.to_vec();
        stream.logged_length.store(end, Relaxed);
        if let mirror @ 0.. = stream.mirror.load(Relaxed) {
            // SAFETY: the pointer and the length are those of `bytes`.
            unsafe { libc::write(mirror, bytes.as_ptr().cast(), bytes.len()) };
        }
        with_simulation(|simulation| {
            simulation.log_output(index, bytes);
            if end > CAPACITY_BYTES / 4 * 3 {
                simulation.end_run(Ending::StepLimit);
            }
        });
    }
}
