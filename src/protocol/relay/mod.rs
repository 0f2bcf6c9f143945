//! A rotating-coordinator protocol with about nine messages per robbery, specified in report.md.
//!
//! One thief at a time is the coordinator (`keeper` in state names and logs). At the end of its epoch, the coordinator
//! transfers its state to the next rank in the ring, and then forwards all messages for the coordinator to that rank.

mod coordinator;
mod description;
mod message;
mod state;

pub use coordinator::CoordinatorState;
pub use message::Message;

use self::{
    coordinator::Coordinator,
    state::State::{self, *},
};
use super::{Description, Effects, Impossible, Knowledge, Situation, Thief};
use crate::guild::{Charter, Fact, House, Rank, Task};

const INITIAL_COORDINATOR: Rank = Rank(0);

/// The state machine of a thief in the `relay` protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Relay {
    own_rank: Rank,
    state: State,
    /// The coordinator's state, while this thief has the coordinator role.
    coordinator: Option<Box<Coordinator>>,
    /// The last known rank of the coordinator, which may be stale.
    last_coordinator: Rank,
    /// Whether `Admit` was received before the burglar's `Agreed`.
    is_admitted_early: bool,
    quarantined_house_count: u32,
    /// Whether this thief has received a stop request from the driver.
    is_stopping: bool,
    is_finished: bool,
}

impl Thief for Relay {
    type Message = Message;

    const PROTOCOL: Description = description::RELAY;
    const SITUATIONS: &'static [Situation<Self>] = description::SITUATIONS;

    fn new(own_rank: Rank, charter: &Charter) -> Self {
        Self {
            own_rank,
            state: Partnership_insert,
            coordinator: (own_rank == INITIAL_COORDINATOR).then(|| Coordinator::from_charter(charter).into()),
            last_coordinator: INITIAL_COORDINATOR,
            is_admitted_early: false,
            quarantined_house_count: 0,
            is_stopping: false,
            is_finished: false,
        }
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        self.begin_rest(effects);
    }

    fn communicate(
        &mut self,
        from: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        use Message::*;
        match (message, self.state) {
            (Join { .. } | PapersDone { .. } | FreeHouse { .. } | Kept { .. }, _) => {
                self.handle_or_forward_message(message, effects)
            }
            (Knock { .. } | HouseAsk { .. } | UnusedHouses { .. }, _) => {
                self.handle_or_forward_message(message, effects)
            }
            (Duty(coordinator_state), _) if self.coordinator.is_none() => {
                self.coordinator = Some(Coordinator::from_state(coordinator_state, &effects.charter().sizes).into());
                self.last_coordinator = self.own_rank;
            }

            (Paired { clerk, has_slot }, Partnership_wait_for_keeper) => {
                self.last_coordinator = from;
                effects.fact(Fact::Paired { partner: clerk });
                effects.send(clerk, Agreed { coordinator: from, has_slot });
                self.state = House_wait_for_keeper { clerk };
            }
            (Agreed { coordinator, has_slot }, Partnership_wait_for_keeper) => {
                effects.fact(Fact::Paired { partner: from });
                if !self.is_admitted_early {
                    self.last_coordinator = coordinator;
                }
                if has_slot || std::mem::take(&mut self.is_admitted_early) {
                    self.enter_office(from, effects);
                } else {
                    self.state = Docs_wait_for_place { burglar: from };
                }
            }
            (Admit, Partnership_wait_for_keeper) => (self.last_coordinator, self.is_admitted_early) = (from, true),
            (Admit, Docs_wait_for_place { burglar }) => {
                self.last_coordinator = from;
                self.enter_office(burglar, effects);
            }
            (Rob { house }, House_wait_for_keeper { clerk }) => {
                self.last_coordinator = from;
                effects.fact(Fact::HouseEnter { house });
                effects.begin(Task::Robbery);
                self.state = House_critical_section { clerk, house };
            }
            (RobberyDone { coordinator }, House_wait_for_partner { burglar }) if from == burglar => {
                self.last_coordinator = coordinator;
                self.begin_rest(effects);
            }

            (Retire, Partnership_wait_for_keeper) => self.retire(from, effects),
            (Farewell, Retired) => self.is_finished = true,
            _ => return Err(Impossible),
        }
        Ok(())
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        match self.state {
            Partnership_insert => {
                effects.fact(Fact::Joined);
                self.state = Partnership_wait_for_keeper;
                self.send_to_coordinator(Message::Join { thief: self.own_rank, stop: self.is_stopping }, effects);
            }
            Docs_critical_section { burglar } => {
                effects.fact(Fact::OfficeLeave);
                self.state = House_wait_for_partner { burglar };
                self.send_to_coordinator(Message::PapersDone { burglar }, effects);
            }
            House_critical_section { clerk, house } => {
                effects.fact(Fact::HouseLeave { house });
                effects.quarantine(house);
                self.quarantined_house_count += 1;
                effects.send(clerk, Message::RobberyDone { coordinator: self.last_coordinator });
                self.begin_rest(effects);
            }
            _ => unreachable!("finish_task was called in state {:?}, which has no task", self.state),
        }
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::HouseReopen { house });
        self.quarantined_house_count -= 1;
        if self.state != Retired {
            self.send_to_coordinator(Message::FreeHouse { house }, effects);
        }
    }

    fn request_stop(&mut self) {
        self.is_stopping = true;
    }

    fn is_finished(&self, _: &Charter) -> bool {
        self.is_finished
    }

    fn state(&self) -> &'static str {
        (&self.state).into()
    }

    fn awaited(&self, _: &Charter) -> String {
        self.describe_wait()
    }

    fn tell(&self, _: &Charter, knowledge: &mut Knowledge) {
        self.collect_knowledge(knowledge);
    }
}

/// The client side, which every thief runs.
impl Relay {
    /// Starts the rest task, whose duration may be zero. The thief stays in `Partnership_insert` until it completes.
    fn begin_rest(&mut self, effects: &mut impl Effects<Message>) {
        effects.begin(Task::Rest);
        self.state = Partnership_insert;
    }

    fn enter_office(&mut self, burglar: Rank, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::OfficeEnter);
        effects.begin(Task::Paperwork);
        self.state = Docs_critical_section { burglar };
    }

    fn retire(&mut self, coordinator: Rank, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::Retired);
        (self.state, self.last_coordinator) = (Retired, coordinator);
        if self.quarantined_house_count > 0 {
            self.send_to_coordinator(Message::Kept { house_count: self.quarantined_house_count }, effects);
        }
    }

    fn send_to_coordinator(&mut self, message: Message, effects: &mut impl Effects<Message>) {
        if self.coordinator.is_some() || self.last_coordinator == self.own_rank {
            self.handle_or_forward_message(message, effects);
        } else {
            effects.send(self.last_coordinator, message);
        }
    }
}

/// The coordinator side: request handling, forwarding and termination detection.
impl Relay {
    /// Handles `message` if this thief is the coordinator, and otherwise forwards it to the next rank in the ring.
    fn handle_or_forward_message(&mut self, message: Message, effects: &mut impl Effects<Message>) {
        let sizes = effects.charter().sizes;
        let successor = Rank((self.own_rank.0 + 1) % sizes.thieves);
        // The role moves to a thief only with that thief's JOIN, which prevents a livelock in which a forwarded message
        // follows the role around the ring indefinitely.
        let is_successor_join = matches!(message, Message::Join { thief, .. } if thief == successor);
        if let Some(coordinator) =
            self.coordinator.take_if(|coordinator| is_successor_join && coordinator.can_transfer_role())
        {
            coordinator.into_transfer_messages().for_each(|transfer_message| effects.send(successor, transfer_message));
        }
        let Some(coordinator) = &mut self.coordinator else { return effects.send(successor, message) };

        let outgoing = coordinator.handle_message(message, &sizes);
        match message {
            Message::Join { thief, .. } if coordinator.waiting_clerks.back() == Some(&thief) => {
                effects.defer(thief, &"a place in the office");
            }
            Message::PapersDone { burglar } if coordinator.waiting_burglars.back() == Some(&burglar) => {
                effects.defer(burglar, &"a house");
            }
            _ => {}
        }
        if !coordinator.has_pairs_to_form() {
            effects.end_rests();
        }
        for (thief, reply) in outgoing {
            if thief == self.own_rank {
                self.communicate(thief, reply, effects)
                    .expect("the coordinator's reply to itself must be valid in its state");
            } else {
                effects.send(thief, reply);
            }
        }
        self.advance_shutdown(effects);
    }

    /// Runs two-phase termination: broadcasts `Retire` after the last robbery, and `Farewell` at quiescence.
    fn advance_shutdown(&mut self, effects: &mut impl Effects<Message>) {
        let sizes = effects.charter().sizes;
        if self.state != Retired
            && self.coordinator.as_ref().is_some_and(|coordinator| coordinator.are_all_thieves_finished(&sizes))
        {
            effects.broadcast(Message::Retire);
            self.retire(self.own_rank, effects);
        }
        let is_quiescent =
            self.coordinator.as_ref().is_some_and(|coordinator| coordinator.are_all_houses_collected(&sizes));
        if self.state == Retired && is_quiescent && !self.is_finished {
            effects.broadcast(Message::Farewell);
            self.is_finished = true;
        }
    }
}
