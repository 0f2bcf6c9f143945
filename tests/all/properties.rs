//! The audit of an assignment's requirements: each has a trace that passes, and a twin that fails.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use crate::resources::parse_script;
use crate::support::{TestDirectory, list_violated_rules};

/// Audits three ranks that run `script` and then record `ending`, against `rules`.
fn audit_with_rules(rules: &str, script: &str, ending: &str) -> Value {
    let mut events = parse_script(script);
    events.extend((0..3).map(|rank| json!({"rank": rank, "t": 1000, "ev": ending})));
    let directory = TestDirectory::new();
    directory.write_trace("t.jsonl", &json!({"gildia_trace": 3, "thieves": 3}), &events);
    directory.write_file("rules.toml", rules.replace("; ", "\n"));
    directory.run_gildia("audit t.jsonl --rules rules.toml --summary -").parse_json()
}

const OVERTAKING: &str =
    "0 0 request; 0 1 pass 2 request=boat; 1 2 request; 1 3 enter; 1 4 leave; 1 5 pass 0; 0 6 enter";
const ELECTION: &str =
    "0 0 decide agreement=leader value=2; 1 0 decide agreement=leader value=2; 2 1 decide agreement=leader value=\"2\"";

#[test]
fn each_property_passes_and_its_twin_fails() {
    let two_groups = "0 0 enter; 1 0 enter; 0 1 leave; 1 1 leave; 1 2 pass 0; 0 3 pass 2; 0 4 enter; 2 4 enter";
    let nested_visits = "0 0 enter resource=port; 0 1 enter; 0 2 leave; 0 3 leave resource=port";
    let writer = OVERTAKING.replace("6 enter", "6 enter class=w");
    // The keys of the boat, a valid script, the edit that makes it invalid, and the rule that then fails.
    let cases = [
        ("capacity = 1", "0 0 request; 0 1 request; 0 2 enter; 1 3 state", ("state", "request"), "boat.served"),
        ("capacity = 3; ranks = '1..'", "1 0 enter; 2 0 enter", ("2 0", "0 0"), "boat.ranks"),
        (
            "capacity = 3; min_peak = 2",
            "0 0 enter; 0 1 leave; 0 2 pass 2; 1 3 enter",
            ("pass 2", "pass 1"),
            "boat.min_peak",
        ),
        (
            "capacity = 3; min_peak = 3",
            "0 0 enter units=2; 1 0 enter",
            ("1 0 enter", "1 0 enter instance=b"),
            "boat.min_peak",
        ),
        ("capacity = 1; order = 'causal'", OVERTAKING, ("pass 2", "pass 1"), "boat.order"),
        (
            "capacity = 2; order = 'causal'",
            &OVERTAKING.replace("pass 2", "pass 1"),
            ("6 enter", "6 enter units=2"),
            "boat.order",
        ),
        ("capacity = 3; order = 'causal'", &writer, ("pass 2", "pass 1"), "boat.order"),
        (
            "capacity = 1; order = 'causal'",
            "0 0 request for=1; 0 1 request for=2; 0 2 enter for=1; 0 3 leave for=1; 0 4 enter for=2",
            ("0 0 request for=1; 0 1 request for=2", "0 0 request for=2; 0 1 request for=1"),
            "boat.order",
        ),
        (
            "requires = 'port'; [resource.port]; capacity = 1",
            nested_visits,
            ("0 1 enter; 0 2", "1 1 enter; 1 2"),
            "boat.requires",
        ),
        ("group_size = 2", two_groups, ("0 3 pass 2", "0 3 state"), "boat.group_size"),
        ("group_size = 2", two_groups, ("2 4 enter", "2 4 state"), "boat.group_size"),
        ("group_size = 2", "0 0 enter; 0 1 leave; 1 2 enter", ("1 2", "0 2"), "boat.group_size"),
        ("once = true", "0 0 enter instance=1; 0 1 leave; 0 2 enter instance=2", ("=2", "=1"), "boat.once"),
        ("capacity = 2; reenter = 'error'", "0 0 enter; 0 1 leave; 0 2 enter", ("leave", "state"), "boat.reenter"),
        ("capacity = 1; reenter = 'ignore'", "0 0 enter; 0 1 enter", ("0 1", "1 1"), "boat"),
        ("capacity = 1", "0 0 enter for=1; 0 1 leave for=1; 0 2 enter for=2", ("leave", "state"), "boat"),
    ];
    for (keys, script, (valid_text, invalid_text), rule) in cases {
        let rules = format!("[resource.boat]; {keys}");
        assert_eq!(audit_with_rules(&rules, script, "end")["verdict"], "pass", "{keys}: {script}");
        let audit = audit_with_rules(&rules, &script.replace(valid_text, invalid_text), "end");
        assert_eq!(list_violated_rules(&audit), [rule], "{keys}: {script}");
    }
}

#[test]
fn agreement_needs_every_rank_and_one_value() {
    assert_eq!(audit_with_rules("[agreement.leader]; value = 2", ELECTION, "end")["verdict"], "pass");
    let undecided = ELECTION.replace("0 0 decide", "0 0 state");
    assert_eq!(audit_with_rules("[agreement.leader]; ranks = '1..'", &undecided, "end")["verdict"], "pass");
    for (keys, script) in [
        ("", ELECTION.replace("\"2\"", "1")),
        ("", undecided),
        ("", ELECTION.replace("2 1 decide", "2 1 decide instance=7")),
        ("value = 1", ELECTION.into()),
    ] {
        let audit = audit_with_rules(&format!("[agreement.leader]; {keys}"), &script, "end");
        assert_eq!(list_violated_rules(&audit), ["leader.agreement"], "{script}");
    }
}

#[test]
fn stopped_or_untested_run_is_not_broken() {
    for (keys, script, expected_verdict) in [
        ("capacity = 1", "0 0 enter; 1 0 request", "pass"),
        ("capacity = 1; ranks = '0..1'", "0 0 enter", "inconclusive"),
        ("group_size = 2", "0 0 enter", "inconclusive"),
        ("capacity = 1; served = true", "0 0 enter", "inconclusive"),
        ("capacity = 1; order = 'causal'", "0 0 request; 0 1 pass 1; 0 2 enter", "inconclusive"),
        ("capacity = 2; min_peak = 2", "0 0 enter; 1 0 Enter", "inconclusive"),
        ("capacity = 1; [agreement.leader]", "0 0 enter", "inconclusive"),
    ] {
        assert_eq!(
            audit_with_rules(&format!("[resource.boat]; {keys}"), script, "cut")["verdict"],
            expected_verdict,
            "{keys}"
        );
    }
    let abandoned = audit_with_rules("[resource.boat]; capacity = 1; served = false", "0 0 enter; 1 0 request", "end");
    assert_eq!(abandoned["verdict"], "pass");
}

#[test]
fn header_keys_apply_only_from_version_3_and_a_misspelled_one_prevents_a_pass() {
    let directory = TestDirectory::new();
    let events = parse_script("0 0 enter; 0 1 leave; 0 2 enter; 0 3 end");
    for (version, key, expected_code) in [(2, "once", 0), (3, "once", 1), (3, "Once", 3)] {
        let header = json!({"gildia_trace": version, "thieves": 1, "resources": {"boat": {"capacity": 1, key: true}}});
        directory.write_trace("t.jsonl", &header, &events);
        directory.run_gildia("audit t.jsonl").assert_exit_code(expected_code);
    }
}

#[test]
fn waits_and_messages_are_reported() {
    let audit = audit_with_rules("[resource.boat]; capacity = 1", OVERTAKING, "end");
    assert_eq!(audit["resources"]["boat"]["waits"], json!({"count": 2, "mean_s": 3.5e-9, "max_s": 6e-9}));
}

/// Each visit is entered and left in one step, and after it its rank tells some others.
#[test]
fn peak_equals_the_heaviest_antichain() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..40 {
        let (mut steps, mut known_visits, mut visits) = (Vec::new(), [0_u32; 3], Vec::new());
        for index in 0..8 {
            let (rank, units) = (rng.random_range(0..3), rng.random_range(1..9_u32));
            visits.push((units, known_visits[rank]));
            known_visits[rank] |= 1 << index;
            steps.push(format!("{rank} {index} enter units={units}; {rank} {index} leave"));
            for receiver in (0..3).filter(|&other| other != rank && rng.random_bool(0.6)) {
                known_visits[receiver] |= known_visits[rank];
                steps.push(format!("{rank} {index} pass {receiver}"));
            }
        }
        let compute_weight = |set: u32| {
            let members = (0..8).filter(|index| set >> index & 1 == 1).map(|index| visits[index]);
            members.map(|(units, predecessors)| (predecessors & set == 0).then_some(units)).sum::<Option<u32>>()
        };
        let audit = audit_with_rules("[resource.boat]; capacity = 100", &steps.join("; "), "end");
        assert_eq!(audit["resources"]["boat"]["peak"], (0..256).filter_map(compute_weight).max().unwrap());
    }
}
