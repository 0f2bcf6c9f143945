//! Output files, with atomic replacement and backups.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, ErrorKind, Write},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use atomic_write_file::AtomicWriteFile;

use super::{error_text::format_error, resolved_path::ResolvedPath};
use crate::trace::{BackupPaths, is_regular_file};

/// An output that [`FileRegistry`](super::files::FileRegistry) has validated.
pub struct OutputFile {
    /// The option and its value, for error messages.
    label: String,
    sink: Sink,
    /// The open writer, after the first write.
    writer: Option<Box<dyn Write>>,
}

enum Sink {
    Stdout,
    /// A device, a named pipe or an open file descriptor, which cannot be replaced atomically.
    Stream(PathBuf),
    /// A regular file, with the permissions of the existing file, if any.
    File(PathBuf, Option<Permissions>),
}

impl OutputFile {
    pub(super) fn new(option: &str, path: &Path, resolved_path: &ResolvedPath) -> Result<Self> {
        let label = format!("{option} {}", path.display());
        let sink = match fs::metadata(path) {
            _ if resolved_path.is_same_file(&ResolvedPath::from_stdout()) => Sink::Stdout,
            _ if resolved_path.get_target().is_dir() || path.to_string_lossy().ends_with(path::is_separator) => {
                bail!("{label} is a directory: name a file")
            }
            Ok(metadata) if !metadata.is_file() || resolved_path.is_file_descriptor() => Sink::Stream(path.into()),
            Ok(metadata) => Sink::File(resolved_path.get_target().into(), Some(metadata.permissions())),
            Err(error) if error.kind() == ErrorKind::NotFound => Sink::File(resolved_path.get_target().into(), None),
            Err(error) => bail!("{label}: cannot write there: {error}"),
        };
        Ok(Self { label, sink, writer: None })
    }

    /// Fails if the file is not writable. Does not modify the file system.
    pub(super) fn check_writable(&self) -> Result<()> {
        // Streams are not probed: opening and closing a named pipe would send EOF to its reader.
        let Sink::File(path, old_permissions) = &self.sink else { return Ok(()) };
        let format_error = || self.format_write_error() + " (name a file in an existing, writable directory)";
        if old_permissions.is_some() {
            File::options().append(true).open(path).with_context(format_error)?;
        }
        AtomicWriteFile::open(path).and_then(AtomicWriteFile::discard).with_context(format_error)
    }

    /// Renames the existing file, so that an interrupted command neither loses it nor leaves it as a stale result.
    pub fn create_backup(&self) -> Result<()> {
        let Sink::File(path, _) = &self.sink else { return Ok(()) };
        match fs::rename(path, BackupPaths::from_file(path).find_unused()) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).with_context(|| self.format_write_error()),
            _ => Ok(()),
        }
    }

    /// Deletes every backup. Call it when the new file is complete.
    pub fn discard_backups(&self) -> Result<()> {
        let Sink::File(path, _) = &self.sink else { return Ok(()) };
        for backup_path in BackupPaths::from_file(path).list_existing().iter().filter(|path| is_regular_file(path)) {
            fs::remove_file(backup_path).with_context(|| self.format_write_error())?;
        }
        Ok(())
    }

    /// Writes the complete file, and deletes its backups.
    pub fn write_all(mut self, write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.write(write_contents)?;
        self.discard_backups()
    }

    /// The first call atomically replaces the file with the output of `write_contents`. Later calls append.
    pub fn write(&mut self, write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let write_result = match self.writer.take() {
            Some(writer) => write_buffered(writer, write_contents),
            None => self.sink.open_and_write(write_contents),
        };
        self.writer = Some(write_result.with_context(|| self.format_write_error())?);
        Ok(())
    }

    /// Returns the path of a regular file, or `None` for a stream, which cannot be read back or replaced.
    pub fn get_regular_path(&self) -> Option<&Path> {
        if let Sink::File(path, _) = &self.sink { Some(path) } else { None }
    }

    /// Makes the next write replace the file again.
    pub fn reset_writer(&mut self) {
        self.writer = None;
    }

    /// Writes `verdict` and `error` as JSON for a failed command, and keeps the backup. The caller reports `error`, so
    /// a write failure is ignored.
    pub fn write_error_verdict(mut self, verdict: &str, error: &anyhow::Error) {
        let json = serde_json::json!({"verdict": verdict, "error": format_error(error)});
        self.write(|writer| writeln!(writer, "{json:#}")).ok();
    }

    fn format_write_error(&self) -> String {
        format!("{}: cannot write there", self.label)
    }
}

impl Sink {
    fn open_and_write(
        &self,
        write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Box<dyn Write>> {
        match self {
            Self::Stdout => Ok(Box::new(write_buffered(io::stdout(), write_contents)?)),
            Self::Stream(path) => {
                Ok(Box::new(write_buffered(File::options().append(true).open(path)?, write_contents)?))
            }
            Self::File(path, permissions) => {
                // On Linux the file is unnamed until the commit (`O_TMPFILE`), so SIGKILL leaves no temporary file.
                let new_file = AtomicWriteFile::open(path)?;
                if let Some(permissions) = permissions {
                    new_file.set_permissions(permissions.clone())?;
                }
                let file = write_buffered(new_file.as_file().try_clone()?, write_contents)?;
                new_file.commit()?;
                Ok(Box::new(file))
            }
        }
    }
}

fn write_buffered<W: Write>(
    mut sink: W,
    write_contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<W> {
    let mut buffered_writer = BufWriter::with_capacity(1 << 16, &mut sink);
    write_contents(&mut buffered_writer)?;
    buffered_writer.flush()?;
    drop(buffered_writer);
    Ok(sink)
}
