//! Answers the judge's requests, and supervises the ranks of each run.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::descendants::{kill_descendants, reap_child};
use super::directories::remove_tree;
use super::limits::{CHECK_INTERVAL, check_limits};
use super::rank::{MAX_FILE_BYTES, start_rank};
use crate::posix::files::get_overlay_root;
use crate::protocol::{Ending, Finding, Reply, Request, RunOptions, Snapshot, read_value, write_frame, write_value};
use crate::runtime::output::{check_result, clear_streams, collect_output};
use crate::runtime::shared::{get_shared, reset_simulation, salvage_simulation, try_with_simulation};
use crate::runtime::{run_as_simulator, scheduling};

pub struct Server {
    requests: File,
    replies: File,
    child_signals: File,
    directory: PathBuf,
    stack_end: usize,
    initializes_mpi_in_rank: bool,
    /// This server's part of the job.
    ranks: std::ops::Range<u32>,
    /// The rank and process id of each rank that has not been reaped.
    live_ranks: Vec<(u32, i32)>,
}

impl Server {
    pub fn new(
        requests: File,
        replies: File,
        child_signals: File,
        directory: &Path,
        stack_end: usize,
        initializes_mpi_in_rank: bool,
    ) -> Self {
        let directory = directory.into();
        Self {
            requests,
            replies,
            child_signals,
            directory,
            stack_end,
            initializes_mpi_in_rank,
            ranks: 0..0,
            live_ranks: Vec::new(),
        }
    }

    /// Returns `Ok` only in a rank.
    pub fn handle_requests(mut self) -> io::Result<()> {
        let (rank, rank_count) = match self.serve_until_fork() {
            Ok(rank) => rank,
            // The judge has finished, or was killed and cannot clean up.
            Err(error) => {
                self.kill_ranks();
                remove_tree(&self.directory);
                return Err(error);
            }
        };
        let Self { directory, stack_end, initializes_mpi_in_rank, .. } = self;
        drop((self.requests, self.replies, self.child_signals));
        // SAFETY: this is a new child, and `stack_end` is that of the process's entry point.
        unsafe { start_rank(rank, rank_count, &directory, stack_end, initializes_mpi_in_rank) }
    }

    fn serve_until_fork(&mut self) -> io::Result<(u32, u32)> {
        loop {
            match read_value(&self.requests)? {
                Request::Start { options, first_rank, end_rank } => {
                    self.ranks = first_rank..end_rank;
                    if let Some(rank) = self.start_run(&options)? {
                        return Ok((rank, options.rank_count));
                    }
                    self.supervise_run(&options)?;
                    continue;
                }
                Request::Kill => self.kill_ranks(),
                Request::CollectOutput => self.collect_final_output()?,
                Request::ReadLog => {
                    self.send_log()?;
                    continue;
                }
            }
            write_value(&self.replies, &Reply::Done)?;
        }
    }

    /// Forks this server's ranks. Returns a rank in each child, and `None` in the server.
    fn start_run(&mut self, options: &RunOptions) -> io::Result<Option<u32>> {
        if self.ranks.start == 0 {
            // SAFETY: every process of the previous run has been killed, and no server keeps a shared value.
            unsafe { run_as_simulator(|| reset_simulation(options)) };
        }
        let affinity = pin_to_current_processor();
        for rank in self.ranks.clone() {
            // SAFETY: the child uses only glibc's allocator, which is reset at a fork, and local functions of MPI.
            match check_result(unsafe { libc::fork() })? {
                0 => return Ok(Some(rank)),
                process_id => self.live_ranks.push((rank, process_id)),
            }
        }
        set_affinity(&affinity);
        write_value(
            &self.replies,
            &Reply::Started { process_ids: self.live_ranks.iter().map(|rank| rank.1).collect() },
        )?;
        if self.ranks.end == options.rank_count {
            // SAFETY: every rank waits for its first turn.
            unsafe { scheduling::resume_thread(run_as_simulator(scheduling::select_successor)) };
        }
        Ok(None)
    }

    /// Returns when the run has ended, or when the judge has sent another request.
    fn supervise_run(&mut self, options: &RunOptions) -> io::Result<()> {
        let (start, mut last_check) = (Instant::now(), Instant::now());
        let ending = loop {
            let mut entries = [&self.requests, &self.child_signals].map(|file| libc::pollfd {
                fd: file.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            });
            // SAFETY: the array has two entries.
            unsafe { libc::poll(entries.as_mut_ptr(), 2, CHECK_INTERVAL.as_millis() as i32) };
            if entries[0].revents != 0 {
                return Ok(());
            }
            _ = (&self.child_signals).read(&mut [0; size_of::<libc::signalfd_siginfo>()]);
            let mut problem = self.reap_ranks();
            if problem.is_none() && get_shared().has_ended.load(SeqCst) {
                break None;
            }
            if last_check.elapsed() >= CHECK_INTERVAL {
                problem = problem.or_else(|| check_limits(options, start, &get_overlay_root(&self.directory)));
                last_check = Instant::now();
            }
            if let Some(text) = problem {
                break Some(Ending::Inconclusive { finding: Finding { text, calls: Vec::new() } });
            }
        };
        write_value(&self.replies, &Reply::Ended { ending })
    }

    /// Continues the run after each rank that has ended. Returns why it cannot, if the program is not at fault.
    fn reap_ranks(&mut self) -> Option<String> {
        while let Ok(Some((process_id, status))) = reap_child(-1, libc::WNOHANG) {
            let Some(position) = self.live_ranks.iter().position(|rank| rank.1 == process_id) else { continue };
            let (rank, status, shared) =
                (self.live_ranks.remove(position).0, ExitStatus::from_raw(status), get_shared());
            let description = describe_status(status);
            match status.signal() {
                _ if shared.has_panicked.load(SeqCst) => {
                    return Some(format!("the judge itself failed in rank {rank}"));
                }
                _ if shared.has_ended.load(SeqCst) => continue,
                Some(libc::SIGXFSZ) => {
                    return Some(format!("rank {rank} wrote a file of over {} MiB", MAX_FILE_BYTES >> 20));
                }
                Some(libc::SIGSYS | libc::SIGTRAP) => {
                    return Some(format!("rank {rank} {description}, which the judge uses"));
                }
                _ if shared.running_rank.load(SeqCst) != rank => {
                    return Some(format!("rank {rank} {description} while it was suspended"));
                }
                _ => {}
            }
            let continue_run = || {
                // SAFETY: the thread that ran no longer exists.
                unsafe { salvage_simulation() };
                collect_output();
                try_with_simulation(|simulation| {
                    simulation.exit_rank(description.clone(), status.success(), status.code().is_some())
                });
                scheduling::select_successor()
            };
            // SAFETY: as above.
            unsafe { scheduling::resume_thread(run_as_simulator(continue_run)) };
        }
        None
    }

    fn kill_ranks(&mut self) {
        kill_descendants(&self.live_ranks.drain(..).map(|rank| rank.1).collect::<Vec<_>>());
    }

    fn collect_final_output(&self) -> io::Result<()> {
        // SAFETY: every process of the run has been killed.
        unsafe {
            run_as_simulator(|| {
                salvage_simulation();
                if self.ranks.contains(&get_shared().running_rank.load(SeqCst)) {
                    collect_output();
                }
            })
        };
        remove_tree(&get_overlay_root(&self.directory));
        clear_streams()
    }

    fn send_log(&self) -> io::Result<()> {
        let send = |snapshot: &Snapshot, log: &[u8]| {
            write_value(&self.replies, snapshot).and_then(|()| write_frame(&self.replies, log))
        };
        let send_simulation =
            || try_with_simulation(|simulation| send(&simulation.take_snapshot(), &simulation.log).is_ok());
        // SAFETY: every process of the run has been killed.
        let is_sent = unsafe { run_as_simulator(send_simulation) };
        if is_sent == Some(true) { Ok(()) } else { Err(io::Error::other("cannot send the log")) }
    }
}

fn describe_status(status: ExitStatus) -> String {
    // The standard library knows the names of signals, as in "signal: 11 (SIGSEGV)".
    let text = status.to_string();
    let signal_name = text.split(['(', ')']).nth(1).unwrap_or("a signal");
    status.code().map_or(format!("was killed by {signal_name}"), |code| format!("exited with code {code}"))
}

/// Keeps the ranks on one processor, where a hand-over is much cheaper. Returns the previous affinity.
fn pin_to_current_processor() -> libc::cpu_set_t {
    // SAFETY: a zeroed set is empty, and each pointer is valid.
    unsafe {
        let (mut affinity, mut single_processor) = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut affinity);
        if let Some(processor) =
            usize::try_from(libc::sched_getcpu()).ok().filter(|&index| index < libc::CPU_SETSIZE as usize)
        {
            libc::CPU_SET(processor, &mut single_processor);
            set_affinity(&single_processor);
        }
        affinity
    }
}

fn set_affinity(affinity: &libc::cpu_set_t) {
    // SAFETY: the size is that of the set.
    unsafe { libc::sched_setaffinity(0, size_of_val(affinity), affinity) };
}
