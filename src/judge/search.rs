//! Evaluates consecutive seeds in parallel. The results are consumed in order, so they do not depend on the job count.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::evaluation::Thoroughness;
use super::protocol::{Adversary, ChoiceKind};
use super::{CancellationCheck, Error, Evaluation, Executor, Judge, Schedule};

/// A job runs at most this far ahead of a slow run, which bounds the memory of the waiting results.
const MAX_RUNS_AHEAD: usize = 32;

pub struct RunResult {
    pub evaluation: Evaluation,
    /// The seed's failure, if it needs small sends or collectives to be synchronous. `evaluation` then has none.
    pub unbuffered_failure: Option<Evaluation>,
}

/// Passes the result of each of `run_count` runs to `consume`, until it breaks.
pub fn search_seeds<E: From<Error>>(
    judge: &Judge<'_>,
    executors: &mut [Executor<'_>],
    run_count: usize,
    create_schedule: impl Fn(usize) -> Schedule + Sync,
    is_terminated: impl Fn() -> bool + Sync,
    mut consume: impl FnMut(RunResult) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let (started_count, consumed_count, is_finished) =
        (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let (is_cancelled, max_runs_ahead) =
        (|| is_finished.load(SeqCst) || is_terminated(), MAX_RUNS_AHEAD + executors.len());
    let run_job = |executor: &mut Executor<'_>, sender: mpsc::Sender<_>| {
        while !is_cancelled() {
            if started_count.load(SeqCst) > consumed_count.load(SeqCst) + max_runs_ahead {
                thread::sleep(Duration::from_millis(1));
                continue;
            }
            let index = started_count.fetch_add(1, SeqCst);
            if index >= run_count
                || sender.send((index, evaluate_seed(judge, executor, &create_schedule(index), &is_cancelled))).is_err()
            {
                break;
            }
        }
    };
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for (executor, sender) in executors.iter_mut().zip(std::iter::repeat(sender)) {
            scope.spawn(|| run_job(executor, sender));
        }
        let mut waiting_results = BTreeMap::new();
        let consume_all = || {
            for (index, result) in receiver {
                waiting_results.insert(index, result);
                while let Some(result) = waiting_results.remove(&consumed_count.load(SeqCst)) {
                    if consume(result?)?.is_break() || consumed_count.fetch_add(1, SeqCst) + 1 == run_count {
                        return Ok(());
                    }
                }
            }
            Err(Error::Cancelled.into())
        };
        let result = consume_all();
        is_finished.store(true, SeqCst);
        result
    })
}

fn evaluate_seed(
    judge: &Judge<'_>,
    executor: &mut Executor<'_>,
    schedule: &Schedule,
    is_cancelled: CancellationCheck<'_>,
) -> Result<RunResult, Error> {
    let evaluation = judge.evaluate_schedule(executor, schedule, Thoroughness::Full, is_cancelled)?;
    let is_unbuffered = |kind| kind == ChoiceKind::SmallSynchronousCall;
    let has_unbuffered_call = evaluation.recording.iter_choices().any(|(_, choice)| is_unbuffered(choice.kind));
    let is_accepted = evaluation.verdict.is_failure() && judge.is_strict;
    if !has_unbuffered_call
        || is_accepted
        || (evaluation.doubts.is_empty() && !evaluation.verdict.is_failure())
        || evaluation.recording.is_interrupted
    {
        return Ok(RunResult { evaluation, unbuffered_failure: None });
    }
    let choices = evaluation
        .recording
        .iter_choices()
        .map(|(_, choice)| choice.clone())
        .filter(|choice| !is_unbuffered(choice.kind));
    let buffered_schedule =
        Schedule { adversary: Adversary::Replay { choices: choices.collect() }, ..schedule.clone() };
    let buffered = judge.evaluate_schedule(executor, &buffered_schedule, Thoroughness::Full, is_cancelled)?;
    let is_warning = evaluation.verdict.is_failure() && !buffered.verdict.is_failure();
    Ok(RunResult { evaluation: buffered, unbuffered_failure: is_warning.then_some(evaluation) })
}
