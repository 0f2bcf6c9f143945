//! Finds the threads that can never run again, even if the rest of the job continues.

use super::{IdleCall, Pattern, Simulation, ThreadIndex, Wait, idle::MAX_WAIT_TIMEOUT, messages::TransferState};

/// What can end a thread's wait.
enum Dependency {
    /// A timer, a message in flight, or something that is not simulated.
    Unknown,
    Thread(ThreadIndex),
    /// Any live thread of these ranks.
    Ranks(Vec<u32>),
}

impl Simulation {
    /// Returns, for each thread index, whether the thread has exited or waits only for such threads.
    pub(super) fn find_deadlocked_threads(&self) -> Vec<bool> {
        let mut has_incoming_message = vec![false; self.ranks.len()];
        self.timers.iter_messages().for_each(|message| has_incoming_message[message.to as usize] = true);
        let live_threads = self.ranks.iter().flat_map(|rank| rank.live_threads.iter().copied());
        let dependencies: Vec<_> =
            live_threads.map(|index| (index, self.find_dependency(index, &has_incoming_message))).collect();

        let mut is_deadlocked = vec![true; self.threads.len()];
        let mut is_rank_deadlocked = vec![true; self.ranks.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, dependency) in &dependencies {
                let rank = self.threads[*index].id.rank as usize;
                let can_resume = match dependency {
                    Dependency::Unknown => true,
                    Dependency::Thread(other) => !is_deadlocked[*other],
                    Dependency::Ranks(ranks) => ranks.iter().any(|&rank| !is_rank_deadlocked[rank as usize]),
                };
                if can_resume && is_deadlocked[*index] {
                    (is_deadlocked[*index], is_rank_deadlocked[rank], has_changed) = (false, false, true);
                }
            }
        }
        is_deadlocked
    }

    fn find_dependency(&self, index: ThreadIndex, has_incoming_message: &[bool]) -> Dependency {
        let thread = &self.threads[index];
        let (rank, idle_loop) = (thread.id.rank, &thread.idle_loop);
        let Some(wait) = &thread.wait else { return Dependency::Unknown };
        let is_timed = thread.timer.is_some() && !(*wait == Wait::Idle && idle_loop.is_untimed_wait());
        let uses_mpi = matches!(wait, Wait::Transfers(_) | Wait::Probe(_))
            || (*wait == Wait::Idle && idle_loop.has_called(IdleCall::Poll));
        if is_timed
            || self.ranks[rank as usize].signals.alarm.is_some()
            || self.is_waiting_for_external_event(index)
            || (uses_mpi && has_incoming_message[rank as usize])
        {
            return Dependency::Unknown;
        }
        // A sibling can also cancel the wait, or send a message to its own rank.
        let mut ranks = vec![rank];
        match wait {
            Wait::Mutex { owner: Some(other), .. } | Wait::Join(other) => return Dependency::Thread(*other),
            // The loop may poll a file, so it must have been resumed since any thread made progress.
            Wait::Idle if uses_mpi && self.now - self.find_last_progress_time() < 2 * MAX_WAIT_TIMEOUT => {
                return Dependency::Unknown;
            }
            Wait::Idle if uses_mpi => ranks.extend(0..self.options.rank_count),
            Wait::Probe(pattern) => ranks.extend(self.list_sources(*pattern)),
            Wait::Transfers(ids) => {
                for transfer in ids.iter().filter_map(|id| self.network.transfers.get(id)) {
                    match transfer.state {
                        TransferState::Receiving(pattern) => ranks.extend(self.list_sources(pattern)),
                        TransferState::Sending { to, .. } if !has_incoming_message[to as usize] => ranks.push(to),
                        TransferState::Synchronizing(communicator, sequence) => {
                            ranks.extend(self.collectives.list_missing_ranks(communicator, sequence));
                        }
                        _ => return Dependency::Unknown,
                    }
                }
            }
            _ => {}
        }
        Dependency::Ranks(ranks)
    }

    pub(super) fn list_sources(&self, pattern: Pattern) -> Vec<u32> {
        match pattern.source {
            Some(source) => vec![source],
            None => self.collectives.members[pattern.context.communicator as usize].clone(),
        }
    }

    fn find_last_progress_time(&self) -> u64 {
        let live_threads = self.ranks.iter().flat_map(|rank| &rank.live_threads);
        live_threads.map(|&index| self.threads[index].progress_time).max().unwrap_or(0)
    }

    pub(super) fn is_waiting_for_external_event(&self, index: ThreadIndex) -> bool {
        let thread = &self.threads[index];
        let has_external_peer = self.ranks[thread.id.rank as usize].has_external_peer;
        match thread.wait {
            Some(Wait::Idle) => has_external_peer,
            Some(Wait::Object { .. } | Wait::Sleep) => has_external_peer && thread.timer.is_none(),
            _ => false,
        }
    }
}
