//! The judge's output directory: each `run-N/` has a trace, the ranks' output, and perhaps a page and a schedule.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::audit::Audit;
use crate::cli::{error_text::format_directory_error, files::FileRegistry};
use crate::judge::{Evaluation, ScheduleFile};
use crate::trace::{
    Backup, DirectoryLockAttempt, create_foreign_file_error, is_regular_file, list_jsonl_files, parse_run_id,
    read_header,
};
use crate::view::{Format, Timeline, is_page};

const TRACE_FILE: &str = "trace.jsonl";
const SCHEDULE_FILE: &str = "schedule.json";
/// The disk space that even an empty file takes.
const MIN_FILE_BYTES: usize = 4096;
const PAGE_FILE: &str = "run.html";
/// The combination of header keys that identifies a trace of the judge.
const HEADER_KEYS: [&str; 4] = ["resources", "one_clock", "tolerance_ns", "run"];

pub struct OutputDirectory {
    path: PathBuf,
    _lock: DirectoryLockAttempt,
}

impl OutputDirectory {
    pub fn create_unique() -> Result<Self> {
        let create_result = tempfile::Builder::new().prefix("judge-").tempdir_in(".");
        let path = create_result
            .context("cannot create an output directory in the working directory: name one with -o")?
            .keep();
        Self::open(Path::new(path.file_name().unwrap_or_default()), false)
    }

    /// Locks and validates the directory, without removing any file.
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        let convert_error = |error| anyhow!(format_directory_error("-o", &error));
        let lock = DirectoryLockAttempt::new(path, rand::random()).map_err(convert_error)?;
        lock.check_acquired().map_err(convert_error)?;
        ensure!(
            list_jsonl_files(path)?.is_empty(),
            "-o {} contains a trace that the judge did not write, which is never replaced: name another directory",
            path.display()
        );
        lock.check_replaceable("judged runs", list_run_files, force).map_err(convert_error)?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// Returns the backup of a previous invocation's runs.
    pub fn get_backup(&self) -> Backup<'_> {
        Backup { directory: &self.path, list_files: list_run_files }
    }

    /// Writes a run's trace and each rank's output. Returns the run's directory and the number of bytes.
    pub fn save_run(&self, run_number: usize, evaluation: &Evaluation) -> Result<(PathBuf, usize)> {
        let run_directory = self.get_run_directory(run_number);
        let write_files = || {
            fs::create_dir_all(&run_directory)?;
            // Write the trace first, because its header identifies the directory as the judge's output.
            fs::write(run_directory.join(TRACE_FILE), &evaluation.trace)?;
            let mut byte_count = evaluation.trace.len();
            for rank in 0..evaluation.recording.get_rank_count() {
                let output = evaluation.recording.collect_output(rank);
                byte_count += output.len().max(MIN_FILE_BYTES);
                fs::write(run_directory.join(format!("rank-{rank}.txt")), output)?;
            }
            io::Result::Ok(byte_count)
        };
        let byte_count = write_files().with_context(|| format!("cannot write {}", run_directory.display()))?;
        Ok((run_directory, byte_count))
    }

    /// Adds `schedule.json` to a saved run.
    pub fn save_schedule(&self, run_number: usize, schedule: &ScheduleFile) -> Result<PathBuf> {
        let path = self.get_run_directory(run_number).join(SCHEDULE_FILE);
        fs::write(&path, serde_json::to_string_pretty(schedule)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn get_run_directory(&self, run_number: usize) -> PathBuf {
        self.path.join(format!("run-{run_number}"))
    }

    /// Writes a run's page. If the trace exceeds the page's limits, halves the time window until it fits.
    pub fn write_page(&self, run_directory: &Path, audit: &Audit<'_>, cause: Option<Value>) -> Result<PathBuf> {
        let end_time = audit
            .trace
            .histories
            .iter()
            .filter_map(|history| history.records.last())
            .map(|last_record| last_record.time)
            .max();
        let mut window_end = end_time.unwrap_or(0);
        let mut timeline = Timeline::new(audit, None, None, Format::Page);
        while timeline.is_err() && window_end > 0 {
            window_end /= 2;
            timeline = Timeline::new(audit, None, Some(window_end), Format::Page);
        }
        let (mut timeline, page_path) = (timeline?, run_directory.join(PAGE_FILE));
        timeline.cause = cause;
        FileRegistry::new(&[run_directory], None)?
            .register_output("the page", &page_path)?
            .write_all(|writer| Format::Page.write_timeline(&timeline, writer))?;
        Ok(page_path)
    }
}

/// Lists every `run-N` directory, each after its files. Fails on any file that the judge did not write.
fn list_run_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let create_error =
        |path: &Path| create_foreign_file_error(format!("{} was not written by the judge", path.display()));
    let mut files = Vec::new();
    for run_directory in list_entries(directory)?.into_iter().filter(|path| parse_number(path, "run-", "").is_some()) {
        let is_directory = fs::symlink_metadata(&run_directory)?.is_dir();
        let header =
            read_header(&run_directory.join(TRACE_FILE)).filter(|header| is_directory && is_judge_header(header));
        let rank_count =
            header.and_then(|header| header["thieves"].as_u64()).ok_or_else(|| create_error(&run_directory))?;
        for file in list_entries(&run_directory)? {
            let is_rank_output = parse_number(&file, "rank-", ".txt").is_some_and(|rank| rank < rank_count);
            let is_schedule = || file.ends_with(SCHEDULE_FILE) && ScheduleFile::from_path(&file).is_ok();
            let is_expected = || {
                file.ends_with(TRACE_FILE)
                    || is_rank_output
                    || is_schedule()
                    || (file.ends_with(PAGE_FILE) && is_page(&file))
            };
            if !is_regular_file(&file) || !is_expected() {
                return Err(create_error(&file));
            }
            files.push(file);
        }
        files.push(run_directory);
    }
    Ok(files)
}

fn is_judge_header(header: &Value) -> bool {
    HEADER_KEYS.iter().all(|key| header.get(key).is_some()) && parse_run_id(&header["run"]).is_some()
}

fn list_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

/// Parses the number in a file name such as `rank-3.txt`. Only the canonical decimal form is accepted.
fn parse_number(path: &Path, prefix: &str, suffix: &str) -> Option<u64> {
    let digits = path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?;
    digits.parse().ok().filter(|number: &u64| number.to_string() == digits)
}
