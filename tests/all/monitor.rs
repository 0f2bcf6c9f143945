//! The online monitor detects a violation of each rule.

use gildia::guild::{Fact, Fact::*, House, Rank, Rule, Sizes};
use gildia::monitor::Monitor;

const HOUSE: House = House(0);

/// Returns the rules that `facts` violate, at one fact per nanosecond, with one office slot and a 2 ns quarantine.
fn collect_violated_rules(facts: &[&[(u32, Fact)]]) -> Vec<Rule> {
    let (mut monitor, mut rules) = (Monitor::new(&Sizes { thieves: 4, desks: 3, houses: 1 }, 2), Vec::new());
    for (time, (rank, fact)) in (0..).zip(facts.concat()) {
        monitor.observe_fact(Rank(rank), time, fact, |violation| rules.push(violation.rule));
    }
    rules
}

fn create_pairing_facts(rank: u32, partner_rank: u32) -> [(u32, Fact); 2] {
    [(rank, Paired { partner: Rank(partner_rank) }), (partner_rank, Paired { partner: Rank(rank) })]
}

fn create_paperwork_facts(rank: u32, partner_rank: u32) -> Vec<(u32, Fact)> {
    [create_pairing_facts(rank, partner_rank), [(rank, OfficeEnter), (rank, OfficeLeave)]].concat()
}

fn create_robbery_facts(rank: u32) -> [(u32, Fact); 2] {
    [(rank, HouseEnter { house: HOUSE }), (rank, HouseLeave { house: HOUSE })]
}

const REOPEN_FACTS: [(u32, Fact); 1] = [(1, HouseReopen { house: HOUSE })];

#[test]
fn valid_run_violates_no_rule() {
    assert_eq!(
        collect_violated_rules(&[
            &create_paperwork_facts(0, 1),
            &create_robbery_facts(1),
            &create_paperwork_facts(2, 1),
            &REOPEN_FACTS,
            &create_robbery_facts(2)
        ]),
        []
    );
}

#[test]
fn monitor_detects_pairing_violation() {
    assert_eq!(
        collect_violated_rules(&[&create_pairing_facts(0, 1), &create_pairing_facts(2, 1)[..1]]),
        [Rule::Pairing]
    );
    assert_eq!(
        collect_violated_rules(&[&create_pairing_facts(0, 1), &create_pairing_facts(1, 2)[..1]]),
        [Rule::Pairing]
    );
    assert_eq!(collect_violated_rules(&[&create_pairing_facts(0, 1)[..1], &[(0, OfficeEnter)]]), [Rule::Pairing]);
}

#[test]
fn monitor_detects_paperwork_violation() {
    assert_eq!(
        collect_violated_rules(&[&create_pairing_facts(0, 1), &[(0, OfficeEnter)], &create_robbery_facts(1)]),
        [Rule::Paperwork]
    );
}

#[test]
fn monitor_detects_office_violation() {
    assert_eq!(
        collect_violated_rules(&[
            &create_pairing_facts(0, 1),
            &create_pairing_facts(2, 3),
            &[(0, OfficeEnter), (2, OfficeEnter)]
        ]),
        [Rule::Office]
    );
}

#[test]
fn monitor_detects_house_violation() {
    assert_eq!(
        collect_violated_rules(&[
            &create_paperwork_facts(0, 1),
            &create_paperwork_facts(2, 3),
            &create_robbery_facts(1)[..1],
            &create_robbery_facts(3)
        ]),
        [Rule::House]
    );
}

#[test]
fn monitor_detects_quarantine_violation() {
    assert_eq!(
        collect_violated_rules(&[
            &create_paperwork_facts(0, 1),
            &create_paperwork_facts(2, 3),
            &create_robbery_facts(1),
            &create_robbery_facts(3)
        ]),
        [Rule::Quarantine]
    );
    assert_eq!(
        collect_violated_rules(&[&create_paperwork_facts(0, 1), &create_robbery_facts(1), &REOPEN_FACTS]),
        [Rule::Quarantine]
    );
}
