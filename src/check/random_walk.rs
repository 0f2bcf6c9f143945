//! Seeded random schedules, which find a shallow failure in a state space that is too large to search.

use std::hash::BuildHasher;

use rand::{RngExt, seq::IndexedRandom};

use super::{
    Limit,
    graph::{Graph, State},
    interner::Id,
    limit_monitor::LimitMonitor,
};
use crate::driver::stepper::Action;
use crate::driver::workload::{Rng, create_rng};
use crate::protocol::Thief;

/// Base-2 logarithms of the possible step limits. Short walks shrink faster, and long walks reach deeper states.
const STEP_LIMIT_EXPONENTS: [u32; 4] = [6, 8, 10, 12];
/// In each walk, every channel and timer has weight 2^k, with k below one of these limits. With uniform weights, a
/// message would rarely be delayed much longer than the others.
const WEIGHT_EXPONENT_LIMITS: [u64; 3] = [1, 5, 12];
/// Stop requests end a run early, so only one in this many walks allows them.
const WALKS_PER_STOPPED_WALK: u32 = 3;

pub struct RandomWalker {
    rng: Rng,
    step_count: usize,
}

impl RandomWalker {
    /// Uses a fixed seed, so that searches are deterministic.
    pub fn new() -> Self {
        Self { rng: create_rng(0, 0), step_count: 0 }
    }

    /// Returns the total step count of all walks.
    pub fn get_step_count(&self) -> usize {
        self.step_count
    }

    /// Runs one random walk from `state`, and returns its turn ids if it reaches a failure.
    pub fn find_failure<T: Thief>(
        &mut self,
        graph: &mut Graph<'_, T>,
        mut state: State,
        limit_monitor: &mut LimitMonitor<'_>,
    ) -> Result<Option<Vec<Id>>, Limit> {
        let rng = &mut self.rng;
        let step_limit = 1 << STEP_LIMIT_EXPONENTS.choose(rng).expect("the array is non-empty");
        let exponent_limit = WEIGHT_EXPONENT_LIMITS.choose(rng).expect("the array is non-empty");
        let hasher = foldhash::quality::FixedState::with_seed(rng.random());
        let allows_stops = rng.random_ratio(1, WALKS_PER_STOPPED_WALK);
        let get_weight = |action: &Action| match action {
            Action::Stop(_) => u64::from(allows_stops),
            _ => 1 << (hasher.hash_one(action) % exponent_limit),
        };

        let (mut turns, mut edges) = (Vec::new(), Vec::new());
        for _ in 0..step_limit {
            limit_monitor.check_limits()?;
            self.step_count += 1;
            let Ok(&action) = graph.list_reduced_actions(&state).choose_weighted(rng, get_weight) else { break };
            edges.clear();
            graph.add_edges(&state, action, &mut edges).map_err(|_| Limit::Draws)?;
            let Some(edge) = edges.choose(rng) else { continue };
            turns.extend(&edge.turns);
            if edge.is_failure {
                return Ok(Some(turns));
            }
            state.clone_from(&edge.target);
        }
        Ok(None)
    }
}
