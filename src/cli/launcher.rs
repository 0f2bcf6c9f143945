//! Detects the MPI launcher from environment variables.

use std::env;

use crate::driver::mpi::Job;
use anyhow::{Result, bail};

use super::{Cli, program};

const SRUN_NAME: &str = "Slurm's srun";
/// Each launcher's name, and its environment variables for the job size and this process's rank.
const LAUNCHERS: [(&str, &str, &str); 3] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("MPICH's mpirun (or srun --mpi=pmi2)", "PMI_SIZE", "PMI_RANK"),
    (SRUN_NAME, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
];

pub struct LaunchInfo {
    name: &'static str,
    process_count: u32,
    rank: u32,
}

impl LaunchInfo {
    /// Returns `None` unless a launcher started several processes. Call it before `MPI_Init`, which may change the
    /// variables.
    pub fn from_environment() -> Option<Self> {
        let read_number = |name| env::var(name).ok()?.parse().ok();
        let mut candidates = LAUNCHERS.iter().filter_map(|&(name, size_variable, rank_variable)| {
            Some(Self { name, process_count: read_number(size_variable)?, rank: read_number(rank_variable)? })
        });
        candidates.next().filter(|launch_info| launch_info.process_count > 1)
    }

    pub fn is_first_rank(&self) -> bool {
        self.rank == 0
    }

    /// Whether the launcher is guaranteed to provide MPI. A Slurm job step may be a plain shell.
    pub fn provides_mpi(&self) -> bool {
        self.name != SRUN_NAME
    }
}

/// Whether the arguments, valid or not, select the MPI run. A subcommand, even a misspelled one, is the first argument.
pub fn is_mpi_run(parse_result: &Result<Cli, clap::Error>) -> bool {
    match parse_result {
        Ok(cli) => cli.command.is_none(),
        Err(_) => {
            env::args_os().nth(1).is_some_and(|first_argument| first_argument.as_encoded_bytes().starts_with(b"-"))
        }
    }
}

/// Fails if `job` has only one rank, with an error that names the likely cause.
pub fn check_world_size(job: &Job, launch_info: Option<&LaunchInfo>) -> Result<()> {
    match launch_info {
        _ if job.get_rank_count() > 1 => Ok(()),
        Some(LaunchInfo { name: launcher_name, process_count, .. }) => bail!(
            "this gildia uses {}, but was started by another MPI's launcher, {launcher_name}: each of its {process_count} processes has world size 1. \
             Use the mpirun of that library, or build gildia with the launcher's MPI",
            Job::get_library_version()
        ),
        None => bail!(
            "the MPI world size is 1, but a pair needs 2 ranks. Start 2 or more with a launcher, as in \
             `mpirun -np 6 ./{0}`, or use `{0} sim`, which needs no launcher",
            program::get_name()
        ),
    }
}
