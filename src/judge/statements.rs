//! Decides at which position of the log each of the statements about a rank takes effect.
//!
//! A line only reports an action, and programs often release a resource before they print that they leave it. Such a
//! line is harmless if its thread did no work in between, so it is moved back to the end of that thread's last work.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::line_parser::{Statement, StatementKind};
use super::lines::Line;
use super::protocol::LogPosition;
use super::transcript::Transcript;
use crate::guild::Reentry;
use crate::rules_file::{GuildFact, LineAction, LineRule};

/// The answers to the questions that a program's lines leave open. The default is the strictest reading.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// A visit that is open at the end of the run may have been released, with its leave line still to come.
    pub closes_open_visits: bool,
    /// A receive before a leave line is part of releasing, and not of the visit.
    pub moves_past_receives: bool,
    /// A second enter line only repeats the first.
    pub ignores_reentry: bool,
}

pub struct PlacedStatement<'a> {
    pub position: LogPosition,
    /// The rank that prints it.
    pub rank: u32,
    /// `None` for a leave that the end of the run cut off.
    pub line: Option<&'a Line>,
    /// `None` for a line that the reading ignores.
    pub kind: Option<StatementKind>,
}

impl PlacedStatement<'_> {
    /// Whether it is at its line's event, and not before the event at its position.
    pub fn is_at_line(&self) -> bool {
        self.line.is_some_and(|line| line.position == self.position)
    }

    /// Returns the first position that follows it.
    fn get_next_position(&self) -> LogPosition {
        LogPosition { event_index: self.position.event_index + u64::from(self.is_at_line()), ..self.position }
    }
}

/// What a visit is to: a named resource and its instance, the office, or a house.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Target {
    Resource(usize, Option<String>),
    Office,
    House(Option<u32>),
}

/// Returns the target of an entry or a leave, and whether it is an entry.
fn get_target(kind: &StatementKind) -> Option<(Target, bool)> {
    Some(match kind {
        StatementKind::Enter { resource_index, instance, .. } => {
            (Target::Resource(*resource_index, instance.clone()), true)
        }
        StatementKind::Leave { resource_index, instance } => {
            (Target::Resource(*resource_index, instance.clone()), false)
        }
        StatementKind::Fact(fact @ (GuildFact::OfficeEnter | GuildFact::OfficeLeave), _) => {
            (Target::Office, *fact == GuildFact::OfficeEnter)
        }
        StatementKind::Fact(fact @ (GuildFact::HouseEnter | GuildFact::HouseLeave), house) => {
            (Target::House(*house), *fact == GuildFact::HouseEnter)
        }
        StatementKind::Fact(..) | StatementKind::Request { .. } | StatementKind::Decide { .. } => return None,
    })
}

impl Target {
    fn create_leave(self) -> StatementKind {
        match self {
            Self::Resource(resource_index, instance) => StatementKind::Leave { resource_index, instance },
            Self::Office => StatementKind::Fact(GuildFact::OfficeLeave, None),
            Self::House(house) => StatementKind::Fact(GuildFact::HouseLeave, house),
        }
    }
}

/// Places the statements about `subject`.
pub fn place_statements<'a>(transcript: &Transcript<'a>, subject: usize, reading: Reading) -> Vec<PlacedStatement<'a>> {
    let mut placer = Placer {
        transcript,
        reading,
        placed: Vec::new(),
        open_visits: HashMap::default(),
        closed_visits: HashMap::default(),
        last_positions: HashMap::default(),
        required_until: HashMap::default(),
    };
    let mut order: Vec<_> = transcript.statements[subject].iter().collect();
    for index in 0..order.len() {
        if order.get(index + 1).is_some_and(|next| placer.is_overtaken_entry(next, order[index])) {
            order.swap(index, index + 1);
        }
        placer.place_statement(order[index].0, &order[index].1);
    }
    placer.order_closed_visits();
    if reading.closes_open_visits {
        placer.close_open_visits();
    }
    placer.placed
}

struct Placer<'a, 'r> {
    transcript: &'r Transcript<'a>,
    reading: Reading,
    placed: Vec<PlacedStatement<'a>>,
    /// The indexes in `placed` of the entries that have not been left.
    open_visits: HashMap<Target, VecDeque<usize>>,
    /// The indexes in `placed` of the entries and of the leaves of the other visits to named resources.
    closed_visits: HashMap<Target, (Vec<usize>, Vec<usize>)>,
    /// The position after the last statement on each resource, or on the guild.
    last_positions: HashMap<Option<usize>, LogPosition>,
    /// The position after the last entry to a resource that requires the one with this name.
    required_until: HashMap<&'r str, LogPosition>,
}

impl<'a> Placer<'a, '_> {
    /// Whether one thread printed `leave` while another was preempted before printing its `entry`.
    fn is_overtaken_entry(&self, entry: &(&Line, Statement), leave: &(&Line, Statement)) -> bool {
        if entry.0.thread == leave.0.thread
            || entry.0.activity.last_receive.max(entry.0.activity.work_end) > leave.0.position
        {
            return false;
        }
        let (Some((target @ Target::Resource(..), true)), Some(leave_target)) =
            (get_target(&entry.1.kind), get_target(&leave.1.kind))
        else {
            return false;
        };
        self.open_visits.get(&target).is_none_or(VecDeque::is_empty) && leave_target == (target, false)
    }

    fn place_statement(&mut self, line: &'a Line, statement: &Statement) {
        let mut placed = PlacedStatement {
            position: line.position,
            rank: line.thread.rank,
            line: Some(line),
            kind: Some(statement.kind.clone()),
        };
        match statement.kind {
            StatementKind::Request { .. } => {
                let early_position = self.transcript.request_messages.early_positions.get(&line.position.event_index);
                placed.position =
                    early_position.filter(|_| statement.subject == placed.rank).copied().unwrap_or(line.position);
            }
            StatementKind::Decide { .. } => {}
            _ => self.place_operation(line, statement, &mut placed),
        }
        self.placed.push(placed);
    }

    /// Places an entry, a leave or a fact of the guild.
    fn place_operation(&mut self, line: &Line, statement: &Statement, placed: &mut PlacedStatement<'a>) {
        let resource_index = statement.kind.get_resource_index();
        let resource = resource_index.map(|index| &self.transcript.rules.constraints.resources[index]);
        // The guild's facts depend on each other, so they keep their order. A visit depends only on its own entry.
        let mut floor = self.last_positions.get(&resource_index).copied().unwrap_or_default();
        // A coordinator learns of a leave by a message, so its receives are never part of releasing.
        let mut involves_coordinator = statement.subject != placed.rank;
        let mut latest_position = line.position;
        match get_target(&statement.kind) {
            Some((target, true)) if self.find_reentry_mode(&target) == Some(Reentry::Ignore) => {
                placed.kind = None;
                return;
            }
            Some((target, true)) if self.find_reentry_mode(&target) == Some(Reentry::Error) => {}
            Some((target, true)) => {
                self.open_visits.entry(target).or_default().push_back(self.placed.len());
                for name in resource.iter().flat_map(|resource| &resource.requirements.requires).flatten() {
                    self.required_until.insert(name, placed.get_next_position());
                }
            }
            Some((target, false)) => {
                match self.open_visits.get_mut(&target).and_then(VecDeque::pop_front).zip(resource) {
                    Some((entry_index, resource)) => {
                        let (entries, leaves) = self.closed_visits.entry(target).or_default();
                        entries.push(entry_index);
                        leaves.push(self.placed.len());
                        involves_coordinator |= self.placed[entry_index].rank != placed.rank;
                        if statement.options.is_optional && statement.options.uses_print_time != Some(true) {
                            let entry_position = self.placed[entry_index].position;
                            latest_position =
                                self.transcript.find_first_work_end(entry_position, line).unwrap_or(line.position);
                        }
                        floor = self.required_until.get(resource.name.as_str()).copied().unwrap_or_default();
                    }
                    None if statement.options.is_optional => {
                        placed.kind = None;
                        return;
                    }
                    None => {}
                }
            }
            None => {}
        }
        let position = match statement.options.uses_print_time {
            _ if !statement.kind.is_release() => line.position,
            Some(true) => line.position,
            None if involves_coordinator || !self.reading.moves_past_receives => {
                line.activity.work_end.max(line.activity.last_receive)
            }
            Some(false) | None => line.activity.work_end,
        };
        placed.position = position.min(latest_position).max(floor);
        self.last_positions.insert(resource_index, placed.get_next_position());
    }

    /// Returns how an entry to `target` is read, if the rank is already inside.
    fn find_reentry_mode(&self, target: &Target) -> Option<Reentry> {
        let Target::Resource(resource_index, _) = target else { return None };
        self.open_visits.get(target)?.front()?;
        let mode = self.transcript.rules.constraints.resources[*resource_index].requirements.reenter;
        mode.or(self.reading.ignores_reentry.then_some(Reentry::Ignore))
    }

    /// Keeps each leave after its entry. The leaves are sorted, because two threads can print them out of order.
    fn order_closed_visits(&mut self) {
        for (entries, mut leaves) in std::mem::take(&mut self.closed_visits).into_values() {
            leaves.sort_by_key(|&index| self.placed[index].position);
            for (entry_index, leave_index) in entries.into_iter().zip(leaves) {
                let (leave_position, leave_line) = (self.placed[leave_index].position, self.placed[leave_index].line);
                let entry = &mut self.placed[entry_index];
                // Another thread's entry can be late too, and moves back as far as that thread's last receive or work.
                if let Some(line) =
                    entry.line.filter(|line| leave_line.is_some_and(|other| other.thread != line.thread))
                {
                    let earliest_position = line.activity.last_receive.max(line.activity.work_end);
                    entry.position = entry.position.min(leave_position.max(earliest_position));
                }
                self.placed[leave_index].position = leave_position.max(entry.get_next_position());
            }
        }
    }

    fn close_open_visits(&mut self) {
        // Several open visits mean that this rank does not print its leaves at all.
        let single_visits =
            self.open_visits.drain().filter_map(|(target, indexes)| (indexes.len() == 1).then(|| (indexes[0], target)));
        let mut visits: Vec<_> = single_visits.collect();
        visits.sort_by_key(|visit| visit.0);
        for (index, target) in visits {
            let Some(activity) =
                self.placed[index].line.and_then(|line| self.transcript.get_final_activity(line.thread))
            else {
                continue;
            };
            let kind = target.create_leave();
            let floor = match kind.get_resource_index() {
                Some(resource_index) if self.transcript.is_held_to_end[resource_index] => continue,
                Some(resource_index) => {
                    let name = self.transcript.rules.constraints.resources[resource_index].name.as_str();
                    self.placed[index]
                        .get_next_position()
                        .max(self.required_until.get(name).copied().unwrap_or_default())
                }
                None => self.last_positions[&None],
            };
            // An optional leave line may come long after the release, so the work since the entry is no evidence.
            let is_optional_leave = |rule: &LineRule| {
                rule.options.is_optional && Some(rule.action) == kind.get_resource_index().map(LineAction::Leave)
            };
            let has_optional_leave = self.transcript.rules.line_rules.iter().any(is_optional_leave);
            let position = if has_optional_leave { floor } else { activity.work_end.max(floor) };
            self.placed.push(PlacedStatement { position, rank: self.placed[index].rank, line: None, kind: Some(kind) });
        }
    }
}
