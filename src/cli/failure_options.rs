//! The options that inject failures.

use crate::guild::{ChannelOrder, FailureModel, FailureScope, Scenario, parse_count};

#[derive(clap::Args)]
#[command(next_help_heading = "Failures")]
pub struct FailureOptions {
    /// The order of the messages from one thief to another
    #[arg(long, value_name = "ORDER", default_value_t)]
    channels: ChannelOrder,

    /// Lose up to K messages
    #[arg(long, value_name = "K", default_value_t = 0, value_parser = parse_count::<u32>)]
    max_drops: u32,

    /// Crash up to K thieves
    #[arg(long, value_name = "K", default_value_t = 0, value_parser = parse_count::<u32>)]
    max_crashes: u32,

    #[command(flatten)]
    scope: ScopeOption,
}

#[derive(clap::Args)]
pub struct ScopeOption {
    /// What the failures affect [default: lock if a house lock is chosen, or else all]
    #[arg(long, value_name = "SCOPE", help_heading = "Failures")]
    failure_scope: Option<FailureScope>,
}

impl FailureOptions {
    /// `has_lock_option` is whether `--house-lock` was given.
    pub fn apply_to_scenario(&self, scenario: &mut Scenario, has_lock_option: bool) {
        let Self { channels, max_drops, max_crashes, .. } = *self;
        let scope = self.scope.get_scope(has_lock_option || scenario.house_lock.is_some());
        let failures = FailureModel { channels, scope, max_drops, max_crashes };
        scenario.charter.failures = if failures.is_enabled() { failures } else { FailureModel::NONE };
    }
}

impl ScopeOption {
    /// `classic`'s queue needs reliable FIFO channels itself, so its failure would hide what the chosen lock does.
    pub fn get_scope(&self, has_chosen_lock: bool) -> FailureScope {
        self.failure_scope.unwrap_or(if has_chosen_lock { FailureScope::Lock } else { FailureScope::All })
    }
}
