//! Registers a command's input and output paths before it runs, to detect collisions between them.

use std::path::{Path, PathBuf};

use crate::trace::{has_trace_header, is_trace_file_name, list_jsonl_files};
use anyhow::{Context, Result, bail, ensure};

use super::{output::is_stdout, output_file::OutputFile, resolved_path::ResolvedPath};

/// A command's input and output paths. Registration does not modify the file system.
pub struct FileRegistry {
    /// The input files, including the existing files of every trace directory.
    inputs: Vec<ResolvedPath>,
    /// The directories of the traces that the command reads or writes.
    trace_directories: Vec<PathBuf>,
    /// The directory of `--trace`, which may not exist yet.
    output_trace_directory: Option<PathBuf>,
    outputs: Vec<(&'static str, ResolvedPath)>,
}

impl FileRegistry {
    /// Registers the files or trace directories in `input_paths`, and the directory that a new trace is written to.
    pub fn new(input_paths: &[&Path], output_trace_directory: Option<&Path>) -> Result<Self> {
        let mut registry = Self {
            inputs: Vec::new(),
            trace_directories: Vec::new(),
            output_trace_directory: None,
            outputs: Vec::new(),
        };
        for &path in input_paths {
            let resolved_path =
                ResolvedPath::from_path(path).with_context(|| format!("cannot read {}", path.display()))?;
            if path.is_dir() {
                registry.protect_trace_files(resolved_path.get_target())?;
            } else {
                // Other files in the same directory may belong to the same trace.
                for directory in resolved_path.iter_link_chain().filter_map(Path::parent) {
                    registry.protect_trace_files(directory)?;
                }
            }
            registry.inputs.push(resolved_path);
        }
        if let Some(path) = output_trace_directory {
            let resolved_path = ResolvedPath::from_path(path).with_context(|| format!("--trace {}", path.display()))?;
            registry.protect_trace_files(resolved_path.get_target())?;
            registry.output_trace_directory = Some(resolved_path.get_target().into());
        }
        Ok(registry)
    }

    /// Registers the output `path`. Fails if `path` collides with a registered file or is not writable.
    pub fn register_output(&mut self, option: &'static str, path: &Path) -> Result<OutputFile> {
        let resolved_path = self.resolve_output_path(option, path)?;
        let file = OutputFile::new(option, path, &resolved_path)?;
        let directory = resolved_path.get_target().parent().unwrap_or(Path::new(""));
        let is_created_with_trace = !directory.exists() && self.is_trace_output_under(directory);
        if !is_created_with_trace {
            file.check_writable()?;
        }
        self.outputs.push((option, resolved_path));
        Ok(file)
    }

    /// Resolves the output `path`. Fails if `path` collides with a registered file or an existing trace.
    pub fn resolve_output_path(&self, option: &str, path: &Path) -> Result<ResolvedPath> {
        let label = format!("{option} {}", path.display());
        let resolved_path = if is_stdout(path) {
            ResolvedPath::from_stdout()
        } else {
            ResolvedPath::from_path(path).context(label.clone())?
        };
        if is_null_device(&resolved_path) {
            return Ok(resolved_path);
        }
        let is_trace_file = |file: &Path| {
            is_trace_file_name(file) && self.trace_directories.iter().any(|directory| file.parent() == Some(directory))
        };
        // A terminal or a socket is valid as both input and output.
        let is_input = |input: &ResolvedPath| {
            input.is_same_file(&resolved_path) && (!input.is_file_descriptor() || input.get_target().is_file())
        };
        ensure!(
            !resolved_path.iter_link_chain().any(is_trace_file) && !self.inputs.iter().any(is_input),
            "{label} is part of the trace, or would be read as one, or is another input: name another file"
        );
        ensure!(
            !self.is_trace_output_under(resolved_path.get_target()),
            "{label} is the --trace directory or one of its parents: name a file"
        );
        ensure!(!has_trace_header(resolved_path.get_target()), "{label} holds a trace: name another file");
        if let Some((other_option, _)) =
            self.outputs.iter().find(|(_, other)| other.is_same_file(&resolved_path) && !is_null_device(other))
        {
            bail!("{label} is also the output of {other_option}: name a different file for each");
        }
        Ok(resolved_path)
    }

    fn protect_trace_files(&mut self, directory: &Path) -> Result<()> {
        // A listing error is ignored here, and reported when the directory is read or written.
        for file in list_jsonl_files(directory).unwrap_or_default() {
            self.inputs.push(ResolvedPath::from_path(&file)?);
        }
        self.trace_directories.push(directory.into());
        Ok(())
    }

    fn is_trace_output_under(&self, directory: &Path) -> bool {
        self.output_trace_directory.as_ref().is_some_and(|trace_directory| trace_directory.starts_with(directory))
    }
}

fn is_null_device(resolved_path: &ResolvedPath) -> bool {
    resolved_path.get_target() == Path::new("/dev/null")
}
