//! Suzuki and Kasami, "A distributed mutual exclusion algorithm", 1985.
//!
//! A rank without the token broadcasts a numbered request. The token records each rank's last served number, which tells
//! a pending request from an outdated one, and carries the queue of waiting ranks.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::{Context, Fault, Impossible, Lock, LockMessage, Rank, Site, Stamp, Status};

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request {
        number: u64,
    },
    /// The paper's PRIVILEGE.
    Token(Box<Token>),
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Token {
    queue: VecDeque<Rank>,
    /// LN: the number of each rank's last served request.
    served: Vec<u64>,
}

/// The Suzuki–Kasami lock: 0 or N messages for an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SuzukiKasami {
    /// RN: the highest request number received from each rank.
    requested: Vec<u64>,
    token: Option<Box<Token>>,
    is_requesting: bool,
}

impl Lock for SuzukiKasami {
    type Message = Message;

    const NAME: &'static str = "suzuki-kasami";
    const ABOUT: &'static str = "A token, requested by broadcast: 0 or Z messages";

    fn new(site: Site) -> Self {
        let zeros = vec![0; site.rank_count as usize];
        let token = (site.rank == site.first_owner).then(|| Token { queue: VecDeque::new(), served: zeros.clone() });
        Self { requested: zeros, token: token.map(Box::new), is_requesting: false }
    }

    fn request(&mut self, _: Stamp, context: &mut impl Context<Message>) {
        self.is_requesting = true;
        if self.token.is_none() {
            let number = &mut self.requested[context.get_site().rank.to_index()];
            *number += 1;
            context.broadcast(Message::Request { number: *number });
        }
    }

    fn is_held(&self) -> bool {
        self.is_requesting && self.token.is_some()
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.is_requesting = false;
        self.forward_token(context);
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request { number } => {
                self.requested[from.to_index()] = self.requested[from.to_index()].max(number);
                // FAULT: the bug forwards a token that is in use.
                if !self.is_requesting || context.has_fault(Fault::LockBug) {
                    self.forward_token(context);
                } else if self.token.is_some() {
                    context.defer(from);
                }
            }
            Message::Token(token) if self.is_requesting => self.token = Some(token),
            Message::Token(_) => return Err(Impossible),
        }
        Ok(())
    }

    fn get_status(&self) -> Status {
        let deferred_ranks = self.token.iter().flat_map(|token| token.queue.clone()).collect();
        Status { deferred_ranks, has_token: self.token.is_some(), ..Status::default() }
    }

    fn commutes(&self, _: &Message, may_request: bool) -> bool {
        // Such a rank only raises a number, which it reads after it has the token.
        !may_request && !self.is_requesting && self.token.is_none()
    }
}

impl SuzukiKasami {
    /// Appends each new pending request to the token's queue, and sends the token to the first rank in it.
    fn forward_token(&mut self, context: &mut impl Context<Message>) {
        let Some(mut token) = self.token.take() else { return };
        let Site { rank: own_rank, rank_count, .. } = context.get_site();
        token.served[own_rank.to_index()] = self.requested[own_rank.to_index()];
        let mut is_queued = vec![false; rank_count as usize];
        token.queue.iter().for_each(|rank| is_queued[rank.to_index()] = true);
        for (index, &number) in self.requested.iter().enumerate() {
            if number == token.served[index] + 1 && !is_queued[index] {
                token.queue.push_back(Rank(index as u32));
            }
        }
        match token.queue.pop_front() {
            Some(rank) => context.send(rank, Message::Token(token)),
            None => self.token = Some(token),
        }
    }
}
