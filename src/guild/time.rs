//! Durations and their distributions: `3s`, `200ms..400ms` or `exp:300ms`.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::InputError;

/// A time or a duration in nanoseconds.
pub type Nanos = u64;

/// One millisecond.
pub const MILLISECOND: Nanos = 1_000_000;
/// One second.
pub const SECOND: Nanos = 1_000 * MILLISECOND;

const MAX_DURATION_DAYS: Nanos = 30;

/// Parses a fixed duration, such as `300ms` or `0`.
pub fn parse_time(text: &str) -> Result<Nanos, InputError> {
    // humantime requires a digit before the decimal point, and parses an upper-case M as months.
    let leading_zero = if text.trim().starts_with('.') { "0" } else { "" };
    let time = humantime::parse_duration(&format!("{leading_zero}{}", text.trim().to_lowercase())).map_err(|_| {
        InputError(format!("{text:?} is not a time: write a number and a unit, as in 300ms, 0.5s or 3s, or 0"))
    })?;
    Nanos::try_from(time.as_nanos())
        .ok()
        .filter(|&nanos| nanos <= MAX_DURATION_DAYS * 24 * 3600 * SECOND)
        .ok_or_else(|| InputError(format!("{text} is too long: use at most {MAX_DURATION_DAYS} days")))
}

/// Formats `time` without spaces, so that it round-trips through [`parse_time`].
pub fn format_time(time: Nanos) -> String {
    humantime::format_duration(Duration::from_nanos(time)).to_string().replace(' ', "")
}

/// Formats a measured `time` with at most four significant digits, as in `1.103s`. It rounds down, so that a duration
/// which is too short never reads as the required one.
pub fn format_measured_time(time: Nanos) -> String {
    let precision = 10_u64.pow(time.checked_ilog10().unwrap_or(0).saturating_sub(3)).min(SECOND);
    format!("{:?}", Duration::from_nanos(time - time % precision)).replace('µ', "u")
}

/// Converts nanoseconds to seconds.
pub fn to_seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

/// A probability distribution of durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum DurationDistribution {
    /// A constant duration.
    Fixed(Nanos),
    /// Uniform between the two bounds, inclusive.
    Uniform(Nanos, Nanos),
    /// Exponential with this mean.
    Exponential(Nanos),
}

impl DurationDistribution {
    /// Exponential samples are clamped to this multiple of the mean, which affects one sample in 500 million.
    const EXPONENTIAL_CUTOFF: Nanos = 20;

    /// Returns the mean duration.
    pub fn get_mean(self) -> Nanos {
        match self {
            Self::Fixed(time) | Self::Exponential(time) => time,
            Self::Uniform(low, high) => low.midpoint(high),
        }
    }

    /// Returns the maximum duration that can be sampled.
    pub(crate) fn get_max_duration(self) -> Nanos {
        match self {
            Self::Fixed(time) | Self::Uniform(_, time) => time,
            Self::Exponential(mean) => mean * Self::EXPONENTIAL_CUTOFF,
        }
    }
}

impl FromStr for DurationDistribution {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        if let Some(mean) = text.trim().to_lowercase().strip_prefix("exp:") {
            return parse_time(mean).map(Self::Exponential);
        }
        let Some((low_text, high_text)) = text.split_once("..") else {
            return parse_time(text).map(Self::Fixed);
        };
        // A lower bound without a unit inherits the upper bound's, as in `100..200ms`.
        let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
        let unit = high_text.trim().trim_start_matches(is_numeric).trim();
        let inherits_unit = low_text.trim().chars().all(is_numeric) && !unit.contains(is_numeric);
        let low_text = if inherits_unit { format!("{}{unit}", low_text.trim()) } else { low_text.into() };
        match (parse_time(&low_text)?, parse_time(high_text)?) {
            (low, high) if low <= high => Ok(Self::Uniform(low, high)),
            _ => Err(InputError(format!("the lower bound exceeds the upper bound: write {high_text}..{low_text}"))),
        }
    }
}

impl fmt::Display for DurationDistribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(time) => write!(f, "{}", format_time(time)),
            Self::Uniform(low, high) => write!(f, "{}..{}", format_time(low), format_time(high)),
            Self::Exponential(mean) => write!(f, "exp:{}", format_time(mean)),
        }
    }
}

impl From<DurationDistribution> for String {
    fn from(distribution: DurationDistribution) -> Self {
        distribution.to_string()
    }
}

impl TryFrom<String> for DurationDistribution {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distribution_parses_alternative_notations() {
        for (input, expected) in [
            (".5s", "500ms"),
            ("300MS", "300ms"),
            ("5M", "5m"),
            ("2 ms", "2ms"),
            ("50µs", "50us"),
            ("100..200ms", "100ms..200ms"),
            (".5..1.5s", "500ms..1s500ms"),
            ("0..1h30m", "0s..1h30m"),
            ("Exp:.5ms", "exp:500us"),
        ] {
            assert_eq!(input.parse::<DurationDistribution>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn ambiguous_distribution_is_rejected_with_example() {
        for input in ["5", "0,5s", "1..2", "1..1h30m", "..2s", "1s..2"] {
            assert!(input.parse::<DurationDistribution>().unwrap_err().0.contains("as in 300ms"), "{input}");
        }
    }
}
