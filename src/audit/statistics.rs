//! Computes the summary statistics of a trace.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::{properties::ResourceHistory, visits::Visit};
use crate::guild::{Assign, EventId, Fact, Nanos, ResourceId};
use crate::memory::get_available_memory;
use crate::summary::{ResourceUsage, StatisticsCollector, Summary, UsageSummary};
use crate::trace::{Causality, CommonTime, RecordKind, Trace, TraceReadError};

/// Collects the message, fact and timing statistics. Visit statistics are added by [`build_summary`].
pub fn collect_event_statistics(trace: &Trace, causality: &Causality) -> StatisticsCollector {
    let header = &trace.header;
    let mut statistics = StatisticsCollector::new(header.thief_count, &trace.names).with_house_event_log(usize::MAX);
    // gildia's drivers start all clocks together. Only a program that states its requests needs their alignment.
    let common_time = LazyCell::new(|| CommonTime::from_trace(trace, causality));
    let has_common_clock = header.has_shared_clock || header.scenario.is_some();
    let has_requests = has_common_clock
        || trace
            .histories
            .iter()
            .flat_map(|history| &history.records)
            .any(|record| matches!(record.kind, RecordKind::Fact(Fact::Assigned { .. })));
    let get_start_time = |rank| causality.get_records(trace, rank).first().map(|first_record| first_record.time);
    let earliest_time = header.iter_ranks().filter_map(get_start_time).min();
    for rank in header.iter_ranks() {
        let records = causality.get_records(trace, rank);
        // Without a shared clock, each rank's times are relative to its own first event.
        let time_origin = if header.has_shared_clock { earliest_time } else { get_start_time(rank) }.unwrap_or(0);
        for (index, record) in (0..).zip(records) {
            let time = record.time.saturating_sub(time_origin);
            match record.kind {
                RecordKind::Send { to, kind } => {
                    statistics.record_send(rank, kind as usize, to.count_recipients(header.thief_count))
                }
                RecordKind::Receive { .. } => {
                    statistics.record_receive(rank);
                    statistics.update_elapsed(time);
                }
                RecordKind::Fact(fact) => {
                    statistics.record_fact(rank, time, fact);
                    if has_requests {
                        let time =
                            if has_common_clock { record.time } else { common_time.get_time(EventId { rank, index }) };
                        statistics.record_house_event(rank, time, fact);
                    }
                }
                RecordKind::Stop => statistics.record_stop(time),
                RecordKind::End => statistics.record_end(rank, time),
                _ => statistics.update_elapsed(time),
            }
        }
    }
    statistics
}

/// Builds the guild's summary, or returns `None` if the trace declares no guild.
pub fn build_summary(
    trace: &Trace,
    causality: &Causality,
    mut statistics: StatisticsCollector,
    visits: &[Visit],
) -> Option<Summary> {
    let sizes = trace.header.get_sizes()?;
    // Clock alignment is expensive, and is needed only for visits that both partners record.
    let common_time = LazyCell::new(|| CommonTime::from_trace(trace, causality));
    for visit in visits.iter().filter(|visit| visit.instance.resource.is_guild()) {
        let is_single_rank = visit.iter_events().all(|event| event.rank == visit.get_first_entry().rank);
        let get_time = |event: EventId| -> Nanos {
            if is_single_rank { trace.get_record(event).time } else { common_time.get_time(event) }
        };
        let start_time = visit.entries.iter().map(|entry| get_time(entry.event)).min();
        let end_time = visit.iter_exits().map(get_time).max();
        if visit.instance.resource == ResourceId::HOUSES {
            statistics.record_robbery(visit.visitors.iter().copied());
        }
        if let Some((start_time, end_time)) = start_time.zip(end_time) {
            statistics.record_visit_end(visit.instance.resource, end_time.saturating_sub(start_time));
        }
        if !visit.reopenings.is_empty() {
            statistics.record_reopen();
        }
    }
    let header = &trace.header;
    if header.scenario.as_ref().is_some_and(|scenario| scenario.charter.assign == Assign::Free) {
        record_house_waits(trace, visits, &mut statistics);
    }
    Some(Summary::new(statistics, sizes, header.get_quarantine_duration(), header.scenario.as_ref()))
}

/// Records the house wait times for `Assign::Free`, where a wait starts on one rank and ends on another. The timestamps
/// are comparable because gildia's drivers start all clocks together.
fn record_house_waits(trace: &Trace, visits: &[Visit], statistics: &mut StatisticsCollector) {
    let mut office_exit_times: Vec<Option<Nanos>> = vec![None; trace.histories.len()];
    for visit in visits {
        let entry = visit.get_first_entry();
        if visit.instance.resource == ResourceId::OFFICE {
            let exit_time = visit.exits.first().map(|exit| trace.get_record(exit.event).time);
            visit.visitors.iter().for_each(|rank| office_exit_times[rank.to_index()] = exit_time);
        } else if let Some(wait_start_time) = office_exit_times[entry.rank.to_index()] {
            statistics.record_house_wait(trace.get_record(entry).time.saturating_sub(wait_start_time));
        }
    }
}

/// Rejects a trace whose table of visit counts by resource and rank would exceed the available memory.
pub fn check_usage_size(trace: &Trace) -> Result<(), TraceReadError> {
    const BYTES_PER_CELL: u64 = 80;
    let (resource_count, rank_count) =
        (trace.header.constraints.resources.len() as u64, u64::from(trace.header.thief_count));
    if resource_count > 0 && resource_count * rank_count * BYTES_PER_CELL > get_available_memory() {
        return Err(TraceReadError(format!(
            "the statistics of {resource_count} resources for {rank_count} ranks would not fit in free memory: \
             declare one resource, and give its events an \"instance\""
        )));
    }
    Ok(())
}

/// Computes the message and resource statistics, which do not require a guild.
pub fn compute_usage(
    trace: &Trace,
    causality: &Causality,
    statistics: &StatisticsCollector,
    resources: &[ResourceHistory<'_>],
) -> UsageSummary {
    let usages = resources.iter().map(|resource| compute_resource_usage(trace, causality, resource));
    let entry_count =
        resources.iter().flat_map(|resource| &resource.visits).filter(|visit| is_first_of_line(trace, visit)).count();
    UsageSummary::new(statistics, trace.header.thief_count, usages.collect(), entry_count as u64)
}

/// One printed line can enter several resources, such as two forks, and counts as one entry.
pub fn is_first_of_line(trace: &Trace, visit: &Visit) -> bool {
    let entry = visit.get_first_entry();
    let is_same_line = |other: &EventId| {
        trace.get_record(*other).time == trace.get_record(entry).time
            && trace.get_text(entry).is_some_and(|text| trace.get_text(*other) == Some(text))
    };
    let earlier_events = (0..entry.index).rev().map(|index| EventId { index, ..entry });
    !earlier_events
        .take_while(is_same_line)
        .any(|other| matches!(trace.get_record(other).kind, RecordKind::Enter { .. }))
}

fn compute_resource_usage(trace: &Trace, causality: &Causality, resource: &ResourceHistory<'_>) -> ResourceUsage {
    let mut usage = ResourceUsage::new(trace.get_resource(resource.id), trace.header.thief_count);
    usage.instances = resource.visits.iter().map(|visit| visit.instance.index).collect::<HashSet<_>>().len() as u32;
    (usage.bounded_peak, usage.peak) = (resource.peak, (!resource.is_exclusion_broken).then_some(resource.peak));
    for visit in &resource.visits {
        let entry = visit.get_first_entry();
        // An open visit extends to the last event of its rank.
        let end_event = visit.exits.first().map(|exit| exit.event).or(causality.get_last_event(entry.rank));
        let visit_duration = end_event
            .map_or(0, |end_event| trace.get_record(end_event).time.saturating_sub(trace.get_record(entry).time));
        usage.add_visit(visit.visitors[0], visit.unit_count, visit_duration);
    }
    for request in &resource.requests {
        let entry = request.visit_index.map(|index| resource.run.visits[index].get_first_entry());
        if let Some(wait) = entry.and_then(|entry| request.compute_wait(trace, entry)) {
            usage.waits.add_wait(wait);
        }
    }
    usage
}
