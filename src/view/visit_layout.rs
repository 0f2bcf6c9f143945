//! Computes each visit's start and end positions in the timeline, and assigns the visit to a track.

use foldhash::HashMap;

use super::Timeline;
use crate::audit::{Cooldown, Visit};
use crate::guild::{EventId, InstanceId, Nanos, Rank};

/// The maximum number of additional tracks per instance for visits that violate a rule.
const EXTRA_TRACK_COUNT: usize = 2;
/// The maximum number of tracks per named instance regardless of its capacity, excluding [`EXTRA_TRACK_COUNT`].
const MAX_TRACK_COUNT: u32 = 62;

/// A position relative to the timeline's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimelinePosition {
    Before,
    /// An index into the timeline's events.
    At(usize),
    /// After the time range, or never.
    After,
}

impl TimelinePosition {
    pub fn to_index(self) -> Option<usize> {
        if let Self::At(index) = self { Some(index) } else { None }
    }
}

/// The track and the positions of one visit.
pub struct VisitLayout<'a> {
    pub visit: &'a Visit,
    /// The 1-based ordinal among all visits of the run to the same resource.
    pub sequence_number: Option<usize>,
    /// The track within the instance. Visits on one track do not overlap.
    pub track_index: usize,
    /// The position of the first entry.
    pub enter_position: TimelinePosition,
    /// The position of the last exit.
    pub leave_position: TimelinePosition,
    /// The position at which the instance is released: the first reopening, or the last exit if there is no cooldown.
    pub release_position: TimelinePosition,
    /// The time at which the cooldown expires, if no event ends it. `release_position` is then that of the next event.
    pub cooldown_end_time: Option<Nanos>,
}

/// Lays out the visits that overlap the time range, in entry order. Ordinals and tracks are computed over the whole
/// run.
pub fn compute_visit_layouts<'a>(timeline: &Timeline<'a>, get_time: impl Fn(EventId) -> Nanos) -> Vec<VisitLayout<'a>> {
    let audit = timeline.audit;
    let locate_event = |event| timeline.locate_event(event);
    // Ties are broken by rank, as in the timeline.
    let get_sort_key = |event: &EventId| (get_time(*event), event.rank);
    let find_first_entry = |visit: &Visit| visit.entries.iter().map(|entry| entry.event).min_by_key(get_sort_key);
    let mut visits: Vec<&Visit> = audit.visits.iter().collect();
    visits.sort_by_cached_key(|visit| find_first_entry(visit).as_ref().map(get_sort_key));

    let trace = audit.trace;
    let header = &trace.header;
    let mut layouts = Vec::new();
    let mut visit_counts = timeline.prefix.map(|prefix| prefix.visit_counts.clone()).unwrap_or_default();
    let reopened_resources = trace.find_reopened_resources();
    // For each instance, the sort key at which each track is released.
    let mut tracks: HashMap<InstanceId, Vec<Option<(Nanos, Rank)>>> = HashMap::default();
    for visit in visits {
        let enter_event = find_first_entry(visit).expect("`visit.entries` must not be empty");
        let leave_event = visit.iter_exits().max_by_key(get_sort_key);
        let first_reopen_event =
            visit.reopenings.iter().map(|reopening| reopening.visit_event.event).min_by_key(get_sort_key);
        let resource = visit.instance.resource;
        let cooldown = Cooldown::new(trace, resource, &reopened_resources);
        let max_track_count = if resource.is_guild() { header.thief_count } else { MAX_TRACK_COUNT };
        let capacity = trace.get_resource(resource).capacity.min(max_track_count);
        let visit_count = visit_counts.entry(resource).or_default();
        // The prefix has counted its visits, and their order is unknown.
        let is_counted = timeline.is_in_prefix(enter_event);
        *visit_count += usize::from(!is_counted);
        let sequence_number = (!timeline.is_sample && !is_counted).then_some(*visit_count);

        let release_event = match cooldown.duration {
            0 => leave_event,
            _ => leave_event
                .zip(first_reopen_event)
                .map(|(leave_event, reopen_event)| std::cmp::max_by_key(leave_event, reopen_event, get_sort_key)),
        };
        let mut release_key = release_event.as_ref().map(get_sort_key);
        let mut release_position = release_event.map_or(TimelinePosition::After, locate_event);
        let mut cooldown_end_time = None;
        // Without reopen events, the global clock determines the end of the cooldown.
        if let Some(leave_event) = leave_event
            && cooldown.duration > 0
            && !cooldown.needs_reopening
        {
            // An entry within the clock's tolerance is no violation, so it may reuse the track.
            release_key = Some((get_time(leave_event).saturating_add(cooldown.min_delay.max(1)) - 1, leave_event.rank));
            let time = get_time(leave_event).saturating_add(cooldown.duration);
            release_position = timeline.locate_time(time);
            cooldown_end_time = Some(time);
        }

        let tracks = tracks.entry(visit.instance).or_default();
        let is_track_available = |release_key: &Option<(Nanos, Rank)>| {
            release_key.is_some_and(|release_key| release_key < get_sort_key(&enter_event))
        };
        let track_index = tracks
            .iter()
            .position(is_track_available)
            .unwrap_or(tracks.len())
            .min(capacity as usize + EXTRA_TRACK_COUNT - 1);
        tracks.resize(tracks.len().max(track_index + 1), None);
        tracks[track_index] = release_key;

        let [enter_position, leave_position] =
            [Some(enter_event), leave_event].map(|event| event.map_or(TimelinePosition::After, locate_event));
        if enter_position != TimelinePosition::After && release_position != TimelinePosition::Before {
            layouts.push(VisitLayout {
                visit,
                sequence_number,
                track_index,
                enter_position,
                leave_position,
                release_position,
                cooldown_end_time,
            });
        }
    }
    layouts
}
