//! Restarts the process that uses MPI as a fork server, with the same addresses in every run.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use crate::mpi::library::find_library_path;

/// The path of the program's MPI library. Only a fork server has this variable.
pub const LIBRARY_VARIABLE: &str = "GILDIA_JUDGE_MPI";
const PADDING_VARIABLES: [&str; 2] = ["GILDIA_JUDGE_PADDING", "GILDIA_JUDGE_PARITY"];
/// The environment is at the top of the stack, so its size is rounded up to a multiple of this.
const ENVIRONMENT_ALIGNMENT: usize = 32 << 10;

static PROGRAM_TEMPORARY_DIRECTORY: OnceLock<Option<OsString>> = OnceLock::new();
static INITIAL_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

pub fn prepare_restart() {
    INITIAL_DIRECTORY.get_or_init(|| env::current_dir().unwrap_or(".".into()));
    // SAFETY: this option takes a signal number. Until a fork server exists, nothing else notices a killed judge.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize) };
}

/// Returns whether address space layout randomization was disabled.
pub fn set_address_randomization(is_enabled: bool) -> bool {
    const QUERY: u64 = 0xffff_ffff;
    // SAFETY: `personality` takes no pointer.
    unsafe {
        let (flags, flag) = (libc::personality(QUERY).max(0), libc::ADDR_NO_RANDOMIZE);
        libc::personality(if is_enabled { flags & !flag } else { flags | flag } as u64);
        flags & flag != 0
    }
}

pub fn restart_as_server() {
    super::exit_with_error(&execute_self().unwrap_or_else(|error| error))
}

/// Returns the error of the failed `exec`.
fn execute_self() -> io::Result<io::Error> {
    let library_path =
        find_library_path().ok_or_else(|| io::Error::other("the program's MPI library is static or unknown"))?;
    let mut variables: Vec<_> = env::vars_os().collect();
    variables.push((LIBRARY_VARIABLE.into(), OsStr::from_bytes(library_path.to_bytes()).into()));
    // Lazy binding would leave the resolver's leftovers on the stack.
    variables.retain(|(name, _)| name != "LD_BIND_NOW");
    variables.push(("LD_BIND_NOW".into(), "1".into()));
    let padding_count = 2 - variables.len() % 2;
    variables.extend(PADDING_VARIABLES[..padding_count].iter().map(|name| (name.into(), "".into())));
    let size: usize =
        variables.iter().map(|(name, value)| name.len() + value.len() + "=\0".len() + size_of::<usize>()).sum();
    variables
        .last_mut()
        .expect("there is a padding variable")
        .1
        .push("-".repeat(ENVIRONMENT_ALIGNMENT - size % ENVIRONMENT_ALIGNMENT));

    set_address_randomization(false);
    let mut arguments = env::args_os();
    let mut command = Command::new(env::current_exe()?);
    command.arg0(arguments.next().unwrap_or_default()).args(arguments).current_dir(INITIAL_DIRECTORY.wait());
    Ok(command.env_clear().envs(variables).exec())
}

/// Removes the variables that would make a rank's child process a fork server.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn remove_server_variables() {
    for name in
        [crate::protocol::CHANNELS_VARIABLE, LIBRARY_VARIABLE, "LD_BIND_NOW"].into_iter().chain(PADDING_VARIABLES)
    {
        // SAFETY: the caller guarantees that no other thread reads the environment.
        unsafe { env::remove_var(name) };
    }
}

/// Makes MPI create its session files in `directory`, which the judge removes.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn redirect_temporary_files(directory: &Path) {
    PROGRAM_TEMPORARY_DIRECTORY.get_or_init(|| env::var_os("TMPDIR"));
    // SAFETY: the caller guarantees that no other thread reads the environment.
    unsafe { env::set_var("TMPDIR", directory) };
}

/// # Safety
/// No other thread may read the environment.
pub unsafe fn restore_temporary_directory() {
    // SAFETY: the requirements are the same.
    unsafe {
        match PROGRAM_TEMPORARY_DIRECTORY.wait() {
            Some(directory) => env::set_var("TMPDIR", directory),
            None => env::remove_var("TMPDIR"),
        }
    }
}
