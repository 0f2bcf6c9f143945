//! Derives a run's schedule from its seed, and stores a schedule as `schedule.json`.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::protocol::{Adversary, Choice, ChoiceKind, Nanos, SECOND, Schedule, ThreadId};
use super::{Evaluation, Verdict};
use crate::guild::InputError;

const FORMAT_VERSION: u32 = 1;
const RANKS_PER_USUAL_STEPS: u32 = 16;
/// The step limit of that many ranks at the default time limit. It takes about a tenth of a second.
const USUAL_STEPS: u64 = 1_000_000;
const MAX_STEPS: u64 = 60_000_000;
const MAX_DURATION: Nanos = 100 * 365 * 24 * 3600 * SECOND;

/// Consecutive seeds alternate between the strategies.
pub fn create_schedule(seed: u64, time_limit: Nanos, rank_count: u32, is_calm: bool) -> Schedule {
    let adversary = match seed % 8 {
        _ if is_calm => Adversary::Replay { choices: Vec::new() },
        4 => Adversary::Synchronous { seed },
        1 | 3 | 5 | 7 => Adversary::Delay { seed },
        _ => Adversary::Stall { seed },
    };
    // A short time limit also limits the steps, which bounds a program that computes instead of sleeping.
    let steps = (time_limit / 100_000).clamp(1000, USUAL_STEPS).max(time_limit / (600 * SECOND / USUAL_STEPS));
    // A few runs go much further, for the faults that come late.
    let depth = if seed % 64 == 63 { 10 } else { 1 };
    let step_limit = steps.saturating_mul(depth * u64::from(rank_count.div_ceil(RANKS_PER_USUAL_STEPS))).min(MAX_STEPS);
    Schedule { seed, adversary, time_limit, step_limit, fair_phase_factor: 1, is_throttled: seed % 16 != 6 }
}

/// The contents of `schedule.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduleFile {
    gildia_schedule: u32,
    pub ranks: u32,
    /// The verdict of the run that it was recorded from.
    pub verdict: Verdict,
    seed: u64,
    time_limit_ns: Nanos,
    step_limit: u64,
    throttled: bool,
    /// Whether the failure includes that a line is never printed, which other runs printed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified_patterns: bool,
    choices: Vec<StoredChoice>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredChoice {
    #[serde(with = "StoredKind")]
    kind: ChoiceKind,
    rank: u32,
    thread: u32,
    call: String,
    index: u32,
    duration_ns: Nanos,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ChoiceKind", rename_all = "snake_case")]
enum StoredKind {
    Stall,
    MessageDelay,
    SleepExtension,
    LargeSynchronousCall,
    SmallSynchronousCall,
}

impl ScheduleFile {
    pub fn from_evaluation(evaluation: &Evaluation) -> Self {
        let (recording, schedule) = (&evaluation.recording, &evaluation.recording.schedule);
        let choices = recording.iter_choices().map(|(_, choice)| StoredChoice {
            kind: choice.kind,
            rank: choice.thread.rank,
            thread: choice.thread.ordinal,
            call: choice.function.clone(),
            index: choice.index,
            duration_ns: choice.duration,
        });
        Self {
            gildia_schedule: FORMAT_VERSION,
            ranks: recording.get_rank_count(),
            verdict: evaluation.verdict,
            seed: schedule.seed,
            time_limit_ns: schedule.time_limit,
            step_limit: schedule.step_limit,
            throttled: schedule.is_throttled,
            verified_patterns: evaluation.has_verified_patterns,
            choices: choices.collect(),
        }
    }

    pub fn from_path(path: &Path) -> Result<Self, InputError> {
        let create_error =
            |problem: String| InputError(format!("cannot read the schedule {}: {problem}", path.display()));
        let text = fs::read_to_string(path).map_err(|error| create_error(error.to_string()))?;
        let file: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| create_error(error.to_string()))?;
        if file.gildia_schedule != FORMAT_VERSION {
            return Err(create_error(format!("its version is {}, and not {FORMAT_VERSION}", file.gildia_schedule)));
        }
        if file.step_limit > MAX_STEPS || file.choices.iter().any(|choice| choice.duration_ns > MAX_DURATION) {
            return Err(create_error(format!("step_limit exceeds {MAX_STEPS}, or a duration_ns exceeds 100 years")));
        }
        Ok(file)
    }

    pub fn get_choice_count(&self) -> usize {
        self.choices.len()
    }

    /// Whether a run has made every choice.
    pub fn is_applied_in(&self, evaluation: &Evaluation) -> bool {
        evaluation.recording.iter_choices().count() == self.choices.len()
    }

    pub fn to_schedule(&self) -> Schedule {
        let choices = self.choices.iter().map(|choice| Choice {
            kind: choice.kind,
            thread: ThreadId { rank: choice.rank, ordinal: choice.thread },
            function: choice.call.clone(),
            index: choice.index,
            duration: choice.duration_ns,
        });
        Schedule {
            seed: self.seed,
            adversary: Adversary::Replay { choices: choices.collect() },
            time_limit: self.time_limit_ns,
            step_limit: self.step_limit,
            fair_phase_factor: 1,
            is_throttled: self.throttled,
        }
    }
}
