//! Directory operations for the fork server. `std::fs` calls `opendir`, whose buffer would stay in the program's heap,
//! where a later run could read it as uninitialized memory.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Lists the entries of the directory at `path`. A link, or anything else that is no readable directory, has none.
pub fn list_directory(path: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    let Ok(directory) = File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path) else {
        return entries;
    };
    let mut buffer = vec![0_u8; 1 << 15];
    let read_records = |buffer: &mut [u8]| {
        // SAFETY: the pointer and the length are those of `buffer`.
        unsafe { libc::syscall(libc::SYS_getdents64, directory.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) }
    };
    while let length @ 1.. = read_records(&mut buffer) {
        let mut records = &buffer[..length as usize];
        while let Some(&[low, high]) = records.get(offset_of!(libc::dirent64, d_reclen)..).and_then(<[u8]>::first_chunk)
        {
            let name = CStr::from_bytes_until_nul(&records[offset_of!(libc::dirent64, d_name)..]).unwrap_or_default();
            if name != c"." && name != c".." {
                entries.push(path.join(OsStr::from_bytes(name.to_bytes())));
            }
            records = &records[u16::from_ne_bytes([low, high]).into()..];
        }
    }
    entries
}

/// Removes `path` and all that it contains, as far as possible. Follows no link.
pub fn remove_tree(path: &Path) {
    list_directory(path).iter().for_each(|entry| remove_tree(entry));
    fs::remove_dir(path).or_else(|_| fs::remove_file(path)).ok();
}
