//! The benchmark that produces the tables of docs/performance.md. Run it with scripts/bench.

mod audit;
mod commands;
mod grade;
mod growth;
mod judge;
#[path = "../../tests/all/support/launch.rs"]
mod launch;
mod log;
mod measure;
mod mpi;
mod sim;

use std::{env, path::PathBuf};

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Options {
    /// Executable of the peer implementation to compare with
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// Absolute path of another gildia executable, whose judge is timed beside this one
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Rules file and command of a faulty program that the judge should fail, with absolute paths; repeatable
    #[arg(long, value_name = "'RULES COMMAND'")]
    faulty: Vec<String>,
    /// Rules file and command of a correct program that the judge must pass, with absolute paths; repeatable
    #[arg(long, value_name = "'RULES COMMAND'")]
    correct: Vec<String>,
    /// Sections to run [default: all but soak]
    sections: Vec<Section>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    Mpi,
    Waiting,
    Log,
    Sim,
    Audit,
    Growth,
    Commands,
    Page,
    Live,
    Judge,
    Grade,
    Soak,
}

fn main() {
    let Options { peer: peer_path, faulty: faulty_programs, correct: correct_programs, baseline, mut sections, .. } =
        Options::parse();
    // cargo changes the working directory, so resolve `--peer` against the directory in which scripts/bench was run.
    let peer_path =
        peer_path.map(|peer_path| PathBuf::from(env::var_os("GILDIA_BENCH_FROM").unwrap_or_default()).join(peer_path));
    if sections.is_empty() {
        sections.extend(Section::value_variants().iter().filter(|&&section| section != Section::Soak));
    }
    for section in sections {
        let directory = tempfile::tempdir().unwrap();
        env::set_current_dir(&directory).unwrap();
        match section {
            Section::Mpi => {
                mpi::measure_throughput(peer_path.as_deref());
                mpi::compare_with_ping_pong();
            }
            Section::Waiting => mpi::measure_waiting_cost(peer_path.as_deref()),
            Section::Log => log::measure_log(),
            Section::Growth => growth::measure_growth(),
            Section::Grade => grade::measure_grading(),
            Section::Sim => sim::compare_with_simcore(),
            Section::Audit => audit::compare_with_parsing(),
            Section::Commands => commands::measure_commands(),
            Section::Page => commands::measure_page(),
            Section::Live => commands::measure_live_pages(),
            Section::Judge => judge::measure_judge(baseline.as_deref(), &faulty_programs, &correct_programs),
            Section::Soak => mpi::run_soak_test(),
        }
    }
}
