//! The coordinator of centralized mutual exclusion: it pairs thieves in arrival order, and allocates office slots and
//! houses from FIFO queues. An epoch is the period during which one thief is the coordinator.

use std::{collections::VecDeque, ops::Range};

use borsh::{BorshDeserialize, BorshSerialize};

use super::Message;
use crate::guild::{Charter, House, Rank, Sizes};
use crate::protocol::compute_cutoff_ticket;

/// Messages to send, each with its destination rank.
pub type OutgoingMessages = smallvec::SmallVec<[(Rank, Message); 2]>;

/// Returns the minimum number of pairs in an epoch. A coordinator change costs up to 2Z messages, so 4Z pairs amortize
/// it to 0.5 messages per robbery.
pub fn get_pairs_per_epoch(sizes: &Sizes) -> u64 {
    4 * u64::from(sizes.thieves)
}

/// The fixed-size part of the coordinator's state, which [`Message::Duty`] transfers to the next coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct CoordinatorState {
    /// The number of JOIN messages handled in all epochs. Tickets 2k and 2k+1 form pair k.
    pub next_ticket: u64,
    /// The lowest ticket whose holder retires.
    pub cutoff_ticket: u64,
    /// The thief that is waiting for a partner, if any.
    pub unpaired_thief: Option<Rank>,
    /// The number of unallocated office slots.
    pub free_slot_count: u32,
}

/// The coordinator's complete state during one epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinator {
    pub state: CoordinatorState,
    /// The value of `next_ticket` from which the coordinator role may be transferred.
    epoch_end_ticket: u64,
    /// The FIFO queue of clerks waiting for an office slot.
    pub waiting_clerks: VecDeque<Rank>,
    /// The FIFO queue of burglars waiting for a house.
    pub waiting_burglars: VecDeque<Rank>,
    /// The free list of previously robbed houses. They are allocated before `unused_houses`, so that the list stays
    /// short for any D.
    reopened_houses: VecDeque<House>,
    unused_houses: Range<u32>,
    /// The number of quarantined houses that retired thieves have reported with [`Message::Kept`].
    retained_house_count: u32,
}

impl Coordinator {
    /// Creates the coordinator of the first epoch, with all office slots and houses free.
    pub fn from_charter(charter: &Charter) -> Self {
        let state = CoordinatorState {
            next_ticket: 0,
            cutoff_ticket: charter.get_cutoff_ticket(),
            unpaired_thief: None,
            free_slot_count: charter.sizes.places(),
        };
        Self { unused_houses: 0..charter.sizes.houses, ..Self::from_state(state, &charter.sizes) }
    }

    /// Creates the coordinator of a later epoch from the transferred `state`. The queues and the free houses arrive in
    /// subsequent messages.
    pub fn from_state(state: CoordinatorState, sizes: &Sizes) -> Self {
        let epoch_end_ticket = state.next_ticket + 2 * get_pairs_per_epoch(sizes);
        let (waiting_clerks, waiting_burglars, reopened_houses) = Default::default();
        Self {
            state,
            epoch_end_ticket,
            waiting_clerks,
            waiting_burglars,
            reopened_houses,
            unused_houses: 0..0,
            retained_house_count: 0,
        }
    }

    /// Handles a `message` addressed to the coordinator, and returns the replies to all requests that can now be
    /// granted.
    pub fn handle_message(&mut self, message: Message, sizes: &Sizes) -> OutgoingMessages {
        let mut outgoing = OutgoingMessages::new();
        match message {
            Message::Join { thief, stop } => self.handle_join(thief, stop, &mut outgoing),
            Message::PapersDone { burglar } => {
                self.state.free_slot_count += 1;
                self.waiting_burglars.push_back(burglar);
            }
            Message::FreeHouse { house } => self.reopened_houses.push_back(house),
            Message::Knock { clerk } => self.waiting_clerks.push_back(clerk),
            Message::HouseAsk { burglar } => self.waiting_burglars.push_back(burglar),
            Message::UnusedHouses { first_house } => self.unused_houses = first_house.0..sizes.houses,
            Message::Kept { house_count } => self.retained_house_count += house_count,
            _ => unreachable!("{message} is not a message type that the coordinator handles"),
        }
        while self.state.free_slot_count > 0
            && let Some(clerk) = self.waiting_clerks.pop_front()
        {
            self.state.free_slot_count -= 1;
            outgoing.push((clerk, Message::Admit));
        }
        while let Some(&burglar) = self.waiting_burglars.front()
            && let Some(house) = self.reopened_houses.pop_front().or_else(|| self.unused_houses.next().map(House))
        {
            self.waiting_burglars.pop_front();
            outgoing.push((burglar, Message::Rob { house }));
        }
        outgoing
    }

    fn handle_join(&mut self, thief: Rank, stop: bool, outgoing: &mut OutgoingMessages) {
        let state = &mut self.state;
        if stop {
            state.cutoff_ticket = state.cutoff_ticket.min(compute_cutoff_ticket(state.next_ticket));
        }
        state.next_ticket += 1;
        if state.next_ticket > state.cutoff_ticket {
            return;
        }
        let Some(burglar) = state.unpaired_thief.take() else {
            state.unpaired_thief = Some(thief);
            return;
        };
        let has_slot = state.free_slot_count > 0;
        if has_slot {
            state.free_slot_count -= 1;
        } else {
            self.waiting_clerks.push_back(thief);
        }
        outgoing.push((burglar, Message::Paired { clerk: thief, has_slot }));
    }

    /// Whether the epoch has reached its minimum length, and pairs remain to be formed.
    pub fn can_transfer_role(&self) -> bool {
        self.epoch_end_ticket <= self.state.next_ticket && self.has_pairs_to_form()
    }

    pub fn has_pairs_to_form(&self) -> bool {
        self.state.next_ticket < self.state.cutoff_ticket
    }

    /// Returns the messages that transfer the complete state to the next coordinator, in send order.
    pub fn into_transfer_messages(self) -> impl Iterator<Item = Message> {
        let reopened_houses = self.reopened_houses.into_iter().map(|house| Message::FreeHouse { house });
        let unused_houses =
            self.unused_houses.take(1).map(|first_house| Message::UnusedHouses { first_house: House(first_house) });
        let waiting_clerks = self.waiting_clerks.into_iter().map(|clerk| Message::Knock { clerk });
        let waiting_burglars = self.waiting_burglars.into_iter().map(|burglar| Message::HouseAsk { burglar });
        [Message::Duty(self.state)]
            .into_iter()
            .chain(reopened_houses)
            .chain(unused_houses)
            .chain(waiting_clerks)
            .chain(waiting_burglars)
    }

    /// Whether all robberies are complete. Each thief takes exactly one ticket >= `cutoff_ticket`, after its last
    /// robbery.
    pub fn are_all_thieves_finished(&self, sizes: &Sizes) -> bool {
        self.state.next_ticket.saturating_sub(self.state.cutoff_ticket) == u64::from(sizes.thieves)
    }

    pub fn count_free_houses(&self) -> u32 {
        (self.reopened_houses.len() + self.unused_houses.len()) as u32
    }

    /// Whether every house is either free or reported as retained, which implies that no `FreeHouse` is in flight.
    pub fn are_all_houses_collected(&self, sizes: &Sizes) -> bool {
        self.count_free_houses() + self.retained_house_count == sizes.houses
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guild::Assign;

    /// One office slot and one house.
    const SIZES: Sizes = Sizes { thieves: 4, desks: 2, houses: 1 };

    /// Returns a coordinator that has formed the pairs (0, 1), which holds the slot, and (2, 3), which waits for it.
    fn create_coordinator_with_two_pairs() -> Coordinator {
        let charter = Charter {
            sizes: SIZES,
            robberies: None,
            assign: Assign::Free,
            ..crate::guild::Scenario::default().charter
        };
        let mut coordinator = Coordinator::from_charter(&charter);
        for thief in SIZES.ranks() {
            coordinator.handle_message(Message::Join { thief, stop: false }, &SIZES);
        }
        coordinator
    }

    #[test]
    fn completed_paperwork_grants_slot_to_next_clerk_and_house_to_burglar() {
        let mut coordinator = create_coordinator_with_two_pairs();
        let replies = coordinator.handle_message(Message::PapersDone { burglar: Rank(0) }, &SIZES);
        assert_eq!(replies[..], [(Rank(3), Message::Admit), (Rank(0), Message::Rob { house: House(0) })]);
    }

    #[test]
    fn state_transfer_includes_unused_houses_and_waiting_clerks() {
        let coordinator = create_coordinator_with_two_pairs();
        let expected_messages = [
            Message::Duty(coordinator.state),
            Message::UnusedHouses { first_house: House(0) },
            Message::Knock { clerk: Rank(3) },
        ];
        assert_eq!(coordinator.into_transfer_messages().collect::<Vec<_>>(), expected_messages);
    }
}
