//! The domain types that every other module shares: ranks, sizes, durations, the scenario and events.

mod bound;
mod constraints;
mod count;
mod error;
mod event;
mod failure_model;
mod fault;
mod message;
mod requirements;
mod rule;
mod scenario;
mod sizes;
mod text;
mod time;

pub(crate) use bound::{Bottleneck, ThroughputBound};
pub(crate) use constraints::{Constraints, GuildConstraints, InstanceId, ResourceId, SharedResource};
pub(crate) use count::parse_count;
pub use error::{DirectoryError, InputError, ScenarioError, SizeField};
pub(crate) use error::{FeasibilityError, MemoryConsumer};
pub use event::{Audience, Event, EventId, EventKind, Fact, Observer};
pub use failure_model::{ChannelOrder, FailureCounts, FailureModel, FailureScope};
pub use fault::Fault;
pub use message::{AnyMessage, Details, HOUSE_LOCK_PREFIX, Message};
pub(crate) use requirements::{Agreement, Label, RankSet, Reentry, Requirements};
pub use rule::{Rule, Violation};
pub use scenario::{Assign, Charter, Scenario, Slowdown, Task, Times};
pub use sizes::{House, Rank, Sizes};
pub use text::format_count;
pub(crate) use text::{
    capitalize_first_letter, escape_control_characters, format_bytes, format_rank_list, format_thief_list,
    format_truncated_lines,
};
pub use time::{DurationDistribution, MILLISECOND, Nanos, SECOND};
pub(crate) use time::{format_measured_time, format_time, parse_time, to_seconds};
