//! The latest arrival time of each channel, which enforces FIFO delivery.

use foldhash::HashMap;

use crate::guild::Nanos;

/// Up to this channel count, a dense array is faster than a hash map.
const DENSE_CHANNEL_LIMIT: usize = 1 << 20;
const MIN_PRUNE_LENGTH: usize = 1024;

pub enum ArrivalTimes {
    /// Indexed by channel.
    Dense(Vec<Nanos>),
    /// Holds only channels that may be non-empty. `times` is pruned when its length reaches `prune_length`.
    Sparse { times: HashMap<usize, Nanos>, prune_length: usize },
}

impl ArrivalTimes {
    pub fn new(channel_count: usize, are_all_channels_used: bool) -> Self {
        if are_all_channels_used || channel_count <= DENSE_CHANNEL_LIMIT {
            Self::Dense(vec![0; channel_count])
        } else {
            Self::Sparse { times: HashMap::default(), prune_length: MIN_PRUNE_LENGTH }
        }
    }

    /// Returns the latest arrival time of the channel. A value of at most `now` means that the channel is empty.
    #[inline(always)]
    pub fn get_mut(&mut self, channel_index: usize, now: Nanos) -> &mut Nanos {
        match self {
            Self::Dense(times) => &mut times[channel_index],
            Self::Sparse { times, prune_length } => {
                if times.len() >= *prune_length {
                    *prune_length = prune_arrivals(times, now);
                }
                times.entry(channel_index).or_default()
            }
        }
    }
}

/// Removes the empty channels, and returns the length at which to prune again.
#[cold]
fn prune_arrivals(times: &mut HashMap<usize, Nanos>, now: Nanos) -> usize {
    times.retain(|_, &mut time| time > now);
    let prune_length = MIN_PRUNE_LENGTH.max(2 * times.len());
    times.shrink_to(2 * prune_length);
    prune_length
}
