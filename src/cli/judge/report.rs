//! The judge's report, as text and as JSON.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::totals::{RuleResult, Totals};
use crate::audit::Audit;
use crate::guild::{Rule, escape_control_characters, format_count, to_seconds};
use crate::judge::{Explanation, LinePattern, Step, Verdict};
use crate::summary::{format_messages_per_entry, format_peak_and_waits};
use crate::trace::Trace;

/// A schedule that could not be shrunk has more steps than anyone would read.
const MAX_SHOWN_STEPS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Search,
    Calm,
    /// `is_applicable` is whether the program reached every choice of the schedule.
    Replay {
        recorded_verdict: Verdict,
        is_applicable: bool,
    },
}

/// A sentence, and lines of detail.
pub struct Warning(String, Vec<String>);

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self(text, Vec::new())
    }
}

impl Warning {
    pub fn from_unbuffered_failure(explanation: &Explanation, audit: &Audit<'_>, schedule_path: &Path) -> Self {
        let text =
            "the program relies on MPI to buffer small messages, which real MPIs do but the standard does not promise";
        let mut details = format_steps(&explanation.steps);
        for violation in &audit.violations {
            details.push(format!("Without buffering: {}", violation.why));
            // The indented lines describe output and messages, and not the cycle of waits.
            details
                .extend(violation.waits.iter().filter(|line| !line.starts_with(' ')).map(|line| format!("  {line}")));
        }
        details.push(format!("Repeat it with --replay {}", format_path(schedule_path)));
        Self(text.into(), details)
    }
}

pub struct ReportedRun {
    pub number: usize,
    /// `None` unless the run failed by itself.
    pub explanation: Option<Explanation>,
    pub choice_count: usize,
    pub violation_text: String,
    pub violations: Value,
    /// The violated resources that have no leave rule.
    pub held_resources: Vec<String>,
    pub line_patterns: Vec<LinePattern>,
    /// `None` if there is a rules file.
    pub rules_template: Option<String>,
    pub moved_line_count: u64,
    pub schedule_path: Option<PathBuf>,
    pub page_path: PathBuf,
}

pub struct Report {
    pub verdict: Verdict,
    pub mode: Mode,
    pub totals: Totals,
    pub rule_results: IndexMap<String, RuleResult>,
    /// Whether the text has each rule's result.
    pub lists_rules: bool,
    pub run: ReportedRun,
    pub doubts: Vec<String>,
    pub warnings: Vec<Warning>,
    /// What the platform lacks.
    pub limitations: Vec<String>,
    pub needs_patterns: bool,
    pub expects_all_to_enter: bool,
}

fn format_action(step: &Step) -> String {
    let thread = if step.thread == 0 { String::new() } else { format!(", thread {},", step.thread) };
    format!("{:.2} s: rank {}{thread} {}", step.time_s, step.rank, step.text)
}

fn format_step(step: &Step) -> String {
    format_action(step) + &step.location.as_ref().map(|location| format!("  ({location})")).unwrap_or_default()
}

fn format_steps(steps: &[Step]) -> Vec<String> {
    let skipped_count = steps.len().saturating_sub(MAX_SHOWN_STEPS);
    let lines =
        steps.iter().zip(1..).skip(skipped_count).map(|(step, number)| format!("{number}. {}", format_step(step)));
    (skipped_count > 0)
        .then(|| format!("({skipped_count} earlier steps are in the schedule)"))
        .into_iter()
        .chain(lines)
        .collect()
}

/// Serializes `explanation` for the page of `trace`. cause.js declares the same JSON schema.
pub fn serialize_cause(explanation: &Explanation, trace: &Trace) -> Value {
    let skipped_count = explanation.steps.len().saturating_sub(MAX_SHOWN_STEPS);
    let steps = explanation.steps.iter().zip(1..).skip(skipped_count).map(|(step, number)| {
        json!({
            "number": number,
            "text": format_action(step),
            "location": step.location,
            "source": step.source,
            "isChoice": step.is_choice,
            "rank": step.rank,
            "line": step.event.map(|event| trace.get_record(event).line_number),
        })
    });
    let is_stuck = trace.violations.iter().any(|violation| violation.rule == Rule::Stuck);
    json!({
        "steps": steps.collect::<Value>(),
        "waits": if is_stuck { &explanation.waits[..] } else { &[] },
        "hasSourceLines": explanation.has_source_lines,
    })
}

impl Report {
    fn describe_cause(&self) -> Option<String> {
        let choices = self.run.explanation.as_ref()?.steps.iter().filter(|step| step.is_choice);
        Some(match self.run.choice_count {
            0 => "It fails with no adversary.".into(),
            _ => choices.take(MAX_SHOWN_STEPS).map(format_step).join("; "),
        })
    }

    pub fn to_json(&self) -> Value {
        let line_patterns =
            self.run.line_patterns.iter().map(|line| json!({"match": line.pattern, "count": line.count}));
        let (totals, entry_count) = (&self.totals, self.totals.count_entries() as f64);
        let messages_per_entry: IndexMap<_, _> =
            totals.send_counts.iter().map(|(kind, &count)| (kind, count as f64 / entry_count)).collect();
        let resources = totals.resources.iter().map(|(name, resource)| {
            (name, json!({"entries": resource.entries, "peak": totals.get_peak(name), "waits": resource.waits}))
        });
        let warnings = self.warnings.iter().map(|Warning(text, details)| [text].into_iter().chain(details).join("\n"));
        json!({
            "verdict": self.verdict,
            "ranks": self.totals.entry_counts.len(),
            "runs": self.totals.runs,
            "rules": self.rule_results,
            "violations": self.run.violations,
            "cause": self.describe_cause(),
            "steps": self.run.explanation.as_ref().map_or(&[][..], |explanation| &explanation.steps),
            "schedule": self.run.schedule_path.as_deref().map(Path::to_string_lossy),
            "choice_count": self.run.schedule_path.as_ref().map(|_| self.run.choice_count),
            "doubts": self.doubts,
            "warnings": warnings.collect_vec(),
            "limitations": self.limitations,
            "entries_per_rank": self.totals.entry_counts,
            "messages": self.totals.message_count,
            "delayed_messages": self.totals.delayed_message_count,
            "resources": resources.collect::<Value>(),
            "messages_per_entry": totals.send_counts.values().sum::<u64>() as f64 / entry_count,
            "messages_per_entry_by_tag": messages_per_entry,
            "rules_template": self.run.rules_template,
            "shapes": line_patterns.collect::<Value>(),
            "page": self.run.page_path.to_string_lossy(),
        })
    }

    pub fn to_text(&self) -> String {
        let mut text = self.format_headline() + "\n";
        match &self.run.explanation {
            Some(explanation) => text += &self.format_failure(explanation),
            None if self.verdict.is_failure() => text += &(self.format_totals() + &self.run.violation_text),
            None => {
                text += &self.format_totals();
                text.extend(self.doubts.iter().map(|doubt| format!("\n  Why it cannot pass: {doubt}.\n")));
            }
        }
        if self.lists_rules {
            text += &self.format_rule_results();
        }
        for Warning(sentence, details) in &self.warnings {
            text += &format!("\n  Warning: {sentence}.\n");
            text.extend(details.iter().map(|line| format!("    {line}\n")));
        }
        if self.run.moved_line_count > 0 {
            let lines = format_count(self.run.moved_line_count, "late leave line was", "late leave lines were");
            text +=
                &format!("\n  Note: in run {}, {lines} moved back to the end of the rank's work.\n", self.run.number);
        }
        text.extend(self.limitations.iter().map(|limitation| format!("\n  Note: {limitation}.\n")));
        if self.needs_patterns && self.run.rules_template.is_none() && !self.run.line_patterns.is_empty() {
            text += "\n  The lines that it printed, as patterns for a [[line]]:\n";
            text.extend(
                self.run
                    .line_patterns
                    .iter()
                    .map(|line| format!("  {:>8} ×  match = '{}'\n", line.count, line.pattern)),
            );
        }
        text += "\n";
        if let Some(path) = self.run.schedule_path.as_deref().filter(|_| self.verdict.is_failure()) {
            text += &format!("Repeat it: add --replay {}, and --debug RANK for gdb\n", format_path(path));
        }
        text += &format!("See it in a browser: {}\n", format_path(&self.run.page_path));
        match self.run.rules_template.as_ref().filter(|_| !self.run.line_patterns.is_empty()) {
            Some(template) => {
                text + "\n# Save the rest as rules.toml, edit it, and add --rules rules.toml.\n" + template
            }
            None => text,
        }
    }

    fn format_rule_results(&self) -> String {
        let names = self.rule_results.keys().map(|name| escape_control_characters(name)).collect_vec();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let mut text = String::from("\n  Each rule:\n");
        let mut shown_reasons = Vec::new();
        for (name, RuleResult { verdict, why, seed }) in names.iter().zip(self.rule_results.values()) {
            let seed = seed.map(|seed| format!(", with seed {seed}")).unwrap_or_default();
            let reason = why.as_ref().filter(|why| !shown_reasons.contains(why));
            shown_reasons.extend(reason);
            text += &format!(
                "    {name:width$}  {verdict}{seed}{}\n",
                reason.map(|why| format!(": {why}")).unwrap_or_default()
            );
        }
        text
    }

    fn format_headline(&self) -> String {
        let (verdict, runs) = (self.verdict, &self.totals.runs);
        let run_count = format_count(runs.len() as u64, "run", "runs");
        let seeds = if self.mode == Mode::Calm {
            "with no adversary".into()
        } else {
            format!("with seeds from {}", runs[0].seed)
        };
        match self.mode {
            Mode::Replay { recorded_verdict, .. } if verdict.is_failure() && verdict == recorded_verdict => {
                format!("{verdict} again, in the replay")
            }
            Mode::Replay { .. } if verdict.is_failure() => {
                format!("{verdict} in the replay, which is another failure than the recorded one")
            }
            Mode::Replay { is_applicable: false, .. } => {
                format!("{verdict}: the schedule no longer applies. Judge the program without --replay.")
            }
            Mode::Replay { .. } => format!(
                "{verdict}: the failure is gone in this schedule. Judge the program without --replay to try others."
            ),
            _ if verdict.is_failure() && self.run.explanation.is_none() => {
                format!("{verdict}: none of {run_count}, {seeds}, reaches a min_peak")
            }
            _ if verdict.is_failure() => {
                format!("{verdict} in run {}, with seed {}", self.run.number, runs[self.run.number - 1].seed)
            }
            _ if verdict == Verdict::Pass => {
                format!("PASS: no fault was found in {run_count}, {seeds}. That is a test, not a proof.")
            }
            _ => format!("INCONCLUSIVE: no fault was found in {run_count}, {seeds}, but that is no pass."),
        }
    }

    fn format_failure(&self, explanation: &Explanation) -> String {
        let mut text = match self.run.choice_count {
            0 => "  It fails with no adversary.\n".into(),
            count => format!("  It takes {} of the adversary.\n", format_count(count as u64, "choice", "choices")),
        };
        if !explanation.steps.is_empty() {
            text += "\n";
            text.extend(format_steps(&explanation.steps).iter().map(|line| format!("  {line}\n")));
        }
        text += &self.run.violation_text;
        for name in self.run.held_resources.iter().map(|name| escape_control_characters(name)) {
            text +=
                &format!("\n  Note: no [[line]] has leave = \"{name}\", so each visit lasts to the end of the run.\n");
        }
        if self.totals.count_entries() > 0 {
            text += &format!("\n  In {}:\n", format_count(self.totals.runs.len() as u64, "run", "runs"));
            text.extend(self.list_figures().iter().map(|line| format!("    {line}\n")));
        }
        if !explanation.has_source_lines {
            text += "\n  Note: compile with -g to see source lines.\n";
        }
        text
    }

    /// Lists the figures of each resource, and the messages for an entry.
    fn list_figures(&self) -> Vec<String> {
        let totals = &self.totals;
        let resources = totals.resources.iter().filter(|(_, resource)| resource.entries > 0).map(|(name, resource)| {
            let (entries, figures) = (
                format_count(resource.entries, "entry", "entries"),
                format_peak_and_waits(totals.get_peak(name), resource.waits),
            );
            format!("{}: {entries}{figures}", escape_control_characters(name))
        });
        let send_counts = totals.send_counts.clone().into_iter().collect_vec();
        resources.chain(format_messages_per_entry(&send_counts, totals.count_entries())).collect()
    }

    fn format_totals(&self) -> String {
        let totals = &self.totals;
        let total_seconds: f64 = totals.runs.iter().map(|run| run.lasted_s).sum();
        let mut text = format!(
            "  {total_seconds:.0} s of the program's time, and {} received messages, {} of them delayed\n",
            totals.message_count, totals.delayed_message_count
        );
        if self.mode == Mode::Search {
            text += &format!(
                "  tried: {}\n",
                totals.strategy_counts.iter().map(|(name, count)| format!("{count} × {name}")).join(", ")
            );
        }
        if let Some(&median_time) = totals.cutoff_times.iter().sorted().nth(totals.cutoff_times.len() / 2) {
            let runs = format_count(totals.cutoff_times.len() as u64, "run", "runs");
            text += &format!(
                "  cut off: {runs} reached the step limit, typically after {:.1} s\n",
                to_seconds(median_time)
            );
        }
        if totals.entry_counts.iter().any(|&count| count > 0) {
            let counts_text =
                totals.entry_counts.iter().enumerate().map(|(rank, count)| format!("rank {rank}: {count}")).join(", ");
            text += &format!("  entries: {counts_text}\n");
            text.extend(self.list_figures().iter().map(|line| format!("  {line}\n")));
            let idle_ranks = totals.entry_counts.iter().positions(|&count| count == 0).join(", ");
            if self.expects_all_to_enter && !idle_ranks.is_empty() {
                text += &format!("\n  Note: these ranks never entered anything, while others did: {idle_ranks}.\n");
            }
        }
        text
    }
}

fn format_path(path: &Path) -> String {
    escape_control_characters(&path.to_string_lossy())
}
