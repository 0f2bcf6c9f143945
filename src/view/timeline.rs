//! A time range of a run, as a list of events sorted by timestamp.

use super::{
    DiscardedPrefix, Format, context_events,
    event_order::EventOrder,
    visit_layout::{self, TimelinePosition, VisitLayout},
};
use crate::audit::Audit;
use crate::catalog::{self, BUILT_IN, Protocol};
use crate::guild::{EventId, MILLISECOND, Nanos, Rank, escape_control_characters, format_bytes, format_measured_time};
use crate::memory::get_available_memory;
use crate::trace::{Record, RecordKind};

/// The memory needed to sort one event: its timestamp, its list entry, and its entry in the sort's scratch buffer.
const SORT_BYTES_PER_EVENT: u64 = 8 + 2 * size_of::<(Nanos, EventId)>() as u64;

/// The reason why a [`Timeline`] cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum TimelineError {
    /// Sorting the trace's events needs more memory than is available.
    #[error(
        "sorting {event_count} events needs about {} of memory, and {} is free: record a shorter run",
        format_bytes(*required_bytes),
        format_bytes(*available_bytes)
    )]
    OutOfMemory {
        /// The number of events in the trace.
        event_count: usize,
        /// The estimated memory for the sort.
        required_bytes: u64,
        /// The free memory.
        available_bytes: u64,
    },
    /// The requested time range contains no event.
    #[error("the time range contains no event: the run lasts from 0 to {}", format_measured_time(*duration))]
    EmptyRange {
        /// The duration of the whole run.
        duration: Nanos,
    },
    /// The requested time range contains more than `event_limit` events.
    #[error(
        "{event_count} events are too many to show{}: the limit is {event_limit}",
        if *is_memory_limit { " in the memory that is free" } else { "" }
    )]
    TooManyEvents {
        /// The number of events in the range.
        event_count: usize,
        /// The maximum for the output format and the free memory.
        event_limit: usize,
        /// Whether the free memory determines `event_limit`.
        is_memory_limit: bool,
        /// The duration of the whole run.
        duration: Nanos,
        /// The start and end times of a range that is within the limit.
        suggested_range: (Nanos, Nanos),
    },
}

/// The events of a time range, in an order consistent with happens-before.
pub struct Timeline<'a> {
    pub(super) audit: &'a Audit<'a>,
    /// The events with their timestamps on the common time axis.
    pub(super) events: Vec<(Nanos, EventId)>,
    /// The number of leading `events` that are context events, which precede the time range.
    pub(super) context_event_count: usize,
    /// The requested start and end times, or `None` for the whole run.
    pub(super) time_range: Option<(Nanos, Nanos)>,
    /// The time of the trace's last event.
    pub(super) duration: Nanos,
    pub(super) origin: i128,
    /// The layouts of the visits that overlap the time range.
    pub(super) visit_layouts: Vec<VisitLayout<'a>>,
    /// The protocol that is replayed to reconstruct the thieves' state. Defaults to the trace's built-in protocol.
    pub protocol: Option<&'static dyn Protocol>,
    /// The judge's explanation of a failure. cause.js declares its JSON schema.
    pub(crate) cause: Option<serde_json::Value>,
    pub(super) prefix: Option<&'a DiscardedPrefix>,
    /// Whether the trace is a sample whose preceding events are unknown.
    pub(super) is_sample: bool,
    rank_positions: Vec<RankPositions>,
}

/// The timeline positions of one rank's events.
#[derive(Clone, Default)]
struct RankPositions {
    /// The number of events before the time range.
    earlier_event_count: u32,
    /// The event index and the position of each context event.
    context_positions: Vec<(u32, u32)>,
    /// The positions of the events within the time range.
    positions: Vec<u32>,
}

impl<'a> Timeline<'a> {
    /// Selects the events from `start_time` to `end_time`. If their count exceeds the limit of `format`, the error
    /// suggests a shorter range.
    pub fn new(
        audit: &'a Audit<'a>,
        start_time: Option<Nanos>,
        end_time: Option<Nanos>,
        format: Format,
    ) -> Result<Self, TimelineError> {
        let event_count: usize = audit.trace.histories.iter().map(|history| history.records.len()).sum();
        let required_bytes = event_count as u64 * SORT_BYTES_PER_EVENT;
        let available_bytes = get_available_memory();
        if required_bytes > available_bytes {
            return Err(TimelineError::OutOfMemory { event_count, required_bytes, available_bytes });
        }
        let mut order = EventOrder::from_audit(audit);
        let (duration, start_time) = (order.get_duration(), start_time.unwrap_or(0));
        let events = &mut order.events;
        let has_events = !events.is_empty();
        events.truncate(events.partition_point(|&(time, _)| end_time.is_none_or(|end_time| time <= end_time)));
        let first_index = events.partition_point(|&(time, _)| time < start_time);
        if has_events && first_index == events.len() {
            return Err(TimelineError::EmptyRange { duration });
        }
        let thief_count = audit.trace.header.thief_count;
        // The sort's scratch buffer, 2/5 of `required_bytes`, has been freed.
        let max_events_in_memory =
            ((available_bytes - required_bytes * 3 / 5) / estimate_bytes_per_event(format, thief_count)) as usize;
        let event_limit = format.get_event_limit(thief_count).min(max_events_in_memory);
        if events.len() - first_index > event_limit {
            // The suggested range leaves a 25% margin, because the next invocation may have less free memory.
            let (first_excluded_time, _) = events[first_index + event_limit.min(max_events_in_memory / 4 * 3)];
            let max_end_time = first_excluded_time.saturating_sub(1);
            let truncated_end_time = max_end_time - max_end_time % MILLISECOND;
            let suggested_end_time = if truncated_end_time > start_time { truncated_end_time } else { max_end_time };
            return Err(TimelineError::TooManyEvents {
                event_count: events.len() - first_index,
                event_limit,
                is_memory_limit: event_limit == max_events_in_memory,
                duration,
                suggested_range: (start_time, suggested_end_time),
            });
        }
        let time_range = (first_index > 0 || order.get_duration() < duration)
            .then_some((start_time, end_time.unwrap_or(duration).min(duration)));
        Ok(Self { time_range, duration, ..Self::create_empty(audit) }.with_events(order, first_index, format))
    }

    /// Selects all events of a stepper's trace, for the page.
    pub fn from_stepper_trace(audit: &'a Audit<'a>) -> Self {
        Self::create_empty(audit).with_events(EventOrder::from_line_order(audit), 0, Format::Page)
    }

    /// Selects at most the last `max_events` events of a watched run.
    pub fn from_latest_events(audit: &'a Audit<'a>, prefix: &'a DiscardedPrefix, max_events: usize) -> Self {
        let order = EventOrder::from_audit(audit);
        let prefix_length = order
            .events
            .iter()
            .rposition(|&(_, event)| prefix.contains_event(event))
            .map_or(0, |last_index| last_index + 1);
        let first_index = prefix_length.max(order.events.len().saturating_sub(max_events));
        let time_range = order
            .events
            .get(first_index)
            .filter(|_| first_index > 0)
            .map(|&(start_time, _)| (start_time, order.get_duration()));
        Self { time_range, prefix: Some(prefix), ..Self::create_empty(audit) }.with_events(
            order,
            first_index,
            Format::Page,
        )
    }

    /// Selects all events of a trace whose prefix is missing.
    pub fn from_sample(audit: &'a Audit<'a>, protocol: Option<&'static dyn Protocol>) -> Self {
        Self { is_sample: true, protocol, ..Self::create_empty(audit) }.with_events(
            EventOrder::from_audit(audit),
            0,
            Format::Page,
        )
    }

    fn create_empty(audit: &'a Audit<'a>) -> Self {
        Self {
            audit,
            events: Vec::new(),
            context_event_count: 0,
            time_range: None,
            duration: 0,
            origin: 0,
            visit_layouts: Vec::new(),
            protocol: catalog::find_trace_protocol(BUILT_IN, &audit.trace.header),
            cause: None,
            prefix: None,
            is_sample: false,
            rank_positions: vec![RankPositions::default(); audit.trace.histories.len()],
        }
    }

    /// Stores the events of `order` from `first_index` on, and lays out their visits.
    fn with_events(mut self, order: EventOrder, first_index: usize, format: Format) -> Self {
        self.duration = self.duration.max(order.get_duration());
        let EventOrder { mut events, times_by_rank, origin } = order;
        let get_time = |event: EventId| times_by_rank[event.rank.to_index()][event.index as usize];
        self.origin = origin;
        self.events = if first_index == 0 { std::mem::take(&mut events) } else { events.split_off(first_index) };
        for (_, earlier_event) in &events {
            self.rank_positions[earlier_event.rank.to_index()].earlier_event_count += 1;
        }
        self.index_positions();
        self.visit_layouts = visit_layout::compute_visit_layouts(&self, get_time);
        if first_index > 0 && format == Format::Page {
            let context_events = context_events::select_context_events(&self, &events);
            self.context_event_count = context_events.len();
            self.events.splice(..0, context_events);
            self.index_positions();
            self.visit_layouts = visit_layout::compute_visit_layouts(&self, get_time);
            self.visit_layouts.retain(|layout| {
                layout.enter_position != TimelinePosition::Before && layout.leave_position != TimelinePosition::Before
            });
        }
        self
    }

    fn index_positions(&mut self) {
        self.rank_positions.iter_mut().for_each(|rank_positions| rank_positions.positions.clear());
        for (position, &(_, event)) in (0..).zip(&self.events) {
            let rank_positions = &mut self.rank_positions[event.rank.to_index()];
            if event.index < rank_positions.earlier_event_count {
                rank_positions.context_positions.push((event.index, position));
            } else {
                rank_positions.positions.push(position);
            }
        }
    }

    /// Whether `event` precedes the time range. True for context events too.
    pub fn is_before_range(&self, event: EventId) -> bool {
        event.index < self.count_earlier_events(event.rank)
    }

    pub(super) fn count_earlier_events(&self, rank: Rank) -> u32 {
        self.rank_positions[rank.to_index()].earlier_event_count
    }

    /// Whether `event` was retained from a discarded prefix.
    pub(super) fn is_in_prefix(&self, event: EventId) -> bool {
        self.prefix.is_some_and(|prefix| prefix.contains_event(event))
    }

    pub(super) fn locate_event(&self, event: EventId) -> TimelinePosition {
        let RankPositions { earlier_event_count, context_positions, positions } =
            &self.rank_positions[event.rank.to_index()];
        let to_timeline_position = |position: u32| TimelinePosition::At(position as usize);
        match event.index.checked_sub(*earlier_event_count) {
            Some(index) => positions.get(index as usize).copied().map_or(TimelinePosition::After, to_timeline_position),
            None => context_positions
                .binary_search_by_key(&event.index, |context_entry| context_entry.0)
                .map_or(TimelinePosition::Before, |context_index| {
                    to_timeline_position(context_positions[context_index].1)
                }),
        }
    }

    /// Returns the position of the first event at or after `time`.
    pub(super) fn locate_time(&self, time: Nanos) -> TimelinePosition {
        match self.events.partition_point(|&(event_time, _)| event_time < time) {
            0 => TimelinePosition::Before,
            position if position == self.events.len() => TimelinePosition::After,
            position => TimelinePosition::At(position),
        }
    }

    /// Iterates over each event's timestamp, ID and record.
    pub(super) fn iter_records(&self) -> impl Iterator<Item = (Nanos, EventId, &'a Record)> {
        self.events.iter().map(|&(time, event)| (time, event, self.audit.trace.get_record(event)))
    }

    /// Returns the position of `event`, if the timeline contains it.
    pub(super) fn find_position(&self, event: EventId) -> Option<usize> {
        self.locate_event(event).to_index()
    }

    /// Returns the position of the matching send, if `event` is a receive and the timeline contains that send.
    pub(super) fn find_send_position(&self, event: EventId) -> Option<usize> {
        self.find_send(event).and_then(|send| self.find_position(send))
    }

    /// Returns the name index of the message kind that `event` sends or receives.
    pub(super) fn get_message_kind(&self, event: EventId) -> Option<u32> {
        match self.audit.trace.get_record(self.find_send(event).unwrap_or(event)).kind {
            RecordKind::Send { kind: message_kind, .. } => Some(message_kind),
            _ => None,
        }
    }

    /// Describes `event` as a verb phrase whose subject is the rank.
    pub(super) fn describe_event(&self, event: EventId) -> String {
        describe_event(self.audit, event)
    }

    pub(super) fn iter_ranks(&self) -> impl Iterator<Item = Rank> {
        self.audit.trace.header.iter_ranks()
    }

    pub(super) fn find_send(&self, event: EventId) -> Option<EventId> {
        match self.audit.trace.get_record(event).kind {
            RecordKind::Receive { from: sender, .. } => Some(self.audit.causality.get_matching_send(event, sender)),
            _ => None,
        }
    }
}

/// Describes `event` as a verb phrase whose subject is the rank.
pub(super) fn describe_event(audit: &Audit<'_>, event: EventId) -> String {
    let (trace, record_kind) = (audit.trace, audit.trace.get_record(event).kind);
    if let RecordKind::Receive { from: sender, .. } = record_kind
        && let RecordKind::Send { kind: message_kind, .. } =
            trace.get_record(audit.causality.get_matching_send(event, sender)).kind
    {
        let (message_kind, sender) =
            (escape_control_characters(&trace.names[message_kind as usize]), trace.header.format_rank(sender));
        return format!("receives {message_kind} from {sender}{}", format_delay(trace.get_delay(event)));
    }
    trace.append_program_line(trace.describe_record(record_kind), event)
}

/// Formats the description suffix for a receive whose message was delayed by `delay`.
pub(super) fn format_delay(delay: Nanos) -> String {
    if delay == 0 { String::new() } else { format!(", held back for {}", format_measured_time(delay)) }
}

/// Estimates the peak memory per written event, including spare vector capacity.
fn estimate_bytes_per_event(format: Format, thief_count: u32) -> u64 {
    match format {
        // The columns, their JSON and the compressed JSON are all held in memory.
        Format::Page => 300,
        Format::Perfetto => 24,
        // Each event stores a vector clock.
        Format::Shiviz => 64 + 4 * u64::from(thief_count),
    }
}
