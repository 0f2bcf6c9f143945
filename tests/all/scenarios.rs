//! Snapshot tests of the protocols' edge cases, one message delivery at a time.
//!
//! In a file in tests/scenarios, an unindented line is a command, and the indented lines are its expected output.
//! `UPDATE_SCENARIOS=1 cargo test` regenerates the output; the assertions here check each case's essential events.
//!
//! The commands are those of the script language (docs/check.md), plus:
//!
//! | command | effect |
//! |---|---|
//! | `settle [but A -> B]` | delivers messages until all channels (except A -> B) are empty, and prints only facts |
//! | `show R` | prints the state name and the local state of thief R |

use std::{cell::RefCell, env, fs, io};

use gildia::driver::{
    Observers,
    stepper::{Action, Script, Stepper, Transition},
};
use gildia::guild::{Event, EventKind, Fact, Observer, Rank};

use crate::support::{get_project_path, get_scenario_protocol};

/// An observer that collects each event as an `(is_fact, text)` tuple.
struct EventLog<'a>(&'a RefCell<Vec<(bool, String)>>);

impl Observer for EventLog<'_> {
    fn observe(&mut self, &Event { rank, kind, .. }: &Event<'_>) -> io::Result<()> {
        self.0.borrow_mut().extend(match kind {
            EventKind::Fact(Fact::Joined) => None,
            EventKind::Fact(fact) => Some((true, format!("{rank} {fact}"))),
            EventKind::Send { to, message, .. } => Some((false, format!("{rank} sends {message} to {to}"))),
            EventKind::Receive { message, .. } => Some((false, format!("{rank} receives {message}"))),
            _ => None,
        });
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the next delivery for `settle`, skipping the channel named in `exclusion`.
fn find_next_delivery(stepper: &Stepper, exclusion: &[&str]) -> Option<Transition> {
    let is_selected = |transition: &Transition| match transition.action {
        Action::Deliver(channel) => exclusion.join(" ") != format!("but {} -> {}", channel.from.0, channel.to.0),
        _ => false,
    };
    stepper.list_transitions().unwrap().into_iter().find(is_selected)
}

/// Runs a scenario file, asserts that the transcript equals the file's contents, and returns the transcript.
fn run_scenario_file(scenario_name: &str) -> String {
    let path = get_project_path(&format!("tests/scenarios/{scenario_name}.txt"));
    let script = fs::read_to_string(&path).unwrap();
    let scenario = script.parse::<Script>().unwrap().scenario;
    let log = RefCell::default();
    let mut observers = Observers::default().with(Some(EventLog(&log)));
    let mut stepper = get_scenario_protocol(&scenario).create_stepper(&scenario, &mut observers);
    let mut apply_transition = |stepper: &mut Stepper, transition: Transition| {
        stepper.apply_transition(&transition, &mut observers).unwrap();
        let failures = stepper.failures().iter().map(|failure| (true, failure.to_string().replace('\n', "\n    ")));
        log.borrow_mut().extend(failures);
    };

    let mut transcript = String::new();
    for command in script.lines().filter(|line| !line.starts_with(' ')) {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            [] | ["#" | "guild", ..] => {}
            ["show", rank_text] => {
                let rank = Rank(rank_text.parse().unwrap());
                let status = stepper.get_thief_status(rank);
                log.borrow_mut().push((true, format!("{rank} is in {}{}", status.state, status.knowledge)));
            }
            ["settle", ref exclusion @ ..] => {
                while let Some(transition) = find_next_delivery(&stepper, exclusion) {
                    apply_transition(&mut stepper, transition);
                }
                log.borrow_mut().retain(|&(is_fact, _)| is_fact);
            }
            _ => {
                let transition =
                    stepper.parse_transition(command).unwrap_or_else(|error| panic!("{transcript}{command}: {error}"));
                apply_transition(&mut stepper, transition);
            }
        }
        transcript += &format!("{command}\n");
        transcript.extend(log.take().into_iter().map(|(_, line)| format!("    {line}\n")));
    }
    if env::var_os("UPDATE_SCENARIOS").is_some() {
        fs::write(path, &transcript).unwrap();
    } else {
        assert_eq!(transcript, script);
    }
    transcript
}

#[track_caller]
fn assert_contains_in_order(mut transcript: &str, expected_texts: &[&str]) {
    for text in expected_texts {
        transcript = transcript
            .split_once(text)
            .unwrap_or_else(|| panic!("expected {text:?} in the remaining transcript:\n{transcript}"))
            .1;
    }
}

#[test]
fn new_request_reaches_third_rank_before_previous_release() {
    assert_contains_in_order(
        &run_scenario_file("duplicate-rank-in-queue"),
        &["queue [(1,0) (1,1) (1,2) (21,1)]", "RELEASE", "queue [(1,2) (21,1)]"],
    );
}

#[test]
fn partner_message_arrives_while_clerk_waits_for_confirms() {
    let expected_texts =
        ["0 receives PARTNER(we are a pair)", "0 is in Partnership_wait_for_confirm", "0 pairs with thief 1"];
    assert_contains_in_order(&run_scenario_file("partner-message-before-confirm"), &expected_texts);
}

#[test]
fn burglar_is_assigned_house_that_it_holds_in_quarantine() {
    let expected_texts = [
        "1 is in House_request_entry",
        "1 reopens",
        "CONFIRM(house 0) to thief 3",
        "1 sends REQUEST(house 0",
        "3 breaks into",
        "1 is in House_wait_for_confirm",
    ];
    assert_contains_in_order(&run_scenario_file("own-quarantine"), &expected_texts);
}

#[test]
fn release_of_later_pair_arrives_first() {
    assert_contains_in_order(
        &run_scenario_file("out-of-order-release"),
        &["RELEASE(with thief 3)", "4 enters the office", "RELEASE(with thief 1)"],
    );
}

#[test]
fn pair_k_plus_d_robs_before_pair_k() {
    assert_contains_in_order(
        &run_scenario_file("later-pair-robs-first"),
        &["3 breaks into house 0", "3 reopens", "1 breaks into house 0"],
    );
}

#[test]
fn confirm_reordered_before_request_deadlocks_two_thieves() {
    assert_contains_in_order(&run_scenario_file("reordered-confirm-deadlock"), &["deadlock"]);
}

#[test]
fn confirm_reordered_before_request_violates_pairing_with_three_thieves() {
    assert_contains_in_order(
        &run_scenario_file("reordered-confirm-pairing-violation"),
        &["the pairing rule is broken"],
    );
}

#[test]
fn three_thieves_form_one_pair_at_a_time() {
    assert_contains_in_order(
        &run_scenario_file("three-thieves-one-pair"),
        &["2 is in Partnership_wait_for_partner", "1 leaves house 0", "2 pairs with thief 1"],
    );
}

#[test]
fn token_request_is_forwarded_to_last_requester_with_path_reversal() {
    let expected_texts = [
        "2 sends ASK(bench, for thief 2) to thief 0",
        "0 sends ASK(bench, for thief 2) to thief 1",
        "bench toward [2]",
        "1 sends TOKEN(bench, ticket 1) to thief 2",
    ];
    assert_contains_in_order(&run_scenario_file("token-path-reversal"), &expected_texts);
}

#[test]
fn office_semaphore_transfers_to_next_coordinator_with_free_slot() {
    let expected_texts =
        ["sends PLACES(1, shift 1) to thief 1", "door, in shift 1", "KNOCK(shift 1) to thief 1", "1 sends ADMIT"];
    assert_contains_in_order(&run_scenario_file("token-coordinator-change"), &expected_texts);
}

#[test]
fn relay_clerk_receives_office_slot_before_partner() {
    let expected_texts =
        ["3 receives ADMIT", "3 is in Partnership_wait_for_keeper", "3 pairs with thief 2", "3 enters the office"];
    assert_contains_in_order(&run_scenario_file("relay-early-admit"), &expected_texts);
}

#[test]
fn coordinator_role_transfers_on_join_and_free_house_is_forwarded() {
    let expected_texts =
        ["0 sends DUTY(ticket 17) to thief 1", "0 sends JOIN(thief 1)", "0 sends FREE(house 0) to thief 1", "the duty"];
    assert_contains_in_order(&run_scenario_file("relay-coordinator-change"), &expected_texts);
}

#[test]
fn relay_terminates_after_all_houses_are_reported() {
    let expected_texts =
        ["sends RETIRE", "sends KEPT(1)", "0 is in Retired", "receives FREE(house 0)", "sends FAREWELL"];
    assert_contains_in_order(&run_scenario_file("relay-termination"), &expected_texts);
}
