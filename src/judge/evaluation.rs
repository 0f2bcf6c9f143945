//! Executes a schedule, and gives its run a verdict.

use serde::{Deserialize, Serialize};

use super::explanation::{describe_failure, describe_hang, describe_limit};
use super::lines::assemble_lines;
use super::liveness::{Hang, find_hang, find_missing_evidence};
use super::protocol::{Ending, Nanos, RunOptions, Schedule};
use super::readings::audit_statements;
use super::recording::Recording;
use super::transcript::Transcript;
use super::{CancellationCheck, Error, Executor, Program};
use crate::audit::AppliedRule;
use crate::guild::{Rule, Violation};
use crate::rules_file::Rules;
use crate::summary::UsageSummary;
use crate::trace::serialize_doubt;

/// The lengths of the fair phase. A suspected hang is run again with the next one, until it ends or is confirmed.
const FAIR_PHASE_FACTORS: [u64; 3] = [1, 8, 100];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Broken,
    Stuck,
    Crashed,
}

impl Verdict {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Inconclusive)
    }
}

/// The program, and what it is judged by.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub program: &'a Program,
    pub rules: &'a Rules,
    /// Whether a warning of unsafe MPI is a failure.
    pub is_strict: bool,
    pub real_time_limit: Nanos,
    pub memory_limit: u64,
    /// If all rules are tried, those that an earlier run has failed. A hang that adds none needs no confirmation.
    pub failed_rules: Option<&'a [String]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Thoroughness {
    /// The fair phase is short and never extended, which is enough to see a violation or a crash.
    Minimal,
    /// A hang is accepted without its longest confirmation.
    Quick,
    Full,
    /// Like `Quick`, with stack traces and payloads.
    QuickDetailed,
    FullDetailed,
}

impl Thoroughness {
    fn is_quick(self) -> bool {
        matches!(self, Self::Minimal | Self::Quick | Self::QuickDetailed)
    }
}

/// A run and its verdict.
#[derive(Clone)]
pub struct Evaluation {
    pub verdict: Verdict,
    /// The trace, whose audit has the same verdict.
    pub trace: Vec<u8>,
    /// The reasons why the run cannot pass, apart from the rules that it does not exercise.
    pub doubts: Vec<String>,
    pub rules: Vec<AppliedRule>,
    /// The rules that the run fails, including `stuck` and `crashed`. The first decides the verdict.
    pub failures: Vec<Failure>,
    /// The rules that it fails in some readings of its lines.
    pub uncertain_rules: Vec<String>,
    pub usage: UsageSummary,
    pub robbery_count: u64,
    pub entry_counts: Vec<u64>,
    pub match_counts: Vec<u64>,
    pub moved_line_count: u64,
    pub recording: Recording,
    pub has_verified_patterns: bool,
    pub(super) failure_time: Nanos,
    /// The indexes of the log events that a failed rule cites.
    pub(super) cited_events: Vec<usize>,
    /// For each rank's trace records, the index of the log event from which it comes.
    pub(super) event_indexes: Vec<Vec<Option<usize>>>,
}

#[derive(Clone)]
pub struct Failure {
    pub rule_name: String,
    pub description: String,
}

impl From<&Violation> for Failure {
    fn from(violation: &Violation) -> Self {
        Self { rule_name: violation.get_rule_name(), description: violation.why.clone() }
    }
}

impl Evaluation {
    /// Whether other seeds would probably reach the same limit, and take as long.
    pub fn has_reached_limit(&self) -> bool {
        let is_unconfirmed =
            self.verdict == Verdict::Inconclusive && self.recording.schedule.fair_phase_factor == FAIR_PHASE_FACTORS[2];
        self.recording.is_interrupted || (is_unconfirmed && !self.doubts.is_empty())
    }

    /// Keeps a run that has not failed from passing.
    pub(super) fn add_doubt(&mut self, reason: &str) {
        if !self.verdict.is_failure() {
            serialize_doubt(reason, &mut self.trace);
            self.doubts.push(reason.into());
            self.verdict = Verdict::Inconclusive;
        }
    }
}

impl Judge<'_> {
    pub(super) fn create_options(&self, schedule: &Schedule, has_details: bool) -> RunOptions {
        let Self { real_time_limit, memory_limit, .. } = *self;
        let (rank_count, schedule) = (self.program.get_rank_count(), schedule.clone());
        RunOptions { rank_count, schedule, has_details, debugged_rank: None, real_time_limit, memory_limit }
    }

    pub(super) fn evaluate_schedule(
        &self,
        executor: &mut Executor<'_>,
        schedule: &Schedule,
        thoroughness: Thoroughness,
        is_cancelled: CancellationCheck<'_>,
    ) -> Result<Evaluation, Error> {
        let mut options = self
            .create_options(schedule, matches!(thoroughness, Thoroughness::QuickDetailed | Thoroughness::FullDetailed));
        if thoroughness == Thoroughness::Minimal {
            options.schedule.fair_phase_factor = 0;
            let evaluation =
                self.evaluate_recording(executor.execute_run(&options, is_cancelled)?, true, thoroughness)?;
            return Ok(evaluation.expect("a final run has a verdict"));
        }
        let last_factor = FAIR_PHASE_FACTORS[if thoroughness.is_quick() { 1 } else { 2 }];
        let mut factors =
            FAIR_PHASE_FACTORS.into_iter().filter(|&factor| factor >= schedule.fair_phase_factor.min(last_factor));
        loop {
            let factor = factors.next().expect("the last factor gives a verdict");
            options.schedule.fair_phase_factor = factor;
            let recording = executor.execute_run(&options, is_cancelled)?;
            if let Some(evaluation) = self.evaluate_recording(recording, factor == last_factor, thoroughness)? {
                return Ok(evaluation);
            }
        }
    }

    /// Judges a finished run by these rules, which may differ from those that it was first judged by.
    pub fn evaluate_again(&self, evaluation: Evaluation) -> Result<Evaluation, Error> {
        Ok(self.evaluate_recording(evaluation.recording, true, Thoroughness::Full)?.expect("a final run has a verdict"))
    }

    fn is_known_hang(&self, hang: &Hang) -> bool {
        let mut rule_names =
            hang.failures.iter().map(|failure| failure.rule_name.clone()).chain([Rule::Stuck.to_string()]);
        self.failed_rules.is_some_and(|failed_rules| rule_names.all(|name| failed_rules.contains(&name)))
    }

    /// Returns `None` if the run needs a longer fair phase.
    fn evaluate_recording(
        &self,
        mut recording: Recording,
        is_final: bool,
        thoroughness: Thoroughness,
    ) -> Result<Option<Evaluation>, Error> {
        recording.tag_names = self.rules.tag_names.clone();
        let lines = assemble_lines(&recording.events);
        let transcript = Transcript::new(&recording, &lines, self.rules);
        let (mut audited, mut doubts) = audit_statements(&transcript)?;
        let is_broken = doubts.is_empty() && !audited.violations.is_empty();
        let mut failures: Vec<Failure> = audited.violations.iter().filter(|_| is_broken).map(Failure::from).collect();
        let (mut fault, mut failure_time, mut limit) = (None, recording.snapshot.end_time, None);
        let (mut unmet_obligations, mut cited_events) = (Vec::new(), Vec::new());
        match (&recording.ending, find_hang(&recording, &transcript, &audited)) {
            (Ending::Failure { finding }, _) => fault = Some((Verdict::Crashed, describe_failure(&recording, finding))),
            (Ending::Inconclusive { finding }, _) => limit = Some(describe_limit(&recording, finding)),
            (_, Some(hang)) if !hang.is_deadlock && is_broken && self.failed_rules.is_none() => {}
            // Unconfirmed, it proves nothing, and its confirmation would add nothing.
            (_, Some(hang)) if !hang.is_deadlock && self.is_known_hang(&hang) => {}
            (_, Some(hang)) if !hang.is_deadlock && !is_final => return Ok(None),
            (_, Some(hang)) => match find_missing_evidence(&recording, &hang).filter(|_| !thoroughness.is_quick()) {
                Some(reason) => limit = Some(format!("{}, but {reason}", hang.description)),
                None => {
                    fault = Some((Verdict::Stuck, describe_hang(&recording, &hang)));
                    (failure_time, unmet_obligations, cited_events) =
                        (hang.start_time, hang.failures, hang.cited_events);
                }
            },
            // The program may not have reached its critical section yet.
            (Ending::StepLimit, None)
                if recording.schedule.fair_phase_factor == 1 && !is_final && audited.has_untested_rule() =>
            {
                return Ok(None);
            }
            _ => {}
        }
        if let Some(warning) = recording.snapshot.warnings.first().filter(|_| self.is_strict && fault.is_none()) {
            fault = Some((Verdict::Crashed, describe_failure(&recording, &warning.finding)));
        }
        failures.extend(fault.iter().map(|(_, violation)| Failure::from(violation)).chain(unmet_obligations));

        // The prefix of a run that reached a limit is still evidence of a violation.
        doubts.extend(limit.filter(|_| !is_broken));
        doubts.iter().for_each(|doubt| audited.rendering.text.append_doubt(doubt));
        fault.iter().for_each(|(_, violation)| audited.rendering.text.append_verdict(violation));
        doubts.append(&mut audited.doubts);
        let verdict = match fault {
            // A hang or a crash is usually the consequence of an earlier violation.
            _ if is_broken => Verdict::Broken,
            Some((verdict, _)) => verdict,
            None if doubts.is_empty() && !audited.rules.is_empty() && !audited.has_untested_rule() => Verdict::Pass,
            None => Verdict::Inconclusive,
        };
        if is_broken {
            cited_events = audited.list_cited_events();
            failure_time = cited_events.iter().max().map_or(failure_time, |&index| recording.events[index].time);
        }
        Ok(Some(Evaluation {
            verdict,
            trace: audited.rendering.text.into_bytes(),
            doubts,
            rules: audited.rules,
            failures,
            uncertain_rules: audited.uncertain_rules,
            usage: audited.usage,
            robbery_count: audited.robbery_count,
            entry_counts: audited.entry_counts,
            match_counts: transcript.match_counts,
            moved_line_count: audited.rendering.moved_line_count,
            has_verified_patterns: self.rules.has_verified_patterns,
            failure_time,
            recording,
            cited_events,
            event_indexes: audited.rendering.event_indexes,
        }))
    }
}
