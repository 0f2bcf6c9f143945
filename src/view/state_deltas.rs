//! Reconstructs the thieves' protocol state and the message contents by replaying the protocol.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use smallvec::{SmallVec, smallvec};

use super::Timeline;
use crate::driver::rerun::{DivergenceError, Rerun};
use crate::guild::Rank;
use crate::protocol::{Item, Knowledge, Meaning};
use crate::trace::RecordKind;

/// The delta-encoded protocol state and the message texts of a timeline.
#[derive(Default)]
pub struct StateDeltas {
    pub fields: IndexSet<(&'static str, Meaning), RandomState>,
    pub items: IndexSet<Item, RandomState>,
    /// The flattened list splices. Each has the event count since the previous splice, the rank, the field index, the
    /// start index, the removed count, the inserted count, and the indices of the inserted items.
    pub changes: Vec<u32>,
    /// Each distinct message text, with the name of the token that the message carries.
    pub message_texts: IndexSet<(String, Option<String>), RandomState>,
    /// For each event, an index into `message_texts`. Meaningful only for sends.
    pub text_indices: Vec<u32>,
    /// For each event, 1 if it starts a turn (a handler invocation), otherwise 0.
    pub turn_start_flags: Vec<u8>,
    /// The current item lists, indexed by rank and then by field.
    current_lists: Vec<Vec<Vec<Item>>>,
    last_change_position: usize,
}

impl StateDeltas {
    /// `protocol_state` must be the state at the start of the time range. The changes at position 0 encode that state.
    pub fn from_timeline(timeline: &Timeline<'_>, mut protocol_state: Box<dyn Rerun>) -> Result<Self, DivergenceError> {
        let trace = timeline.audit.trace;
        let mut deltas = Self::default();
        let mut knowledge = Knowledge::default();
        for rank in timeline.iter_ranks() {
            deltas.current_lists.push(Vec::new());
            deltas.record_changes(&*protocol_state, rank, 0, &mut knowledge);
        }
        for (position, (_, event, record)) in timeline.iter_records().enumerate() {
            let is_turn_start = position >= timeline.context_event_count && protocol_state.apply_event(trace, event)?;
            deltas.turn_start_flags.push(is_turn_start.into());
            if is_turn_start {
                deltas.record_changes(&*protocol_state, event.rank, position + 1, &mut knowledge);
            }
            let send_id = matches!(record.kind, RecordKind::Send { .. })
                .then(|| trace.histories[event.rank.to_index()].get_send_id(event.index));
            let message = send_id.flatten().and_then(|send_id| protocol_state.get_message(event.rank, send_id));
            let text = message.map(|message| (message.to_string(), message.get_carried_token()));
            let text_index = text.map_or(0, |text| deltas.message_texts.insert_full(text).0);
            deltas.text_indices.push(text_index as u32);
        }
        Ok(deltas)
    }

    /// Appends the changes to the lists of `rank`, which take effect after `event_count` events.
    fn record_changes(
        &mut self,
        protocol_state: &dyn Rerun,
        rank: Rank,
        event_count: usize,
        knowledge: &mut Knowledge,
    ) {
        knowledge.clear();
        protocol_state.describe_thief(rank, knowledge);
        let mut new_lists: SmallVec<[&[Item]; 8]> = smallvec![&[][..]; self.fields.len()];
        for (expected_index, field) in knowledge.fields().enumerate() {
            let field_key = (field.label, field.meaning);
            let index = if self.fields.get_index(expected_index) == Some(&field_key) {
                expected_index
            } else {
                self.fields.insert_full(field_key).0
            };
            new_lists.resize(self.fields.len(), &[]);
            new_lists[index] = field.items;
        }
        let current_lists = &mut self.current_lists[rank.to_index()];
        current_lists.resize(new_lists.len(), Vec::new());
        for (field_index, (old_items, new_items)) in current_lists.iter_mut().zip(new_lists).enumerate() {
            let common_prefix_length =
                old_items.iter().zip(new_items).take_while(|(old_item, new_item)| old_item == new_item).count();
            if common_prefix_length == old_items.len() && common_prefix_length == new_items.len() {
                continue;
            }
            let suffix_pairs =
                old_items[common_prefix_length..].iter().rev().zip(new_items[common_prefix_length..].iter().rev());
            let common_suffix_length = suffix_pairs.take_while(|(old_item, new_item)| old_item == new_item).count();
            let removed_range = common_prefix_length..old_items.len() - common_suffix_length;
            let inserted_items = &new_items[common_prefix_length..new_items.len() - common_suffix_length];

            let change_header = [
                event_count - self.last_change_position,
                rank.to_index(),
                field_index,
                removed_range.start,
                removed_range.len(),
                inserted_items.len(),
            ];
            self.changes.extend(change_header.map(|number| number as u32));
            for &item in inserted_items {
                self.changes.push(self.items.insert_full(item).0 as u32);
            }
            self.last_change_position = event_count;
            old_items.splice(removed_range, inserted_items.iter().copied());
        }
    }
}
