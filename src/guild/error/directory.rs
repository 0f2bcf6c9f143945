//! The errors of an output directory.

use std::{io, path::PathBuf};

/// The output directory `path` cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's comment describes its fields")]
pub enum DirectoryError {
    /// Another run holds the lock. `reason` identifies that run, and is phrased to follow `path`.
    #[error("{} {reason}", .path.display())]
    Locked { path: PathBuf, reason: String },
    /// The directory contains an earlier result, described by `result_name`, and `force` was false.
    #[error("{} already contains {result_name}, and force is false", .path.display())]
    ExistingResult { path: PathBuf, result_name: &'static str },
    /// The directory contains a file that gildia did not write, which `error` names.
    #[error("{}: {error}", .path.display())]
    ForeignFile { path: PathBuf, error: io::Error },
    /// A file system operation failed with `error`.
    #[error("cannot write to {}: {error}", .path.display())]
    Io { path: PathBuf, error: io::Error },
}
