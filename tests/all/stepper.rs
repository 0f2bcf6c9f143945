//! Tests of the stepper and its scripts, through the protocol-independent interface.

use gildia::driver::{
    Observers, Timer,
    stepper::{Action, Script, Stepper},
};
use gildia::guild::{Rank, Task};

use crate::support::get_scenario_protocol;

const SCRIPT_HEADER: &str = "guild Z=2 P=2 D=2 N=1 assign=random";
const OFFICE_ENTRY_SCRIPT: &str = "0 ends rest\n1 ends rest\n0 -> 1\n1 -> 0\n0 -> 1\n1 -> 0\n1 -> 0 paired";

fn run_script(text: &str) -> Result<Stepper, String> {
    let script = text.parse::<Script>().map_err(|error| error.0)?;
    let observers = &mut Observers::default();
    let mut stepper = get_scenario_protocol(&script.scenario).create_stepper(&script.scenario, observers);
    script.apply_transitions(&mut stepper, observers).map_err(|error| error.0)?;
    Ok(stepper)
}

#[test]
fn stepper_exposes_messages_and_node_status_and_clone_is_independent() {
    let original_stepper = run_script(&format!("{SCRIPT_HEADER}\n0 ends rest")).unwrap();
    let mut advanced_stepper = original_stepper.clone();
    advanced_stepper
        .apply_transition(&original_stepper.parse_transition("0 -> 1").unwrap(), &mut Observers::default())
        .unwrap();
    let list_messages = |stepper: &Stepper| {
        Vec::from_iter(stepper.list_messages().iter().map(|in_flight| (in_flight.message.to_string(), in_flight.clock)))
    };
    assert_eq!(list_messages(&original_stepper), [("REQUEST(stamp 1)".into(), 1)]);
    assert_eq!(list_messages(&advanced_stepper), [("CONFIRM".into(), 3)]);
    assert_eq!(original_stepper.get_thief_status(Rank(0)).wait_reason.unwrap(), "a CONFIRM from thief 1");
    assert_eq!(advanced_stepper.get_thief_status(Rank(1)).timers, [Timer::Task(Task::Rest)]);
    assert_eq!(advanced_stepper.get_thief_status(Rank(1)).knowledge.to_string(), "; queue [(1,0)]");
}

#[test]
fn each_draw_is_separate_transition_and_timer_advances_time() {
    let mut stepper = run_script(&format!("{SCRIPT_HEADER}\n{OFFICE_ENTRY_SCRIPT}")).unwrap();
    let transitions = stepper.list_transitions().unwrap();
    let formatted_transitions =
        Vec::from_iter(transitions.iter().map(|transition| stepper.format_transition(transition)));
    assert_eq!(formatted_transitions, ["0 ends paperwork draws 0", "0 ends paperwork draws 1"]);
    assert!(stepper.apply_transition(&Action::Start(Rank(7)).into(), &mut Observers::default()).is_err());
    stepper.apply_transition(&transitions[1], &mut Observers::default()).unwrap();
    assert_eq!(stepper.now(), 300_000_000);
    assert_eq!(stepper.list_messages()[1].message.to_string(), "PARTNER(papers done, house 1)");
}

#[test]
fn script_accepts_bom_comments_and_extra_whitespace() {
    let unnormalized_script = format!(
        "\u{feff}# Full-line comment.\r\n\r\n{SCRIPT_HEADER}\r\n  0   ends rest # Trailing comment.\r\n\r\n1 stops"
    );
    let normalized_script = format!("{SCRIPT_HEADER}\n0 ends rest\n1 stops\n");
    assert_eq!(run_script(&unnormalized_script).unwrap().history(), run_script(&normalized_script).unwrap().history());
}

#[test]
fn invalid_move_is_rejected_with_line_number_and_cause() {
    for (line, expected_error) in [
        ("0 unknown\u{1b}", "invalid move `0 unknown\\u{1b}`"),
        ("2 stops", "invalid rank `2`: ranks run from 0 to 1"),
        ("0 -> 1", "no message from thief 0 is in flight to thief 1"),
        ("0 ends robbery", "thief 0 has no running robbery timer"),
        ("1 ends quarantine", "thief 1 has no quarantine timer"),
        ("1 starts", "thief 1 has already started"),
        ("0 ends paperwork", "thief 0 draws 1 house in this turn, as in `0 ends paperwork draws 0`"),
        ("0 ends paperwork draws 2", "there is no house 2: houses run from 0 to 1"),
        ("0 ends paperwork draws one", "invalid house `one`"),
        ("0 stops draws 1", "thief 0 draws 0 houses"),
    ] {
        let error = run_script(&format!("{SCRIPT_HEADER}\n\n{OFFICE_ENTRY_SCRIPT}\n{line}")).err().unwrap();
        assert!(error.starts_with(&format!("line 10: {expected_error}")), "{error}");
    }
}

#[test]
fn invalid_script_is_rejected() {
    for (script, expected_error) in [
        ("# Only a comment.", "the script is empty"),
        ("\n0 ends rest", "line 2: the first line must be a `guild` line"),
        ("guild Z=2 P=2 D=1 N=1 fault=unknown", "line 1: invalid setting `fault=unknown`"),
        ("guild Z=1 P=2 D=1 N=1", "thieves (Z) is 1, but a pair needs two thieves"),
        ("guild Z=1000000 P=2 D=1 N=1", "at most 16 thieves"),
        ("guild Z=2 P=2 D=1 N=1\n0 ends rest\n0 -> 1 confirm", "is `request`, not `confirm`"),
    ] {
        let error = run_script(script).err().unwrap();
        assert!(error.contains(expected_error), "{error}");
    }
}
