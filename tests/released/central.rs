//! A guild with somebody in charge: thief 0 pairs the thieves, and hands out the desks and the houses.
//!
//! This one file gets the whole command line: `mpirun -np 6 central`, `central sim`, `central check` and
//! `central view`. Copy it to start a protocol of your own; docs/code.md goes through it.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::guild::{self, Charter, Fact, House, Rank, Task};
use gildia::protocol::{Description, Effects, Impossible, Item, Knowledge, Meaning, Thief};
use strum::{IntoDiscriminant, VariantNames};

const BOSS: Rank = Rank(0);

fn main() -> std::process::ExitCode {
    gildia::cli::main_with::<Central>()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::Display, strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Message {
    // To the boss.
    Join { stop: bool },
    Agree { leader: Rank },
    PapersDone,
    Reopened { house: House },
    // From the boss.
    Pair { leader: Rank },
    Desk { partner: Rank },
    Rob { house: House },
    Retire,
    // Between partners.
    RobberyDone,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = Self::VARIANTS;

    fn kind(&self) -> usize {
        self.discriminant() as usize
    }
}

/// Of a pair, the leader does both the paperwork and the robbery. The other stands lookout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
enum State {
    Resting,
    Joined,
    Lookout,
    InOffice { partner: Rank },
    AwaitingHouse { partner: Rank },
    Robbing { partner: Rank, house: House },
    Retired,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Central {
    state: State,
    wants_to_stop: bool,
    /// Used by thief 0 alone.
    boss: Boss,
}

impl Thief for Central {
    type Message = Message;

    const PROTOCOL: Description = Description { asks_everybody: false, ..Description::named("central") };

    fn new(_me: Rank, _: &Charter) -> Self {
        Self { state: State::Resting, wants_to_stop: false, boss: Boss::default() }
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
                effects.send(BOSS, Message::Agree { leader });
                State::Lookout
            }
            (State::Joined, Message::Desk { partner }) => {
                effects.fact(Fact::Paired { partner });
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
            _ => return self.boss.handle(from, message, effects),
        };
        Ok(())
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        self.state = match self.state {
            State::Resting => {
                effects.fact(Fact::Joined);
                effects.send(BOSS, Message::Join { stop: self.wants_to_stop });
                State::Joined
            }
            State::InOffice { partner } => {
                effects.fact(Fact::OfficeLeave);
                effects.send(BOSS, Message::PapersDone);
                State::AwaitingHouse { partner }
            }
            State::Robbing { partner, house } => {
                effects.fact(Fact::HouseLeave { house });
                effects.quarantine(house);
                effects.send(partner, Message::RobberyDone);
                effects.begin(Task::Rest);
                State::Resting
            }
            _ => unreachable!("no other state has a task"),
        };
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        effects.fact(Fact::HouseReopen { house });
        effects.send(BOSS, Message::Reopened { house });
    }

    fn request_stop(&mut self) {
        self.wants_to_stop = true;
    }

    fn is_finished(&self, _: &Charter) -> bool {
        self.state == State::Retired
    }

    fn state(&self) -> &'static str {
        self.state.into()
    }

    fn tell(&self, _: &Charter, knowledge: &mut Knowledge) {
        knowledge.add(Meaning::Queue, "unpaired", self.boss.unpaired.iter().copied().map(Item::Thief));
        knowledge.add(Meaning::Holds, "taken", self.boss.taken.iter().copied().map(Item::House));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Boss {
    unpaired: Vec<Rank>,
    pairs: u64,
    is_stopping: bool,
    want_desk: VecDeque<(Rank, Rank)>,
    in_office: u32,
    papers_done: u64,
    want_house: Vec<(Rank, House)>,
    /// The houses that are being robbed, or are in quarantine.
    taken: Vec<House>,
}

impl Boss {
    fn handle(&mut self, from: Rank, message: Message, effects: &mut impl Effects<Message>) -> Result<(), Impossible> {
        match message {
            Message::Join { stop } => {
                self.unpaired.push(from);
                self.is_stopping |= stop;
            }
            Message::Agree { leader } => self.want_desk.push_back((leader, from)),
            Message::PapersDone => {
                self.in_office -= 1;
                self.want_house.push((from, effects.assign_house(self.papers_done)));
                self.papers_done += 1;
            }
            Message::Reopened { house } => self.taken.retain(|&other| other != house),
            _ => return Err(Impossible),
        }
        self.hand_out(effects);
        Ok(())
    }

    fn hand_out(&mut self, effects: &mut impl Effects<Message>) {
        let Charter { sizes, robberies, .. } = *effects.charter();
        let is_closing = self.is_stopping || robberies == Some(self.pairs);
        if !is_closing && let [leader, partner] = self.unpaired[..] {
            effects.send(partner, Message::Pair { leader });
            self.unpaired.clear();
            self.pairs += 1;
        }
        while self.in_office < sizes.places()
            && let Some((leader, partner)) = self.want_desk.pop_front()
        {
            effects.send(leader, Message::Desk { partner });
            self.in_office += 1;
        }
        while let Some(next) = self.want_house.iter().position(|(_, house)| !self.taken.contains(house)) {
            let (leader, house) = self.want_house.remove(next);
            effects.send(leader, Message::Rob { house });
            self.taken.push(house);
        }
        // With everybody back and every house reopened, no other message is under way.
        if is_closing && self.unpaired.len() == sizes.thieves as usize && self.taken.is_empty() {
            sizes.ranks().for_each(|rank| effects.send(rank, Message::Retire));
        }
    }
}
