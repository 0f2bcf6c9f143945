//! The output directory of a recorded run.

mod backup;
mod lock;
mod run_files;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use backup::{Backup, BackupPaths, ListResultFiles, create_foreign_file_error, is_regular_file};
pub(super) use lock::DirectoryLock;
pub use run_files::{
    MOVES_FILE, has_trace_header, has_unrelated_file, is_trace_file_name, list_jsonl_files, parse_run_id, read_header,
};

use self::run_files::{list_run_files, list_trace_files};
use super::{Header, TraceWriter};
use crate::guild::{DirectoryError, Rank};

const SINGLE_FILE_NAME: &str = "trace.jsonl";

/// A validated, locked directory for a new trace. The lock is held until this value and its writers are dropped.
///
/// Locking, validation, backup and file creation are separate steps. The ranks of a job synchronize between them, so
/// that an existing trace is moved only if the run starts.
pub struct TraceFolder {
    lock_attempt: DirectoryLockAttempt,
}

/// One rank's attempt to lock a directory.
#[derive(Clone)]
pub struct DirectoryLockAttempt {
    path: PathBuf,
    lock: Arc<DirectoryLock>,
}

impl DirectoryLockAttempt {
    /// Creates the directory if necessary, and tries to lock it. All ranks of a job pass the same random `job_id`.
    pub fn new(path: &Path, job_id: u64) -> Result<Self, DirectoryError> {
        let lock = fs::create_dir_all(path)
            .and_then(|()| DirectoryLock::try_acquire(path, job_id))
            .map_err(|error| classify_io_error(path, error))?;
        Ok(Self { path: path.into(), lock: lock.into() })
    }

    /// Opens the directory. Fails if it contains a trace and `force` is false. Call it after all ranks have attempted
    /// the lock, and keep `self` until all ranks have called it.
    pub fn open(&self, force: bool) -> Result<TraceFolder, DirectoryError> {
        self.check_acquired()?;
        self.check_replaceable("a trace", list_trace_files, force)?;
        Ok(TraceFolder { lock_attempt: self.clone() })
    }

    /// Fails if another run holds the lock.
    pub fn check_acquired(&self) -> Result<(), DirectoryError> {
        self.lock.check_acquired().map_err(|reason| DirectoryError::Locked { path: self.path.clone(), reason })
    }

    /// Fails if the directory holds a foreign file, or an earlier result and `force` is false.
    pub fn check_replaceable(
        &self,
        result_name: &'static str,
        list_files: ListResultFiles,
        force: bool,
    ) -> Result<(), DirectoryError> {
        let has_result = self.convert_error(Backup { directory: &self.path, list_files }.has_earlier_result())?;
        if has_result && !force {
            return Err(DirectoryError::ExistingResult { path: self.path.clone(), result_name });
        }
        Ok(())
    }

    fn convert_error<T>(&self, result: io::Result<T>) -> Result<T, DirectoryError> {
        result.map_err(|error| classify_io_error(&self.path, error))
    }
}

impl TraceFolder {
    /// Locks and opens the directory for a single process. MPI ranks use `DirectoryLockAttempt` instead.
    pub fn open(path: &Path, force: bool) -> Result<Self, DirectoryError> {
        DirectoryLockAttempt::new(path, rand::random())?.open(force)
    }

    /// Returns the directory's path.
    pub(crate) fn get_path(&self) -> &Path {
        &self.lock_attempt.path
    }

    /// Moves the previous run's trace and results into a backup subdirectory. Only the lock's owner moves files.
    pub(crate) fn back_up_old_run(&self) -> Result<(), DirectoryError> {
        self.get_backup().map_or(Ok(()), |backup| self.lock_attempt.convert_error(backup.create()))
    }

    /// Deletes the previous run's backups. Call it when the new run is complete.
    pub(crate) fn discard_old_run(&self) -> Result<(), DirectoryError> {
        self.get_backup().map_or(Ok(()), |backup| self.lock_attempt.convert_error(backup.discard()))
    }

    /// Creates the trace file of `rank`.
    pub(crate) fn create_rank_writer(&self, rank: Rank, header: &Header) -> Result<TraceWriter, DirectoryError> {
        self.create_writer(&format!("rank-{}.jsonl", rank.0), header)
    }

    /// Backs up the previous run, and creates one trace file for all ranks.
    pub fn replace(&self, header: &Header) -> Result<TraceWriter, DirectoryError> {
        self.back_up_old_run()?;
        self.create_writer(SINGLE_FILE_NAME, header)
    }

    /// Creates the trace file for all ranks, overwriting an existing one. The previous run must already be backed up.
    pub(crate) fn recreate_writer(&self, header: &Header) -> Result<TraceWriter, DirectoryError> {
        let file = self.get_path().join(SINGLE_FILE_NAME);
        if is_regular_file(&file) {
            self.lock_attempt.convert_error(fs::remove_file(file))?;
        }
        self.create_writer(SINGLE_FILE_NAME, header)
    }

    /// Returns a callback that releases the lock from another thread, for a process that exits without unwinding.
    pub(crate) fn create_release_callback(&self) -> impl Fn() + Send + use<> {
        let lock = Arc::downgrade(&self.lock_attempt.lock);
        move || {
            if let Some(lock) = lock.upgrade() {
                lock.release();
            }
        }
    }

    fn get_backup(&self) -> Option<Backup<'_>> {
        self.lock_attempt.lock.is_owner().then(|| Backup { directory: self.get_path(), list_files: list_run_files })
    }

    fn create_writer(&self, name: &str, header: &Header) -> Result<TraceWriter, DirectoryError> {
        self.lock_attempt.convert_error(TraceWriter::create(
            self.get_path().join(name),
            header,
            self.lock_attempt.lock.clone(),
        ))
    }
}

fn classify_io_error(directory: &Path, error: io::Error) -> DirectoryError {
    let path = directory.into();
    match error.kind() {
        io::ErrorKind::InvalidData => DirectoryError::ForeignFile { path, error },
        _ => DirectoryError::Io { path, error },
    }
}
