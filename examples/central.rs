//! A centralized protocol: thief 0 is the coordinator, which pairs the thieves and allocates office slots and houses.
//!
//! This file provides the complete command-line interface: `mpirun -np 6 central`, `central sim`, `central check` and
//! `central view`. Copy it as a template for a new protocol; docs/code.md explains each part.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::guild::{self, Charter, Fact, House, Rank, Task};
use gildia::protocol::{Description, Effects, Impossible, Item, Knowledge, Meaning, Thief};
use strum::{IntoDiscriminant, VariantNames};

const COORDINATOR: Rank = Rank(0);

fn main() -> std::process::ExitCode {
    gildia::cli::main_with::<Central>()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::Display, strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Message {
    // Requests to the coordinator.
    Join { stop: bool },
    AskDesk,
    PapersDone,
    Reopened { house: House },
    // Replies from the coordinator.
    Pair { leader: Rank },
    Desk,
    Rob { house: House },
    Retire,
    // Messages between partners.
    Agree,
    RobberyDone,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = Self::VARIANTS;

    fn kind(&self) -> usize {
        self.discriminant() as usize
    }
}

/// A thief's control state. A pair's leader does the paperwork and the robbery, while its partner waits in `Lookout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
enum State {
    Resting,
    Joined,
    Lookout,
    AwaitingDesk { partner: Rank },
    InOffice { partner: Rank },
    AwaitingHouse { partner: Rank },
    Robbing { partner: Rank, house: House },
    Retired,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Central {
    state: State,
    is_stop_requested: bool,
    /// Used only on rank `COORDINATOR`.
    coordinator: Coordinator,
}

impl Thief for Central {
    type Message = Message;

    const PROTOCOL: Description = Description { asks_everybody: false, ..Description::named("central") };

    fn new(_own_rank: Rank, _: &Charter) -> Self {
        Self { state: State::Resting, is_stop_requested: false, coordinator: Coordinator::default() }
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        effects.begin(Task::Rest);
    }

    fn communicate(
        &mut self,
        from: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        self.state = match (self.state, message) {
            (State::Joined, Message::Pair { leader }) => {
                effects.fact(Fact::Paired { partner: leader });
                effects.send(leader, Message::Agree);
                State::Lookout
            }
            (State::Joined, Message::Agree) => {
                effects.fact(Fact::Paired { partner: from });
                effects.send(COORDINATOR, Message::AskDesk);
                State::AwaitingDesk { partner: from }
            }
            (State::AwaitingDesk { partner }, Message::Desk) => {
                effects.fact(Fact::OfficeEnter);
                effects.begin(Task::Paperwork);
                State::InOffice { partner }
            }
            (State::AwaitingHouse { partner }, Message::Rob { house }) => {
                effects.fact(Fact::HouseEnter { house });
                effects.begin(Task::Robbery);
                State::Robbing { partner, house }
            }
            (State::Lookout, Message::RobberyDone) => {
                effects.begin(Task::Rest);
                State::Resting
            }
            (State::Joined, Message::Retire) => {
                effects.fact(Fact::Retired);
                State::Retired
            }
            _ => return self.coordinator.handle_message(from, message, effects),
        };
        Ok(())
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        self.state = match self.state {
            State::Resting => {
                effects.fact(Fact::Joined);
                effects.send(COORDINATOR, Message::Join { stop: self.is_stop_requested });
                State::Joined
            }
            State::InOffice { partner } => {
                effects.fact(Fact::OfficeLeave);
                effects.send(COORDINATOR, Message::PapersDone);
                State::AwaitingHouse { partner }
            }
            State::Robbing { partner, house } => {
                effects.fact(Fact::HouseLeave { house });
                effects.quarantine(house);
                effects.send(partner, Message::RobberyDone);
                effects.begin(Task::Rest);
                State::Resting
            }
            _ => unreachable!("finish_task was called in state {:?}, which has no task", self.state),
        };
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::HouseReopen { house });
        effects.send(COORDINATOR, Message::Reopened { house });
    }

    fn request_stop(&mut self) {
        self.is_stop_requested = true;
    }

    fn is_finished(&self, _: &Charter) -> bool {
        self.state == State::Retired
    }

    fn state(&self) -> &'static str {
        self.state.into()
    }

    fn tell(&self, _: &Charter, knowledge: &mut Knowledge) {
        knowledge.add(Meaning::Queue, "unpaired", self.coordinator.unpaired_thieves.iter().copied().map(Item::Thief));
        knowledge.add(Meaning::Holds, "taken", self.coordinator.unavailable_houses.iter().copied().map(Item::House));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Coordinator {
    unpaired_thieves: Vec<Rank>,
    pair_count: u64,
    is_stopping: bool,
    desk_queue: VecDeque<Rank>,
    office_pair_count: u32,
    paperwork_count: u64,
    house_queue: Vec<(Rank, House)>,
    /// The houses that are allocated to a pair or in quarantine.
    unavailable_houses: Vec<House>,
}

impl Coordinator {
    fn handle_message(
        &mut self,
        from: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        match message {
            Message::Join { stop } => {
                self.unpaired_thieves.push(from);
                self.is_stopping |= stop;
            }
            Message::AskDesk => self.desk_queue.push_back(from),
            Message::PapersDone => {
                self.office_pair_count -= 1;
                self.house_queue.push((from, effects.assign_house(self.paperwork_count)));
                self.paperwork_count += 1;
            }
            Message::Reopened { house } => self.unavailable_houses.retain(|&other| other != house),
            _ => return Err(Impossible),
        }
        self.grant_requests(effects);
        Ok(())
    }

    fn grant_requests(&mut self, effects: &mut impl Effects<Message>) {
        let Charter { sizes, robberies: robbery_limit, .. } = *effects.charter();
        let is_shutting_down = self.is_stopping || robbery_limit == Some(self.pair_count);
        if !is_shutting_down && let [leader, partner] = self.unpaired_thieves[..] {
            effects.send(partner, Message::Pair { leader });
            self.unpaired_thieves.clear();
            self.pair_count += 1;
        }
        while self.office_pair_count < sizes.places()
            && let Some(leader) = self.desk_queue.pop_front()
        {
            effects.send(leader, Message::Desk);
            self.office_pair_count += 1;
        }
        while let Some(index) = self.house_queue.iter().position(|(_, house)| !self.unavailable_houses.contains(house))
        {
            let (leader, house) = self.house_queue.remove(index);
            effects.send(leader, Message::Rob { house });
            self.unavailable_houses.push(house);
        }
        // Termination detection: if all thieves have rejoined and all houses have reopened, no message is in flight.
        if is_shutting_down
            && self.unpaired_thieves.len() == sizes.thieves as usize
            && self.unavailable_houses.is_empty()
        {
            sizes.ranks().for_each(|rank| effects.send(rank, Message::Retire));
        }
    }
}
