//! Reading a trace's files into memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::{
    Doubt, EVENT_LIMIT, Header, History, Instance, Location, Record, RecordKind, SkippedEvent, Trace, TraceReadError,
    directory::list_jsonl_files,
    extras::Extras,
    line::{self, LINE_LIMIT_BYTES, Line, ParsedEvent},
    spelling::{MisspelledKey, suggest_event_name},
};
use crate::guild::{Constraints, Details, Rank, Violation, escape_control_characters};
use crate::memory::get_available_memory;

const BLOCK_BYTES: u64 = 4 << 20;
/// While one batch of lines is stored, the next is parsed. A batch's results fit in the processor's cache.
const BATCH_LINE_COUNT: usize = 2048;
const MIN_LINES_PER_TASK: usize = 128;
/// The limits on the count and total length of distinct message kinds, state names and classes.
const NAME_LIMIT: usize = 10_000_000;
const NAME_LIMIT_BYTES: usize = 1 << 28;
/// An unknown `ev` is truncated to this length, and at most `MAX_SKIPPED_NAME_COUNT` names are counted separately.
const MAX_EVENT_NAME_LENGTH: usize = 40;
const MAX_SKIPPED_NAME_COUNT: usize = 1000;
/// The peak memory per event during reading and auditing, including spare vector capacity.
const BYTES_PER_EVENT: u64 = 110;

impl Trace {
    /// Reads `path`, which is a directory of `*.jsonl` files or a single such file.
    pub fn read(path: &Path) -> Result<Self, TraceReadError> {
        Self::read_with_constraints(path, None)
    }

    /// Reads the trace at `path`. If given, `constraints` override the header's constraints.
    pub(crate) fn read_with_constraints(
        path: &Path,
        constraints: Option<&Constraints>,
    ) -> Result<Self, TraceReadError> {
        let files = if path.is_dir() {
            let files = list_jsonl_files(path).map_err(|error| create_read_error(path, &error))?;
            // Opening a named pipe would block indefinitely.
            if let Some(irregular_file) = files.iter().find(|file| !file.is_file()) {
                return Err(TraceReadError(format!(
                    "{} is not a regular file: move it out of the trace",
                    irregular_file.display()
                )));
            }
            files
        } else {
            vec![path.into()]
        };
        let mut reader = Reader::new(constraints);
        for path in &files {
            let file = File::open(path).map_err(|error| create_read_error(path, &error))?;
            let mut cursor = reader.add_file(path.clone());
            reader.read_lines(BufReader::new(file), &mut cursor)?;
            reader.truncations.extend(cursor.find_truncation());
        }
        reader.into_trace().ok_or_else(|| match files.first() {
            Some(file) => Location { file: file.clone(), line_number: 1 }
                .create_error("no file of this trace has a complete header"),
            None => TraceReadError(format!(
                "{} contains no *.jsonl file: specify the directory of a recorded trace",
                path.display()
            )),
        })
    }

    /// Parses the in-memory trace `text`. `name` is the file name in error messages.
    pub(crate) fn from_text(name: &str, text: &[u8]) -> Result<Self, TraceReadError> {
        let mut reader = Reader::new(None);
        let mut cursor = reader.add_file(name.into());
        reader.read_lines(text, &mut cursor)?;
        reader.into_trace().ok_or_else(|| cursor.location.create_error("the trace has no header"))
    }
}

pub(super) fn create_read_error(path: &Path, error: &io::Error) -> TraceReadError {
    TraceReadError(format!("cannot read {}: {error}", path.display()))
}

#[derive(Clone, Default)]
pub(super) struct Reader {
    /// The first header as parsed, and its location.
    first_header: Option<(Header, Location)>,
    /// Overrides the constraints of `first_header`.
    constraints_override: Option<Constraints>,
    /// The effective header: `first_header` with `constraints_override` applied.
    pub header: Option<Header>,
    instances: IndexSet<Instance, foldhash::fast::RandomState>,
    doubts: IndexSet<Doubt>,
    /// The misspelled keys that are already reported in `doubts`.
    misspelled_keys: IndexSet<MisspelledKey>,
    pub files: Vec<PathBuf>,
    pub histories: Vec<History>,
    names: IndexSet<String, foldhash::fast::RandomState>,
    name_bytes: usize,
    truncations: Vec<Location>,
    skipped_events: IndexMap<String, SkippedEvent>,
    violations: Vec<Violation>,
    remaining_event_count: u64,
}

/// The read position and parser state of one file.
#[derive(Clone)]
pub(super) struct Cursor {
    /// The index into `Reader::files`.
    file_index: usize,
    pub location: Location,
    pub has_header: bool,
    /// The location of a truncated line, which is valid only at the end of a file or before a concatenated header.
    truncated_line: Option<Location>,
}

impl Cursor {
    /// Returns the location of the truncated line or missing header, assuming that the file ends at the cursor.
    pub fn find_truncation(&self) -> Option<Location> {
        let missing_header_location = (!self.has_header).then(|| Location { line_number: 1, ..self.location.clone() });
        self.truncated_line.clone().or(missing_header_location)
    }

    /// Clones the cursor for reading from an arbitrary offset after the header.
    pub fn clone_for_seek(&self) -> Self {
        Self { truncated_line: None, ..self.clone() }
    }
}

impl Reader {
    pub fn new(constraints: Option<&Constraints>) -> Self {
        let mut reader = Self { constraints_override: constraints.cloned(), ..Self::default() };
        reader.reset_event_limit();
        reader
    }

    /// Sets `remaining_event_count` to the number of events that fit in available memory, at most `EVENT_LIMIT`.
    pub fn reset_event_limit(&mut self) {
        self.remaining_event_count = EVENT_LIMIT.min(get_available_memory() / BYTES_PER_EVENT);
    }

    /// Creates a reader with the same files and header, and empty histories.
    pub fn clone_without_events(&self) -> Self {
        Self {
            first_header: self.first_header.clone(),
            header: self.header.clone(),
            files: self.files.clone(),
            histories: vec![History::default(); self.histories.len()],
            remaining_event_count: EVENT_LIMIT,
            ..Self::default()
        }
    }

    pub fn add_file(&mut self, path: PathBuf) -> Cursor {
        self.files.push(path.clone());
        Cursor {
            file_index: self.files.len() - 1,
            location: Location { file: path, line_number: 0 },
            has_header: false,
            truncated_line: None,
        }
    }

    /// Whether `text` is an incomplete line.
    pub fn is_truncated(&self, text: &[u8]) -> bool {
        matches!(line::parse_line(text, self.header.as_ref()), Ok(Line::Truncated))
    }

    /// Returns `None` if no header was read.
    pub fn into_trace(self) -> Option<Trace> {
        let header = self.header?;
        Some(Trace {
            resources: header.constraints.list_all_resources(),
            time_origin: header.time_origin.map(i128::from),
            header,
            files: self.files,
            histories: self.histories,
            names: self.names.into_iter().collect(),
            truncations: self.truncations,
            skipped_events: self.skipped_events.into_values().collect(),
            violations: self.violations,
            doubts: self.doubts.into_iter().collect(),
            instances: self.instances.into_iter().collect(),
        })
    }

    pub fn read_lines(&mut self, mut file: impl BufRead, cursor: &mut Cursor) -> Result<(), TraceReadError> {
        let mut block = Vec::new();
        loop {
            // Until the header is known, lines are read one at a time.
            let byte_count = if cursor.has_header { BLOCK_BYTES } else { 0 };
            let convert_error = |error| create_read_error(&cursor.location.file, &error);
            block.clear();
            (&mut file)
                .take(byte_count)
                .read_to_end(&mut block)
                .and_then(|_| (&mut file).take(LINE_LIMIT_BYTES as u64 + 1).read_until(b'\n', &mut block))
                .map_err(convert_error)?;
            if block.is_empty() {
                return Ok(());
            }
            skip_nul_padding(&mut file, &mut block).map_err(convert_error)?;
            // Entering the thread pool once per block saves a thread switch per batch.
            rayon::scope(|_| self.read_block(&block, cursor))?;
        }
    }

    fn read_block<'a>(&mut self, block: &'a [u8], cursor: &mut Cursor) -> Result<(), TraceReadError> {
        let block = block.strip_suffix(b"\n").unwrap_or(block);
        let mut raw_lines = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', block).chain([block.len()]) {
            raw_lines.push(&block[start..end]);
            start = end + 1;
        }
        let header = self.header.clone().filter(|_| cursor.has_header);
        let parse_batch = |batch: &[&'a [u8]]| -> Vec<_> {
            let texts = batch.par_iter().with_min_len(MIN_LINES_PER_TASK);
            texts.map(|text| line::parse_line(text, header.as_ref())).collect()
        };
        let mut batches = raw_lines.chunks(BATCH_LINE_COUNT);
        let mut lines = batches.next().map(parse_batch).unwrap_or_default();
        for batch in batches {
            let (result, next_lines) = rayon::join(|| self.handle_lines(lines, cursor), || parse_batch(batch));
            result?;
            lines = next_lines;
        }
        self.handle_lines(lines, cursor)
    }

    fn handle_lines(
        &mut self,
        lines: Vec<Result<Line<'_>, String>>,
        cursor: &mut Cursor,
    ) -> Result<(), TraceReadError> {
        for line in lines {
            cursor.location.line_number = cursor.location.line_number.checked_add(1).ok_or_else(|| {
                cursor.location.create_error(format!("the file exceeds the limit of {} lines", u32::MAX))
            })?;
            match line {
                Ok(line) => self.handle_line(line, cursor)?,
                Err(error_message) => {
                    return Err(cursor
                        .truncated_line
                        .as_ref()
                        .map_or_else(|| cursor.location.create_error(error_message), create_truncation_error));
                }
            }
        }
        Ok(())
    }

    fn handle_line(&mut self, line: Line<'_>, cursor: &mut Cursor) -> Result<(), TraceReadError> {
        let location = &cursor.location;
        match (line, &cursor.truncated_line) {
            (Line::Ignored, _) => {}
            (Line::Header(header), _) => {
                self.handle_header(*header, location)?;
                self.truncations.extend(cursor.truncated_line.take());
                cursor.has_header = true;
            }
            (Line::Dropped(rank), _) => self.histories[rank.to_index()].mark_last_receive_dropped(),
            (Line::Concatenated(parts), _) => parts.into_iter().try_for_each(|part| self.handle_line(part, cursor))?,
            (Line::Truncated, _) => drop(cursor.truncated_line.get_or_insert_with(|| location.clone())),
            (_, Some(truncated_line)) => return Err(create_truncation_error(truncated_line)),
            (Line::Event(event), None)
                if event.kind.is_optional() && self.histories[event.rank.to_index()].is_closed() =>
            {
                self.record_skipped_event(event.kind.get_event_name(), location);
            }
            (Line::Event(event), None) => {
                if let Some(extras) = &event.extras {
                    self.add_misspelled_keys(&extras.misspelled_keys, location);
                }
                self.add_event(event, cursor.file_index, location.line_number)
                    .map_err(|error_message| location.create_error(error_message))?
            }
            (Line::Skipped(event_name), None) => self.record_skipped_event(&event_name, location),
            (Line::Doubt(doubt), None) => drop(self.doubts.insert(doubt)),
            (Line::Verdict(violation), None) => {
                if self.violations.iter().all(|existing_violation| existing_violation.rule != violation.rule) {
                    self.violations.push(*violation);
                }
            }
        }
        Ok(())
    }

    fn record_skipped_event(&mut self, event_name: &str, location: &Location) {
        let event_name = &event_name
            [..event_name.char_indices().nth(MAX_EVENT_NAME_LENGTH).map_or(event_name.len(), |(end, _)| end)];
        if let Some(skipped_event) = self.skipped_events.get_mut(event_name) {
            skipped_event.line_count += 1;
            return;
        }
        let suggested_name = suggest_event_name(event_name, self.header.as_ref().map_or(1, |header| header.version));
        // Beyond `MAX_SKIPPED_NAME_COUNT`, new event names are grouped by `suggested_name`.
        let key = if self.skipped_events.len() < MAX_SKIPPED_NAME_COUNT {
            event_name
        } else {
            suggested_name.unwrap_or_default()
        };
        let create_skipped_event = || SkippedEvent {
            event_name: escape_control_characters(event_name),
            line_count: 0,
            first_location: location.clone(),
            suggested_name,
        };
        self.skipped_events.entry(key.into()).or_insert_with(create_skipped_event).line_count += 1;
    }

    fn add_misspelled_keys(&mut self, keys: &[MisspelledKey], location: &Location) {
        let Some(header) = &self.header else { return };
        for key in keys {
            if self.misspelled_keys.insert(key.clone()) {
                self.doubts.insert(key.to_doubt(&header.constraints, location));
            }
        }
    }

    /// A file may repeat the header, as it does when ranks' files are concatenated.
    fn handle_header(&mut self, header: Header, location: &Location) -> Result<(), TraceReadError> {
        match &self.first_header {
            Some((first_header, _)) if *first_header == header => {}
            Some((_, first_location)) => {
                return Err(location.create_error(format!(
                    "this header differs from the header at {first_location}: keep one run per directory"
                )));
            }
            None => {
                self.histories = vec![History::default(); header.thief_count as usize];
                self.first_header = Some((header.clone(), location.clone()));
                let header = match &self.constraints_override {
                    Some(constraints) => header.with_constraints(constraints),
                    None => header,
                };
                let misspelled_keys = header.misspelled_keys.clone();
                self.header = Some(header);
                self.add_misspelled_keys(&misspelled_keys, location);
            }
        }
        Ok(())
    }

    fn add_event(&mut self, event: ParsedEvent<'_>, file_index: usize, line_number: u32) -> Result<(), String> {
        let ParsedEvent { rank, time, clock, mut kind, name, send_id, details, extras } = event;
        let event_weight = 1 + extras.as_ref().map_or(0, |extras| extras.count_text_bytes().div_ceil(BYTES_PER_EVENT));
        self.remaining_event_count = self.remaining_event_count.checked_sub(event_weight).ok_or_else(|| {
            format!(
                "the trace is too long: the limit is {EVENT_LIMIT} events, or the available memory at \
                 {BYTES_PER_EVENT} bytes per event"
            )
        })?;
        if let RecordKind::Send { kind: index, .. } | RecordKind::State { name: index } = &mut kind {
            *index = self.intern_name(&name)?;
        }
        if let Some(extras) = extras {
            self.add_extras(*extras, &mut kind, rank)?;
        }
        let history = &mut self.histories[rank.to_index()];
        if history.file_index != file_index && !history.records.is_empty() {
            return Err(format!(
                "{rank} also has events in {}: keep each rank in one file",
                self.files[history.file_index].display()
            ));
        }
        if let Some(last_record) = history.records.last()
            && history.is_closed()
        {
            return Err(format!("{rank} has an event after its \"{}\"", last_record.kind.get_event_name()));
        }
        let index = history.records.len() as u32;
        if let RecordKind::Send { .. } = kind {
            if let Some((last_send_id, _)) = history.sends.last().filter(|(last_send_id, _)| *last_send_id >= send_id) {
                return Err(format!(
                    "send ids must be strictly increasing, but {rank} has id {send_id} after {last_send_id}"
                ));
            }
            history.sends.push((send_id, index));
            if details != Details::NONE {
                history.details.push((index, details));
            }
        }
        history.file_index = file_index;
        history.records.push(Record { time, clock, line_number, kind });
        Ok(())
    }

    /// Stores `extras` for the next event of `rank`, and sets the class and instance indexes in `kind`.
    fn add_extras(&mut self, extras: Extras, kind: &mut RecordKind, rank: Rank) -> Result<(), String> {
        if let RecordKind::Enter { class, .. } = kind {
            *class = self.intern_name(&extras.class)?;
        }
        if let RecordKind::Decide { instance, value, .. } = kind {
            (*instance, *value) = (self.intern_name(&extras.decision.0)?, self.intern_name(&extras.decision.1)?);
        }
        if let RecordKind::Enter { instance, .. } | RecordKind::Leave { instance } | RecordKind::Reopen { instance } =
            kind
            && let Some(named_instance) = extras.instance
        {
            *instance = self.instances.insert_full(named_instance).0 as u32;
        }
        let history = &mut self.histories[rank.to_index()];
        let index = history.records.len() as u32;
        if let Some(text) = extras.text {
            let texts = if let RecordKind::Send { .. } = kind { &mut history.payloads } else { &mut history.texts };
            texts.push((index, text));
        }
        history.threads.extend((extras.thread > 0).then_some((index, extras.thread)));
        history.subjects.extend(extras.subject.map(|subject| (index, subject)));
        history.request_sends.extend(extras.requested_resource.map(|resource| (index, resource)));
        if extras.delay > 0 {
            history.delays.push((index, extras.delay));
        }
        Ok(())
    }

    fn intern_name(&mut self, name: &str) -> Result<u32, String> {
        if let Some(index) = self.names.get_index_of(name) {
            return Ok(index as u32);
        }
        self.name_bytes += name.len();
        if self.names.len() == NAME_LIMIT || self.name_bytes > NAME_LIMIT_BYTES {
            return Err(format!(
                "kinds, state names and classes exceed the limit of {NAME_LIMIT} names or {NAME_LIMIT_BYTES} bytes"
            ));
        }
        Ok(self.names.insert_full(name.into()).0 as u32)
    }
}

fn create_truncation_error(truncated_line: &Location) -> TraceReadError {
    truncated_line.create_error("malformed JSON: unexpected end of line inside an object")
}

/// Collapses trailing NULs in `block` to one, and appends the remainder of the line from `file`. NUL padding after a
/// crash may exceed `LINE_LIMIT_BYTES`.
fn skip_nul_padding(file: &mut impl BufRead, block: &mut Vec<u8>) -> io::Result<()> {
    const MAX_NUL_BYTES: u64 = 1 << 30;
    const CHUNK_BYTES: u64 = LINE_LIMIT_BYTES as u64 / 2;
    for _ in 0..MAX_NUL_BYTES / CHUNK_BYTES {
        if !block.ends_with(b"\0") {
            return Ok(());
        }
        let first_nul_offset = block.iter().rposition(|&byte| byte != 0).map_or(0, |last_offset| last_offset + 1);
        block.truncate(first_nul_offset + 1);
        if file.take(CHUNK_BYTES).read_until(b'\n', block)? == 0 {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("NUL padding exceeds the limit of {MAX_NUL_BYTES} bytes")))
}
