//! Redirects the path of each file operation into the run's [`Overlay`], also in a rank's child processes.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use libc::AT_FDCWD;

use super::overlay::{Access, Overlay};
use super::stdio::find_standard_descriptor;
use crate::runtime::output::mirror_output;
use crate::runtime::{Array, Call, IntoOutcome, Mode, Outcome, Text, get_mode};
use crate::simulation::IdleCall;

static OVERLAY: OnceLock<Overlay> = OnceLock::new();

// SAFETY: each handler has a prefix of the parameters of its functions.
intercept!(unsafe Everywhere {
    "open" | "open64" | "__open_2" | "__open64_2" => |call: &mut Call, path, flags| {
        redirect_path(call, 0, AT_FDCWD, path, convert_open_flags(flags))
    },
    "openat" | "openat64" | "__openat_2" | "__openat64_2" => |call: &mut Call, directory, path, flags| {
        redirect_path(call, 1, directory, path, convert_open_flags(flags))
    },
    "freopen" | "freopen64" => reopen_stream,
    "fopen" | "fopen64" => |call: &mut Call, path, mode| {
        redirect_path(call, 0, AT_FDCWD, path, convert_stream_mode(mode))
    },
    "stat" | "stat64" | "lstat" | "lstat64" | "access" | "euidaccess" | "opendir" | "chdir" => |call: &mut Call, path| {
        redirect_path(call, 0, AT_FDCWD, path, Access::Read)
    },
    "__xstat" | "__xstat64" | "__lxstat" | "__lxstat64" => |call: &mut Call, _version: i32, path| {
        redirect_path(call, 1, AT_FDCWD, path, Access::Read)
    },
    "fstatat" | "fstatat64" | "statx" | "faccessat" => |call: &mut Call, directory, path| {
        redirect_path(call, 1, directory, path, Access::Read)
    },
    "creat" | "creat64" | "truncate" | "truncate64" | "mkdir" | "mkfifo" => |call: &mut Call, path| {
        redirect_path(call, 0, AT_FDCWD, path, Access::Write)
    },
    "mkdirat" => |call: &mut Call, directory, path| redirect_path(call, 1, directory, path, Access::Write),
    "chmod" => |call: &mut Call, path| redirect_path(call, 0, AT_FDCWD, path, Access::Write),
    "unlink" | "remove" | "rmdir" => |call: &mut Call, path| redirect_path(call, 0, AT_FDCWD, path, Access::Delete),
    "unlinkat" => |call: &mut Call, directory, path| redirect_path(call, 1, directory, path, Access::Delete),
    "symlink" => |call: &mut Call, _target: usize, path| redirect_path(call, 1, AT_FDCWD, path, Access::Write),
    "rename" | "link" => |call: &mut Call, source, target| {
        redirect_path(call, 0, AT_FDCWD, source, Access::Write);
        redirect_path(call, 1, AT_FDCWD, target, Access::Write)
    },
    "renameat" | "renameat2" | "linkat" => |call: &mut Call, source_directory, source, target_directory, target| {
        redirect_path(call, 1, source_directory, source, Access::Write);
        redirect_path(call, 3, target_directory, target, Access::Write)
    },
    "mkstemp" | "mkstemp64" => create_temporary_file,
});

pub fn get_overlay_root(job_directory: &Path) -> PathBuf {
    job_directory.join("files")
}

/// Redirects this process's file operations from now on.
pub fn enable_overlay(job_directory: &Path) {
    OVERLAY.get_or_init(|| Overlay { root: get_overlay_root(job_directory) });
}

fn convert_open_flags(flags: i32) -> Access {
    match flags & libc::O_ACCMODE {
        _ if flags & libc::O_TRUNC != 0 => Access::Truncate,
        libc::O_RDONLY if flags & libc::O_CREAT == 0 => Access::Read,
        _ => Access::Write,
    }
}

fn convert_stream_mode(Text(mode): Text) -> Access {
    match mode.unwrap_or_default().as_bytes() {
        [b'w', ..] => Access::Truncate,
        [b'r', modifiers @ ..] if !modifiers.contains(&b'+') => Access::Read,
        _ => Access::Write,
    }
}

fn resolve_path(directory: i32, path: &[u8], access: Access) -> Option<CString> {
    let overlay = OVERLAY.get()?;
    if path.is_empty() || (access == Access::Read && !overlay.root.exists()) {
        return None;
    }
    let base = match directory {
        _ if path[0] == b'/' => PathBuf::new(),
        AT_FDCWD => env::current_dir().ok()?,
        _ => fs::read_link(format!("/proc/self/fd/{directory}")).ok()?,
    };
    CString::new(overlay.resolve(&base.join(OsStr::from_bytes(path)), access)?.into_os_string().into_vec()).ok()
}

/// Replaces the call's argument `index`, which is `path`, relative to the descriptor `directory`.
fn redirect_path(call: &mut Call, index: usize, directory: i32, Text(path): Text, access: Access) -> Outcome {
    if get_mode() == Mode::Simulator {
        // Another rank can create the file that this thread polls.
        call.record_idle(IdleCall::Poll);
    }
    let Some(path) = path.and_then(|path| resolve_path(directory, path.as_bytes(), access)) else {
        return Outcome::FORWARD;
    };
    let Some(address) = call.store_path(index, &path) else {
        return call.fail_with(libc::ENAMETOOLONG).into_outcome(call);
    };
    // SAFETY: that parameter is a path, and the stored copy outlives the call.
    unsafe { call.set_argument(index, address) };
    Outcome::FORWARD
}

/// Standard output and error stay captured when they are reopened on a file.
fn reopen_stream(call: &mut Call, path: Text, mode: Text, stream: usize) -> Outcome {
    let access = convert_stream_mode(mode);
    if get_mode() == Mode::Simulator
        && access != Access::Read
        && let Some(target) = find_standard_descriptor(stream)
        && let Some(copy) = path.0.as_ref().and_then(|path| resolve_path(AT_FDCWD, path.as_bytes(), access))
        && let Ok(file) = File::options().create(true).append(true).open(OsStr::from_bytes(copy.as_bytes()))
        && (access != Access::Truncate || file.set_len(0).is_ok())
        && mirror_output(file.as_raw_fd(), target)
    {
        return (stream as i64).into_outcome(call);
    }
    redirect_path(call, 0, AT_FDCWD, path, access)
}

/// glibc's own `mkstemp` would open a random path without a call that can be redirected.
fn create_temporary_file(call: &mut Call, template: Array<u8>) -> Outcome {
    // SAFETY: the template is a C string.
    let text = unsafe { std::ffi::CStr::from_ptr(template.get_address() as _) }.to_bytes().to_vec();
    let Some(prefix) = text.strip_suffix(b"XXXXXX") else { return Outcome::FORWARD };
    for number in 0..1_000_000 {
        let name = [prefix, format!("{number:06}").as_bytes()].concat();
        let Some(path) = resolve_path(AT_FDCWD, &name, Access::Write) else { break };
        // SAFETY: the path is a C string, and the name is as long as the template.
        unsafe {
            let descriptor = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CREAT | libc::O_EXCL, 0o600);
            if descriptor >= 0 {
                template.write(name);
                return descriptor.into_outcome(call);
            }
        }
        if std::io::Error::last_os_error().kind() != std::io::ErrorKind::AlreadyExists {
            break;
        }
    }
    Outcome::FORWARD
}
