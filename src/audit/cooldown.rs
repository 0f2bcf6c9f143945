//! The released-before order, which strengthens happens-before for a resource with a cooldown.

use foldhash::HashSet;

use super::visits::{Visit, VisitEvent};
use crate::guild::{EventId, Nanos, ResourceId};
use crate::trace::Trace;

/// The reason why a visit's cooldown has not elapsed at a later entry.
pub enum CooldownViolation {
    /// On the shared clock, `entry` is only `elapsed_time` after the visit's end.
    Premature { entry: EventId, elapsed_time: Nanos },
    /// No reopening that is at least one cooldown after `exit` happens before `entry`.
    NotReopened { exit: EventId, entry: EventId },
}

/// The constraints between an exit and the next entry that reuses its capacity.
#[derive(Clone, Copy)]
pub struct Cooldown<'a> {
    trace: &'a Trace,
    /// The configured cooldown, without the tolerance subtracted.
    pub duration: Nanos,
    /// Whether a reopening must happen before the entry.
    pub needs_reopening: bool,
    /// The minimum time from exit to entry on the shared clock, or 0 without a shared clock.
    pub min_delay: Nanos,
}

impl<'a> Cooldown<'a> {
    /// Creates the cooldown of `resource`. With a shared clock, only `reopened_resources` need a reopening.
    pub fn new(trace: &'a Trace, resource: ResourceId, reopened_resources: &HashSet<ResourceId>) -> Self {
        let (header, duration) = (&trace.header, trace.get_resource(resource).cooldown);
        let min_delay = if header.has_shared_clock { duration.saturating_sub(header.tolerance) } else { 0 };
        let needs_reopening = duration > 0 && (!header.has_shared_clock || reopened_resources.contains(&resource));
        Self { trace, duration, needs_reopening, min_delay }
    }

    /// Creates a zero cooldown, for which the order equals happens-before.
    pub(super) fn zero(trace: &'a Trace) -> Self {
        Self { trace, duration: 0, needs_reopening: false, min_delay: 0 }
    }

    /// Returns the sequence number that an entry must exceed to follow the release of `visit`, or `None` if `visit` is
    /// never released.
    pub(super) fn get_release_number(&self, visit: &Visit) -> Option<u32> {
        if self.needs_reopening {
            return visit.reopenings.first().map(|reopening| reopening.visit_event.sequence_number());
        }
        visit.exits.last().map(VisitEvent::sequence_number)
    }

    /// A fast sufficient condition for: every visit released before `visit` is also released before `other_visit`.
    pub(super) fn has_predecessor_subset(&self, visit: &Visit, other_visit: &Visit) -> bool {
        let ([entry], [other_entry]) = (&visit.entries[..], &other_visit.entries[..]) else { return false };
        let [time, other_time] = [entry, other_entry].map(|visit_event| self.trace.get_record(visit_event.event).time);
        entry.event.rank == other_entry.event.rank && entry.event.index <= other_entry.event.index && time <= other_time
    }

    /// Whether `visit` and its cooldown both end before `later_visit`, which is a visit to the same instance.
    pub(super) fn is_released_before(&self, visit: &Visit, later_visit: &Visit) -> bool {
        visit.precedes(later_visit) && self.find_violation(visit, later_visit).is_none()
    }

    /// Finds the first entry of `later_visit` at which the cooldown of `visit` has not elapsed.
    #[inline]
    pub(super) fn find_violation(&self, visit: &Visit, later_visit: &Visit) -> Option<CooldownViolation> {
        for entry in &later_visit.entries {
            if self.min_delay > 0 {
                let end_time = visit.iter_events().map(|event| self.trace.get_record(event).time).max().unwrap_or(0);
                let elapsed_time = self.trace.get_record(entry.event).time.saturating_sub(end_time);
                if elapsed_time < self.min_delay {
                    return Some(CooldownViolation::Premature { entry: entry.event, elapsed_time });
                }
            }
            let is_reopened = |exit_index: usize| {
                let mut reopenings = visit.reopenings.iter();
                reopenings.any(|reopening| {
                    reopening.has_cooldown_elapsed[exit_index] && reopening.visit_event.precedes(entry)
                })
            };
            if self.needs_reopening
                && let Some(exit_index) = (0..visit.exits.len()).find(|&exit_index| !is_reopened(exit_index))
            {
                return Some(CooldownViolation::NotReopened {
                    exit: visit.exits[exit_index].event,
                    entry: entry.event,
                });
            }
        }
        None
    }
}

/// Returns a suffix for a violation's description that states whether the timestamps of `visits` overlap. The suffix is
/// empty without a shared clock.
pub fn describe_time_overlap(trace: &Trace, visits: &[&Visit]) -> String {
    if !trace.header.has_shared_clock || visits.len() < 2 {
        return String::new();
    }
    let get_time = |visit_event: &VisitEvent| trace.get_record(visit_event.event).time;
    let last_entry_time = visits.iter().filter_map(|visit| visit.entries.iter().map(get_time).min()).max();
    let first_exit_time = visits.iter().filter_map(|visit| visit.exits.iter().map(get_time).max()).min();
    match last_entry_time.zip(first_exit_time) {
        Some((last_entry_time, first_exit_time)) if first_exit_time <= last_entry_time => {
            ". They did not overlap in time: this run was lucky".into()
        }
        _ => ". They also overlapped in time".into(),
    }
}
