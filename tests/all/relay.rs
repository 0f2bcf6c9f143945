//! Properties specific to `relay`: message complexity, throughput, coordinator rotation and termination.

use serde_json::Value;

use crate::support::TestDirectory;

fn simulate_summary(options: &str) -> Value {
    TestDirectory::new()
        .run_gildia(&format!("sim --protocol relay --seed 1 --summary - {options}"))
        .assert_exit_code(0)
        .parse_json()
}

fn simulate_metric(options: &str, key: &str) -> f64 {
    simulate_summary(options)[key].as_f64().unwrap()
}

#[test]
fn robbery_costs_at_most_ten_messages_at_any_size() {
    for thief_count in [2, 3, 4, 7, 16, 64, 1000] {
        for (desk_count, house_count) in [(2, 1), (4, 5), (2, 100_000_000), (1000, 2), (thief_count, thief_count)] {
            for time_options in ["", "--robbery-time exp:700ms --rest-time exp:5s --slow 1:20", "--quarantine-time 1m"]
            {
                let options =
                    format!("-Z {thief_count} -P {desk_count} -D {house_count} -N {} {time_options}", 20 * thief_count);
                assert!(simulate_metric(&options, "messages_per_robbery") <= 10.0, "{options}");
            }
        }
    }
}

#[test]
fn throughput_is_close_to_upper_bound() {
    for (options, min_ratio) in [
        ("-Z 10 -N 20000", 0.99),
        ("-Z 10 -N 20000 --robbery-time exp:700ms", 0.93),
        ("-Z 10 -N 20000 --slow 0:20", 0.76),
        ("-Z 64 -P 32 -D 24 -N 50000 --robbery-time exp:700ms", 0.98),
        ("-Z 128 -P 64 -D 128 -N 20000 --latency 50ms", 0.77),
        ("-Z 1000 -P 1000 -D 1000 -N 50000 --latency 10ms", 0.93),
    ] {
        let summary = simulate_summary(options);
        let bound_ratio = summary["robberies_per_s"].as_f64().unwrap() / summary["bound_per_s"].as_f64().unwrap();
        assert!(bound_ratio >= min_ratio, "throughput/bound is {bound_ratio}, below {min_ratio}, with {options}");
    }
}

#[test]
fn coordinator_role_rotates() {
    assert!(simulate_metric("-Z 16 -N 60", "busiest_share") > 0.4);
    assert!(simulate_metric("-Z 16 -N 20000", "busiest_share") < 1.1 / 16.0);
}

#[test]
fn run_terminates_before_final_quarantines_expire() {
    assert!(simulate_metric("-Z 6 -D 50 -N 50 --quarantine-time 1h", "elapsed_s") < 60.0);
}

#[test]
fn free_policy_is_default_and_exclusive_to_relay() {
    assert_eq!(
        (&simulate_summary("")["assign"], &simulate_summary("--assign free")["assign"]),
        (&"free".into(), &"free".into())
    );
    TestDirectory::new()
        .run_gildia("sim --protocol relay --assign random")
        .assert_usage_error("has no --assign random");
    TestDirectory::new().run_gildia("sim --assign free").assert_usage_error("has no --assign free");
}

#[test]
fn audit_house_waits_match_simulation_summary() {
    let (directory, options) = (TestDirectory::new(), "-Z 12 -D 2 -N 100 --robbery-time exp:700ms");
    let sim_summary = simulate_summary(&format!("{options} --trace {}", directory.resolve_path("t").display()));
    let audit_summary = directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json();
    assert!(sim_summary["house_wait_mean_s"].as_f64().unwrap() > 1.0);
    for (key, value) in sim_summary.as_object().unwrap() {
        assert_eq!(&audit_summary[key], value, "{key}");
    }
}

#[test]
fn model_check_passes_with_stops_and_coordinator_changes() {
    for (size_options, situation) in [
        ("-Z 2 -P 2 -D 2 -N 30 --stop-anytime", "a change of keeper"),
        ("-Z 3 -P 2 -D 1 -N 14 --stop-anytime", "a change of keeper"),
        ("-Z 4 -P 2 -D 1 -N 17", "a change of keeper"),
        ("-Z 4 -P 2 -D 1 -N 3 --stop-anytime", "a place that comes before the partner"),
        ("-Z 4 -P 4 -D 2 -N 3", "two pairs in the office"),
    ] {
        let output =
            TestDirectory::new().run_gildia(&format!("check --protocol relay {size_options}")).assert_exit_code(0);
        assert!(
            !output.assert_stdout_contains(&format!("  seen: {situation}")).stdout.contains("never seen"),
            "{size_options}"
        );
    }
}
