//! Tests of MPI runs that terminate normally.

use gildia::driver::{
    Observers, Timer,
    stepper::{Action, Channel},
};
use gildia::guild::{EventId, Fact, Task};
use gildia::trace::{Causality, RecordKind, Trace, TraceFolder};

use crate::support::{
    TestDirectory, get_project_path, get_scenario_protocol,
    launch::{MPI_SETTINGS, SHORT_TIMES, ZERO_TIMES, get_launcher_name},
    list_protocol_names, list_violated_rules, parse_json_lines,
};

#[test]
fn all_protocols_complete_n_robberies_and_pass_audit() {
    for (rank_count, options) in [
        (2, ZERO_TIMES),
        (3, "-P 3 -D 1"),
        (4, ZERO_TIMES),
        (7, "-P 5 -D 2 --assign random --rest-time 0..2ms"),
        (16, ZERO_TIMES),
    ] {
        for protocol in list_protocol_names() {
            let directory = TestDirectory::new();
            let options = if protocol == "relay" { options.replace("--assign random", "") } else { options.into() };
            let command = format!("-N 60 --protocol {protocol} {SHORT_TIMES} {options} --trace t --summary -");
            let (summary, audit) = (
                directory.run_mpi_job(rank_count, &command).assert_exit_code(0).parse_json(),
                directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json(),
            );
            assert_eq!((&summary["robberies"], &summary["thieves"]), (&60.into(), &rank_count.into()));
            assert_eq!(
                summary["messages"] == (7 * rank_count - 4) * 60 + 2 * rank_count * (rank_count - 1),
                protocol == "classic"
            );
            // With zero durations, two thieves may complete all robberies before the other ranks are scheduled.
            let notes = audit["notes"].as_array().unwrap();
            assert!(notes.iter().all(|note| note["note"].as_str().unwrap().contains("never robbed")), "{notes:?}");
            for (key, value) in summary.as_object().unwrap() {
                // Under `relay` a house wait starts on another rank, so only the audit can measure it.
                let is_unknown =
                    protocol == "relay" && (key.starts_with("house_wait") || key.starts_with("response_time"));
                assert_eq!(&audit[key] == value, !is_unknown, "{key}");
            }
        }
    }
}

#[test]
fn slow_run_prints_log_without_warnings() {
    let directory = TestDirectory::new();
    let output = directory.run_mpi_job(3, "-N 1 --slow 1:9 --trace t").assert_exit_code(0);
    assert!(
        output.stdout.starts_with("The guild: 3 thieves")
            && !output.stdout.contains('\x1b')
            && !output.stderr.contains("warning"),
        "{output:?}"
    );
    output
        .assert_stdout_contains("breaks into house 0 with thief")
        .assert_stdout_contains("retires")
        .assert_stdout_contains("limited by    the number of thieves")
        .assert_stdout_contains("(7Z−4)N + 2Z(Z−1) = 29");
    directory.run_gildia("audit t").assert_exit_code(0);
}

#[test]
fn time_limit_stops_run_gracefully() {
    for protocol in list_protocol_names() {
        let directory = TestDirectory::new();
        let summary = directory
            .run_mpi_job(5, &format!("--protocol {protocol} {SHORT_TIMES} --time-limit 300ms --trace t --summary -"))
            .assert_exit_code(0)
            .parse_json();
        assert_eq!(summary["stopped_by"], "time-limit");
        directory.run_gildia("audit t").assert_exit_code(0);
    }
}

#[test]
fn time_limit_retires_resting_thieves_without_robbery() {
    for protocol in list_protocol_names() {
        let options = format!("--protocol {protocol} --rest-time 1h --time-limit 100ms --summary -");
        let summary = TestDirectory::new().run_mpi_job(12, &options).assert_exit_code(0).parse_json();
        assert_eq!(summary["stopped_by"], "time-limit");
        assert_eq!(summary["robberies"], 0, "{protocol}");
    }
}

#[test]
fn last_robbery_cancels_rest_timers() {
    for protocol in list_protocol_names() {
        // Thieves 0 and 1 rest for 3.6 s, and the others for 1 h.
        let rest_options = "--rest-time 1h --slow 0:0.001 --slow 1:0.001";
        let summary = TestDirectory::new()
            .run_mpi_job(5, &format!("--protocol {protocol} -N 1 {rest_options} --summary -"))
            .assert_exit_code(0)
            .parse_json();
        assert_eq!(summary["robberies_per_thief"], serde_json::json!([1, 1, 0, 0, 0]));
    }
}

#[test]
fn audit_detects_injected_fault_in_mpi_run() {
    for (fault, rule) in [("early-reopen", "quarantine"), ("skip-house-confirms", "house")] {
        let directory = TestDirectory::new();
        let output = directory
            .run_mpi_job(4, &format!("-q -D 1 -N 10 {SHORT_TIMES} --robbery-time 50ms --fault {fault} --trace t"))
            .assert_exit_code(0);
        assert!(output.stdout.starts_with("FAULT"));
        assert!(
            list_violated_rules(&directory.run_gildia("audit t --summary -").assert_exit_code(1).parse_json())
                .contains(&rule),
            "{fault}"
        );
    }
}

/// Verifies that the model checker and the MPI driver execute the same protocol code.
#[test]
fn stepper_replay_reproduces_mpi_trace() {
    for protocol in list_protocol_names() {
        let directory = TestDirectory::new();
        let time_options = "--paperwork-time exp:1ms --robbery-time exp:2ms --quarantine-time 1ms";
        directory
            .run_mpi_job(5, &format!("-q -D 2 --protocol {protocol} {time_options} --time-limit 200ms --trace real"))
            .assert_exit_code(0);
        directory.run_gildia("audit real").assert_exit_code(0);

        let mpi_trace = Trace::read(&directory.resolve_path("real")).unwrap();
        let to_action = |event_id: EventId| match (event_id.rank, mpi_trace.get_record(event_id).kind) {
            (recipient, RecordKind::Receive { from: sender, .. }) => {
                Some(Action::Deliver(Channel { from: sender, to: recipient, lane: 0 }))
            }
            (rank, RecordKind::Fact(Fact::Joined)) => Some(Action::Expire(rank, Timer::Task(Task::Rest))),
            (rank, RecordKind::Fact(Fact::OfficeLeave)) => Some(Action::Expire(rank, Timer::Task(Task::Paperwork))),
            (rank, RecordKind::Fact(Fact::HouseLeave { .. })) => Some(Action::Expire(rank, Timer::Task(Task::Robbery))),
            (rank, RecordKind::Fact(Fact::HouseReopen { house })) => {
                Some(Action::Expire(rank, Timer::Quarantine(house)))
            }
            (rank, RecordKind::Stop) => Some(Action::Stop(rank)),
            _ => None,
        };
        let scenario = mpi_trace.header.scenario.as_ref().unwrap();
        let writer =
            TraceFolder::open(&directory.resolve_path("replay"), false).unwrap().replace(&mpi_trace.header).unwrap();
        let mut observers = Observers::default().with(Some(writer));
        let mut stepper = get_scenario_protocol(scenario).create_stepper(scenario, &mut observers);
        for action in Causality::from_trace(&mpi_trace).unwrap().iter_in_causal_order().filter_map(to_action) {
            stepper.apply_transition(&action.into(), &mut observers).unwrap();
        }
        stepper.finish_recording(&mut observers).unwrap();

        for rank in 0..5 {
            let [mpi_events, replayed_events] =
                [format!("real/rank-{rank}.jsonl"), "replay/trace.jsonl".into()].map(|file_name| {
                    let mut events = parse_json_lines(&directory.read_file(&file_name));
                    events.retain(|event| event["rank"] == rank);
                    events.iter_mut().for_each(|event| event["t"] = 0.into());
                    events
                });
            assert!(mpi_events.len() > 20 && mpi_events == replayed_events, "{protocol}, rank {rank}");
        }
    }
}

#[test]
fn sweep_plot_overlays_mpi_summaries() {
    let directory = TestDirectory::new();
    directory.run_mpi_job(4, &format!("-q -P 4 -N 40 {SHORT_TIMES} --summary same.json")).assert_exit_code(0);
    directory.run_mpi_job(3, &format!("-q -P 3 -D 2 -N 40 {SHORT_TIMES} --summary other.json")).assert_exit_code(0);
    let sweep_command = format!("sweep -Z 2,4,8 -P 2,Z {SHORT_TIMES} --plot p.svg --overlay");
    directory.run_gildia(&format!("{sweep_command} same.json other.json")).assert_exit_code(0);
    for label in ["classic, rotate, P=Z, under MPI", "classic, rotate, P=Z, D=2, under MPI"] {
        assert!(directory.read_file("p.svg").contains(label), "{label}");
    }
    directory
        .run_mpi_job(4, &format!("-q -P 4 -N 4 {SHORT_TIMES} --slow 1:2 --fault early-reopen --summary faulty.json"))
        .assert_exit_code(0);
    directory.run_gildia(&format!("{sweep_command} same.json faulty.json --slow 1:2")).assert_exit_code(0);
    for label in ["classic, rotate, P=Z, no --slow, under MPI", "classic, rotate, P=Z, fault=early-reopen, under MPI"] {
        assert!(directory.read_file("p.svg").contains(label), "{label}");
    }
    directory.run_gildia(&format!("{sweep_command} same.json -o same.json")).assert_usage_error("another input");
    directory.run_gildia("sim --summary sim.json").assert_exit_code(0);
    directory.run_gildia(&format!("{sweep_command} sim.json")).assert_usage_error("was simulated");
}

#[test]
fn latency_delays_messages_and_preserves_fifo_order() {
    for protocol in list_protocol_names() {
        let directory = TestDirectory::new();
        let options = format!("-N 6 --protocol {protocol} {ZERO_TIMES} --latency 2ms..20ms --trace t --summary -");
        let summary = directory.run_mpi_job(3, &options).assert_exit_code(0).parse_json();
        assert!(summary["latency"] == "2ms..20ms" && summary["handling_time"].is_null());
        // With three thieves the robberies are sequential, and each needs a causal chain of at least two messages.
        assert!(summary["elapsed_s"].as_f64().unwrap() >= 6.0 * 2.0 * 0.002);
        let audit = directory.run_gildia("audit t").assert_exit_code(0);
        assert!(!audit.stdout.contains("overtook"), "{}", audit.stdout);
    }
    let directory = TestDirectory::new();
    directory.run_mpi_job(2, &format!("-N 1 {ZERO_TIMES} --latency 50ms --summary real.json")).assert_exit_code(0);
    assert!(
        parse_json_lines(&directory.read_file("real.json").replace('\n', ""))[0]["elapsed_s"].as_f64().unwrap() >= 0.3
    );
    directory.run_gildia("sweep -Z 2,3 -N 20 --plot p.svg --overlay real.json").assert_exit_code(0);
    assert!(directory.read_file("p.svg").contains("latency=50ms"));
}

#[test]
fn c_example_passes_audit_and_fails_without_paperwork_wait() {
    let directory = TestDirectory::new();
    let source = std::fs::read_to_string(get_project_path("docs/example.c")).unwrap();
    let faulty_source =
        source.lines().filter(|line| !line.contains("Wait for the papers")).collect::<Vec<_>>().join("\n");
    for (name, source, expected_code, expected_verdict) in
        [("correct", source, 0, "PASS"), ("faulty", faulty_source, 1, "The paperwork rule is broken")]
    {
        directory.write_file(&format!("{name}/example.c"), source);
        let (compiler, launcher) = (std::env::var("MPICC").unwrap_or("mpicc".into()), get_launcher_name());
        let script = format!("cd {name} && {compiler} -w example.c -o example && {launcher} -np 2 ./example .");
        let _job_lock = super::acquire_job_lock();
        let mut shell = std::process::Command::new("sh");
        directory
            .run_command(shell.envs(MPI_SETTINGS).env("MPIEXEC_TIMEOUT", "120").args(["-c", &script]))
            .assert_exit_code(0);
        directory
            .run_gildia(&format!("audit {name}"))
            .assert_exit_code(expected_code)
            .assert_stdout_contains(expected_verdict);
    }
}
