//! Chrome trace JSON, as Perfetto imports it.
//!
//! Each thief has a track with states as slices and events as instants. A flow links each send to its receive. Slices
//! on a track must nest, so the office, the houses and each resource have separate tracks.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    ops::Range,
};

use itertools::Itertools;
use serde::Serialize;

use super::{
    Timeline,
    visit_layout::{TimelinePosition, VisitLayout},
};
use crate::guild::{Nanos, ResourceId};
use crate::trace::RecordKind;

/// Perfetto groups tracks by pid. The pids start at 1: the ranks, the office, the houses, then each named resource.
const FIRST_RESOURCE_PID: u32 = 2;
/// An `f64` preserves 15 decimal digits, which is 11 days in nanoseconds.
const MAX_EXACT_TIME_NS: Nanos = 10u64.pow(15);

#[derive(Clone, Copy, Serialize)]
struct Track {
    pid: u32,
    tid: u64,
}

#[derive(Default, Serialize)]
struct TraceEvent<'a> {
    name: &'a str,
    ph: &'a str,
    /// The timestamp in microseconds.
    ts: f64,
    #[serde(flatten)]
    track: Option<Track>,
    #[serde(flatten)]
    flow: Option<Flow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Argument<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Argument<'a> {
    Clock(u64),
    Name(&'a str),
}

#[derive(Serialize)]
struct Flow {
    id: usize,
    cat: &'static str,
    /// The binding point: "e" binds the flow to the enclosing slice instead of the next slice.
    bp: &'static str,
}

struct TraceEventWriter<'a> {
    output: &'a mut dyn Write,
    /// The serialized event, prefixed with the separator from the previous event.
    line_buffer: Vec<u8>,
    last_track_id: u64,
}

pub fn write_timeline(timeline: &Timeline<'_>, output: &mut dyn Write) -> io::Result<()> {
    output.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
    let constraints = &timeline.audit.trace.header.constraints;
    let mut writer =
        TraceEventWriter { output, line_buffer: b"\n".into(), last_track_id: 10 + constraints.resources.len() as u64 };
    let groups = if constraints.guild.is_some() { &["thieves", "office", "houses"][..] } else { &["ranks"] };
    let named_pids = (0..).map(|index| FIRST_RESOURCE_PID + ResourceId::from_named_index(index).0);
    let resources = named_pids.zip(constraints.resources.iter().map(|resource| resource.name.as_str()));
    for (pid, group) in (1..).zip(groups.iter().copied()).chain(resources) {
        writer.write_metadata("process_name", Track { pid, tid: pid.into() }, group)?;
    }
    let (times, resolution) = quantize_times(timeline);
    let end_time = times.last().map_or(0, |time| time + resolution);
    write_rank_tracks(&mut writer, timeline, &times, end_time)?;
    write_visit_tracks(&mut writer, timeline, &times, end_time, resolution)?;
    output.write_all(b"\n]}\n")
}

fn write_rank_tracks(
    writer: &mut TraceEventWriter<'_>,
    timeline: &Timeline<'_>,
    times: &[Nanos],
    end_time: Nanos,
) -> io::Result<()> {
    let tracks: Vec<Track> = timeline
        .iter_ranks()
        .map(|rank| writer.create_track(1, &timeline.audit.trace.header.format_rank(rank)))
        .try_collect()?;
    let names = &timeline.audit.trace.names;
    // Each thief's current state and its start time.
    let mut states: Vec<Option<(&str, Nanos)>> = vec![None; tracks.len()];
    for (position, (_, event, record)) in timeline.iter_records().enumerate() {
        let (time, track) = (times[position], tracks[event.rank.to_index()]);
        if let RecordKind::State { name } = record.kind {
            if let Some((state, start_time)) = states[event.rank.to_index()].replace((&names[name as usize], time)) {
                writer.write_slice(track, state, start_time..time)?;
            }
            continue;
        }
        let args = record.clock.map(Argument::Clock);
        writer.write_event(&TraceEvent {
            name: &timeline.describe_event(event),
            ph: "X",
            dur: Some(0.0),
            args,
            ..TraceEvent::new(track, time)
        })?;
        if let (Some(send_position), Some(message_kind)) =
            (timeline.find_send_position(event), timeline.get_message_kind(event))
        {
            let (_, send_event) = timeline.events[send_position];
            for (phase, track, time) in
                [("s", tracks[send_event.rank.to_index()], times[send_position]), ("f", track, time)]
            {
                let flow = Some(Flow { id: position, cat: "message", bp: "e" });
                writer.write_event(&TraceEvent {
                    name: &names[message_kind as usize],
                    ph: phase,
                    flow,
                    ..TraceEvent::new(track, time)
                })?;
            }
        }
    }
    for (&track, state) in tracks.iter().zip(states) {
        if let Some((state, start_time)) = state {
            writer.write_slice(track, state, start_time..end_time)?;
        }
    }
    Ok(())
}

fn write_visit_tracks(
    writer: &mut TraceEventWriter<'_>,
    timeline: &Timeline<'_>,
    times: &[Nanos],
    end_time: Nanos,
    resolution: Nanos,
) -> io::Result<()> {
    let get_time = |timeline_position| match timeline_position {
        TimelinePosition::Before => times.first().copied().unwrap_or(0),
        TimelinePosition::At(position) => times[position],
        TimelinePosition::After => end_time,
    };
    let trace = timeline.audit.trace;
    let mut tracks: BTreeMap<_, Vec<&VisitLayout<'_>>> = BTreeMap::new();
    for layout in &timeline.visit_layouts {
        let instance = layout.visit.instance;
        // The guild's tracks come first, and then the named instances in the order of their first records.
        let named_index = (!instance.resource.is_guild()).then_some(instance.index);
        tracks.entry((named_index, instance, layout.track_index)).or_default().push(layout);
    }
    for ((_, instance, index), layouts) in tracks {
        let (track_name, visit_label, cooldown_label) = match instance.resource {
            ResourceId::OFFICE => (format!("place {index}"), "paperwork of", ""),
            ResourceId::HOUSES => (trace.format_instance(instance), "robbed by", "quarantine"),
            _ => (format!("{}, track {index}", trace.format_instance(instance)), "held by", "cooldown"),
        };
        let track = writer.create_track(FIRST_RESOURCE_PID + instance.resource.0, &track_name)?;
        for (index, layout) in layouts.iter().enumerate() {
            // Visits can overlap only on the last track of an instance that exceeds its capacity.
            let max_time = layouts.get(index + 1).map_or(end_time, |next_layout| get_time(next_layout.enter_position));
            let [enter_time, leave_time, release_time] =
                [layout.enter_position, layout.leave_position, layout.release_position]
                    .map(|timeline_position| get_time(timeline_position).min(max_time));
            let release_time =
                layout.cooldown_end_time.map_or(release_time, |time| (time - time % resolution).min(release_time));
            let holder = trace.header.format_rank(layout.visit.get_first_entry().rank);
            writer.write_slice(
                track,
                &format!(
                    "{visit_label} {holder}{}",
                    trace.format_units_and_class(trace.get_record(layout.visit.get_first_entry()).kind)
                ),
                enter_time..leave_time,
            )?;
            writer.write_slice(track, cooldown_label, leave_time..release_time)?;
        }
    }
    Ok(())
}

/// Returns the quantized event timestamps and their resolution.
///
/// Perfetto parses timestamps as floats, and drops slices that overlap after rounding. From [`MAX_EXACT_TIME_NS`] on,
/// each event therefore gets a distinct multiple of a resolution in whole microseconds that an `f64` represents
/// exactly.
fn quantize_times(timeline: &Timeline<'_>) -> (Vec<Nanos>, Nanos) {
    let mut times: Vec<Nanos> = timeline.events.iter().map(|&(time, _)| time).collect();
    let duration = times.last().copied().unwrap_or(0);
    if duration < MAX_EXACT_TIME_NS {
        return (times, 1);
    }
    // An `f64` has a 53-bit significand, and the factor 8 in 1000 affects only the exponent. One bit is a safety
    // margin.
    let resolution = 1000 * ((duration >> 55) + 1).next_power_of_two();
    let mut min_time = 0;
    for time in &mut times {
        *time = (*time - *time % resolution).max(min_time);
        min_time = *time + resolution;
    }
    (times, resolution)
}

fn to_microseconds(time: Nanos) -> f64 {
    time as f64 / 1000.0
}

impl TraceEvent<'_> {
    fn new(track: Track, time: Nanos) -> Self {
        Self { ts: to_microseconds(time), track: Some(track), ..Self::default() }
    }
}

impl TraceEventWriter<'_> {
    fn write_event(&mut self, event: &TraceEvent<'_>) -> io::Result<()> {
        serde_json::to_writer(&mut self.line_buffer, event)?;
        self.output.write_all(&self.line_buffer)?;
        self.line_buffer.splice(.., *b",\n");
        Ok(())
    }

    fn write_metadata(&mut self, metadata_kind: &str, track: Track, name: &str) -> io::Result<()> {
        self.write_event(&TraceEvent {
            name: metadata_kind,
            ph: "M",
            args: Some(Argument::Name(name)),
            ..TraceEvent::new(track, 0)
        })
    }

    fn create_track(&mut self, pid: u32, name: &str) -> io::Result<Track> {
        self.last_track_id += 1;
        let track = Track { pid, tid: self.last_track_id };
        self.write_metadata("thread_name", track, name).map(|()| track)
    }

    fn write_slice(&mut self, track: Track, name: &str, times: Range<Nanos>) -> io::Result<()> {
        if times.is_empty() {
            return Ok(());
        }
        self.write_event(&TraceEvent {
            name,
            ph: "X",
            dur: Some(to_microseconds(times.end - times.start)),
            ..TraceEvent::new(track, times.start)
        })
    }
}
