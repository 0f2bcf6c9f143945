//! An exclusive write lock on a trace directory that several hosts may share.
//!
//! The owner file identifies the process that holds the lock. On that process's host, a stale lock is detected with
//! `flock`, or with the process id if `flock` is unsupported. The `flock` is taken on a separate file, because CIFS
//! rejects reads of a locked file.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use fs4::{FileExt, TryLockError};
use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
    system::uname,
};
use serde::{Deserialize, Serialize};

const FLOCK_FILE: &str = ".gildia.lock";
const OWNER_FILE: &str = ".gildia.owner";
/// Created with `O_EXCL` to make the read-modify-write of the owner file atomic.
const GUARD_FILE: &str = ".gildia.guard";
pub(super) const LOCK_FILES: [&str; 3] = [GUARD_FILE, OWNER_FILE, FLOCK_FILE];

/// The content of the owner file.
#[derive(Serialize, Deserialize)]
struct Owner {
    job_id: u64,
    host: String,
    /// Identifies the current boot of the kernel. Empty on systems other than Linux.
    boot_id: String,
    pid_namespace: PathBuf,
    pid: u32,
    has_flock: bool,
}

impl Owner {
    fn from_this_process(job_id: u64, has_flock: bool) -> Self {
        let host = uname().nodename().to_string_lossy().into_owned();
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let pid_namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        Self { job_id, host, boot_id, pid_namespace, pid: std::process::id(), has_flock }
    }

    /// Whether `successor` can prove that this owner's process has ended.
    fn is_stale(&self, successor: &Self) -> bool {
        let is_same_host = self.host == successor.host;
        let is_same_boot = self.boot_id == successor.boot_id;
        if self.has_flock && successor.has_flock {
            // A cluster file system may silently make `flock` local to each kernel, and host names can repeat.
            return if self.boot_id.is_empty() { is_same_host && is_same_boot } else { is_same_boot };
        }
        let has_exited = || Pid::from_raw(self.pid as i32).is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH));
        is_same_host && is_same_boot && self.pid_namespace == successor.pid_namespace && has_exited()
    }
}

/// One process's attempt to lock a directory.
///
/// One of the processes that share the directory becomes its owner. The others then compare the owner's `job_id`
/// with their own, so no rank needs to know which hosts share the directory.
pub struct DirectoryLock {
    directory: PathBuf,
    job_id: u64,
    is_owner: bool,
    /// Whether another process holds the `flock`, which proves that the lock is not stale.
    is_contended: bool,
    _flock: Option<File>,
}

impl DirectoryLock {
    pub fn try_acquire(directory: &Path, job_id: u64) -> io::Result<Self> {
        let is_irregular = |name: &&str| fs::symlink_metadata(directory.join(name)).is_ok_and(|file| !file.is_file());
        if let Some(name) = LOCK_FILES.into_iter().find(is_irregular) {
            return Err(io::Error::other(format!("{name} is not a regular file")));
        }
        let mut lock = Self { directory: directory.into(), job_id, is_owner: false, is_contended: true, _flock: None };
        let path = directory.join(FLOCK_FILE);
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        let has_flock = match FileExt::try_lock(&file) {
            // The previous owner may have unlinked the file since it was opened.
            Ok(())
                if fs::metadata(&path).ok().map(|path_metadata| path_metadata.ino())
                    != Some(file.metadata()?.ino()) =>
            {
                return Ok(lock);
            }
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => return Ok(lock),
            Err(TryLockError::Error(_)) => false,
        };
        lock.is_contended = false;
        lock.is_owner = lock.try_write_owner(&Owner::from_this_process(job_id, has_flock))?;
        lock._flock = Some(file);
        Ok(lock)
    }

    /// Fails unless this job owns the directory. Call only after every rank has called [`Self::try_acquire`].
    pub fn check_acquired(&self) -> Result<(), String> {
        let hint = "name another directory, or wait until that run ends";
        match self.read_owner() {
            Some(owner) if owner.job_id == self.job_id => Ok(()),
            _ if self.is_contended => Err(format!("is in use by another run: {hint}")),
            owner => {
                let process_text = owner.map(|owner| format!(" (process {} on {})", owner.pid, owner.host));
                let file_pattern = self.directory.join(".gildia.*");
                Err(format!(
                    "is in use by another run{}: {hint}. If it was killed, delete {}",
                    process_text.unwrap_or_default(),
                    file_pattern.display()
                ))
            }
        }
    }

    /// Whether this process holds the lock for its job.
    pub fn is_owner(&self) -> bool {
        self.is_owner
    }

    pub fn release(&self) {
        if self.is_owner && self.check_acquired().is_ok() {
            for name in [OWNER_FILE, FLOCK_FILE] {
                fs::remove_file(self.directory.join(name)).ok();
            }
        }
    }

    fn read_owner(&self) -> Option<Owner> {
        serde_json::from_slice(&fs::read(self.directory.join(OWNER_FILE)).ok()?).ok()
    }

    fn try_write_owner(&self, candidate: &Owner) -> io::Result<bool> {
        let guard_path = self.directory.join(GUARD_FILE);
        match File::create_new(&guard_path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            // A process on another host may hold the guard even while this process holds the `flock`.
            Err(_) => return Ok(false),
            Ok(_) => {}
        }
        let is_free = self.read_owner().is_none_or(|owner| owner.job_id != self.job_id && owner.is_stale(candidate));
        let result = if is_free { self.write_owner(candidate) } else { Ok(()) };
        fs::remove_file(guard_path).ok();
        result.map(|()| is_free)
    }

    fn write_owner(&self, owner: &Owner) -> io::Result<()> {
        let mut file = File::create(self.directory.join(OWNER_FILE))?;
        file.write_all(&serde_json::to_vec(owner)?)?;
        // Flush the owner file, so that other hosts can read it.
        file.sync_data()
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        self.release();
    }
}
