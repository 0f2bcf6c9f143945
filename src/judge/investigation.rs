//! Repeats a run with stack traces and payloads, which also shows whether the program is deterministic.

use super::evaluation::Thoroughness;
use super::explanation::list_call_locations;
use super::lines::quote_line;
use super::protocol::{EventKind, WarningKind};
use super::shrink::shrink_failure;
use super::{CancellationCheck, Error, Evaluation, Executor, Judge, ScheduleFile, Verdict};
use crate::guild::to_seconds;

/// The run that a report shows.
pub struct Investigation {
    pub evaluation: Evaluation,
    /// A sentence that names the first difference between two runs of one schedule.
    pub nondeterminism: Option<String>,
}

/// Shrinks a failure, and repeats it with details.
pub fn investigate_failure(
    judge: &Judge<'_>,
    executor: &mut Executor<'_>,
    failure: Evaluation,
    is_cancelled: CancellationCheck<'_>,
) -> Result<Investigation, Error> {
    if !failure.recording.is_interrupted
        && let Some(mut shrunk) = shrink_failure(judge, executor, &failure, is_cancelled)?
    {
        // The shrinker accepts a hang that its confirmation may refute.
        if shrunk.verdict == Verdict::Stuck {
            shrunk = judge.evaluate_schedule(executor, &shrunk.recording.schedule, Thoroughness::Full, is_cancelled)?;
        }
        if shrunk.verdict == failure.verdict {
            let investigation = repeat_with_details(judge, executor, shrunk, is_cancelled)?;
            if investigation.evaluation.verdict == failure.verdict {
                return Ok(investigation);
            }
        }
    }
    repeat_with_details(judge, executor, failure, is_cancelled)
}

/// Repeats a run whose verdict is final.
pub fn repeat_with_details(
    judge: &Judge<'_>,
    executor: &mut Executor<'_>,
    original: Evaluation,
    is_cancelled: CancellationCheck<'_>,
) -> Result<Investigation, Error> {
    if original.has_reached_limit() {
        return Ok(Investigation { evaluation: original, nondeterminism: None });
    }
    // A hang that has been confirmed needs no second confirmation, which would make its trace very long.
    let thoroughness =
        if original.verdict == Verdict::Stuck { Thoroughness::QuickDetailed } else { Thoroughness::FullDetailed };
    let mut detailed = judge.evaluate_schedule(executor, &original.recording.schedule, thoroughness, is_cancelled)?;
    let nondeterminism = describe_difference(&original, &detailed);
    let evaluation = match original.verdict {
        _ if detailed.recording.is_interrupted => original,
        verdict if verdict == detailed.verdict => detailed,
        // The trace of a broken rule is evidence by itself. A hang or a crash may come from something not simulated.
        Verdict::Stuck | Verdict::Crashed if nondeterminism.is_some() => {
            detailed.add_doubt(&format!("a run was {}, but its repetition was not", original.verdict));
            detailed
        }
        _ => original,
    };
    Ok(Investigation { evaluation, nondeterminism })
}

/// Runs a stored schedule. A run that does not reach every choice shows nothing, unless it fails.
pub fn replay_schedule(
    judge: &Judge<'_>,
    executor: &mut Executor<'_>,
    file: &ScheduleFile,
    is_cancelled: CancellationCheck<'_>,
) -> Result<Investigation, Error> {
    let judge = &Judge { rules: &judge.rules.with_verified_patterns(file.verified_patterns), ..*judge };
    let evaluation = judge.evaluate_schedule(executor, &file.to_schedule(), Thoroughness::Full, is_cancelled)?;
    let Investigation { mut evaluation, nondeterminism } =
        repeat_with_details(judge, executor, evaluation, is_cancelled)?;
    if !file.is_applied_in(&evaluation) {
        evaluation.add_doubt("the program does not make every call at which the schedule has a choice");
    }
    Ok(Investigation { evaluation, nondeterminism })
}

fn describe_difference(original: &Evaluation, repetition: &Evaluation) -> Option<String> {
    let (original, repetition) = (&original.recording, &repetition.recording);
    // A longer fair phase only extends a run, and a crash report may contain a process id.
    let common_end_time = original.snapshot.end_time.min(repetition.snapshot.end_time);
    let is_extension = original.schedule.fair_phase_factor != repetition.schedule.fair_phase_factor;
    let event = repetition.find_difference(original).filter(|_| !repetition.is_interrupted)?;
    let action = match &event.kind {
        _ if is_extension && event.time >= common_end_time => return None,
        EventKind::Output { bytes, .. } if memchr::memmem::find(bytes, b"Sanitizer").is_some() => return None,
        EventKind::Output { bytes, .. } => format!("prints \"{}\"", quote_line(&String::from_utf8_lossy(bytes))),
        _ => "communicates".into(),
    };
    Some(format!(
        "the program is not deterministic, so a seed or a schedule may not repeat a run. Two runs of one schedule \
         first differ at {:.2} s, where rank {} {action}. The usual causes are /dev/urandom, RDRAND and child processes",
        to_seconds(event.time),
        event.thread.rank
    ))
}

/// Describes each use of unsafe MPI in a run.
pub fn describe_warnings(evaluation: &Evaluation) -> Vec<(u8, String)> {
    let recording = &evaluation.recording;
    let describe_warning = |kind: WarningKind, text: &str, locations: Vec<String>| {
        (kind as u8, if locations.is_empty() { text.into() } else { format!("{text} ({})", locations.join("; ")) })
    };
    let warnings = recording.snapshot.warnings.iter();
    warnings
        .map(|warning| {
            describe_warning(
                warning.kind,
                &warning.finding.text,
                list_call_locations(recording, &warning.finding.calls),
            )
        })
        .collect()
}
