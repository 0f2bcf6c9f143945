//! A student's files: their name, their fingerprint, and their copy.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use walkdir::WalkDir;

use super::Options;
use crate::cli::resolved_path::ResolvedPath;
use crate::guild::format_bytes;

const MAX_FILE_COUNT: usize = 20_000;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_DIRECTORY_NAME_LENGTH: usize = 60;

pub struct Submission {
    /// Its last path component, or its whole path if another submission shares that.
    pub name: String,
    /// The name of its report's directory, which is safe in a URL.
    pub directory_name: String,
    path: PathBuf,
}

/// Omits the rules file and the output directory, which `*` may match.
pub fn list_submissions(options: &Options) -> Result<Vec<Submission>> {
    let output = ResolvedPath::from_path(&options.output)?;
    let (output, rules_path) = (output.get_target(), options.rules.canonicalize()?);
    let mut paths = Vec::new();
    for path in options.submissions.iter().unique() {
        let target = path.canonicalize().with_context(|| format!("cannot read the submission {}", path.display()))?;
        if target != output && target != rules_path {
            ensure!(
                !output.starts_with(&target),
                "-o is inside the submission {}: name another directory",
                path.display()
            );
            paths.push((path, path.file_name().or(target.file_name()).unwrap_or_default().to_owned(), target));
        }
    }
    ensure!(!paths.is_empty(), "there is no submission, apart from the rules file and the output directory");
    let name_counts = paths.iter().counts_by(|(_, name, _)| name.clone());
    let submissions = paths.into_iter().map(|(path, name, target)| {
        let name = if name_counts[&name] > 1 { path.as_os_str() } else { &name };
        Submission { name: name.to_string_lossy().into(), directory_name: create_directory_name(name), path: target }
    });
    Ok(submissions.collect())
}

fn create_directory_name(name: &std::ffi::OsStr) -> String {
    let replace_character =
        |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
    let text: String = name.to_string_lossy().chars().take(MAX_DIRECTORY_NAME_LENGTH).map(replace_character).collect();
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_encoded_bytes());
    if name == text.as_str() { text } else { format!("{text}.{:08x}", checksum.sum()) }
}

impl Submission {
    /// Copies the files into the existing `directory`, and returns a hash of them. A link is copied as its target, so that
    /// no build writes through it. With `is_built`, compiled files are omitted, so that a stale program is never judged.
    pub fn copy_files(&self, directory: &Path, is_built: bool) -> Result<u64> {
        let root = if self.path.is_dir() { &self.path } else { self.path.parent().unwrap_or(&self.path) };
        let entries = WalkDir::new(&self.path).follow_links(true).sort_by_file_name().into_iter();
        let (mut hasher, mut byte_count) = (DefaultHasher::new(), 0);
        for (index, entry) in entries.filter_entry(|entry| entry.file_name() != ".git").enumerate() {
            ensure!(index <= MAX_FILE_COUNT, "it has more than {MAX_FILE_COUNT} files");
            let entry = match entry {
                Ok(entry) => entry,
                // A dangling or cyclic link has nothing to copy.
                Err(error) if error.path().is_some_and(Path::is_symlink) => continue,
                Err(error) => bail!("{error}"),
            };
            let relative_path = entry.path().strip_prefix(root)?;
            if entry.file_type().is_dir() {
                fs::create_dir_all(directory.join(relative_path))?;
            } else if entry.file_type().is_file() && !(is_built && is_compiled(entry.path())) {
                let metadata = entry.metadata()?;
                byte_count += metadata.len();
                ensure!(byte_count <= MAX_TOTAL_BYTES, "its files take more than {}", format_bytes(MAX_TOTAL_BYTES));
                let contents =
                    fs::read(entry.path()).with_context(|| format!("cannot read {}", relative_path.display()))?;
                let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o600 } else { 0o700 };
                (relative_path, mode, &contents).hash(&mut hasher);
                fs::write(directory.join(relative_path), contents)?;
                fs::set_permissions(directory.join(relative_path), Permissions::from_mode(mode))?;
            }
        }
        Ok(hasher.finish())
    }
}

fn is_compiled(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == object::elf::ELFMAG
}
