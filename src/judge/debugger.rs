//! Replays a run with one rank under gdb. Only one thread runs at a time, so the job waits while that rank is stopped.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::protocol::RunOptions;
use super::{Error, Executor, Judge, Schedule};
use crate::guild::InputError;

/// The preloaded library single-steps a busy-wait, so gdb passes on each `SIGTRAP` that is not its own.
const GDB_SCRIPT: &str = "\
set confirm off
set print thread-events off
handle SIGSYS SIG63 nostop noprint pass
catch signal SIGTRAP
condition $bpnum $_siginfo.si_code == 2 && !$_isvoid($eflags) && $eflags & 0x100
commands
silent
signal SIGTRAP
end
echo gildia: this rank stops at main, and again when the run ends.\\n
tbreak main
continue
";

/// Returns when gdb exits.
pub fn debug_rank(judge: &Judge<'_>, executor: &mut Executor<'_>, schedule: &Schedule, rank: u32) -> Result<(), Error> {
    let options =
        RunOptions { debugged_rank: Some(rank), real_time_limit: u64::MAX, ..judge.create_options(schedule, false) };
    let job = executor.get_job(&|| false)?;
    let process_id = job.start_run(judge.program, &options)?[rank as usize];
    let script = tempfile::NamedTempFile::new()?;
    std::fs::write(&script, GDB_SCRIPT)?;
    let mut command = Command::new("gdb");
    command
        .args(["--quiet", "-iex", "set print symbol-loading off", "--pid", &process_id.to_string(), "-x"])
        .arg(script.path());
    let mut gdb = command.spawn().map_err(|error| InputError(format!("cannot start gdb: {error}")))?;
    while gdb.try_wait()?.is_none() {
        if job.poll_ending()?.is_some() {
            // The rank may have exited, and its id may belong to another process by now.
            let status = std::fs::read_to_string(format!("/proc/{process_id}/status")).unwrap_or_default();
            let traced_process =
                Pid::from_raw(process_id).filter(|_| status.contains(&format!("TracerPid:\t{}\n", gdb.id())));
            traced_process.map(|id| kill_process(id, Signal::INT));
            gdb.wait()?;
        }
    }
    Ok(job.stop_run()?)
}
