//! The judge's speed, time to a shrunk report, and repeatability.

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use serde_json::Value;

use crate::launch::{GILDIA, MPI_SETTINGS};
use crate::measure::{PROJECT_DIRECTORY, compile_program, format_cell, measure_seconds, print_table_header};

const INVOCATION_COUNT: u64 = 5;
/// The invocations of one seed. The second half run at once, which overloads the machine.
const REPETITION_COUNT: usize = 100;
const CONCURRENT_JUDGE_COUNT: usize = 10;

/// Each element of `faulty_programs` and `correct_programs` is the path of a rules file followed by a command.
pub fn measure_judge(baseline_path: Option<&Path>, faulty_programs: &[String], correct_programs: &[String]) {
    let compile = |rules_path: &str, source_path: &str, name| {
        format!("{PROJECT_DIRECTORY}/{rules_path} {}", compile_program(source_path, name))
    };
    let compile_case = |name| {
        compile("tests/programs/judge/cases/section.toml", &format!("tests/programs/judge/cases/{name}.c"), name)
    };
    let (boat, threads) = (compile("examples/boat.toml", "examples/boat.c", "boat"), compile_case("ricart_agrawala"));
    let guild = compile("tests/programs/judge/guild.toml", "tests/programs/judge/guild.c", "guild");

    print_table_header(
        "The default command",
        "correct program | verdict | runs | seconds | runs per second | baseline | ratio",
    );
    for program in [&boat, &format!("{threads} correct"), &guild].into_iter().chain(correct_programs) {
        let (summary, seconds) = run_judge(GILDIA.as_ref(), program, "out", "--seed 1");
        let baseline_rate = baseline_path.map_or(f64::NAN, |path| {
            let (summary, seconds) = run_judge(path, program, "baseline", "--seed 1 --runs 2");
            count_runs(&summary) / seconds
        });
        let (verdict, rate) = (summary["verdict"].as_str().unwrap(), count_runs(&summary) / seconds);
        let (baseline, ratio) = (format_cell(baseline_rate, 2, ""), format_cell(rate / baseline_rate, 0, "x"));
        println!(
            "| `{}` | {verdict} | {} | {seconds:.1} | {rate:.1} | {baseline} | {ratio} |",
            get_command(program),
            count_runs(&summary)
        );
    }

    print_table_header(
        "To a shrunk report: median (maximum)",
        "faulty program | invocations that find it | seconds | choices",
    );
    let own_programs = ["lost_wakeup", "check_then_act", "stale_clock"].map(|mode| format!("{threads} {mode}"));
    for program in [format!("{boat} hasty")].iter().chain(&own_programs).chain(faulty_programs) {
        let results = (0..INVOCATION_COUNT)
            .map(|index| run_judge(GILDIA.as_ref(), program, "out", &format!("--seed {}", 1001 * index + 1)));
        let (choice_counts, seconds): (Vec<_>, Vec<_>) =
            results.filter_map(|(summary, seconds)| Some((summary["choice_count"].as_f64()?, seconds))).unzip();
        let (found_count, seconds, choices) =
            (seconds.len(), format_median_and_maximum(seconds, 1), format_median_and_maximum(choice_counts, 0));
        println!("| `{}` | {found_count} of {INVOCATION_COUNT} | {seconds} | {choices} |", get_command(program));
    }

    print_table_header("One seed, half of the times under load", "invocations | distinct traces");
    println!("| {REPETITION_COUNT} | {} |", count_distinct_traces(&boat));
}

fn count_distinct_traces(program: &str) -> usize {
    let read_trace = |index: usize| {
        run_judge(GILDIA.as_ref(), program, &format!("repeat-{index}"), "--seed 2 --runs 1");
        fs::read(format!("repeat-{index}/run-1/trace.jsonl")).unwrap()
    };
    let mut traces = (0..REPETITION_COUNT / 2).map(read_trace).collect_vec();
    for _ in 0..REPETITION_COUNT / 2 / CONCURRENT_JUDGE_COUNT {
        std::thread::scope(|scope| {
            let workers = (0..CONCURRENT_JUDGE_COUNT).map(|index| scope.spawn(move || read_trace(index))).collect_vec();
            traces.extend(workers.into_iter().map(|worker| worker.join().unwrap()));
        });
    }
    traces.into_iter().unique().count()
}

/// Returns the summary and the wall-clock seconds.
fn run_judge(executable: &Path, program: &str, output_directory: &str, options: &str) -> (Value, f64) {
    let arguments = format!("judge -n 5 -o {output_directory} --force --summary - {options} --rules {program}");
    let mut summary = Value::Null;
    let seconds = measure_seconds(|| {
        let output = Command::new(executable).envs(MPI_SETTINGS).args(arguments.split_whitespace()).output().unwrap();
        summary = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    });
    (summary, seconds)
}

fn get_command(program: &str) -> &str {
    program.split_once(' ').map_or(program, |(_, command)| command)
}

fn count_runs(summary: &Value) -> f64 {
    summary["runs"].as_array().unwrap().len() as f64
}

fn format_median_and_maximum(mut values: Vec<f64>, precision: usize) -> String {
    values.sort_by(f64::total_cmp);
    let [median, maximum] = [values.get(values.len() / 2), values.last()]
        .map(|value| format_cell(*value.unwrap_or(&f64::NAN), precision, ""));
    format!("{median} ({maximum})")
}
