//! What the preloaded library reported about one run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::protocol::{
    Adversary, Choice, Ending, Event, EventKind, FIRST_FILE_STREAM, MessageLabel, Nanos, Schedule, ServerInfo, Snapshot,
};

/// Of a rank's output, this much of the start and of the end is saved.
const OUTPUT_HEAD_BYTES: usize = 1 << 20;
const OUTPUT_TAIL_BYTES: usize = 1 << 14;

#[derive(Clone)]
pub struct Recording {
    pub schedule: Schedule,
    pub events: Vec<Event>,
    pub snapshot: Snapshot,
    pub ending: Ending,
    /// The description of each rank's fork server.
    pub servers: Arc<[Arc<ServerInfo>]>,
    /// Whether a limit of the machine ended the run, which is therefore not repeatable.
    pub is_interrupted: bool,
    pub tag_names: BTreeMap<i32, String>,
}

impl Recording {
    pub fn new(
        schedule: Schedule,
        mut events: Vec<Event>,
        snapshot: Snapshot,
        servers: Arc<[Arc<ServerInfo>]>,
        is_interrupted: bool,
    ) -> Self {
        // A stray write of the program can corrupt the log.
        let is_valid = |event: &Event| (event.thread.rank as usize) < servers.len();
        events.truncate(events.iter().take_while(|event| is_valid(event)).count());
        let ending = snapshot.ending.clone().unwrap_or(Ending::StepLimit);
        Self { schedule, events, snapshot, ending, servers, is_interrupted, tag_names: BTreeMap::new() }
    }

    pub fn get_rank_count(&self) -> u32 {
        self.servers.len() as u32
    }

    pub fn format_label(&self, label: &MessageLabel) -> String {
        match label {
            MessageLabel::Tag { tag } => self.tag_names.get(tag).cloned().unwrap_or_else(|| format!("tag {tag}")),
            MessageLabel::Name { name } => name.clone(),
        }
    }

    pub fn describe_strategy(&self) -> &'static str {
        match self.schedule.adversary {
            Adversary::Delay { .. } => "late messages and long sleeps",
            Adversary::Stall { .. } => "preempted threads",
            // A search replays a schedule only to take back its synchronous calls.
            Adversary::Synchronous { .. } | Adversary::Replay { .. } => "synchronous sends and collectives",
        }
    }

    pub fn iter_choices(&self) -> impl Iterator<Item = (Nanos, &Choice)> {
        self.events.iter().filter_map(|event| match &event.kind {
            EventKind::Choice { choice } => Some((event.time, &**choice)),
            _ => None,
        })
    }

    /// Returns the number of received messages, and of those that were delayed.
    pub fn count_messages(&self) -> (u64, u64) {
        self.events.iter().fold((0, 0), |(count, delayed_count), event| match event.kind {
            EventKind::Receive { delay, .. } => (count + 1, delayed_count + u64::from(delay > 0)),
            _ => (count, delayed_count),
        })
    }

    pub fn collect_output(&self, rank: u32) -> Vec<u8> {
        let mut output = Vec::new();
        for event in self.events.iter().filter(|event| event.thread.rank == rank) {
            if let EventKind::Output { stream: ..FIRST_FILE_STREAM, bytes, .. } = &event.kind {
                output.extend_from_slice(bytes);
            }
        }
        if output.len() > OUTPUT_HEAD_BYTES + OUTPUT_TAIL_BYTES {
            output
                .splice(OUTPUT_HEAD_BYTES..output.len() - OUTPUT_TAIL_BYTES, *b"\n[gildia: output is left out here]\n");
        }
        output
    }

    /// Returns the first event in which this run differs from `other`, apart from stack traces and payloads.
    pub fn find_difference<'a>(&'a self, other: &'a Self) -> Option<&'a Event> {
        let is_same = |(left, right): &(&Event, &Event)| {
            let has_same_kind = match (&left.kind, &right.kind) {
                (EventKind::Send { to, label, .. }, EventKind::Send { to: other_to, label: other_label, .. }) => {
                    (to, label) == (other_to, other_label)
                }
                (EventKind::Output { bytes, .. }, EventKind::Output { bytes: other_bytes, .. }) => bytes == other_bytes,
                (left_kind, right_kind) => left_kind == right_kind,
            };
            (left.time, left.thread) == (right.time, right.thread) && has_same_kind
        };
        let index = self.events.iter().zip(&other.events).take_while(is_same).count();
        self.events.get(index).or(other.events.get(index))
    }
}
