//! Tests that each valid recording style passes, its unsafe variants fail, and a malformed trace is inconclusive.

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, list_violated_rules};

/// Forms the pairs (0, 1) and (2, 3).
const PAIRING_STEPS: &str = "0 paired 1, 1 paired 0, 2 paired 3, 3 paired 2";
/// Both pairs complete their office visits, and each office exit happens before the partner's next event.
const PAPERWORK_STEPS: &str =
    "0 office_enter, 0 office_leave, 0 sends_to 1, 0 sends_to 2, 2 office_enter, 2 office_leave, 2 sends_to 3";

/// Audits `steps` as a trace with 4 thieves, an office capacity of 1, 2 houses and a quarantine of 100 ns.
///
/// A step is `RANK EV [PARTNER or HOUSE]`, `RANK sends_to RANK` or `RANK sleeps NANOSECONDS`.
fn audit_steps(steps: &str, options: &str) -> CommandOutput {
    let mut events = Vec::new();
    let mut times = [0; 4];
    for (id, step) in steps.split(',').chain(["0 end", "1 end", "2 end", "3 end"]).enumerate() {
        let tokens: Vec<&str> = step.split_whitespace().collect();
        let (rank, event_kind) = (tokens[0].parse::<usize>().unwrap(), tokens[1]);
        let argument = tokens.get(2).map_or(0, |token| token.parse::<usize>().unwrap());
        match event_kind {
            "sleeps" => times[rank] += argument,
            "sends_to" => {
                events.push(json!({"rank": rank, "t": times[rank], "ev": "send", "id": id, "to": argument, "kind": 7}));
                events.push(json!({"rank": argument, "t": times[argument], "ev": "recv", "id": id, "from": rank}));
            }
            _ => events.push(
                json!({"rank": rank, "t": times[rank], "ev": event_kind, "partner": argument, "house": argument}),
            ),
        }
    }
    let directory = TestDirectory::new();
    let header = json!({"gildia_trace": 1, "thieves": 4, "desks": 2, "houses": 2, "quarantine_ns": 100});
    directory.write_trace("t.jsonl", &header, &events);
    directory.run_gildia(&format!("audit t.jsonl {options}"))
}

fn get_audit_summary(steps: &str) -> Value {
    audit_steps(steps, "--summary -").parse_json()
}

/// Asserts that `steps` passes, and that removing any one bracketed group violates `rule`.
#[track_caller]
fn assert_passes_and_variants_fail(steps: &str, rule: &str) {
    let steps = format!("{PAIRING_STEPS}, {steps}");
    let valid_summary = get_audit_summary(&steps.replace(['[', ']'], ""));
    assert_eq!(valid_summary["verdict"], "pass", "{valid_summary}");
    assert!(steps.contains('['));
    for (start, _) in steps.match_indices('[') {
        let end = start + steps[start..].find("],").unwrap() + 2;
        let variant_summary =
            get_audit_summary(&format!("{}{}", &steps[..start], &steps[end..]).replace(['[', ']'], ""));
        assert!(
            list_violated_rules(&variant_summary).contains(&rule),
            "without {}: {variant_summary}",
            &steps[start..end]
        );
    }
}

#[test]
fn both_partners_may_record_office_visit() {
    let joint_visit_steps = "0 office_enter, 1 office_enter, 0 office_leave, 1 office_leave";
    let next_pair_steps = "2 office_enter, 3 office_enter, 2 office_leave, 3 office_leave, 3 sends_to 2, 2 house_enter";
    assert_passes_and_variants_fail(
        &format!("{joint_visit_steps}, [1 sends_to 0], [0 sends_to 2], [2 sends_to 3], {next_pair_steps}"),
        "office",
    );
    // Either partner may be the one whose office exit is not ordered before the house entry.
    assert_passes_and_variants_fail(&format!("{joint_visit_steps}, [0 sends_to 1], 1 house_enter"), "paperwork");
    assert_passes_and_variants_fail(&format!("{joint_visit_steps}, [1 sends_to 0], 0 house_enter"), "paperwork");
}

#[test]
fn both_partners_may_record_house_visit() {
    let joint_visit_steps = "0 house_enter, 1 house_enter, 0 house_leave, 1 house_leave";
    let next_pair_steps = "3 house_enter, 2 house_enter";
    let single_reopen_steps = "0 sleeps 100, 0 house_reopen, 0 sends_to 3";
    assert_passes_and_variants_fail(
        &format!(
            "{PAPERWORK_STEPS}, {joint_visit_steps}, [1 sends_to 0], {single_reopen_steps}, [3 sends_to 2], {next_pair_steps}"
        ),
        "house",
    );
    let late_notification_steps = format!(
        "{PAPERWORK_STEPS}, {joint_visit_steps}, 0 sleeps 100, 1 sends_to 0, [0 sleeps 100], 0 house_reopen, 0 sends_to 3, 3 house_enter"
    );
    assert_passes_and_variants_fail(&late_notification_steps, "quarantine");
    let joint_reopen_steps =
        "[0 sleeps 100], 0 house_reopen, 0 sends_to 3, [1 sleeps 100], [1 house_reopen], 1 sends_to 3";
    assert_passes_and_variants_fail(
        &format!("{PAPERWORK_STEPS}, {joint_visit_steps}, {joint_reopen_steps}, 3 house_enter"),
        "quarantine",
    );
}

#[test]
fn thief_may_pair_again_before_previous_partner_leaves() {
    let robbery_steps =
        "0 house_enter, 1 house_enter, [0 house_leave], 1 house_leave, 2 house_enter 1, 2 house_leave 1";
    assert_passes_and_variants_fail(&format!("{PAPERWORK_STEPS}, {robbery_steps}, 0 paired 2, 2 paired 0"), "pairing");
}

#[test]
fn partner_entry_after_robbery_counts_as_second_robbery() {
    let steps = format!(
        "{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_enter, 1 house_leave, 1 sends_to 0, 0 house_enter, 0 house_leave"
    );
    assert_eq!(list_violated_rules(&get_audit_summary(&steps)), ["paperwork", "quarantine"]);
}

#[test]
fn any_thief_notified_of_house_leave_may_time_quarantine() {
    for timer_rank in [0, 2, 3] {
        let robbery_steps = format!("1 house_enter, 1 house_leave, {timer_rank} sleeps 500, [1 sends_to {timer_rank}]");
        let quarantine_steps = format!("{timer_rank} sleeps 99, [{timer_rank} sleeps 1], [{timer_rank} house_reopen]");
        let steps = format!(
            "{PAPERWORK_STEPS}, {robbery_steps}, {quarantine_steps}, {timer_rank} sends_to 3, 1 sends_to 3, 3 house_enter"
        );
        assert_passes_and_variants_fail(&steps, "quarantine");
    }
}

#[test]
fn each_thief_may_time_quarantine_independently() {
    let wait_steps = "1 sends_to 0, 1 sends_to 2, 1 sends_to 3, 0 sleeps 100, 2 sleeps 100, 3 sleeps 100, 0 house_reopen, 2 house_reopen";
    let steps =
        format!("{PAPERWORK_STEPS}, 1 house_enter, 1 house_leave, {wait_steps}, [3 house_reopen], 3 house_enter");
    assert_passes_and_variants_fail(&steps, "quarantine");
}

#[test]
fn pair_may_persist_if_it_repeats_paperwork() {
    let first_robbery_steps = "0 office_enter, 0 office_leave, 0 sends_to 1, 1 house_enter, 1 house_leave";
    assert_passes_and_variants_fail(
        &format!(
            "{first_robbery_steps}, [1 sends_to 0], [0 office_enter, 0 office_leave], [0 sends_to 1], 1 house_enter 1"
        ),
        "paperwork",
    );
    let swapped_role_steps =
        "[1 office_enter, 1 office_leave], 1 sleeps 100, 1 house_reopen, 1 sends_to 0, 0 house_enter";
    assert_passes_and_variants_fail(&format!("{first_robbery_steps}, {swapped_role_steps}"), "paperwork");
}

#[test]
fn pair_ends_when_either_partner_pairs_again() {
    let robbery_steps = "1 house_enter, 1 house_leave, 1 sends_to 0, 2 house_enter 1, 2 house_leave 1, 2 sends_to 0";
    for (reassigned_rank, unpaired_rank) in [(0, 1), (1, 0)] {
        let steps = format!(
            "{PAIRING_STEPS}, {PAPERWORK_STEPS}, {robbery_steps}, 0 sends_to 1, {reassigned_rank} paired 2, 2 paired {reassigned_rank}, {unpaired_rank} office_enter"
        );
        assert_eq!(list_violated_rules(&get_audit_summary(&steps)), ["pairing"]);
    }
}

#[test]
fn enter_and_leave_may_be_recorded_by_different_partners() {
    assert_passes_and_variants_fail("0 office_enter, [0 sends_to 1], 1 office_leave, 1 house_enter", "paperwork");
    assert_passes_and_variants_fail(
        &format!("{PAPERWORK_STEPS}, 1 house_enter, [1 sends_to 0], 0 house_leave"),
        "house",
    );
}

#[test]
fn house_remains_occupied_without_leave_event() {
    let steps = format!(
        "{PAPERWORK_STEPS}, 1 house_enter, [1 house_leave, 1 sleeps 100, 1 house_reopen], 1 sends_to 3, 3 house_enter"
    );
    assert_passes_and_variants_fail(&steps, "house");
}

#[test]
fn house_overlap_does_not_hide_later_quarantine_violation() {
    let overlap_steps = "0 house_enter, 0 house_leave, 2 house_enter, 2 house_leave";
    let premature_entry_steps = "2 sends_to 0, 0 office_enter, 0 office_leave, 0 house_enter";
    let overlap_summary = get_audit_summary(&format!("{PAIRING_STEPS}, {PAPERWORK_STEPS}, {overlap_steps}"));
    assert_eq!(list_violated_rules(&overlap_summary), ["house"]);
    let summary =
        get_audit_summary(&format!("{PAIRING_STEPS}, {PAPERWORK_STEPS}, {overlap_steps}, {premature_entry_steps}"));
    assert_eq!(list_violated_rules(&summary), ["house", "quarantine"]);
}

#[test]
fn trace_without_robbery_is_inconclusive() {
    audit_steps(&format!("{PAIRING_STEPS}, {PAPERWORK_STEPS}"), "")
        .assert_exit_code(3)
        .assert_stdout_contains("INCONCLUSIVE")
        .assert_stdout_contains("nobody enters a house");
}

#[test]
fn misspelled_event_is_inconclusive_with_suggestion() {
    let steps = format!(
        "{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_enter, 1 house_leave, 1 sleeps 100, 1 house_reopen, 1 sends_to 3, 3 house_enter"
    );
    audit_steps(&steps, "").assert_exit_code(0);
    for (original, misspelled) in [
        ("3 house_enter", "3 enterHouse"),
        ("1 house_leave", "1 house-exit"),
        ("1 house_reopen", "1 huose_reopen"),
        ("2 office_leave", "2 OFFICE_LEFT"),
        ("0 office_enter", "0 ofice_enter"),
        ("3 paired", "3 pair"),
    ] {
        audit_steps(&steps.replace(original, misspelled), "")
            .assert_exit_code(3)
            .assert_stdout_contains(&format!("probably means \"{}\"", &original[2..]));
    }
}

#[test]
fn misspelling_does_not_suppress_unrelated_violation() {
    let steps =
        format!("{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_enter, 1 house_leave, 1 reopen_house, 3 house_enter");
    audit_steps(&steps, "")
        .assert_exit_code(1)
        .assert_stdout_contains("BROKEN: house\n")
        .assert_stdout_contains("probably means");
}

#[test]
fn unknown_events_are_counted_in_note() {
    let steps = format!(
        "{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_request, 3 house_request, 1 unpaired, 1 office_wait, 1 house_enter"
    );
    audit_steps(&steps, "")
        .assert_exit_code(0)
        .assert_stdout_contains("event \"house_request\", first at t.jsonl:16 (2 times)");
}

#[test]
fn violation_report_mentions_missing_record_kinds() {
    let missing_reopen_steps = format!(
        "{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_enter, 1 house_leave, 1 sends_to 3, 3 sleeps 100, 3 house_enter"
    );
    audit_steps(&missing_reopen_steps, "")
        .assert_exit_code(1)
        .assert_stdout_contains("The trace has no house_reopen anywhere");
    let missing_receive_steps =
        format!("{PAIRING_STEPS}, 0 sends_to 2, 0 office_enter, 0 office_leave, 1 house_enter, 1 house_leave");
    audit_steps(&missing_receive_steps, "")
        .assert_exit_code(1)
        .assert_stdout_contains("The trace has no recv by thieves 0 and 1");
}

#[test]
fn pass_report_states_its_limitations() {
    let output = audit_steps(&format!("{PAIRING_STEPS}, {PAPERWORK_STEPS}, 1 house_enter"), "").assert_exit_code(0);
    output
        .assert_stdout_contains("held in this run")
        .assert_stdout_contains("says nothing of other runs")
        .assert_stdout_contains("whether or not the program waited");
}
