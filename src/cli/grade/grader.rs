//! Builds and judges one submission. The judge runs as a child process, so nothing of a submission outlives its grade.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, ffi::OsString, fs, io};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::page::render_report;
use super::process::{read_output, run_process};
use super::submission::Submission;
use super::{Options, REPORTS_DIRECTORY};
use crate::cli::files::FileRegistry;
use crate::cli::judge::{RuleResult, RuleVerdict};
use crate::guild::escape_control_characters;

pub const REPORT_PAGE: &str = "report.html";
const REPORT_FILE: &str = "report.txt";
const SUMMARY_FILE: &str = "summary.json";
/// It is written last, so it marks a finished submission.
const GRADE_FILE: &str = "grade.json";
const MAX_REASON_CHARACTERS: usize = 300;

#[derive(Default, Serialize, Deserialize)]
pub struct Grade {
    /// A hash of the submission, the rules, the options and gildia itself.
    fingerprint: u64,
    /// The judge's verdict, or `build-failed`.
    pub verdict: String,
    /// One sentence on why it does not pass.
    pub why: String,
    pub rules: IndexMap<String, RuleResult>,
    /// By column name.
    pub figures: IndexMap<String, f64>,
    /// The path of the reported run's page, relative to the report.
    pub page: Option<String>,
}

impl Grade {
    fn create_unjudged(verdict: &str, why: String) -> Self {
        Self { verdict: verdict.into(), why, ..Self::default() }
    }

    fn from_summary(summary: &Value, directory: &Path) -> Result<Self> {
        let rules: IndexMap<String, RuleResult> = Deserialize::deserialize(&summary["rules"])?;
        let find_reason =
            |verdict| rules.values().find(|result| result.verdict == verdict).and_then(|result| result.why.as_deref());
        let why = summary["violations"][0]["why"]
            .as_str()
            .or(summary["doubts"][0].as_str())
            .or(find_reason(RuleVerdict::Inconclusive));
        let count_elements = |key: &str| summary[key].as_array().map(|elements| elements.len() as f64);
        let mut figures = vec![
            ("runs".into(), count_elements("runs")),
            ("warnings".into(), count_elements("warnings")),
            ("messages_per_entry".into(), summary["messages_per_entry"].as_f64()),
        ];
        for (name, resource) in summary["resources"].as_object().into_iter().flatten() {
            let values =
                [&resource["entries"], &resource["peak"], &resource["waits"]["mean_s"], &resource["waits"]["max_s"]];
            let keys = ["entries", "peak", "wait_mean_s", "wait_max_s"];
            figures.extend(keys.iter().zip(values).map(|(key, value)| (format!("{name}.{key}"), value.as_f64())));
        }
        let page =
            summary["page"].as_str().and_then(|page| Path::new(page).strip_prefix(&*directory.to_string_lossy()).ok());
        Ok(Self {
            fingerprint: 0,
            verdict: summary["verdict"].as_str().unwrap_or_default().into(),
            why: why.unwrap_or_default().into(),
            figures: figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            page: page.map(|page| page.to_string_lossy().into()),
            rules,
        })
    }

    /// Formats the verdict with the failed rules, or else with its reason.
    pub fn describe(&self) -> String {
        let mut failed_rules =
            self.rules.iter().filter(|(_, result)| result.verdict == RuleVerdict::Fail).map(|(name, _)| name);
        let details =
            Some(failed_rules.join(", ")).filter(|names| !names.is_empty()).unwrap_or_else(|| self.why.clone());
        if details.is_empty() {
            self.verdict.clone()
        } else {
            format!("{} ({})", self.verdict, escape_control_characters(&details))
        }
    }
}

pub struct Grader<'a> {
    options: &'a Options,
    executable: PathBuf,
    /// The judge's arguments that can affect a grade.
    judge_arguments: Vec<OsString>,
    judge_job_count: usize,
    /// The hash of everything but the submission.
    settings_hash: u64,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Grader<'a> {
    pub fn new(
        options: &'a Options,
        judge_job_count: usize,
        is_cancelled: &'a (dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        let executable = env::current_exe()?;
        let mut judge_arguments = options.limits.to_arguments();
        judge_arguments.extend([
            format!("--np={}", options.rank_count),
            format!("--runs={}", options.runs),
            format!("--seed={}", options.seed),
        ]);
        let judge_arguments: Vec<OsString> = judge_arguments.into_iter().map(OsString::from).collect();
        let mut hasher = DefaultHasher::new();
        let metadata = fs::metadata(&executable)?;
        (metadata.len(), metadata.modified()?, fs::read(&options.rules)?, &judge_arguments).hash(&mut hasher);
        (&options.build, &options.program, options.build_timeout, options.judge_timeout).hash(&mut hasher);
        Ok(Self { options, executable, judge_arguments, judge_job_count, settings_hash: hasher.finish(), is_cancelled })
    }

    /// Fails only for a reason that is not the submission's fault, such as a full disk.
    pub fn grade_submission(&self, submission: &Submission) -> Result<Grade> {
        let directory = path::absolute(self.options.output.join(REPORTS_DIRECTORY).join(&submission.directory_name))?;
        let temporary_directory = tempfile::Builder::new().prefix("gildia-grade-").tempdir()?;
        let copy = temporary_directory.path().join("submission");
        fs::create_dir(&copy)?;
        let files_hash = submission.copy_files(&copy, self.options.build.is_some());
        let fingerprint = files_hash.as_ref().map_or(0, |hash| hash ^ self.settings_hash);
        let stored_grade =
            fs::read(directory.join(GRADE_FILE)).ok().and_then(|bytes| serde_json::from_slice::<Grade>(&bytes).ok());
        if let Some(grade) =
            stored_grade.filter(|grade| grade.fingerprint == fingerprint && files_hash.is_ok() && !self.options.force)
        {
            return Ok(grade);
        }

        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        for name in [GRADE_FILE, SUMMARY_FILE] {
            fs::remove_file(directory.join(name)).ok();
        }
        let mut report = String::new();
        let mut grade = match files_hash {
            Ok(_) => match self.build_copy(&copy, &mut report)? {
                Ok(()) => self.judge_copy(&copy, &directory, &mut report)?,
                Err(why) => Grade::create_unjudged("build-failed", why),
            },
            Err(error) => Grade::create_unjudged("build-failed", format!("cannot copy the submission: {error:#}")),
        };
        grade.fingerprint = fingerprint;
        grade.why = escape_control_characters(&grade.why.chars().take(MAX_REASON_CHARACTERS).collect::<String>());
        let report = format!("{}: {}\n\n{report}", escape_control_characters(&submission.name), grade.describe());
        let page = render_report(&submission.name, &report, grade.page.as_deref());
        for (name, text) in [(REPORT_FILE, report), (REPORT_PAGE, page), (GRADE_FILE, serde_json::to_string(&grade)?)] {
            let file = FileRegistry::new(&[], None)?.register_output("the report", &directory.join(name))?;
            file.write_all(|writer| writer.write_all(text.as_bytes()))?;
        }
        Ok(grade)
    }

    /// Creates a command that runs in `copy`, and whose temporary files are removed with it.
    fn create_command(program: &Path, copy: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(copy).env("TMPDIR", copy.parent().unwrap_or(copy));
        command
    }

    /// The inner error is why the build failed.
    fn build_copy(&self, copy: &Path, report: &mut String) -> io::Result<Result<(), String>> {
        let Some(script) = &self.options.build else { return Ok(Ok(())) };
        let (mut command, output) = (Self::create_command(Path::new("sh"), copy), tempfile::tempfile()?);
        command.args(["-c", script]);
        let result = run_process(command, [&output, &output], self.options.build_timeout, self.is_cancelled)?;
        let text = read_output(&output)?;
        *report += &format!("$ {}\n{text}\n", escape_control_characters(script));
        let first_error = text.lines().find(|line| line.contains("error:") || line.contains("undefined reference"));
        Ok(match result {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => {
                Err(first_error.or(text.lines().last()).map_or(format!("the build ended with {status}"), String::from))
            }
            Err(limit) => Err(format!("the build {limit}")),
        })
    }

    fn judge_copy(&self, copy: &Path, directory: &Path, report: &mut String) -> Result<Grade> {
        let mut command = Self::create_command(&self.executable, copy);
        command.args(["judge", "--all-rules", "--for-grade", "--force"]).args(&self.judge_arguments);
        command
            .arg(format!("--jobs={}", self.judge_job_count))
            .arg("--rules")
            .arg(path::absolute(&self.options.rules)?);
        let names = fs::read_dir(copy).into_iter().flatten().flatten().map(|entry| entry.file_name());
        if let Some(name) = names.filter(|name| name.eq_ignore_ascii_case("rules.toml")).max() {
            *report +=
                "The [[line]] and [tags] tables of the submission's own rules.toml apply. Its limits are ignored.\n\n";
            command.arg("--lines").arg(name);
        }
        command.arg("--output").arg(directory).arg("--summary").arg(directory.join(SUMMARY_FILE));
        command.arg("--").args(&self.options.program);
        let (output, error_output) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let result = run_process(command, [&output, &error_output], self.options.judge_timeout, self.is_cancelled)?;
        *report += &read_output(&output)?;
        match result {
            Ok(status) if matches!(status.code(), Some(0 | 1 | 3)) => {
                Grade::from_summary(&serde_json::from_slice(&fs::read(directory.join(SUMMARY_FILE))?)?, directory)
            }
            Ok(status) => {
                let error =
                    read_output(&error_output)?.lines().find_map(|line| line.strip_prefix("error: ")).map(String::from);
                let why = error.unwrap_or_else(|| format!("the judge ended with {status}"));
                *report += &format!("{why}\n");
                Ok(Grade::create_unjudged(if status.code() == Some(2) { "unrunnable" } else { "inconclusive" }, why))
            }
            Err(limit) => Ok(Grade::create_unjudged(
                "inconclusive",
                format!("the judge {limit}: raise --judge-timeout, or lower --runs"),
            )),
        }
    }
}
