//! The trace format of docs/trace-format.md: serialization, parsing and causal ordering.

mod causal;
mod common_time;
mod directory;
mod extras;
mod field;
mod filter;
mod follow;
mod header;
mod json_line;
mod line;
mod read;
mod serialize;
mod spelling;
mod write;

use std::{fmt, path::PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;

pub use causal::Causality;
pub use common_time::CommonTime;
pub use directory::TraceFolder;
pub(crate) use directory::{
    Backup, BackupPaths, DirectoryLockAttempt, MOVES_FILE, create_foreign_file_error, has_trace_header,
    has_unrelated_file, is_regular_file, is_trace_file_name, list_jsonl_files, parse_run_id, read_header,
};
pub(crate) use follow::{FileChange, TraceFollower};
pub use header::Header;
pub(crate) use serialize::{EventFields, serialize_doubt};
pub(crate) use write::TraceText;
pub use write::TraceWriter;

use crate::guild::{
    Audience, Details, EventId, Fact, InstanceId, Nanos, Rank, ResourceId, Rule, SharedResource, Violation,
    escape_control_characters,
};

/// The maximum number of events in a trace.
const EVENT_LIMIT: u64 = 200_000_000;

/// An error in reading a trace. The message includes the file and line number.
#[derive(Debug, thiserror::Error)]
#[error("{}", escape_control_characters(.0))]
pub struct TraceReadError(pub String);

/// A parsed trace.
#[derive(Debug)]
pub struct Trace {
    /// The header that all files share.
    pub header: Header,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// The event histories, indexed by rank.
    pub histories: Vec<History>,
    /// The interned message kinds, state names, classes and decisions, which records refer to by index.
    pub names: Vec<String>,
    /// The locations of truncated lines and missing headers.
    pub truncations: Vec<Location>,
    /// The unknown events and malformed optional events, grouped by `ev`.
    pub skipped_events: Vec<SkippedEvent>,
    /// The violations that `sim` or `check` detected while writing the trace.
    pub violations: Vec<Violation>,
    /// The reasons why the trace is unreliable.
    pub doubts: Vec<Doubt>,
    /// The office, the houses and the named resources, indexed by `ResourceId`.
    pub resources: Vec<SharedResource>,
    /// The instances of named resources, which records refer to by index.
    pub instances: Vec<Instance>,
    /// The value of [`CommonTime::origin`], unless it is the time of the first event.
    pub time_origin: Option<i128>,
}

/// A `gildia_doubt` line, or a misspelled key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Doubt {
    /// The description, with control characters escaped.
    pub why: String,
    /// Whether the causal order is unreliable, which suppresses the violations that depend on it.
    #[serde(default)]
    pub withholds: bool,
    /// The rule whose violations may be false positives because of this doubt.
    #[serde(skip)]
    pub suppressed_rule: Option<Rule>,
}

/// One instance of a resource, as an event names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    /// The instance's resource.
    pub resource: ResourceId,
    /// `None` means the unnamed instance in an `enter` event, and any instance in a `leave` or `reopen` event.
    pub name: Option<String>,
}

/// The skipped lines that share an `ev`: unknown events or malformed optional events.
#[derive(Clone, Debug)]
pub struct SkippedEvent {
    /// The `ev`, with control characters escaped.
    pub event_name: String,
    /// The number of skipped lines.
    pub line_count: u64,
    /// The location of the first skipped line.
    pub first_location: Location,
    /// The verdict-relevant event that `event_name` probably misspells.
    pub suggested_name: Option<&'static str>,
}

/// One rank's events, in order.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The index of the rank's file in [`Trace::files`].
    pub file_index: usize,
    /// The events, in program order.
    pub records: Vec<Record>,
    /// Each send's id and its index in `records`. Both are strictly increasing.
    sends: Vec<(u64, u32)>,
    /// The sends that have optional keys, by their index in `records`.
    details: Vec<(u32, Details)>,
    /// The program's output lines, by their index in `records`.
    texts: Vec<(u32, Box<str>)>,
    /// The contents of the sent messages, by their index in `records`.
    payloads: Vec<(u32, Box<str>)>,
    /// The threads other than the main thread, by their event's index in `records`.
    threads: Vec<(u32, u32)>,
    /// The injected message delays, by the receive's index in `records`.
    delays: Vec<(u32, Nanos)>,
    /// The indexes in `records` of the receives whose messages were dropped.
    dropped_indexes: Vec<u32>,
    /// The `for` keys, by their event's index in `records`.
    subjects: Vec<(u32, Rank)>,
    /// The resources of the sends that carry a request, by their index in `records`.
    request_sends: Vec<(u32, ResourceId)>,
}

/// A recorded event.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// The timestamp on the rank's local clock.
    pub time: Nanos,
    /// The Lamport clock, if the program wrote one.
    pub clock: Option<u64>,
    /// The 1-based line number in the rank's file.
    pub line_number: u32,
    /// The event type and its payload.
    pub kind: RecordKind,
}

/// The event type and payload of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the fields are the trace format's keys")]
pub enum RecordKind {
    /// A message was sent. `kind` is an index into [`Trace::names`].
    Send { to: Audience, kind: u32 },
    /// A message was handled.
    Receive { from: Rank, id: u64 },
    /// A guild-level event, such as entering the office.
    Fact(Fact),
    /// A state was entered. `name` is an index into [`Trace::names`].
    State { name: u32 },
    /// A message to the rank was lost.
    Lost { from: Rank, id: u64 },
    /// A timer of the protocol expired.
    Timeout { id: u32 },
    /// The driver made the rank crash.
    Crash,
    /// The rank received a stop request.
    Stop,
    /// The rank finished cleanly.
    End,
    /// The rank acquired `units` of `instance`, an index into [`Trace::instances`]. `class` is an index into
    /// [`Trace::names`], where "" means no class.
    Enter { instance: u32, units: u32, class: u32 },
    /// The rank released its units of `instance`.
    Leave { instance: u32 },
    /// The rank ended the cooldown of `instance`.
    Reopen { instance: u32 },
    /// The rank began to wait for `resource`.
    Request { resource: ResourceId },
    /// The rank decided. `agreement` is an index into the header's agreements. `instance` and `value` are indexes into
    /// [`Trace::names`].
    Decide { agreement: u32, instance: u32, value: u32 },
    /// The rank printed a line that maps to no other event.
    Line,
    /// The rank was terminated intentionally.
    Cut,
}

/// The operation that a record performs on an instance of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Begins a visit.
    Enter,
    /// Ends a visit, and begins its cooldown.
    Leave,
    /// Ends a cooldown.
    Reopen,
}

impl RecordKind {
    /// Returns the value of the `ev` key.
    pub(crate) fn get_event_name(self) -> &'static str {
        match self {
            Self::Send { .. } => "send",
            Self::Receive { .. } => "recv",
            Self::Fact(fact) => fact.into(),
            Self::State { .. } => "state",
            Self::Lost { .. } => "lost",
            Self::Timeout { .. } => "timeout",
            Self::Crash => "crash",
            Self::Stop => "stop",
            Self::End => "end",
            Self::Enter { .. } => "enter",
            Self::Leave { .. } => "leave",
            Self::Reopen { .. } => "reopen",
            Self::Request { .. } => "request",
            Self::Decide { .. } => "decide",
            Self::Line => "line",
            Self::Cut => "cut",
        }
    }

    /// Returns the index into [`Trace::instances`] of an `enter`, `leave` or `reopen` event.
    pub(crate) fn get_instance_index(self) -> Option<u32> {
        match self {
            Self::Enter { instance, .. } | Self::Leave { instance } | Self::Reopen { instance } => Some(instance),
            _ => None,
        }
    }

    /// Whether the event must be its rank's last.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::End | Self::Cut | Self::Crash)
    }

    /// Whether the event is used only by the statistics and the page. A verdict must not depend on such an event.
    pub(crate) fn is_optional(self) -> bool {
        use Fact::{Assigned, Drew, Joined, Rests, Retired};
        matches!(
            self,
            Self::State { .. }
                | Self::Stop
                | Self::Lost { .. }
                | Self::Timeout { .. }
                | Self::Line
                | Self::Fact(Rests | Joined | Drew { .. } | Assigned { .. } | Retired)
        )
    }
}

/// A source location in a trace file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file path.
    pub file: PathBuf,
    /// The 1-based line number.
    pub line_number: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", escape_control_characters(&self.file.to_string_lossy()), self.line_number)
    }
}

impl Location {
    /// Formats the location as `file_name:line_number`.
    pub(crate) fn format_without_directory(&self) -> String {
        Self { file: self.file.file_name().unwrap_or_default().into(), line_number: self.line_number }.to_string()
    }

    /// Creates an error that prefixes `error_message` with this location.
    pub(crate) fn create_error(&self, error_message: impl fmt::Display) -> TraceReadError {
        TraceReadError(format!("{self}: {error_message}"))
    }
}

impl History {
    /// Whether the rank finished cleanly.
    pub(crate) fn has_ended(&self) -> bool {
        self.records.last().is_some_and(|last_record| last_record.kind == RecordKind::End)
    }

    /// Whether the last record is final.
    fn is_closed(&self) -> bool {
        self.records.last().is_some_and(|last_record| last_record.kind.is_final())
    }

    /// Returns the optional keys of the send at `index`.
    pub(crate) fn get_details(&self, index: u32) -> Details {
        find_by_event_index(&self.details, index).copied().unwrap_or(Details::NONE)
    }

    /// Returns the id of the send at `index`.
    pub(crate) fn get_send_id(&self, index: u32) -> Option<u64> {
        self.sends.binary_search_by_key(&index, |&(_, index)| index).ok().map(|position| self.sends[position].0)
    }

    fn mark_last_receive_dropped(&mut self) {
        if let Some(Record { kind: RecordKind::Receive { .. }, .. }) = self.records.last() {
            self.dropped_indexes.push(self.records.len() as u32 - 1);
        }
    }

    /// Finds the index in `records` of the send with `id`.
    fn find_send(&self, id: u64) -> Option<u32> {
        // Fast path: most programs use consecutive send ids.
        let expected_position = usize::try_from(id.checked_sub(self.sends.first()?.0)?).ok();
        match expected_position.and_then(|expected_position| self.sends.get(expected_position)) {
            Some(&(found_id, index)) if found_id == id => Some(index),
            _ => self.sends.binary_search_by_key(&id, |&(id, _)| id).ok().map(|position| self.sends[position].1),
        }
    }
}

/// Finds the value for the event `index` by binary search in `sorted_items`.
fn find_by_event_index<T>(sorted_items: &[(u32, T)], index: u32) -> Option<&T> {
    sorted_items.binary_search_by_key(&index, |&(index, _)| index).ok().map(|position| &sorted_items[position].1)
}

impl Trace {
    /// Returns the record of `event`.
    pub fn get_record(&self, event: EventId) -> &Record {
        &self.histories[event.rank.to_index()].records[event.index as usize]
    }

    /// Returns the program's verbatim output line for `event`.
    pub(crate) fn get_text(&self, event: EventId) -> Option<&str> {
        find_by_event_index(&self.histories[event.rank.to_index()].texts, event.index).map(AsRef::as_ref)
    }

    /// Returns the content of the message that `event` sends, if the trace records it.
    pub(crate) fn get_payload(&self, event: EventId) -> Option<&str> {
        find_by_event_index(&self.histories[event.rank.to_index()].payloads, event.index).map(AsRef::as_ref)
    }

    /// Returns the ordinal of the thread that caused `event`. The main thread has 0.
    pub(crate) fn get_thread(&self, event: EventId) -> u32 {
        find_by_event_index(&self.histories[event.rank.to_index()].threads, event.index).copied().unwrap_or(0)
    }

    /// Finds the send of the message `id` of `sender`.
    pub(crate) fn find_send(&self, sender: Rank, id: u64) -> Option<EventId> {
        Some(EventId { rank: sender, index: self.histories[sender.to_index()].find_send(id)? })
    }

    /// Returns the injected message delay of the receive `event`, or 0 if there is none.
    pub(crate) fn get_delay(&self, event: EventId) -> Nanos {
        find_by_event_index(&self.histories[event.rank.to_index()].delays, event.index).copied().unwrap_or(0)
    }

    /// Returns the rank that `event` is about: its own, unless it has a `for` key.
    pub(crate) fn get_subject(&self, event: EventId) -> Rank {
        find_by_event_index(&self.histories[event.rank.to_index()].subjects, event.index).copied().unwrap_or(event.rank)
    }

    /// Returns the resource whose request the send `event` carries.
    pub(crate) fn get_requested_resource(&self, event: EventId) -> Option<ResourceId> {
        find_by_event_index(&self.histories[event.rank.to_index()].request_sends, event.index).copied()
    }

    /// Whether the message of the receive `event` was dropped.
    pub(crate) fn is_dropped(&self, event: EventId) -> bool {
        self.histories[event.rank.to_index()].dropped_indexes.binary_search(&event.index).is_ok()
    }

    /// The capacity and cooldown of `resource`.
    pub(crate) fn get_resource(&self, resource: ResourceId) -> &SharedResource {
        &self.resources[resource.0 as usize]
    }

    /// The resource operation of a record, and its instance. The guild's facts operate on the office and the houses.
    #[inline]
    pub(crate) fn get_operation(&self, kind: RecordKind) -> Option<(Operation, InstanceId)> {
        Some(match kind {
            RecordKind::Fact(Fact::OfficeEnter) => (Operation::Enter, InstanceId::OFFICE),
            RecordKind::Fact(Fact::OfficeLeave) => (Operation::Leave, InstanceId::OFFICE),
            RecordKind::Fact(Fact::HouseEnter { house }) => (Operation::Enter, house.into()),
            RecordKind::Fact(Fact::HouseLeave { house }) => (Operation::Leave, house.into()),
            RecordKind::Fact(Fact::HouseReopen { house }) => (Operation::Reopen, house.into()),
            RecordKind::Enter { instance, .. } => (Operation::Enter, self.get_named_instance(instance)),
            RecordKind::Leave { instance } => (Operation::Leave, self.get_named_instance(instance)),
            RecordKind::Reopen { instance } => (Operation::Reopen, self.get_named_instance(instance)),
            _ => return None,
        })
    }

    /// The resource that a record reopens, if it is a reopening.
    #[inline]
    pub(crate) fn get_reopened_resource(&self, kind: RecordKind) -> Option<ResourceId> {
        let (operation, instance) = self.get_operation(kind)?;
        (operation == Operation::Reopen).then_some(instance.resource)
    }

    fn get_named_instance(&self, index: u32) -> InstanceId {
        InstanceId { resource: self.instances[index as usize].resource, index }
    }

    /// Finds the resources that have at least one reopening.
    pub(crate) fn find_reopened_resources(&self) -> HashSet<ResourceId> {
        let records = self.histories.par_iter().flat_map_iter(|history| &history.records);
        records.filter_map(|record| self.get_reopened_resource(record.kind)).collect()
    }

    /// Formats `instance` with control characters escaped: "the office", "house 2", "boat 3".
    pub(crate) fn format_instance(&self, instance: InstanceId) -> String {
        let suffix = match instance.resource {
            ResourceId::OFFICE => None,
            ResourceId::HOUSES => Some(instance.index.to_string()),
            _ => self.instances[instance.index as usize].name.clone(),
        };
        let name = &self.get_resource(instance.resource).name;
        escape_control_characters(&suffix.map_or_else(|| name.clone(), |suffix| format!("{name} {suffix}")))
    }

    /// Appends the program's output line for `event`, if any, to `description`.
    pub(crate) fn append_program_line(&self, description: String, event: EventId) -> String {
        match self.get_text(event) {
            Some(text) => format!("{description}: \"{}\"", escape_control_characters(text)),
            None => description,
        }
    }

    /// Formats the non-default units and class of an `enter` event: " with 3 units as north".
    pub(crate) fn format_units_and_class(&self, record_kind: RecordKind) -> String {
        let RecordKind::Enter { units: unit_count, class, .. } = record_kind else { return String::new() };
        let mut description = if unit_count == 1 { String::new() } else { format!(" with {unit_count} units") };
        let class = &self.names[class as usize];
        if !class.is_empty() {
            description += &format!(" as {}", escape_control_characters(class));
        }
        description
    }

    /// Formats `record_kind` as a verb phrase, such as "leaves boat 3", with control characters escaped.
    pub(crate) fn describe_record(&self, record_kind: RecordKind) -> String {
        let format_name = |index: u32| escape_control_characters(&self.names[index as usize]);
        let format_instance = |index| self.format_instance(self.get_named_instance(index));
        match record_kind {
            RecordKind::Send { to: Audience::All, kind } => format!("sends {} to all", format_name(kind)),
            RecordKind::Send { to: Audience::One(to), kind } => {
                format!("sends {} to {}", format_name(kind), self.header.format_rank(to))
            }
            RecordKind::Receive { from, id } => format!("receives message {id} of {}", self.header.format_rank(from)),
            RecordKind::Enter { instance, .. } => {
                format!("enters {}{}", format_instance(instance), self.format_units_and_class(record_kind))
            }
            RecordKind::Leave { instance } => format!("leaves {}", format_instance(instance)),
            RecordKind::Reopen { instance } => format!("reopens {}", format_instance(instance)),
            RecordKind::Request { resource } => {
                format!("requests {}", escape_control_characters(&self.get_resource(resource).name))
            }
            RecordKind::Decide { agreement, instance, value } => {
                let (name, _) =
                    self.header.constraints.agreements.get_index(agreement as usize).expect("it is declared");
                let suffix = Some(format_name(instance)).filter(|text| !text.is_empty());
                let suffix = suffix.map(|instance| format!(" in instance {instance}")).unwrap_or_default();
                format!("decides that {} is {}{suffix}", escape_control_characters(name), format_name(value))
            }
            RecordKind::Line => "prints".into(),
            RecordKind::Cut => "is stopped".into(),
            RecordKind::Fact(fact) => fact.to_string(),
            RecordKind::State { name: index } => format!("is in {}", format_name(index)),
            RecordKind::Lost { from, id } => {
                format!("never gets message {id} of {}: it is lost", self.header.format_rank(from))
            }
            RecordKind::Timeout { id } => format!("reaches its timeout {id}"),
            RecordKind::Crash => "crashes".into(),
            RecordKind::Stop => "is asked to stop".into(),
            RecordKind::End => "finishes".into(),
        }
    }

    /// Formats `event` as a sentence, such as "rank 0 leaves boat 3" or "rank 0 reports that rank 2 leaves boat 3".
    pub(crate) fn describe_event(&self, event: EventId) -> String {
        let (subject, action) = (self.get_subject(event), self.describe_record(self.get_record(event).kind));
        let sentence = format!("{} {action}", self.header.format_rank(subject));
        if subject == event.rank {
            sentence
        } else {
            format!("{} reports that {sentence}", self.header.format_rank(event.rank))
        }
    }

    /// Whether the `ev` of a skipped line is a probable misspelling of `event_name`.
    pub(crate) fn has_misspelled_event(&self, event_name: &str) -> bool {
        self.skipped_events.iter().any(|skipped_event| skipped_event.suggested_name == Some(event_name))
    }

    /// Returns the file and line number of `event`.
    pub(crate) fn get_location(&self, event: EventId) -> Location {
        Location {
            file: self.files[self.histories[event.rank.to_index()].file_index].clone(),
            line_number: self.get_record(event).line_number,
        }
    }
}
