//! A copy-on-write view of the file system, so that no run sees what another one wrote.
//!
//! A written file is stored at its absolute path below `written`, and a deleted one is marked below `deleted`.

#![forbid(unsafe_code)]

use std::fs;
use std::path::{Component, Path, PathBuf};

/// These hold devices and kernel state, and not files.
const SHARED_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// The file is changed or created.
    Write,
    /// The file is emptied or created.
    Truncate,
    Delete,
}

pub struct Overlay {
    /// It exists only after the run's first write.
    pub root: PathBuf,
}

impl Overlay {
    /// Returns the path that the program must use in place of the absolute `path`, or `None` to use `path` itself.
    pub fn resolve(&self, path: &Path, access: Access) -> Option<PathBuf> {
        let path = self.normalize(path);
        let relative_path = path.strip_prefix("/").ok()?;
        let (copy, marker) =
            (self.root.join("written").join(relative_path), self.root.join("deleted").join(relative_path));
        let is_shared = !path.starts_with("/dev/shm") && SHARED_DIRECTORIES.iter().any(|name| path.starts_with(name));
        let original_type = fs::metadata(&path).ok().filter(|_| !marker.is_file()).map(|metadata| metadata.file_type());
        if is_shared || original_type.is_some_and(|file_type| !file_type.is_file() && !file_type.is_dir()) {
            return None;
        }
        let has_copy = copy.symlink_metadata().is_ok();
        let is_directory = original_type.is_some_and(|file_type| file_type.is_dir());
        match access {
            Access::Read => return (!is_directory && (has_copy || marker.is_file())).then_some(copy),
            Access::Write | Access::Truncate if is_directory => return None,
            _ => {}
        }
        // A failure here surfaces as an error of the program's own call.
        if path.parent().is_some_and(Path::is_dir) {
            fs::create_dir_all(copy.parent()?).ok();
        }
        if original_type.is_some() && !has_copy {
            match access {
                _ if is_directory => fs::create_dir(&copy).ok(),
                Access::Write => fs::copy(&path, &copy).ok().map(drop),
                _ => fs::write(&copy, "").ok(),
            };
        }
        if original_type.is_some() && !is_directory {
            fs::create_dir_all(marker.parent()?).and_then(|()| fs::write(&marker, "")).ok();
        }
        Some(copy)
    }

    /// Returns one spelling for each file, with no link, no `..` and no prefix of the overlay itself.
    fn normalize(&self, path: &Path) -> PathBuf {
        let path = path.strip_prefix(self.root.join("written")).map_or(path.into(), |rest| Path::new("/").join(rest));
        if SHARED_DIRECTORIES.iter().any(|name| path.starts_with(name)) {
            return path;
        }
        let mut ancestors = path.ancestors();
        let (mut result, rest) = ancestors
            .find_map(|ancestor| Some((ancestor.canonicalize().ok()?, path.strip_prefix(ancestor).ok()?)))
            .unwrap_or((PathBuf::new(), &path));
        for component in rest.components() {
            match component {
                Component::ParentDir => drop(result.pop()),
                _ => result.push(component),
            }
        }
        result
    }
}
