//! A rank's life from `MPI_Init` to its exit, and the rules for calling MPI from threads.

use super::{Simulation, ThreadIndex};
use crate::protocol::{CallSite, Ending, Finding, WarningKind};

const THREAD_LEVELS: [&str; 4] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];
const SERIALIZED: usize = 2;

#[derive(Clone, Copy, Default)]
pub(super) struct MpiState {
    /// The thread that called `MPI_Init`.
    main_thread: Option<ThreadIndex>,
    /// An index into `THREAD_LEVELS`.
    thread_level: usize,
    /// The thread that has returned from `MPI_Finalize`.
    finalizing_thread: Option<ThreadIndex>,
}

impl Simulation {
    fn get_mpi_state(&self) -> MpiState {
        self.ranks[self.get_current_rank() as usize].mpi
    }

    pub fn is_mpi_initialized(&self) -> bool {
        self.get_mpi_state().main_thread.is_some()
    }

    pub fn is_mpi_finalized(&self) -> bool {
        self.get_mpi_state().finalizing_thread.is_some()
    }

    pub fn is_mpi_main_thread(&self) -> bool {
        self.get_mpi_state().main_thread == Some(self.current)
    }

    pub fn get_thread_level(&self) -> i32 {
        self.get_mpi_state().thread_level as i32
    }

    pub fn initialize_mpi(&mut self, thread_level: i32) {
        let (main_thread, thread_level) = (Some(self.current), thread_level.clamp(0, 3) as usize);
        self.get_rank_mut().mpi = MpiState { main_thread, thread_level, finalizing_thread: None };
        self.record_progress();
    }

    pub fn finalize_mpi(&mut self) {
        self.get_rank_mut().mpi.finalizing_thread = Some(self.current);
        if let Some(call) = self.find_concurrent_mpi_call() {
            let text = format!("rank {} finalized MPI while another thread was in {}", call.thread.rank, call.function);
            self.add_warning(WarningKind::IncompleteRequest, Finding { text, calls: vec![call] });
        }
    }

    fn find_concurrent_mpi_call(&self) -> Option<CallSite> {
        let mut threads = self.ranks[self.get_current_rank() as usize].live_threads.iter();
        let &index = threads.find(|&&index| index != self.current && self.threads[index].is_in_mpi)?;
        Some(self.threads[index].get_call_site())
    }

    /// Starts a communication call. Returns `Ok(false)` if another thread has finalized MPI, so that the call can never
    /// complete. Most programs with a listener thread end that way.
    pub fn enter_mpi(&mut self) -> Result<bool, Finding> {
        let (state, thread) = (self.get_mpi_state(), self.get_thread());
        let (rank, function, level) = (thread.id.rank, thread.function, THREAD_LEVELS[state.thread_level]);
        let describe_call =
            |detail: &str| self.create_finding(format!("rank {rank} called {} {detail}", function.as_str()));
        match state.finalizing_thread {
            _ if state.main_thread.is_none() => return Err(describe_call("before MPI_Init")),
            Some(index) if index == self.current => return Err(describe_call("after MPI_Finalize")),
            Some(_) => {
                let finding = describe_call("after another thread's MPI_Finalize");
                self.add_warning(WarningKind::CallAfterFinalize, finding);
                return Ok(false);
            }
            None => {}
        }
        let advice = "request MPI_THREAD_MULTIPLE with MPI_Init_thread";
        if state.thread_level < SERIALIZED && state.main_thread != Some(self.current) {
            return Err(describe_call(&format!("from a second thread, but its level is {level}: {advice}")));
        }
        if state.thread_level == SERIALIZED
            && let Some(other_call) = self.find_concurrent_mpi_call()
        {
            let mut finding =
                describe_call(&format!("during another thread's call, but its level is {level}: {advice}"));
            finding.calls.push(other_call);
            return Err(finding);
        }
        self.get_thread_mut().is_in_mpi = true;
        Ok(true)
    }

    pub fn leave_mpi(&mut self) {
        self.get_thread_mut().is_in_mpi = false;
    }

    pub fn record_external_peer(&mut self) {
        self.get_rank_mut().has_external_peer = true;
    }

    /// Records that the process of the current rank has ended, as `status` describes.
    pub fn exit_rank(&mut self, status: String, is_success: bool, has_exit_code: bool) {
        let rank = self.get_current_rank();
        if has_exit_code && self.ranks.iter().all(|rank| rank.mpi.main_thread.is_none()) {
            return self.end_run(Ending::NotInitialized { rank, status });
        }
        if !is_success || !self.is_mpi_finalized() {
            let detail = if is_success { " without calling MPI_Finalize" } else { "" };
            let calls = vec![self.get_interrupted_call_site()];
            return self.end_run(Ending::Failure {
                finding: Finding { text: format!("rank {rank} {status}{detail}"), calls },
            });
        }
        for index in self.ranks[rank as usize].live_threads.clone() {
            self.remove_thread(index);
        }
        self.set_alarm(0, 0);
        if self.ranks.iter().all(|rank| rank.live_threads.is_empty()) {
            self.complete_job();
        }
    }

    fn complete_job(&mut self) {
        if let Some(finding) = self.collectives.find_unmatched_call() {
            return self.end_run(Ending::Failure { finding });
        }
        let finding = self.iter_unmatched_messages().next().map(|message| {
            let (info, count) = (message.get_info(), self.iter_unmatched_messages().count());
            let total = if count > 1 { format!(", like {} more", count - 1) } else { String::new() };
            let text = format!(
                "a message from rank {} to rank {} with tag {} was never received{total}",
                info.source, message.to, info.tag
            );
            Finding { text, calls: vec![message.get_send_site()] }
        });
        if let Some(finding) = finding {
            self.add_warning(WarningKind::UnreceivedMessage, finding);
        }
        self.end_run(Ending::Completed);
    }
}
