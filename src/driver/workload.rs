//! Random sampling of task durations and houses.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::Exp1;

use super::Timer;
use crate::guild::{DurationDistribution, House, Nanos, Rank, Scenario};

/// A portable pseudorandom number generator: its output is the same on every platform.
pub type Rng = Xoshiro256PlusPlus;

/// Creates the generator for stream `stream_index` of `seed`. Streams are statistically independent.
pub fn create_rng(seed: u64, stream_index: u64) -> Rng {
    Rng::seed_from_u64(Rng::seed_from_u64(seed).random::<u64>() ^ stream_index)
}

#[inline(always)]
pub fn sample_duration(distribution: DurationDistribution, rng: &mut Rng) -> Nanos {
    match distribution {
        DurationDistribution::Fixed(duration) => duration,
        // Multiply-shift range reduction, which is inlined, unlike `random_range`. The bias is below range / 2^64.
        DurationDistribution::Uniform(low, high) => {
            low + ((u128::from(rng.random::<u64>()) * u128::from(high - low + 1)) >> 64) as Nanos
        }
        // Adding 0.5 rounds to the nearest nanosecond.
        DurationDistribution::Exponential(mean) => {
            ((rng.sample::<f64, _>(Exp1) * mean as f64 + 0.5) as Nanos).min(distribution.get_max_duration())
        }
    }
}

/// The random number generators of one thief. Each task type and the house draw has a separate stream, so a seed yields
/// the same n-th sample under every protocol and driver.
pub struct Workload {
    task_rngs: [Rng; 3],
    house_rng: Rng,
}

impl Workload {
    pub fn new(seed: u64, rank: Rank) -> Self {
        let [house_rng, task_rngs @ ..] =
            [0, 1, 2, 3].map(|stream_offset| create_rng(seed, u64::from(rank.0) * 4 + stream_offset));
        Self { task_rngs, house_rng }
    }

    pub fn sample_timer_duration(&mut self, scenario: &Scenario, rank: Rank, timer: Timer) -> Nanos {
        let times = &scenario.times;
        match timer {
            Timer::Task(task) => times.apply_slowdown(
                rank,
                sample_duration(times.get_distribution(task), &mut self.task_rngs[task as usize]),
            ),
            Timer::Quarantine(_) => times.quarantine,
            Timer::Timeout(_) => unreachable!("the protocol gives a timeout its duration"),
        }
    }

    pub fn draw_house(&mut self, scenario: &Scenario) -> House {
        House(self.house_rng.random_range(0..scenario.charter.sizes.houses))
    }
}
