//! The judge's side of one fork server: the process that the preloaded library takes over.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

use super::environment::configure_environment;
use super::lines::list_last_lines;
use super::program::Part;
use super::protocol::{
    CHANNELS_VARIABLE, DIRECTORY_VARIABLE, Encode, Request, ServerInfo, read_frame, read_value, write_value,
};
use super::{CancellationCheck, Error};
use crate::guild::InputError;

pub const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long a program may take to load MPI, and how long a fork server may take to answer.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// A program that prints more than this before it loads MPI is not an MPI program.
const MAX_STARTUP_OUTPUT_BYTES: u64 = 8 << 20;

pub struct ForkServer {
    child: Child,
    /// Closing it makes the server terminate its descendants, and exit.
    requests: Option<PipeWriter>,
    replies: PipeReader,
}

/// Returns a path by which another process can open this process's `file`.
pub fn get_descriptor_path(file: &impl AsRawFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// Returns the index of a server that has a reply or has exited, or `None` after `timeout`.
pub fn wait_for_reply(servers: &[ForkServer], timeout: Duration) -> Option<usize> {
    let mut entries: Vec<_> =
        servers.iter().map(|server| PollFd::from_borrowed_fd(server.replies.as_fd(), PollFlags::IN)).collect();
    poll(&mut entries, Timespec::try_from(timeout).ok().as_ref()).ok()?;
    entries.iter().position(|entry| !entry.revents().is_empty())
}

impl ForkServer {
    pub fn start(
        part: &Part,
        library: &File,
        shared_memory: &File,
        directory: &Path,
        is_cancelled: CancellationCheck<'_>,
    ) -> Result<(Self, ServerInfo), Error> {
        // The server opens its ends by path, because a wrapper script may close inherited descriptors.
        let ((request_reader, request_writer), (reply_reader, reply_writer)) = (io::pipe()?, io::pipe()?);
        let channels = [
            get_descriptor_path(&request_reader),
            get_descriptor_path(&reply_writer),
            get_descriptor_path(shared_memory),
        ];
        let output_path = directory.join(format!("output-{}.txt", part.ranks.start));
        let output = File::create(&output_path)?;
        let mut command = Command::new(&part.command[0]);
        configure_environment(&mut command, &get_descriptor_path(library));
        command.args(&part.command[1..]).env(CHANNELS_VARIABLE, channels.join(":")).env(DIRECTORY_VARIABLE, directory);
        // In its own process group, it does not get the terminal's Ctrl-C.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
        let name = Path::new(&part.command[0]).display();
        let child = command.spawn().map_err(|error| InputError(format!("{name} cannot be started: {error}")))?;
        let mut server = Self { child, requests: None, replies: reply_reader };

        let start = Instant::now();
        let problem = loop {
            if wait_for_reply(std::slice::from_ref(&server), POLL_INTERVAL).is_some() {
                server.requests = Some(request_writer);
                return Ok((server.read_reply().map(|info| (server, info)))?);
            } else if is_cancelled() {
                return Err(Error::Cancelled);
            } else if let Some(status) = server.child.try_wait()? {
                break format!("is a non-MPI program, or fails early: it ended before it called MPI_Init ({status})");
            } else if start.elapsed() > RESPONSE_TIMEOUT || output.metadata()?.len() > MAX_STARTUP_OUTPUT_BYTES {
                break "is a non-MPI program: it keeps running, but does not call MPI_Init".into();
            }
        };
        drop(server);
        Err(InputError(format!("{name} {problem}{}", describe_last_output(&fs::read(output_path)?))).into())
    }

    pub fn send_request(&self, request: &Request) -> io::Result<()> {
        write_value(self.requests.as_ref().ok_or(io::ErrorKind::BrokenPipe)?, request)
    }

    pub fn read_reply<T: Encode>(&self) -> io::Result<T> {
        wait_for_reply(std::slice::from_ref(self), RESPONSE_TIMEOUT).ok_or(io::ErrorKind::TimedOut)?;
        read_value(&self.replies)
    }

    pub fn read_log(&self) -> io::Result<Vec<u8>> {
        read_frame(&self.replies)
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        if self.requests.take().is_some() {
            while self.read_reply::<bool>().is_ok() {}
        }
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
    }
}

/// Returns a sentence that follows an error message, or nothing if there is no output.
pub fn describe_last_output(output: &[u8]) -> String {
    let lines = list_last_lines(output, 3);
    if lines.is_empty() { String::new() } else { format!(". Its last output: {}", lines.join(" | ")) }
}
