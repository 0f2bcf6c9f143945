//! Lamport, "Time, clocks, and the ordering of events in a distributed system", 1978.
//!
//! Every rank keeps a copy of the request queue. A rank enters when its request is first in its own copy, and all others
//! have replied. Channels must be FIFO: a reply then shows that no earlier request of its sender is still in flight.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::{Context, Fault, Impossible, Lock, LockMessage, PendingReplies, Rank, Site, Stamp, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request { stamp: Stamp },
    Reply,
    Release,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }

    fn get_stamp(&self) -> Option<Stamp> {
        if let Self::Request { stamp } = *self { Some(stamp) } else { None }
    }
}

/// Lamport's lock: 3(N−1) messages for an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lamport {
    own_rank: Rank,
    queue: BTreeSet<(Stamp, Rank)>,
    /// `Some` from this rank's request to its release.
    replies: Option<PendingReplies>,
}

impl Lock for Lamport {
    type Message = Message;

    const NAME: &'static str = "lamport";
    const ABOUT: &'static str = "A replicated queue: 3(Z−1) messages";
    const IS_SYMMETRIC: bool = true;

    fn new(site: Site) -> Self {
        Self { own_rank: site.rank, queue: BTreeSet::new(), replies: None }
    }

    fn request(&mut self, stamp: Stamp, context: &mut impl Context<Message>) {
        self.queue.insert((stamp, self.own_rank));
        self.replies = Some(PendingReplies::from_peers(context.get_site()));
        context.broadcast(Message::Request { stamp });
    }

    fn is_held(&self) -> bool {
        let is_first = self.queue.first().is_some_and(|&(_, rank)| rank == self.own_rank);
        is_first && self.replies.as_ref().is_some_and(PendingReplies::is_complete)
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.queue.retain(|&(_, rank)| rank != self.own_rank);
        self.replies = None;
        context.broadcast(Message::Release);
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request { stamp } => {
                // FAULT: the bug ignores a request that arrives during one of this rank.
                if !(context.has_fault(Fault::LockBug) && self.replies.is_some()) {
                    self.queue.insert((stamp, from));
                }
                context.send(from, Message::Reply);
            }
            Message::Reply => self.replies.as_mut().ok_or(Impossible)?.record_reply(from)?,
            Message::Release => {
                let request = *self.queue.iter().find(|&&(_, rank)| rank == from).ok_or(Impossible)?;
                self.queue.remove(&request);
            }
        }
        Ok(())
    }

    fn get_status(&self) -> Status {
        let Some(replies) = &self.replies else { return Status::default() };
        let ranks = self.queue.iter().map(|&(_, rank)| rank);
        let earlier_ranks = ranks.clone().take_while(|&rank| rank != self.own_rank);
        Status {
            awaited_ranks: BTreeSet::from_iter(earlier_ranks.chain(replies.list_pending_ranks())).into_iter().collect(),
            deferred_ranks: ranks.skip_while(|&rank| rank != self.own_rank).skip(1).collect(),
            ..Status::default()
        }
    }

    fn is_initial(&self) -> bool {
        self.queue.is_empty()
    }
}
