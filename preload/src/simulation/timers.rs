//! The pending events, in the order of their virtual times.

use std::collections::BTreeMap;

use super::{Message, ThreadIndex};
use crate::protocol::Nanos;

/// A time, and a sequence number that keeps simultaneous timers in their order of creation.
pub type TimerKey = (Nanos, u64);

pub enum Timer {
    Deadline(ThreadIndex),
    Arrival(Box<Message>),
    Alarm { rank: u32 },
}

#[derive(Default)]
pub struct TimerQueue {
    timers: BTreeMap<TimerKey, Timer>,
    created_count: u64,
}

impl TimerQueue {
    pub fn insert(&mut self, time: Nanos, timer: Timer) -> TimerKey {
        self.created_count += 1;
        let key = (time, self.created_count);
        self.timers.insert(key, timer);
        key
    }

    pub fn remove(&mut self, key: Option<TimerKey>) {
        if let Some(key) = key {
            self.timers.remove(&key);
        }
    }

    pub fn pop_expired(&mut self, now: Nanos) -> Option<Timer> {
        self.timers.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }

    pub fn get_first_time(&self) -> Option<Nanos> {
        self.timers.keys().next().map(|key| key.0)
    }

    pub fn get_last_time(&self) -> Option<Nanos> {
        self.timers.keys().next_back().map(|key| key.0)
    }

    pub fn iter_messages(&self) -> impl Iterator<Item = &Message> {
        self.timers.values().filter_map(|timer| match timer {
            Timer::Arrival(message) => Some(&**message),
            _ => None,
        })
    }
}
