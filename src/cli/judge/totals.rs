//! The sums over all runs of an invocation, and each rule's result.

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::guild::{Rule, to_seconds};
use crate::judge::{Evaluation, Failure, Verdict, describe_warnings};
use crate::summary::WaitTotals;

#[derive(Serialize)]
pub struct RunSummary {
    pub seed: u64,
    verdict: Verdict,
    /// The run's directory, if it was saved.
    trace: Option<String>,
    pub lasted_s: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RuleVerdict {
    Pass,
    Fail,
    Inconclusive,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RuleResult {
    pub verdict: RuleVerdict,
    /// The first failure, or why the rule has no verdict.
    pub why: Option<String>,
    /// The seed of that failure.
    pub seed: Option<u64>,
}

impl RuleResult {
    pub const PASS: Self = Self { verdict: RuleVerdict::Pass, why: None, seed: None };

    pub fn create_inconclusive(reason: &str) -> Self {
        Self { verdict: RuleVerdict::Inconclusive, why: Some(reason.into()), seed: None }
    }
}

#[derive(Default)]
pub struct ResourceTotals {
    pub entries: u64,
    /// The highest peak, or the capacity if that is less.
    pub bounded_peak: u32,
    pub waits: WaitTotals,
}

#[derive(Default)]
pub struct Totals {
    pub runs: Vec<RunSummary>,
    pub entry_counts: Vec<u64>,
    pub match_counts: Vec<u64>,
    /// For each rule, why no run has exercised it.
    pub untested_reasons: IndexMap<String, Option<String>>,
    /// The first failure of each rule.
    pub failures: IndexMap<String, RuleResult>,
    /// The rules that some reading of a run's lines violates.
    pub uncertain_rules: BTreeSet<String>,
    /// Why a rule cannot pass although it has not failed: a stuck run has left its obligation unmet.
    pub unmet_reasons: IndexMap<String, String>,
    /// The doubts of the first run that has any.
    pub doubts: Vec<String>,
    pub resources: IndexMap<String, ResourceTotals>,
    resource_entry_count: u64,
    robbery_count: u64,
    /// The number of messages sent, by tag.
    pub send_counts: IndexMap<String, u64>,
    pub message_count: u64,
    pub delayed_message_count: u64,
    /// The number of runs of each strategy.
    pub strategy_counts: IndexMap<&'static str, u64>,
    /// The virtual times at which the step limit stopped the adversary.
    pub cutoff_times: Vec<u64>,
    warning_kinds: BTreeSet<u8>,
}

impl Totals {
    /// Returns whether the run has a kind of warning that no earlier run had.
    pub fn add_run(&mut self, evaluation: &Evaluation, directory: Option<PathBuf>) -> bool {
        let recording = &evaluation.recording;
        self.runs.push(RunSummary::new(evaluation, directory));
        self.add_rules(evaluation);
        self.add_usage(evaluation);
        *self.strategy_counts.entry(recording.describe_strategy()).or_default() += 1;
        self.cutoff_times
            .extend(recording.snapshot.fair_phase_start.filter(|_| recording.snapshot.has_reached_step_limit));
        let known_kind_count = self.warning_kinds.len();
        self.warning_kinds.extend(describe_warnings(evaluation).into_iter().map(|(kind, _)| kind));
        self.warning_kinds.len() > known_kind_count
    }

    fn add_rules(&mut self, evaluation: &Evaluation) {
        for rule in &evaluation.rules {
            let reason = self.untested_reasons.entry(rule.name.clone()).or_insert_with(|| rule.untested_reason.clone());
            reason.take_if(|_| rule.untested_reason.is_none());
            if let Some(reason) = &rule.untested_reason
                && rule.obligation.is_some()
                && evaluation.verdict == Verdict::Stuck
            {
                self.unmet_reasons.entry(rule.name.clone()).or_insert_with(|| reason.clone());
            }
        }
        for failure in &evaluation.failures {
            self.add_failure(failure, Some(evaluation.recording.schedule.seed));
        }
        self.uncertain_rules.extend(evaluation.uncertain_rules.iter().cloned());
        if self.doubts.is_empty() {
            self.doubts = evaluation.doubts.clone();
        }
    }

    pub fn add_failure(&mut self, failure: &Failure, seed: Option<u64>) {
        let result = RuleResult { verdict: RuleVerdict::Fail, why: Some(failure.description.clone()), seed };
        self.failures.entry(failure.rule_name.clone()).or_insert(result);
    }

    fn add_usage(&mut self, evaluation: &Evaluation) {
        for (totals, counts) in
            [(&mut self.entry_counts, &evaluation.entry_counts), (&mut self.match_counts, &evaluation.match_counts)]
        {
            totals.resize(counts.len(), 0);
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
        for usage in &evaluation.usage.resources {
            let totals = self.resources.entry(usage.name.clone()).or_default();
            totals.entries += usage.visits;
            totals.bounded_peak = totals.bounded_peak.max(usage.bounded_peak);
            totals.waits.merge(usage.waits);
        }
        self.resource_entry_count += evaluation.usage.entry_count;
        self.robbery_count += evaluation.robbery_count;
        for (kind, count) in &evaluation.usage.messages_by_kind {
            *self.send_counts.entry(kind.clone()).or_default() += count;
        }
        let (message_count, delayed_message_count) = evaluation.recording.count_messages();
        self.message_count += message_count;
        self.delayed_message_count += delayed_message_count;
    }

    /// Replaces a run by its shrunk or repeated form.
    pub fn replace_run(&mut self, run_number: usize, evaluation: &Evaluation, directory: PathBuf) {
        self.runs[run_number - 1] = RunSummary::new(evaluation, Some(directory));
    }

    /// Whether every pattern has matched. A run that lacks a line, such as any decision, then has no mistyped pattern.
    pub fn has_verified_patterns(&self) -> bool {
        !self.match_counts.contains(&0) && self.untested_reasons.values().any(Option::is_none)
    }

    /// Counts the robberies of a guild, or else the entries to all resources.
    pub fn count_entries(&self) -> u64 {
        if self.robbery_count > 0 { self.robbery_count } else { self.resource_entry_count }
    }

    /// Whether some run ended in a hang or a crash, so that it shows only a part of the program's behaviour.
    pub fn has_fault(&self) -> bool {
        [Rule::Stuck, Rule::Crashed].iter().any(|rule| self.failures.contains_key(&rule.to_string()))
    }

    /// Returns the peak of the resource `name`, unless a run has broken its exclusion rule.
    pub fn get_peak(&self, name: &str) -> Option<u32> {
        Some(self.resources.get(name)?.bounded_peak).filter(|_| !self.failures.contains_key(name))
    }
}

impl RunSummary {
    fn new(evaluation: &Evaluation, directory: Option<PathBuf>) -> Self {
        let (recording, trace) = (&evaluation.recording, directory.map(|path| path.to_string_lossy().into()));
        Self {
            seed: recording.schedule.seed,
            verdict: evaluation.verdict,
            trace,
            lasted_s: to_seconds(recording.snapshot.end_time),
        }
    }
}
