//! The fork server. It takes over the program's process before its constructors, initializes MPI once, and forks all
//! ranks of each run.

mod descendants;
mod directories;
mod launch;
mod limits;
mod rank;
mod setup;
mod supervisor;

use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::{env, io};

use crate::mpi::{library, lifecycle};
use crate::posix::files::enable_overlay;
use crate::protocol::{CHANNELS_VARIABLE, DIRECTORY_VARIABLE};
use crate::runtime::{Call, Outcome};

/// The fork server runs this far below the frames of the program's `main`, and clears the stack in between.
const CLEARED_STACK_BYTES: usize = 128 << 10;

// SAFETY: the handler reads no argument.
intercept!(unsafe Everywhere { "__libc_start_main" => start_process, });

/// Runs at the start of every process that has loaded this library.
fn start_process(call: &mut Call) -> Outcome {
    let Some(directory) = env::var_os(DIRECTORY_VARIABLE) else { return Outcome::FORWARD };
    if env::var_os(CHANNELS_VARIABLE).is_none() {
        // This is a child process of a rank.
        enable_overlay(Path::new(&directory));
    } else if env::var_os(launch::LIBRARY_VARIABLE).is_some() {
        serve_below_cleared_stack(Path::new(&directory), call.get_stack_pointer());
    } else {
        launch::prepare_restart();
        if library::is_library_linked() {
            launch::restart_as_server();
        }
        // An interpreter loads MPI later, and a wrapper script never does.
        lifecycle::FIRST_USE_HOOK.get_or_init(|| launch::restart_as_server);
    }
    Outcome::FORWARD
}

/// Returns only in a rank.
#[inline(never)]
fn serve_below_cleared_stack(directory: &Path, stack_end: usize) {
    let cleared_stack = [0_u8; CLEARED_STACK_BYTES];
    black_box(&cleared_stack);
    serve_runs(directory, stack_end);
    black_box(&cleared_stack);
}

#[inline(never)]
fn serve_runs(directory: &Path, stack_end: usize) {
    match setup::create_server(directory, stack_end).and_then(supervisor::Server::handle_requests) {
        Ok(()) => {}
        Err(error) => exit_with_error(&error),
    }
}

fn exit_with_error(error: &io::Error) -> ! {
    writeln!(io::stderr(), "{error}").ok();
    exit_process(1)
}

/// Exits without the exit handlers of the program and of its MPI.
fn exit_process(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointer.
    unsafe { libc::_exit(code) }
}
