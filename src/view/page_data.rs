//! Serializes a timeline for the page. run.js declares the same JSON schema. −1 encodes `None`.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Findings, Timeline,
    discarded_prefix::replay_to_range_start,
    event_columns::{EventColumns, EventDescriptor, build_event_columns, encode_optional_number},
    state_deltas::StateDeltas,
    visit_layout::TimelinePosition,
};
use crate::driver::rerun::DivergenceError;
use crate::guild::{
    EventId, Fact, House, InstanceId, Nanos, Rank, ResourceId, capitalize_first_letter, escape_control_characters,
};
use crate::protocol::Item;
use crate::trace::{History, Location, Record, RecordKind, Trace};

/// Up to this house count, unvisited houses also get a track.
const MAX_LISTED_HOUSE_COUNT: u32 = 12;

/// The data that the page renders for a run.
#[derive(Serialize)]
pub struct PageData {
    /// The audit result.
    pub findings: Findings,
    overview: Value,
    events: EventColumns,
    descriptors: Vec<EventDescriptor>,
    instances: Vec<Value>,
    visits: Vec<VisitRow>,
    knowledge: Option<KnowledgeData>,
    losses: Vec<Value>,
    cause: Option<Value>,
}

/// A visit to any instance.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VisitRow {
    /// An index into [`PageData::instances`].
    instance: usize,
    track: usize,
    ordinal: Option<usize>,
    /// The position of the entry. A position after the page's events is null.
    enter: Option<usize>,
    leave: Option<usize>,
    /// The position at which the cooldown ends, or `leave` without a cooldown.
    reopen: Option<usize>,
    /// The time at which the cooldown ends, if no event ends it.
    cooldown_end: Option<Nanos>,
    visitors: Vec<Rank>,
    /// The visitors that recorded an entry.
    workers: Vec<Rank>,
    units: u32,
    class: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KnowledgeData {
    fields: Value,
    items: Vec<KnowledgeItem>,
    changes: Vec<u32>,
    turn_start_flags: Vec<u8>,
}

#[derive(Serialize)]
struct KnowledgeItem {
    text: String,
    thief: i64,
    house: i64,
    stamp: i64,
}

impl PageData {
    /// Serializes `timeline`, including the thieves' protocol state if the trace's protocol is available.
    pub fn from_timeline(timeline: &Timeline<'_>) -> Self {
        let locate_divergence = |DivergenceError(event)| timeline.audit.trace.get_location(event);
        let compute_deltas =
            |protocol_state| StateDeltas::from_timeline(timeline, protocol_state).map_err(locate_divergence);
        let (state_deltas, divergence_location) = match replay_to_range_start(timeline)
            .map(|protocol_state| protocol_state.and_then(compute_deltas))
            .transpose()
        {
            Ok(state_deltas) => (state_deltas, None),
            Err(location) => (None, Some(location)),
        };
        let (events, descriptors) = build_event_columns(timeline, state_deltas.as_ref());
        let instances = list_instances(timeline);
        Self {
            findings: Findings::from_audit(timeline.audit),
            overview: build_overview(timeline, divergence_location),
            events,
            descriptors,
            instances: instances.iter().map(|&instance| build_instance_row(timeline.audit.trace, instance)).collect(),
            visits: build_visit_rows(timeline, &instances),
            knowledge: state_deltas.map(build_knowledge_data),
            losses: timeline.iter_records().enumerate().filter_map(|record| serialize_loss(timeline, record)).collect(),
            cause: timeline.cause.clone(),
        }
    }
}

fn build_overview(timeline: &Timeline<'_>, divergence_location: Option<Location>) -> Value {
    let trace = timeline.audit.trace;
    let description = timeline.protocol.map(|protocol| protocol.get_description());
    let get_file_name = |file_index: usize| trace.files[file_index].file_name().unwrap_or_default().to_string_lossy();
    let has_joined_fact =
        |history: &History| history.records.iter().any(|record| record.kind == RecordKind::Fact(Fact::Joined));
    json!({
        "hasGuild": trace.header.constraints.guild.is_some(),
        "hasResources": !trace.header.constraints.resources.is_empty(),
        "hasJoinedFacts": trace.header.scenario.is_some() || trace.histories.iter().any(has_joined_fact),
        "thiefCount": trace.header.thief_count,
        "deskCount": trace.header.get_sizes().map_or(0, |sizes| sizes.desks),
        "houseCount": trace.header.get_sizes().map_or(0, |sizes| sizes.houses),
        "firstHouse": trace.header.first_house,
        "states": description.map_or(&[][..], |protocol| protocol.states),
        "messageKinds": timeline.protocol.map_or(&[][..], |protocol| protocol.get_message_kinds()),
        "divergenceLocation": divergence_location.map(|location| location.format_without_directory()),
        "firstEvent": timeline.context_event_count,
        "timeRange": timeline.time_range.map(|(start_time, end_time)| json!({"from": start_time, "to": end_time, "runDuration": timeline.duration})),
        "isSample": timeline.is_sample,
        "truncatedRanks": list_truncated_ranks(timeline),
        "files": trace.histories.iter().map(|history| get_file_name(history.file_index)).collect::<Value>(),
    })
}

/// Lists the unfinished ranks, each with the position of its last event, or −1 if that precedes the time range.
fn list_truncated_ranks(timeline: &Timeline<'_>) -> Vec<(u32, i64)> {
    let audit = timeline.audit;
    let find_truncation = |rank: Rank| match audit
        .causality
        .get_last_event(rank)
        .map_or(TimelinePosition::Before, |last_event| timeline.locate_event(last_event))
    {
        TimelinePosition::Before => Some((rank.0, -1)),
        TimelinePosition::At(position) => Some((rank.0, position as i64)),
        TimelinePosition::After => None,
    };
    // A driver that detects a violation aborts all ranks, so their records are not truncated.
    let has_recorded_violation = !audit.trace.violations.is_empty();
    audit
        .iter_unfinished_ranks()
        .filter(|_| !has_recorded_violation && !timeline.is_sample)
        .filter_map(find_truncation)
        .collect()
}

/// Lists the instances that the page draws, in ascending order.
///
/// The house count may be 100 million, so a large guild lists only the houses that are visited in the timeline.
fn list_instances(timeline: &Timeline<'_>) -> IndexSet<InstanceId, RandomState> {
    let mut instances: IndexSet<_, _> = timeline.visit_layouts.iter().map(|layout| layout.visit.instance).collect();
    let visited_instances = timeline.audit.visits.iter().map(|visit| visit.instance);
    instances.extend(visited_instances.filter(|instance| !instance.resource.is_guild()));
    if let Some(guild) = timeline.audit.trace.header.constraints.guild {
        instances.insert(InstanceId::OFFICE);
        if guild.house_count <= MAX_LISTED_HOUSE_COUNT {
            instances.extend(timeline.audit.trace.header.get_house_numbers().map(House).map(InstanceId::from));
        }
    }
    instances.sort_unstable();
    instances
}

fn build_instance_row(trace: &Trace, instance: InstanceId) -> Value {
    let kind = match instance.resource {
        ResourceId::OFFICE => "office",
        ResourceId::HOUSES => "house",
        _ => "named",
    };
    let resource = trace.get_resource(instance.resource);
    json!({
        "kind": kind,
        "index": instance.index,
        "resource": if kind == "named" { escape_control_characters(&resource.name) } else { kind.into() },
        "label": trace.format_instance(instance),
        "capacity": resource.capacity,
    })
}

/// Returns `None` unless `record` is the loss of a message whose send is in the timeline.
fn serialize_loss(
    timeline: &Timeline<'_>,
    (position, (_, event, record)): (usize, (Nanos, EventId, &Record)),
) -> Option<Value> {
    let RecordKind::Lost { from, id } = record.kind else { return None };
    let send_position = timeline.find_position(timeline.audit.trace.find_send(from, id)?)?;
    Some(json!({"send": send_position, "to": event.rank, "event": position}))
}

fn build_visit_rows(timeline: &Timeline<'_>, instances: &IndexSet<InstanceId, RandomState>) -> Vec<VisitRow> {
    let trace = timeline.audit.trace;
    let rows = timeline.visit_layouts.iter().map(|layout| {
        let visit = layout.visit;
        let class = match trace.get_record(visit.get_first_entry()).kind {
            RecordKind::Enter { class, .. } => escape_control_characters(&trace.names[class as usize]),
            _ => String::new(),
        };
        VisitRow {
            instance: instances
                .get_index_of(&visit.instance)
                .expect("`instances` must contain the instance of every layout"),
            track: layout.track_index,
            ordinal: layout.sequence_number,
            enter: layout.enter_position.to_index(),
            leave: layout.leave_position.to_index(),
            reopen: layout.release_position.to_index(),
            cooldown_end: layout.cooldown_end_time,
            visitors: visit.visitors.to_vec(),
            workers: visit.entries.iter().map(|entry| entry.event.rank).collect(),
            units: visit.unit_count,
            class,
        }
    });
    rows.collect()
}

fn build_knowledge_data(state_deltas: StateDeltas) -> KnowledgeData {
    let fields = state_deltas
        .fields
        .iter()
        .map(|(label, meaning)| json!({"label": capitalize_first_letter(label), "meaning": meaning}));
    let items = state_deltas.items.iter().map(|&item| {
        let (thief, house) = match item {
            Item::Thief(rank) | Item::Request(_, rank) => (Some(rank.0), None),
            Item::ThiefForHouse(rank, house) => (Some(rank.0), Some(house.0)),
            Item::House(house) => (None, Some(house.0)),
            Item::Number(_) | Item::Numbered(..) | Item::Word(_) => (None, None),
        };
        let stamp = if let Item::Request(stamp, _) = item { Some(stamp.0) } else { None };
        KnowledgeItem {
            text: item.to_string(),
            thief: encode_optional_number(thief),
            house: encode_optional_number(house),
            stamp: encode_optional_number(stamp),
        }
    });
    KnowledgeData {
        fields: fields.collect(),
        items: items.collect(),
        changes: state_deltas.changes,
        turn_start_flags: state_deltas.turn_start_flags,
    }
}
