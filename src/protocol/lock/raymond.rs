//! Raymond, "A tree-based algorithm for distributed mutual exclusion", 1989.
//!
//! The ranks form a fixed tree, here a balanced binary one. Each rank points to the neighbour in the token's direction,
//! and asks it on behalf of all that wait in its own queue. The token reverses each edge that it crosses.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::{Context, Fault, Impossible, Lock, LockMessage, Rank, Site, Stamp, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request,
    /// The paper's PRIVILEGE.
    Token,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }
}

/// Raymond's lock: O(log N) messages for an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Raymond {
    own_rank: Rank,
    /// The neighbour in the token's direction, or this rank if it has the token.
    holder: Rank,
    /// The neighbours that have asked for the token, and perhaps this rank.
    queue: VecDeque<Rank>,
    has_asked: bool,
    is_using: bool,
}

impl Lock for Raymond {
    type Message = Message;

    const NAME: &'static str = "raymond";
    const ABOUT: &'static str = "A token on a fixed tree: O(log Z) messages";

    fn new(Site { rank, rank_count, first_owner }: Site) -> Self {
        // The tree is a binary heap whose root, at index 0, is the first owner.
        let index = (rank.0 + rank_count - first_owner.0) % rank_count;
        let holder = Rank((first_owner.0 + index.saturating_sub(1) / 2) % rank_count);
        Self { own_rank: rank, holder, queue: VecDeque::new(), has_asked: false, is_using: false }
    }

    fn request(&mut self, _: Stamp, context: &mut impl Context<Message>) {
        self.queue.push_back(self.own_rank);
        self.assign_privilege(context);
        self.make_request(context);
    }

    fn is_held(&self) -> bool {
        self.is_using
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.is_using = false;
        self.assign_privilege(context);
        self.make_request(context);
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request => self.queue.push_back(from),
            Message::Token => self.holder = self.own_rank,
        }
        if self.is_using {
            context.defer(from);
        }
        self.assign_privilege(context);
        self.make_request(context);
        Ok(())
    }

    fn get_status(&self) -> Status {
        let target = Some(self.holder).filter(|&holder| holder != self.own_rank);
        Status {
            awaited_ranks: Vec::from_iter(target.filter(|_| self.has_asked)),
            deferred_ranks: self.queue.iter().copied().filter(|&rank| rank != self.own_rank).collect(),
            has_token: target.is_none(),
            target,
        }
    }
}

impl Raymond {
    fn assign_privilege(&mut self, context: &mut impl Context<Message>) {
        if self.holder == self.own_rank
            && !self.is_using
            && let Some(rank) = self.queue.pop_front()
        {
            self.holder = rank;
            // FAULT: the bug does not ask for the token back.
            self.has_asked = context.has_fault(Fault::LockBug) && !self.queue.is_empty();
            if rank == self.own_rank {
                self.is_using = true;
            } else {
                context.send(rank, Message::Token);
            }
        }
    }

    fn make_request(&mut self, context: &mut impl Context<Message>) {
        if self.holder != self.own_rank && !self.queue.is_empty() && !self.has_asked {
            self.has_asked = true;
            context.send(self.holder, Message::Request);
        }
    }
}
