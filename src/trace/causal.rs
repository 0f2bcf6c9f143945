//! The happens-before relation: matching of receives to sends, and a topological order of the events.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet, VecDeque},
    ops::Range,
};

use rayon::prelude::*;

use super::{Record, RecordKind, Trace, TraceReadError};
use crate::guild::{Audience, EventId, Rank};

/// Marks a receive whose send is not in the trace.
const NO_SEND: u32 = u32::MAX;

/// The longest consistent prefix of a trace: the events whose whole causal past is recorded.
#[derive(Debug)]
pub struct Causality {
    /// For each rank and receive, the index of the send in its sender's history.
    send_indexes: Vec<Vec<u32>>,
    /// The number of events in the prefix, indexed by rank.
    prefix_lengths: Vec<u32>,
    /// The prefix as ranges of consecutive events of one rank, in topological order.
    segments: Vec<(Rank, Range<u32>)>,
}

impl Causality {
    /// Matches receives to sends and orders the events. A causal cycle is an error.
    pub fn from_trace(trace: &Trace) -> Result<Self, TraceReadError> {
        let ranks: Vec<Rank> = trace.header.iter_ranks().collect();
        // Collect all results first, so that the reported error is deterministic.
        let match_results: Vec<_> = ranks.par_iter().map(|&rank| match_receives(trace, rank)).collect();
        let send_indexes = match_results.into_iter().collect::<Result<_, _>>()?;
        let mut causality = Self { send_indexes, prefix_lengths: vec![0; ranks.len()], segments: Vec::new() };
        causality.sort_topologically(trace);
        causality.check_acyclic(trace)?;
        Ok(causality)
    }

    /// Iterates over the prefix's events in a topological order of happens-before.
    pub fn iter_in_causal_order(&self) -> impl Iterator<Item = EventId> {
        self.segments.iter().flat_map(|(rank, indexes)| indexes.clone().map(|index| EventId { rank: *rank, index }))
    }

    /// Returns the number of events of `rank` in the prefix.
    pub(crate) fn get_prefix_length(&self, rank: Rank) -> u32 {
        self.prefix_lengths[rank.to_index()]
    }

    /// Returns the records of `rank` in the prefix.
    pub(crate) fn get_records<'a>(&self, trace: &'a Trace, rank: Rank) -> &'a [Record] {
        &trace.histories[rank.to_index()].records[..self.get_prefix_length(rank) as usize]
    }

    /// Returns the last event of `rank` in the prefix.
    pub(crate) fn get_last_event(&self, rank: Rank) -> Option<EventId> {
        Some(EventId { rank, index: self.get_prefix_length(rank).checked_sub(1)? })
    }

    /// Whether the rank's `end` is in the prefix.
    pub(crate) fn has_finished(&self, trace: &Trace, rank: Rank) -> bool {
        self.get_records(trace, rank).last().is_some_and(|last_record| last_record.kind == RecordKind::End)
    }

    /// Whether the rank's `end` or `cut` is in the prefix.
    pub(crate) fn is_rank_complete(&self, trace: &Trace, rank: Rank) -> bool {
        self.get_records(trace, rank).last().is_some_and(|last_record| last_record.kind.is_final())
    }

    /// Counts the prefix's events over all ranks.
    pub(crate) fn count_events(&self) -> u64 {
        self.prefix_lengths.iter().copied().map(u64::from).sum()
    }

    /// Returns the send event that matches `receive`, whose sender is `from`.
    pub(crate) fn get_matching_send(&self, receive: EventId, from: Rank) -> EventId {
        EventId { rank: from, index: self.send_indexes[receive.rank.to_index()][receive.index as usize] }
    }

    /// Iterates over the immediate predecessors of `event`: the rank's previous event and, for a receive, the send.
    pub fn iter_predecessors(&self, trace: &Trace, event: EventId) -> impl Iterator<Item = EventId> + use<> {
        let previous_event = event.index.checked_sub(1).map(|index| EventId { index, ..event });
        let send = match trace.get_record(event).kind {
            RecordKind::Receive { from, .. } => Some(self.get_matching_send(event, from)),
            _ => None,
        };
        previous_event.into_iter().chain(send)
    }

    /// Returns the matching send of the next event of `rank`, if that send is not yet in the prefix.
    fn find_awaited_send(&self, trace: &Trace, rank: Rank) -> Option<EventId> {
        let index = self.get_prefix_length(rank);
        let next_record = trace.histories[rank.to_index()].records.get(index as usize)?;
        let RecordKind::Receive { from, .. } = next_record.kind else { return None };
        let send = self.get_matching_send(EventId { rank, index }, from);
        if send.index < self.get_prefix_length(from) { None } else { Some(send) }
    }

    /// Advances each rank until it blocks on a receive. The FIFO queue keeps the ranks' progress balanced.
    fn sort_topologically(&mut self, trace: &Trace) {
        let mut ready_ranks: VecDeque<Rank> = trace.header.iter_ranks().collect();
        // For each sender, a min-heap of (awaited send index, blocked rank).
        let mut waiters = vec![BinaryHeap::new(); ready_ranks.len()];
        while let Some(rank) = ready_ranks.pop_front() {
            let start_index = self.get_prefix_length(rank);
            while (self.get_prefix_length(rank) as usize) < trace.histories[rank.to_index()].records.len() {
                if let Some(send) = self.find_awaited_send(trace, rank) {
                    waiters[send.rank.to_index()].push(Reverse((send.index, rank)));
                    break;
                }
                self.prefix_lengths[rank.to_index()] += 1;
            }
            let end_index = self.get_prefix_length(rank);
            if start_index < end_index {
                self.segments.push((rank, start_index..end_index));
            }
            while let Some(&Reverse((send_index, waiter))) = waiters[rank.to_index()].peek()
                && send_index < end_index
            {
                waiters[rank.to_index()].pop();
                ready_ranks.push_back(waiter);
            }
        }
    }

    /// Detects a cycle in the wait-for graph of blocked ranks. An acyclic path ends at a missing send.
    fn check_acyclic(&self, trace: &Trace) -> Result<(), TraceReadError> {
        let mut reached_from = vec![None; self.prefix_lengths.len()];
        for start_rank in trace.header.iter_ranks() {
            let mut rank = start_rank;
            while let Some(send) = self.find_awaited_send(trace, rank)
                && send.index != NO_SEND
            {
                if reached_from[rank.to_index()] == Some(start_rank) {
                    let receive_location = trace.get_location(EventId { rank, index: self.get_prefix_length(rank) });
                    let send_location = trace.get_location(send);
                    return Err(receive_location.create_error(format!(
                        "causal cycle: this recv happens before its matching send at {send_location}"
                    )));
                }
                if reached_from[rank.to_index()].is_some() {
                    // An earlier traversal already checked the remainder of this path.
                    break;
                }
                reached_from[rank.to_index()] = Some(start_rank);
                rank = send.rank;
            }
        }
        Ok(())
    }
}

/// Returns the matching send's index for each event of `rank`, or `NO_SEND` if there is none.
fn match_receives(trace: &Trace, rank: Rank) -> Result<Vec<u32>, TraceReadError> {
    let records = &trace.histories[rank.to_index()].records;
    let mut send_indexes = vec![NO_SEND; records.len()];
    let mut last_ids: Vec<Option<u64>> = vec![None; trace.histories.len()];
    let mut are_ids_increasing = true;
    for (index, record) in (0..).zip(records) {
        let RecordKind::Receive { from, id } = record.kind else { continue };
        let reject_receive = |reason| Err(create_receive_error(trace, EventId { rank, index }, from, id, reason));
        let sender_history = &trace.histories[from.to_index()];
        match sender_history.find_send(id) {
            Some(send_index) if is_addressed_to(sender_history.records[send_index as usize].kind, from, rank) => {
                send_indexes[index as usize] = send_index
            }
            Some(_) => return reject_receive(", which was not sent to it"),
            None if sender_history.has_ended() && !trace.has_misspelled_event("send") => {
                return reject_receive(", which ended without sending it");
            }
            // The sender's history is truncated.
            None => {}
        }
        are_ids_increasing &= last_ids[from.to_index()].is_none_or(|last_id| last_id < id);
        last_ids[from.to_index()] = Some(id);
    }
    // Strictly increasing ids per sender rule out duplicate receives.
    if !are_ids_increasing {
        check_no_duplicate_receive(trace, rank)?;
    }
    Ok(send_indexes)
}

fn is_addressed_to(send: RecordKind, sender: Rank, receiver: Rank) -> bool {
    match send {
        RecordKind::Send { to: Audience::One(destination), .. } => destination == receiver,
        RecordKind::Send { to: Audience::All, .. } => sender != receiver,
        _ => false,
    }
}

fn check_no_duplicate_receive(trace: &Trace, rank: Rank) -> Result<(), TraceReadError> {
    let mut received_messages = HashSet::new();
    for (index, record) in (0..).zip(&trace.histories[rank.to_index()].records) {
        let RecordKind::Receive { from, id } = record.kind else { continue };
        let is_new = received_messages.insert((from, id));
        if !is_new {
            return Err(create_receive_error(trace, EventId { rank, index }, from, id, " a second time"));
        }
    }
    Ok(())
}

fn create_receive_error(trace: &Trace, receive: EventId, from: Rank, id: u64, reason: &str) -> TraceReadError {
    let [receiver, sender] = [receive.rank, from].map(|rank| trace.header.format_rank(rank));
    trace.get_location(receive).create_error(format!("{receiver} receives message {id} of {sender}{reason}"))
}
