//! `gildia sim`, and the options, log and summary that it shares with the MPI run.

use crate::support::{
    TestDirectory, create_gildia_command, list_protocol_names, send_signal, wait_for_output, wait_until,
};

#[test]
fn output_is_deterministic_per_seed() {
    let directory = TestDirectory::new();
    let run_simulation = |protocol: &str, seed: u32| {
        let policy = if protocol == "relay" { "free" } else { "random" };
        let options = "-vv --robbery-time exp:1s --rest-time 0..1s --trace t --force --summary s.json";
        let log = directory
            .run_gildia(&format!("sim --protocol {protocol} --assign {policy} --seed {seed} {options}"))
            .assert_exit_code(0)
            .stdout;
        [log, directory.read_file("t/trace.jsonl"), directory.read_file("s.json")]
    };
    for protocol in list_protocol_names() {
        assert_eq!(run_simulation(protocol, 5), run_simulation(protocol, 5));
        assert_ne!(run_simulation(protocol, 5), run_simulation(protocol, 6));
    }
}

#[test]
fn rotate_policy_reaches_bound_and_random_policy_does_not() {
    let compute_bound_ratio = |policy: &str| {
        let time_options = "--paperwork-time 3s --robbery-time 7s --quarantine-time 3s";
        let summary = TestDirectory::new()
            .run_gildia(&format!("sim -Z 10 -N 5000 {time_options} --assign {policy} --seed 1 --summary -"))
            .assert_exit_code(0)
            .parse_json();
        assert_eq!((&summary["bound_per_s"], &summary["bottleneck"]), (&0.5.into(), &"houses and thieves".into()));
        summary["robberies_per_s"].as_f64().unwrap() / 0.5
    };
    assert!((0.99..=1.0).contains(&compute_bound_ratio("rotate")));
    assert!((0.6..0.66).contains(&compute_bound_ratio("random")));
}

#[test]
fn summary_matches_manually_computed_values() {
    // Both pairs start at time 0. Pair 1 waits 1 s for a desk, and then 2 s for the house.
    let time_options = "--paperwork-time 1s --robbery-time 2s --quarantine-time 1s --latency 0";
    let summary = TestDirectory::new()
        .run_gildia(&format!("sim -Z 4 -P 3 -D 1 -N 2 {time_options} --summary -"))
        .assert_exit_code(0)
        .parse_json();
    for (key, expected) in [
        ("elapsed_s", 6.0),
        ("messages", 72.0),
        ("bound_per_s", 1.0 / 3.0),
        ("desk_wait_max_s", 1.0),
        ("desk_wait_mean_s", 0.5),
        ("house_wait_max_s", 2.0),
        ("partner_wait_p99_s", 0.0),
        ("office_use", 2.0 / 6.0),
        ("house_use", 5.0 / 6.0),
        ("fairness", 1.0),
    ] {
        assert_eq!(summary[key].as_f64(), Some(expected), "{key}");
    }
    assert_eq!(summary["robberies_per_thief"], serde_json::json!([1, 1, 1, 1]));
    assert_eq!((&summary["stopped_by"], &summary["bottleneck"]), (&"robberies".into(), &"houses".into()));
}

#[test]
fn slow_factor_scales_task_duration() {
    let summary = TestDirectory::new()
        .run_gildia("sim -Z 2 -N 1 --slow 1:3 --latency 0 --summary -")
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(summary["elapsed_s"], 2.4);
}

#[test]
fn channels_are_fifo_for_every_latency_distribution() {
    let directory = TestDirectory::new();
    for latency in ["0", "1ns..3ns", "1ms", "0..2s", "exp:100ms"] {
        directory.simulate_trace(&format!("-Z 9 -N 60 --latency {latency}"));
        let audit_summary = directory.run_gildia("audit sim --summary -").assert_exit_code(0).parse_json();
        assert_eq!(audit_summary["notes"], serde_json::json!([]), "{latency}");
    }
}

#[test]
fn time_limit_disables_default_robbery_count_and_stops_gracefully() {
    for protocol in list_protocol_names() {
        let summary = TestDirectory::new()
            .run_gildia(&format!("sim --protocol {protocol} --time-limit 1m --summary -"))
            .assert_exit_code(0)
            .parse_json();
        assert_eq!(summary["stopped_by"], "time-limit");
        assert!((175..=185).contains(&summary["robberies"].as_u64().unwrap()), "{summary}");
    }
}

#[test]
fn sigusr1_stops_gracefully_and_sigint_stops_immediately() {
    for (signal_name, exit_code, audit_exit_code) in [("USR1", 0, 0), ("INT", 130, 3)] {
        let directory = TestDirectory::new();
        let child = directory.spawn_command(&mut create_gildia_command("sim -q -N 100000000 --trace t"));
        wait_until("the trace exceeds 10 kB", || {
            directory.resolve_path("t/trace.jsonl").metadata().is_ok_and(|metadata| metadata.len() > 10_000)
        });
        send_signal(signal_name, child.id());
        wait_for_output(child).assert_exit_code(exit_code);
        directory.run_gildia("audit t").assert_exit_code(audit_exit_code);
    }
}

#[test]
fn failure_prints_reproduction_command() {
    let directory = TestDirectory::new();
    for (fault, options, expected_error) in [
        ("per-tag-fifo", "-Z 2 -N 5000 --latency exp:1ms", "deadlock"),
        ("no-tie-break", "", "deadlock"),
        ("no-clock-merge", "-N 5000 --rest-time 0..1s", "error: "),
        ("skip-queue-confirms", "", "deadlock"),
        ("skip-house-confirms", "-D 1 --slow 2:1.5 --slow 3:2", "the house rule is broken"),
        ("early-reopen", "", "the quarantine rule is broken"),
    ] {
        let first_output = directory.run_gildia(&format!("sim --seed 3 --fault {fault} {options}")).assert_exit_code(1);
        assert!(
            first_output.stdout.starts_with(&format!("FAULT {fault}")) && first_output.stderr.contains(expected_error),
            "{first_output:?}"
        );
        let second_output =
            directory.run_gildia(first_output.stderr.split_once("To repeat it: gildia").unwrap().1).assert_exit_code(1);
        assert_eq!((first_output.stdout, first_output.stderr), (second_output.stdout, second_output.stderr));
    }
}

#[test]
fn each_verbosity_level_extends_previous_level() {
    let directory = TestDirectory::new();
    let level_markers = [
        "Summary",
        "thief 1 breaks into house 0 with thief 0",
        "is in Docs_wait_for_top; queue [(1,0)",
        "receives CONFIRM",
    ];
    let detect_verbosity = |log: &str| level_markers.iter().filter(|&marker| log.contains(marker)).count();
    for (option, expected) in [("-q", 1), ("", 2), ("-v", 3), ("-vv", 4)] {
        assert_eq!(
            detect_verbosity(&directory.run_gildia(&format!("sim {option}")).assert_exit_code(0).stdout),
            expected,
            "{option}"
        );
    }
    let debug_log = create_gildia_command("sim").env("RUST_LOG", "debug").output().unwrap().stdout;
    assert_eq!(detect_verbosity(&String::from_utf8(debug_log).unwrap()), 3);
    assert!(!directory.run_gildia("sim").stdout.contains('\x1b'));
    directory.run_gildia("sim --color always").assert_stdout_contains("\x1b[31m");
}

#[test]
fn invalid_option_is_rejected_with_specific_error() {
    let directory = TestDirectory::new();
    for (options, expected_error) in [
        ("-P 1", "--desks is 1"),
        ("-P -1", "--desks"),
        ("-D 0", "--houses is 0"),
        ("-Z 1", "--thieves is 1"),
        ("--robbery-time 5", "--robbery-time"),
        ("--robbery-time -3s", "is not a time"),
        ("--rest-time 2s..1s", "write 1s..2s"),
        ("--paperwork-time 9999years", "too long"),
        ("--quarantine-time exp:1s", "--quarantine-time"),
        ("--slow 6:2", "there is no thief 6"),
        ("--slow 1:NaN", "RANK:FACTOR"),
        ("--protocol token --fault early-reopen", "--protocol classic"),
        ("-Z 10000000", "--protocol token"),
        ("--summary nowhere/s.json", "--summary nowhere/s.json"),
        ("--time-limit 1s --latency 0 --paperwork-time 0 --robbery-time 0 --quarantine-time 0", "never reached"),
        ("-q -N 100000 --robbery-time 30days", "290 years"),
    ] {
        directory.run_gildia(&format!("sim {options}")).assert_usage_error(expected_error);
    }
}

#[test]
fn rejected_or_forced_run_preserves_other_files() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --trace t --summary s.json").assert_exit_code(0);
    directory.write_file("t/notes.txt", "mine");
    let initial_contents = [directory.read_file("t/trace.jsonl"), directory.read_file("s.json")];
    directory.run_gildia("sim --trace t --summary s.json").assert_usage_error("--force");
    directory.run_gildia("sim --trace t --force --summary nowhere/s.json").assert_usage_error("--summary");
    directory.run_gildia("view t -o t/trace.jsonl").assert_usage_error("part of the trace");
    assert_eq!(initial_contents, [directory.read_file("t/trace.jsonl"), directory.read_file("s.json")]);

    directory.run_gildia("sim --trace t --force -N 1").assert_exit_code(0);
    assert_ne!(directory.read_file("t/trace.jsonl"), initial_contents[0]);
    assert_eq!(directory.read_file("t/notes.txt"), "mine");
    directory.write_file("t/data.jsonl", "{}");
    directory.run_gildia("sim --trace t --force").assert_usage_error("data.jsonl is not a trace");
}

#[test]
fn closed_pipe_terminates_command_without_error_message() {
    for command in ["sim -v -N 100000000", "sweep -Z 2 -N 1 --seeds 100000"] {
        let mut child = TestDirectory::new().spawn_command(&mut create_gildia_command(command));
        drop(child.stdout.take());
        assert!(!wait_for_output(child).assert_exit_code(141).stderr.contains("error"), "{command}");
    }
}

#[test]
fn verbose_log_shows_no_wait_for_immediate_entry() {
    let log = TestDirectory::new().run_gildia("sim -Z 4 -D 1 -N 2 -v --seed 1").assert_exit_code(0).stdout;
    let transient_state_lines = log.lines().filter(|line| line.contains("_wait_for_top"));
    assert_eq!(transient_state_lines.map(|line| line.contains("waits for")).collect::<Vec<_>>(), [false; 10]);
    TestDirectory::new()
        .run_gildia("sim -Z 4 -P 2 -N 2 -v --seed 1")
        .assert_stdout_contains("Docs_wait_for_top; queue [(1,0) (1,1) (1,2) (1,3)]; waits for [0, 1]");
}

#[test]
fn shell_completions_include_options() {
    TestDirectory::new().run_gildia("completions bash").assert_exit_code(0).assert_stdout_contains("--quarantine-time");
}

#[test]
fn log_reports_deferred_requests() {
    let directory = TestDirectory::new();
    for (protocol, resources) in [
        ("classic", &["house 0"][..]),
        ("token", &["house 0", "the bench", "a place in the office"]),
        ("relay", &["a house", "a place in the office"]),
    ] {
        let log = directory
            .run_gildia(&format!("sim -Z 6 -P 2 -D 1 --seed 1 --protocol {protocol}"))
            .assert_exit_code(0)
            .stdout;
        let deferrals: Vec<_> = log.lines().filter(|line| line.contains("defers the request of thief")).collect();
        assert!(resources.iter().all(|resource| deferrals.iter().any(|line| line.ends_with(resource))), "{log}");
    }
    assert!(!directory.run_gildia("sim -Z 2 --seed 1").stdout.contains("defers"));
}
