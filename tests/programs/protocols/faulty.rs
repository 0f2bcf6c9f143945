//! A protocol with typical student bugs: `classic`, with Maekawa's algorithm as the lock of its single house.
//!
//! It has no INQUIRE and RELINQUISH, so it can deadlock, and a voter may finish before its last message arrives.
//! With `FAULTY_PANIC` set in the environment, a voter panics when a second request arrives.

use std::{collections::VecDeque, env, fmt, process::ExitCode};

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::guild::{self, Audience, Charter, Fact, House, Nanos, Rank, Task};
use gildia::lock::RicartAgrawalaMessage;
use gildia::protocol::classic::{self, Classic};
use gildia::protocol::{Description, Effects, Impossible, Item, Knowledge, Meaning, Resource, Stamp, Thief};
use strum::{IntoDiscriminant, VariantNames};

fn main() -> ExitCode {
    gildia::cli::main_with::<Maekawa>()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::Display, strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Message {
    Queue(classic::Message),
    Request { stamp: Stamp },
    Grant,
    Release,
    Inquire,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = Self::VARIANTS;

    fn kind(&self) -> usize {
        self.discriminant() as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Maekawa {
    classic: Classic,
    lock: Lock,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Lock {
    /// The ranks in this thief's row and column of a two-column grid.
    quorum: Vec<Rank>,
    awaited_voters: Vec<Rank>,
    /// The queue of requesters. The head holds this thief's vote.
    requesters: VecDeque<Rank>,
}

/// An [`Effects`] adapter that replaces the house requests of `classic` with quorum requests.
struct LockEffects<'a, E>(&'a mut Lock, &'a mut E);

impl<E: Effects<Message>> Effects<classic::Message> for LockEffects<'_, E> {
    fn request(
        &mut self,
        recipient: Audience,
        resource: Resource,
        create_message: impl FnOnce(Stamp) -> classic::Message,
    ) -> Stamp {
        self.1.request(recipient, resource, |stamp| Message::Queue(create_message(stamp)))
    }

    fn create_stamp(&mut self, resource: Resource) -> Stamp {
        self.1.create_stamp(resource)
    }

    fn start_timeout(&mut self, id: u32, duration: Nanos) {
        self.1.start_timeout(id, duration);
    }

    fn fact(&mut self, fact: Fact) {
        self.1.fact(fact);
        if let Fact::HouseReopen { .. } = fact {
            self.0.quorum.iter().for_each(|&voter| self.1.send(voter, Message::Release));
        }
    }

    fn charter(&self) -> &Charter {
        self.1.charter()
    }

    fn send(&mut self, recipient: Rank, message: classic::Message) {
        self.1.send(recipient, Message::Queue(message));
    }

    fn broadcast(&mut self, message: classic::Message) {
        let classic::Message::House { message: RicartAgrawalaMessage::Request { stamp }, .. } = message else {
            return self.1.broadcast(Message::Queue(message));
        };
        self.0.awaited_voters = self.0.quorum.clone();
        self.0.quorum.iter().for_each(|&voter| self.1.send(voter, Message::Request { stamp }));
    }

    fn begin(&mut self, task: Task) {
        self.1.begin(task);
    }

    fn end_rests(&mut self) {
        self.1.end_rests();
    }

    fn quarantine(&mut self, house: House) {
        self.1.quarantine(house);
    }

    fn defer(&mut self, requester: Rank, request_description: &dyn fmt::Display) {
        self.1.defer(requester, request_description);
    }

    fn draw_house(&mut self) -> House {
        self.1.draw_house()
    }
}

impl Thief for Maekawa {
    type Message = Message;

    const PROTOCOL: Description = Description::named("maekawa");

    fn new(own_rank: Rank, charter: &Charter) -> Self {
        let quorum =
            charter.sizes.ranks().filter(|rank| rank.0 / 2 == own_rank.0 / 2 || rank.0 % 2 == own_rank.0 % 2).collect();
        let lock = Lock { quorum, awaited_voters: Vec::new(), requesters: VecDeque::new() };
        Self { classic: Classic::new(own_rank, charter), lock }
    }

    fn communicate(
        &mut self,
        sender: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        let Self { classic, lock } = self;
        match message {
            Message::Queue(message) => classic.communicate(sender, message, &mut LockEffects(lock, effects))?,
            Message::Request { .. } => {
                assert!(
                    lock.requesters.is_empty() || env::var_os("FAULTY_PANIC").is_none(),
                    "the vote is already granted"
                );
                lock.requesters.push_back(sender);
                if lock.requesters.len() == 1 {
                    effects.send(sender, Message::Grant);
                }
            }
            Message::Release => {
                lock.requesters.pop_front();
                lock.requesters
                    .front()
                    .into_iter()
                    .for_each(|&next_requester| effects.send(next_requester, Message::Grant));
            }
            Message::Grant => {
                lock.awaited_voters.retain(|&voter| voter != sender);
                for rank in
                    effects.charter().sizes.ranks().take_while(|_| lock.awaited_voters.is_empty()).collect::<Vec<_>>()
                {
                    // `classic` rejects the confirmation from its own rank, so errors are ignored.
                    let confirm = classic::Message::House { house: House(0), message: RicartAgrawalaMessage::Confirm };
                    classic.communicate(rank, confirm, &mut LockEffects(lock, effects)).ok();
                }
            }
            Message::Inquire => return Err(Impossible),
        }
        Ok(())
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        self.classic.start(&mut LockEffects(&mut self.lock, effects));
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        self.classic.finish_task(&mut LockEffects(&mut self.lock, effects));
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        self.classic.end_quarantine(house, &mut LockEffects(&mut self.lock, effects));
    }

    fn step(&mut self, effects: &mut impl Effects<Message>) -> bool {
        self.classic.step(&mut LockEffects(&mut self.lock, effects))
    }

    fn request_stop(&mut self) {
        self.classic.request_stop();
    }

    fn is_finished(&self, charter: &Charter) -> bool {
        self.classic.is_finished(charter)
    }

    fn state(&self) -> &'static str {
        self.classic.state()
    }

    fn tell(&self, _: &Charter, knowledge: &mut Knowledge) {
        knowledge.add(Meaning::Awaits, "lacks votes", self.lock.awaited_voters.iter().copied().map(Item::Thief));
    }
}
