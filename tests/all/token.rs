//! Properties specific to `token`: message complexity, throughput and load balance.

use gildia::guild::{Assign, Rank, Scenario};
use gildia::protocol::token::{PathReversal, RequestAction};
use gildia::summary::Summary;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::support::{TestDirectory, create_scenario, run_simulation};

fn simulate_summary(scenario: &Scenario, protocol: &str) -> Summary {
    let outcome = run_simulation(&Scenario { protocol: protocol.into(), ..scenario.clone() });
    assert_eq!(outcome.failure, None);
    outcome.summary
}

fn with_exponential_times(mut scenario: Scenario, paperwork_time: &str) -> Scenario {
    (scenario.times.paperwork, scenario.times.robbery) =
        (paperwork_time.parse().unwrap(), "exp:700ms".parse().unwrap());
    scenario
}

/// The expected mean is H(n−1) messages, including the token transfer, for sequential requests from uniformly random
/// ranks (Lavault, arXiv cs/0611098).
#[test]
fn mean_messages_per_lock_request_equal_harmonic_number() {
    const REQUEST_COUNT: u32 = 200_000;
    for rank_count in [2, 5, 64, 1000] {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
        let mut locks: Vec<PathReversal> = (0..rank_count).map(|rank| PathReversal::new(Rank(rank), Rank(0))).collect();
        let mut message_count = 0;
        for _ in 0..REQUEST_COUNT {
            let requester = Rank(rng.random_range(0..rank_count));
            let mut receiver = locks[requester.to_index()].claim();
            while let Some(rank) = receiver {
                (receiver, message_count) = match locks[rank.to_index()].handle_request(requester) {
                    RequestAction::Forward(next_hop) => (Some(next_hop), message_count + 1),
                    RequestAction::SendToken => (None, message_count + 2),
                    RequestAction::Queued => panic!("request of {requester} was queued, but requests are sequential"),
                };
            }
            assert_eq!(locks[requester.to_index()].release(), None);
        }
        let harmonic_number: f64 = (1..rank_count).map(|k| 1.0 / f64::from(k)).sum();
        let mean = f64::from(message_count) / f64::from(REQUEST_COUNT);
        assert!(
            (mean / harmonic_number - 1.0).abs() < 0.01,
            "{rank_count} ranks: mean {mean}, expected {harmonic_number}"
        );
    }
}

#[test]
fn robbery_costs_at_most_three_log_z_plus_twelve_messages() {
    for thief_count in [2, 3, 4, 7, 16, 64, 1024] {
        for (desk_count, house_count) in [(2, 1), (4, 5), (2, 1000), (1000, 2), (thief_count, thief_count)] {
            let fixed_scenario = create_scenario([thief_count, desk_count, house_count, 2000 + 8 * thief_count]);
            let mut random_scenario = with_exponential_times(fixed_scenario.clone(), "exp:300ms");
            (random_scenario.times.rest, random_scenario.charter.assign) = ("exp:5s".parse().unwrap(), Assign::Random);
            for scenario in [fixed_scenario, random_scenario] {
                let messages_per_robbery = simulate_summary(&scenario, "token").messages_per_robbery.unwrap();
                assert!(
                    messages_per_robbery <= 3.0 * f64::from(thief_count).log2() + 12.0,
                    "{messages_per_robbery} messages per robbery exceeds 3 log2(Z) + 12 in {scenario:?}"
                );
            }
        }
    }
}

#[test]
fn throughput_is_comparable_to_classic_for_each_bottleneck() {
    for (sizes, paperwork_time) in
        [([10, 4, 5], "exp:300ms"), ([16, 8, 16], "exp:3s"), ([10, 8, 16], "exp:3s"), ([33, 6, 2], "exp:300ms")]
    {
        let scenario = with_exponential_times(create_scenario([sizes[0], sizes[1], sizes[2], 10_000]), paperwork_time);
        let [classic_rate, token_rate] =
            ["classic", "token"].map(|protocol| simulate_summary(&scenario, protocol).robberies_per_s.unwrap());
        assert!(
            token_rate >= 0.95 * classic_rate,
            "robberies/s: token {token_rate}, classic {classic_rate} at {sizes:?}"
        );
    }
}

#[test]
fn message_load_is_balanced_across_ranks() {
    let (_, events) = TestDirectory::new().simulate_trace("--protocol token -Z 16 -N 1000 --robbery-time exp:700ms");
    let count_received =
        |rank: u32| events.iter().filter(|event| event["ev"] == "recv" && event["rank"] == rank).count();
    let receive_counts: Vec<usize> = (0..16).map(count_received).collect();
    assert!(receive_counts.iter().max().unwrap() * 2 < receive_counts.iter().min().unwrap() * 3, "{receive_counts:?}");
}
