//! Tracks the outstanding replies to a broadcast request.

use fixedbitset::FixedBitSet;

use super::{Impossible, Rank, Site};

/// The set of ranks that have not yet replied to the current request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PendingReplies {
    pending_ranks: FixedBitSet,
    pending_count: usize,
}

impl PendingReplies {
    /// Creates the set of all ranks but that of `site`.
    pub fn from_peers(site: Site) -> Self {
        let mut replies = Self::new(site.rank_count);
        replies.expect_from_peers(site.rank);
        replies
    }

    /// Creates an empty set.
    pub(crate) fn new(thief_count: u32) -> Self {
        Self { pending_ranks: FixedBitSet::with_capacity(thief_count as usize), pending_count: 0 }
    }

    /// Marks every rank except `own_rank` as pending.
    pub(crate) fn expect_from_peers(&mut self, own_rank: Rank) {
        self.pending_ranks.insert_range(..);
        self.pending_ranks.remove(own_rank.to_index());
        self.pending_count = self.pending_ranks.len() - 1;
    }

    /// Removes `from`. Fails if it is not pending.
    #[inline]
    pub fn record_reply(&mut self, from: Rank) -> Result<(), Impossible> {
        if !self.is_pending(from) {
            return Err(Impossible);
        }
        self.pending_ranks.remove(from.to_index());
        self.pending_count -= 1;
        Ok(())
    }

    /// Whether all have replied.
    pub fn is_complete(&self) -> bool {
        self.pending_count == 0
    }

    /// Whether `rank` has yet to reply.
    pub fn is_pending(&self, rank: Rank) -> bool {
        self.pending_ranks.contains(rank.to_index())
    }

    /// Lists the ranks that have yet to reply.
    pub fn list_pending_ranks(&self) -> impl Iterator<Item = Rank> {
        self.pending_ranks.ones().map(|index| Rank(index as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_completes_after_exactly_one_reply_from_each_peer() {
        let mut replies = PendingReplies::new(3);
        replies.expect_from_peers(Rank(1));
        assert_eq!(replies.list_pending_ranks().collect::<Vec<_>>(), [Rank(0), Rank(2)]);
        assert_eq!(replies.record_reply(Rank(2)), Ok(()));
        assert_eq!(replies.record_reply(Rank(2)), Err(Impossible));
        assert!(!replies.is_complete());
        assert_eq!(replies.record_reply(Rank(0)), Ok(()));
        assert!(replies.is_complete());
    }
}
