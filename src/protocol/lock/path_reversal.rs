//! The pointers of a Naimi–Tréhel lock, and their path reversal.
//!
//! A request is forwarded along `parent` pointers to the root of a tree, and each thief on the path sets its `parent`
//! to the requester. Textbooks call `parent` "last" or "father", and `successor` "next".

use crate::guild::Rank;

/// One thief's local state of one Naimi–Tréhel lock.
///
/// The `parent` pointers form a tree whose root is the most recent requester. The `successor` pointers form the
/// distributed FIFO queue of waiting thieves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the enum's doc comment covers the fields")]
pub enum PathReversal {
    /// This thief is the root and holds the token, and no request is pending.
    Idle,
    /// This thief neither holds nor awaits the token, and forwards requests to `parent`.
    Remote { parent: Rank },
    /// This thief awaits the token or is in the critical section, and is the root and the tail of the queue.
    Tail,
    /// This thief awaits the token or is in the critical section, and `successor` is next in the queue.
    HasSuccessor { successor: Rank, parent: Rank },
}

/// The action that the caller of [`PathReversal::handle_request`] must perform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestAction {
    /// Forward the request to this rank.
    Forward(Rank),
    /// Send the token to the requester.
    SendToken,
    /// Send nothing: the requester is now the successor, and receives the token on release.
    Queued,
}

impl PathReversal {
    /// Creates the state of `own_rank` for a lock whose token starts at `initial_owner`.
    pub fn new(own_rank: Rank, initial_owner: Rank) -> Self {
        if own_rank == initial_owner { Self::Idle } else { Self::Remote { parent: initial_owner } }
    }

    /// Requests the lock, which this thief must not have claimed already. Returns the rank to send the request to, or
    /// `None` if this thief holds the token.
    pub fn claim(&mut self) -> Option<Rank> {
        std::mem::replace(self, Self::Tail).get_parent()
    }

    /// Handles a request from `requester`, and sets `parent` to `requester` (path reversal).
    pub fn handle_request(&mut self, requester: Rank) -> RequestAction {
        let (next_state, action) = match *self {
            Self::Idle => (Self::Remote { parent: requester }, RequestAction::SendToken),
            Self::Remote { parent } => (Self::Remote { parent: requester }, RequestAction::Forward(parent)),
            Self::Tail => (Self::HasSuccessor { successor: requester, parent: requester }, RequestAction::Queued),
            Self::HasSuccessor { successor, parent } => {
                (Self::HasSuccessor { successor, parent: requester }, RequestAction::Forward(parent))
            }
        };
        *self = next_state;
        action
    }

    /// Releases the lock; this thief must hold the token. Returns the rank to send the token to, or `None` if this
    /// thief keeps it.
    pub fn release(&mut self) -> Option<Rank> {
        let successor = self.get_successor();
        *self = match *self {
            Self::HasSuccessor { parent, .. } => Self::Remote { parent },
            _ => Self::Idle,
        };
        successor
    }

    /// Whether this thief awaits the token or is in the critical section.
    pub fn is_claimed(self) -> bool {
        matches!(self, Self::Tail | Self::HasSuccessor { .. })
    }

    /// Returns the rank that receives the token when this thief releases the lock.
    pub fn get_successor(self) -> Option<Rank> {
        if let Self::HasSuccessor { successor, .. } = self { Some(successor) } else { None }
    }

    /// Returns the rank to which this thief sends and forwards requests, or `None` at the root.
    pub fn get_parent(self) -> Option<Rank> {
        match self {
            Self::Remote { parent } | Self::HasSuccessor { parent, .. } => Some(parent),
            Self::Idle | Self::Tail => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_holder_claims_and_releases_without_messages() {
        let mut lock = PathReversal::new(Rank(0), Rank(0));
        assert_eq!(lock.claim(), None);
        assert!(lock.is_claimed());
        assert_eq!(lock.release(), None);
        assert_eq!(lock, PathReversal::Idle);
    }

    #[test]
    fn each_request_redirects_parent_to_requester() {
        let mut lock = PathReversal::new(Rank(0), Rank(0));
        assert_eq!(lock.handle_request(Rank(1)), RequestAction::SendToken);
        assert_eq!(lock.handle_request(Rank(2)), RequestAction::Forward(Rank(1)));
        assert_eq!(lock.claim(), Some(Rank(2)));
    }

    #[test]
    fn claimed_lock_queues_first_requester_and_forwards_later_requests() {
        let mut lock = PathReversal::new(Rank(1), Rank(0));
        assert_eq!(lock.claim(), Some(Rank(0)));
        assert_eq!(lock.handle_request(Rank(2)), RequestAction::Queued);
        assert_eq!(lock.handle_request(Rank(3)), RequestAction::Forward(Rank(2)));
        assert_eq!(lock.release(), Some(Rank(2)));
        assert_eq!(lock, PathReversal::Remote { parent: Rank(3) });
    }
}
