//! The environment of the judged program.

use std::env;
use std::ffi::OsString;
use std::process::Command;

/// With any of these, MPI would try to join the launcher or the batch job that started the judge.
const LAUNCHER_PREFIXES: [&str; 7] =
    ["OMPI_COMM_", "OMPI_MCA_ess", "OMPI_MCA_orte_", "PMI_", "PMIX_", "SLURM_", "HYDI_"];

const FIXED_VARIABLES: [(&str, &str); 16] = [
    // MPI runs as a singleton, with no daemon, transport, signal handler or memory hook.
    ("OMPI_MCA_ess_singleton_isolated", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self"),
    ("OMPI_MCA_osc", "^ucx"),
    ("OMPI_MCA_opal_signal", ""),
    ("UCX_TLS", "self"),
    ("UCX_MEM_EVENTS", "no"),
    ("UCX_ERROR_SIGNALS", ""),
    ("FI_PROVIDER", "tcp"),
    ("FI_TCP_IFACE", "lo"),
    ("HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml,-linuxio,-pci"),
    // Python prints at once, and keeps its objects where the state hash covers them.
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONMALLOC", "malloc"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // An OpenMP thread blocks without first counting in a busy-wait.
    ("OMP_WAIT_POLICY", "passive"),
    ("GOMP_SPINCOUNT", "0"),
];

/// These follow the user's own options, and so override them. MPI leaks memory, and the judge owns the signal stacks.
const SANITIZER_OPTIONS: [(&str, &str); 2] = [
    ("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0:use_sigaltstack=0"),
    (
        "TSAN_OPTIONS",
        "halt_on_error=1:use_sigaltstack=0:atexit_sleep_ms=0:report_thread_leaks=0:report_signal_unsafe=0",
    ),
];

/// Makes `command` preload `library_path`.
pub fn configure_environment(command: &mut Command, library_path: &str) {
    for (name, _) in env::vars_os() {
        if LAUNCHER_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.envs(FIXED_VARIABLES);
    // The default would depend on the machine.
    command.env("OMP_NUM_THREADS", env::var_os("OMP_NUM_THREADS").unwrap_or("2".into()));
    for (name, options) in SANITIZER_OPTIONS {
        command.env(name, join_list([env::var_os(name), Some(options.into())]));
    }
    command.env("LD_PRELOAD", join_list([Some(library_path.into()), env::var_os("LD_PRELOAD")]));
}

fn join_list(items: [Option<OsString>; 2]) -> OsString {
    items.into_iter().flatten().collect::<Vec<_>>().join(":".as_ref())
}
