//! The transition function of `token`: the guard, the actions and the successor of each state.

use super::{
    Message, PairingToken, PendingMessage, ShutdownPhase, Token, semaphore,
    state::State::{self, *},
};
use crate::guild::{Fact, Task};
use crate::protocol::{Effects, compute_cutoff_ticket};

impl Token {
    /// Executes the transition of the current state. Returns the next state, or `None` if no transition is enabled.
    pub(super) fn run_transition(&mut self, effects: &mut impl Effects<Message>) -> Option<State> {
        let sizes = effects.charter().sizes;
        let next_state = match (self.state, self.pending_message.take()) {
            (Partnership_insert, _) if !self.is_busy => {
                effects.fact(Fact::Joined);
                if let Some(parent) = self.pairing_lock.claim() {
                    effects.send(parent, Message::BenchAsk { requester: self.own_rank });
                }
                Partnership_wait_for_token
            }
            (Partnership_wait_for_token, _) => {
                let token = self.acquire_ticket(effects)?;
                self.assign_role(token, effects)
            }

            // The clerk's transitions.
            (Partnership_wait_for_partner { ticket }, Some(PendingMessage::Paired { burglar })) => {
                effects.fact(Fact::Paired { partner: burglar });
                self.request_slot(self.own_rank, semaphore::get_epoch(ticket, &sizes), effects);
                Docs_wait_for_place { ticket, burglar }
            }
            (Docs_wait_for_place { ticket, burglar }, Some(PendingMessage::Admitted)) => {
                effects.fact(Fact::OfficeEnter);
                self.begin_task(Task::Paperwork, effects);
                Docs_critical_section { ticket, burglar }
            }
            (Docs_critical_section { ticket, burglar }, _) if !self.is_busy => {
                effects.fact(Fact::OfficeLeave);
                let house = effects.assign_house(ticket / 2);
                effects.send(burglar, Message::PapersDone { house });
                self.transfer_slots(semaphore::get_epoch(ticket, &sizes), 1, effects);
                House_wait_for_partner { burglar }
            }
            (House_wait_for_partner { .. }, Some(PendingMessage::RobberyDone)) => self.begin_rest(effects),

            // The burglar's transitions.
            (Docs_wait_for_partner { clerk }, Some(PendingMessage::PapersDone { house })) => {
                effects.fact(Fact::Assigned { house });
                House_request_entry { clerk, house }
            }
            (House_request_entry { clerk, house }, _) if !self.get_house_lock(house, &sizes).is_claimed() => {
                match self.get_house_lock(house, &sizes).claim() {
                    Some(parent) => effects.send(parent, Message::HouseAsk { house, requester: self.own_rank }),
                    None => self.pending_message = Some(PendingMessage::HouseToken),
                }
                House_wait_for_token { clerk, house }
            }
            (House_wait_for_token { clerk, house }, Some(PendingMessage::HouseToken)) => {
                effects.fact(Fact::HouseEnter { house });
                self.begin_task(Task::Robbery, effects);
                House_critical_section { clerk, house }
            }
            (House_critical_section { clerk, house }, _) if !self.is_busy => {
                effects.fact(Fact::HouseLeave { house });
                effects.quarantine(house);
                effects.send(clerk, Message::RobberyDone);
                self.begin_rest(effects)
            }

            (Retired, _)
                if self.shutdown_phase == ShutdownPhase::CollectingSlots
                    && self.semaphore.free_slot_count() == semaphore::get_slot_count(&sizes) =>
            {
                effects.broadcast(Message::Farewell);
                self.shutdown_phase = ShutdownPhase::Finished;
                return None;
            }
            _ => return None,
        };
        Some(next_state)
    }

    fn begin_task(&mut self, task: Task, effects: &mut impl Effects<Message>) {
        self.is_busy = true;
        effects.begin(task);
    }

    /// Starts the rest task, whose duration may be zero. The thief stays in `Partnership_insert` until it completes.
    pub(super) fn begin_rest(&mut self, effects: &mut impl Effects<Message>) -> State {
        self.begin_task(Task::Rest, effects);
        Partnership_insert
    }

    /// The critical section of the pairing lock: fetch-and-increment on the ticket counter, then release. Returns the
    /// token as it was before the increment, or `None` if this thief does not hold the token.
    fn acquire_ticket(&mut self, effects: &mut impl Effects<Message>) -> Option<PairingToken> {
        let mut token = self.pairing_token.take()?;
        if self.is_stopping {
            token.cutoff_ticket = token.cutoff_ticket.min(compute_cutoff_ticket(token.ticket));
        }
        let next_token = PairingToken {
            ticket: token.ticket + 1,
            previous_holder: self.own_rank,
            cutoff_ticket: token.cutoff_ticket,
        };
        match self.pairing_lock.release() {
            Some(successor) => effects.send(successor, Message::BenchToken(next_token)),
            None => self.pairing_token = Some(next_token),
        }
        Some(token)
    }

    /// Selects clerk or burglar by the parity of `ticket`, or retires if `ticket >= cutoff_ticket`.
    fn assign_role(
        &mut self,
        PairingToken { ticket, previous_holder, cutoff_ticket }: PairingToken,
        effects: &mut impl Effects<Message>,
    ) -> State {
        if ticket + 1 >= cutoff_ticket {
            effects.end_rests();
        }
        if ticket >= cutoff_ticket {
            return self.retire(ticket, cutoff_ticket, effects);
        }
        if ticket % 2 == 0 {
            return Partnership_wait_for_partner { ticket };
        }
        effects.fact(Fact::Paired { partner: previous_holder });
        effects.send(previous_holder, Message::Paired);
        Docs_wait_for_partner { clerk: previous_holder }
    }

    fn retire(&mut self, ticket: u64, cutoff_ticket: u64, effects: &mut impl Effects<Message>) -> State {
        let sizes = effects.charter().sizes;
        effects.fact(Fact::Retired);
        // Each of the Z thieves takes exactly one ticket >= `cutoff_ticket`, so this identifies the last to retire.
        if ticket + 1 == cutoff_ticket + u64::from(sizes.thieves) {
            let last_coordinator = semaphore::get_coordinator(semaphore::get_epoch(cutoff_ticket, &sizes), &sizes);
            if last_coordinator == self.own_rank {
                self.shutdown_phase = ShutdownPhase::CollectingSlots;
            } else {
                effects.send(last_coordinator, Message::AllRetired);
            }
        }
        Retired
    }
}
