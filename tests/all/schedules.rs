//! Runs every protocol under seeded random schedules with random stop requests.

use std::{cell::RefCell, io};

use gildia::audit::{Audit, Verdict};
use gildia::driver::{
    Observers,
    stepper::{Action, Stepper},
};
use gildia::guild::{AnyMessage, Event, EventKind, Fact, Observer, Rank};
use gildia::protocol::{Thief, classic::Classic, relay::Relay, token::Token};
use gildia::trace::{Header, Trace, TraceFolder};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::support::{TestDirectory, create_scenario};

const SEED_COUNT: u64 = 440;

#[derive(Default)]
struct MessageCounts {
    thief_count: u32,
    sent_count: u64,
    received_count: u64,
    /// Per thief and cycle: whether the thief was the clerk (`None` without a robbery), and its own message count.
    cycles: Vec<Vec<(Option<bool>, u64)>>,
}

struct MessageCounter<'a>(&'a RefCell<MessageCounts>);

impl Observer for MessageCounter<'_> {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        let MessageCounts { thief_count, sent_count, received_count, cycles } = &mut *self.0.borrow_mut();
        let cycles = &mut cycles[event.rank.to_index()];
        if let EventKind::Fact(Fact::Joined) = event.kind {
            cycles.push((None, 0));
        }
        // The own message count excludes sent replies and received broadcasts.
        let is_reply = |message: &dyn AnyMessage| message.get_kind_name().ends_with("confirm");
        let is_broadcast =
            |message: &dyn AnyMessage| ["request", "house_request", "release"].contains(&message.get_kind_name());
        let mut initial_cycle = (None, 0);
        let (is_clerk, own_message_count) = cycles.last_mut().unwrap_or(&mut initial_cycle);
        match event.kind {
            EventKind::Fact(Fact::OfficeEnter) => *is_clerk = Some(true),
            EventKind::Fact(Fact::HouseEnter { .. }) => *is_clerk = Some(false),
            EventKind::Send { to, message, .. } => {
                *sent_count += to.count_recipients(*thief_count);
                *own_message_count += if is_reply(message) { 0 } else { to.count_recipients(*thief_count) };
            }
            EventKind::Receive { message, .. } => {
                *received_count += 1;
                *own_message_count += u64::from(!is_broadcast(message));
            }
            _ => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs one schedule to completion under the monitor, then audits it. Returns the robbery and message counts.
fn run_random_schedule<T: Thief>(seed: u64, max_robbery_count: u32) -> (u64, MessageCounts) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let thief_count = 2 + (seed % 11) as u32;
    let requested_robbery_count = rng.random_range(0..max_robbery_count);
    let mut scenario =
        create_scenario([thief_count, rng.random_range(2..9), rng.random_range(1..5), requested_robbery_count]);
    scenario.protocol = T::PROTOCOL.name.into();
    scenario.charter.assign = *T::PROTOCOL.policies.choose(&mut rng).unwrap();
    let stop_probability = *[0.0, 0.002, 0.02].choose(&mut rng).unwrap();
    // Skewed weights delay some channels heavily, which triggers rare interleavings.
    let weights: Vec<f64> = (0..thief_count * 2).map(|_| *[0.01, 0.1, 1.0].choose(&mut rng).unwrap()).collect();
    let get_weight = |action: &Action| match *action {
        Action::Deliver(channel) => weights[(channel.from.to_index() + 3 * channel.to.to_index()) % weights.len()],
        _ => weights[action.get_rank().to_index()],
    };

    let directory = TestDirectory::new();
    let counts = RefCell::new(MessageCounts {
        thief_count,
        cycles: vec![vec![]; thief_count as usize],
        ..MessageCounts::default()
    });
    let writer =
        TraceFolder::open(&directory.resolve_path("t"), false).unwrap().replace(&Header::repeatable(&scenario)).ok();
    let mut observers = Observers::default().with(Some(MessageCounter(&counts))).with(writer);
    let mut stepper = Stepper::new::<T>(&scenario, &mut observers);
    let mut was_stopped = false;
    while let Ok(&next_action) = stepper.list_actions().choose_weighted(&mut rng, get_weight) {
        let should_stop = rng.random_bool(stop_probability);
        let action = if should_stop { Action::Stop(Rank(rng.random_range(0..thief_count))) } else { next_action };
        let transition = stepper.list_action_transitions(action).unwrap().choose(&mut rng).unwrap().clone();
        if seed.is_multiple_of(20) {
            assert_eq!(
                stepper.parse_transition(&stepper.format_transition(&transition)).unwrap(),
                transition,
                "seed {seed}"
            );
        }
        stepper.apply_transition(&transition, &mut observers).unwrap();
        assert_eq!(stepper.failures(), [], "seed {seed}");
        was_stopped |= should_stop;
    }
    stepper.finish_recording(&mut observers).unwrap();
    drop(observers);

    let (robbery_count, counts) = (stepper.get_monitor().robbery_count(), counts.take());
    assert!(
        robbery_count == u64::from(requested_robbery_count)
            || (was_stopped && robbery_count < u64::from(requested_robbery_count)),
        "seed {seed}"
    );
    assert_eq!(counts.sent_count, counts.received_count, "seed {seed}");
    let trace = Trace::read(&directory.resolve_path("t")).unwrap();
    let audit = Audit::of(&trace).unwrap();
    assert_eq!(
        audit.verdict(),
        if robbery_count > 0 { Verdict::Pass } else { Verdict::Inconclusive },
        "seed {seed}: {audit}"
    );
    assert!(audit.notes.iter().all(|note| note.text.contains("never robbed")), "seed {seed}: {audit}");
    (robbery_count, counts)
}

#[test]
fn classic_satisfies_rules_with_exact_message_counts() {
    for seed in 0..SEED_COUNT {
        let (robbery_count, counts) = run_random_schedule::<Classic>(seed, 30);
        let thief_count = u64::from(counts.thief_count);
        assert_eq!(
            counts.sent_count,
            (7 * thief_count - 4) * robbery_count + 2 * thief_count * (thief_count - 1),
            "seed {seed}"
        );
        for (is_clerk, own_message_count) in counts.cycles.into_iter().flatten() {
            let expected = is_clerk
                .map_or(2 * (thief_count - 1), |is_clerk| if is_clerk { 3 * thief_count } else { 4 * thief_count - 1 });
            assert_eq!(own_message_count, expected, "seed {seed}");
        }
    }
}

#[test]
fn token_satisfies_rules() {
    let robbery_count: u64 = (0..SEED_COUNT).map(|seed| run_random_schedule::<Token>(seed, 30).0).sum();
    assert!(robbery_count > 5 * SEED_COUNT, "robbery_count {robbery_count} is too low for coverage");
}

/// The runs are long enough for the coordinator role to rotate through a small guild.
#[test]
fn relay_satisfies_rules() {
    let robbery_count: u64 = (0..SEED_COUNT).map(|seed| run_random_schedule::<Relay>(seed, 200).0).sum();
    assert!(robbery_count > 30 * SEED_COUNT, "robbery_count {robbery_count} is too low for coverage");
}
