//! Finds the messages that carry each request, which `order = "causal"` needs.
//!
//! A correct program can receive a request, be preempted before it updates its clock, and meanwhile make a request with
//! an earlier timestamp. So a message is evidence only if its receiver had certainly handled it before its own request.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::line_parser::{Statement, StatementKind};
use super::lines::Line;
use super::protocol::{Event, EventKind, LogPosition, MessageLabel, ThreadId};

#[derive(Default)]
pub struct RequestMessages {
    /// The position of each request whose messages precede its line, by the line's event index.
    pub early_positions: HashMap<u64, LogPosition>,
    /// The requested resource's index, by the event index of a send.
    pub resources_by_send: HashMap<usize, usize>,
}

/// The event indexes between which a rank may have taken its request's timestamp.
struct Interval {
    start: usize,
    end: usize,
}

/// `statements` has each rank's statements, in order.
pub fn find_request_messages(events: &[Event], statements: &[Vec<(&Line, Statement)>]) -> RequestMessages {
    let mut messages = RequestMessages::default();
    if !statements.iter().flatten().any(|(_, statement)| matches!(statement.kind, StatementKind::Request { .. })) {
        return messages;
    }
    let mut indexes_by_rank = vec![Vec::new(); statements.len()];
    for (index, event) in events.iter().enumerate() {
        if matches!(event.kind, EventKind::Send { .. } | EventKind::Receive { .. }) {
            indexes_by_rank[event.thread.rank as usize].push(index);
        }
    }
    let mut intervals = HashMap::<(u32, usize), Vec<Interval>>::default();
    for ((rank, statements), indexes) in (0..).zip(statements).zip(&indexes_by_rank) {
        let statements: Vec<_> = statements.iter().filter(|(line, _)| line.thread.rank == rank).collect();
        let get_index = |line: &Line| line.position.event_index as usize;
        let mut previous_indexes = HashMap::<ThreadId, usize>::default();
        for (position, &&(line, ref statement)) in statements.iter().enumerate() {
            let previous_index = previous_indexes.insert(line.thread, get_index(line)).unwrap_or(0);
            let StatementKind::Request { resource_index } = statement.kind else { continue };
            let is_other_line = |&index: &usize| index != get_index(line);
            let previous_line = statements[..position].iter().map(|(other, _)| get_index(other)).rfind(is_other_line);
            let next_line = statements[position..].iter().map(|(other, _)| get_index(other)).find(is_other_line);
            let work_end = line.activity.work_end.event_index as usize;
            let [first, last] = [previous_line.unwrap_or(0).max(work_end), next_line.unwrap_or(usize::MAX)]
                .map(|bound| indexes.partition_point(|&index| index < bound));
            let sends = select_sends(events, &indexes[first..last.max(first)], line, statement.options.request_tag);

            let end = sends.first().map_or(get_index(line), |&index| index.min(get_index(line)));
            if end < get_index(line) {
                let position = LogPosition { event_index: end as u64, time: events[end].time };
                messages.early_positions.insert(line.position.event_index, position);
            }
            // Only a line that precedes its messages shows that the request is younger than the thread's last work.
            let is_announced = sends.first().is_some_and(|&index| index > get_index(line));
            let start = if is_announced { previous_index.max(work_end) } else { previous_index };
            intervals.entry((rank, resource_index)).or_default().push(Interval { start, end });
            messages.resources_by_send.extend(sends.into_iter().map(|index| (index, resource_index)));
        }
    }
    remove_racing_messages(events, &intervals, &mut messages.resources_by_send);
    messages
}

/// Returns the largest multicast among the events at `indexes`. One that follows `line` wins a tie, and then the closest.
fn select_sends(events: &[Event], indexes: &[usize], line: &Line, tag: Option<i32>) -> Vec<usize> {
    let get_address = |index: usize| match &events[index].kind {
        EventKind::Send { to, label, .. } => Some((*to, label)),
        _ => None,
    };
    let is_relevant = |&&index: &&usize| match tag {
        Some(tag) => get_address(index).is_some_and(|(_, label)| *label == MessageLabel::Tag { tag }),
        None => events[index].thread == line.thread,
    };
    let mut multicasts = vec![Vec::new()];
    for &index in indexes.iter().filter(is_relevant) {
        let (multicast, address) = (multicasts.last().expect("there is a multicast"), get_address(index));
        let is_continued = |&earlier_index: &usize| {
            get_address(earlier_index)
                .zip(address)
                .is_some_and(|(earlier, later)| earlier.0 != later.0 && earlier.1 == later.1)
        };
        if !multicast.iter().all(is_continued) {
            multicasts.push(Vec::new());
        }
        multicasts.last_mut().expect("there is a multicast").extend(address.map(|_| index));
    }
    let line_index = line.position.event_index as usize;
    let get_priority = |sends: &Vec<usize>| {
        (sends.len(), sends.first().map(|&index| (index > line_index, Reverse(index.abs_diff(line_index)))))
    };
    multicasts.into_iter().max_by_key(get_priority).unwrap_or_default()
}

/// Removes each message that its receiver may have handled only after it began a request of its own. A thread has
/// handled a message once it sends or receives again.
fn remove_racing_messages(
    events: &[Event],
    intervals: &HashMap<(u32, usize), Vec<Interval>>,
    resources_by_send: &mut HashMap<usize, usize>,
) {
    let get_id = |index: usize| match events[index].kind {
        EventKind::Send { id, .. } => Some(((events[index].thread.rank, id), index)),
        _ => None,
    };
    let send_indexes: HashMap<_, _> = resources_by_send.keys().copied().filter_map(get_id).collect();
    let mut next_indexes = HashMap::<ThreadId, usize>::default();
    for (index, event) in events.iter().enumerate().rev() {
        if !matches!(event.kind, EventKind::Send { .. } | EventKind::Receive { .. }) {
            continue;
        }
        let handled_index = next_indexes.insert(event.thread, index).unwrap_or(usize::MAX);
        if let EventKind::Receive { from, id, .. } = event.kind
            && let Some(send_index) = send_indexes.get(&(from, id))
            && let Some(&resource_index) = resources_by_send.get(send_index)
            && let Some(intervals) = intervals.get(&(event.thread.rank, resource_index))
            && let Some(next_request) = intervals.get(intervals.partition_point(|interval| interval.end < index))
            && next_request.start <= handled_index
        {
            resources_by_send.remove(send_index);
        }
    }
}
