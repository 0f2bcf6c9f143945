//! Tests that run under mpirun. Every run that starts a thief is audited.

mod example;
#[cfg(target_os = "linux")]
mod judge;
#[cfg(target_os = "linux")]
mod log;
#[cfg(target_os = "linux")]
mod runs;
mod termination;
mod usage_errors;

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::support::{CommandOutput, TestDirectory, launch};

/// Serializes MPI jobs, so that a leaked process or file can be attributed to one job.
pub fn acquire_job_lock() -> MutexGuard<'static, ()> {
    static JOB_MUTEX: Mutex<()> = Mutex::new(());
    JOB_MUTEX.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the path of a Python interpreter whose mpi4py uses the MPI library under test.
#[cfg(target_os = "linux")]
fn get_python_path() -> String {
    std::env::var("MPI_PYTHON").unwrap_or("/usr/bin/python3".into())
}

impl TestDirectory {
    fn run_mpi_job(&self, rank_count: u32, options: &str) -> CommandOutput {
        let _job_lock = acquire_job_lock();
        self.run_command(&mut launch::create_mpirun_command(rank_count, options, 120))
    }
}
