//! The centralized lock, made to survive lost messages: a waiting rank repeats its request after a timeout.
//!
//! The coordinator answers a repeated request by repeating its current grant. That replaces a lost GRANT, and makes a
//! rank that has left repeat its lost RELEASE. Each message has its request's stamp, so a duplicate does no harm.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::guild::SECOND;
use gildia::lock::{Context, Impossible, Lock, LockMessage, Nanos, Rank, Site, Stamp};
use strum::IntoDiscriminant;

const TIMEOUT: Nanos = 2 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)] //
#[derive(strum::EnumDiscriminants, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Message {
    Request { stamp: Stamp },
    Grant { stamp: Stamp },
    Release { stamp: Stamp },
}

impl LockMessage for Message {
    fn get_variant_index(&self) -> usize {
        self.discriminant() as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Retrying {
    coordinator: Rank,
    /// On the coordinator: the granted request, and then the waiting ones.
    queue: VecDeque<(Rank, Stamp)>,
    /// `Some` from this rank's request to its release.
    own_stamp: Option<Stamp>,
    is_held: bool,
}

impl Lock for Retrying {
    type Message = Message;

    const NAME: &'static str = "retrying";

    fn new(site: Site) -> Self {
        Self { coordinator: site.first_owner, queue: VecDeque::new(), own_stamp: None, is_held: false }
    }

    fn request(&mut self, stamp: Stamp, context: &mut impl Context<Message>) {
        self.own_stamp = Some(stamp);
        context.send(self.coordinator, Message::Request { stamp });
        context.start_timeout(TIMEOUT);
    }

    fn handle_timeout(&mut self, context: &mut impl Context<Message>) {
        if let Some(stamp) = self.own_stamp.filter(|_| !self.is_held) {
            self.request(stamp, context);
        }
    }

    fn is_held(&self) -> bool {
        self.is_held
    }

    fn release(&mut self, context: &mut impl Context<Message>) {
        self.is_held = false;
        if let Some(stamp) = self.own_stamp.take() {
            context.send(self.coordinator, Message::Release { stamp });
        }
    }

    fn receive(&mut self, from: Rank, message: Message, context: &mut impl Context<Message>) -> Result<(), Impossible> {
        match message {
            Message::Request { stamp } if self.queue.contains(&(from, stamp)) => self.grant_first_request(context),
            Message::Request { stamp } => {
                self.queue.push_back((from, stamp));
                if self.queue.len() == 1 {
                    self.grant_first_request(context);
                }
            }
            Message::Grant { stamp } if self.own_stamp == Some(stamp) => self.is_held = true,
            Message::Grant { stamp } => context.send(from, Message::Release { stamp }),
            Message::Release { stamp } if self.queue.front() == Some(&(from, stamp)) => {
                self.queue.pop_front();
                self.grant_first_request(context);
            }
            Message::Release { .. } => {}
        }
        Ok(())
    }
}

impl Retrying {
    fn grant_first_request(&self, context: &mut impl Context<Message>) {
        if let Some(&(rank, stamp)) = self.queue.front() {
            context.send(rank, Message::Grant { stamp });
        }
    }
}
