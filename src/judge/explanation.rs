//! Describes a run for its report: the steps that led to a failure, and the state in which it ended.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::Evaluation;
use super::lines::{assemble_lines, list_last_lines, quote_line};
use super::liveness::Hang;
use super::payload::format_payload;
use super::protocol::{
    CallSite, Choice, ChoiceKind, Event, EventKind, Finding, MessageLabel, Nanos, ThreadId, ThreadStatus,
};
use super::recording::Recording;
use super::source_lines::SourceLocator;
use crate::guild::{EventId, Rank, Rule, Violation, format_count, format_rank_list, to_seconds};

const MAX_LISTED_MESSAGE_KINDS: usize = 8;
const MAX_LISTED_THREADS: usize = 8;
/// A hang describes so many of the ranks that are in the same calls.
const MAX_SIMILAR_RANKS: usize = 5;
const MAX_GRAPH_THREADS: usize = 1024;
const CRASH_OUTPUT_LINES: usize = 8;

/// A choice of the adversary, or an event that shows its effect.
#[derive(Serialize)]
pub struct Step {
    pub time_s: f64,
    pub rank: u32,
    pub thread: u32,
    /// The source line and its callers.
    pub location: Option<String>,
    pub text: String,
    pub is_choice: bool,
    /// The text of each line of `location`.
    #[serde(skip)]
    pub source: Vec<String>,
    /// The nearest event of the thread in the trace.
    #[serde(skip)]
    pub event: Option<EventId>,
}

/// A node of the wait-for graph: a thread at the end of a run. wait_graph.js declares the same JSON schema.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadWait {
    pub rank: u32,
    thread: u32,
    /// The function that the thread is in.
    call: String,
    location: Option<String>,
    source: Vec<String>,
    /// Includes `rank` for a receive from any source.
    awaited_ranks: Vec<u32>,
    awaited_thread: Option<u32>,
}

pub struct Explanation {
    pub steps: Vec<Step>,
    pub waits: Vec<ThreadWait>,
    /// Whether the program has debug information.
    pub has_source_lines: bool,
}

impl Explanation {
    pub fn new(evaluation: &Evaluation) -> Self {
        let (recording, events) = (&evaluation.recording, &evaluation.recording.events);
        let mut texts = BTreeMap::new();
        for (index, event) in events.iter().enumerate() {
            if let EventKind::Choice { choice } = &event.kind {
                describe_choice(recording, index, choice, &mut texts);
            }
        }
        for line in assemble_lines(events) {
            let index = line.position.event_index as usize;
            if evaluation.cited_events.contains(&index) {
                texts.insert(index, format!("prints \"{}\"", quote_line(&line.text)));
            }
        }
        for &index in &evaluation.cited_events {
            texts.extend(
                describe_receive(recording, index).filter(|_| !texts.contains_key(&index)).map(|text| (index, text)),
            );
        }
        let locator = SourceLocator::new(recording);
        let locate_event = |event: &Event| locator.format_location(event.thread.rank, event.stack.as_deref());
        let steps = texts.into_iter().map(|(index, text)| {
            let (event, is_choice) = (&events[index], matches!(events[index].kind, EventKind::Choice { .. }));
            let ThreadId { rank, ordinal: thread } = event.thread;
            Step {
                time_s: to_seconds(event.time),
                rank,
                thread,
                location: locate_event(event),
                text,
                is_choice,
                source: locator.read_source(rank, event.stack.as_deref()),
                event: find_nearest_record(evaluation, index),
            }
        });
        let waits = recording.snapshot.threads.iter().take(MAX_GRAPH_THREADS).map(|thread| {
            let (ThreadId { rank, ordinal }, stack) = (thread.call.thread, thread.call.stack.as_deref());
            ThreadWait {
                rank,
                thread: ordinal,
                call: thread.call.function.clone(),
                location: locator.format_location(rank, stack),
                source: locator.read_source(rank, stack),
                awaited_ranks: thread.awaited_ranks.clone(),
                awaited_thread: thread.awaited_thread,
            }
        });
        let has_source_lines =
            events.iter().filter(|event| event.stack.is_some()).take(20).any(|event| locate_event(event).is_some())
                || recording.snapshot.last_call.iter().any(|call| !locator.format_call_location(call).is_empty());
        Self { steps: steps.collect(), waits: waits.collect(), has_source_lines }
    }
}

/// Finds the trace record of the log event at `log_index`. A choice has none, and gets the record of its thread that is
/// nearest in time, preferably the next one.
fn find_nearest_record(evaluation: &Evaluation, log_index: usize) -> Option<EventId> {
    let (events, event) = (&evaluation.recording.events, &evaluation.recording.events[log_index]);
    let records = (0..).zip(&evaluation.event_indexes[event.thread.rank as usize]);
    let (index, _) = records.filter_map(|(index, other)| Some((index, (*other)?))).min_by_key(|&(_, other)| {
        let time_difference = events[other].time.abs_diff(event.time);
        (events[other].thread != event.thread, time_difference, other < log_index, other.abs_diff(log_index))
    })?;
    Some(EventId { rank: Rank(event.thread.rank), index })
}

fn format_duration(duration: Nanos) -> String {
    if duration >= 10_000_000 {
        format!("{:.2} s", to_seconds(duration))
    } else {
        format!("{:.3} ms", 1000.0 * to_seconds(duration))
    }
}

fn describe_message(recording: &Recording, event: &Event) -> Option<String> {
    let EventKind::Send { label, payload, .. } = &event.kind else { return None };
    let payload = payload.as_deref().and_then(format_payload).map(|text| format!(" {text}")).unwrap_or_default();
    Some(recording.format_label(label) + &payload)
}

/// Adds the text of the choice at `index` to `texts`, with the receives that it makes possible or late.
fn describe_choice(recording: &Recording, index: usize, choice: &Choice, texts: &mut BTreeMap<usize, String>) {
    let events = &recording.events;
    let (function, duration, rank) = (&choice.function, format_duration(choice.duration), choice.thread.rank);
    let send = events[index..].iter().find(|event| !matches!(event.kind, EventKind::Choice { .. }));
    let send = send.filter(|event| event.thread == choice.thread).and_then(|event| match event.kind {
        EventKind::Send { id, to, .. } => Some((id, to, describe_message(recording, event)?)),
        _ => None,
    });
    let text = match (choice.kind, send) {
        (ChoiceKind::Stall, _) => {
            texts.extend(describe_receives_during_stall(recording, index, choice));
            format!("is preempted for {duration} in {function}")
        }
        (ChoiceKind::SleepExtension, _) => format!("wakes {duration} late from {function}"),
        (ChoiceKind::MessageDelay, Some((id, to, message))) => {
            let is_receive = |event: &Event| match event.kind {
                EventKind::Receive { from, id: other_id, .. } => (from, other_id) == (rank, id),
                _ => false,
            };
            let receive_index = events[index..].iter().position(is_receive).map(|offset| index + offset);
            texts.extend(receive_index.map(|index| (index, format!("receives the late {message} from rank {rank}"))));
            format!("sends {message} to rank {to}, which is delayed by {duration}")
        }
        (kind, Some((_, to, message))) => {
            let reason = if kind == ChoiceKind::LargeSynchronousCall { ", as it has over 4 KiB" } else { "" };
            format!("sends {message} to rank {to}, and {function} waits until it is received{reason}")
        }
        (_, None) => format!("waits in {function} until all ranks have called it"),
    };
    texts.insert(index, text);
}

/// Describes the first messages that the rank's other threads handle while one is preempted.
fn describe_receives_during_stall(recording: &Recording, index: usize, choice: &Choice) -> Vec<(usize, String)> {
    const MAX_RECEIVES: usize = 3;
    let events = &recording.events;
    let end_time = events[index].time.saturating_add(choice.duration);
    let window = events.iter().enumerate().skip(index).take_while(|(_, event)| event.time < end_time);
    let receives =
        window.filter(|(_, event)| event.thread.rank == choice.thread.rank).filter_map(|(receive_index, _)| {
            Some((receive_index, format!("meanwhile {}", describe_receive(recording, receive_index)?)))
        });
    receives.take(MAX_RECEIVES).collect()
}

/// Returns `None` unless the event at `index` is a receive.
fn describe_receive(recording: &Recording, index: usize) -> Option<String> {
    let EventKind::Receive { from, id, .. } = recording.events[index].kind else { return None };
    let is_send = |event: &&Event| {
        event.thread.rank == from && matches!(event.kind, EventKind::Send { id: other_id, .. } if other_id == id)
    };
    let message = describe_message(recording, recording.events[..index].iter().rfind(is_send)?)?;
    Some(format!("receives {message} from rank {from}"))
}

fn format_thread(thread: ThreadId) -> String {
    match thread.ordinal {
        0 => format!("rank {}", thread.rank),
        ordinal => format!("rank {}, thread {ordinal},", thread.rank),
    }
}

/// Returns a line for each call of `finding` whose source line is known.
pub(super) fn list_call_locations(recording: &Recording, calls: &[CallSite]) -> Vec<String> {
    let locator = SourceLocator::new(recording);
    let describe_call = |call: &CallSite| {
        let (thread, location) =
            (format_thread(call.thread), locator.format_location(call.thread.rank, call.stack.as_deref())?);
        Some(match call.function.as_str() {
            "" => format!("{thread} is at {location}"),
            function => format!("{thread} called {function} at {location}"),
        })
    };
    calls.iter().filter_map(describe_call).collect()
}

pub(super) fn describe_failure(recording: &Recording, finding: &Finding) -> Violation {
    let mut details = list_call_locations(recording, &finding.calls);
    if let Some(rank) = finding.calls.last().map(|call| call.thread.rank) {
        details.extend(
            list_crash_output(&recording.collect_output(rank))
                .iter()
                .map(|line| format!("rank {rank} printed: {line}")),
        );
    }
    let ranks = finding.calls.iter().map(|call| Rank(call.thread.rank));
    let description = format!("{}, at {:.2} s", finding.text, to_seconds(recording.snapshot.end_time));
    Violation { waits: details, ..Violation::new(Rule::Crashed, ranks, description) }
}

/// Returns the last lines of `output`, or the essence of a sanitizer's long report.
fn list_crash_output(output: &[u8]) -> Vec<String> {
    let lines = list_last_lines(output, 200);
    let Some(start) = lines.iter().position(|line| line.contains("Sanitizer: ")) else {
        return lines[lines.len().saturating_sub(CRASH_OUTPUT_LINES)..].to_vec();
    };
    let is_essential =
        |line: &&String| line.contains("Sanitizer: ") || line.contains(" of size ") || line.starts_with("#0 ");
    // Process ids would make two runs with one seed differ.
    let process_id = regex::Regex::new(r"==\d+==| \(pid=\d+\)").expect("the pattern is valid");
    lines[start..]
        .iter()
        .filter(is_essential)
        .take(CRASH_OUTPUT_LINES)
        .map(|line| process_id.replace_all(line, "").into())
        .collect()
}

pub(super) fn describe_limit(recording: &Recording, finding: &Finding) -> String {
    let calls = if finding.calls.is_empty() { recording.snapshot.last_call.as_slice() } else { &finding.calls };
    let location =
        list_call_locations(recording, calls).first().map(|location| format!(" ({location})")).unwrap_or_default();
    finding.text.clone() + &location
}

pub(super) fn describe_hang(recording: &Recording, hang: &Hang) -> Violation {
    let (locator, unread_messages) = (SourceLocator::new(recording), count_unread_messages(recording));
    let mut details = Vec::new();
    let mut ranks_by_calls = IndexMap::<_, Vec<Rank>>::new();
    for &rank in &hang.ranks {
        let iter_threads = || {
            recording.snapshot.threads.iter().filter(|thread| thread.call.thread.rank == rank).take(MAX_LISTED_THREADS)
        };
        let calls: Vec<_> =
            iter_threads().map(|thread| (&thread.call.function, locator.format_call_location(&thread.call))).collect();
        let similar_ranks = ranks_by_calls.entry(calls).or_default();
        similar_ranks.push(Rank(rank));
        if similar_ranks.len() > MAX_SIMILAR_RANKS {
            continue;
        }
        for thread in iter_threads() {
            let verb = if thread.status == ThreadStatus::Active { "is still running, now" } else { "is" };
            let call = format!("{} {}", thread.call.function, insert_tag_name(recording, &thread.wait_description));
            details.push(format!(
                "{} {verb} in {}{}",
                format_thread(thread.call.thread),
                call.trim_end(),
                locator.format_call_location(&thread.call)
            ));
        }
        details.extend(
            list_last_lines(&recording.collect_output(rank), 1).iter().map(|line| format!("  its last line: {line}")),
        );
        if let Some(counts) = unread_messages.get(&rank) {
            let kinds = counts.iter().map(|((from, label), count)| format!("{count} × {label} from rank {from}"));
            let total = format_count(counts.values().sum(), "unread message", "unread messages");
            let ellipsis = if counts.len() > MAX_LISTED_MESSAGE_KINDS { ", …" } else { "" };
            details.push(format!("  {total}: {}{ellipsis}", kinds.take(MAX_LISTED_MESSAGE_KINDS).join(", ")));
        }
    }
    for ranks in ranks_by_calls.values().filter(|ranks| ranks.len() > MAX_SIMILAR_RANKS) {
        let other_ranks = format_rank_list(ranks[MAX_SIMILAR_RANKS..].iter().copied());
        details.push(format!("in the same calls as rank {}: {other_ranks}", ranks[0].0));
    }
    Violation {
        waits: details,
        ..Violation::new(Rule::Stuck, hang.ranks.iter().copied().map(Rank), hang.description.clone())
    }
}

/// Adds the tag's name to a description that ends in a tag, such as "from any rank, with tag 3".
fn insert_tag_name(recording: &Recording, description: &str) -> String {
    let name = description.rsplit_once("tag ").and_then(|(_, tag)| recording.tag_names.get(&tag.parse().ok()?));
    name.map_or(description.into(), |name| format!("{description} ({name})"))
}

/// Counts the point-to-point messages that each rank has not received, by sender and label.
fn count_unread_messages(recording: &Recording) -> BTreeMap<u32, BTreeMap<(u32, String), u64>> {
    let mut messages = HashMap::default();
    for event in &recording.events {
        match &event.kind {
            EventKind::Send { id, to, label: label @ MessageLabel::Tag { .. }, .. } => {
                messages.insert((event.thread.rank, *id), (*to, label))
            }
            EventKind::Receive { from, id, .. } => messages.remove(&(*from, *id)),
            _ => None,
        };
    }
    let mut counts = BTreeMap::<u32, BTreeMap<_, u64>>::new();
    for ((from, _), (to, label)) in messages {
        *counts.entry(to).or_default().entry((from, recording.format_label(label))).or_default() += 1;
    }
    counts
}
