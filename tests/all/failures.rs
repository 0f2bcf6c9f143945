//! Unordered channels, lost messages, crashes and timeouts.

use std::process::Command;

use itertools::iproduct;
use serde_json::json;

use crate::support::{CommandOutput, TestDirectory, find_example, server::TestServer};

fn run_example(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    directory.run_command(Command::new(find_example("locks")).args(arguments.split_whitespace()))
}

#[test]
fn failed_sim_has_the_same_verdict_in_audit_and_play() {
    let protocols = ["--protocol classic", "--protocol token", "--protocol relay", "--house-lock maekawa"];
    let mut exit_codes = Vec::new();
    for (protocol, failure, seed) in
        iproduct!(protocols, ["--channels unordered", "--max-drops 2", "--max-crashes 1"], 1..4)
    {
        let directory = TestDirectory::new();
        let command = format!("sim -q -Z 5 -D 1 -N 8 --latency exp:1s --seed {seed} {protocol} {failure} --trace t");
        let exit_code = directory.run_gildia(&command).exit_code.unwrap();
        assert_eq!(directory.run_gildia("audit t").exit_code.unwrap(), exit_code, "{command}");
        assert_eq!(directory.run_gildia("view t -o t.html").assert_exit_code(0).stderr, "", "{command}");
        if exit_code != 0 {
            let frame = TestServer::start(&directory, "play --script t/moves.txt").get_json("api/frame/-1");
            let expected = if exit_code == 4 { "blocked" } else { "broken" };
            assert!(frame[1]["hasNewViolation"] == true && frame[0]["findings"]["verdict"] == expected, "{command}");
        }
        exit_codes.push(exit_code);
    }
    assert!(exit_codes.iter().all(|code| [0, 1, 4].contains(code)) && exit_codes.contains(&4), "{exit_codes:?}");
}

#[test]
fn broken_rule_outranks_blocked_guild() {
    let command = "check -Z 3 -D 1 -N 2 --house-lock raymond --max-drops 1";
    TestDirectory::new().run_gildia(command).assert_exit_code(4).assert_stdout_contains("rules hold in every schedule");
    TestDirectory::new()
        .run_gildia(&format!("{command} --fault early-reopen"))
        .assert_exit_code(1)
        .assert_stdout_contains("FAIL: the quarantine rule is broken");
}

#[test]
fn timeouts_recover_from_losses_but_not_from_a_crash() {
    let (directory, lock) = (TestDirectory::new(), "--house-lock retrying");
    run_example(&directory, &format!("sim -D 1 --seed 1 {lock} --max-drops 9 --trace t")).assert_exit_code(0);
    let trace = directory.read_file("t/trace.jsonl");
    assert!(trace.matches("\"lost\"").count() == 9 && trace.contains("\"timeout\""));
    assert_eq!(run_example(&directory, "view t -o t.html").assert_exit_code(0).stderr, "");
    let is_retrying_for_ever = |seed| {
        let output = run_example(&directory, &format!("sim -q -D 1 --seed {seed} {lock} --max-crashes 1"));
        output.assert_exit_code(4).stderr.contains("timeouts in a row")
    };
    assert!((1..10).any(is_retrying_for_ever));
    run_example(&directory, &format!("check -Z 2 -D 1 -N 1 {lock} --max-crashes 1"))
        .assert_exit_code(4)
        .assert_stdout_contains("up to 1 timeout too early");
}

#[test]
fn game_allows_only_the_given_failures() {
    let directory = TestDirectory::new();
    let server = TestServer::start(&directory, "play -Z 3 --max-drops 1 --max-crashes 1");
    let is_accepted = |text: &str| server.send_command(json!({"move": text})).is_ok();
    let moves =
        ["0 ends rest", "lose 0 -> 1 request", "lose 0 -> 2", "2 crashes", "0 -> 2", "1 crashes", "2 ends rest"];
    assert_eq!(moves.map(is_accepted), [true, true, false, true, false, false, false]);
}
