//! Helpers that run and time commands and print Markdown tables.

use std::{
    env, fs,
    process::{Command, Stdio},
    time::Instant,
};

use crate::launch::GILDIA;

pub const PROJECT_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");
const ROUND_COUNT: usize = 3;

/// Returns the median of each metric over `ROUND_COUNT` rounds. Measure compared programs in the same round, so that
/// background load affects them equally.
pub fn measure_medians<const N: usize>(mut run_round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..ROUND_COUNT).map(|_| run_round()).collect();
    std::array::from_fn(|metric_index| {
        let mut values: Vec<f64> = rounds.iter().map(|round| round[metric_index]).collect();
        values.sort_by(f64::total_cmp);
        values[ROUND_COUNT / 2]
    })
}

pub fn measure_seconds(operation: impl FnOnce()) -> f64 {
    let start_time = Instant::now();
    operation();
    start_time.elapsed().as_secs_f64()
}

pub fn create_gildia_command(arguments: &str) -> Command {
    let mut command = Command::new(GILDIA);
    command.args(arguments.split_whitespace());
    command
}

/// Compiles the MPI program at `source_path`, relative to the project directory. Returns the executable's path.
pub fn compile_program(source_path: &str, executable_name: &str) -> String {
    let mut compiler = Command::new(env::var("MPICC").unwrap_or("mpicc".into()));
    compiler.arg(format!("{PROJECT_DIRECTORY}/{source_path}"));
    capture_stdout(compiler.args(["-O2", "-pthread", "-o", executable_name]));
    format!("./{executable_name}")
}

pub fn capture_stdout(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the wall-clock seconds of `command` and the peak RSS of its largest process in MiB. Redirects its standard
/// output to the file `stdout`.
pub fn measure_time_and_memory(command: &Command) -> [f64; 2] {
    let mut timed_command = Command::new("/usr/bin/time");
    timed_command.args(["-f", "%M", "-o", "peak"]).arg(command.get_program()).args(command.get_args());
    timed_command
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .stdout(fs::File::create("stdout").unwrap());
    let seconds = measure_seconds(|| drop(capture_stdout(&mut timed_command)));
    [seconds, fs::read_to_string("peak").unwrap().trim().parse::<f64>().unwrap() / 1024.0]
}

pub fn print_table_header(title: &str, columns: &str) {
    println!("\n{title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

/// Formats `value`, or a dash if it is NaN, which means that it was not measured.
pub fn format_cell(value: f64, precision: usize, unit: &str) -> String {
    if value.is_nan() { "–".into() } else { format!("{value:.precision$}{unit}") }
}
