//! The transition function of `classic`: the guard, the actions and the successor of each state.

use super::{
    ClassicWith, Message, PendingMessage,
    queue::{QueueEntry, RequestKey},
    state::State::{self, *},
};
use crate::guild::{Audience, Charter, Fact, Fault, House, Task};
use crate::protocol::{Effects, Resource, Thief, lock::Lock};

const QUEUE_RESOURCE: Resource = Resource(0);
pub(super) const HOUSE_RESOURCE: Resource = Resource(1);

impl<L: Lock> ClassicWith<L> {
    /// Executes the transition of the current state. Returns the next state, or `None` if no transition is enabled.
    #[inline(always)]
    pub(super) fn run_transition(&mut self, effects: &mut impl Effects<Message<L>>) -> Option<State> {
        let charter = effects.charter();
        let thief_count = charter.sizes.thieves as usize;
        let desk_count = 2 * charter.sizes.places() as usize;
        let has_fault = |fault| charter.has_fault(fault); // FAULT
        let next_state = match self.state {
            Partnership_insert if !self.is_busy => Partnership_wait_for_confirm { entry: self.join_queue(effects) },
            Partnership_wait_for_confirm { entry }
                if self.pending_confirms.is_complete() || has_fault(Fault::SkipQueueConfirms) =>
            {
                Partnership_wait_for_top { entry }
            }
            Partnership_wait_for_top { entry } if self.queue.get_position(entry.key) <= thief_count => {
                Partnership_critical_section { entry }
            }
            Partnership_critical_section { entry } => self.assign_role(entry, effects),

            // The clerk's transitions.
            Partnership_wait_for_partner { entry } => {
                let PendingMessage::Paired { burglar } = self.pending_message.take()? else { return None };
                effects.fact(Fact::Paired { partner: burglar.rank });
                Docs_wait_for_top { entry, burglar }
            }
            Docs_wait_for_top { entry, burglar } if self.queue.get_position(entry.key) <= desk_count => {
                effects.fact(Fact::OfficeEnter);
                self.begin_task(Task::Paperwork, effects);
                Docs_critical_section { entry, burglar }
            }
            Docs_critical_section { entry, burglar } if !self.is_busy => {
                effects.fact(Fact::OfficeLeave);
                Partnership_release { entry, burglar }
            }
            Partnership_release { entry, burglar } => {
                self.leave_queue(entry.key, burglar, effects);
                let house = effects.assign_house(entry.ticket / 2);
                effects.send(burglar.rank, Message::PapersDone { house });
                House_start_waiting_for_partner { burglar: burglar.rank }
            }
            House_start_waiting_for_partner { burglar } => House_wait_for_partner { burglar },
            House_wait_for_partner { .. } => {
                let PendingMessage::RobberyDone = self.pending_message.take()? else { return None };
                self.begin_rest(effects)
            }

            // The burglar's transitions.
            Partnership_notify_partner { entry, clerk } => {
                effects.fact(Fact::Paired { partner: clerk });
                effects.send(clerk, Message::Paired { stamp: entry.key.stamp });
                Docs_start_waiting_for_partner { clerk }
            }
            Docs_start_waiting_for_partner { clerk } => Docs_wait_for_partner { clerk },
            Docs_wait_for_partner { clerk } => {
                let PendingMessage::PapersDone { house } = self.pending_message.take()? else { return None };
                effects.fact(Fact::Assigned { house });
                House_request_entry { clerk, house }
            }
            House_request_entry { clerk, house } if !self.house_locks.is_claimed(house) => {
                let stamp = self.reserved_stamp.take().unwrap_or_else(|| effects.create_stamp(HOUSE_RESOURCE));
                self.house_locks.request(house, stamp, effects);
                House_wait_for_confirm { clerk, house }
            }
            House_wait_for_confirm { clerk, house } if !self.house_locks.is_waiting() => {
                effects.fact(Fact::HouseEnter { house });
                self.begin_task(Task::Robbery, effects);
                House_critical_section { clerk, house }
            }
            House_critical_section { clerk, house } if !self.is_busy => {
                self.leave_house(house, effects);
                House_notify_partner { clerk }
            }
            House_notify_partner { clerk } => {
                effects.send(clerk, Message::RobberyDone);
                self.begin_rest(effects)
            }

            // A retired thief still votes and forwards, until no robbery is left. Channels are FIFO, so its FAREWELL then
            // shows that none of its messages is in flight.
            Retired { .. } if !L::IS_ORIGINAL && !self.has_sent_farewell && self.have_all_retired(charter) => {
                self.house_locks.release_all(effects);
                effects.broadcast(Message::Farewell);
                self.has_sent_farewell = true;
                self.state
            }

            _ => return None,
        };
        Some(next_state)
    }

    #[inline(always)]
    pub(super) fn have_all_retired(&self, charter: &Charter) -> bool {
        let Retired { cutoff_ticket } = self.state else { return false };
        // Each of the Z thieves makes exactly one request with a ticket >= `cutoff_ticket`.
        self.queue.total_request_count() >= cutoff_ticket + u64::from(charter.sizes.thieves)
    }

    fn begin_task(&mut self, task: Task, effects: &mut impl Effects<Message<L>>) {
        self.is_busy = true;
        effects.begin(task);
    }

    /// Starts the rest task, whose duration may be zero. The thief stays in `Partnership_insert` until it completes.
    #[inline(always)]
    pub(super) fn begin_rest(&mut self, effects: &mut impl Effects<Message<L>>) -> State {
        self.begin_task(Task::Rest, effects);
        Partnership_insert
    }

    #[inline(always)]
    fn join_queue(&mut self, effects: &mut impl Effects<Message<L>>) -> QueueEntry {
        let ticket = self.queue.total_request_count();
        let stop = self.is_stopping;
        effects.fact(Fact::Joined);
        self.pending_confirms.expect_from_peers(self.own_rank);
        let stamp = effects.request(Audience::All, QUEUE_RESOURCE, |stamp| Message::Request { stamp, stop });
        let key = RequestKey::new(stamp, self.own_rank, effects.charter());
        self.queue.insert(key, stop);
        QueueEntry { key, ticket }
    }

    /// Selects clerk or burglar by the parity of the queue position of `entry`, or retires at the cutoff ticket.
    #[inline(always)]
    fn assign_role(&self, entry: QueueEntry, effects: &mut impl Effects<Message<L>>) -> State {
        let cutoff_ticket = self.queue.get_cutoff_ticket(entry, effects.charter());
        if entry.ticket + 1 >= cutoff_ticket {
            effects.end_rests();
        }
        if entry.ticket >= cutoff_ticket {
            effects.fact(Fact::Retired);
            return Retired { cutoff_ticket };
        }
        let position = self.queue.get_position(entry.key);
        if position % 2 == 1 {
            Partnership_wait_for_partner { entry }
        } else {
            Partnership_notify_partner { entry, clerk: self.queue.get_rank_at(position - 1) }
        }
    }

    fn leave_queue(&mut self, clerk_key: RequestKey, burglar_key: RequestKey, effects: &mut impl Effects<Message<L>>) {
        let release =
            Message::Release { stamp: clerk_key.stamp, partner: burglar_key.rank, partner_stamp: burglar_key.stamp };
        effects.broadcast(release.clone());
        let removal_result = self.communicate(self.own_rank, release, effects);
        assert!(
            removal_result.is_ok() || effects.charter().drops_impossible_messages(),
            "RELEASE of {clerk_key:?} and {burglar_key:?} failed with no fault injected: an entry is not in the queue"
        );
    }

    fn leave_house(&mut self, house: House, effects: &mut impl Effects<Message<L>>) {
        effects.fact(Fact::HouseLeave { house });
        if effects.charter().has_fault(Fault::EarlyReopen) {
            return self.end_quarantine(house, effects); // FAULT
        }
        effects.quarantine(house);
    }
}
