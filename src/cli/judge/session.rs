//! The course of one invocation: run the seeds or a schedule, investigate the result, and save it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::Result;
use itertools::Itertools;

use super::Options;
use super::output_directory::OutputDirectory;
use super::report::{Mode, Report, ReportedRun, Warning, serialize_cause};
use super::rule_results::{is_below_min_peak, list_rule_results};
use super::totals::Totals;
use crate::audit::Audit;
use crate::cli::progress::ProgressReporter;
use crate::driver::Signals;
use crate::judge::{
    Evaluation, Executor, Explanation, Investigation, Judge, RunResult, ScheduleFile, Verdict, create_rules_template,
    create_schedule, debug_rank, describe_warnings, investigate_failure, list_line_patterns, repeat_with_details,
    replay_schedule, search_seeds,
};
use crate::rules_file::{LineAction, Rules};
use crate::trace::Trace;

/// The first runs are saved until they take this much space. Any other can be repeated from its seed.
const SAVED_RUN_BYTES: usize = 32 << 20;

pub struct Session<'a> {
    options: &'a Options,
    rules: &'a Rules,
    judge: Judge<'a>,
    signals: &'a Signals,
    /// Without `-o`, it is created at the first result.
    directory: Option<OutputDirectory>,
    progress: ProgressReporter,
    totals: Totals,
    saved_byte_count: usize,
    /// The run that the report shows, with its number.
    representative: Option<(usize, Evaluation)>,
    /// The first run that fails only without buffering.
    unbuffered_failure: Option<(usize, Evaluation)>,
    /// The runs that were the first to have some kind of warning.
    warning_runs: Vec<Evaluation>,
    /// Why the remaining seeds are not tried.
    early_stop_reason: Option<&'static str>,
}

/// A run with a higher priority replaces an earlier one in the report.
fn get_priority(evaluation: &Evaluation, rules: &Rules) -> (u8, u32) {
    let verdict_priority = match evaluation.verdict {
        Verdict::Inconclusive if evaluation.doubts.is_empty() => 0,
        Verdict::Pass => 1,
        Verdict::Inconclusive => 2,
        Verdict::Crashed => 3,
        Verdict::Stuck => 4,
        Verdict::Broken => 5,
    };
    let find_min_peak =
        |name: &str| rules.constraints.resources.iter().find(|resource| resource.name == name)?.requirements.min_peak;
    let peaks =
        evaluation.usage.resources.iter().filter_map(|usage| Some(usage.bounded_peak.min(find_min_peak(&usage.name)?)));
    (verdict_priority, if evaluation.verdict == Verdict::Pass { peaks.sum() } else { 0 })
}

impl<'a> Session<'a> {
    pub fn new(
        options: &'a Options,
        rules: &'a Rules,
        judge: Judge<'a>,
        directory: Option<OutputDirectory>,
        signals: &'a Signals,
    ) -> Self {
        Self {
            options,
            rules,
            judge,
            signals,
            directory,
            progress: ProgressReporter::new(),
            totals: Totals::default(),
            saved_byte_count: 0,
            representative: None,
            unbuffered_failure: None,
            warning_runs: Vec::new(),
            early_stop_reason: None,
        }
    }

    pub fn search_for_failure(mut self) -> Result<Report> {
        let Self { options, judge, signals, .. } = self;
        judge.program.check_executables()?;
        signals.register_termination_handlers()?;
        let first_seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let create_nth_schedule = |index: usize| {
            create_schedule(
                first_seed.wrapping_add(index as u64),
                options.limits.time_limit,
                judge.program.get_rank_count(),
                options.calm,
            )
        };
        let is_terminated = || signals.check_termination().is_err();
        let mut executors: Vec<_> =
            (0..options.get_job_count().min(options.runs)).map(|_| Executor::new(judge.program)).collect();
        let verified_rules = judge.rules.with_verified_patterns(true);
        // Each new failure starts a new search from the next seed, so that no result depends on the job count.
        while self.early_stop_reason.is_none() && self.totals.runs.len() < options.runs as usize {
            let (first_index, failed_rules) =
                (self.totals.runs.len(), self.totals.failures.keys().cloned().collect_vec());
            let rules = if self.totals.has_verified_patterns() { &verified_rules } else { judge.rules };
            search_seeds(
                &Judge { rules, failed_rules: options.all_rules.then_some(&failed_rules), ..judge },
                &mut executors,
                options.runs as usize - first_index,
                |index| create_nth_schedule(first_index + index),
                is_terminated,
                |result| self.add_result(result),
            )?;
        }
        executors.truncate(1);

        let (run_number, mut evaluation) = self.representative.take().expect("there has been a run");
        let mut judge =
            Judge { rules: if evaluation.has_verified_patterns { &verified_rules } else { judge.rules }, ..judge };
        if evaluation.verdict == Verdict::Inconclusive && self.totals.has_verified_patterns() {
            let verified_judge = Judge { rules: &verified_rules, ..judge };
            let verified = verified_judge.evaluate_again(evaluation.clone())?;
            if verified.verdict == Verdict::Broken {
                let seed = verified.recording.schedule.seed;
                verified.failures.iter().for_each(|failure| self.totals.add_failure(failure, Some(seed)));
                (judge, evaluation, self.totals.doubts) = (verified_judge, verified, Vec::new());
            }
        }
        let investigation = if evaluation.verdict.is_failure() {
            let progress = RefCell::new(&mut self.progress);
            let report_progress = || {
                progress.borrow_mut().show_message(format!("run {run_number} failed: shrinking its schedule"));
                is_terminated()
            };
            investigate_failure(&judge, &mut executors[0], evaluation, &report_progress)?
        } else {
            repeat_with_details(&judge, &mut executors[0], evaluation, &is_terminated)?
        };
        let investigation =
            Investigation { evaluation: self.check_min_peaks(investigation.evaluation)?, ..investigation };
        let mode = if options.calm { Mode::Calm } else { Mode::Search };
        self.create_report(mode, run_number, investigation, &mut executors[0])
    }

    /// Records each `min_peak` that no run has reached, and shows it in `shown`, unless that has another failure.
    fn check_min_peaks(&mut self, shown: Evaluation) -> Result<Evaluation> {
        let (totals, resources) = (&self.totals, &self.rules.constraints.resources);
        let is_complete = self.early_stop_reason.is_none() && totals.doubts.is_empty() && !totals.has_fault();
        let has_all_lines = totals.match_counts.iter().all(|&count| count > 0);
        if !is_complete || !has_all_lines || !resources.iter().any(|resource| is_below_min_peak(resource, totals)) {
            return Ok(shown);
        }
        let rules = self.rules.filter_min_peaks(|index| is_below_min_peak(&resources[index], totals));
        let evaluation = Judge { rules: &rules, ..self.judge }.evaluate_again(shown.clone())?;
        evaluation.failures.iter().for_each(|failure| self.totals.add_failure(failure, None));
        Ok(if shown.verdict.is_failure() { shown } else { evaluation })
    }

    pub fn replay_schedule(mut self, file: &ScheduleFile) -> Result<Report> {
        let Self { judge, signals, .. } = self;
        judge.program.check_executables()?;
        let mut executor = Executor::new(judge.program);
        if let Some(rank) = self.options.debug {
            self.progress.suspend(|| {
                signals.run_without_interrupts(|| debug_rank(&judge, &mut executor, &file.to_schedule(), rank))
            })??;
        }
        signals.register_termination_handlers()?;
        let investigation = replay_schedule(&judge, &mut executor, file, &|| signals.check_termination().is_err())?;
        let evaluation = &investigation.evaluation;
        self.totals.add_run(evaluation, None);
        self.open_directory()?.get_backup().create()?;
        let mode = Mode::Replay { recorded_verdict: file.verdict, is_applicable: file.is_applied_in(evaluation) };
        self.create_report(mode, 1, investigation, &mut executor)
    }

    fn open_directory(&mut self) -> Result<&OutputDirectory> {
        let directory = self.directory.take().map_or_else(OutputDirectory::create_unique, Ok)?;
        Ok(self.directory.insert(directory))
    }

    fn add_result(&mut self, RunResult { evaluation, unbuffered_failure }: RunResult) -> Result<ControlFlow<()>> {
        let run_number = self.totals.runs.len() + 1;
        self.progress.show_message(format!("run {run_number} of {}", self.options.runs));
        if run_number == 1 {
            // Back up only after the first run has shown that the program can be judged.
            self.open_directory()?.get_backup().create()?;
        }
        let mut trace_path = None;
        if (self.saved_byte_count < SAVED_RUN_BYTES && !self.options.for_grade)
            || (unbuffered_failure.is_some() && self.unbuffered_failure.is_none())
        {
            let (path, byte_count) = self.open_directory()?.save_run(run_number, &evaluation)?;
            self.saved_byte_count += byte_count;
            trace_path = Some(path);
        }
        let failure_count = self.totals.failures.len();
        let has_new_warning = self.totals.add_run(&evaluation, trace_path);
        self.unbuffered_failure =
            self.unbuffered_failure.take().or(unbuffered_failure.map(|failure| (run_number, failure)));
        let has_new_failure = self.totals.failures.len() > failure_count;
        if evaluation.has_reached_limit() || self.signals.is_stop_requested() {
            self.early_stop_reason = Some("the search stopped early");
        } else if has_new_failure && !self.options.all_rules {
            self.early_stop_reason = Some("the search stopped at the first failure: add --all-rules");
        }
        if has_new_warning {
            self.warning_runs.push(evaluation.clone());
        }
        if self
            .representative
            .as_ref()
            .is_none_or(|(_, other)| get_priority(&evaluation, self.rules) > get_priority(other, self.rules))
        {
            self.representative = Some((run_number, evaluation));
        }
        Ok(if has_new_failure || self.early_stop_reason.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    fn list_warnings(&mut self, shown: &Investigation, executor: &mut Executor<'_>) -> Result<Vec<Warning>> {
        let (judge, signals) = (self.judge, self.signals);
        let is_terminated = || signals.check_termination().is_err();
        let mut texts = BTreeMap::from_iter(describe_warnings(&shown.evaluation));
        for evaluation in std::mem::take(&mut self.warning_runs) {
            if describe_warnings(&evaluation).iter().any(|(kind, _)| !texts.contains_key(kind)) {
                let detailed = repeat_with_details(&judge, executor, evaluation, &is_terminated)?.evaluation;
                describe_warnings(&detailed).into_iter().for_each(|(kind, text)| _ = texts.entry(kind).or_insert(text));
            }
        }
        let mut warnings: Vec<_> = texts.into_values().chain(shown.nondeterminism.clone()).map(Warning::from).collect();
        // A failure is more urgent, and the investigation takes time.
        if let Some((run_number, failure)) =
            self.unbuffered_failure.take().filter(|_| !shown.evaluation.verdict.is_failure())
        {
            let failure = investigate_failure(&judge, executor, failure, &is_terminated)?.evaluation;
            let schedule_path =
                self.open_directory()?.save_schedule(run_number, &ScheduleFile::from_evaluation(&failure))?;
            let trace = Trace::from_text("trace", &failure.trace)?;
            warnings.insert(
                0,
                Warning::from_unbuffered_failure(&Explanation::new(&failure), &Audit::of(&trace)?, &schedule_path),
            );
        }
        Ok(warnings)
    }

    fn create_report(
        mut self,
        mode: Mode,
        run_number: usize,
        shown: Investigation,
        executor: &mut Executor<'_>,
    ) -> Result<Report> {
        let warnings = self.list_warnings(&shown, executor)?;
        self.signals.check_termination()?;
        let (evaluation, rules) = (shown.evaluation, self.rules);
        // Only a `min_peak` fails in all runs together, and no schedule shows that.
        let is_single_failure = evaluation.failures.first().is_some_and(|failure| {
            self.totals.failures.get(&failure.rule_name).is_none_or(|result| result.seed.is_some())
        });
        let schedule = ScheduleFile::from_evaluation(&evaluation);
        let directory = self.open_directory()?;
        let (run_directory, _) = directory.save_run(run_number, &evaluation)?;
        let has_schedule = is_single_failure || matches!(mode, Mode::Replay { .. });
        let schedule_path = has_schedule.then(|| directory.save_schedule(run_number, &schedule)).transpose()?;
        let trace = Trace::read(&run_directory)?;
        let mut audit = Audit::of(&trace)?;
        // The steps lead to the earliest violation.
        audit.violations.sort_by_key(|violation| {
            violation.events.iter().map(|&event| trace.get_record(event).time).max().unwrap_or(u64::MAX)
        });
        let explanation = is_single_failure.then(|| Explanation::new(&evaluation));
        let cause = explanation.as_ref().map(|explanation| serialize_cause(explanation, &trace));
        let page_path = directory.write_page(&run_directory, &audit, cause)?;
        directory.get_backup().discard()?;
        self.totals.replace_run(run_number, &evaluation, run_directory);

        let unmatched_rules = rules.describe_unmatched_rules(&self.totals.match_counts, |_| true);
        // A run that ended early says nothing about the patterns.
        let has_ended_early = evaluation.verdict.is_failure() || evaluation.has_reached_limit();
        let needs_patterns = !has_ended_early
            && (!unmatched_rules.is_empty() || self.totals.entry_counts.iter().all(|&count| count == 0));
        let doubts = match self.options.rules {
            Some(_) if evaluation.has_reached_limit() => evaluation.doubts.clone(),
            Some(_) => {
                let untested_reasons = self.totals.untested_reasons.values().flatten().cloned().collect();
                [unmatched_rules, evaluation.doubts.clone(), untested_reasons].concat()
            }
            None => [
                vec!["there is no --rules file, so only hangs and crashes were looked for".into()],
                evaluation.doubts.clone(),
            ]
            .concat(),
        };
        let verdict = match evaluation.verdict {
            verdict if verdict.is_failure() => verdict,
            _ if doubts.is_empty() => Verdict::Pass,
            _ => Verdict::Inconclusive,
        };
        // A hang or a crash that its repetition refutes is no failure.
        if !verdict.is_failure() {
            (self.totals.failures, self.totals.doubts) = (Default::default(), evaluation.doubts.clone());
        }
        let line_patterns = list_line_patterns(&evaluation);
        let rules_template = self.options.rules.is_none().then(|| create_rules_template(&evaluation, &line_patterns));
        let resources = rules.constraints.resources.iter().enumerate();
        let is_never_left = |&(index, _): &(usize, _)| {
            rules.has_action(LineAction::Enter(index)) && !rules.has_action(LineAction::Leave(index))
        };
        let expects_all_to_enter =
            resources.clone().all(|resource| !is_never_left(&resource) && resource.1.requirements.ranks.is_none());
        let held_resources = resources.filter(is_never_left).map(|(_, resource)| resource.name.clone());
        let run = ReportedRun {
            number: run_number,
            held_resources: held_resources.filter(|name| self.totals.failures.contains_key(name)).collect(),
            explanation,
            choice_count: schedule.get_choice_count(),
            violation_text: audit.format_violations(),
            violations: audit.to_json()["violations"].take(),
            line_patterns,
            rules_template,
            moved_line_count: evaluation.moved_line_count,
            schedule_path,
            page_path,
        };
        let limitations =
            evaluation.recording.servers.iter().flat_map(|server| server.limitations.clone()).unique().collect();
        let doubts = doubts.into_iter().unique().collect();
        let rule_results = list_rule_results(rules, &self.totals, self.early_stop_reason);
        Ok(Report {
            verdict,
            mode,
            rule_results,
            lists_rules: self.options.all_rules,
            totals: self.totals,
            run,
            doubts,
            warnings,
            limitations,
            needs_patterns,
            expects_all_to_enter,
        })
    }
}
