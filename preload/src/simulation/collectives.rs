//! Checks that the members of a communicator call the same collectives in the same order, and creates communicators.

use std::collections::BTreeMap;

use super::{Simulation, TransferId, messages::TransferState};
use crate::protocol::{CallSite, Finding};

/// The arguments on which all members must agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollectiveCall {
    pub name: String,
    pub root: Option<u32>,
    pub operation: Option<String>,
}

impl CollectiveCall {
    fn describe(&self) -> String {
        let root = self.root.map(|root| format!(" with root {root}")).unwrap_or_default();
        let operation = self.operation.as_ref().map(|operation| format!(" ({operation})")).unwrap_or_default();
        format!("{}{operation}{root}", self.name)
    }
}

/// A collective that some member has not entered yet.
struct OpenCollective {
    call: CollectiveCall,
    first_site: CallSite,
    entered_ranks: Vec<u32>,
    waiting_transfers: Vec<TransferId>,
}

pub(super) struct Collectives {
    /// The members of each communicator, as ranks in `MPI_COMM_WORLD`.
    pub members: Vec<Vec<u32>>,
    /// The id of each derived communicator, by its origin and members.
    communicator_ids: BTreeMap<([u64; 3], Vec<u32>), u32>,
    /// The number of collectives that each rank has entered, by communicator and rank.
    call_counts: BTreeMap<(u32, u32), u64>,
    /// By communicator and sequence number.
    open: BTreeMap<(u32, u64), OpenCollective>,
}

impl Collectives {
    pub fn new(rank_count: u32) -> Self {
        Self {
            members: vec![(0..rank_count).collect()],
            communicator_ids: BTreeMap::new(),
            call_counts: BTreeMap::new(),
            open: BTreeMap::new(),
        }
    }

    /// Lists the members that have not entered a collective.
    pub fn list_missing_ranks(&self, communicator: u32, sequence: u64) -> Vec<u32> {
        let Some(collective) = self.open.get(&(communicator, sequence)) else { return Vec::new() };
        let members = self.members[communicator as usize].iter().copied();
        members.filter(|rank| !collective.entered_ranks.contains(rank)).collect()
    }

    /// Describes a collective that some member never entered.
    pub fn find_unmatched_call(&self) -> Option<Finding> {
        let (&(communicator, sequence), collective) = self.open.first_key_value()?;
        let (caller, missing_rank) = (collective.entered_ranks[0], self.list_missing_ranks(communicator, sequence)[0]);
        let text = format!("rank {caller} called {}, but rank {missing_rank} never did", collective.call.describe());
        Some(Finding { text, calls: vec![collective.first_site.clone()] })
    }
}

impl Simulation {
    /// The id of `MPI_COMM_WORLD`.
    pub const WORLD: u32 = 0;

    /// Returns the id of a communicator. All `members` get the same id for the same `origin`.
    pub fn intern_communicator(&mut self, origin: [u64; 3], members: &[u32]) -> u32 {
        let collectives = &mut self.collectives;
        *collectives.communicator_ids.entry((origin, members.to_vec())).or_insert_with(|| {
            collectives.members.push(members.to_vec());
            collectives.members.len() as u32 - 1
        })
    }

    /// Enters the current rank's next collective, and returns its sequence number. Fails if it does not match.
    pub fn enter_collective(&mut self, communicator: u32, call: CollectiveCall) -> Result<u64, Finding> {
        self.record_progress();
        let (rank, site) = (self.get_current_rank(), self.get_call_site());
        let count = self.collectives.call_counts.entry((communicator, rank)).or_default();
        let key = (communicator, *count);
        *count += 1;
        let collective = self.collectives.open.entry(key).or_insert_with(|| OpenCollective {
            call: call.clone(),
            first_site: site.clone(),
            entered_ranks: Vec::new(),
            waiting_transfers: Vec::new(),
        });
        if collective.call != call {
            let (first_rank, first_call) = (collective.entered_ranks[0], collective.call.describe());
            let text = format!(
                "the collectives do not match: rank {first_rank} called {first_call}, but rank {rank} called {}",
                call.describe()
            );
            return Err(Finding { text, calls: vec![collective.first_site.clone(), site] });
        }
        collective.entered_ranks.push(rank);
        if collective.entered_ranks.len() == self.collectives.members[communicator as usize].len() {
            for id in self.collectives.open.remove(&key).into_iter().flat_map(|collective| collective.waiting_transfers)
            {
                self.complete_transfer(id, TransferState::Completed(None));
            }
        }
        Ok(key.1)
    }

    /// Starts a wait until all members have entered a collective. Returns `None` if they have.
    pub fn start_synchronization(&mut self, communicator: u32, sequence: u64) -> Option<TransferId> {
        self.collectives.open.get(&(communicator, sequence))?;
        let id = self.add_transfer(TransferState::Synchronizing(communicator, sequence));
        self.collectives.open.get_mut(&(communicator, sequence))?.waiting_transfers.push(id);
        Some(id)
    }
}
