//! Tests that a misspelled optional, verdict-relevant key prevents a passing verdict.

use serde_json::json;

use crate::resources::{audit_script, create_resource_header};

const HANDOFF_SCRIPT: &str = "0 0 enter; 0 10 leave; 0 11 pass 1; 1 20 enter";

#[test]
fn misspelled_event_key_makes_trace_inconclusive() {
    for (key, expected_key) in [
        ("unit", "units"),
        ("Units", "units"),
        ("num_units", "units"),
        ("untis", "units"),
        ("Class", "class"),
        ("className", "class"),
        ("instance_id", "instance"),
        ("instnace", "instance"),
    ] {
        let output =
            audit_script(create_resource_header(6, 0, false), &format!("0 0 enter {key}=4; 1 0 enter {key}=5"), "")
                .assert_exit_code(3);
        assert_eq!(output.stdout.matches("is unknown").count(), 1);
        output.assert_stdout_contains(&format!(
            "the key \"{key}\" of boat is unknown (first at t.jsonl:2): it probably means \"{expected_key}\""
        ));
    }
    audit_script(create_resource_header(6, 0, false), "0 0 enter instance=1; 0 1 leave Instance=2", "")
        .assert_exit_code(3)
        .assert_stdout_contains("\"Instance\"");
}

#[test]
fn unrelated_or_redundant_key_is_ignored() {
    for keys in ["unit_price=4", "community=1", "classic=1", "thread=2", "units=1 unit=kg"] {
        audit_script(create_resource_header(6, 0, false), &format!("0 0 enter {keys}; 0 1 leave unit=3"), "")
            .assert_exit_code(0);
    }
}

#[test]
fn violation_is_suppressed_only_if_misspelling_can_cause_it() {
    audit_script(create_resource_header(1, 0, false), "0 0 enter unit=4; 1 0 enter unit=4", "")
        .assert_exit_code(1)
        .assert_stdout_contains("\"unit\"");
    audit_script(create_resource_header(1, 0, false), "0 0 enter Instance=1; 1 0 enter Instance=2", "")
        .assert_exit_code(3);
    let resources = json!({"boat": {"capacity": 1, "cooldown_ns": 5}});
    audit_script(json!({"resources": resources, "oneClock": true}), HANDOFF_SCRIPT, "")
        .assert_exit_code(3)
        .assert_stdout_contains("\"one_clock\"");
    let resources = json!({"boat": {"capacity": 1, "cooldown_ns": 12}});
    audit_script(json!({"resources": resources, "one_clock": true, "tolerance": 5}), HANDOFF_SCRIPT, "")
        .assert_exit_code(3);
}

#[test]
fn misspelled_or_misplaced_cooldown_makes_trace_inconclusive() {
    for key in ["cooldown", "cooldown_ms", "Cooldown_NS", "cool_down_s"] {
        let header = json!({"resources": {"boat": {"capacity": 1, key: 100}}, "one_clock": true});
        audit_script(header.clone(), HANDOFF_SCRIPT, "")
            .assert_exit_code(3)
            .assert_stdout_contains(&format!("\"{key}\" of boat"));
        // A rules file replaces the header's resources.
        audit_script(header, HANDOFF_SCRIPT, "--rules one.toml").assert_exit_code(0);
    }
    let header = json!({"resources": {"boat": {"capacity": 1}}, "cooldown_ns": 100});
    audit_script(header, HANDOFF_SCRIPT, "").assert_exit_code(3).assert_stdout_contains("inside a resource");
}

#[test]
fn misspelled_verdict_line_makes_trace_inconclusive() {
    audit_script(create_resource_header(1, 0, false), "0 0 enter; 0 1 gildia-verdict", "")
        .assert_exit_code(3)
        .assert_stdout_contains("probably means \"gildia_verdict\"");
}
