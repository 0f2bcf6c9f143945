//! FIFO channels of in-flight messages.

use super::{Action, Channel};
use crate::driver::UNORDERED_LANE;
use crate::guild::Rank;

/// Messages sorted by channel, then by send order. This representation is canonical: equal contents compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Channels<M>(Vec<(Channel, M)>);

impl<M: Clone> Channels<M> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Gives an unordered message the first free lane, so that it is first on a channel of its own.
    pub fn enqueue_message(&mut self, mut channel: Channel, message: M) {
        while (UNORDERED_LANE..u8::MAX).contains(&channel.lane) && self.find_head_index(channel).is_some() {
            channel.lane += 1;
        }
        let insertion_index = self.0.partition_point(|&(other_channel, _)| other_channel <= channel);
        self.0.insert(insertion_index, (channel, message));
    }

    /// Returns the message that `action` would deliver or lose.
    pub fn peek_delivery(&self, action: Action) -> Option<M> {
        self.find_head_index(action.get_channel()?).map(|index| self.0[index].1.clone())
    }

    pub fn remove_messages_to(&mut self, is_removed: impl Fn(Rank) -> bool) {
        self.0.retain(|(channel, _)| !is_removed(channel.to));
    }

    pub fn remove_head(&mut self, channel: Channel) {
        if let Some(index) = self.find_head_index(channel) {
            self.0.remove(index);
        }
    }

    /// Iterates over the first message of each non-empty channel.
    pub fn iter_heads(&self) -> impl Iterator<Item = (Channel, M)> {
        self.0.chunk_by(|left, right| left.0 == right.0).map(|queue| queue[0].clone())
    }

    pub fn as_slice(&self) -> &[(Channel, M)] {
        &self.0
    }

    /// Applies `convert` to each message, preserving channels and order.
    pub fn map<U>(&self, convert: impl Fn(M) -> U) -> Channels<U> {
        Channels(self.0.iter().map(|(channel, message)| (*channel, convert(message.clone()))).collect())
    }

    fn find_head_index(&self, channel: Channel) -> Option<usize> {
        self.0.iter().position(|&(other_channel, _)| other_channel == channel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_channel_is_fifo() {
        let forward_channel = Channel { from: Rank(0), to: Rank(1), lane: 0 };
        let reverse_channel = Channel { from: Rank(1), to: Rank(0), lane: 0 };
        let mut channels = Channels::new();
        channels.enqueue_message(forward_channel, 'a');
        channels.enqueue_message(reverse_channel, 'b');
        channels.enqueue_message(forward_channel, 'c');
        assert_eq!(channels.peek_delivery(Action::Deliver(forward_channel)), Some('a'));
        channels.remove_head(forward_channel);
        assert_eq!(Vec::from_iter(channels.iter_heads()), [(reverse_channel, 'b'), (forward_channel, 'c')]);
    }
}
