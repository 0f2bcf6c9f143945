//! The functions that start, wait for, test, cancel and free requests.

use super::abi::{Handle, HandleSlot, Status, StatusSlot, UNDEFINED};
use super::communicator::enter_mpi;
use super::error::{ErrorClass, MpiResult, Success};
use super::operation::wait_for_any_transfer;
use super::requests::{finish_freed_receives, remove_request, with_request};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, reject_call};
use crate::runtime::{Argument, Array, Call, Output};
use crate::simulation::{IdleCall, TransferId};

// SAFETY: each handler has the parameters of its function.
intercept_mpi!(unsafe plain {
    Wait => |call: &mut Call, slot, status| complete_all(call, Requests(vec![slot]), None, status),
    Test => |call: &mut Call, slot, flag, status| complete_all(call, Requests(vec![slot]), Some(flag), status),
    Waitall => |call: &mut Call, requests, statuses| complete_all(call, requests, None, statuses),
    Testall => |call: &mut Call, requests, flag, statuses| complete_all(call, requests, Some(flag), statuses),
    Waitany => |call: &mut Call, requests, index, status| complete_any(call, requests, index, None, status),
    Testany => |call: &mut Call, requests, index, flag, status| complete_any(call, requests, index, Some(flag), status),
    Waitsome | Testsome => complete_some,
    Request_get_status => get_status,
    Start => |call: &mut Call, slot| start_all(call, Requests(vec![slot])),
    Startall => start_all,
    Cancel => cancel_request,
    Request_free => free_request,
});

/// The two arguments `int count, MPI_Request requests[]`.
struct Requests(Vec<HandleSlot>);

impl Argument for Requests {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the two arguments, and MPI requires `count` requests.
        unsafe {
            let (count, first_slot) = (i32::read(call), HandleSlot::read(call));
            Self((0..count.max(0) as usize).map(|index| first_slot.get_element(index)).collect())
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The request is null, or persistent and not started.
    Inactive,
    Pending(TransferId),
    Complete,
}

fn get_state(handle: Handle) -> MpiResult<State> {
    let state = with_request(handle, |request| match &request.operation {
        Some(operation) => operation.find_pending_transfer().map_or(State::Complete, State::Pending),
        None => State::Inactive,
    });
    Ok(state?.unwrap_or(State::Inactive))
}

/// Delivers the data of a request that is not pending. It stays active, so that its status can be read again.
fn finish_request(handle: Handle) -> MpiResult<Status> {
    let Some(mut operation) = with_request(handle, |request| request.operation.take())?.flatten() else {
        return Ok(Status::create_empty());
    };
    operation.finish()?;
    finish_freed_receives()?;
    let status = operation.status;
    with_request(handle, |request| request.operation = Some(operation))?;
    Ok(status)
}

/// Finishes a request, and frees it unless it is persistent.
fn complete_request(slot: HandleSlot) -> MpiResult<Status> {
    let status = finish_request(slot.read_handle());
    let is_persistent = with_request(slot.read_handle(), |request| {
        request.operation = None;
        request.starter.is_some()
    });
    if is_persistent? == Some(false) {
        remove_request(slot);
    }
    status
}

fn begin_completion() -> MpiResult<()> {
    enter_mpi()?;
    offer_preemption();
    Ok(())
}

/// Records a test that found nothing new.
fn record_failed_test(call: &Call) -> MpiResult {
    call.record_idle(IdleCall::Poll);
    check_cancellation()?;
    Ok(Success)
}

/// The call blocks unless it has a `flag`.
fn complete_all(
    call: &mut Call,
    Requests(slots): Requests,
    flag: Option<Output<i32>>,
    statuses: StatusSlot,
) -> MpiResult {
    begin_completion()?;
    for slot in &slots {
        while let State::Pending(id) = get_state(slot.read_handle())? {
            if let Some(flag) = flag {
                flag.write(0);
                return record_failed_test(call);
            }
            wait_for_any_transfer(vec![id])?;
        }
    }
    for (index, &slot) in slots.iter().enumerate() {
        // SAFETY: there is a status for each request.
        unsafe { statuses.get_element(index) }.write_status(complete_request(slot)?);
    }
    flag.inspect(|flag| flag.write(1));
    // A loop may keep testing requests that are already null.
    call.record_idle(IdleCall::Local);
    Ok(Success)
}

/// Returns the indexes of up to `limit` complete requests, or `None` if none is active.
fn find_complete_requests(
    call: &Call,
    slots: &[HandleSlot],
    limit: usize,
    is_blocking: bool,
) -> MpiResult<Option<Vec<usize>>> {
    begin_completion()?;
    loop {
        let (mut complete_indexes, mut pending_ids) = (Vec::new(), Vec::new());
        for (index, slot) in slots.iter().enumerate() {
            match get_state(slot.read_handle())? {
                State::Complete => complete_indexes.push(index),
                State::Pending(id) => pending_ids.push(id),
                State::Inactive => {}
            }
            if complete_indexes.len() == limit {
                break;
            }
        }
        if !complete_indexes.is_empty() {
            return Ok(Some(complete_indexes));
        }
        if pending_ids.is_empty() || !is_blocking {
            record_failed_test(call)?;
            return Ok((!pending_ids.is_empty()).then_some(complete_indexes));
        }
        wait_for_any_transfer(pending_ids)?;
    }
}

fn complete_any(
    call: &mut Call,
    Requests(slots): Requests,
    index_output: Output<i32>,
    flag: Option<Output<i32>>,
    status: StatusSlot,
) -> MpiResult {
    let indexes = find_complete_requests(call, &slots, 1, flag.is_none())?;
    flag.inspect(|flag| flag.write(indexes.as_ref().is_none_or(|indexes| !indexes.is_empty()).into()));
    let index = indexes.and_then(|indexes| indexes.first().copied());
    index_output.write(index.map_or(UNDEFINED, |index| index as i32));
    status.write_status(index.map_or(Ok(Status::create_empty()), |index| complete_request(slots[index]))?);
    Ok(Success)
}

fn complete_some(
    call: &mut Call,
    Requests(slots): Requests,
    count: Output<i32>,
    index_outputs: Array<i32>,
    statuses: StatusSlot,
) -> MpiResult {
    let indexes = find_complete_requests(call, &slots, usize::MAX, call.function.name == "MPI_Waitsome")?;
    count.write(indexes.as_ref().map_or(UNDEFINED, |indexes| indexes.len() as i32));
    let indexes = indexes.unwrap_or_default();
    // SAFETY: both arrays have an element for each request.
    unsafe {
        index_outputs.write(indexes.iter().map(|&index| index as i32));
        for (position, &index) in indexes.iter().enumerate() {
            statuses.get_element(position).write_status(complete_request(slots[index])?);
        }
    }
    Ok(Success)
}

fn get_status(call: &mut Call, handle: Handle, flag: Output<i32>, status: StatusSlot) -> MpiResult {
    begin_completion()?;
    let is_pending = matches!(get_state(handle)?, State::Pending(_));
    if !is_pending {
        status.write_status(finish_request(handle)?);
    }
    flag.write((!is_pending).into());
    record_failed_test(call)
}

fn start_all(_: &mut Call, Requests(slots): Requests) -> MpiResult {
    enter_mpi()?;
    for handle in slots.into_iter().map(HandleSlot::read_handle) {
        let starter = with_request(handle, |request| request.starter.clone().filter(|_| request.operation.is_none()))?;
        let start_operation = starter
            .flatten()
            .ok_or_else(|| ErrorClass::Request.create_error("the request is active or not persistent"))?;
        let operation = start_operation()?;
        with_request(handle, |request| request.operation = Some(operation))?;
    }
    Ok(Success)
}

fn cancel_request(_: &mut Call, slot: HandleSlot) -> MpiResult {
    begin_completion()?;
    let is_covered = with_request(slot.read_handle(), |request| match &mut request.operation {
        Some(operation) if operation.has_receive() && !operation.is_collective => {
            operation.cancel_receive();
            true
        }
        // The cancellation of a complete send fails, as MPI allows.
        operation => operation.as_ref().is_none_or(|operation| operation.find_pending_transfer().is_none()),
    });
    match is_covered? {
        Some(true) => Ok(Success),
        Some(false) => reject_call("cancelling a pending send"),
        None => Err(ErrorClass::Request.create_error("the request is null")),
    }
}

fn free_request(_: &mut Call, slot: HandleSlot) -> MpiResult {
    with_request(slot.read_handle(), |_| ())?.ok_or_else(|| ErrorClass::Request.create_error("the request is null"))?;
    remove_request(slot);
    Ok(Success)
}
