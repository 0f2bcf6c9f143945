//! The simulated calls return what real ones do, and create the order that MPI guarantees.

use std::process::Command;

use itertools::Itertools;
use regex::Regex;

use super::compile_submission;
use crate::mpi::{acquire_job_lock, get_python_path};
use crate::support::{TestDirectory, get_project_path, launch, parse_json_lines};

/// Judges a program that ends by itself, under each strategy.
fn run_to_completion(directory: &TestDirectory, rank_count: usize, command: &str) {
    directory.run_judge(&format!("-n {rank_count} --runs 4 --time-limit 1day -- {command}")).assert_exit_code(3);
    assert_eq!(directory.read_summary()["doubts"].as_array().unwrap().len(), 1, "{}", directory.read_file("s.json"));
}

/// Formats each rank's events: "tag 1>2" is a send to rank 2, and "2#0" the receive of rank 2's first message.
fn format_events(directory: &TestDirectory, run_number: u32) -> Vec<String> {
    let events = parse_json_lines(&directory.read_file(&format!("out/run-{run_number}/trace.jsonl")));
    let format_event = |event: &serde_json::Value| match event["ev"].as_str()? {
        "send" => Some(format!("{}>{}", event["kind"].as_str()?.trim_start_matches("MPI_"), event["to"])),
        "recv" => Some(format!("{}#{}", event["from"], event["id"])),
        _ => event["text"].as_str().map(String::from),
    };
    let histories = events[1..].chunk_by(|left, right| left["rank"] == right["rank"]);
    histories.map(|history| history.iter().filter_map(format_event).join(", ")).collect()
}

fn assert_events(directory: &TestDirectory, command: &str, expected: &[&str]) {
    run_to_completion(directory, expected.len(), command);
    for run_number in 1..=4 {
        assert_eq!(format_events(directory, run_number), expected, "{command}");
    }
}

#[test]
fn each_call_creates_the_order_that_it_guarantees() {
    let directory = compile_submission("tests/programs/judge/calls.c", "");
    let long_line = "0".repeat(1000);
    let lines =
        format!("one 1 line, another thread, error, a, b, child, newline first, tag 1>0, {long_line}, 0#0, unfinished");
    for (mode, expected) in [
        (
            "modes",
            &["tag 1>1, tag 2>1, tag 3>1, 1#0, tag 4>1, tag 5>0, 0#4", "0#1, 0#0, Ssend receipt>0, 0#2, 0#3"][..],
        ),
        ("completions", &[&["tag 1>1"; 10].join(", "), "0#1, 0#0, 0#3, 0#2, 0#4, 0#5, 0#6, 0#7, 0#9, 0#8"]),
        ("exchanges", &["tag 1>1, tag 1>1, tag 2>1, 1#0, tag 3>1, 1#1", "0#0, 0#1, tag 2>0, 0#2, tag 3>0, 0#3"]),
        ("probes", &[&["tag 1>1"; 4].join(", "), "0#0, probed, 0#1, 0#2, probed, 0#3"]),
        ("communicators", &["Comm_split>1, 1#0, tag 1>1, tag 1>1, tag 1>1", "Comm_split>0, 0#0, 0#3, 0#2, 0#1"]),
        (
            "collectives",
            &[
                "1#0, 1#2, 2#0, Scan>1, Scan>2, Ibarrier>1, Ibarrier>2, between, 1#4, 2#2",
                "Bcast>0, Bcast>2, Reduce>0, 2#1, Scan>2, 0#0, Ibarrier>0, Ibarrier>2, between, 0#2, 2#3",
                "1#1, Reduce>0, Gatherv>1, 0#1, 1#3, Ibarrier>0, Ibarrier>1, between, 0#3, 1#5",
            ],
        ),
        ("lines", &[&lines]),
        ("hours", &["tag 1>0, awake, 0#0"]),
        ("listeners", &[""]),
    ] {
        assert_events(&directory, &format!("./program {mode}"), expected);
    }
    directory.write_file("wrapper.sh", "echo script; ./program hours; echo over");
    assert_events(&directory, "sh wrapper.sh", &["tag 1>0, awake, 0#0"]);
}

#[test]
fn cpp_streams_and_python_objects_are_covered() {
    let directory = compile_submission("tests/programs/judge/streams.cpp", "");
    assert_events(&directory, "./program", &["early, number 1, tag 1>0, 0#0, done"]);
    let expected = [
        "sending 2, tag 1>1, tag 2>1, Barrier>1, 1#0, Allgatherv>1, 1#1, 1 0",
        "0#0, first, 0#1, second, Barrier>0, 0#2, Allgatherv>0, 0#3, 1 0",
    ];
    let script_path = get_project_path("tests/programs/judge/objects.py");
    assert_events(&directory, &format!("{} {}", get_python_path(), script_path.display()), &expected);
    assert!(directory.read_file("out/run-1/trace.jsonl").contains(r#""text":"\"second\"""#));
}

#[test]
fn results_equal_those_of_the_real_mpi() {
    let directory = compile_submission("tests/programs/judge/conformance.c", "");
    for rank_count in [1, 4] {
        let real_output = {
            let _job_lock = acquire_job_lock();
            let mut launcher = launch::create_launcher_command(120);
            directory
                .run_command(launcher.args(["-np", &rank_count.to_string(), "./program"]))
                .assert_exit_code(0)
                .stdout
        };
        assert!(real_output.lines().count() > 100 * rank_count);
        run_to_completion(&directory, rank_count, "./program");
        assert_eq!(directory.read_summary()["warnings"], serde_json::json!([]));
        for run_number in 1..=4 {
            let output = directory.read_file(&format!("out/run-{run_number}/rank-0.txt"));
            itertools::assert_equal(output.lines(), real_output.lines());
        }
    }
}

/// These functions involve no other rank, or need an object whose constructor is rejected.
const LOCAL_FUNCTIONS: &str = "(?x) ^MPI_(
    (T|F|Type|Info|File|Win|Session|Status|Errhandler|Error|Op|Attr|Keyval|Abi|Aint|Buffer|Grequest)_
    | Pack | Unpack | Get | (Add|Remove)_error | Accumulate | Raccumulate | Put | Rput | Rget | Pready | Parrived
    | Comm_(c2f | call_errhandler | create_(errhandler|keyval) | (delete|get|set)_attr | free_keyval | [gs]et_(info|name)
        | get_errhandler | get_parent | remote_ | test_ | (attach|detach|flush)_buffer | toint)
    | [A-Za-z]+_(f2c|fromint)$
    | (Address | Alloc_mem | Free_mem | Close_port | Unpublish_name | Compare_and_swap | Fetch_and_op | Dims_create
        | Group_from_session_pset | Intercomm_merge | Pcontrol | Reduce_local | Register_datarep | Test_cancelled
        | Wtick)(_c)?$
)";

#[test]
fn every_function_of_the_real_mpi_is_local_or_intercepted() {
    let directory = compile_submission("tests/programs/judge/calls.c", "");
    directory
        .write_file("exports.sh", "nm -D --defined-only $(ldd program | awk '$1 ~ /^libmpi(ch)?\\.so/ { print $3 }')");
    let exports = directory.run_command(Command::new("sh").arg("exports.sh")).assert_exit_code(0).stdout;
    let (is_function, is_local) = (Regex::new("^MPI_[A-Z][a-z_]").unwrap(), Regex::new(LOCAL_FUNCTIONS).unwrap());
    let names =
        exports.split_whitespace().filter(|name| is_function.is_match(name) && !is_local.is_match(name)).collect_vec();
    assert!(names.len() > 100);
    run_to_completion(&directory, 1, &format!("./program exports {}", names.join(" ")));
    assert_eq!(directory.read_file("out/run-1/rank-0.txt"), "");
    run_to_completion(&directory, 1, "./program exports MPI_Wtick");
    assert_eq!(directory.read_file("out/run-1/rank-0.txt"), "MPI_Wtick is not intercepted\n");
}
