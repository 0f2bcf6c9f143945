//! A communicator is a list of world ranks. Its handle is a real communicator of one process, which keeps its
//! attributes, name and error handler.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::abi::{ANY_TAG, Handle, Status, get_abi};
use super::error::{ERROR_SCOPE, ErrorClass, MpiResult, report_misuse};
use crate::runtime::scheduling::{check_cancellation, suspend};
use crate::runtime::{record_stack, with_simulation};
use crate::simulation::topology::Topology;
use crate::simulation::{Context, MessageInfo, Pattern, Wait};

static COMMUNICATORS: Mutex<BTreeMap<Handle, Arc<Communicator>>> = Mutex::new(BTreeMap::new());

pub struct Communicator {
    pub handle: Handle,
    /// The id in the simulation.
    pub id: u32,
    /// The world rank of each member.
    pub members: Vec<u32>,
    /// This process's index in `members`.
    pub rank: usize,
    pub topology: Topology,
}

/// Adds a communicator of which this rank is a member.
pub fn register_communicator(handle: Handle, id: u32, members: Vec<u32>, topology: Topology) {
    let world_rank = with_simulation(|simulation| simulation.get_current_rank());
    let rank = members.iter().position(|&member| member == world_rank).expect("this rank is a member");
    COMMUNICATORS.lock().unwrap().insert(handle, Arc::new(Communicator { handle, id, members, rank, topology }));
}

pub fn unregister_communicator(handle: Handle) {
    COMMUNICATORS.lock().unwrap().remove(&handle);
}

/// Returns a communicator for a local query, and selects its error handler.
pub fn get_communicator(handle: Handle) -> MpiResult<Arc<Communicator>> {
    let communicator = COMMUNICATORS.lock().unwrap().get(&handle).cloned();
    let Some(communicator) = communicator else {
        let is_initialized = with_simulation(|simulation| simulation.is_mpi_initialized());
        let problem = if is_initialized { "the communicator is invalid" } else { "MPI_Init has not been called" };
        return Err(ErrorClass::Communicator.create_error(problem));
    };
    ERROR_SCOPE.set(Some(handle));
    Ok(communicator)
}

/// Starts a call that communicates, and checks that this thread may make it.
pub fn enter_mpi() -> MpiResult<()> {
    if with_simulation(|simulation| simulation.enter_mpi()) == Ok(true) {
        return Ok(());
    }
    record_stack();
    if let Err(finding) = with_simulation(|simulation| simulation.enter_mpi()) {
        report_misuse(finding);
    }
    loop {
        check_cancellation()?;
        suspend(Wait::Sleep, None);
    }
}

pub fn enter_communicator(handle: Handle) -> MpiResult<Arc<Communicator>> {
    enter_mpi()?;
    get_communicator(handle)
}

impl Communicator {
    pub fn get_size(&self) -> usize {
        self.members.len()
    }

    pub fn get_context(&self, is_collective: bool) -> Context {
        Context { communicator: self.id, is_collective }
    }

    pub fn validate_rank(&self, rank: i32, role: &str, class: ErrorClass) -> MpiResult<usize> {
        let index = usize::try_from(rank).ok().filter(|&index| index < self.get_size());
        index.ok_or_else(|| {
            class.create_error(format!("the {role} is {rank}, but the ranks are 0 to {}", self.get_size() - 1))
        })
    }

    /// Returns the world rank of a destination, or `None` for `MPI_PROC_NULL`.
    pub fn resolve_destination(&self, rank: i32, tag: i32) -> MpiResult<Option<u32>> {
        validate_tag(tag)?;
        if rank == get_abi().no_process {
            return Ok(None);
        }
        Ok(Some(self.members[self.validate_rank(rank, "destination", ErrorClass::Rank)?]))
    }

    /// Returns the pattern of a receive, or `None` for `MPI_PROC_NULL`.
    pub fn create_pattern(&self, source: i32, tag: i32) -> MpiResult<Option<Pattern>> {
        let tag = if tag == ANY_TAG { None } else { Some(validate_tag(tag)?) };
        let source = match source {
            _ if source == get_abi().no_process => return Ok(None),
            _ if source == get_abi().any_source => None,
            _ => Some(self.members[self.validate_rank(source, "source", ErrorClass::Rank)?]),
        };
        Ok(Some(Pattern { context: self.get_context(false), source, tag }))
    }

    pub fn create_status(&self, info: MessageInfo) -> Status {
        let source = self.members.iter().position(|&member| member == info.source).expect("the sender is a member");
        Status { source: source as i32, tag: info.tag, byte_count: info.length, is_cancelled: false }
    }
}

fn validate_tag(tag: i32) -> MpiResult<i32> {
    if tag < 0 { Err(ErrorClass::Tag.create_error(format!("the tag is {tag}"))) } else { Ok(tag) }
}
