//! Naimi and Tréhel, "An improvement of the log N distributed algorithm for mutual exclusion", 1987.
//!
//! A request travels along parent pointers to the last requester, who passes the token on after its own entry.
//! `path_reversal` keeps the pointers, for this lock and for the `token` protocol.

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::path_reversal::{PathReversal, RequestAction};
use super::{Context, Fault, Impossible, Lock, LockMessage, Rank, Site, Stamp, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request { requester: Rank },
    Token,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }
}

/// The Naimi–Tréhel lock: H(N−1) ≈ ln N messages for an entry, on average.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NaimiTrehel {
    pointers: PathReversal,
    has_token: bool,
}

impl Lock for NaimiTrehel {
    type Message = Message;

    const NAME: &'static str = "naimi-trehel";
    const ABOUT: &'static str = "A token, with path reversal: O(log Z) messages";

    fn new(site: Site) -> Self {
        Self { pointers: PathReversal::new(site.rank, site.first_owner), has_token: site.rank == site.first_owner }
    }

    fn request(&mut self, _: Stamp, context: &mut impl Context<Message>) {
        if let Some(parent) = self.pointers.claim() {
            context.send(parent, Message::Request { requester: context.get_site().rank });
        }
    }

    fn is_held(&self) -> bool {
        self.pointers.is_claimed() && self.has_token
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        // FAULT: the bug forgets the successor.
        if let Some(successor) = self.pointers.release().filter(|_| !context.has_fault(Fault::LockBug)) {
            self.send_token(successor, context);
        }
    }

    fn receive(&mut self, _: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request { requester } => match self.pointers.handle_request(requester) {
                RequestAction::Forward(parent) => context.send(parent, message),
                RequestAction::SendToken => self.send_token(requester, context),
                RequestAction::Queued => context.defer(requester),
            },
            Message::Token if self.pointers.is_claimed() => self.has_token = true,
            Message::Token => return Err(Impossible),
        }
        Ok(())
    }

    fn get_status(&self) -> Status {
        let (deferred_ranks, target) = (Vec::from_iter(self.pointers.get_successor()), self.pointers.get_parent());
        Status { deferred_ranks, has_token: self.has_token, target, ..Status::default() }
    }
}

impl NaimiTrehel {
    fn send_token(&mut self, to: Rank, context: &mut impl Context<Message>) {
        self.has_token = false;
        context.send(to, Message::Token);
    }
}
