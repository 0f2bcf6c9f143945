//! Resolves symbolic links in a path whose file may not exist yet.

use std::{
    fs, io, iter,
    path::{self, Component, Path, PathBuf},
};

use file_id::{FileId, get_file_id};

/// Linux's limit on symbolic links per path lookup.
const MAX_SYMLINK_DEPTH: usize = 40;

pub struct ResolvedPath {
    /// The path with its parent canonicalized, followed by each successive symbolic link target.
    link_chain: Vec<PathBuf>,
    /// The device and inode numbers, which identify hard links to one file.
    file_id: Option<FileId>,
}

impl ResolvedPath {
    pub fn from_path(path: &Path) -> io::Result<Self> {
        let first_path = canonicalize_parent(&path::absolute(path)?);
        let follow_symlink =
            |link_path: &PathBuf| Some(canonicalize_parent(&link_path.parent()?.join(fs::read_link(link_path).ok()?)));
        let link_chain = iter::successors(Some(first_path), follow_symlink).take(MAX_SYMLINK_DEPTH).collect();
        Ok(Self { link_chain, file_id: get_file_id(path).ok() })
    }

    pub fn from_stdout() -> Self {
        Self { link_chain: vec!["-".into()], file_id: get_file_id("/dev/stdout").ok() }
    }

    pub fn iter_link_chain(&self) -> impl Iterator<Item = &Path> {
        self.link_chain.iter().map(PathBuf::as_path)
    }

    /// Returns the final target of the symbolic link chain.
    pub fn get_target(&self) -> &Path {
        self.link_chain.last().expect("link_chain is never empty")
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.get_target() == other.get_target() || (self.file_id.is_some() && self.file_id == other.file_id)
    }

    /// Whether the path names an open file descriptor, as `/dev/fd/3` and `/dev/stderr` do.
    pub fn is_file_descriptor(&self) -> bool {
        self.iter_link_chain().any(|path| path.starts_with("/proc") || path.starts_with("/dev/fd"))
    }
}

/// Resolves `..` and symbolic links in all but the last component of the absolute `path`. Missing directories are kept
/// unresolved.
fn canonicalize_parent(path: &Path) -> PathBuf {
    let mut canonical_path = PathBuf::new();
    for component in path.components() {
        canonical_path = fs::canonicalize(&canonical_path).unwrap_or(canonical_path);
        if component == Component::ParentDir {
            canonical_path.pop();
        } else {
            canonical_path.push(component);
        }
    }
    canonical_path
}
