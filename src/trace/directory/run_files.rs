//! Identifies the files of a recorded run by their content.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    backup::{create_foreign_file_error, is_regular_file},
    lock::LOCK_FILES,
};
use crate::trace::line::LINE_LIMIT_BYTES;

/// The name of the script that `check` saves with a counterexample's trace.
pub const MOVES_FILE: &str = "moves.txt";
/// The conventional names of files that are derived from a trace and stored in its directory.
const RESULT_FILE_NAMES: [&str; 4] = [MOVES_FILE, "summary.json", "audit.json", "run.html"];
const HEADER_PREFIX: &[u8] = b"{\"gildia_trace\"";

/// Lists the `*.jsonl` files in `directory`, sorted by name.
pub fn list_jsonl_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| is_visible_jsonl_file(file));
    files.sort();
    Ok(files)
}

/// Whether a file with this name in a trace directory is a trace file or a lock file.
pub fn is_trace_file_name(file: &Path) -> bool {
    is_visible_jsonl_file(file) || LOCK_FILES.iter().any(|name| file.ends_with(name))
}

fn is_visible_jsonl_file(file: &Path) -> bool {
    // Hidden files include the `._NAME` copies that macOS leaves in archives.
    let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    file.extension().is_some_and(|extension| extension == "jsonl") && !is_hidden
}

/// Lists the trace files of the single run that gildia recorded in `directory`. Any other `*.jsonl` file is an error.
pub(super) fn list_trace_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(find_run(directory)?.0)
}

/// Lists the files of [`RESULT_FILE_NAMES`] that contain the run's id, followed by the trace files.
pub(super) fn list_run_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let (trace_files, header) = find_run(directory)?;
    let has_id = |file: &PathBuf| parse_run_id(&header["run"]).is_some_and(|id| contains_run_id(file, id));
    Ok(RESULT_FILE_NAMES.iter().map(|name| directory.join(name)).filter(has_id).chain(trace_files).collect())
}

/// Returns the trace files and their common header, which is JSON null if every header is truncated.
fn find_run(directory: &Path) -> io::Result<(Vec<PathBuf>, Value)> {
    let files = list_jsonl_files(directory)?;
    let mut first_header: Option<(&PathBuf, Value)> = None;
    for file in &files {
        let name = file.display();
        let foreign_file_error = create_foreign_file_error(format!(
            "{name} is not a trace that gildia wrote, but would be read as part of the trace"
        ));
        if !has_generated_name(file) || !is_regular_file(file) {
            return Err(foreign_file_error);
        }
        if is_truncated_header(&read_first_line(file)?) {
            continue;
        }
        let header = read_header(file).filter(|header| header["scenario"].is_object()).ok_or(foreign_file_error)?;
        match &first_header {
            None => first_header = Some((file, header)),
            Some((_, expected_header)) if *expected_header == header => {}
            Some((other_file, _)) => {
                return Err(create_foreign_file_error(format!(
                    "{} and {name} belong to different runs",
                    other_file.display()
                )));
            }
        }
    }
    let header = first_header.map(|(_, header)| header).unwrap_or_default();
    Ok((files, header))
}

/// Whether `directory` contains a file called `name` that does not belong to its run.
pub fn has_unrelated_file(directory: &Path, name: &str) -> bool {
    let file = directory.join(name);
    file.symlink_metadata().is_ok() && !list_run_files(directory).is_ok_and(|files| files.contains(&file))
}

/// Returns a header's `run` value if it has gildia's id format: 16 hexadecimal digits.
pub fn parse_run_id(run: &Value) -> Option<&str> {
    run.as_str().filter(|id| id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Whether `file` is a regular file that contains the run id `id`.
fn contains_run_id(file: &Path, id: &str) -> bool {
    is_regular_file(file) && fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, id.as_bytes()).is_some())
}

/// Whether the file's first line is a trace header, even a malformed one, regardless of the file's name or origin.
pub fn has_trace_header(path: &Path) -> bool {
    let is_header = |line: Vec<u8>| memchr::memmem::find(&line, b"\"gildia_trace\"").is_some();
    // Opening a named pipe would block.
    path.is_file() && read_first_line(path).is_ok_and(is_header)
}

/// Returns the file's trace header, if it is valid JSON.
pub fn read_header(path: &Path) -> Option<Value> {
    serde_json::from_slice(&has_trace_header(path).then(|| read_first_line(path))?.ok()?).ok()
}

fn has_generated_name(file: &Path) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let rank = stem.strip_prefix("rank-").and_then(|rank| rank.parse::<u32>().ok());
    stem == "trace" || rank.is_some_and(|rank| stem == format!("rank-{rank}"))
}

/// Returns the first non-blank line, without a byte order mark.
fn read_first_line(path: &Path) -> io::Result<Vec<u8>> {
    for line in BufReader::new(File::open(path)?).take(LINE_LIMIT_BYTES as u64).split(b'\n') {
        let line = line?;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            return Ok(text.to_vec());
        }
    }
    Ok(Vec::new())
}

/// Whether `line` is a header prefix, as a killed job leaves. After a host crash, the prefix may be padded with NUL
/// bytes.
fn is_truncated_header(line: &[u8]) -> bool {
    let written_bytes = line.split(|&byte| byte == 0).next().unwrap_or_default();
    let is_truncated = serde_json::from_slice::<Value>(written_bytes).is_err_and(|error| error.is_eof());
    HEADER_PREFIX.starts_with(written_bytes) || (written_bytes.starts_with(HEADER_PREFIX) && is_truncated)
}
