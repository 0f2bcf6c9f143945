//! Enforces the time and memory limits of a search, and reports its progress.

use std::time::{Duration, Instant};

use super::{Coverage, Limit, Limits};
use crate::driver::Signals;
use crate::memory::get_used_memory;

/// Reading the clock costs 0.1 state expansions, and reading the memory usage costs 100.
const CALLS_PER_TIME_CHECK: u32 = 16;
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct LimitMonitor<'a> {
    /// The coverage of the current search.
    pub coverage: Coverage,
    limits: Limits,
    signals: &'a Signals,
    on_progress: &'a mut dyn FnMut(Coverage),
    start_time: Instant,
    next_memory_check_time: Duration,
    call_count: u32,
}

impl<'a> LimitMonitor<'a> {
    pub fn new(limits: Limits, signals: &'a Signals, on_progress: &'a mut dyn FnMut(Coverage)) -> Self {
        let coverage = Coverage::default();
        Self {
            coverage,
            limits,
            signals,
            on_progress,
            start_time: Instant::now(),
            next_memory_check_time: Duration::ZERO,
            call_count: 0,
        }
    }

    /// Returns an error if a limit is reached or a signal was received. Call it before each unit of work.
    pub fn check_limits(&mut self) -> Result<(), Limit> {
        self.call_count = (self.call_count + 1) % CALLS_PER_TIME_CHECK;
        if self.call_count != 0 {
            return Ok(());
        }
        let elapsed = self.start_time.elapsed();
        if self.signals.is_stop_requested() || self.signals.check_termination().is_err() {
            return Err(Limit::Signal);
        }
        if elapsed > self.limits.max_duration {
            return Err(Limit::Time);
        }
        if elapsed >= self.next_memory_check_time {
            self.next_memory_check_time = elapsed + MEMORY_CHECK_INTERVAL;
            (self.on_progress)(self.coverage);
            if get_used_memory() > self.limits.max_memory_bytes {
                return Err(Limit::Memory);
            }
        }
        Ok(())
    }
}
