//! Runs the commands in the labs, and compares their output with the documented output.
//!
//! In a `console` block, a line that starts with `$ ` is a command. The following lines must occur in its output, in
//! order; `…` is a wildcard. The expected exit code is 0, unless the command ends in `# exits N`.
//!
//! Each `play` command has a `play` block with its solution, in the same order. In that block, a line that starts with
//! `#` is text that the page must contain.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use gildia::driver::stepper::TRANSITION_LIMIT;
use serde_json::{Value, json};

use crate::mpi::acquire_job_lock;
use crate::support::{
    TestDirectory, find_example, get_project_path,
    launch::{GILDIA, MPI_SETTINGS, get_launcher_name},
    server::TestServer,
};

#[test]
fn lab_commands_produce_documented_output() {
    let directory = TestDirectory::new();
    let watcher = run_lab(&directory, "docs/lab.md");
    assert_eq!(watcher.unwrap().get_json("api/frame/-1")[1]["run"]["findings"]["verdict"], "pass");
}

#[test]
fn lock_lab_commands_produce_documented_output() {
    run_lab(&TestDirectory::new(), "docs/lab-locks.md");
}

/// Returns the server of the lab's `watch` command.
fn run_lab(directory: &TestDirectory, path: &str) -> Option<TestServer> {
    let markdown = fs::read_to_string(get_project_path(path)).unwrap();
    symlink(find_example("locks"), directory.resolve_path("locks")).unwrap();
    symlink(GILDIA, directory.resolve_path("gildia")).unwrap();
    symlink(get_project_path("examples"), directory.resolve_path("examples")).unwrap();
    let extract_blocks = |fence| markdown.split(fence).skip(1).map(|remainder| remainder.split_once("```").unwrap().0);
    let examples: Vec<&str> = extract_blocks("```console").flat_map(|block| block.split("\n$ ").skip(1)).collect();
    let (mut solutions, mut watcher) = (extract_blocks("```play"), None);
    assert!(examples.len() > 10);
    for example in examples {
        let (command, expected_output) = example.split_once('\n').unwrap_or((example, ""));
        if let Some(server_arguments) =
            command.strip_prefix("./gildia ").and_then(|remainder| remainder.strip_suffix(" --open"))
        {
            match server_arguments.starts_with("play") {
                true => apply_solution(&TestServer::start(directory, server_arguments), solutions.next().unwrap()),
                false => watcher = Some(TestServer::start(directory, server_arguments)),
            }
            continue;
        }
        let exit_code = command.split_once("# exits ").map_or(0, |(_, exit_code)| exit_code.parse().unwrap());
        let _mpi_lock = (command.contains("mpirun") || command.contains("judge")).then(acquire_job_lock);
        let command = command
            .replace("mpirun", &get_launcher_name())
            .replace("mpicc", &env::var("MPICC").unwrap_or("mpicc".into()));
        let mut shell = Command::new("sh");
        shell.envs(MPI_SETTINGS).env("MPIEXEC_TIMEOUT", "120").arg("-c").arg(format!("exec 2>&1; {command}"));
        let output = directory.run_command(&mut shell).assert_exit_code(exit_code).stdout;
        let mut remainder = output.as_str();
        for fragment in expected_output.split(['\n', '…']).map(str::trim) {
            remainder = remainder
                .split_once(fragment)
                .unwrap_or_else(|| panic!("{command}\ndid not print {fragment:?}:\n{output}"))
                .1;
        }
    }
    assert_eq!(solutions.next(), None);
    watcher
}

fn apply_solution(server: &TestServer, solution: &str) {
    let send_command = |command| server.send_command(command).unwrap_or_else(|error| panic!("{solution}{error}"));
    let parse_number = |token: &str| token.parse::<u32>().unwrap();
    for line in solution.trim().lines() {
        match line.split_once(' ').unwrap() {
            ("#", text) => {
                assert!(
                    format_page_text(server).contains(text),
                    "expected {text:?} in the page text:\n{}",
                    format_page_text(server)
                )
            }
            ("let", "the rest run") => drop(send_command(json!({"runUntil": TRANSITION_LIMIT}))),
            ("until", move_label) => {
                drop(send_command(json!({"runUntil": parse_number(&move_label["move ".len()..])})))
            }
            ("freeze", rank) => drop(send_command(json!({"freeze": [parse_number(rank), true]}))),
            ("hold", channels) => {
                for (from, to) in channels.split(", ").map(|channel| channel.split_once(" -> ").unwrap()) {
                    send_command(json!({"hold": [parse_number(from), parse_number(to), true]}));
                }
            }
            _ => drop(send_command(json!({"move": line}))),
        }
    }
}

/// Formats the page data that solutions assert on: robbery count, violations, wait conditions and pending deliveries.
fn format_page_text(server: &TestServer) -> String {
    let frame = server.get_json("api/frame/-1");
    let to_array = |value: &Value| value.as_array().unwrap().clone();
    let is_robbery =
        |visit: &&Value| frame[0]["instances"][visit["instance"].as_u64().unwrap() as usize]["kind"] == "house";
    let robbery_count = to_array(&frame[0]["visits"]).iter().filter(is_robbery).count();
    let mut lines = vec![
        gildia::guild::format_count(robbery_count as u64, "robbery", "robberies"),
        frame[0]["findings"]["violations"].to_string(),
    ];
    for (rank, thief) in to_array(&frame[1]["thieves"]).iter().enumerate() {
        lines.push(format!("thief {rank} waits for {}", thief["waitReason"]));
    }
    for channel in to_array(&frame[1]["channels"]) {
        let deliveries = to_array(&channel["options"]);
        lines.extend(
            deliveries.iter().map(|delivery| format!("{} → {} {}", channel["from"], channel["to"], delivery["label"])),
        );
    }
    lines.join("\n").replace('"', "")
}
