//! The header of `check`'s output, and its reports for a search without a counterexample.

use crate::check::{CheckConfig, Goal, Limit, Limits, Report, SituationCoverage};
use crate::cli::event_log::format_fault_warning;
use crate::driver::stepper::DrawLimitError;
use crate::guild::{Nanos, Rule, format_count, format_time};

pub fn format_header(config: &CheckConfig) -> String {
    let (protocol, charter) = (config.scenario.describe_protocol(), &config.scenario.charter);
    let failure_text = charter.failures.describe().map(|text| format!("Failures: {text}.\n")).unwrap_or_default();
    let fault_text = charter.fault.map(|fault| format_fault_warning(fault) + "\n").unwrap_or_default();
    let robbery_count_text = format_count(charter.get_cutoff_ticket() / 2, "robbery", "robberies");
    let stop_clause = if config.can_stop_anytime { ", with stop requests at any moment" } else { "" };
    let reduction_names = config.reductions.list_enabled_names();
    let reductions = if reduction_names.is_empty() { "none".into() } else { reduction_names.join(", ") };
    format!(
        "{fault_text}Checking every schedule of {} and {robbery_count_text}: {protocol}, {} houses{stop_clause}.\n\
         {failure_text}Reductions: {reductions}.\n",
        charter.sizes, charter.assign
    )
}

pub fn format_pass_report(config: &CheckConfig, goal: Goal, coverage_results: &[SituationCoverage]) -> String {
    let mut text = match goal {
        Goal::Any | Goal::AnyExceptBlocked => {
            "PASS: every schedule keeps the five rules, and none deadlocks or livelocks.\n".into()
        }
        Goal::Rule(rule @ (Rule::Deadlock | Rule::Livelock)) => {
            format!("PASS: no schedule {rule}s. Other failures were not looked for.\n")
        }
        Goal::Rule(rule) => {
            format!("PASS: every schedule keeps the {rule} rule. Other failures were not looked for.\n")
        }
    };
    if config.scenario.charter.fault.is_some() {
        text += "  The fault may need a larger guild, or more robberies, to do that harm.\n";
    } else if goal == Goal::Any {
        let quantifier = if config.can_stop_anytime || config.scenario.charter.failures.max_crashes > 0 {
            "at most"
        } else {
            "exactly"
        };
        text += &format!(
            "  Each fair one ends after {quantifier} N robberies, with every thief finished and no message left.\n"
        );
    }
    for &SituationCoverage { name, is_possible, is_covered } in coverage_results {
        text += &match (is_covered, is_possible) {
            (true, _) => format!("  seen: {name}\n"),
            (false, false) => format!("  not at this size: {name}\n"),
            (false, true) => format!("  note: never seen, although this size has room for it: {name}\n"),
        };
    }
    text
}

/// States the bound on timeouts, if the search met any.
pub fn format_timeout_note(config: &CheckConfig, report: &Report) -> String {
    let count = format_count(config.max_early_timeouts.into(), "timeout", "timeouts");
    let note = format!("  That covers schedules with up to {count} too early: see --max-early-timeouts.\n");
    if report.has_timeouts { note } else { String::new() }
}

pub fn format_inconclusive_report(limit: Limit, limits: Limits) -> String {
    let format_limit_reached = |option| format!("the search reached {option}. Raise that, or check a smaller guild");
    let description = match limit {
        Limit::Time => {
            format_limit_reached(format!("--time-limit {}", format_time(limits.max_duration.as_nanos() as Nanos)))
        }
        Limit::Memory => format_limit_reached(format!("--memory-limit {} (MiB)", limits.max_memory_bytes / super::MIB)),
        Limit::Signal => "SIGUSR1 stopped the search".into(),
        Limit::Draws => format!("{DrawLimitError}. Use fewer houses, or fewer draws in a turn"),
    };
    format!("NO VERDICT: {description}.\n")
}
