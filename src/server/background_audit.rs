//! Repeats `gildia audit` on a growing trace, in another thread. It keeps no event between two audits.

use std::{
    path::Path,
    sync::LazyLock,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::audit::Audit;
use crate::guild::Constraints;
use crate::trace::{TraceFollower, TraceReadError};
use crate::view::Findings;

/// The pause after an audit, as a multiple of its duration. Auditing thus takes at most a quarter of the time.
const PAUSE_FACTOR: u32 = 3;

/// In the global pool, the tasks of a frame would wait behind those of the audit.
static AUDIT_POOL: LazyLock<rayon::ThreadPool> =
    LazyLock::new(|| rayon::ThreadPoolBuilder::new().build().expect("cannot start the audit's threads"));

/// The audit of the first `byte_count` bytes of a trace.
pub struct AuditResult {
    pub findings: Findings,
    pub has_run_ended: bool,
    pub byte_count: u64,
}

impl AuditResult {
    pub fn new(audit: &Audit<'_>, byte_count: u64) -> Self {
        Self { findings: Findings::from_audit(audit), has_run_ended: has_run_ended(audit), byte_count }
    }
}

/// Whether every rank has finished, or the driver has aborted the run.
pub fn has_run_ended(audit: &Audit<'_>) -> bool {
    audit.iter_unfinished_ranks().next().is_none() || !audit.trace.violations.is_empty()
}

pub struct BackgroundAudit {
    /// The audit in progress.
    job: Option<JoinHandle<Result<Option<AuditResult>, TraceReadError>>>,
    pub latest_result: Option<AuditResult>,
    /// The time and the trace's size at the start of the latest audit.
    latest_start: Option<(Instant, u64)>,
    pause_end_time: Instant,
}

impl BackgroundAudit {
    pub fn new() -> Self {
        Self { job: None, latest_result: None, latest_start: None, pause_end_time: Instant::now() }
    }

    pub fn is_running(&self) -> bool {
        self.job.is_some()
    }

    pub fn is_paused(&self) -> bool {
        Instant::now() < self.pause_end_time
    }

    /// Computes the trace's growth since the start of the latest audit, in bytes per second.
    pub fn compute_write_rate(&self, byte_count: u64) -> f64 {
        self.latest_start.map_or(0.0, |(start_time, start_byte_count)| {
            byte_count.saturating_sub(start_byte_count) as f64 / start_time.elapsed().as_secs_f64()
        })
    }

    /// Starts an audit of the trace at `path`, which now has `byte_count` bytes.
    pub fn start_audit(&mut self, path: &Path, constraints: Option<&Constraints>, byte_count: u64) {
        let follower = TraceFollower::new(path, constraints);
        self.latest_start = Some((Instant::now(), byte_count));
        self.job = Some(thread::spawn(|| AUDIT_POOL.install(|| audit_files(follower))));
    }

    /// Stores the result of the audit in progress, if it has finished. Returns whether it has.
    pub fn collect_result(&mut self) -> Result<bool, TraceReadError> {
        let Some(job) = self.job.take_if(|job| job.is_finished()) else { return Ok(false) };
        let duration = self.latest_start.map_or(Duration::ZERO, |(start_time, _)| start_time.elapsed());
        self.pause_end_time = Instant::now() + PAUSE_FACTOR * duration;
        let result = job.join().map_err(|_| TraceReadError("a bug in gildia made the audit panic".into()))??;
        self.latest_result = result.or(self.latest_result.take());
        Ok(true)
    }
}

/// Returns `None` if the files have no header, as when they have just been replaced.
fn audit_files(mut follower: TraceFollower) -> Result<Option<AuditResult>, TraceReadError> {
    follower.poll_files()?;
    let byte_count = follower.count_bytes();
    let Some(trace) = follower.read_to_end()? else { return Ok(None) };
    Ok(Some(AuditResult::new(&Audit::of(&trace)?, byte_count)))
}
