//! `gildia grade`: builds and judges each submission of a class.

mod grader;
mod page;
mod process;
mod submission;
mod table;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;
use std::{ffi::OsString, fs, path::Path, path::PathBuf, thread};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use self::{
    grader::{Grade, Grader},
    submission::{Submission, list_submissions},
    table::GradeTable,
};
use super::{
    error_text::format_directory_error,
    exit::ExitStatus,
    files::FileRegistry,
    judge::{RunLimits, parse_job_count},
    options::{allow_negative_values, parse_run_count},
    output::print_stdout,
    progress::ProgressReporter,
};
use crate::driver::Signals;
use crate::guild::{Nanos, escape_control_characters, parse_time};
use crate::judge::Program;
use crate::memory::get_worker_thread_count;
use crate::rules_file::Rules;
use crate::trace::DirectoryLockAttempt;

const CSV_FILE: &str = "grades.csv";
const INDEX_FILE: &str = "index.html";
const REPORTS_DIRECTORY: &str = "reports";
/// Its presence in the reports directory shows that the results are gildia's.
const MARKER_FILE: &str = ".gildia-grade";

#[derive(clap::Args)]
#[command(mut_args = allow_negative_values)]
#[command(after_help = "The builds and the programs run with your rights: grade is no sandbox. See docs/grading.md.")]
pub struct Options {
    /// Number of ranks; -np is an alias
    #[arg(short = 'n', long = "np", value_name = "RANKS")]
    rank_count: u32,

    /// The assignment's rules; a submission's own rules.toml may replace only [[line]] and [tags]
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,

    /// Shell command that builds a submission, in a copy of its directory [default: no build]
    #[arg(long, value_name = "COMMAND")]
    build: Option<String>,

    /// Directory for grades.csv, index.html and the reports; unchanged submissions in it are not judged again
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Judge unchanged submissions again too
    #[arg(long)]
    force: bool,

    /// Number of runs of each submission
    #[arg(long, value_name = "K", default_value_t = 100, value_parser = parse_run_count)]
    runs: u32,

    /// The seed of each submission's first run
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,

    /// Number of parallel jobs; no grade depends on it [default: the number of cores]
    #[arg(short, long, value_name = "J", value_parser = parse_job_count())]
    jobs: Option<u32>,

    #[command(flatten)]
    limits: RunLimits,

    /// A build that takes longer has failed
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "2m")]
    build_timeout: Nanos,

    /// A submission that takes longer to judge is inconclusive
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "10m")]
    judge_timeout: Nanos,

    /// A directory for each student, or a single source file
    #[arg(required = true, value_name = "SUBMISSION")]
    submissions: Vec<PathBuf>,

    /// The program and its arguments, run in the built copy
    #[arg(required = true, last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

pub fn run_command(options: &Options, signals: &Signals) -> Result<ExitStatus> {
    options.limits.validate()?;
    ensure!(options.build_timeout > 0 && options.judge_timeout > 0, "a timeout is 0: use a positive duration");
    let rules = Rules::from_path(&options.rules)?;
    rules.check_rank_count(Program::new(options.rank_count, &options.program)?.get_rank_count())?;
    let submissions = list_submissions(options)?;
    let _lock = open_output_directory(&options.output)?;
    let mut registry = FileRegistry::new(&[&options.rules], None)?;
    let csv_file = registry.register_output("the table", &options.output.join(CSV_FILE))?;
    let index_file = registry.register_output("the page", &options.output.join(INDEX_FILE))?;

    signals.register_termination_handlers()?;
    let result = grade_submissions(options, &submissions, signals);
    signals.check_termination()?;
    let grades = result?;
    let table = GradeTable::new(&rules, &submissions, &grades);
    csv_file.write_all(|writer| table.write_csv(writer))?;
    index_file.write_all(|writer| writer.write_all(page::render_index(&table).as_bytes()))?;
    let format_path = |name| escape_control_characters(&options.output.join(name).to_string_lossy());
    print_stdout(format!(
        "\n{}\nGrades: {}\nSee them in a browser: {}\n",
        table.describe_verdicts(),
        format_path(CSV_FILE),
        format_path(INDEX_FILE)
    ))?;
    Ok(ExitStatus::Success)
}

/// Creates and locks `path`. Fails if a file that would be replaced is not gildia's.
fn open_output_directory(path: &Path) -> Result<DirectoryLockAttempt> {
    let marker_path = path.join(REPORTS_DIRECTORY).join(MARKER_FILE);
    let is_foreign = |name: &&str| !marker_path.exists() && path.join(name).symlink_metadata().is_ok();
    let foreign_names = [CSV_FILE, INDEX_FILE, REPORTS_DIRECTORY].into_iter().filter(is_foreign).join(" and ");
    ensure!(
        foreign_names.is_empty(),
        "-o {} contains {foreign_names}, which grade did not write: name another directory",
        path.display()
    );
    let convert_error = |error| anyhow!(format_directory_error("-o", &error));
    let lock = DirectoryLockAttempt::new(path, rand::random()).map_err(convert_error)?;
    lock.check_acquired().map_err(convert_error)?;
    fs::create_dir_all(path.join(REPORTS_DIRECTORY))
        .and_then(|()| fs::write(&marker_path, ""))
        .with_context(|| format!("cannot write in {}", path.display()))?;
    Ok(lock)
}

/// Prints each grade when it is known, and returns them in the order of `submissions`.
fn grade_submissions(options: &Options, submissions: &[Submission], signals: &Signals) -> Result<Vec<Grade>> {
    let job_count = options.jobs.map_or_else(get_worker_thread_count, |count| count as usize);
    let worker_count = job_count.min(submissions.len());
    let (next_index, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let is_cancelled = || has_failed.load(SeqCst) || signals.check_termination().is_err();
    let grader = Grader::new(options, job_count / worker_count, &is_cancelled)?;
    let (sender, receiver) = mpsc::channel::<(usize, Result<Grade>)>();
    let run_worker = |sender: mpsc::Sender<_>| {
        loop {
            let index = next_index.fetch_add(1, SeqCst);
            let Some(submission) = submissions.get(index).filter(|_| !is_cancelled()) else { return };
            sender.send((index, grader.grade_submission(submission))).ok();
        }
    };
    let collect_grades = || {
        let (mut progress, mut grades) = (ProgressReporter::new(), Vec::new());
        while grades.len() < submissions.len() {
            progress.show_message(format!("graded {} of {}", grades.len(), submissions.len()));
            signals.check_termination()?;
            let Ok((index, grade)) = receiver.recv_timeout(Duration::from_millis(200)) else { continue };
            let (grade, name) = (grade?, &submissions[index].name);
            progress
                .suspend(|| print_stdout(format!("{}: {}\n", escape_control_characters(name), grade.describe())))?;
            grades.push((index, grade));
        }
        Ok(grades.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, grade)| grade).collect())
    };
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, worker_count) {
            scope.spawn(|| run_worker(sender));
        }
        collect_grades().inspect_err(|_| has_failed.store(true, SeqCst))
    })
}
