//! The algorithm of Adam Szczepański and Mateusz Czajka, specified in report.md.
//!
//! The replicated request queue of Lamport's mutual exclusion algorithm (`queue`) pairs the thieves and admits the
//! pairs to the office. The thief at an odd position is the clerk, which does the paperwork. The thief at the next
//! position is the burglar, which acquires the house's [`Lock`], originally Ricart–Agrawala's, and robs the house.

mod description;
mod houses;
mod kinds;
mod message;
mod queue;
mod state;
mod step;

pub use message::Message;

use self::{
    houses::HouseLocks,
    queue::{RequestKey, RequestQueue},
    state::State::{self, *},
};
use super::lock::{Lock, PendingReplies, RicartAgrawala};
use super::{Description, Effects, Impossible, Knowledge, Situation, Stamp, Thief};
use crate::guild::{ChannelOrder, Charter, Fact, House, Rank};

/// The `classic` protocol with its original house lock.
pub type Classic = ClassicWith<RicartAgrawala>;

/// The state machine of a thief in the `classic` protocol, with the house lock `L`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClassicWith<L> {
    own_rank: Rank,
    state: State,
    queue: RequestQueue,
    house_locks: HouseLocks<L>,
    /// The stamp of a house request that follows a release in the same turn.
    reserved_stamp: Option<Stamp>,
    pending_confirms: PendingReplies,
    /// A received PARTNER message that no transition has consumed yet. At most one is pending at a time.
    pending_message: Option<PendingMessage>,
    /// Whether a task is in progress.
    is_busy: bool,
    /// Whether this thief has received a stop request, from the driver or in a message's `stop` flag.
    is_stopping: bool,
    has_sent_farewell: bool,
    received_farewell_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PendingMessage {
    Paired { burglar: RequestKey },
    PapersDone { house: House },
    RobberyDone,
}

impl<L: Lock> Thief for ClassicWith<L> {
    type Message = Message<L>;

    const PROTOCOL: Description = description::describe_protocol::<L>();
    const SITUATIONS: &'static [Situation<Self>] = &[Self::DUPLICATE_RANK_IN_QUEUE];

    fn new(own_rank: Rank, charter: &Charter) -> Self {
        Self {
            own_rank,
            state: Partnership_insert,
            queue: RequestQueue::default(),
            house_locks: HouseLocks::new(own_rank),
            reserved_stamp: None,
            pending_confirms: PendingReplies::new(charter.sizes.thieves),
            pending_message: None,
            is_busy: false,
            is_stopping: false,
            has_sent_farewell: false,
            received_farewell_count: 0,
        }
    }

    fn start(&mut self, effects: &mut impl Effects<Message<L>>) {
        self.state = self.begin_rest(effects);
    }

    #[inline(always)]
    fn communicate(
        &mut self,
        from: Rank,
        message: Message<L>,
        effects: &mut impl Effects<Message<L>>,
    ) -> Result<(), Impossible> {
        match (message, &mut self.state) {
            (Message::Request { stamp, stop }, state) => {
                let key = RequestKey::new(stamp, from, effects.charter());
                if let Partnership_wait_for_confirm { entry } = state
                    && key.precedes(entry.key)
                {
                    entry.ticket += 1;
                }
                self.queue.insert(key, stop);
                self.is_stopping |= stop;
                effects.send(from, Message::Confirm { stop: self.is_stopping });
            }
            (Message::Confirm { stop }, Partnership_wait_for_confirm { .. }) => {
                self.pending_confirms.record_reply(from)?;
                self.is_stopping |= stop;
            }
            (Message::Release { stamp, partner, partner_stamp }, _) => {
                self.queue.remove(RequestKey::new(stamp, from, effects.charter()))?;
                self.queue.remove(RequestKey::new(partner_stamp, partner, effects.charter()))?;
            }
            // Nobody enters a house any more, and a reply could reach a thief that has finished.
            (Message::House { .. }, _) if !L::IS_ORIGINAL && self.has_sent_farewell => {}
            (Message::House { house, message }, _) => self.house_locks.receive(house, from, message, effects)?,
            (Message::Farewell, _) => self.received_farewell_count += 1,
            (Message::Paired { stamp }, Partnership_wait_for_confirm { .. } | Partnership_wait_for_partner { .. })
                if self.pending_message.is_none() =>
            {
                self.pending_message =
                    Some(PendingMessage::Paired { burglar: RequestKey::new(stamp, from, effects.charter()) });
            }
            (Message::PapersDone { house }, Docs_wait_for_partner { clerk }) if from == *clerk => {
                self.pending_message = Some(PendingMessage::PapersDone { house });
            }
            (Message::RobberyDone, House_wait_for_partner { burglar }) if from == *burglar => {
                self.pending_message = Some(PendingMessage::RobberyDone);
            }
            _ => return Err(Impossible),
        }
        Ok(())
    }

    #[inline(always)]
    fn step(&mut self, effects: &mut impl Effects<Message<L>>) -> bool {
        let Some(next_state) = self.run_transition(effects) else { return false };
        self.state = next_state;
        true
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message<L>>) {
        effects.fact(Fact::HouseReopen { house });
        // The checker's stamp order requires that a stamp precedes all sends of its turn, which the original's does not.
        if !L::IS_ORIGINAL && matches!(self.state, House_request_entry { house: next_house, .. } if next_house == house)
        {
            self.reserved_stamp = Some(effects.create_stamp(step::HOUSE_RESOURCE));
        }
        self.house_locks.release(house, effects);
    }

    fn handle_timeout(&mut self, id: u32, effects: &mut impl Effects<Message<L>>) {
        if !self.has_sent_farewell {
            self.house_locks.handle_timeout(House(id), effects);
        }
    }

    fn finish_task(&mut self, _: &mut impl Effects<Message<L>>) {
        self.is_busy = false;
    }

    fn request_stop(&mut self) {
        self.is_stopping = true;
    }

    fn is_finished(&self, charter: &Charter) -> bool {
        match L::IS_ORIGINAL {
            true => self.have_all_retired(charter),
            false => self.has_sent_farewell && self.received_farewell_count == charter.sizes.thieves - 1,
        }
    }

    fn state(&self) -> &'static str {
        (&self.state).into()
    }

    fn awaited(&self, charter: &Charter) -> String {
        self.describe_wait(charter)
    }

    fn tell(&self, charter: &Charter, knowledge: &mut Knowledge) {
        self.collect_knowledge(charter, knowledge);
    }

    /// docs/check.md justifies each case of this independence relation.
    fn commutes(&self, from: Rank, message: &Message<L>, may_be_stopped: bool, charter: &Charter) -> bool {
        // If true, the thief only replies to requests until `message` is delivered.
        let is_reply_only = match self.state {
            Partnership_wait_for_confirm { .. } => self.pending_confirms.is_pending(from),
            Retired { .. } => true,
            _ => false,
        };
        let depends_on_position = matches!(
            self.state,
            Partnership_wait_for_confirm { .. } | Partnership_wait_for_partner { .. } | Docs_wait_for_top { .. }
        );
        // The FAREWELL ends the lock's work, so the message that triggers it does not commute with the lock's.
        let may_have_all_requests = |new_request_count: u64| {
            let request_count = self.queue.total_request_count() + new_request_count;
            let expected_count = charter.get_cutoff_ticket().saturating_add(charter.sizes.thieves.into());
            !L::IS_ORIGINAL && (may_be_stopped || request_count >= expected_count)
        };
        match *message {
            Message::Confirm { .. }
                if may_have_all_requests(0) && self.pending_confirms.list_pending_ranks().count() == 1 =>
            {
                false
            }
            Message::Request { .. } if may_have_all_requests(1) && matches!(self.state, Retired { .. }) => false,
            Message::Confirm { stop } => !stop || self.is_stopping,
            Message::Paired { .. } | Message::Farewell => true,
            // The CONFIRM carries the `stop` flag, so `is_stopping` must be unable to change.
            Message::Request { .. } => is_reply_only && (self.is_stopping || !may_be_stopped),
            Message::House { house, ref message } => {
                // On unordered channels, the awaited CONFIRM can overtake this message.
                let is_fifo = charter.failures.channels == ChannelOrder::Fifo;
                let may_request = !(is_reply_only && (is_fifo || matches!(self.state, Retired { .. })));
                self.has_sent_farewell || self.house_locks.commutes(house, message, may_request, charter)
            }
            Message::Release { .. } => is_reply_only || !depends_on_position,
            Message::PapersDone { .. } | Message::RobberyDone => false,
        }
    }
}
