//! The verdicts and their reports.

use super::{LOCK_RULES, compile_misbehaving_program, compile_submission};
use crate::mpi::get_python_path;
use crate::support::{TestDirectory, get_project_path, list_violated_rules};

#[test]
fn boat_example_passes_with_a_warning_and_its_race_is_explained() {
    let directory = compile_submission("examples/boat.c", "examples/boat.toml");
    let command = "-n 5 --rules rules.toml --runs 8 --time-limit 2m -- ./program";
    directory
        .run_judge(command)
        .assert_exit_code(0)
        .assert_stdout_contains("not a proof")
        .assert_stdout_contains("3 × preempted threads")
        .assert_stdout_contains("Warning: the program relies on MPI to buffer")
        .assert_stdout_contains("late leave lines were moved");
    let summary = directory.read_summary();
    assert_eq!((&summary["runs"][1]["seed"], &summary["runs"][1]["trace"]), (&2.into(), &"out/run-2".into()));
    assert!(summary["warnings"][0].as_str().unwrap().contains("is in MPI_Send to rank"));
    (1..=8).for_each(|number| _ = directory.run_gildia(&format!("audit out/run-{number}")).assert_exit_code(0));
    directory.run_judge(&format!("--strict {command}")).assert_exit_code(1).assert_stdout_contains("STUCK in run 4");

    directory
        .run_judge(&format!("{command} hasty"))
        .assert_exit_code(1)
        .assert_stdout_contains("BROKEN")
        .assert_stdout_contains(", which is delayed by")
        .assert_stdout_contains("(boat.c:25, from boat.c:");
    let summary = directory.read_summary();
    assert_eq!(list_violated_rules(&summary), ["boat"]);
    assert!((1..=3).contains(&summary["choice_count"].as_u64().unwrap()));
    directory.run_gildia(&format!("audit {}", directory.get_reported_run())).assert_exit_code(1);
}

#[test]
fn polling_guild_is_checked_against_guild_rules() {
    let directory = compile_submission("tests/programs/judge/guild.c", "tests/programs/judge/guild.toml");
    let run_judge =
        |bug| directory.run_judge(&format!("-n 5 --rules rules.toml --runs 2 --time-limit 90s -- ./program {bug}"));
    run_judge("").assert_exit_code(0);
    for (bug, rule) in [("crowd", "office"), ("early", "quarantine")] {
        run_judge(bug).assert_exit_code(1);
        assert_eq!(list_violated_rules(&directory.read_summary()), [rule]);
    }
    // The program numbers its houses from 1.
    let description = directory.read_summary()["violations"][0].to_string();
    assert!(description.contains("house 1") && !description.contains("house 0"), "{description}");
    // With `as_printed`, each leave event is ordered after its release messages, so visits appear to overlap.
    directory
        .write_file("rules.toml", directory.read_file("rules.toml").replace("_leave\"", "_leave\"\nas_printed = true"));
    run_judge("").assert_exit_code(1);
}

#[test]
fn python_program_is_judged_from_fixed_format_lines() {
    let directory = TestDirectory::new();
    directory.write_file("rules.toml", "\u{feff}[resource.tunnel]\r\n\r\ncapacity = 2\r\n");
    let program = format!("{} {}", get_python_path(), get_project_path("tests/programs/judge/tunnel.py").display());
    let run_judge = |bug| directory.run_judge(&format!("-n 4 --rules rules.toml --runs 2 -- {program} {bug}"));
    run_judge("").assert_exit_code(0).assert_stdout_contains("rank 0: 0, rank 1: 12, rank 2: 12, rank 3: 12");
    run_judge("both-ways").assert_exit_code(1).assert_stdout_contains("gildia: enter tunnel class=");
    run_judge("forgets")
        .assert_exit_code(1)
        .assert_stdout_contains("rank 2 is in MPI_Mprobe from rank 0, with any tag at tunnel.py:35");
}

#[test]
fn leave_line_pending_at_time_limit_is_counted() {
    compile_misbehaving_program()
        .run_judge("-n 3 --rules rules.toml --calm --runs 3 --time-limit 20s -- ./program prints-late")
        .assert_exit_code(0);
}

#[test]
fn hang_report_lists_blocked_calls_and_unread_messages() {
    let directory = compile_misbehaving_program();
    directory
        .run_judge("-n 2 -- ./program hangs")
        .assert_exit_code(1)
        .assert_stdout_contains("It fails with no adversary")
        .assert_stdout_contains("rank 1 is in MPI_Recv from rank 0, with tag 5 at misbehaving.c:")
        .assert_stdout_contains("its last line: out")
        .assert_stdout_contains("1 unread message: 1 × tag 0 from rank 0");
    assert_eq!(directory.read_summary()["verdict"], "stuck");
    directory.run_gildia("audit out/run-1").assert_exit_code(1).assert_stdout_contains("stuck");
    directory.run_judge("-n 2 --rules rules.toml --runs 2 --time-limit 100s -- ./program sleeps").assert_exit_code(0);
}

#[test]
fn cpu_bound_rank_is_not_reported_as_stuck() {
    compile_misbehaving_program()
        .run_judge("-n 2 --rules rules.toml --runs 1 -- ./program computes")
        .assert_exit_code(0);
}

#[test]
fn crash_report_contains_cause_and_escaped_last_output() {
    let directory = compile_misbehaving_program();
    let crash_output = directory
        .run_judge("-n 2 -- ./program crashes")
        .assert_exit_code(1)
        .assert_stdout_contains("rank 1 was killed by SIGSEGV")
        .assert_stdout_contains("rank 1 is at misbehaving.c:")
        .assert_stdout_contains("<b>words</b>");
    assert!(!crash_output.stdout.contains(['\x1b', '\x07']));
    assert_eq!(directory.read_summary()["verdict"], "crashed");
    directory
        .run_judge("-n 2 -- ./program aborts")
        .assert_exit_code(1)
        .assert_stdout_contains("rank 1 called MPI_Abort with code 7");
    directory
        .run_judge("-n 1 -- ./program calm : -n 1 ./program fails")
        .assert_exit_code(1)
        .assert_stdout_contains("rank 1 exited with code 3");
}

#[test]
fn inconclusive_verdict_reports_reason() {
    let directory = compile_misbehaving_program();
    let run_judge =
        |options, mode| directory.run_judge(&format!("-n 2 --runs 1 --time-limit 30s {options} -- ./program {mode}"));
    run_judge("", "calm")
        .assert_exit_code(3)
        .assert_stdout_contains("no --rules")
        .assert_stdout_contains(r"match = 'round \d+: I.m in'");
    run_judge("--rules rules.toml", "shares-memory")
        .assert_exit_code(3)
        .assert_stdout_contains("MPI_Win_allocate_shared");
    // Without a matching leave pattern, the ranks' visits would appear to overlap.
    directory.write_file("rules.toml", LOCK_RULES.replace("'out'", "'uot'"));
    run_judge("--rules rules.toml", "calm")
        .assert_exit_code(3)
        .assert_stdout_contains("rules.toml:9: the pattern 'uot' never matched")
        .assert_stdout_contains("match = 'out'");
    assert_eq!(directory.read_summary()["verdict"], "inconclusive");
}

#[test]
fn ambiguous_lines_name_the_key_that_settles_them() {
    let rules = std::fs::read_to_string(get_project_path("tests/programs/judge/cases/section.toml")).unwrap();
    let directory = compile_submission("tests/programs/judge/cases/log_order.c", &rules);
    let run_judge = |rules: &str, mode: &str| {
        directory.write_file("rules.toml", rules);
        directory.run_judge(&format!("-n 3 --rules rules.toml --runs 2 -- ./program {mode}"))
    };
    run_judge(&rules, "acknowledge")
        .assert_exit_code(3)
        .assert_stdout_contains("has left the section\": add as_printed");
    directory.run_gildia("audit out/run-1").assert_exit_code(3);
    run_judge(&format!("{rules}as_printed = false"), "acknowledge").assert_exit_code(0);
    run_judge(&format!("{rules}as_printed = true"), "acknowledge").assert_exit_code(1);
    run_judge(&rules, "repeat_enter")
        .assert_exit_code(3)
        .assert_stdout_contains("is inside the section\": add reenter");
    for (mode, exit_code) in [("ignore", 0), ("count", 1)] {
        let rules = rules.replace("capacity = 1", &format!("capacity = 1\nreenter = '{mode}'"));
        run_judge(&rules, "repeat_enter").assert_exit_code(exit_code);
    }
}

#[test]
fn missing_platform_features_are_named_and_cause_no_failure() {
    let directory = compile_submission("examples/boat.c", "examples/boat.toml");
    directory.compile_program("tests/programs/judge/container.c", "container.so", "-shared -fPIC");
    directory.compile_program("examples/boat.c", "second", "-no-pie");
    // With random addresses, the two fork servers also load the preloaded library at different ones.
    let shim_path = directory.resolve_path("container.so");
    directory
        .run_judge_with(
            &[("LD_PRELOAD", shim_path.to_str().unwrap())],
            "-n 2 --rules rules.toml --runs 8 --time-limit 1m -- ./program : -n 2 ./second",
        )
        .assert_exit_code(0)
        .assert_stdout_contains("refuses `personality`")
        .assert_stdout_contains("refuses seccomp");
}
