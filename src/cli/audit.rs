//! `gildia audit`.

use std::{
    mem::ManuallyDrop,
    path::{Path, PathBuf},
};

use crate::audit::{Audit, Verdict};
use crate::catalog::{self, Protocol};
use crate::guild::Constraints;
use crate::memory::get_worker_thread_count;
use crate::rules_file::Rules;
use crate::trace::Trace;
use anyhow::Result;

use super::{exit::ExitStatus, files::FileRegistry, options::SummaryOption, output_file::OutputFile, program};

#[derive(clap::Args)]
pub struct Options {
    /// A directory of *.jsonl files, or one such file
    trace: PathBuf,
    #[command(flatten)]
    rules: RulesOption,
    #[command(flatten)]
    summary: SummaryOption,
}

#[derive(clap::Args)]
pub struct RulesOption {
    /// Check the trace against this file's sizes and resources, instead of its header's
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

impl RulesOption {
    pub fn read_constraints(&self) -> Result<Option<Constraints>> {
        Ok(self.rules.as_deref().map(Rules::from_path).transpose()?.map(|rules| rules.constraints))
    }

    /// Registers the trace and the rules file as inputs, which no output may overwrite.
    pub fn register_input_files(&self, trace_path: &Path) -> Result<FileRegistry> {
        let input_paths: Vec<&Path> = [trace_path].into_iter().chain(self.rules.as_deref()).collect();
        FileRegistry::new(&input_paths, None)
    }
}

pub fn run_command(options: &Options) -> Result<ExitStatus> {
    let mut registry = options.rules.register_input_files(&options.trace)?;
    let mut summary_file = options.summary.register_output(&mut registry)?;
    summary_file.iter().try_for_each(OutputFile::create_backup)?;

    let result = audit_and_report(options, &mut summary_file);
    if let (Err(error), Some(file)) = (&result, summary_file) {
        file.write_error_verdict("unreadable", error);
    }
    result
}

/// Takes `summary_file` only after the audit has produced a verdict.
fn audit_and_report(options: &Options, summary_file: &mut Option<OutputFile>) -> Result<ExitStatus> {
    // The process exits next, which frees millions of allocations faster than their destructors do.
    let trace = ManuallyDrop::new(read_trace(&options.trace, &options.rules)?);
    let audit = ManuallyDrop::new(audit_trace(&trace)?);
    options.summary.write_summary(summary_file.take(), Some(&trace.header), audit.to_json(), &audit.to_string())?;
    Ok(match audit.verdict() {
        Verdict::Pass => ExitStatus::Success,
        Verdict::Broken => ExitStatus::RuleViolation,
        Verdict::Blocked => ExitStatus::Blocked,
        Verdict::Incomplete | Verdict::Inconclusive => ExitStatus::Inconclusive,
    })
}

/// Sizes the global thread pool to the available memory, and reads the trace at `path`.
pub fn read_trace(path: &Path, rules_option: &RulesOption) -> Result<Trace> {
    let constraints = rules_option.read_constraints()?;
    rayon::ThreadPoolBuilder::new().num_threads(get_worker_thread_count()).build_global()?;
    Ok(Trace::read_with_constraints(path, constraints.as_ref())?)
}

/// Finds the protocol that wrote `trace` among this program's protocols.
pub fn find_trace_protocol(trace: &Trace) -> Option<&'static dyn Protocol> {
    catalog::find_trace_protocol(&program::list_protocols(), &trace.header)
}

/// Audits `trace`, and adds its protocol's cost formula to the summary.
pub fn audit_trace(trace: &Trace) -> Result<Audit<'_>> {
    let mut audit = Audit::of(trace)?;
    if let Some(protocol) = find_trace_protocol(trace)
        && let Some(summary) = &mut audit.summary
    {
        protocol.add_details(summary);
    }
    Ok(audit)
}
