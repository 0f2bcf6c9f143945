//! MPI's matching rules for one receiving rank.
//!
//! A message gets the earliest posted receive that matches it, and a receive gets the earliest arrived message. Each
//! operation takes logarithmic time, because at most four patterns match an envelope.
//!
//! A message is *early* if an older one from its sender, with another tag, is still in flight. It may overtake that
//! message only for a receive that names its tag, and only while no receive with a tag wildcard is waiting.

use std::collections::{BTreeMap, BTreeSet};

/// A communicator's identity, which separates its collectives from its other messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Context {
    pub communicator: u32,
    pub is_collective: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub context: Context,
    /// A rank in `MPI_COMM_WORLD`.
    pub source: u32,
    pub tag: i32,
    /// The number of older messages with this context, source and destination.
    pub sequence: u64,
}

/// The envelopes that a receive accepts. `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub context: Context,
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Envelope {
    /// Lists the two patterns that match with this `tag`, which is the envelope's own or a wildcard.
    fn list_patterns(self, tag: Option<i32>) -> [Pattern; 2] {
        [Some(self.source), None].map(|source| Pattern { context: self.context, source, tag })
    }
}

/// A message's context, source and sequence number.
type MessageKey = (Context, u32, u64);

struct StoredMessage<M> {
    envelope: Envelope,
    message: M,
    /// Its position in `Mailbox::index` for receives that name its tag, and for those that do not.
    positions: [Option<u64>; 2],
}

#[derive(Default)]
struct Channel {
    /// All messages before this sequence number have arrived.
    next_sequence: u64,
    early_sequences: BTreeSet<u64>,
    /// Whether new early messages stay hidden, so that they cannot overtake a hidden one with their tag.
    has_hidden_message: bool,
}

pub struct Mailbox<M> {
    /// The unmatched receives, with ids that increase in posting order.
    receives: BTreeSet<(Pattern, u64)>,
    messages: BTreeMap<MessageKey, StoredMessage<M>>,
    /// The messages that each pattern can receive now, by position.
    index: BTreeMap<(Pattern, u64), MessageKey>,
    position_count: u64,
    channels: BTreeMap<(Context, u32), Channel>,
    /// The messages that were early when they entered the index.
    visible_early_keys: Vec<MessageKey>,
}

impl<M> Mailbox<M> {
    pub fn new() -> Self {
        let (receives, messages, index, channels) = Default::default();
        Self { receives, messages, index, position_count: 0, channels, visible_early_keys: Vec::new() }
    }

    /// Adds a message, which must arrive after the older ones with its tag. Returns the receives that get a message.
    pub fn add_message(&mut self, envelope: Envelope, message: M) -> Vec<(u64, M)> {
        let Envelope { context, source, sequence, .. } = envelope;
        self.messages.insert((context, source, sequence), StoredMessage { envelope, message, positions: [None; 2] });
        let has_wildcard_receive = self.find_receive(envelope, None).is_some();
        let channel = self.channels.entry((context, source)).or_default();
        if sequence > channel.next_sequence {
            channel.early_sequences.insert(sequence);
            channel.has_hidden_message |= has_wildcard_receive;
            if channel.has_hidden_message {
                return Vec::new();
            }
            self.visible_early_keys.push((context, source, sequence));
            return Vec::from_iter(self.offer_message((context, source, sequence), false));
        }
        channel.next_sequence += 1;
        while channel.early_sequences.remove(&channel.next_sequence) {
            channel.next_sequence += 1;
        }
        channel.has_hidden_message &= !channel.early_sequences.is_empty();
        (sequence..channel.next_sequence)
            .filter_map(|sequence| self.offer_message((context, source, sequence), true))
            .collect()
    }

    /// Gives a stored message to a posted receive, or else adds it to the index.
    fn offer_message(&mut self, key: MessageKey, is_in_order: bool) -> Option<(u64, M)> {
        let envelope = self.messages.get(&key)?.envelope;
        let tags = &[Some(envelope.tag), None][..1 + usize::from(is_in_order)];
        if let Some((id, pattern)) = tags.iter().filter_map(|&tag| self.find_receive(envelope, tag)).min() {
            self.receives.remove(&(pattern, id));
            return Some((id, self.remove_message(key)?));
        }
        self.position_count += 1;
        for (&tag, position) in tags.iter().zip(&mut self.messages.get_mut(&key)?.positions) {
            let position = *position.get_or_insert(self.position_count);
            self.index.extend(envelope.list_patterns(tag).map(|pattern| ((pattern, position), key)));
        }
        None
    }

    /// Returns the id and the pattern of the earliest receive that matches `envelope` with `tag`.
    fn find_receive(&self, envelope: Envelope, tag: Option<i32>) -> Option<(u64, Pattern)> {
        let find_first = |pattern| self.receives.range((pattern, 0)..).next().filter(|receive| receive.0 == pattern);
        envelope.list_patterns(tag).into_iter().filter_map(find_first).map(|&(pattern, id)| (id, pattern)).min()
    }

    /// Returns the message that the receive gets, or else stores the receive.
    pub fn add_receive(&mut self, pattern: Pattern, id: u64) -> Option<M> {
        if let Some(key) = self.find_key(pattern) {
            return self.remove_message(key);
        }
        self.receives.insert((pattern, id));
        if pattern.tag.is_none() {
            self.hide_early_messages();
        }
        None
    }

    /// A waiting receive with a tag wildcard may become entitled to an early message, so no later one may take it.
    fn hide_early_messages(&mut self) {
        for key @ (context, source, sequence) in std::mem::take(&mut self.visible_early_keys) {
            let channel = self.channels.entry((context, source)).or_default();
            if channel.early_sequences.contains(&sequence) {
                channel.has_hidden_message = true;
                self.remove_from_index(key);
            }
        }
    }

    pub fn remove_receive(&mut self, pattern: Pattern, id: u64) {
        self.receives.remove(&(pattern, id));
    }

    pub fn find_message(&mut self, pattern: Pattern) -> Option<&mut M> {
        let key = self.find_key(pattern)?;
        self.messages.get_mut(&key).map(|stored| &mut stored.message)
    }

    fn find_key(&self, pattern: Pattern) -> Option<MessageKey> {
        self.index.range((pattern, 0)..).next().filter(|entry| entry.0.0 == pattern).map(|entry| *entry.1)
    }

    fn remove_from_index(&mut self, key: MessageKey) {
        let Some(StoredMessage { envelope, positions, .. }) = self.messages.get_mut(&key) else { return };
        for (tag, position) in [Some(envelope.tag), None].into_iter().zip(std::mem::take(positions)) {
            let Some(position) = position else { continue };
            for pattern in envelope.list_patterns(tag) {
                self.index.remove(&(pattern, position));
            }
        }
    }

    fn remove_message(&mut self, key: MessageKey) -> Option<M> {
        self.remove_from_index(key);
        self.messages.remove(&key).map(|stored| stored.message)
    }

    pub fn iter_messages(&self) -> impl Iterator<Item = &M> {
        self.messages.values().map(|stored| &stored.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::mix_hash;

    const CONTEXT: Context = Context { communicator: 0, is_collective: false };

    fn is_match(pattern: Pattern, envelope: Envelope) -> bool {
        pattern.source.is_none_or(|source| source == envelope.source)
            && pattern.tag.is_none_or(|tag| tag == envelope.tag)
    }

    /// Checks each match against the two ordering rules of the MPI standard, and progress at the end.
    #[test]
    fn random_arrivals_obey_the_standard() {
        let mut overtaking_count = 0;
        for seed in 0..1000 {
            let draw = |index: u64, salt, count: usize| (mix_hash(mix_hash(seed, index), salt) % count as u64) as usize;
            let create_envelope = |index| Envelope {
                context: CONTEXT,
                source: index as u32 % 2,
                tag: draw(index, 0, 3) as i32,
                sequence: index / 2,
            };
            let mut in_flight: Vec<Envelope> = (0..30).map(create_envelope).collect();
            let (mut mailbox, mut unmatched, mut receives) = (Mailbox::new(), in_flight.clone(), BTreeMap::new());
            for id in 0.. {
                let Some(&chosen) = in_flight.get(draw(id, 1, in_flight.len().clamp(1, 8))) else { break };
                let matches = if draw(id, 2, 2) == 0 {
                    let oldest =
                        in_flight.iter().position(|other| (other.source, other.tag) == (chosen.source, chosen.tag));
                    let envelope = in_flight.remove(oldest.unwrap());
                    mailbox.add_message(envelope, envelope)
                } else {
                    let pattern = chosen.list_patterns((draw(id, 3, 4) > 0).then_some(chosen.tag))[draw(id, 4, 2)];
                    receives.insert(id, pattern);
                    Vec::from_iter(mailbox.add_receive(pattern, id).map(|envelope| (id, envelope)))
                };
                for (id, envelope) in matches {
                    let pattern = receives.remove(&id).unwrap();
                    unmatched.retain(|other| *other != envelope);
                    let older: Vec<_> = unmatched
                        .iter()
                        .filter(|other| other.source == envelope.source && other.sequence < envelope.sequence)
                        .collect();
                    assert!(
                        is_match(pattern, envelope) && !older.iter().any(|&&other| is_match(pattern, other)),
                        "seed {seed}"
                    );
                    assert!(!receives.range(..id).any(|(_, &earlier)| is_match(earlier, envelope)), "seed {seed}");
                    overtaking_count += older.iter().filter(|other| in_flight.contains(other)).count();
                }
            }
            assert_eq!(mailbox.iter_messages().count(), unmatched.len());
            assert!(
                !receives.values().any(|&pattern| unmatched.iter().any(|&envelope| is_match(pattern, envelope))),
                "seed {seed}"
            );
        }
        assert!(overtaking_count > 100);
    }
}
