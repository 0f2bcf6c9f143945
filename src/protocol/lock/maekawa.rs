//! Maekawa, "A √N algorithm for mutual exclusion in decentralized systems", 1985.
//!
//! A rank enters with the vote of each member of its quorum. Any two quorums share a member, which has one vote. To avoid
//! a deadlock, a voter that learns of an earlier request inquires whether it may have its vote back, and a requester
//! that has failed elsewhere relinquishes it. Channels must be FIFO, or an INQUIRE could overtake its vote.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use strum::IntoDiscriminant;

use super::{Context, Fault, Impossible, Lock, LockMessage, Rank, Site, Stamp, Status, quorum::list_quorum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    // To a voter.
    Request { stamp: Stamp },
    Relinquish,
    Release,
    // To a requester. The paper calls a vote LOCKED.
    Vote,
    Failed,
    Inquire,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }

    fn get_stamp(&self) -> Option<Stamp> {
        if let Self::Request { stamp } = *self { Some(stamp) } else { None }
    }
}

/// Maekawa's lock: 3(K−1) to 5(K−1) messages for an entry, with quorums of K ≈ √N.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Maekawa {
    /// The request that has this rank's vote.
    elected: Option<(Stamp, Rank)>,
    /// The other requests for this rank's vote.
    queue: BTreeSet<(Stamp, Rank)>,
    own_request: Option<OwnRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct OwnRequest {
    missing_voters: BTreeSet<Rank>,
    /// The voters whose INQUIRE is unanswered.
    inquirers: BTreeSet<Rank>,
    has_failed: bool,
}

impl Lock for Maekawa {
    type Message = Message;

    const NAME: &'static str = "maekawa";
    const ABOUT: &'static str = "Permission from a quorum: O(√Z) messages";

    fn new(_: Site) -> Self {
        Self { elected: None, queue: BTreeSet::new(), own_request: None }
    }

    fn request(&mut self, stamp: Stamp, context: &mut impl Context<Message>) {
        let quorum = list_quorum(context.get_site());
        quorum.iter().for_each(|&voter| context.send(voter, Message::Request { stamp }));
        self.own_request = Some(OwnRequest { missing_voters: quorum, inquirers: BTreeSet::new(), has_failed: false });
    }

    fn is_held(&self) -> bool {
        self.own_request.as_ref().is_some_and(|request| request.missing_voters.is_empty())
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.own_request = None;
        list_quorum(context.get_site()).into_iter().for_each(|voter| context.send(voter, Message::Release));
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        let is_held = self.is_held();
        match (message, &mut self.own_request) {
            (Message::Request { stamp }, _) => self.enqueue_request((stamp, from), context),
            (Message::Relinquish | Message::Release, _) => {
                let request = self.elected.take_if(|(_, rank)| *rank == from).ok_or(Impossible)?;
                if message == Message::Relinquish {
                    self.queue.insert(request);
                }
                self.vote_for_first_request(context);
            }
            (Message::Vote, Some(request)) => _ = request.missing_voters.take(&from).ok_or(Impossible)?,
            (Message::Failed, Some(request)) if !is_held => request.has_failed = true,
            (Message::Inquire, Some(request)) if !request.missing_voters.contains(&from) => {
                request.inquirers.insert(from);
            }
            // It crossed the RELEASE that answers it.
            (Message::Inquire, _) => {}
            (Message::Vote | Message::Failed, _) => return Err(Impossible),
        }
        // FAULT: the bug never relinquishes a vote.
        if let Some(request) = &mut self.own_request
            && request.has_failed
            && !request.missing_voters.is_empty()
            && !context.has_fault(Fault::LockBug)
        {
            request.inquirers.iter().for_each(|&voter| context.send(voter, Message::Relinquish));
            request.missing_voters.append(&mut request.inquirers);
        }
        Ok(())
    }

    fn get_status(&self) -> Status {
        Status {
            awaited_ranks: self.own_request.iter().flat_map(|request| request.missing_voters.clone()).collect(),
            deferred_ranks: self.queue.iter().map(|&(_, rank)| rank).collect(),
            target: self.elected.map(|(_, rank)| rank),
            has_token: false,
        }
    }

    fn is_initial(&self) -> bool {
        self.elected.is_none() && self.own_request.is_none()
    }
}

impl Maekawa {
    fn enqueue_request(&mut self, request: (Stamp, Rank), context: &mut impl Context<Message>) {
        let first_request = self.queue.first().copied();
        self.queue.insert(request);
        let Some(elected) = self.elected else { return self.vote_for_first_request(context) };
        context.defer(request.1);
        // At most one queued request precedes the elected one without having failed, and its INQUIRE has been sent.
        match first_request.filter(|&first_request| first_request < elected) {
            Some(challenger) => context.send(request.max(challenger).1, Message::Failed),
            None if request < elected => context.send(elected.1, Message::Inquire),
            None => context.send(request.1, Message::Failed),
        }
    }

    fn vote_for_first_request(&mut self, context: &mut impl Context<Message>) {
        self.elected = self.queue.pop_first();
        if let Some((_, rank)) = self.elected {
            context.send(rank, Message::Vote);
        }
    }
}
