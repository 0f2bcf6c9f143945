//! The time and memory to grade a class.

use std::{env, fs, os::unix::fs::symlink};

use itertools::Itertools;

use crate::measure::{PROJECT_DIRECTORY, create_gildia_command, measure_time_and_memory, print_table_header};

/// Repeats the submissions of the example course's first assignment to fill each class.
pub fn measure_grading() {
    let assignment = format!("{PROJECT_DIRECTORY}/examples/course/k-of-n");
    let entries = fs::read_dir(format!("{assignment}/submissions")).unwrap();
    let sources = entries.map(|entry| entry.unwrap().path()).sorted().collect_vec();
    let compiler = env::var("MPICC").unwrap_or("mpicc".into());
    print_table_header("Grading a class", "submissions | runs of each | seconds | largest process, MiB");
    for (submission_count, run_count) in [(30, 100), (30, 2), (300, 2)] {
        let class = format!("{submission_count}-{run_count}");
        let names = (0..submission_count).map(|index| format!("student-{class}-{index}")).collect_vec();
        names.iter().zip(sources.iter().cycle()).for_each(|(name, source)| symlink(source, name).unwrap());
        let mut command = create_gildia_command(&format!("grade -n 5 --runs {run_count} -o results-{class}"));
        command.arg(format!("--rules={assignment}/rules.toml"));
        command.arg(format!("--build={compiler} -g -I'{assignment}' *.c -o program -pthread"));
        let [seconds, memory] = measure_time_and_memory(command.args(&names).args(["--", "./program"]));
        println!("| {submission_count} | {run_count} | {seconds:.0} | {memory:.0} |");
    }
}
