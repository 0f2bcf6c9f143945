//! A distribution of waiting times, in constant memory.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::guild::{Nanos, to_seconds};

/// A histogram of wait durations. The mean and the maximum are exact; percentiles have a relative error of at most 1%.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SerializedHistogram", from = "SerializedHistogram")]
pub struct WaitHistogram {
    histogram: Histogram<u64>,
    total_time: u128,
    max_duration: Nanos,
}

/// The serialized form of a [`WaitHistogram`], for transfer between ranks.
#[derive(Serialize, Deserialize)]
struct SerializedHistogram {
    counts: Vec<(Nanos, u64)>,
    total_time: u128,
    max_duration: Nanos,
}

/// The summary statistics of one wait kind, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WaitStatistics {
    /// The mean, the median, the 99th percentile and the maximum.
    pub seconds: [f64; 4],
}

impl WaitStatistics {
    /// The names of the elements of `seconds`.
    pub const NAMES: [&str; 4] = ["mean", "median", "p99", "max"];
}

impl Default for WaitHistogram {
    fn default() -> Self {
        Self {
            histogram: Histogram::new(2).expect("a precision of 2 significant digits must be valid"),
            total_time: 0,
            max_duration: 0,
        }
    }
}

impl WaitHistogram {
    pub fn record(&mut self, duration: Nanos) {
        self.add_samples(duration, 1);
        self.total_time += u128::from(duration);
        self.max_duration = self.max_duration.max(duration);
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram += &other.histogram;
        self.total_time += other.total_time;
        self.max_duration = self.max_duration.max(other.max_duration);
    }

    pub fn total_time(&self) -> u128 {
        self.total_time
    }

    pub fn compute_statistics(&self) -> Option<WaitStatistics> {
        let mean = self.total_time.checked_div(self.histogram.len().into())? as Nanos;
        let get_quantile = |quantile| self.histogram.value_at_quantile(quantile).min(self.max_duration);
        Some(WaitStatistics {
            seconds: [mean, get_quantile(0.5), get_quantile(0.99), self.max_duration].map(to_seconds),
        })
    }

    fn add_samples(&mut self, duration: Nanos, sample_count: u64) {
        self.histogram
            .record_n(duration.min(Nanos::MAX / 4), sample_count)
            .expect("the histogram must auto-resize to hold `duration`");
    }
}

impl From<WaitHistogram> for SerializedHistogram {
    fn from(waits: WaitHistogram) -> Self {
        let counts =
            waits.histogram.iter_recorded().map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()));
        Self { counts: counts.collect(), total_time: waits.total_time, max_duration: waits.max_duration }
    }
}

impl From<SerializedHistogram> for WaitHistogram {
    fn from(serialized: SerializedHistogram) -> Self {
        let mut waits =
            Self { total_time: serialized.total_time, max_duration: serialized.max_duration, ..Self::default() };
        for (duration, sample_count) in serialized.counts {
            waits.add_samples(duration, sample_count);
        }
        waits
    }
}
