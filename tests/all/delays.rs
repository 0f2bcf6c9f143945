//! Tests that simulated message delays follow the configured distribution.

use std::{
    collections::{HashMap, VecDeque},
    f64::consts::LN_2,
    io,
};

use gildia::driver::{Observers, Signals};
use gildia::guild::{Assign, Audience, Event, EventKind, Nanos, Observer, Rank, Scenario};

use crate::support::{TestDirectory, create_scenario, get_scenario_protocol};

/// The message id, and the send time if the channel was empty.
type InFlightMessage = (u64, Option<Nanos>);

/// Records the delays of messages sent on an empty channel. FIFO ordering may add to the delay of other messages.
#[derive(Default)]
struct DelayRecorder {
    thief_count: u32,
    channels: HashMap<(Rank, Rank), VecDeque<InFlightMessage>>,
    delays: Vec<Nanos>,
}

impl Observer for &mut DelayRecorder {
    fn observe(&mut self, event: &Event<'_>) -> io::Result<()> {
        match event.kind {
            EventKind::Send { id, to, .. } => {
                let receivers = if let Audience::One(rank) = to { rank.0..rank.0 + 1 } else { 0..self.thief_count };
                for receiver in receivers.map(Rank).filter(|&rank| to != Audience::All || rank != event.rank) {
                    let channel = self.channels.entry((event.rank, receiver)).or_default();
                    channel.push_back((id, channel.is_empty().then_some(event.time)));
                }
            }
            EventKind::Receive { from, id, .. } => {
                let (oldest_id, send_time) = self.channels.get_mut(&(from, event.rank)).unwrap().pop_front().unwrap();
                assert_eq!(id, oldest_id, "the channel violated FIFO order");
                self.delays.extend(send_time.map(|time| event.time - time));
            }
            _ => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[track_caller]
fn assert_mean_and_median(scenario: Scenario, latency: &str, expected: [f64; 2]) {
    let scenario = Scenario { latency: Some(latency.parse().unwrap()), ..scenario };
    let mut recorder = DelayRecorder { thief_count: scenario.charter.sizes.thieves, ..Default::default() };
    let observers = Observers::default().with(Some(&mut recorder));
    get_scenario_protocol(&scenario).simulate(&scenario, observers, &Signals::default()).unwrap();
    let delays = &mut recorder.delays;
    delays.sort();
    let measured = [delays.iter().sum::<Nanos>() as f64 / delays.len() as f64, delays[delays.len() / 2] as f64];
    let is_accurate =
        measured.iter().zip(expected).all(|(measured, expected)| (measured / expected - 1.0).abs() < 0.01);
    assert!(is_accurate, "{latency}: {measured:?} over {} messages", delays.len());
}

#[test]
fn delay_mean_and_median_are_within_one_percent() {
    for (latency, expected) in [
        ("exp:1ms", [1e6, LN_2 * 1e6]),
        ("exp:757us", [757e3, LN_2 * 757e3]),
        ("exp:2s", [2e9, LN_2 * 2e9]),
        ("50us..150us", [1e5; 2]),
        ("0..132us", [66e3; 2]),
        ("7ms", [7e6; 2]),
    ] {
        assert_mean_and_median(create_scenario([64, 4, 5, 2000]), latency, expected);
    }
}

#[test]
fn channel_delays_are_independent_in_large_guild() {
    let mut large_scenario = create_scenario([100_000, 100_000, 100_000, 100_000]);
    (large_scenario.protocol, large_scenario.charter.assign) = ("relay".into(), Assign::Free);
    assert_mean_and_median(large_scenario, "exp:1s", [1e9, LN_2 * 1e9]);
}

#[test]
fn throughput_is_continuous_in_latency() {
    let options =
        "--protocol relay -Z 200 -P 200 -D 200 -N 20000 --paperwork-time 0 --robbery-time 0 --quarantine-time 0";
    let [first_rate, second_rate] = ["exp:810us", "exp:815us"].map(|latency| {
        let summary = TestDirectory::new()
            .run_gildia(&format!("sim --seed 1 {options} --latency {latency} --summary -"))
            .parse_json();
        summary["robberies_per_s"].as_f64().unwrap()
    });
    assert!((first_rate / second_rate - 1.0).abs() < 0.01, "{first_rate} and {second_rate}");
}
