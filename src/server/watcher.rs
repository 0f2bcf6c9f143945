//! Follows a growing trace, and builds the frames of its live page.
//!
//! The verdict is always the audit's on a complete prefix of the trace. A short trace is in memory, and is audited for
//! each frame. Of a long one, the watcher retains only what the page draws, and [`BackgroundAudit`] gives the verdict.
//! If the run is ahead of the reader, the page draws a sample of the files' ends.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::background_audit::{AuditResult, BackgroundAudit, has_run_ended};
use crate::audit::Audit;
use crate::catalog::{self, Protocol};
use crate::guild::{Constraints, Nanos, SECOND};
use crate::trace::{FileChange, Header, Trace, TraceFollower, TraceReadError};
use crate::view::{DiscardedPrefix, PageData, Timeline};

/// After this duration without a write, the run is considered idle, and reading is not throttled.
const IDLE_THRESHOLD: Duration = Duration::from_millis(300);
/// A run that is too fast for live audits has probably ended after this duration without a write.
const FAST_RUN_IDLE_THRESHOLD: Duration = Duration::from_millis(100);

/// The memory and read limits of a [`Watcher`].
#[derive(Clone, Copy, Debug)]
pub struct WatcherLimits {
    /// The number of latest events in a frame. Up to twice as many are retained.
    pub window_size: usize,
    /// The number of bytes that one poll reads.
    pub bytes_per_step: u64,
    /// The number of retained events above which the page draws only samples.
    pub max_events: usize,
    /// A trace that grows by more bytes per second is audited only when its run has ended.
    pub max_audited_write_rate: f64,
    /// A trace with more bytes is audited only when its run has ended.
    pub max_audited_bytes: u64,
}

impl Default for WatcherLimits {
    fn default() -> Self {
        Self {
            window_size: 20_000,
            bytes_per_step: 2 << 20,
            max_events: 1_000_000,
            max_audited_write_rate: 1e6,
            max_audited_bytes: 2 << 30,
        }
    }
}

/// One update of the page. watch.js declares the same shape.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    /// `None` before the run begins, and after a read error.
    run: Option<PageData>,
    /// The number of earlier runs at the watched path.
    replaced_run_count: u64,
    error: Option<String>,
    /// Whether the run has ended, and the findings are final.
    has_ended: bool,
    /// Whether the run is too fast or too long to be audited before it ends.
    is_audit_deferred: bool,
    /// The time since the last write to the trace.
    idle_ms: u128,
    /// The maximum `idle_ms` of a run that is still alive.
    idle_timeout_ms: u128,
}

/// Follows one trace, and each run that replaces it.
pub struct Watcher {
    path: PathBuf,
    constraints: Option<Constraints>,
    protocols: Vec<&'static dyn Protocol>,
    limits: WatcherLimits,
    run_state: RunState,
    replaced_run_count: u64,
    version: u64,
    last_growth_time: Instant,
}

/// The state that is reset when the run is replaced.
struct RunState {
    follower: TraceFollower,
    prefix: DiscardedPrefix,
    /// Whether the follower's events differ from the trace's, so that they cannot give a verdict.
    is_shortened: bool,
    /// The indexes of the files with many events that wait for sends in other files.
    throttled_files: Vec<usize>,
    audits: BackgroundAudit,
    is_audit_deferred: bool,
    /// Whether the latest frame had the last event of every rank.
    has_seen_end: bool,
    read_error: Option<TraceReadError>,
}

impl RunState {
    fn new(path: &Path, constraints: Option<&Constraints>) -> Self {
        Self {
            follower: TraceFollower::new(path, constraints),
            prefix: DiscardedPrefix::default(),
            is_shortened: false,
            throttled_files: Vec::new(),
            audits: BackgroundAudit::new(),
            is_audit_deferred: false,
            has_seen_end: false,
            read_error: None,
        }
    }

    fn set_origin(&self, trace: Trace) -> Trace {
        Trace { time_origin: self.prefix.origin.or(trace.time_origin), ..trace }
    }

    fn has_backlog(&self) -> bool {
        self.follower.count_unread_bytes() > 0
    }

    /// Whether the follower has every event of the trace.
    fn has_whole_trace(&self) -> bool {
        !self.is_shortened && !self.has_backlog()
    }

    fn is_audit_current(&self) -> bool {
        self.audits.latest_result.as_ref().is_some_and(|result| result.byte_count == self.follower.count_bytes())
    }

    fn get_idle_timeout(&self) -> Duration {
        self.follower.get_header().map_or(Duration::ZERO, compute_idle_timeout)
    }
}

impl Watcher {
    /// Creates a watcher of `path`. `constraints`, if present, override the header's.
    pub fn new(
        path: &Path,
        constraints: Option<Constraints>,
        protocols: Vec<&'static dyn Protocol>,
        limits: WatcherLimits,
    ) -> Self {
        let run_state = RunState::new(path, constraints.as_ref());
        Self {
            path: path.into(),
            constraints,
            protocols,
            limits,
            run_state,
            replaced_run_count: 0,
            version: 0,
            last_growth_time: Instant::now(),
        }
    }

    /// A counter that increases whenever the next frame may differ from the last.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Reads the next chunk. Returns true if unread bytes remain and the run is idle, so the caller need not sleep.
    pub fn poll_trace(&mut self) -> bool {
        let change = self.run_state.follower.poll_files().unwrap_or_else(|error| {
            self.record_error(error);
            FileChange::None
        });
        let is_falling_behind =
            matches!(change, FileChange::Growth(growth_bytes) if self.is_falling_behind(growth_bytes));
        if change != FileChange::None {
            self.version += 1;
            self.last_growth_time = Instant::now();
        }
        if change == FileChange::Replacement {
            self.run_state = RunState::new(&self.path, self.constraints.as_ref());
            self.replaced_run_count += 1;
            return true;
        }
        if self.can_read() && !is_falling_behind {
            self.version += 1;
            self.read_chunk().unwrap_or_else(|error| self.record_error(error));
        }
        self.schedule_audits().unwrap_or_else(|error| self.record_error(error));
        self.can_read() && self.last_growth_time.elapsed() > IDLE_THRESHOLD
    }

    /// Builds the frame for the state after the last poll.
    pub fn build_frame(&mut self) -> Frame {
        let frame = match &self.run_state.read_error {
            Some(error) => Err(error.to_string()),
            None => self.try_build_frame().map_err(|error| error.to_string()),
        };
        Frame {
            replaced_run_count: self.replaced_run_count,
            idle_ms: self.last_growth_time.elapsed().as_millis(),
            idle_timeout_ms: self.run_state.get_idle_timeout().as_millis(),
            ..frame.unwrap_or_else(|error| Frame { error: Some(error), ..Frame::default() })
        }
    }

    /// Counts the retained events.
    pub fn count_events(&self) -> usize {
        self.run_state.follower.count_events()
    }

    fn record_error(&mut self, error: TraceReadError) {
        self.version += u64::from(self.run_state.read_error.is_none());
        self.run_state.read_error.get_or_insert(error);
    }

    /// Whether the writer is faster than the reader, so that reading would only take CPU time from the run.
    fn is_falling_behind(&self, growth_bytes: u64) -> bool {
        let is_writer_faster = growth_bytes as f64
            > self.limits.bytes_per_step as f64 * self.last_growth_time.elapsed().div_duration_f64(IDLE_THRESHOLD);
        is_writer_faster && self.has_long_backlog()
    }

    /// Whether the page draws samples for several more polls.
    fn has_long_backlog(&self) -> bool {
        self.run_state.audits.latest_result.is_some()
            && self.run_state.follower.count_unread_bytes() > 2 * self.limits.bytes_per_step
    }

    fn can_read(&self) -> bool {
        let RunState { audits, read_error, .. } = &self.run_state;
        let would_delay_verdict = audits.is_running() && self.has_long_backlog();
        let is_full = self.count_events() > self.limits.max_events;
        read_error.is_none() && self.run_state.has_backlog() && !is_full && !would_delay_verdict
    }

    fn read_chunk(&mut self) -> Result<(), TraceReadError> {
        let state = &mut self.run_state;
        state.follower.read_batch(self.limits.bytes_per_step, &state.throttled_files)?;
        let max_event_count = state.prefix.count_retained_events() + 2 * self.limits.window_size;
        if state.has_backlog() || state.follower.count_events() > max_event_count {
            self.discard_old_events()?;
        }
        Ok(())
    }

    fn discard_old_events(&mut self) -> Result<(), TraceReadError> {
        let Some(trace) = self.build_trace() else { return Ok(()) };
        let audit = Audit::of(&trace)?;
        let (prefix, discarded_events) =
            DiscardedPrefix::from_timeline(&self.build_timeline(&audit), self.limits.window_size / 2);
        let state = &mut self.run_state;
        if state.audits.latest_result.is_none() {
            // No event has been discarded yet.
            let read_bytes = state.follower.count_bytes() - state.follower.count_unread_bytes();
            state.audits.latest_result = Some(AuditResult::new(&audit, read_bytes));
        }
        state.prefix = prefix;
        state.is_shortened |= !discarded_events.is_empty();
        state.follower.retain_events(|event| !discarded_events.contains(&event));
        state.throttled_files = find_files_to_throttle(&audit, self.limits.window_size / trace.files.len());
        Ok(())
    }

    /// Collects a finished audit, and starts the next one if it is due.
    fn schedule_audits(&mut self) -> Result<(), TraceReadError> {
        let (state, limits) = (&mut self.run_state, self.limits);
        self.version += u64::from(state.audits.collect_result()?);
        if state.has_whole_trace() || state.is_audit_current() || state.read_error.is_some() {
            state.is_audit_deferred = false;
            return Ok(());
        }
        let byte_count = state.follower.count_bytes();
        let is_too_fast = state.audits.compute_write_rate(byte_count) > limits.max_audited_write_rate;
        state.is_audit_deferred = is_too_fast || byte_count > limits.max_audited_bytes;
        let idle_timeout = if is_too_fast { FAST_RUN_IDLE_THRESHOLD } else { state.get_idle_timeout() };
        let may_have_ended = self.last_growth_time.elapsed() > idle_timeout;
        let is_due = !state.audits.is_paused() && (may_have_ended || !state.is_audit_deferred);
        if !state.audits.is_running() && (is_due || std::mem::take(&mut state.has_seen_end)) {
            state.audits.start_audit(&self.path, self.constraints.as_ref(), byte_count);
        }
        Ok(())
    }

    fn build_trace(&self) -> Option<Trace> {
        Some(self.run_state.set_origin(self.run_state.follower.build_trace()?))
    }

    fn build_timeline<'a>(&'a self, audit: &'a Audit<'a>) -> Timeline<'a> {
        let mut timeline = Timeline::from_latest_events(audit, &self.run_state.prefix, self.limits.window_size);
        timeline.protocol = catalog::find_trace_protocol(&self.protocols, &audit.trace.header);
        timeline
    }

    fn try_build_frame(&mut self) -> Result<Frame, TraceReadError> {
        let page = match self.build_sample_page() {
            Some(page_data) => Some((page_data, false)),
            None => self.build_latest_page()?,
        };
        let Some((mut page_data, mut has_ended)) = page else { return Ok(Frame::default()) };
        let state = &mut self.run_state;
        state.has_seen_end = has_ended;
        if let Some(result) = state.audits.latest_result.as_ref().filter(|_| !state.has_whole_trace()) {
            let (findings, is_current) = (result.findings.clone(), state.is_audit_current());
            page_data.findings = if is_current { findings } else { findings.into_provisional() };
            has_ended = is_current && result.has_run_ended;
        }
        Ok(Frame { run: Some(page_data), has_ended, is_audit_deferred: state.is_audit_deferred, ..Frame::default() })
    }

    /// Returns the page of the latest events that have been read, and whether they end the run.
    fn build_latest_page(&self) -> Result<Option<(PageData, bool)>, TraceReadError> {
        let Some(trace) = self.build_trace() else { return Ok(None) };
        let audit = Audit::of(&trace)?;
        Ok(Some((PageData::from_timeline(&self.build_timeline(&audit)), has_run_ended(&audit))))
    }

    /// Returns `None` unless the run is ahead of the read offset.
    fn build_sample_page(&self) -> Option<PageData> {
        let state = Some(&self.run_state).filter(|state| state.has_backlog())?;
        let trace = state.set_origin(state.follower.read_sample(self.limits.bytes_per_step / 8)?);
        let protocol = catalog::find_trace_protocol(&self.protocols, &trace.header);
        Some(PageData::from_timeline(&Timeline::from_sample(&Audit::of(&trace).ok()?, protocol)))
    }
}

/// Finds the files of the ranks with more than `max_pending_events` events that wait for other ranks' sends.
fn find_files_to_throttle(audit: &Audit<'_>, max_pending_events: usize) -> Vec<usize> {
    let histories = audit.trace.header.iter_ranks().zip(&audit.trace.histories);
    let blocked_histories = histories.filter(|(rank, history)| {
        history.records.len() - audit.causality.get_prefix_length(*rank) as usize > max_pending_events
    });
    blocked_histories.map(|(_, history)| history.file_index).collect()
}

/// Computes the longest timer plus a margin. For a trace without a scenario, only the quarantine is known.
fn compute_idle_timeout(header: &Header) -> Duration {
    let max_task_duration = header.scenario.as_ref().map_or(10 * SECOND, |scenario| {
        let times = &scenario.times;
        let distributions = [times.rest, times.paperwork, times.robbery].into_iter().chain(scenario.added_latency);
        let max_duration = distributions.map(|distribution| distribution.get_max_duration()).max().unwrap_or(0);
        times
            .slow
            .iter()
            .map(|slowdown| times.apply_slowdown(slowdown.rank, max_duration))
            .fold(max_duration, Nanos::max)
    });
    Duration::from_nanos(max_task_duration.max(header.get_quarantine_duration())) + Duration::from_secs(3)
}
