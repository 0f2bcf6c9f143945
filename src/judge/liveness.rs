//! Decides from the end of a run whether the program is stuck.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::evaluation::Failure;
use super::line_parser::StatementKind;
use super::protocol::{Ending, EventKind, Nanos, SECOND, ThreadId, ThreadSnapshot, ThreadStatus};
use super::readings::Audited;
use super::recording::Recording;
use super::transcript::Transcript;
use crate::guild::{Rank, escape_control_characters, format_rank_list, to_seconds};
use crate::rules_file::GuildFact;

pub struct Hang {
    pub description: String,
    /// The ranks that make no progress.
    pub ranks: Vec<u32>,
    /// The time of their last progress.
    pub start_time: Nanos,
    /// Whether no thread can end it. Otherwise it must be confirmed in a longer fair phase.
    pub is_deadlock: bool,
    /// The rules whose obligations it leaves unmet.
    pub failures: Vec<Failure>,
    /// The indexes of the log events at which the oldest of them began.
    pub cited_events: Vec<usize>,
}

/// Something that a rule requires, and that has not happened by the end of the run.
struct Obligation {
    failure: Failure,
    ranks: Vec<u32>,
    start_time: Nanos,
    cited_events: Vec<usize>,
}

impl Hang {
    fn with_obligations(self, obligations: Vec<Obligation>) -> Self {
        let cited_events = obligations.first().map(|obligation| obligation.cited_events.clone()).unwrap_or_default();
        Self { cited_events, failures: obligations.into_iter().map(|obligation| obligation.failure).collect(), ..self }
    }
}

/// An enter line.
struct Entry {
    thread: ThreadId,
    subject: u32,
    time: Nanos,
    resource: String,
}

pub fn find_hang(recording: &Recording, transcript: &Transcript<'_>, audited: &Audited) -> Option<Hang> {
    if !matches!(recording.ending, Ending::Blocked | Ending::TimeLimit | Ending::StepLimit) {
        return None;
    }
    let mut obligations = list_obligations(transcript, audited);
    if let Some(deadlock) = find_deadlock(recording) {
        let is_blocked = |obligation: &Obligation| {
            recording.ending == Ending::Blocked || obligation.ranks.iter().all(|rank| deadlock.ranks.contains(rank))
        };
        obligations.retain(is_blocked);
        return Some(deadlock.with_obligations(obligations));
    }
    // A hang can also begin early in the fair phase.
    let fair_start = recording.snapshot.fair_phase_start?;
    let window_start = fair_start + recording.snapshot.end_time.saturating_sub(fair_start) / 4;
    let observer = Observer { recording, entries: list_entries(transcript), window_start };
    obligations.retain(|obligation| obligation.start_time < window_start);
    let hang = observer.find_unused_resource().or_else(|| observer.find_unmet_obligation(&obligations));
    let hang = hang.or_else(|| observer.find_starvation()).or_else(|| observer.find_silence(transcript))?;
    Some(hang.with_obligations(obligations))
}

/// Returns the oldest first. Omits an obligation that a line may have met, if its pattern is mistyped.
fn list_obligations(transcript: &Transcript<'_>, audited: &Audited) -> Vec<Obligation> {
    let obligations = audited.rules.iter().filter_map(|rule| {
        let evidence = rule.obligation.as_ref()?;
        let missed_lines = audited.describe_missed_lines(transcript, [&evidence.events[..]].into_iter());
        (missed_lines.is_empty() && transcript.doubts.is_empty()).then(|| Obligation {
            failure: Failure { rule_name: rule.name.clone(), description: evidence.description.clone() },
            ranks: evidence.ranks.iter().map(|rank| rank.0).sorted().dedup().collect(),
            start_time: evidence.events.first().map_or(0, |&event| audited.trace.get_record(event).time),
            cited_events: evidence.events.iter().filter_map(|&event| audited.find_log_index(event)).collect(),
        })
    });
    obligations.sorted_by_key(|obligation| obligation.start_time).collect()
}

/// Returns why the end of a run is no evidence for a hang, if so.
pub fn find_missing_evidence(recording: &Recording, hang: &Hang) -> Option<String> {
    let snapshot = &recording.snapshot;
    let find_rank =
        |status| snapshot.threads.iter().find(|thread| thread.status == status).map(|thread| thread.call.thread.rank);
    let fair_duration = snapshot.end_time.saturating_sub(snapshot.fair_phase_start.unwrap_or(0));
    let longest_sleep = snapshot.longest_sleep.min(3600 * SECOND);
    if let Some(rank) =
        find_rank(ThreadStatus::External).filter(|_| !hang.is_deadlock || recording.ending == Ending::Blocked)
    {
        Some(format!("rank {rank} may be waiting for a process or a socket that is not simulated"))
    } else if hang.is_deadlock {
        None
    } else if let Some(rank) = find_rank(ThreadStatus::Computing) {
        Some(format!("rank {rank} is in a loop whose state is not seen to repeat, so it may still end"))
    } else {
        let is_too_short = fair_duration < (120 * SECOND + 3 * longest_sleep).min(100 * longest_sleep);
        is_too_short.then(|| "the run reached its step limit too early to confirm that".into())
    }
}

fn list_entries(transcript: &Transcript<'_>) -> Vec<Entry> {
    let entries = transcript.statements.iter().flatten().filter_map(|(line, statement)| {
        let resource = match statement.kind {
            StatementKind::Enter { resource_index, .. } if !transcript.is_held_to_end[resource_index] => {
                escape_control_characters(&transcript.rules.constraints.resources[resource_index].name)
            }
            StatementKind::Fact(GuildFact::OfficeEnter, _) => "the office".into(),
            StatementKind::Fact(GuildFact::HouseEnter, _) => "a house".into(),
            _ => return None,
        };
        Some(Entry { thread: line.thread, subject: statement.subject, time: line.position.time, resource })
    });
    entries.collect()
}

fn group_threads(recording: &Recording) -> impl Iterator<Item = (u32, &[ThreadSnapshot])> {
    let groups = recording.snapshot.threads.chunk_by(|left, right| left.call.thread.rank == right.call.thread.rank);
    groups.map(|threads| (threads[0].call.thread.rank, threads))
}

fn format_ranks(ranks: &[u32]) -> String {
    format_rank_list(ranks.iter().copied().map(Rank))
}

fn find_deadlock(recording: &Recording) -> Option<Hang> {
    // A rank that only pauses for ever harms nobody, and neither does one idle thread.
    let is_rank_deadlocked = |threads: &[ThreadSnapshot]| {
        let is_waiting = |thread: &ThreadSnapshot| {
            thread.status == ThreadStatus::Blocked || thread.call.function.starts_with("MPI_")
        };
        let is_locking = |thread: &ThreadSnapshot| thread.is_deadlocked && thread.call.function == "pthread_mutex_lock";
        recording.ending == Ending::Blocked
            || (threads.iter().all(|thread| thread.is_deadlocked) && threads.iter().any(is_waiting))
            || threads.iter().any(is_locking)
    };
    let groups: Vec<_> = group_threads(recording).filter(|(_, threads)| is_rank_deadlocked(threads)).collect();
    let ranks: Vec<u32> = groups.iter().map(|group| group.0).collect();
    let threads = groups
        .iter()
        .flat_map(|group| group.1)
        .filter(|thread| thread.is_deadlocked || recording.ending == Ending::Blocked);
    let start_time = threads.map(|thread| thread.progress_time).max()?;
    let description = match recording.ending == Ending::Blocked
        || recording.snapshot.threads.iter().all(|thread| thread.is_deadlocked)
    {
        true => format!(
            "deadlock at {:.2} s: every thread waits, and no message or timer is pending",
            to_seconds(start_time)
        ),
        false => format!(
            "deadlock at {:.2} s: these threads wait only for each other, while others continue",
            to_seconds(start_time)
        ),
    };
    Some(Hang { description, ranks, start_time, is_deadlock: true, failures: Vec::new(), cited_events: Vec::new() })
}

/// Looks for missing progress between `window_start` and the end of the run.
struct Observer<'a> {
    recording: &'a Recording,
    entries: Vec<Entry>,
    window_start: Nanos,
}

impl Observer<'_> {
    fn describe_fair_phase(&self) -> String {
        let snapshot = &self.recording.snapshot;
        let fair_duration = snapshot.end_time.saturating_sub(snapshot.fair_phase_start.unwrap_or(0));
        format!("not even in {:.0} s with no adversary", to_seconds(fair_duration))
    }

    fn create_hang(&self, subject: String, ranks: Vec<u32>, start_time: Nanos) -> Hang {
        let description = format!("{subject} after {:.2} s, {}", to_seconds(start_time), self.describe_fair_phase());
        Hang { description, ranks, start_time, is_deadlock: false, failures: Vec::new(), cited_events: Vec::new() }
    }

    fn list_live_ranks(&self) -> Vec<u32> {
        group_threads(self.recording).map(|group| group.0).collect()
    }

    fn find_unused_resource(&self) -> Option<Hang> {
        let mut entries_by_resource = BTreeMap::<&str, Vec<&Entry>>::new();
        self.entries.iter().for_each(|entry| entries_by_resource.entry(&entry.resource).or_default().push(entry));
        let is_any_used = self.entries.iter().any(|entry| entry.time >= self.window_start);
        entries_by_resource.into_iter().find_map(|(resource, entries)| {
            let last_time = entries.iter().map(|entry| entry.time).max()?;
            // A resource that each rank enters at most once may belong to the program's start.
            let is_recurring = !entries.iter().map(|entry| entry.subject).all_unique();
            let is_unused = last_time < self.window_start && (is_recurring || !is_any_used);
            is_unused.then(|| self.create_hang(format!("nobody enters {resource}"), self.list_live_ranks(), last_time))
        })
    }

    fn find_unmet_obligation(&self, obligations: &[Obligation]) -> Option<Hang> {
        let Obligation { failure, ranks, start_time, .. } = obligations.first()?;
        let description = format!(
            "{}, {}, which breaks the rule {}",
            failure.description,
            self.describe_fair_phase(),
            escape_control_characters(&failure.rule_name)
        );
        Some(Hang { description, ..self.create_hang(String::new(), ranks.clone(), *start_time) })
    }

    fn find_starvation(&self) -> Option<Hang> {
        let entering_threads: BTreeSet<ThreadId> = self.entries.iter().map(|entry| entry.thread).collect();
        let served_ranks: BTreeSet<u32> = self
            .entries
            .iter()
            .filter(|entry| entry.time >= self.window_start)
            .map(|entry| entry.thread.rank)
            .collect();
        let is_waiting = |thread: &ThreadSnapshot| {
            matches!(thread.status, ThreadStatus::Blocked | ThreadStatus::Finishing)
                && thread.progress_time < self.window_start
        };
        let is_starving = |thread: &ThreadSnapshot, rank_threads: &[ThreadSnapshot]| {
            let rank = thread.call.thread.rank;
            // Other threads continue from this call to an entry, so it is where a request waits.
            let awaits_entry = thread.resumed_threads.iter().any(|other| entering_threads.contains(other));
            // A rank that never enters may be an idle coordinator, unless its peers keep passing the same call.
            let is_participant = match entering_threads.is_empty() {
                true => thread.resumed_threads.iter().any(|other| other.rank != rank),
                false => entering_threads.iter().any(|other| other.rank == rank),
            };
            let has_finished = rank_threads
                .iter()
                .any(|other| other.status == ThreadStatus::Finishing && other.call.function.starts_with("MPI_"));
            let is_rank_blocked = is_participant && rank_threads.iter().all(is_waiting);
            thread.status == ThreadStatus::Blocked
                && is_waiting(thread)
                && !has_finished
                && (awaits_entry || is_rank_blocked)
        };
        let unserved_groups = group_threads(self.recording).filter(|(rank, _)| !served_ranks.contains(rank));
        let starving_threads: Vec<_> = unserved_groups
            .filter_map(|(_, threads)| threads.iter().find(|thread| is_starving(thread, threads)))
            .collect();
        let start_time = starving_threads.iter().map(|thread| thread.progress_time).min()?;
        let ranks: Vec<u32> = starving_threads.iter().map(|thread| thread.call.thread.rank).collect();
        Some(self.create_hang(
            format!("starvation: nothing ends the wait of {}", format_ranks(&ranks)),
            ranks,
            start_time,
        ))
    }

    fn find_silence(&self, transcript: &Transcript<'_>) -> Option<Hang> {
        let last_receive = self.recording.events.iter().rfind(|event| matches!(event.kind, EventKind::Receive { .. }));
        let statement_times = transcript.statements.iter().flatten().map(|(line, _)| line.position.time);
        let last_time = statement_times.chain(last_receive.map(|event| event.time)).max().unwrap_or(0);
        (last_time < self.window_start)
            .then(|| self.create_hang("no message moves".into(), self.list_live_ranks(), last_time))
    }
}
