//! Adds two house locks to gildia's command line: `locks sim`, `locks check`, `mpirun -np 6 locks` and all the rest.
//! docs/code.md explains how to write your own.

mod coordinator;
mod retrying;

use gildia::cli::{main_with_locks, register_lock};

fn main() -> std::process::ExitCode {
    main_with_locks(&[register_lock::<coordinator::Coordinator>(), register_lock::<retrying::Retrying>()])
}
