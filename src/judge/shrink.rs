//! Reduces a failing schedule to the few choices that matter. Its effort is counted in steps, and not in real time, so
//! the result is the same on every machine.

use super::evaluation::Thoroughness;
use super::protocol::{Adversary, Choice, SECOND, mix_hash};
use super::{CancellationCheck, Error, Evaluation, Executor, Judge, Schedule, Verdict};

/// The effort of the whole reduction, which takes several seconds. It is shorter for a nearly acceptable schedule.
const TOTAL_STEPS: u64 = 80_000_000;
/// The effort for the choices of one failure.
const ATTEMPT_STEPS: u64 = 20_000_000;
const RANKS_PER_EFFORT: u32 = 16;
/// The cost of starting and terminating one rank.
const RANK_STEPS: u64 = 15_000;
/// A schedule with more choices is worth replacing by another failure of the same kind.
const ACCEPTED_CHOICE_COUNT: usize = 3;

struct Shrinker<'a, 'p> {
    judge: &'a Judge<'a>,
    executor: &'a mut Executor<'p>,
    is_cancelled: CancellationCheck<'a>,
    verdict: Verdict,
    rule_name: String,
    spent_steps: u64,
    run_count: u64,
}

/// Returns a failure with the same verdict and fewer choices, if it finds one.
pub fn shrink_failure(
    judge: &Judge<'_>,
    executor: &mut Executor<'_>,
    failure: &Evaluation,
    is_cancelled: CancellationCheck<'_>,
) -> Result<Option<Evaluation>, Error> {
    if count_choices(failure) == 0 {
        return Ok(None);
    }
    let mut shrinker = Shrinker {
        judge,
        executor,
        is_cancelled,
        verdict: failure.verdict,
        rule_name: failure.failures[0].rule_name.clone(),
        spent_steps: 0,
        run_count: 0,
    };
    let calm_schedule =
        Schedule { adversary: Adversary::Replay { choices: Vec::new() }, ..failure.recording.schedule.clone() };
    if let Some(calm_failure) = shrinker.reproduce(calm_schedule)? {
        return Ok(Some(calm_failure));
    }
    let mut best = shrinker.remove_choices(failure)?;
    // The early choices of a late failure often matter only for their timing, so an earlier failure needs fewer.
    let mut earliest_time = failure.failure_time;
    let compute_step_limit =
        |best: &Evaluation| TOTAL_STEPS / 4 * count_choices(best).saturating_sub(ACCEPTED_CHOICE_COUNT).min(4) as u64;
    while shrinker.spent_steps < compute_step_limit(best.as_ref().unwrap_or(failure)) {
        let seed = mix_hash(failure.recording.schedule.seed, shrinker.run_count);
        let adversary = match failure.recording.schedule.adversary {
            Adversary::Delay { .. } => Adversary::Delay { seed },
            Adversary::Stall { .. } => Adversary::Stall { seed },
            _ => break,
        };
        let schedule = Schedule { adversary, time_limit: earliest_time + SECOND, ..failure.recording.schedule.clone() };
        let Some(other_failure) = shrinker.reproduce(schedule)? else { continue };
        earliest_time = earliest_time.min(other_failure.failure_time.max(earliest_time / 2));
        let candidate = shrinker.remove_choices(&other_failure)?.unwrap_or(other_failure);
        if count_choices(&candidate) < count_choices(best.as_ref().unwrap_or(failure)) {
            best = Some(candidate);
        }
    }
    Ok(best)
}

fn count_choices(evaluation: &Evaluation) -> usize {
    evaluation.recording.iter_choices().count()
}

impl Shrinker<'_, '_> {
    /// Returns the schedule's run, if it has the failure that is being shrunk.
    fn reproduce(&mut self, schedule: Schedule) -> Result<Option<Evaluation>, Error> {
        let schedule = Schedule { fair_phase_factor: 1, ..schedule };
        let thoroughness = if self.verdict == Verdict::Stuck { Thoroughness::Quick } else { Thoroughness::Minimal };
        let evaluation = self.judge.evaluate_schedule(self.executor, &schedule, thoroughness, self.is_cancelled)?;
        let recording = &evaluation.recording;
        self.run_count += 1;
        // A large job has more choices to remove, so it gets more effort.
        let rank_factor = u64::from(recording.get_rank_count().div_ceil(RANKS_PER_EFFORT));
        self.spent_steps += match recording.is_interrupted {
            true => TOTAL_STEPS,
            false => (recording.snapshot.step_count + RANK_STEPS * u64::from(recording.get_rank_count())) / rank_factor,
        };
        let has_same_rule = evaluation.failures.iter().any(|failure| failure.rule_name == self.rule_name);
        Ok((evaluation.verdict == self.verdict && has_same_rule).then_some(evaluation))
    }

    /// Replays `choices` of `failure`, and stops the adversary soon after the time of that failure.
    fn replay_choices(&mut self, failure: &Evaluation, choices: Vec<Choice>) -> Result<Option<Evaluation>, Error> {
        let last_choice_time = failure
            .recording
            .iter_choices()
            .filter(|(_, choice)| choices.last() == Some(choice))
            .map(|(time, _)| time)
            .next();
        let time_limit =
            failure.recording.schedule.time_limit.min(failure.failure_time.max(last_choice_time.unwrap_or(0)) + SECOND);
        self.reproduce(Schedule {
            adversary: Adversary::Replay { choices },
            time_limit,
            ..failure.recording.schedule.clone()
        })
    }

    /// Removes ever smaller blocks of choices, as delta debugging does.
    fn remove_choices(&mut self, failure: &Evaluation) -> Result<Option<Evaluation>, Error> {
        let step_limit = self.spent_steps + ATTEMPT_STEPS;
        let mut best = self.remove_late_choices(failure)?;
        let mut block_length = count_choices(best.as_ref().unwrap_or(failure)).div_ceil(2);
        while block_length > 0 && self.spent_steps < step_limit {
            let (mut start, mut has_shrunk) = (0, false);
            while start < count_choices(best.as_ref().unwrap_or(failure)) && self.spent_steps < step_limit {
                let current = best.as_ref().unwrap_or(failure);
                let mut choices: Vec<Choice> =
                    current.recording.iter_choices().map(|(_, choice)| choice.clone()).collect();
                choices.drain(start..choices.len().min(start + block_length));
                match self.replay_choices(current, choices)? {
                    Some(smaller) => {
                        (best, has_shrunk) = (Some(self.remove_late_choices(&smaller)?.unwrap_or(smaller)), true)
                    }
                    None => start += block_length,
                }
            }
            let remaining_count = count_choices(best.as_ref().unwrap_or(failure));
            block_length = if has_shrunk && block_length == 1 {
                remaining_count.min(1)
            } else {
                (block_length / 2).min(remaining_count.div_ceil(2))
            };
        }
        Ok(best)
    }

    /// Removes the choices after the time of the failure.
    fn remove_late_choices(&mut self, failure: &Evaluation) -> Result<Option<Evaluation>, Error> {
        let early_choices = failure.recording.iter_choices().filter(|(time, _)| *time <= failure.failure_time);
        let choices: Vec<Choice> = early_choices.map(|(_, choice)| choice.clone()).collect();
        if choices.len() == count_choices(failure) { Ok(None) } else { self.replay_choices(failure, choices) }
    }
}
