//! Tests that `gildia check` passes correct protocols, detects each fault, and has sound reductions.

use std::collections::HashSet;
use std::time::Duration;

use clap::ValueEnum;
use gildia::check::{CheckConfig, CheckOutcome, Goal, Limits};
use gildia::driver::{Observers, stepper::Script};
use gildia::guild::{Assign, Fault, Rule};
use gildia::protocol::Reductions;

use crate::support::{TestDirectory, create_scenario, get_scenario_protocol, list_violated_rules};

pub const LIMITS: Limits = Limits { max_duration: Duration::from_secs(600), max_memory_bytes: 16 << 30 };

/// Returns the violated rule of `outcome`, or `None` for a pass.
#[track_caller]
pub fn get_violated_rule(outcome: CheckOutcome) -> Option<Rule> {
    match outcome {
        CheckOutcome::Pass => None,
        CheckOutcome::Failure(counterexample) | CheckOutcome::Blocked(counterexample, None) => {
            Some(counterexample.failure.rule)
        }
        CheckOutcome::Inconclusive(limit) | CheckOutcome::Blocked(_, Some(limit)) => panic!("no verdict: {limit:?}"),
    }
}

fn run_search(config: &CheckConfig, goal: Goal) -> CheckOutcome {
    get_scenario_protocol(&config.scenario).check_model(config, goal, LIMITS, &Default::default(), &mut drop).outcome
}

fn format_size_options([thief_count, desk_count, house_count, robbery_count]: [u32; 4]) -> String {
    format!("-Z {thief_count} -P {desk_count} -D {house_count} -N {robbery_count}")
}

#[test]
fn classic_and_token_pass_with_full_coverage() {
    let directory = TestDirectory::new();
    for (protocol, protocol_situation) in [("classic", "two entries of one rank"), ("token", "a change of doorkeeper")]
    {
        let run_check = |options: String| {
            let output = directory
                .run_gildia(&format!("check --protocol {protocol} {options}"))
                .assert_exit_code(0)
                .assert_stdout_contains("PASS");
            assert!(!output.stdout.contains("never seen"), "{}", output.stdout);
            output
        };
        run_check(format_size_options([4, 4, 1, 2]))
            .assert_stdout_contains("seen: two pairs in the office")
            .assert_stdout_contains("seen: a contested house");
        run_check(format_size_options([3, 2, 2, 3]))
            .assert_stdout_contains(&format!("seen: {protocol_situation}"))
            .assert_stdout_contains("not at this size: two pairs");
        run_check(format_size_options([3, 4, 2, 2]) + " --assign random")
            .assert_stdout_contains("seen: a contested house");
        run_check(format_size_options([3, 2, 1, 2]) + " --stop-anytime").assert_stdout_contains("at most N");
    }
}

#[test]
fn each_fault_is_found_at_minimum_size_and_saved_as_trace() {
    let directory = TestDirectory::new();
    for (fault, sizes, rule) in [
        ("per-tag-fifo", [2, 2, 1, 1], "deadlock"),
        ("per-tag-fifo", [3, 2, 1, 1], "pairing"),
        ("no-tie-break", [2, 2, 1, 1], "deadlock"),
        ("no-tie-break", [3, 2, 1, 1], "pairing"),
        ("no-clock-merge", [2, 2, 1, 1], "deadlock"),
        ("no-clock-merge", [3, 2, 1, 1], "pairing"),
        ("skip-queue-confirms", [3, 2, 1, 1], "pairing"),
        ("skip-queue-confirms", [4, 2, 1, 2], "office"),
        ("skip-house-confirms", [2, 2, 1, 2], "quarantine"),
        ("skip-house-confirms", [4, 2, 1, 2], "house"),
        ("early-reopen", [2, 2, 1, 2], "quarantine"),
    ] {
        let output = directory
            .run_gildia(&format!(
                "check --fault {fault} {} --rule {rule} --trace t --force",
                format_size_options(sizes)
            ))
            .assert_exit_code(1);
        assert!(output.stdout.starts_with(&format!("FAULT {fault}")));
        if rule == "deadlock" {
            output.assert_stdout_contains("in 6 steps").assert_stdout_contains("FAIL: deadlock");
            directory
                .run_gildia("audit t")
                .assert_exit_code(1)
                .assert_stdout_contains("BROKEN: deadlock")
                .assert_stdout_contains("thief 1 waits in Partnership_wait_for_partner for");
        } else {
            output.assert_stdout_contains(&format!("FAIL: the {rule} rule"));
        }
        assert!(
            list_violated_rules(&directory.run_gildia("audit t --summary -").assert_exit_code(1).parse_json())
                .contains(&rule),
            "{fault}"
        );

        let script: Script = directory.read_file("t/moves.txt").parse().unwrap();
        let observers = &mut Observers::default();
        let mut stepper = get_scenario_protocol(&script.scenario).create_stepper(&script.scenario, observers);
        script.apply_transitions(&mut stepper, observers).unwrap();
        assert!(stepper.failures().iter().any(|failure| failure.rule.to_string() == rule), "{fault}");

        directory.run_gildia("view t -o t.html").assert_exit_code(0);
        directory.run_gildia("check --help").assert_stdout_contains(fault);
    }
}

#[test]
fn counterexample_is_found_with_zero_quarantine_time() {
    let directory = TestDirectory::new();
    directory.run_gildia("check -Z 3 -N 2 -D 1 --fault early-reopen --quarantine-time 0 --trace t").assert_exit_code(1);
    directory.run_gildia("audit t").assert_exit_code(1).assert_stdout_contains("BROKEN: quarantine");
}

#[test]
fn counterexample_shows_concrete_lamport_stamps() {
    let output = TestDirectory::new().run_gildia("check -Z 2 -N 1 --fault per-tag-fifo").assert_exit_code(1);
    assert!(output.stdout.contains("stamp 1") && !output.stdout.contains("stamp 2"), "{}", output.stdout);
}

#[test]
fn force_removes_generated_script_but_preserves_user_script() {
    let directory = TestDirectory::new();
    for next_command in ["check -Z 2 -N 1", "sim -q"] {
        directory.run_gildia("check -Z 2 -N 1 --fault no-tie-break --trace t --force").assert_exit_code(1);
        assert!(directory.read_file("t/moves.txt").starts_with("guild Z=2 P=4 D=5 N=1 protocol=classic"));
        directory.run_gildia(&format!("{next_command} --trace t --force")).assert_exit_code(0);
        assert!(!directory.resolve_path("t/moves.txt").exists());
    }
    directory.write_file("t/moves.txt", "user script");
    directory.run_gildia("check -Z 2 -N 1 --fault no-tie-break --trace t --force").assert_usage_error("moves.txt");
    assert_eq!(directory.read_file("t/moves.txt"), "user script");
    assert!(directory.resolve_path("t/trace.jsonl").exists());
}

#[test]
fn single_rule_pass_reports_only_that_rule() {
    let output = TestDirectory::new()
        .run_gildia("check -Z 2 -N 1 --rule livelock")
        .assert_exit_code(0)
        .assert_stdout_contains("no schedule livelocks");
    assert!(!output.stdout.contains("N robberies"));
}

#[test]
fn search_resumes_from_transition_prefix() {
    let search_from_prefix = |prefix_script: &str| {
        let script: Script = format!("guild Z=2 P=2 D=1 N=1 fault=per-tag-fifo\n{prefix_script}").parse().unwrap();
        let observers = &mut Observers::default();
        let mut stepper = get_scenario_protocol(&script.scenario).create_stepper(&script.scenario, observers);
        script.apply_transitions(&mut stepper, observers).unwrap();
        let config = CheckConfig { schedule_prefix: stepper.history().to_vec(), ..CheckConfig::new(script.scenario) };
        let CheckOutcome::Failure(counterexample) = run_search(&config, Goal::Any) else { return None };
        counterexample.replay(&mut stepper, observers, |_, _| ()).unwrap();
        Some((stepper.failures()[0].rule, counterexample.transitions.len()))
    };
    let request_prefix = "0 ends rest\n1 ends rest\n1 -> 0 request\n";
    assert_eq!(search_from_prefix(&format!("{request_prefix}0 -> 1 confirm")), Some((Rule::Deadlock, 2)));
    assert_eq!(
        search_from_prefix(&format!("{request_prefix}0 -> 1 confirm\n0 -> 1\n1 -> 0")),
        Some((Rule::Deadlock, 0))
    );

    let config = CheckConfig::new(create_scenario([2, 2, 1, 1]));
    let observers = &mut Observers::default();
    let stepper = get_scenario_protocol(&config.scenario).create_stepper(&config.scenario, observers);
    let prefix = vec![stepper.parse_transition("1 ends rest").unwrap()];
    assert_eq!(get_violated_rule(run_search(&CheckConfig { schedule_prefix: prefix, ..config }, Goal::Any)), None);
}

#[test]
fn search_returns_no_verdict_at_time_or_memory_limit() {
    for (limit_arguments, limit_option) in
        [("--time-limit 300ms", "--time-limit"), ("--memory-limit 1", "--memory-limit")]
    {
        let output = TestDirectory::new()
            .run_gildia(&format!("check -Z 7 -N 5 {limit_arguments}"))
            .assert_exit_code(3)
            .assert_stdout_contains("NO VERDICT")
            .assert_stdout_contains(limit_option);
        assert!(!output.stdout.contains("PASS"));
    }
}

#[test]
fn verdicts_match_with_and_without_each_reduction() {
    let faults = Fault::value_variants().iter().map(|&fault| ("classic", Some(fault)));
    let mut verdicts = HashSet::new();
    for (protocol, fault) in faults.chain([("classic", None), ("token", None)]) {
        for (assign, can_stop_anytime, sizes) in
            [(Assign::Random, false, [2, 2, 2, 2]), (Assign::Rotate, true, [2, 2, 1, 1])]
        {
            let mut config = CheckConfig { can_stop_anytime, ..CheckConfig::new(create_scenario(sizes)) };
            config.scenario.protocol = protocol.into();
            config.scenario.charter.fault = fault;
            config.scenario.charter.assign = assign;
            let all_reductions = (get_scenario_protocol(&config.scenario).get_description().reductions)(fault);
            let reduction_subsets = [
                Reductions { eager_delivery: false, ..all_reductions },
                Reductions { symmetry: false, ..all_reductions },
                Reductions::NONE,
            ];
            for goal in [Rule::Deadlock, Rule::Pairing, Rule::Quarantine].map(Goal::Rule) {
                let search_with_reductions =
                    |reductions| get_violated_rule(run_search(&CheckConfig { reductions, ..config.clone() }, goal));
                let reduced_verdict = search_with_reductions(all_reductions);
                assert_eq!(
                    reduction_subsets.map(search_with_reductions),
                    [reduced_verdict; 3],
                    "{goal:?} in {config:?}"
                );
                verdicts.insert(reduced_verdict);
            }
        }
    }
    assert!(verdicts.len() >= 3 && verdicts.contains(&None), "passes and failures must both occur");
}

#[test]
fn classic_uses_stamp_order_reduction_only_at_verified_sizes() {
    for (options, reductions) in [("-Z 7 -N 5", "stamp order"), ("-Z 8 -N 4", "stamp order"), ("-Z 8 -N 5", "none")] {
        let output = TestDirectory::new().run_gildia(&format!("check {options} --time-limit 10ms"));
        output.assert_exit_code(3).assert_stdout_contains(&format!("Reductions: {reductions}"));
    }
}
