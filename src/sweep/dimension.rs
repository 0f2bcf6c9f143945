//! The scenario parameters that a sweep varies, and their values.

use std::fmt;

use crate::guild::{ChannelOrder, DurationDistribution, Nanos, Scenario, format_time};

/// A scenario parameter that a sweep can vary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Parameter {
    Thieves,
    Desks,
    Houses,
    PaperworkTime,
    RobberyTime,
    RestTime,
    QuarantineTime,
    Latency,
    HandlingTime,
    TimeLimit,
    Channels,
}

impl Parameter {
    /// Returns the parameter's CSV column.
    pub fn get_column(self) -> &'static str {
        self.into()
    }

    /// Returns the parameter's name in a legend.
    pub fn get_short_name(self) -> &'static str {
        match self {
            Self::Thieves => "Z",
            Self::Desks => "P",
            Self::Houses => "D",
            Self::PaperworkTime => "paperwork",
            Self::RobberyTime => "robbery",
            Self::RestTime => "rest",
            Self::QuarantineTime => "quarantine",
            Self::Latency => "latency",
            Self::HandlingTime => "handling",
            Self::TimeLimit => "limit",
            Self::Channels => "channels",
        }
    }

    /// Whether the parameter is Z, P or D, as opposed to a duration.
    pub fn is_size(self) -> bool {
        matches!(self, Self::Thieves | Self::Desks | Self::Houses)
    }

    /// Formats the parameter's value in `scenario` as its CSV cell.
    pub fn format_value(self, scenario: &Scenario) -> String {
        let (sizes, times) = (scenario.charter.sizes, &scenario.times);
        match self {
            Self::Thieves => sizes.thieves.to_string(),
            Self::Desks => sizes.desks.to_string(),
            Self::Houses => sizes.houses.to_string(),
            Self::PaperworkTime => times.paperwork.to_string(),
            Self::RobberyTime => times.robbery.to_string(),
            Self::RestTime => times.rest.to_string(),
            Self::QuarantineTime => format_time(times.quarantine),
            Self::Latency => scenario.latency.map(String::from).unwrap_or_default(),
            Self::HandlingTime => format_time(scenario.handling),
            Self::TimeLimit => scenario.time_limit.map(format_time).unwrap_or_default(),
            Self::Channels => scenario.charter.failures.channels.to_string(),
        }
    }
}

/// A value for one [`Parameter`]. Displays as the value only.
#[derive(Clone, Copy)]
pub enum Setting {
    Thieves(u32),
    Desks(SizeExpression),
    Houses(SizeExpression),
    PaperworkTime(DurationDistribution),
    RobberyTime(DurationDistribution),
    RestTime(DurationDistribution),
    QuarantineTime(Nanos),
    Latency(DurationDistribution),
    HandlingTime(Nanos),
    TimeLimit(Nanos),
    Channels(ChannelOrder),
}

impl Setting {
    fn get_parameter(self) -> Parameter {
        match self {
            Self::Thieves(_) => Parameter::Thieves,
            Self::Desks(_) => Parameter::Desks,
            Self::Houses(_) => Parameter::Houses,
            Self::PaperworkTime(_) => Parameter::PaperworkTime,
            Self::RobberyTime(_) => Parameter::RobberyTime,
            Self::RestTime(_) => Parameter::RestTime,
            Self::QuarantineTime(_) => Parameter::QuarantineTime,
            Self::Latency(_) => Parameter::Latency,
            Self::HandlingTime(_) => Parameter::HandlingTime,
            Self::TimeLimit(_) => Parameter::TimeLimit,
            Self::Channels(_) => Parameter::Channels,
        }
    }

    /// Sets the parameter in `scenario`. A proportional size uses the scenario's current thief count.
    pub fn apply_to_scenario(self, scenario: &mut Scenario) {
        let (sizes, times) = (&mut scenario.charter.sizes, &mut scenario.times);
        match self {
            Self::Thieves(count) => sizes.thieves = count,
            Self::Desks(size) => sizes.desks = size.evaluate(sizes.thieves, 2),
            Self::Houses(size) => sizes.houses = size.evaluate(sizes.thieves, 1),
            Self::PaperworkTime(distribution) => times.paperwork = distribution,
            Self::RobberyTime(distribution) => times.robbery = distribution,
            Self::RestTime(distribution) => times.rest = distribution,
            Self::QuarantineTime(duration) => times.quarantine = duration,
            Self::Latency(distribution) => scenario.latency = Some(distribution),
            Self::HandlingTime(duration) => scenario.handling = duration,
            Self::TimeLimit(duration) => scenario.time_limit = Some(duration),
            Self::Channels(order) => scenario.charter.failures.channels = order,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Thieves(count) => count.fmt(f),
            Self::Channels(order) => order.fmt(f),
            Self::Desks(size) | Self::Houses(size) => size.fmt(f),
            Self::PaperworkTime(distribution)
            | Self::RobberyTime(distribution)
            | Self::RestTime(distribution)
            | Self::Latency(distribution) => distribution.fmt(f),
            Self::QuarantineTime(duration) | Self::HandlingTime(duration) | Self::TimeLimit(duration) => {
                f.write_str(&format_time(duration))
            }
        }
    }
}

/// One dimension of the grid: a parameter and its values.
pub struct Dimension {
    pub parameter: Parameter,
    /// Never empty.
    pub settings: Vec<Setting>,
}

impl Dimension {
    /// Creates the dimension from `settings`, which must all have one parameter. Returns `None` if there are none.
    pub fn from_settings(settings: Vec<Setting>) -> Option<Self> {
        Some(Self { parameter: settings.first()?.get_parameter(), settings })
    }
}

/// A desk or house count, either constant or proportional to Z.
#[derive(Clone, Copy)]
pub enum SizeExpression {
    Fixed(u32),
    /// As in `Z`, `Z/2` or `3Z/4`.
    Proportional {
        numerator: u32,
        denominator: u32,
    },
}

impl SizeExpression {
    /// Evaluates the size for `thief_count`. A proportional size is rounded down, and clamped to at least `min_size`.
    fn evaluate(self, thief_count: u32, min_size: u32) -> u32 {
        match self {
            Self::Fixed(size) => size,
            Self::Proportional { numerator, denominator } => {
                let size = u64::from(thief_count) * u64::from(numerator) / u64::from(denominator);
                u32::try_from(size).unwrap_or(u32::MAX).max(min_size)
            }
        }
    }
}

impl fmt::Display for SizeExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Proportional { numerator: 1, denominator: 1 } => write!(f, "Z"),
            Self::Proportional { numerator: 1, denominator } => write!(f, "Z/{denominator}"),
            Self::Proportional { numerator, denominator: 1 } => write!(f, "{numerator}Z"),
            Self::Proportional { numerator, denominator } => write!(f, "{numerator}Z/{denominator}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SizeExpression;

    #[test]
    fn only_proportional_size_is_rounded_and_clamped() {
        let half = SizeExpression::Proportional { numerator: 1, denominator: 2 };
        assert_eq!([half.evaluate(9, 2), half.evaluate(3, 2)], [4, 2]);
        assert_eq!(SizeExpression::Fixed(1).evaluate(9, 2), 1);
    }
}
