//! Filtering of a trace's events.

use super::{History, RecordKind};
use crate::guild::{EventId, Fact, Rank};

/// Keeps the events that satisfy `is_retained`, and reindexes them from 0. If `is_retained` accepts a receive, it must
/// accept the matching send.
pub fn retain_events(histories: &mut [History], is_retained: impl Fn(EventId) -> bool) {
    for (rank, history) in (0..).map(Rank).zip(histories) {
        let mut new_indexes = Vec::with_capacity(history.records.len());
        let mut retained_count = 0;
        history.records.retain(|_| {
            let should_retain = is_retained(EventId { rank, index: new_indexes.len() as u32 });
            new_indexes.push(should_retain.then_some(retained_count));
            retained_count += u32::from(should_retain);
            should_retain
        });
        let remap_index =
            |index: &mut u32| new_indexes[*index as usize].inspect(|&new_index| *index = new_index).is_some();
        history.sends.retain_mut(|(_, index)| remap_index(index));
        history.details.retain_mut(|(index, _)| remap_index(index));
        history.texts.retain_mut(|(index, _)| remap_index(index));
        history.payloads.retain_mut(|(index, _)| remap_index(index));
        history.threads.retain_mut(|(index, _)| remap_index(index));
        history.delays.retain_mut(|(index, _)| remap_index(index));
        history.subjects.retain_mut(|(index, _)| remap_index(index));
        history.request_sends.retain_mut(|(index, _)| remap_index(index));
        history.dropped_indexes.retain_mut(remap_index);
    }
}

/// Removes the events that depend on the missing prefixes of `histories`: receives of earlier sends, and facts of pairs
/// that formed earlier.
pub fn drop_orphaned_events(histories: &mut [History]) {
    let mut retention_masks = Vec::new();
    for history in histories.iter() {
        let mut is_paired = false;
        let retention_mask = history.records.iter().map(|record| match record.kind {
            RecordKind::Receive { from, id } => {
                histories[from.to_index()].sends.first().is_some_and(|&(first_send_id, _)| first_send_id <= id)
            }
            RecordKind::Fact(Fact::Paired { .. }) => {
                is_paired = true;
                true
            }
            RecordKind::Fact(Fact::Rests | Fact::Joined | Fact::Retired) => true,
            RecordKind::Fact(_) => is_paired,
            _ => true,
        });
        retention_masks.push(retention_mask.collect::<Vec<bool>>());
    }
    retain_events(histories, |event| retention_masks[event.rank.to_index()][event.index as usize]);
}
