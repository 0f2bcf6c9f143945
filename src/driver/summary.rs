//! Adds protocol-specific data to a run's summary, so that the auditor does not depend on any protocol.

use crate::guild::{Message, Scenario};
use crate::protocol::Thief;
use crate::summary::{StatisticsCollector, Summary};

/// Creates the summary of a run of protocol `T`.
pub fn create_summary<T: Thief>(statistics: StatisticsCollector, scenario: &Scenario) -> Summary {
    let mut summary = Summary::new(statistics, scenario.charter.sizes, scenario.times.quarantine, Some(scenario));
    add_protocol_details::<T>(&mut summary);
    summary
}

/// Adds the message kinds that were never sent, and the message count that the protocol's formula predicts.
pub fn add_protocol_details<T: Thief>(summary: &mut Summary) {
    summary.house_lock = T::PROTOCOL.house_lock.map(|lock| lock.name.into());
    summary.add_message_kinds(T::Message::KINDS);
    if let Some(formula) = T::PROTOCOL.messages {
        let message_count = (formula.count)(summary.sizes.thieves.into(), summary.robberies);
        summary.set_expected_messages(message_count, formula.text);
    }
}
