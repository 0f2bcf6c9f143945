//! Quorums for Maekawa's lock, from a cyclic difference cover: a set of offsets whose differences include every residue
//! modulo N. Each rank adds the offsets to its own, so all quorums have one size, and any two intersect.

use std::collections::BTreeSet;

use super::{Rank, Site};

/// Returns the quorum of `site`, which includes its own rank.
pub fn list_quorum(site: Site) -> BTreeSet<Rank> {
    list_offsets(site.rank_count).into_iter().map(|offset| Rank((site.rank.0 + offset) % site.rank_count)).collect()
}

fn list_offsets(rank_count: u32) -> Vec<u32> {
    match rank_count {
        // If N = K(K−1) + 1, a projective plane gives the paper's optimum, K.
        7 => vec![0, 1, 3],
        13 => vec![0, 1, 3, 9],
        21 => vec![0, 1, 4, 14, 16],
        31 => vec![0, 1, 3, 8, 12, 18],
        57 => vec![0, 1, 3, 13, 32, 36, 43, 52],
        73 => vec![0, 1, 3, 7, 15, 31, 36, 54, 63],
        // Otherwise about √(2N): each distance up to N/2 is a multiple of `stride` minus a smaller number.
        _ => {
            let (max_distance, stride) = (rank_count / 2, (rank_count / 2).isqrt());
            (0..stride).chain((1..=max_distance.div_ceil(stride)).map(|factor| factor * stride)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quorums_are_small_and_intersect() {
        for rank_count in 2..300 {
            let get_quorum = |rank| list_quorum(Site { rank: Rank(rank), rank_count, first_owner: Rank(0) });
            let quorum = get_quorum(0);
            assert!((0..rank_count).all(|rank| !get_quorum(rank).is_disjoint(&quorum)), "{rank_count}");
            assert!(quorum.contains(&Rank(0)) && quorum.len() as u32 <= (2 * rank_count).isqrt() + 1, "{rank_count}");
        }
    }
}
