//! Runs a child process within limits of time and output, and leaves none of its process group.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::guild::{Nanos, escape_control_characters, format_bytes, format_time};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The time in which a process must clean up after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const KEPT_OUTPUT_BYTES: u64 = 256 << 10;

/// Runs `command`, whose output goes to `outputs`: standard output and error. The inner error says which limit ended it.
pub fn run_process(
    mut command: Command,
    outputs: [&File; 2],
    timeout: Nanos,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<Result<ExitStatus, String>> {
    command.stdin(Stdio::null()).stdout(outputs[0].try_clone()?).stderr(outputs[1].try_clone()?).process_group(0);
    let (mut child, start) = (command.spawn()?, Instant::now());
    let result = loop {
        let is_flooded =
            outputs.iter().any(|output| output.metadata().is_ok_and(|metadata| metadata.len() > MAX_OUTPUT_BYTES));
        if let Some(status) = child.try_wait()? {
            break Ok(Ok(status));
        } else if is_cancelled() {
            break Err(io::ErrorKind::Interrupted.into());
        } else if start.elapsed() > Duration::from_nanos(timeout) {
            break Ok(Err(format!("took more than {}", format_time(timeout))));
        } else if is_flooded {
            break Ok(Err(format!("printed more than {}", format_bytes(MAX_OUTPUT_BYTES))));
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    terminate_group(&mut child)?;
    result
}

fn terminate_group(child: &mut Child) -> io::Result<()> {
    let (group, start) = (Pid::from_child(child), Instant::now());
    kill_process_group(group, Signal::TERM).ok();
    while child.try_wait()?.is_none() && start.elapsed() < GRACE_PERIOD {
        std::thread::sleep(POLL_INTERVAL);
    }
    kill_process_group(group, Signal::KILL).ok();
    child.wait().map(drop)
}

/// Returns the start of `output` as plain text, without colour codes or control characters.
pub fn read_output(mut output: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    output.rewind()?;
    output.take(KEPT_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
    let mut text: String =
        text.lines().map(|line| escape_control_characters(&line.replace('\t', " ")) + "\n").collect();
    if output.metadata()?.len() > KEPT_OUTPUT_BYTES {
        text += "[gildia: the rest is left out]\n";
    }
    Ok(text)
}
