//! The functions that create, query and free communicators.

use std::sync::Arc;

use super::abi::{Handle, HandleSlot, UNDEFINED, get_abi};
use super::collectives::{Collective, gather_integers};
use super::communicator::{
    Communicator, enter_communicator, get_communicator, register_communicator, unregister_communicator,
};
use super::error::{ErrorClass, FATAL_HANDLER, MpiResult, Success};
use super::groups::{CONGRUENT, IDENTICAL, compare_members, get_group, write_result};
use super::requests::{Request, add_request, wait_for_operation};
use crate::runtime::scheduling::run_program_code;
use crate::runtime::{Call, Outcome, Output, with_simulation};
use crate::simulation::topology::Topology;

// SAFETY: each handler has the parameters of its functions.
intercept_mpi!(unsafe plain {
    Comm_rank => |_: &mut Call, handle, rank| {
        get_communicator(handle).map(|communicator| write_result(rank, communicator.rank as i32))
    },
    Comm_size => |_: &mut Call, handle, size| {
        get_communicator(handle).map(|communicator| write_result(size, communicator.get_size() as i32))
    },
    Comm_compare => compare_communicators,
    Comm_dup => |_: &mut Call, handle, slot| duplicate_communicator(handle, slot, None),
    Comm_dup_with_info => |_: &mut Call, handle, _info: Handle, slot| duplicate_communicator(handle, slot, None),
    Comm_idup => |_: &mut Call, handle, slot, request| duplicate_communicator(handle, slot, Some(request)),
    Comm_idup_with_info => |_: &mut Call, handle, _info: Handle, slot, request| {
        duplicate_communicator(handle, slot, Some(request))
    },
    Comm_split => split_communicator,
    // All ranks are on one machine.
    Comm_split_type => |call: &mut Call, handle, split_type, key, _info: Handle, slot| {
        split_communicator(call, handle, split_type, key, slot)
    },
    Comm_create => create_from_group,
    Comm_create_group => create_within_group,
    Comm_free | Comm_disconnect => free_communicator,
    Comm_set_errhandler | Errhandler_set => set_error_handler,
});

/// The kinds of origin of a communicator, for `Simulation::intern_communicator`.
pub const SELF_ORIGIN: u64 = 0;
const COLLECTIVE_ORIGIN: u64 = 1;
const GROUP_ORIGIN: u64 = 2;

fn compare_communicators(_: &mut Call, left: Handle, right: Handle, result: Output<i32>) -> MpiResult {
    let equal_result = if left == right { IDENTICAL } else { CONGRUENT };
    Ok(write_result(
        result,
        compare_members(&get_communicator(left)?.members, &get_communicator(right)?.members, equal_result),
    ))
}

/// Waits for all members of `parent`, as a real constructor does. Returns the sequence number of that collective.
pub fn synchronize_members(parent: &Arc<Communicator>) -> MpiResult<u64> {
    let mut collective = Collective::enter(parent.clone(), None, None, true)?;
    collective.add_synchronization();
    wait_for_operation(collective.operation)?;
    Ok(collective.sequence)
}

/// Writes the communicator that collective `sequence` of `parent` creates, or `MPI_COMM_NULL` for a non-member.
pub fn create_communicator(
    parent: &Communicator,
    sequence: u64,
    members: Vec<u32>,
    topology: Topology,
    slot: HandleSlot,
) -> Success {
    if members.contains(&parent.members[parent.rank]) {
        // SAFETY: the parent is a real communicator, and the slot is valid. The result inherits its error handler.
        unsafe { call_mpi!(Comm_split(parent.handle.0, 0, 0, slot.get_address())) };
        register_child(parent, sequence, members, topology, slot);
    } else {
        slot.write_handle(get_abi().null_communicator);
    }
    Success
}

fn register_child(parent: &Communicator, sequence: u64, members: Vec<u32>, topology: Topology, slot: HandleSlot) {
    let id = with_simulation(|simulation| {
        simulation.intern_communicator([COLLECTIVE_ORIGIN, parent.id.into(), sequence], &members)
    });
    register_communicator(slot.read_handle(), id, members, topology);
}

fn duplicate_communicator(handle: Handle, slot: HandleSlot, request_slot: Option<HandleSlot>) -> MpiResult {
    let parent = enter_communicator(handle)?;
    let mut collective = Collective::enter(parent.clone(), None, None, request_slot.is_none())?;
    collective.add_synchronization();
    // SAFETY: the parent is a real communicator, and the slot is valid. The call runs the attributes' copy callbacks.
    run_program_code(|| unsafe { call_mpi!(Comm_dup(handle.0, slot.get_address())) });
    register_child(&parent, collective.sequence, parent.members.clone(), parent.topology.clone(), slot);
    match request_slot {
        Some(slot) => Ok(add_request(Request { operation: Some(collective.operation), starter: None }, slot)),
        None => wait_for_operation(collective.operation).map(|_| Success),
    }
}

fn split_communicator(_: &mut Call, handle: Handle, color: i32, key: i32, slot: HandleSlot) -> MpiResult {
    let parent = enter_communicator(handle)?;
    if color < 0 && color != UNDEFINED {
        return Err(ErrorClass::Argument.create_error(format!("the color is {color}")));
    }
    let (sequence, gathered) = gather_integers(&parent, &[color, key])?;
    let mut entries: Vec<_> =
        gathered.chunks(2).zip(&parent.members).filter(|(pair, _)| pair[0] == color && color != UNDEFINED).collect();
    entries.sort_by_key(|(pair, _)| pair[1]);
    Ok(create_communicator(
        &parent,
        sequence,
        entries.into_iter().map(|(_, &member)| member).collect(),
        Topology::None,
        slot,
    ))
}

fn create_from_group(_: &mut Call, handle: Handle, group: Handle, slot: HandleSlot) -> MpiResult {
    let (parent, members) = (enter_communicator(handle)?, get_group(group)?);
    Ok(create_communicator(&parent, synchronize_members(&parent)?, members, Topology::None, slot))
}

/// Only the group's members call `MPI_Comm_create_group`, so they synchronize on a temporary communicator.
fn create_within_group(_: &mut Call, handle: Handle, group: Handle, tag: i32, slot: HandleSlot) -> MpiResult {
    let (parent, members) = (enter_communicator(handle)?, get_group(group)?);
    let Some(rank) = members.iter().position(|&member| member == parent.members[parent.rank]) else {
        return Ok(create_communicator(&parent, 0, Vec::new(), Topology::None, slot));
    };
    let id = with_simulation(|simulation| {
        simulation.intern_communicator([GROUP_ORIGIN, parent.id.into(), tag as u64], &members)
    });
    let group = Arc::new(Communicator { handle, id, members: members.clone(), rank, topology: Topology::None });
    Ok(create_communicator(&group, synchronize_members(&group)?, members, Topology::None, slot))
}

fn free_communicator(_: &mut Call, slot: HandleSlot) -> MpiResult {
    let communicator = get_communicator(slot.read_handle())?;
    if [get_abi().world, get_abi().own_communicator].contains(&communicator.handle) {
        return Err(ErrorClass::Communicator.create_error("a predefined communicator cannot be freed"));
    }
    unregister_communicator(communicator.handle);
    if Arc::strong_count(&communicator) > 1 {
        // A pending operation may still report an error through the real communicator, so it is kept.
        slot.write_handle(get_abi().null_communicator);
    } else {
        // SAFETY: the slot holds a real communicator. The call runs the attributes' delete callbacks.
        run_program_code(|| unsafe { call_mpi!(Comm_free(slot.get_address())) });
    }
    Ok(Success)
}

/// The real `MPI_ERRORS_ARE_FATAL` would try to contact a launcher.
fn set_error_handler(call: &mut Call, _communicator: Handle, handler: Handle) -> Outcome {
    if handler == get_abi().errors_are_fatal {
        // SAFETY: the replacement is a real error handler.
        unsafe { call.set_argument(1, FATAL_HANDLER.wait().0) };
    }
    Outcome::FORWARD
}
