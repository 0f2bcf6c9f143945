//! Assembles each thread's output into lines.

use foldhash::HashMap;

use super::protocol::{Activity, Event, EventKind, FIRST_FILE_STREAM, LogPosition, ThreadId};
use crate::guild::escape_control_characters;

const MAX_LINE_BYTES: usize = 1000;
const MAX_QUOTED_CHARACTERS: usize = 200;

pub struct Line {
    pub thread: ThreadId,
    /// The position of its first visible character.
    pub position: LogPosition,
    /// The thread's activity at that position.
    pub activity: Activity,
    /// Without colour codes and trailing spaces.
    pub text: String,
    pub has_newline: bool,
    pub stream: u8,
}

impl Line {
    pub fn is_from_file(&self) -> bool {
        self.stream >= FIRST_FILE_STREAM
    }
}

/// Returns the lines that are not blank, in the order of their positions.
pub fn assemble_lines(events: &[Event]) -> Vec<Line> {
    let mut lines = Vec::new();
    // The index and the bytes so far of each stream's unfinished line.
    let mut open_lines = HashMap::<(ThreadId, u8), (usize, Vec<u8>)>::default();
    for (event_index, event) in (0..).zip(events) {
        let EventKind::Output { stream, bytes, activity, .. } = &event.kind else { continue };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let key = (event.thread, *stream);
            let (index, text) = open_lines.entry(key).or_insert_with(|| (usize::MAX, Vec::new()));
            text.extend(piece.iter().take(MAX_LINE_BYTES - text.len()));
            if *index == usize::MAX
                && anstream::adapter::strip_bytes(text).flatten().any(|byte| !byte.is_ascii_whitespace())
            {
                *index = lines.len();
                let position = LogPosition { event_index, time: event.time };
                lines.push(Line {
                    thread: event.thread,
                    position,
                    activity: *activity,
                    text: String::new(),
                    has_newline: false,
                    stream: *stream,
                });
            }
            if piece.ends_with(b"\n") {
                if let Some(line) = lines.get_mut(*index) {
                    (line.text, line.has_newline) = (decode_text(text), true);
                }
                *index = usize::MAX;
                text.clear();
            }
        }
    }
    for (index, text) in open_lines.into_values().filter(|&(index, _)| index != usize::MAX) {
        lines[index].text = decode_text(&text);
    }
    lines
}

fn decode_text(bytes: &[u8]) -> String {
    anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string().trim_end().into()
}

/// Shortens and escapes a line for a report.
pub fn quote_line(text: &str) -> String {
    escape_control_characters(&text.trim().chars().take(MAX_QUOTED_CHARACTERS).collect::<String>())
}

/// Returns the last `count` lines of `output` that have a letter or a digit, quoted for a report.
pub fn list_last_lines(output: &[u8], count: usize) -> Vec<String> {
    let text = decode_text(output);
    let mut lines: Vec<_> =
        text.lines().rev().filter(|line| line.chars().any(char::is_alphanumeric)).take(count).map(quote_line).collect();
    lines.reverse();
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_and_stream_has_its_own_lines() {
        let chunks = [(0, 0, "\x1b[31m\none "), (1, 0, "other thread\n"), (0, 1, "error\n\n"), (0, 0, "line\r\nopen")];
        let events = chunks.map(|(ordinal, stream, text): (u32, u8, &str)| Event {
            time: 0,
            thread: ThreadId { rank: 0, ordinal },
            stack: None,
            kind: EventKind::Output { stream, bytes: text.into(), activity: Activity::default(), first_work_end: None },
        });
        let lines = assemble_lines(&events);
        let actual: Vec<_> =
            lines.iter().map(|line| (line.position.event_index, &*line.text, line.has_newline)).collect();
        assert_eq!(actual, [(0, "one line", true), (1, "other thread", true), (2, "error", true), (3, "open", false)]);
    }
}
