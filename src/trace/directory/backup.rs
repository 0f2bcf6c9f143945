//! Backs up a replaced result until the new result is complete.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

/// The name of a directory's backup subdirectory, and the extension of a file's backup.
const BACKUP_NAME: &str = "gildia-previous";

/// Lists the files in a directory that gildia verifiably wrote, with each subdirectory after its contents and no
/// symbolic links. Fails with [`ErrorKind::InvalidData`] if a foreign file has the name of a result file.
pub type ListResultFiles = fn(&Path) -> io::Result<Vec<PathBuf>>;

/// Manages the backups of earlier results in one directory.
pub struct Backup<'a> {
    /// The command's output directory.
    pub directory: &'a Path,
    /// Lists the result files in `directory` or in one of its backups.
    pub list_files: ListResultFiles,
}

impl Backup<'_> {
    /// Whether the directory or one of its backups contains a result. Does not modify the file system.
    pub fn has_earlier_result(&self) -> io::Result<bool> {
        let mut files = (self.list_files)(self.directory)?;
        for path in self.get_paths().list_existing() {
            files.extend(self.list_backup_files(&path)?);
        }
        Ok(!files.is_empty())
    }

    /// Moves the directory's result into a new backup.
    pub fn create(&self) -> io::Result<()> {
        let files = (self.list_files)(self.directory)?;
        let backup_path = self.get_paths().find_unused();
        for file in files.iter().filter(|file| file.parent() == Some(self.directory)) {
            fs::create_dir_all(&backup_path)?;
            fs::rename(file, backup_path.join(file.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// Deletes every backup. Call it when the new result is complete.
    pub fn discard(&self) -> io::Result<()> {
        for path in self.get_paths().list_existing() {
            remove_files(&self.list_backup_files(&path)?)?;
            // Removal fails, and the directory is kept, if the user has added a file.
            fs::remove_dir(path).ok();
        }
        Ok(())
    }

    fn get_paths(&self) -> BackupPaths {
        BackupPaths { first_path: self.directory.join(BACKUP_NAME).into() }
    }

    fn list_backup_files(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        if !fs::symlink_metadata(path)?.is_dir() {
            return Err(create_foreign_file_error(format!("{} is not a directory", path.display())));
        }
        (self.list_files)(path)
    }
}

/// The paths that end in `gildia-previous`, `gildia-previous-2` and so on. Each interrupted command adds a backup,
/// because its partial output cannot be distinguished from a complete result that the user has put there since.
pub struct BackupPaths {
    first_path: OsString,
}

impl BackupPaths {
    /// The backups of the single output file `path`.
    pub fn from_file(path: &Path) -> Self {
        let mut first_path = path.as_os_str().to_owned();
        first_path.push(format!(".{BACKUP_NAME}"));
        Self { first_path }
    }

    /// Lists the paths before the first one that does not exist.
    pub fn list_existing(&self) -> Vec<PathBuf> {
        (0..).map(|index| self.get_path(index)).take_while(|path| path.symlink_metadata().is_ok()).collect()
    }

    /// Returns the first path that does not exist.
    pub fn find_unused(&self) -> PathBuf {
        self.get_path(self.list_existing().len())
    }

    fn get_path(&self, index: usize) -> PathBuf {
        let mut path = self.first_path.clone();
        if index > 0 {
            path.push(format!("-{}", index + 1));
        }
        path.into()
    }
}

/// Creates the error that a [`ListResultFiles`] function returns for a file that gildia did not write.
pub fn create_foreign_file_error(reason: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}

/// Whether `path` is a regular file, without following symbolic links.
pub fn is_regular_file(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file())
}

fn remove_files(files: &[PathBuf]) -> io::Result<()> {
    for file in files {
        if fs::symlink_metadata(file)?.is_dir() { fs::remove_dir(file)? } else { fs::remove_file(file)? }
    }
    Ok(())
}
