//! Tests the summary's `share_of_bound`, limiting factor and steady-state metrics, and stop requests during a rest.

use gildia::guild::{DurationDistribution, Slowdown, Times};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};
use serde_json::Value;

use crate::support::{TestDirectory, create_scenario, get_scenario_protocol, list_protocol_names, run_simulation};

fn simulate_summary(options: &str) -> Value {
    TestDirectory::new().run_gildia(&format!("sim --seed 1 {options} --summary -")).assert_exit_code(0).parse_json()
}

fn simulate_metric(options: &str, key: &str) -> f64 {
    simulate_summary(options)[key].as_f64().unwrap()
}

#[test]
fn elapsed_time_is_never_below_lower_bound() {
    let durations = ["0", "1ms", "300ms", "exp:700ms", "0..2s", "1m"];
    let mut optimal_run_count = 0;
    for seed in 0..1500 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut random_scenario = create_scenario([2..12, 2..9, 1..7, 1..30].map(|range| rng.random_range(range)));
        let [paperwork, robbery, rest, quarantine] =
            [0; 4].map(|_| durations.choose(&mut rng).unwrap().parse().unwrap());
        random_scenario.times = Times {
            paperwork,
            robbery,
            rest,
            quarantine: DurationDistribution::get_mean(quarantine) + 1,
            slow: vec![],
        };
        random_scenario.times.slow.extend(
            rng.random_bool(0.3).then(|| ["1:0.1", "0:20"].choose(&mut rng).unwrap().parse::<Slowdown>().unwrap()),
        );
        random_scenario.protocol = list_protocol_names().choose(&mut rng).unwrap().to_string();
        random_scenario.charter.assign =
            *get_scenario_protocol(&random_scenario).get_description().policies.choose(&mut rng).unwrap();
        random_scenario.latency = Some(["0", "1ms"].choose(&mut rng).unwrap().parse().unwrap());
        random_scenario.seed = seed;
        let summary = run_simulation(&random_scenario).summary;
        // `share_of_bound` is `None` if the lower bound exceeds the elapsed time.
        assert!(
            summary.elapsed_s == 0.0 || summary.share_of_bound.is_some_and(|share| share <= 1.0),
            "{random_scenario:?}"
        );
        optimal_run_count += usize::from(summary.share_of_bound == Some(1.0));
    }
    assert!(optimal_run_count > 20, "the bound is too loose: {optimal_run_count} runs reach it, expected more than 20");
}

#[test]
fn bound_of_short_run_is_computed_from_completed_work() {
    let options = "--quarantine-time 1m -N 5";
    assert!((0.99..=1.0).contains(&simulate_metric(options, "share_of_bound")));
    TestDirectory::new().run_gildia(&format!("sim -q --seed 1 {options}")).assert_stdout_contains("99.9% of the bound");
}

#[test]
fn summary_reports_limiting_factor() {
    for (options, expected_factor) in [
        ("-Z 20 -P 2 -D 20", "office"),
        ("-Z 20 -D 2", "houses"),
        ("-Z 4", "thieves"),
        ("-Z 4 --rest-time 5s", "thieves"),
        ("--protocol token -Z 1000 -P 500 -D 1000 -N 20000 --latency 10ms", "partner-wait"),
        ("-Z 20 -P 2 -D 20 --latency 100ms", "desk-wait"),
        ("-Z 10 --assign random", "house-wait"),
        ("--protocol relay -Z 20 -P 2 -D 20 --latency 100ms", "desk-wait"),
        ("--protocol relay -Z 20 -P 20 -D 2 --latency 200ms", "house-wait"),
        ("-Z 40 -P 40 -D 40 -N 20 --robbery-time exp:10s", "ending"),
    ] {
        assert_eq!(simulate_summary(&format!("-N 500 {options}"))["limited_by"], expected_factor, "{options}");
    }
}

#[test]
fn steady_state_excludes_startup_and_retirement() {
    let summary = simulate_summary("-Z 64 -P 64 -D 64 -N 256 --latency 0");
    assert_eq!(summary["steady_robberies_per_s"], 32.0);
    assert!(summary["messages_per_robbery"].as_f64().unwrap() > 470.0);
    assert!((summary["steady_messages_per_robbery"].as_f64().unwrap() - 444.0).abs() < 1.0, "{summary}");
    assert_eq!(simulate_summary("-Z 64 -N 20")["steady_robberies_per_s"], Value::Null);
}

#[test]
fn stop_request_interrupts_rest() {
    for protocol in list_protocol_names() {
        let measure_elapsed_s =
            |options| simulate_metric(&format!("--protocol {protocol} --rest-time 20s {options}"), "elapsed_s");
        assert!((1.0..1.1).contains(&measure_elapsed_s("--time-limit 1s")), "{protocol}");
        assert!((21.0..21.1).contains(&measure_elapsed_s("--time-limit 20.5s -Z 4")), "{protocol}");
        assert!((21.0..21.1).contains(&measure_elapsed_s("-N 1")), "{protocol}");
    }
}

#[test]
fn thief_handles_messages_sequentially() {
    // With all other durations zero, the coordinator of the only epoch is almost always handling a message.
    let options = "--protocol relay -Z 100 -P 100 -D 100 -N 300 --latency 0 --paperwork-time 0 --robbery-time 0";
    let summary = simulate_summary(&format!("{options} --quarantine-time 0 --handling-time 1ms"));
    let get_metric = |key: &str| summary[key].as_f64().unwrap();
    let busy_time_s = get_metric("busiest_share") * get_metric("messages") / 1000.0;
    assert!(summary["busiest_thief"] == 0 && (0.45..0.55).contains(&get_metric("busiest_share")), "{summary}");
    assert!((busy_time_s..1.02 * busy_time_s).contains(&get_metric("elapsed_s")), "{summary}");
    TestDirectory::new()
        .run_gildia(&format!("sim -q {options}"))
        .assert_stdout_contains("thief 0 handled")
        .assert_stdout_contains("an even share is 1.00%");
}

#[test]
fn handling_time_preserves_safety_and_channel_order() {
    for protocol in list_protocol_names() {
        let directory = TestDirectory::new();
        directory.simulate_trace(&format!("--protocol {protocol} -Z 7 -N 60 --latency 0..90ms --handling-time 20ms"));
        let audit_summary = directory.run_gildia("audit sim --summary -").assert_exit_code(0).parse_json();
        assert_eq!(
            (&audit_summary["notes"], &audit_summary["handling_time"]),
            (&serde_json::json!([]), &"20ms".into())
        );
    }
}

#[test]
fn steady_rate_measures_robberies_while_house_queue_grows() {
    // Each of 10 houses has a service time of 1 s plus a 40 ms handover, while pairs arrive at 12.5 per second.
    let rate = simulate_metric("-Z 256 -P 256 -D 10 -N 1000 --protocol token --latency 40ms", "steady_robberies_per_s");
    assert!((rate - 10.0 / 1.04).abs() < 0.05, "{rate}");
}

#[test]
fn steady_rate_with_fixed_times_never_exceeds_bound() {
    for (thief_count, house_count, protocol) in itertools::iproduct!([7, 32, 64], [1, 3, 10], list_protocol_names()) {
        let summary = simulate_summary(&format!(
            "-Z {thief_count} -P 64 -D {house_count} -N 1000 --protocol {protocol} --latency 0"
        ));
        assert!(
            summary["steady_robberies_per_s"].as_f64().unwrap() <= summary["bound_per_s"].as_f64().unwrap(),
            "{summary}"
        );
    }
}

/// Verifies the protocol recommendation for high latency in report.md.
#[test]
fn classic_outperforms_relay_at_high_latency_only_under_contention() {
    for (size_options, expected_ratio) in [("-P 128 -D 5", 0.81), ("-P 4 -D 128", 0.67), ("-P 128 -D 128", 1.11)] {
        let [classic_rate, relay_rate] = ["classic", "relay"].map(|protocol| {
            simulate_metric(
                &format!("-Z 128 {size_options} -N 2560 --latency 300ms --protocol {protocol}"),
                "steady_robberies_per_s",
            )
        });
        assert!(
            (relay_rate / classic_rate - expected_ratio).abs() < 0.02,
            "{size_options}: {relay_rate} and {classic_rate}"
        );
    }
}

/// Verifies the time complexity stated in report.md.
#[test]
fn classic_cycle_takes_six_delays_for_burglar_and_seven_or_eight_for_clerk() {
    let options = "-Z 2 -N 3 --latency 1s --paperwork-time 0 --robbery-time 0 --quarantine-time 0";
    let (_, events) = TestDirectory::new().simulate_trace(options);
    let join_events = events.iter().filter(|event| event["ev"] == "joined" && event["rank"] == 1);
    // Thief 1 is the burglar, then the clerk, then the burglar.
    assert_eq!(
        join_events.map(|event| event["t"].as_u64().unwrap() / 1_000_000_000).collect::<Vec<_>>(),
        [0, 6, 14, 20]
    );
}
