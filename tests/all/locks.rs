//! The house locks: their safety, their planted bugs and the textbook's figures.

use std::process::Command;

use gildia::audit::Audit;
use gildia::guild::{Assign, DurationDistribution, MILLISECOND};
use gildia::trace::Trace;
use gildia::view::{Format, PageData, Timeline};
use itertools::iproduct;
use serde_json::{Value, json};

use crate::support::{TestDirectory, create_scenario, find_example, run_simulation};

pub const LOCKS: [&str; 6] = ["ricart-agrawala", "lamport", "maekawa", "suzuki-kasami", "raymond", "naimi-trehel"];
const METRICS: [&str; 4] =
    ["house_messages_per_entry", "synchronization_delay_mean_s", "response_time_mean_s", "max_bypass_count"];

#[test]
fn check_passes_each_lock_and_finds_its_planted_bug() {
    for lock in LOCKS {
        let command = format!("check -Z 4 -D 1 -N 2 --house-lock {lock}");
        TestDirectory::new().run_gildia(&command).assert_exit_code(0).assert_stdout_contains("seen: a contested house");
        TestDirectory::new().run_gildia(&format!("{command} --fault lock-bug")).assert_exit_code(1);
    }
}

#[test]
fn reductions_keep_each_verdict() {
    for (lock, options) in
        iproduct!(LOCKS, ["--stop-anytime", "--channels unordered", "--max-drops 1", "--fault lock-bug"])
    {
        let command = format!("check -Z 2 -D 1 -N 2 --house-lock {lock} {options}");
        let [reduced, full] = ["", "--no-reductions"]
            .map(|option| TestDirectory::new().run_gildia(&format!("{command} {option}")).exit_code.unwrap());
        assert!(reduced == full && [0, 1, 4].contains(&full), "{command}: {reduced} and {full}");
    }
}

#[test]
fn each_lock_finishes_random_runs() {
    for (lock, seed) in iproduct!(LOCKS, 0..120) {
        let thief_count = [2, 3, 5, 7, 8, 13, 16, 21][seed % 8];
        let mut scenario = create_scenario([thief_count, thief_count, 1 + seed as u32 % 3, 60]);
        (scenario.house_lock, scenario.seed) = (Some(lock.into()), seed as u64);
        scenario.charter.assign = if seed % 2 == 0 { Assign::Rotate } else { Assign::Random };
        scenario.latency = Some(DurationDistribution::Exponential([1, 300, 3000][seed / 8 % 3] * MILLISECOND));
        scenario.times.quarantine = [0, 2000][seed / 24 % 2] * MILLISECOND;
        scenario.time_limit = (seed % 5 == 0).then_some(9000 * MILLISECOND);
        assert_eq!(run_simulation(&scenario).failure, None, "{scenario:?}");
    }
}

#[test]
fn figures_match_the_textbook() {
    let harmonic_number = (1..13).map(|term| 1.0 / f64::from(term)).sum::<f64>();
    let low_load_costs = [Some(24.0), Some(36.0), Some(9.0), Some(12.0), None, Some(harmonic_number)];
    let high_load_costs = [Some(24.0), Some(36.0), None, Some(13.0), None, None];
    for (index, lock) in LOCKS.into_iter().enumerate() {
        let times = "--latency 1ms --paperwork-time 0 --robbery-time 20ms --quarantine-time 0";
        let command =
            format!("sim -Z 13 -P 13 -D 1 -N 5000 --seed 1 --summary - --house-lock {lock} {times} --rest-time");
        let [low, high] =
            ["exp:1h", "0"].map(|rest| TestDirectory::new().run_gildia(&format!("{command} {rest}")).parse_json());
        let assert_close = |actual: &Value, expected: Option<f64>| {
            assert!(
                expected.is_none_or(|value| (actual.as_f64().unwrap() / value - 1.0).abs() < 0.02),
                "{lock}: {actual}"
            );
        };
        assert_close(&low[METRICS[0]], low_load_costs[index]);
        assert_close(&high[METRICS[0]], high_load_costs[index]);
        assert_close(&high[METRICS[1]], (lock != "maekawa" && lock != "raymond").then_some(0.001));
        assert_close(&low[METRICS[2]], (index < 3).then_some(0.022));
    }
}

#[test]
fn audit_and_page_agree_with_sim() {
    for lock in LOCKS {
        let directory = TestDirectory::new();
        let options =
            format!("-Z 9 -P 9 -D 2 -N 80 --latency exp:100ms --quarantine-time 2s --seed 1 --house-lock {lock}");
        let summary = directory.run_gildia(&format!("sim {options} --trace t --summary -")).parse_json();
        let audit = directory.run_gildia("audit t --summary -").assert_exit_code(0).parse_json();
        assert_eq!(audit["house_lock"], lock);
        assert!(METRICS.iter().all(|key| summary[key].is_number() && summary[key] == audit[key]), "{summary}{audit}");
        let trace = Trace::read(&directory.resolve_path("t")).unwrap();
        let audit = Audit::of(&trace).unwrap();
        let page_data = json!(PageData::from_timeline(&Timeline::new(&audit, None, None, Format::Page).unwrap()));
        assert!(page_data["knowledge"].is_object(), "{lock}: {}", page_data["overview"]["divergenceLocation"]);
    }
}

#[test]
fn own_locks_are_swept_beside_built_in_ones() {
    let mut command = Command::new(find_example("locks"));
    command.args("sweep -N 50 --house-lock coordinator,retrying,raymond --protocol classic,relay".split(' '));
    let table = TestDirectory::new().run_command(&mut command).assert_exit_code(0).stdout;
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let index = reader.headers().unwrap().iter().position(|name| name == "house_lock").unwrap();
    let locks: Vec<String> = reader.records().map(|row| row.unwrap()[index].into()).collect();
    assert_eq!(locks, ["coordinator", "retrying", "raymond", ""]);
}

#[test]
fn misplaced_lock_options_are_rejected() {
    for (command, error) in [
        ("sim --protocol relay --house-lock raymond", "the relay protocol has no --house-lock"),
        ("sweep --protocol token --house-lock raymond", "none of these protocols has a --house-lock"),
        ("sim --house-lock raymond --fault skip-house-confirms", "the raymond lock has no --fault"),
        ("check --protocol relay --max-drops 1 --failure-scope lock", "has no house lock"),
    ] {
        TestDirectory::new().run_gildia(command).assert_usage_error(error);
    }
}
