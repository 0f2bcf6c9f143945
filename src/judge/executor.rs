//! Executes one run at a time, on a fork server for each program of the job.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tempfile::TempDir;

use super::fork_server::{ForkServer, POLL_INTERVAL, RESPONSE_TIMEOUT, describe_last_output, wait_for_reply};
use super::protocol::{
    Ending, Finding, Reply, Request, RunOptions, SHARED_MEMORY_BYTES, ServerInfo, Snapshot, decode_all,
};
use super::recording::Recording;
use super::{CancellationCheck, Error, Program};
use crate::guild::InputError;

/// Empty on a system that the judge does not support.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// Starts its fork servers at the first run, and again after one has failed.
pub struct Executor<'a> {
    program: &'a Program,
    job: Option<Job>,
}

pub(super) struct Job {
    servers: Vec<ForkServer>,
    /// The description of each rank's server.
    infos: Arc<[Arc<ServerInfo>]>,
    _library: File,
    _directory: TempDir,
}

#[cfg(target_os = "linux")]
fn create_memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("gildia-judge", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn create_memory_file() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

impl<'a> Executor<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, job: None }
    }

    pub(super) fn get_job(&mut self, is_cancelled: CancellationCheck<'_>) -> Result<&Job, Error> {
        if self.job.is_none() {
            self.job = Some(Job::start(self.program, is_cancelled)?);
        }
        Ok(self.job.as_ref().expect("the job has been started"))
    }

    pub(super) fn execute_run(
        &mut self,
        options: &RunOptions,
        is_cancelled: CancellationCheck<'_>,
    ) -> Result<Recording, Error> {
        let program = self.program;
        let job = self.get_job(is_cancelled)?;
        let infos = job.infos.clone();
        let (snapshot, log, is_interrupted) = match job.run_to_end(program, options, is_cancelled) {
            Ok(result) => result,
            Err(Error::Io(error)) => {
                self.job = None;
                let text = format!("the program has killed or corrupted the judge's fork server ({error})");
                let ending = Some(Ending::Inconclusive { finding: Finding { text, calls: Vec::new() } });
                (Snapshot { ending, ..Snapshot::default() }, Vec::new(), true)
            }
            Err(error) => return Err(error),
        };
        let recording = Recording::new(options.schedule.clone(), decode_all(&log), snapshot, infos, is_interrupted);
        if let Ending::NotInitialized { rank, status } = &recording.ending {
            let part = program.parts.iter().find(|part| part.ranks.contains(rank)).unwrap_or(&program.parts[0]);
            let (name, output) =
                (Path::new(&part.command[0]).display(), describe_last_output(&recording.collect_output(*rank)));
            let problem = format!("{name} is a non-MPI program, or fails early: it {status} without calling MPI_Init");
            return Err(InputError(problem + &output).into());
        }
        Ok(recording)
    }
}

impl Job {
    fn start(program: &Program, is_cancelled: CancellationCheck<'_>) -> Result<Self, Error> {
        if LIBRARY.is_empty() {
            return Err(InputError("programs can be judged only on Linux with glibc, on x86-64 or ARM64".into()).into());
        }
        // A file in memory can be loaded even where the temporary directory forbids execution.
        let (mut library, shared_memory) = (create_memory_file()?, create_memory_file()?);
        library.write_all(LIBRARY)?;
        shared_memory.set_len(SHARED_MEMORY_BYTES as u64)?;
        let directory = tempfile::Builder::new().prefix("gildia-judge-").tempdir()?;
        let (mut servers, mut infos) = (Vec::new(), Vec::new());
        for part in &program.parts {
            let (server, info) =
                ForkServer::start(part, &library, &shared_memory, &directory.path().canonicalize()?, is_cancelled)?;
            servers.push(server);
            infos.extend(std::iter::repeat_n(Arc::new(info), part.ranks.len()));
        }
        if !infos.iter().map(|info| &info.mpi_library).all_equal() {
            return Err(InputError("these programs use different MPI libraries: build them with one".into()).into());
        }
        Ok(Self { servers, infos: infos.into(), _library: library, _directory: directory })
    }

    /// Returns the snapshot, the log, and whether a limit of the machine interrupted the run.
    fn run_to_end(
        &self,
        program: &Program,
        options: &RunOptions,
        is_cancelled: CancellationCheck<'_>,
    ) -> Result<(Snapshot, Vec<u8>, bool), Error> {
        self.start_run(program, options)?;
        let (start, timeout) = (Instant::now(), Duration::from_nanos(options.real_time_limit) + RESPONSE_TIMEOUT);
        let interruption = loop {
            if let Some(interruption) = self.poll_ending()? {
                break interruption;
            } else if is_cancelled() {
                self.stop_run()?;
                return Err(Error::Cancelled);
            } else if start.elapsed() > timeout {
                return Err(io::Error::from(io::ErrorKind::TimedOut).into());
            }
        };
        self.stop_run()?;
        self.servers[0].send_request(&Request::ReadLog)?;
        let (mut snapshot, is_interrupted): (Snapshot, _) = (self.servers[0].read_reply()?, interruption.is_some());
        snapshot.ending = interruption.or(snapshot.ending);
        Ok((snapshot, self.servers[0].read_log()?, is_interrupted))
    }

    /// Returns the process id of each rank.
    pub fn start_run(&self, program: &Program, options: &RunOptions) -> io::Result<Vec<i32>> {
        let mut all_ids = Vec::new();
        for (server, part) in self.servers.iter().zip(&program.parts) {
            server.send_request(&Request::Start {
                options: options.clone(),
                first_rank: part.ranks.start,
                end_rank: part.ranks.end,
            })?;
            let Reply::Started { process_ids } = server.read_reply()? else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            all_ids.extend(process_ids);
        }
        Ok(all_ids)
    }

    /// Waits briefly. Returns `Some` if the run has ended, with the ending that a fork server imposed, if any.
    pub fn poll_ending(&self) -> io::Result<Option<Option<Ending>>> {
        match wait_for_reply(&self.servers, POLL_INTERVAL).map(|index| self.servers[index].read_reply()).transpose()? {
            Some(Reply::Ended { ending }) => Ok(Some(ending)),
            Some(_) => Err(io::ErrorKind::InvalidData.into()),
            None => Ok(None),
        }
    }

    pub fn stop_run(&self) -> io::Result<()> {
        for (request, server) in [Request::Kill, Request::CollectOutput].iter().cartesian_product(&self.servers) {
            server.send_request(request)?;
            // Each server may first report the end of the run.
            while server.read_reply::<Reply>()? != Reply::Done {}
        }
        Ok(())
    }
}
