//! The parameters that define a run.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    DurationDistribution, FailureModel, Fault, InputError, MILLISECOND, Nanos, Rank, ScenarioError, Sizes,
    escape_control_characters,
};

/// The house assignment policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Assign {
    /// Pair k robs house k mod D
    Rotate,
    /// Each pair draws a house at random
    Random,
    /// Each pair gets any house that is free (relay only)
    Free,
}

/// The part of a scenario that is visible to thieves. It contains no durations and no seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    /// Z, P and D.
    #[serde(flatten)]
    pub sizes: Sizes,
    /// N: stop after exactly this many robberies.
    pub robberies: Option<u64>,
    /// The house assignment policy.
    pub assign: Assign,
    /// The injected fault, if any.
    pub fault: Option<Fault>,
    /// The failures that the driver may inject.
    #[serde(default, skip_serializing_if = "is_failure_free")]
    pub failures: FailureModel,
}

fn is_failure_free(failures: &FailureModel) -> bool {
    !failures.is_enabled()
}

impl Charter {
    /// Whether the protocol's assumptions are violated on purpose, so that an impossible message is no bug.
    pub(crate) fn drops_impossible_messages(&self) -> bool {
        self.fault.is_some() || self.failures.is_enabled()
    }

    /// Returns 2N, the first ticket whose holder retires, unless the guild stops early.
    pub(crate) fn get_cutoff_ticket(&self) -> u64 {
        self.robberies.map_or(u64::MAX, |robbery_count| robbery_count.saturating_mul(2))
    }

    /// Whether `fault` is injected.
    pub(crate) fn has_fault(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }
}

/// A timed activity. A thief performs one task at a time, and handles messages during it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Task {
    /// The pause before joining the queue.
    Rest,
    /// The office visit.
    Paperwork,
    /// The house visit.
    Robbery,
}

/// A multiplier for one thief's task durations, written as `RANK:FACTOR`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slowdown {
    /// The thief's rank.
    pub rank: Rank,
    /// The multiplier.
    pub factor: f64,
}

impl FromStr for Slowdown {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let parsed_fields =
            text.split_once(':').and_then(|(rank, factor)| Some((rank.parse().ok()?, factor.parse().ok()?)));
        match parsed_fields {
            Some((rank, factor)) if (0.001..=1000.0).contains(&factor) => Ok(Self { rank: Rank(rank), factor }),
            _ => Err(InputError("write RANK:FACTOR with a factor from 0.001 to 1000, as in 2:5".into())),
        }
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.rank.0, self.factor)
    }
}

/// The durations of tasks and quarantines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Times {
    /// The duration of a pair's office visit.
    pub paperwork: DurationDistribution,
    /// The duration of a pair's house visit.
    pub robbery: DurationDistribution,
    /// The duration of a thief's rest before it joins the queue.
    pub rest: DurationDistribution,
    /// The duration of a robbed house's quarantine.
    #[serde(rename = "quarantine_ns")]
    pub quarantine: Nanos,
    /// Per-thief multipliers for task durations.
    pub slow: Vec<Slowdown>,
}

impl Times {
    /// Returns the duration distribution of `task`, before any slowdown.
    pub(crate) fn get_distribution(&self, task: Task) -> DurationDistribution {
        match task {
            Task::Rest => self.rest,
            Task::Paperwork => self.paperwork,
            Task::Robbery => self.robbery,
        }
    }

    /// Whether the rest duration can be nonzero.
    pub(crate) fn has_rests(&self) -> bool {
        self.rest.get_max_duration() > 0
    }

    /// Multiplies `duration` by the slowdown factor of `rank`, if it has one.
    pub(crate) fn apply_slowdown(&self, rank: Rank, duration: Nanos) -> Nanos {
        match self.slow.iter().find(|slowdown| slowdown.rank == rank) {
            Some(slowdown) => (duration as f64 * slowdown.factor) as Nanos,
            None => duration,
        }
    }
}

/// All parameters of a run. Drivers require that [`Scenario::validate`] has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    /// The protocol's name.
    pub protocol: String,
    /// The name of `classic`'s house lock, unless it is the original one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub house_lock: Option<String>,
    /// The parameters that are visible to thieves.
    #[serde(flatten)]
    pub charter: Charter,
    /// The durations of tasks and quarantines.
    #[serde(flatten)]
    pub times: Times,
    /// The time at which every thief receives a stop request.
    #[serde(rename = "time_limit_ns")]
    pub time_limit: Option<Nanos>,
    /// The latency of a simulated message; `None` on a real network.
    pub latency: Option<DurationDistribution>,
    /// The artificial latency added to each message on a real network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_latency: Option<DurationDistribution>,
    /// A simulated thief's processing time per message.
    #[serde(default, rename = "handling_ns")]
    pub handling: Nanos,
    /// The seed of all random number generators.
    pub seed: u64,
}

/// The command line's defaults, with seed 0.
impl Default for Scenario {
    fn default() -> Self {
        let sizes = Sizes { thieves: 6, desks: 4, houses: 5 };
        Self {
            protocol: "classic".into(),
            house_lock: None,
            charter: Charter {
                sizes,
                robberies: Some(20),
                assign: Assign::Rotate,
                fault: None,
                failures: FailureModel::NONE,
            },
            times: Times {
                paperwork: DurationDistribution::Fixed(300 * MILLISECOND),
                robbery: DurationDistribution::Fixed(700 * MILLISECOND),
                rest: DurationDistribution::Fixed(0),
                quarantine: 300 * MILLISECOND,
                slow: Vec::new(),
            },
            time_limit: None,
            latency: Some(Self::DEFAULT_LATENCY),
            added_latency: None,
            handling: 0,
            seed: 0,
        }
    }
}

impl Scenario {
    /// The default latency of a simulated message, typical of a local network.
    pub const DEFAULT_LATENCY: DurationDistribution = DurationDistribution::Uniform(50_000, 150_000);

    /// Formats the protocol and its house lock, as in "classic protocol with the maekawa lock".
    pub(crate) fn describe_protocol(&self) -> String {
        let suffix = self.house_lock.as_ref().map(|name| format!(" with the {name} lock")).unwrap_or_default();
        escape_control_characters(&format!("{} protocol{suffix}", self.protocol))
    }

    /// Fails if a size is out of range, or a slowdown has an unknown or duplicate rank.
    pub fn validate(&self) -> Result<(), ScenarioError> {
        let thief_count = self.charter.sizes.thieves;
        self.charter.sizes.validate()?;
        for (index, &slowdown) in self.times.slow.iter().enumerate() {
            let rank = slowdown.rank;
            if rank.0 >= thief_count {
                return Err(ScenarioError::UnknownSlowdownRank { slowdown, max_rank: thief_count - 1 });
            }
            if self.times.slow[..index].iter().any(|previous| previous.rank == rank) {
                return Err(ScenarioError::DuplicateSlowdown { rank });
            }
        }
        Ok(())
    }
}
