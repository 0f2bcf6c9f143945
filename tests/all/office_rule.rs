//! Compares the audit's capacity and class checks with a brute-force oracle on random traces.

use gildia::audit::Audit;
use gildia::guild::Rule;
use gildia::trace::Trace;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use crate::support::TestDirectory;

const MAX_VISIT_COUNT: usize = 40;

/// Generates random visits and messages. Returns the events and, for each visit, the line number of its entry and the
/// bitmask of its predecessors.
fn generate_random_run(rng: &mut Xoshiro256PlusPlus, thief_count: usize) -> (Vec<Value>, Vec<(u32, u64)>) {
    let (mut events, mut visits, mut in_flight_messages) = (Vec::new(), Vec::new(), Vec::new());
    let (mut predecessor_masks, mut active_visits) = (vec![0u64; thief_count], vec![None; thief_count]);
    let (enter_probability, visit_count) = (rng.random_range(0.02..0.3), rng.random_range(4..=MAX_VISIT_COUNT));
    while visits.len() < visit_count {
        let (mut rank, id) = (rng.random_range(0..thief_count), events.len());
        let mut event = if let Some(visit_index) = active_visits[rank].take_if(|_| rng.random_bool(0.7)) {
            predecessor_masks[rank] |= 1u64 << visit_index;
            json!({"ev": "office_leave"})
        } else if active_visits[rank].is_none() && rng.random_bool(enter_probability) {
            active_visits[rank] = Some(visits.len());
            visits.push((id as u32 + 2, predecessor_masks[rank]));
            json!({"ev": "office_enter"})
        } else if !in_flight_messages.is_empty() && rng.random_bool(0.55) {
            let (from, to, id, sender_mask) =
                in_flight_messages.swap_remove(rng.random_range(0..in_flight_messages.len()));
            rank = to;
            predecessor_masks[to] |= sender_mask;
            json!({"ev": "recv", "from": from, "id": id})
        } else {
            let to = rng.random_range(0..thief_count);
            in_flight_messages.push((rank, to, id, predecessor_masks[rank]));
            json!({"ev": "send", "to": to, "id": id, "kind": "update"})
        };
        (event["rank"], event["t"]) = (json!(rank), json!(0));
        events.push(event);
    }
    (events, visits)
}

/// Computes the size of the largest antichain within `candidate_mask`. A visit's predecessors have lower indexes.
fn compute_max_antichain_size(visits: &[(u32, u64)], candidate_mask: u64) -> u32 {
    let Some(last_index) = candidate_mask.checked_ilog2() else { return 0 };
    let remaining_mask = candidate_mask & !(1 << last_index);
    compute_max_antichain_size(visits, remaining_mask)
        .max(1 + compute_max_antichain_size(visits, remaining_mask & !visits[last_index as usize].1))
}

#[test]
fn office_capacity_verdict_matches_brute_force() {
    let directory = TestDirectory::new();
    for seed in 0..1000 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let thief_count = rng.random_range(3..10);
        let (events, visits) = generate_random_run(&mut rng, thief_count);
        let max_antichain_size = compute_max_antichain_size(&visits, (1 << visits.len()) - 1);
        for capacity in [max_antichain_size - 1, max_antichain_size].into_iter().filter(|&capacity| capacity > 0) {
            let header = json!({"gildia_trace": 1, "thieves": thief_count, "desks": 2 * capacity + 1, "houses": 1, "quarantine_ns": 0});
            directory.write_trace("t.jsonl", &header, &events);
            let trace = Trace::read(&directory.resolve_path("t.jsonl")).unwrap();
            let violation =
                Audit::of(&trace).unwrap().violations.into_iter().find(|violation| violation.rule == Rule::Office);
            assert_eq!(violation.is_some(), capacity < max_antichain_size, "seed {seed}");
            let find_visit_index =
                |&event| visits.iter().position(|&(line, _)| line == trace.get_record(event).line_number).unwrap();
            if let Some(violation) = violation {
                let violation_mask = violation.events.iter().map(|event| 1 << find_visit_index(event)).sum();
                assert_eq!(
                    compute_max_antichain_size(&visits, violation_mask),
                    capacity + 1,
                    "seed {seed}: the reported visits are not an antichain"
                );
            }
        }
    }
}

/// Computes the maximum sum of `units` over the antichains within `candidate_mask`.
fn compute_max_antichain_weight(visits: &[(u32, u64)], units: &[u32], candidate_mask: u64) -> u32 {
    let Some(last_index) = candidate_mask.checked_ilog2() else { return 0 };
    let remaining_mask = candidate_mask & !(1 << last_index);
    compute_max_antichain_weight(visits, units, remaining_mask).max(
        units[last_index as usize]
            + compute_max_antichain_weight(visits, units, remaining_mask & !visits[last_index as usize].1),
    )
}

/// Audits `events` as visits to a named resource, with `key` set to `values[i]` on the i-th entry. Returns the bitmask
/// of the visits in the violation, if any.
fn find_resource_violation(
    thief_count: usize,
    events: &[Value],
    capacity: u32,
    key: &str,
    values: &[u32],
) -> Option<u64> {
    let (mut events, mut enter_lines) = (events.to_vec(), Vec::new());
    for (line, event) in (2..).zip(&mut events) {
        if event["ev"] == "office_enter" {
            event[key] = json!(values[enter_lines.len()]);
            enter_lines.push(line);
        }
        event["ev"] = json!(event["ev"].as_str().unwrap().trim_start_matches("office_"));
        event["resource"] = json!("boat");
    }
    let directory = TestDirectory::new();
    let header = json!({"gildia_trace": 2, "thieves": thief_count, "resources": {"boat": {"capacity": capacity}}});
    directory.write_trace("t.jsonl", &header, &events);
    let trace = Trace::read(&directory.resolve_path("t.jsonl")).unwrap();
    let violation = Audit::of(&trace).unwrap().violations.pop()?;
    let find_visit_index = |&event| enter_lines.iter().position(|&line| line == trace.get_record(event).line_number);
    Some(violation.events.iter().filter_map(find_visit_index).map(|visit_index| 1 << visit_index).sum())
}

#[test]
fn weighted_capacity_verdict_matches_brute_force() {
    for seed in 0..600 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let thief_count = rng.random_range(2..8);
        let (events, visits) = generate_random_run(&mut rng, thief_count);
        let max_units = if seed % 10 == 0 { 200 } else { 5 };
        let units: Vec<u32> = visits.iter().map(|_| rng.random_range(0..max_units)).collect();
        let max_weight = compute_max_antichain_weight(&visits, &units, (1 << visits.len()) - 1);
        assert_eq!(
            find_resource_violation(thief_count, &events, max_weight.max(1), "units", &units),
            None,
            "seed {seed}"
        );
        if max_weight > 1 {
            let violation_mask = find_resource_violation(thief_count, &events, max_weight - 1, "units", &units)
                .expect("capacity max_weight - 1 must be violated");
            let reported_units: u32 = (0..visits.len())
                .filter(|visit_index| violation_mask >> visit_index & 1 == 1)
                .map(|visit_index| units[visit_index])
                .sum();
            assert_eq!(
                [reported_units, compute_max_antichain_weight(&visits, &units, violation_mask)],
                [max_weight; 2],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn class_conflict_verdict_matches_brute_force() {
    let mut valid_run_count = 0;
    for seed in 0..1000 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let thief_count = rng.random_range(2..4);
        let (events, visits) = generate_random_run(&mut rng, thief_count);
        // Change the class mostly at visits that follow all earlier visits, so that many runs are valid.
        let mut classes = vec![0];
        for (index, &(_, predecessor_mask)) in visits.iter().enumerate().skip(1) {
            let changes_class = rng.random_bool(if predecessor_mask == (1 << index) - 1 { 0.5 } else { 0.02 });
            classes.push(if changes_class { rng.random_range(0..3) } else { classes[index - 1] });
        }
        let is_conflict = |earlier_index: usize, later_index: usize| {
            classes[earlier_index] != classes[later_index] && visits[later_index].1 >> earlier_index & 1 == 0
        };
        let has_conflict = (0..visits.len())
            .any(|later_index| (0..later_index).any(|earlier_index| is_conflict(earlier_index, later_index)));
        let violation_mask = find_resource_violation(thief_count, &events, 100, "class", &classes);
        assert_eq!(violation_mask.is_some(), has_conflict, "seed {seed}");
        assert!(
            violation_mask.is_none_or(|violation_mask| is_conflict(
                violation_mask.trailing_zeros() as usize,
                violation_mask.ilog2() as usize
            )),
            "seed {seed}"
        );
        valid_run_count += usize::from(!has_conflict && classes.iter().any(|&class| class != 0));
    }
    assert!(valid_run_count > 50, "valid_run_count is {valid_run_count}, expected more than 50 valid multi-class runs");
}
