//! ShiViz's format: a regular expression, a blank line, and then each event with its vector clock.

use std::io::{self, Write};

use super::Timeline;

/// The event text is on a separate line, so that its braces cannot be parsed as the vector clock.
const CLOCK_AND_EVENT_PATTERN: &str = r"(?<clock>{.*})\n(?<event>.*)";

pub fn write_timeline(timeline: &Timeline<'_>, output: &mut dyn Write) -> io::Result<()> {
    let thief_count = timeline.iter_ranks().count();
    let mut last_positions: Vec<Option<usize>> = vec![None; thief_count];
    let mut clocks: Vec<Vec<u32>> = Vec::with_capacity(timeline.events.len());
    let host_prefix = if timeline.audit.trace.header.constraints.guild.is_some() { "thief" } else { "rank" };
    writeln!(output, "(?<host>{host_prefix}\\d+) {CLOCK_AND_EVENT_PATTERN}\n")?;
    for (position, &(_, event)) in timeline.events.iter().enumerate() {
        let rank = event.rank.to_index();
        let mut clock = last_positions[rank]
            .replace(position)
            .map_or_else(|| vec![0; thief_count], |previous_position| clocks[previous_position].clone());
        if let Some(send_position) = timeline.find_send_position(event) {
            clock
                .iter_mut()
                .zip(&clocks[send_position])
                .for_each(|(own_component, sender_component)| *own_component = (*own_component).max(*sender_component));
        }
        // ShiViz requires a host's own component to start at 1 and to increment by exactly 1.
        clock[rank] += 1;
        write!(output, "{host_prefix}{rank} {{\"{host_prefix}{rank}\":{}", clock[rank])?;
        for (other_rank, component) in
            clock.iter().enumerate().filter(|&(other_rank, &component)| other_rank != rank && component > 0)
        {
            write!(output, ",\"{host_prefix}{other_rank}\":{component}")?;
        }
        writeln!(output, "}}\n{}", timeline.describe_event(event))?;
        clocks.push(clock);
    }
    Ok(())
}
