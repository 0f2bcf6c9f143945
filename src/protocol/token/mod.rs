//! A token-based protocol with O(log Z) messages per robbery, specified in report.md.
//!
//! - Pairing: a thief takes a ticket from a counter, as in a ticket lock, and tickets 2k and 2k+1 form pair k. A
//!   Naimi–Tréhel lock, the pairing lock (`bench` in message names and logs), protects the counter.
//! - Office: the clerk acquires a slot from a counting semaphore whose coordinator changes with each epoch.
//! - Houses: the burglar acquires the house's Naimi–Tréhel lock, and holds it until the quarantine ends.

mod description;
mod message;
mod semaphore;
mod state;
mod step;

use std::collections::BTreeMap;

pub use super::lock::path_reversal::{PathReversal, RequestAction};
pub use message::{Message, PairingToken};

use self::{
    semaphore::{OfficeSemaphore, SlotTransfer},
    state::State::{self, *},
};
use super::{Description, Effects, Impossible, Knowledge, Situation, Thief};
use crate::guild::{Charter, Fact, House, Rank, Sizes};

/// The state machine of a thief in the `token` protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    own_rank: Rank,
    state: State,
    pairing_lock: PathReversal,
    /// The token of `pairing_lock`, while this thief holds it.
    pairing_token: Option<PairingToken>,
    semaphore: OfficeSemaphore,
    /// The house locks, created lazily on first access.
    house_locks: BTreeMap<House, PathReversal>,
    /// The message that enables the next transition, once it has been received.
    pending_message: Option<PendingMessage>,
    /// Whether a task is in progress.
    is_busy: bool,
    /// Whether this thief has received a stop request from the driver.
    is_stopping: bool,
    shutdown_phase: ShutdownPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PendingMessage {
    Paired { burglar: Rank },
    Admitted,
    PapersDone { house: House },
    HouseToken,
    RobberyDone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ShutdownPhase {
    Running,
    /// All thieves have retired, and this thief, the last epoch's coordinator, waits for all slots to be released.
    CollectingSlots,
    Finished,
}

impl Thief for Token {
    type Message = Message;

    const PROTOCOL: Description = description::TOKEN;
    const SITUATIONS: &'static [Situation<Self>] = &[description::COORDINATOR_CHANGE];

    fn new(own_rank: Rank, charter: &Charter) -> Self {
        let initial_owner = Rank(0);
        Self {
            own_rank,
            state: Partnership_insert,
            pairing_lock: PathReversal::new(own_rank, initial_owner),
            pairing_token: (own_rank == initial_owner).then_some(PairingToken {
                ticket: 0,
                previous_holder: initial_owner,
                cutoff_ticket: charter.get_cutoff_ticket(),
            }),
            semaphore: OfficeSemaphore::new(own_rank, &charter.sizes),
            house_locks: BTreeMap::new(),
            pending_message: None,
            is_busy: false,
            is_stopping: false,
            shutdown_phase: ShutdownPhase::Running,
        }
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        self.state = self.begin_rest(effects);
    }

    fn communicate(
        &mut self,
        from: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        match (message, self.state) {
            (Message::BenchAsk { requester }, _) => match self.pairing_lock.handle_request(requester) {
                RequestAction::Forward(parent) => effects.send(parent, message),
                RequestAction::SendToken => {
                    let token = self.pairing_token.take().ok_or(Impossible)?;
                    effects.send(requester, Message::BenchToken(token));
                }
                RequestAction::Queued => effects.defer(requester, &"the bench"),
            },
            (Message::HouseAsk { house, requester }, _) => {
                match self.get_house_lock(house, &effects.charter().sizes).handle_request(requester) {
                    RequestAction::Forward(parent) => effects.send(parent, message),
                    RequestAction::SendToken => effects.send(requester, Message::HouseToken { house }),
                    RequestAction::Queued => effects.defer(requester, &house),
                }
            }
            (Message::Knock { epoch }, _) if epoch == self.semaphore.epoch() => self.request_slot(from, epoch, effects),
            (Message::Places { epoch, slot_count }, _) if epoch <= self.semaphore.epoch() => {
                self.transfer_slots(epoch, slot_count, effects)
            }

            (Message::BenchToken(token), Partnership_wait_for_token) => self.pairing_token = Some(token),
            (Message::Paired, Partnership_wait_for_partner { .. }) => {
                self.pending_message = Some(PendingMessage::Paired { burglar: from })
            }
            (Message::Admit, Docs_wait_for_place { .. }) => self.pending_message = Some(PendingMessage::Admitted),
            (Message::PapersDone { house }, Docs_wait_for_partner { clerk }) if from == clerk => {
                self.pending_message = Some(PendingMessage::PapersDone { house });
            }
            (Message::HouseToken { house }, House_wait_for_token { house: expected_house, .. })
                if house == expected_house =>
            {
                self.pending_message = Some(PendingMessage::HouseToken);
            }
            (Message::RobberyDone, House_wait_for_partner { burglar }) if from == burglar => {
                self.pending_message = Some(PendingMessage::RobberyDone);
            }
            (Message::AllRetired, Retired) => self.shutdown_phase = ShutdownPhase::CollectingSlots,
            (Message::Farewell, Retired) => self.shutdown_phase = ShutdownPhase::Finished,
            _ => return Err(Impossible),
        }
        Ok(())
    }

    fn step(&mut self, effects: &mut impl Effects<Message>) -> bool {
        let Some(next_state) = self.run_transition(effects) else { return false };
        self.state = next_state;
        true
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::HouseReopen { house });
        if let Some(successor) = self.get_house_lock(house, &effects.charter().sizes).release() {
            effects.send(successor, Message::HouseToken { house });
        }
    }

    fn finish_task(&mut self, _: &mut impl Effects<Message>) {
        self.is_busy = false;
    }

    fn request_stop(&mut self) {
        self.is_stopping = true;
    }

    fn is_finished(&self, _: &Charter) -> bool {
        self.shutdown_phase == ShutdownPhase::Finished
    }

    fn state(&self) -> &'static str {
        (&self.state).into()
    }

    fn awaited(&self, charter: &Charter) -> String {
        self.describe_wait(&charter.sizes)
    }

    fn tell(&self, charter: &Charter, knowledge: &mut Knowledge) {
        self.collect_knowledge(&charter.sizes, knowledge);
    }
}

/// Returns the rank at which the token of `house` starts.
fn get_initial_owner(house: House, sizes: &Sizes) -> Rank {
    Rank((house.0 + 1) % sizes.thieves)
}

/// Operations on the house locks and the office semaphore. If this thief is the epoch's coordinator, a semaphore
/// operation is local and sends no message.
impl Token {
    fn get_house_lock(&mut self, house: House, sizes: &Sizes) -> &mut PathReversal {
        self.house_locks.entry(house).or_insert(PathReversal::new(self.own_rank, get_initial_owner(house, sizes)))
    }

    /// The semaphore's P operation: queues `clerk` for an office slot at the coordinator of `epoch`.
    fn request_slot(&mut self, clerk: Rank, epoch: u64, effects: &mut impl Effects<Message>) {
        let coordinator = semaphore::get_coordinator(epoch, &effects.charter().sizes);
        if coordinator != self.own_rank {
            return effects.send(coordinator, Message::Knock { epoch });
        }
        if self.semaphore.free_slot_count() == 0 {
            effects.defer(clerk, &"a place in the office");
        }
        self.semaphore.enqueue_clerk(clerk);
        self.grant_slots(effects);
    }

    /// The semaphore's V operation: releases `slot_count` slots to the coordinator of `epoch`, which forwards them to
    /// the next epoch if `epoch` has ended.
    fn transfer_slots(&mut self, epoch: u64, slot_count: u32, effects: &mut impl Effects<Message>) {
        let coordinator = semaphore::get_coordinator(epoch, &effects.charter().sizes);
        if coordinator != self.own_rank {
            effects.send(coordinator, Message::Places { epoch, slot_count });
        } else if epoch < self.semaphore.epoch() {
            self.transfer_slots(epoch + 1, slot_count, effects);
        } else {
            self.semaphore.add_slots(slot_count);
            self.grant_slots(effects);
        }
    }

    /// Admits waiting clerks while slots are free. If that completes the epoch, transfers the free slots to the next.
    fn grant_slots(&mut self, effects: &mut impl Effects<Message>) {
        while let Some(clerk) = self.semaphore.admit_clerk() {
            if clerk == self.own_rank {
                self.pending_message = Some(PendingMessage::Admitted);
            } else {
                effects.send(clerk, Message::Admit);
            }
        }
        if let Some(SlotTransfer { target_epoch, slot_count }) = self.semaphore.try_end_epoch(&effects.charter().sizes)
            && slot_count > 0
        {
            self.transfer_slots(target_epoch, slot_count, effects);
        }
    }
}
