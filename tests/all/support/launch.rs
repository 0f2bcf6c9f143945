//! Launches MPI jobs and finds their ranks' processes, for the tests and the benchmark.

use std::{env, process::Command};

pub const GILDIA: &str = env!("CARGO_BIN_EXE_gildia");
pub const ZERO_TIMES: &str = "--paperwork-time 0 --robbery-time 0 --quarantine-time 0";
pub const SHORT_TIMES: &str = "--paperwork-time 3ms --robbery-time 7ms --quarantine-time 3ms";

/// Allows oversubscription and running as root under any MPI, and restricts transports to shared memory and loopback.
pub const MPI_SETTINGS: [(&str, &str); 10] = [
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "^tcp,openib,ofi,uct,usnic,smcuda"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("UCX_TLS", "self,sm"),
    ("HYDRA_IFACE", "lo"),
    ("FI_TCP_IFACE", "lo"),
];

pub fn get_launcher_name() -> String {
    env::var("MPIRUN").unwrap_or("mpirun".into())
}

/// Creates the launcher command, with a job timeout of `timeout_seconds`.
pub fn create_launcher_command(timeout_seconds: u32) -> Command {
    let mut command = Command::new(get_launcher_name());
    command.envs(MPI_SETTINGS).env("MPIEXEC_TIMEOUT", timeout_seconds.to_string());
    command
}

pub fn create_mpirun_command(rank_count: u32, options: &str, timeout_seconds: u32) -> Command {
    let mut command = create_launcher_command(timeout_seconds);
    command.args(["-np", &rank_count.to_string(), GILDIA]).args(options.split_whitespace());
    command
}

/// Lists the process ids of a job's ranks: the leaves of the launcher's process tree.
pub fn list_rank_pids(launcher_pid: u32) -> Vec<u32> {
    let pgrep_output = Command::new("pgrep").args(["-P", &launcher_pid.to_string()]).output().unwrap().stdout;
    let children = String::from_utf8(pgrep_output).unwrap();
    let list_leaf_pids = |child_pid: u32| {
        Some(list_rank_pids(child_pid)).filter(|rank_pids| !rank_pids.is_empty()).unwrap_or(vec![child_pid])
    };
    children.lines().flat_map(|child_pid| list_leaf_pids(child_pid.parse().unwrap())).collect()
}
