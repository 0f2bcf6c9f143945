//! Converts a run's messages and lines to a trace of format version 3.

use super::line_parser::{LineParser, Statement, StatementKind};
use super::line_sources::LineSources;
use super::lines::{Line, quote_line};
use super::payload::format_payload;
use super::protocol::{Activity, Ending, Event, EventKind, LogPosition, ThreadId, ThreadStatus, mix_hash};
use super::recording::Recording;
use super::request_messages::{RequestMessages, find_request_messages};
use super::statements::{PlacedStatement, Reading, place_statements};
use crate::guild::{Audience, Details, Fact, House, Rank};
use crate::rules_file::{GuildFact, LineAction, Rules};
use crate::trace::{EventFields, Header, TraceText};

/// The maximum number of lines per rank that are kept although they match no rule.
const MAX_UNMATCHED_LINES: usize = 20_000;

/// A run's messages and lines, parsed by the rules.
pub struct Transcript<'a> {
    recording: &'a Recording,
    pub rules: &'a Rules,
    /// The statements about each rank, in the order of their lines.
    pub statements: Vec<Vec<(&'a Line, Statement)>>,
    unmatched_lines: Vec<Vec<&'a Line>>,
    pub request_messages: RequestMessages,
    /// Whether each resource has neither a leave rule nor a leave line.
    pub is_held_to_end: Vec<bool>,
    /// 1 if the program numbers its houses from 1.
    house_number_base: u32,
    /// The number of matched lines, indexed by line rule.
    pub match_counts: Vec<u64>,
    /// The reasons why the statements are unreliable.
    pub doubts: Vec<String>,
}

/// A trace, without its doubts and verdict.
pub struct Rendering {
    pub text: TraceText,
    /// For each rank's records, the index of the log event from which it comes.
    pub event_indexes: Vec<Vec<Option<usize>>>,
    /// The number of statements that were moved before a message.
    pub moved_line_count: u64,
}

enum Item<'a> {
    /// With the rank that it is about, if another rank prints it.
    Statement(PlacedStatement<'a>, Option<u32>),
    Message(&'a Event),
}

impl Item<'_> {
    /// Orders the items at one position. A moved statement precedes the line or the message there. If a coordinator's
    /// line says that one rank leaves and another enters, the leave comes first.
    fn get_precedence(&self) -> u8 {
        match self {
            Self::Statement(statement, _) if !statement.is_at_line() => 0,
            Self::Statement(PlacedStatement { kind: Some(StatementKind::Enter { .. }), .. }, Some(_)) => 2,
            _ => 1,
        }
    }
}

impl<'a> Transcript<'a> {
    pub fn new(recording: &'a Recording, lines: &'a [Line], rules: &'a Rules) -> Self {
        let rank_count = recording.get_rank_count() as usize;
        let mut transcript = Self {
            recording,
            rules,
            statements: vec![Vec::new(); rank_count],
            unmatched_lines: vec![Vec::new(); rank_count],
            house_number_base: 0,
            request_messages: RequestMessages::default(),
            is_held_to_end: Vec::new(),
            match_counts: Vec::new(),
            doubts: Vec::new(),
        };
        let (mut parser, sources) = (LineParser::new(rules, rank_count as u32), LineSources::new(rules, lines));
        for line in lines {
            transcript.add_line(line, &mut parser, &sources);
        }
        transcript.match_counts = parser.match_counts;
        transcript.validate_partners_and_houses();
        transcript.check_log_buffering();
        transcript.request_messages = find_request_messages(&recording.events, &transcript.statements);
        let has_leave = |index: usize| {
            let is_leave = |kind: &StatementKind| kind.is_release() && kind.get_resource_index() == Some(index);
            rules.has_action(LineAction::Leave(index))
                || transcript.statements.iter().flatten().any(|(_, statement)| is_leave(&statement.kind))
        };
        transcript.is_held_to_end = (0..rules.constraints.resources.len()).map(|index| !has_leave(index)).collect();
        transcript
    }

    fn add_line(&mut self, line: &'a Line, parser: &mut LineParser<'_>, sources: &LineSources) {
        let rank = line.thread.rank as usize;
        let statements = match line.has_newline || self.recording.ending == Ending::Completed {
            true => parser.parse_line(&line.text, line.thread.rank, |rule_index| sources.is_applied(rule_index, line)),
            false => Ok(Vec::new()),
        };
        let statements = statements.unwrap_or_else(|message| {
            // Without constraints, parse errors are irrelevant.
            if self.doubts.is_empty() && self.rules.constraints != Default::default() {
                self.doubts.push(format!(
                    "the line \"{}\" cannot be understood: {}",
                    quote_line(&line.text),
                    quote_line(&message)
                ));
            }
            Vec::new()
        });
        if statements.is_empty() && !line.is_from_file() && self.unmatched_lines[rank].len() < MAX_UNMATCHED_LINES {
            self.unmatched_lines[rank].push(line);
        }
        for statement in statements {
            self.statements[statement.subject as usize].push((line, statement));
        }
    }

    /// Two lines in one write come from a buffer, so the time of the first is unknown.
    fn check_log_buffering(&mut self) {
        let mut line_pairs =
            self.statements.iter().flat_map(|statements| statements.windows(2)).map(|pair| (pair[0].0, pair[1].0));
        let is_buffered = |(line, next_line): &(&Line, &Line)| {
            line.is_from_file() && line.position == next_line.position && !std::ptr::eq(*line, *next_line)
        };
        if let Some((line, _)) = line_pairs.find(is_buffered) {
            let text = quote_line(&line.text);
            self.doubts.push(format!("the line \"{text}\" reaches its file together with later ones: flush each line"));
        }
    }

    /// Whether the thread that caused the event at `event_index` later prints a line that matches no rule.
    pub fn has_later_unmatched_line(&self, event_index: usize) -> bool {
        let thread = self.recording.events[event_index].thread;
        let lines = &self.unmatched_lines[thread.rank as usize];
        lines.len() == MAX_UNMATCHED_LINES
            || lines.iter().any(|line| line.thread == thread && line.position.event_index as usize > event_index)
    }

    /// Returns the end of the first work that the thread of `line` does between `start` and that line.
    pub fn find_first_work_end(&self, start: LogPosition, line: &Line) -> Option<LogPosition> {
        let events = self.recording.events.get(start.event_index as usize..=line.position.event_index as usize)?;
        events.iter().filter(|event| event.thread == line.thread).find_map(|event| match event.kind {
            EventKind::Output { first_work_end, .. } => first_work_end.filter(|&position| position > start),
            _ => None,
        })
    }

    /// Checks that each partner is a rank, and that the houses are in 0..D or in 1..=D.
    fn validate_partners_and_houses(&mut self) {
        let (mut partners, mut houses) = (Vec::new(), Vec::new());
        for (_, statement) in self.statements.iter().flatten() {
            match statement.kind {
                StatementKind::Fact(GuildFact::Paired, Some(partner)) => partners.push(partner),
                StatementKind::Fact(_, Some(house)) => houses.push(house),
                _ => {}
            }
        }
        if let Some(partner) = partners.into_iter().find(|&partner| partner >= self.recording.get_rank_count()) {
            self.doubts.push(format!("a line names partner {partner}, and there is no such rank"));
        }
        let house_count = self.rules.constraints.guild.map_or(0, |guild| guild.house_count);
        self.house_number_base = u32::from(houses.contains(&house_count) && !houses.contains(&0));
        if let Some(house) = houses.into_iter().find(|&house| house - self.house_number_base >= house_count) {
            self.doubts.push(format!("a line names house {house}, but the rules have {house_count} houses"));
        }
    }

    /// Returns the activity of a thread that may still print a line.
    pub fn get_final_activity(&self, thread: ThreadId) -> Option<Activity> {
        let snapshot = self.recording.snapshot.threads.iter().find(|snapshot| snapshot.call.thread == thread)?;
        (snapshot.status != ThreadStatus::Finishing || snapshot.call.function != "MPI_Finalize")
            .then_some(snapshot.activity)
    }

    pub fn render_trace(&self, reading: Reading) -> Rendering {
        let Recording { events, snapshot, schedule, ending, .. } = self.recording;
        let mut messages = vec![Vec::new(); self.statements.len()];
        for (event_index, event) in (0..).zip(events) {
            if matches!(event.kind, EventKind::Send { .. } | EventKind::Receive { .. }) {
                messages[event.thread.rank as usize].push((LogPosition { event_index, time: event.time }, event));
            }
        }
        let tolerance = self.rules.constraints.compute_tolerance(snapshot.counts_whole_seconds);
        let run_id = format!("{:016x}", mix_hash(schedule.seed, events.len() as u64));
        let mut header =
            Header::with_shared_clock(self.recording.get_rank_count(), &self.rules.constraints, tolerance, &run_id);
        header.first_house = self.house_number_base;
        let mut rendering = Rendering { text: TraceText::new(&header), event_indexes: Vec::new(), moved_line_count: 0 };
        let mut statements_by_rank: Vec<_> = messages.iter().map(|_| Vec::new()).collect();
        for subject in 0..self.statements.len() {
            for statement in place_statements(self, subject, reading) {
                let other_subject = Some(subject as u32).filter(|&subject| subject != statement.rank);
                statements_by_rank[statement.rank as usize].push((statement, other_subject));
            }
        }
        for ((rank, messages), mut statements) in header.iter_ranks().zip(messages).zip(statements_by_rank) {
            let count_earlier_messages = |position| messages.partition_point(|message| message.0 < position);
            let is_moved = |statement: &PlacedStatement<'_>| {
                let line = statement.line.filter(|_| statement.kind.as_ref().is_some_and(StatementKind::is_release));
                line.is_some_and(|line| {
                    count_earlier_messages(statement.position) < count_earlier_messages(line.position)
                })
            };
            rendering.moved_line_count += statements.iter().filter(|(statement, _)| is_moved(statement)).count() as u64;
            statements.extend(self.unmatched_lines[rank.to_index()].iter().map(|&line| {
                (PlacedStatement { position: line.position, rank: rank.0, line: Some(line), kind: None }, None)
            }));
            let mut items: Vec<_> = statements
                .into_iter()
                .map(|(statement, subject)| (statement.position, Item::Statement(statement, subject)))
                .collect();
            items.extend(messages.into_iter().map(|(position, event)| (position, Item::Message(event))));
            items.sort_by_key(|(position, item)| (*position, item.get_precedence()));

            let event_indexes = items
                .iter()
                .map(|(position, item)| self.append_item(&mut rendering.text, rank, *position, item))
                .collect();
            rendering.event_indexes.push(event_indexes);
            let (fields, time) = match ending {
                Ending::Completed => (EventFields::End, items.last().map_or(0, |item| item.0.time)),
                _ => (EventFields::Cut, snapshot.end_time),
            };
            rendering.text.append_event(rank, 0, time, fields, None);
        }
        rendering
    }

    /// Returns the index of the item's log event.
    fn append_item(&self, text: &mut TraceText, rank: Rank, position: LogPosition, item: &Item<'_>) -> Option<usize> {
        let (time, event_index) = (position.time, position.event_index as usize);
        match item {
            Item::Message(Event { kind: EventKind::Send { id, to, label, payload }, thread, .. }) => {
                let (kind, payload) =
                    (&self.recording.format_label(label), payload.as_deref().and_then(format_payload));
                let resource_index = self.request_messages.resources_by_send.get(&event_index);
                let request = resource_index.map(|&index| self.rules.constraints.resources[index].name.as_str());
                let fields =
                    EventFields::Send { id: *id, to: Audience::One(Rank(*to)), kind, details: Details::NONE, request };
                text.append_event(rank, thread.ordinal, time, fields, payload.as_deref());
            }
            &Item::Message(&Event { kind: EventKind::Receive { from, id, delay }, thread, .. }) => {
                text.append_event(
                    rank,
                    thread.ordinal,
                    time,
                    EventFields::Receive { from: Rank(from), id, delayed_ns: (delay > 0).then_some(delay) },
                    None,
                );
            }
            Item::Message(_) => unreachable!("only sends and receives are items"),
            Item::Statement(PlacedStatement { line, kind, .. }, subject) => {
                let fields = kind.as_ref().map_or(EventFields::Line, |kind| self.convert_statement(kind, *subject));
                text.append_event(
                    rank,
                    line.map_or(0, |line| line.thread.ordinal),
                    time,
                    fields,
                    Some(line.map_or("(not printed before the run ended)", |line| &line.text)),
                );
                return line.map(|line| line.position.event_index as usize);
            }
        }
        Some(event_index)
    }

    fn convert_statement<'s>(&'s self, statement: &'s StatementKind, subject: Option<u32>) -> EventFields<'s> {
        let resources = &self.rules.constraints.resources;
        match statement {
            StatementKind::Enter { resource_index, instance, units, class } => EventFields::Enter {
                resource: &resources[*resource_index].name,
                instance: instance.as_deref(),
                units: *units,
                class: class.as_deref(),
                subject,
            },
            StatementKind::Request { resource_index } => {
                EventFields::Request { resource: &resources[*resource_index].name, subject }
            }
            StatementKind::Decide { agreement_index, instance, value } => {
                let (agreement, _) =
                    self.rules.constraints.agreements.get_index(*agreement_index).expect("it is declared");
                EventFields::Decide { agreement, instance: instance.as_deref(), value, subject }
            }
            StatementKind::Leave { resource_index, instance } => EventFields::Leave {
                resource: &resources[*resource_index].name,
                instance: instance.as_deref(),
                subject,
            },
            // A partner or a house that is out of range would make the trace unreadable.
            StatementKind::Fact(..) if !self.doubts.is_empty() => EventFields::Line,
            StatementKind::Fact(fact, argument) => {
                let get_argument = || argument.expect("the parser requires the fact's partner or house");
                let get_house = || House(get_argument());
                EventFields::Fact(match fact {
                    GuildFact::Paired => Fact::Paired { partner: Rank(get_argument()) },
                    GuildFact::OfficeEnter => Fact::OfficeEnter,
                    GuildFact::OfficeLeave => Fact::OfficeLeave,
                    GuildFact::HouseEnter => Fact::HouseEnter { house: get_house() },
                    GuildFact::HouseLeave => Fact::HouseLeave { house: get_house() },
                    GuildFact::HouseReopen => Fact::HouseReopen { house: get_house() },
                })
            }
        }
    }
}
