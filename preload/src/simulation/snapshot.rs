//! Describes the final state of a run, from which the judge decides whether the program is stuck.

use std::collections::BTreeMap;

use super::{IdleCall, Pattern, Simulation, ThreadIndex, Wait, messages::TransferState};
use crate::protocol::{Activity, CallSite, Snapshot, ThreadId, ThreadSnapshot, ThreadStatus};

const MAX_LISTED_RANKS: usize = 8;

impl Simulation {
    pub fn take_snapshot(&self) -> Snapshot {
        let is_deadlocked = self.find_deadlocked_threads();
        let mut threads_by_site = BTreeMap::<u64, Vec<ThreadId>>::new();
        for thread in &self.threads {
            thread.resumed_sites.iter().for_each(|&site| threads_by_site.entry(site).or_default().push(thread.id));
        }
        let threads = self.ranks.iter().flat_map(|rank| &rank.live_threads).map(|&index| {
            let thread = &self.threads[index];
            ThreadSnapshot {
                call: thread.get_call_site(),
                status: self.get_thread_status(index),
                wait_description: self.describe_wait(index).unwrap_or_default(),
                awaited_ranks: self.list_awaited_ranks(index),
                awaited_thread: match thread.wait {
                    Some(Wait::Mutex { owner: Some(other), .. } | Wait::Join(other)) => {
                        Some(self.threads[other].id.ordinal)
                    }
                    _ => None,
                },
                progress_time: thread.progress_time,
                is_deadlocked: is_deadlocked[index],
                resumed_threads: threads_by_site.get(&thread.site).cloned().unwrap_or_default(),
                activity: self.get_final_activity(index),
            }
        });
        Snapshot {
            ending: self.ending.clone(),
            end_time: self.now,
            step_count: self.step_count,
            fair_phase_start: self.fair_phase.map(|phase| phase.start_time),
            has_reached_step_limit: self
                .fair_phase
                .is_some_and(|phase| phase.start_step > self.options.schedule.step_limit),
            longest_sleep: self.longest_sleep,
            counts_whole_seconds: self.counts_whole_seconds,
            last_call: Some(self.get_interrupted_call_site()),
            threads: threads.collect(),
            warnings: self.list_warnings(),
        }
    }

    /// Returns where a signal interrupted the current thread, or else its last call.
    pub(super) fn get_interrupted_call_site(&self) -> CallSite {
        let thread = self.get_thread();
        match &thread.interrupted_stack {
            Some(stack) => CallSite { thread: thread.id, function: String::new(), stack: Some(stack.clone()) },
            None => thread.get_call_site(),
        }
    }

    /// A thread that is still sleeping has worked until now.
    fn get_final_activity(&self, index: ThreadIndex) -> Activity {
        let thread = &self.threads[index];
        let is_sleeping = thread.wait == Some(Wait::Sleep) && !thread.idle_loop.has_called(IdleCall::Poll);
        Activity {
            work_end: if is_sleeping { self.get_log_position() } else { thread.get_work_end_before_polling() },
            ..thread.activity
        }
    }

    fn get_thread_status(&self, index: ThreadIndex) -> ThreadStatus {
        let thread = &self.threads[index];
        match &thread.wait {
            _ if self.is_waiting_for_external_event(index) => ThreadStatus::External,
            _ if thread.idle_loop.is_slowed_computation() => ThreadStatus::Computing,
            Some(Wait::Idle) if thread.idle_loop.is_untimed_wait() => ThreadStatus::Blocked,
            None | Some(Wait::Stall | Wait::Idle) => ThreadStatus::Active,
            Some(_) if thread.timer.is_some() => ThreadStatus::Active,
            Some(Wait::Sleep | Wait::Join(_)) => ThreadStatus::Finishing,
            Some(_) => match self.find_awaited_transfer(index) {
                Some(TransferState::Synchronizing(..)) => ThreadStatus::Finishing,
                Some(TransferState::Receiving(pattern)) if pattern.context.is_collective => ThreadStatus::Finishing,
                _ => ThreadStatus::Blocked,
            },
        }
    }

    fn find_awaited_transfer(&self, index: ThreadIndex) -> Option<&TransferState> {
        let Some(Wait::Transfers(ids)) = &self.threads[index].wait else { return None };
        Some(&self.network.transfers.get(ids.first()?)?.state)
    }

    fn list_awaited_ranks(&self, index: ThreadIndex) -> Vec<u32> {
        let list_peers = |state: &TransferState| match *state {
            TransferState::Receiving(pattern) => self.list_sources(pattern),
            TransferState::Sending { to, .. } => vec![to],
            TransferState::Synchronizing(communicator, sequence) => {
                self.collectives.list_missing_ranks(communicator, sequence)
            }
            _ => Vec::new(),
        };
        match &self.threads[index].wait {
            Some(Wait::Probe(pattern)) => self.list_sources(*pattern),
            Some(Wait::Transfers(ids)) => {
                let transfers = ids.iter().filter_map(|id| self.network.transfers.get(id));
                transfers.flat_map(|transfer| list_peers(&transfer.state)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn describe_wait(&self, index: ThreadIndex) -> Option<String> {
        let get_ordinal = |other: ThreadIndex| self.threads[other].id.ordinal;
        Some(match *self.threads[index].wait.as_ref()? {
            Wait::Mutex { owner: Some(owner), .. } if owner == index => "for a mutex that it holds itself".into(),
            Wait::Mutex { owner: Some(owner), .. } => format!("for a mutex that thread {} holds", get_ordinal(owner)),
            Wait::Join(other) => format!("for thread {}", get_ordinal(other)),
            Wait::Probe(pattern) => describe_pattern(pattern),
            Wait::Idle if self.threads[index].idle_loop.has_calls() => "within a loop".into(),
            _ => match *self.find_awaited_transfer(index)? {
                TransferState::Receiving(pattern) => describe_pattern(pattern),
                TransferState::Sending { to, tag } => format!("to rank {to}, with tag {tag}"),
                TransferState::Synchronizing(communicator, sequence) => {
                    let ranks = self.collectives.list_missing_ranks(communicator, sequence);
                    let names: Vec<_> = ranks.iter().take(MAX_LISTED_RANKS).map(u32::to_string).collect();
                    let (plural, rest) =
                        (if ranks.len() > 1 { "s" } else { "" }, if ranks.len() > names.len() { ", …" } else { "" });
                    format!("waiting for rank{plural} {}{rest}", names.join(", "))
                }
                _ => return None,
            },
        })
    }
}

fn describe_pattern(pattern: Pattern) -> String {
    let source = pattern.source.map_or("any rank".into(), |source| format!("rank {source}"));
    match pattern.tag {
        _ if pattern.context.is_collective => format!("waiting for {source}"),
        Some(tag) => format!("from {source}, with tag {tag}"),
        None => format!("from {source}, with any tag"),
    }
}
