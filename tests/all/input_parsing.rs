//! Common input notations are accepted, and invalid input gets an error that names the cause.

use crate::resources::{audit_script, create_resource_header};
use crate::support::{TestDirectory, create_gildia_command};

#[test]
fn counts_and_durations_accept_common_notations() {
    let options = "-Z 1e1 -N 2e1 -D 1_000 --robbery-time .5s --rest-time 100..200ms";
    let summary =
        TestDirectory::new().run_gildia(&format!("sim {options} --summary -")).assert_exit_code(0).parse_json();
    assert_eq!([&summary["thieves"], &summary["robberies"], &summary["houses"]], [10, 20, 1000]);
    assert_eq!([&summary["robbery_time"], &summary["rest_time"]], ["500ms", "100ms..200ms"]);
    TestDirectory::new().run_gildia("sim -N 1.5").assert_usage_error("as in 20, 1_000_000 or 1e6");
    TestDirectory::new().run_gildia("sim --robbery-time 0,5s").assert_usage_error("0.5s");
}

#[test]
fn sweep_merges_repeated_options_and_prints_grid() {
    let output = TestDirectory::new()
        .run_gildia("sweep -Z 4 -Z 8 --robbery-time 0,5s -D 1..20 -N 2 --seeds 2")
        .assert_exit_code(0);
    let expected =
        "Sweeping 160 runs; Z = 4, 8; D = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, …, 20; robbery = 0s, 5s; 2 seeds each";
    assert_eq!(output.stderr.lines().next(), Some(expected));
    assert_eq!(output.stdout.lines().count(), 161);
}

#[test]
fn judge_accepts_mpirun_style_np_option() {
    for arguments in ["-np 5 ./missing", "--runs 1 -np 5 -- ./missing -np 2", "-n 5 ./missing -np x"] {
        TestDirectory::new()
            .run_gildia(&format!("judge {arguments}"))
            .assert_usage_error("the program ./missing is missing");
    }
}

#[test]
fn rules_file_accepts_unitless_zero_and_rejects_invalid_durations() {
    let directory = TestDirectory::new();
    directory.run_gildia("sim --quarantine-time 0 --trace t").assert_exit_code(0);
    let guild_section = "[guild]\ndesks = 4\nhouses = 5\n";
    directory.write_file("rules.toml", format!("{guild_section}quarantine = 0"));
    directory.run_gildia("audit t --rules rules.toml").assert_exit_code(0);
    directory.write_file("rules.toml", guild_section);
    directory
        .run_gildia("audit t --rules rules.toml")
        .assert_usage_error("rules.toml:1: [guild] has no quarantine: add one");
    directory.write_file("rules.toml", "[resource.boat]\ncapacity = 1\ncooldown = 3");
    directory
        .run_gildia("audit t --rules rules.toml")
        .assert_usage_error("rules.toml:3: a time needs a unit and quotes");
}

#[test]
fn script_errors_name_script_keys() {
    let directory = TestDirectory::new();
    for (settings, expected_error) in [
        ("Z=1 D=1", "thieves (Z) is 1"),
        ("Z=2 D=1 protocol=relay assign=random", "has no assign=random"),
        ("Z=2 D=1 protocol=token fault=early-reopen", "has no fault=early-reopen"),
        ("Z=2 D=65 assign=random", "D is 65"),
    ] {
        directory.write_file("s.txt", format!("guild P=2 N=1 {settings}"));
        let output = directory.run_gildia("play --script s.txt").assert_usage_error(expected_error);
        assert!(!output.stderr.contains("--"), "{output:?}");
    }
}

#[test]
fn utf16_file_is_rejected_with_encoding_error() {
    let directory = TestDirectory::new();
    directory.run_gildia("check --fault no-tie-break --trace t").assert_exit_code(1);
    for (file, command) in [("trace.jsonl", "audit"), ("moves.txt", "play --script")] {
        for encode in [u16::to_le_bytes, u16::to_be_bytes] {
            let text = format!("\u{feff}{}", directory.read_file(&format!("t/{file}")));
            directory.write_file(file, text.encode_utf16().flat_map(encode).collect::<Vec<u8>>());
            directory.run_gildia(&format!("{command} {file}")).assert_usage_error(file).assert_usage_error("as UTF-8");
        }
    }
}

#[test]
fn combining_marks_are_preserved_and_bidi_overrides_are_escaped() {
    let output =
        audit_script(create_resource_header(2, 0, false), "0 0 enter class=हिन्दी; 1 0 enter class=a\u{202e}b", "")
            .assert_exit_code(1);
    output.assert_stdout_contains("as हिन्दी").assert_stdout_contains("as a\\u{202e}b");
}

#[test]
fn rust_log_filter_for_another_crate_keeps_log_enabled() {
    let directory = TestDirectory::new();
    let get_log = |filter: &str| {
        let output =
            create_gildia_command("sim -N 1").env("RUST_LOG", filter).current_dir(directory.resolve_path(".")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert!(get_log("hyper=debug").contains("breaks into") && !get_log("hyper=debug").contains(" is in "));
    assert!(get_log("gildia=debug").contains(" is in ") && !get_log("off").contains("breaks into"));
    directory.run_gildia("--help").assert_stdout_contains("RUST_LOG");
}
