//! Tests of `gildia play` through its HTTP API.

use std::{
    io::{ErrorKind, Write},
    net::TcpStream,
    time::Duration,
};

use gildia::catalog::BUILT_IN;
use gildia::check::CheckConfig;
use gildia::server::{Command, Game};
use serde_json::{Value, json};

use crate::support::{TestDirectory, create_scenario, list_protocol_names, server::TestServer};

/// Posts `command`, and returns the findings and the move panel data of the resulting frame.
fn send_command(server: &TestServer, command: Value) -> (Value, Value) {
    let mut frame = server.send_command(command).unwrap();
    (frame[0]["findings"].take(), frame[1].take())
}

fn get_script(server: &TestServer) -> String {
    server.get_json("api/frame/-1")[1]["script"].as_str().unwrap().into()
}

fn run_until_blocked(server: &TestServer) -> (Value, Value) {
    loop {
        let (findings, move_panel) = send_command(server, json!("step"));
        if move_panel["canStep"] == false {
            return (findings, move_panel);
        }
    }
}

fn request_check(server: &TestServer) -> (String, Vec<Value>) {
    let response = server.post_json("api/check", json!(null)).unwrap();
    (response["text"].as_str().unwrap().into(), response["counterexample"].as_array().unwrap().clone())
}

#[test]
fn each_protocol_passes_in_game_script_replay_and_audit() {
    let directory = TestDirectory::new();
    for protocol in list_protocol_names() {
        let policy_option = if protocol == "relay" { "" } else { "--assign random" };
        let server = TestServer::start(
            &directory,
            &format!(
                "play --protocol {protocol} {policy_option} --robbery-time 2s..3s --quarantine-time 90s --trace game --force"
            ),
        );
        let (findings, move_panel) = run_until_blocked(&server);
        assert!(findings["verdict"] == "pass" && move_panel["isTerminal"] == true, "{protocol}");
        assert_eq!(get_script(&server), directory.read_file("game/moves.txt"));
        server.interrupt();
        directory.run_gildia("audit game").assert_exit_code(0);
        let mut replayed_frame = TestServer::start(&directory, "play --script game/moves.txt").get_json("api/frame/-1");
        replayed_frame[1]["version"] = move_panel["version"].clone();
        assert_eq!((&replayed_frame[0]["findings"], &replayed_frame[1]), (&findings, &move_panel));
    }
}

#[test]
fn step_skips_held_channels_and_frozen_thieves() {
    let server = TestServer::start(&TestDirectory::new(), "play");
    send_command(&server, json!({"hold": [0, 1, true]}));
    send_command(&server, json!({"freeze": [2, true]}));
    let (findings, move_panel) = run_until_blocked(&server);
    let script = get_script(&server);
    assert!(script.contains("1 -> 0 request") && !script.contains("0 -> 1") && !script.contains("> 2"), "{script}");
    assert!(!script.contains("2 ends") && move_panel["isTerminal"] == false && findings["verdict"] == "incomplete");
    let error = server.send_command(json!("step")).unwrap_err();
    assert_eq!(error, "no transition is enabled: 1 channel is held and 1 thief is frozen");
    send_command(&server, json!({"hold": [0, 1, false]}));
    send_command(&server, json!({"freeze": [2, false]}));
    assert_eq!(run_until_blocked(&server).0["verdict"], "pass");
}

#[test]
fn undo_and_redo_restore_state_and_new_move_clears_redo_history() {
    let server = TestServer::start(&TestDirectory::new(), "play");
    let channel_states: Vec<_> = (0..8).map(|_| send_command(&server, json!("step")).1["channels"].take()).collect();
    for move_count in [3, 8, 1] {
        assert_eq!(send_command(&server, json!({"goTo": move_count})).1["channels"], channel_states[move_count - 1]);
    }
    assert_eq!(send_command(&server, json!("step")).1["totalMoveCount"], 8);
    let error = server.send_command(json!({"move": "2 -> 0"})).unwrap_err();
    assert_eq!(error, "no message from thief 2 is in flight to thief 0");
    assert_eq!(send_command(&server, json!({"move": "1 -> 2"})).1["totalMoveCount"], 3);
    assert!(server.send_command(json!({"freeze": [9, true]})).is_err());
}

#[test]
fn stale_move_is_rejected_and_repeated_command_is_applied_once() {
    let server = TestServer::start(&TestDirectory::new(), "play");
    let post = |body: Value| server.post_json("api/command", body).map(|frame| frame[1]["appliedMoveCount"].clone());
    assert_eq!(post(json!({"command": {"runUntil": 29}, "version": 0})), Ok(json!(29)));
    for _ in 0..2 {
        assert_eq!(post(json!({"command": "undo", "version": 0, "id": "a"})), Ok(json!(28)));
    }
    assert_eq!(post(json!({"command": {"goTo": 0}})), Ok(json!(0)));
    assert!(post(json!({"command": {"move": "2 ends rest"}, "version": 0})).unwrap_err().contains("another tab"));
    assert_eq!(post(json!({"command": {"goTo": 99}})), Ok(json!(29)));
}

#[test]
fn run_until_stops_at_the_first_violation() {
    let server = TestServer::start(&TestDirectory::new(), "play -Z 4 -D 1 --fault skip-house-confirms");
    assert_eq!(send_command(&server, json!({"runUntil": 9999})).0["verdict"], "broken");
    assert_eq!(send_command(&server, json!("undo")).0["verdict"], "incomplete");
}

#[test]
fn check_returns_valid_counterexample_or_reports_violation_unreachable() {
    let directory = TestDirectory::new();
    let server = TestServer::start(&directory, "play -Z 2 -N 1 --fault per-tag-fifo --time-limit 1m");
    send_command(&server, json!({"move": "0 ends rest"}));
    let (text, counterexample) = request_check(&server);
    assert!(text.starts_with("Yes") && text.contains("deadlock"), "{text}");
    let verdicts: Vec<_> =
        counterexample.iter().map(|text| send_command(&server, json!({"move": text})).0["verdict"].take()).collect();
    assert!(verdicts.last().unwrap() == "broken" && verdicts[0] == "incomplete");
    assert!(request_check(&server).0.starts_with("Yes, already"));

    send_command(&server, json!({"goTo": 0}));
    let move_count = run_until_blocked(&server).1["appliedMoveCount"].as_u64().unwrap();
    send_command(&server, json!({"goTo": move_count - 3}));
    assert_eq!(request_check(&server).0, "No. From here on, no schedule breaks a rule, deadlocks or livelocks.");

    let fault_free_server = TestServer::start(&directory, "play --time-limit 1m");
    send_command(&fault_free_server, json!("step"));
    assert!(request_check(&fault_free_server).0.starts_with("No."));
    assert!(!request_check(&fault_free_server).0.contains("luck"));
    assert!(
        request_check(&TestServer::start(&directory, "play -Z 12 -N 9 --time-limit 50ms")).0.starts_with("Cannot tell")
    );
}

#[test]
fn check_is_inconclusive_for_causally_unordered_visits() {
    let server =
        TestServer::start(&TestDirectory::new(), "play -Z 3 -D 1 -N 2 --fault skip-house-confirms --time-limit 1m");
    while send_command(&server, json!("step")).1["lastMove"] != "1 ends robbery" {}
    // Thief 0 is the next burglar. The quarantine ends before its entry, but no message orders the two events.
    let script =
        "1 -> 0, 0 ends rest, 0 -> 1, 0 -> 2, 1 -> 0, 2 -> 0, 0 -> 2, 2 ends paperwork, 2 -> 0, 1 ends quarantine 0";
    for text in script.split(", ") {
        assert_eq!(send_command(&server, json!({"move": text})).0["verdict"], "incomplete");
    }
    let (text, _) = request_check(&server);
    assert_eq!(send_command(&server, json!({"move": "2 -> 0 papers_done"})).0["verdict"], "broken");
    assert!(text.starts_with("Cannot tell") && text.contains("may be luck"), "{text}");
    assert!(request_check(&server).0.starts_with("Yes, already: the quarantine rule"));
}

#[test]
fn untimed_monitor_violation_persists_after_later_moves() {
    let server = TestServer::start(&TestDirectory::new(), "play -Z 2 -N 2 --fault early-reopen --quarantine-time 0");
    let (findings, move_panel) = run_until_blocked(&server);
    assert!(move_panel["isTerminal"] == true && move_panel["hasNewViolation"] == false);
    assert_eq!(findings["violations"][0]["rule"], "quarantine");
}

#[test]
fn move_beyond_limit_is_rejected() {
    let mut game = Game::new(BUILT_IN[0], CheckConfig::new(create_scenario([2, 2, 1, 5000])));
    (0..gildia::driver::stepper::TRANSITION_LIMIT).for_each(|_| game.apply_command(Command::Step).unwrap());
    assert_eq!(
        game.apply_command(Command::Step).unwrap_err().to_string(),
        "the game has reached the limit of 10000 moves"
    );
}

#[test]
fn counterexample_script_loads_at_failure_state() {
    let directory = TestDirectory::new();
    directory
        .run_gildia("check -Z 4 -P 2 -N 2 --fault skip-queue-confirms --rule office --trace found")
        .assert_exit_code(1);
    let frame = TestServer::start(&directory, "play --script found/moves.txt").get_json("api/frame/-1");
    let violations = frame[0]["findings"]["violations"].as_array().unwrap();
    assert!(frame[1]["hasNewViolation"] == true && violations.iter().any(|violation| violation["rule"] == "office"));
}

#[test]
fn script_accepts_bom_and_any_line_ending_and_reports_error_line() {
    let directory = TestDirectory::new();
    directory.write_file(
        "s.txt",
        b"\xef\xbb\xbfguild Z=2 P=2 D=1 N=1 protocol=relay\r\n# old Mac\r1 ends rest # z\xb3odziej\r\n",
    );
    assert_eq!(TestServer::start(&directory, "play --script s.txt").get_json("api/frame/-1")[1]["appliedMoveCount"], 1);
    for (script, expected_error) in [
        ("guild Z=2 P=2 D=1 N=1\n\n0 ends rest\n1 -> 0\n", "s.txt: line 4: no message from thief 1"),
        ("# mine\nguild Z=2 P=2 D=1 N=1 protocol=other\n", "s.txt: line 2: gildia has no protocol \"other\""),
        ("guild Z=2 P=2 D=1 N=1 protocol=token fault=early-reopen\n", "line 1: the token protocol has no"),
        ("", "the script is empty"),
    ] {
        directory.write_file("s.txt", script);
        directory.run_gildia("play --script s.txt").assert_usage_error(expected_error);
    }
    directory.run_gildia("play --script s.txt -Z 3").assert_usage_error("cannot be used with");
    directory.run_gildia("play --script missing.txt").assert_usage_error("missing.txt");
}

#[test]
fn frames_and_commands_are_served_during_check() {
    let server = TestServer::start(&TestDirectory::new(), "play -Z 16 -N 200 --time-limit 1m");
    let (address, secret_path) = server.url.trim_start_matches("http://").split_once('/').unwrap();
    let mut check_stream = TcpStream::connect(address).unwrap();
    write!(check_stream, "POST /{secret_path}api/check HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    check_stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    let assert_search_is_running = || {
        assert_eq!(check_stream.peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    };
    assert_search_is_running();
    assert_eq!(send_command(&server, json!("step")).1["appliedMoveCount"], 1);
    assert_eq!(server.get_json("api/frame/-1")[1]["appliedMoveCount"], 1);
    assert_search_is_running();
}
