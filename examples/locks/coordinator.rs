//! A centralized lock: one rank grants the requests in their order of arrival.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::lock::{Context, Impossible, Lock, LockMessage, Rank, Site, Stamp};
use strum::IntoDiscriminant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request,
    Grant,
    Release,
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinator {
    coordinator: Rank,
    /// On the coordinator: the holder, and then the waiting ranks.
    queue: VecDeque<Rank>,
    is_held: bool,
}

impl Lock for Coordinator {
    type Message = Message;

    const NAME: &'static str = "coordinator";

    fn new(site: Site) -> Self {
        Self { coordinator: site.first_owner, queue: VecDeque::new(), is_held: false }
    }

    fn request(&mut self, _: Stamp, context: &mut impl Context<Message>) {
        context.send(self.coordinator, Message::Request);
    }

    fn is_held(&self) -> bool {
        self.is_held
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.is_held = false;
        context.send(self.coordinator, Message::Release);
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request => {
                self.queue.push_back(from);
                if self.queue.len() == 1 {
                    context.send(from, Message::Grant);
                }
            }
            Message::Grant => self.is_held = true,
            Message::Release => {
                self.queue.pop_front();
                if let Some(&next_rank) = self.queue.front() {
                    context.send(next_rank, Message::Grant);
                }
            }
        }
        Ok(())
    }
}
