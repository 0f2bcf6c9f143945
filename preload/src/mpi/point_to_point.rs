//! Sends, receives and probes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::abi::{Handle, HandleSlot, Status, StatusSlot, get_abi};
use super::buffer::Buffer;
use super::communicator::{Communicator, enter_communicator, enter_mpi, get_communicator};
use super::error::{ErrorClass, MpiResult, Success};
use super::operation::Operation;
use super::requests::{Completion, Request, add_request, allocate_handle, wait_and_write_status};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, suspend};
use crate::runtime::{Argument, Call, Output, with_simulation};
use crate::simulation::{IdleCall, Pattern, SendMode, TransferId, Wait};

// SAFETY: each handler has the parameters of its functions.
intercept_mpi!(unsafe large {
    Send | Rsend | Ssend | Bsend | Isend | Irsend | Issend | Ibsend => send_message,
    Send_init | Rsend_init | Ssend_init | Bsend_init => create_persistent_send,
    Recv => |_: &mut Call, buffer, source: Peer, handle, status| {
        wait_and_write_status(start_receive(enter_communicator(handle)?, buffer, source, true)?, status)
    },
    Irecv => |_: &mut Call, buffer, source: Peer, handle, completion: Completion| {
        completion.complete_operation(start_receive(enter_communicator(handle)?, buffer, source, false)?)
    },
    Recv_init => create_persistent_receive,
    Sendrecv => exchange_messages,
    Sendrecv_replace => |call: &mut Call, buffer, destination, source, handle, status| {
        exchange_messages(call, buffer, destination, buffer, source, handle, status)
    },
    Mrecv => |_: &mut Call, buffer, message, status| {
        wait_and_write_status(start_matched_receive(buffer, message, true)?, status)
    },
    Imrecv => |_: &mut Call, buffer, message, completion: Completion| {
        completion.complete_operation(start_matched_receive(buffer, message, false)?)
    },
});
// SAFETY: each handler has the parameters of its function.
intercept_mpi!(unsafe plain {
    Probe => |call: &mut Call, source, handle, status| probe_message(call, source, handle, None, None, status),
    Iprobe => |call: &mut Call, source, handle, flag, status| {
        probe_message(call, source, handle, Some(flag), None, status)
    },
    Mprobe => |call: &mut Call, source, handle, message, status| {
        probe_message(call, source, handle, None, Some(message), status)
    },
    Improbe => |call: &mut Call, source, handle, flag, message, status| {
        probe_message(call, source, handle, Some(flag), Some(message), status)
    },
});

/// The messages that a matching probe has claimed.
static MATCHED_MESSAGES: Mutex<BTreeMap<Handle, (Arc<Communicator>, TransferId)>> = Mutex::new(BTreeMap::new());

/// The two arguments `int rank, int tag`.
#[derive(Clone, Copy)]
struct Peer {
    rank: i32,
    tag: i32,
}

impl Argument for Peer {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the two arguments.
        unsafe { Self { rank: i32::read(call), tag: i32::read(call) } }
    }
}

fn get_send_mode(call: &Call) -> SendMode {
    match call.function.name.as_bytes()["MPI_".len()..] {
        [b'S', b's', ..] | [b'I', b's', b's', ..] => SendMode::Synchronous,
        [b'B', ..] | [b'I', b'b', ..] => SendMode::Buffered,
        _ => SendMode::Standard,
    }
}

fn add_send(operation: &mut Operation, buffer: Buffer, destination: Peer, mode: SendMode) -> MpiResult<()> {
    match operation.communicator.resolve_destination(destination.rank, destination.tag)? {
        Some(to) => operation.add_send(buffer, to, destination.tag, mode),
        None => Ok(()),
    }
}

fn start_receive(
    communicator: Arc<Communicator>,
    buffer: Buffer,
    source: Peer,
    is_blocking: bool,
) -> MpiResult<Operation> {
    let pattern = communicator.create_pattern(source.rank, source.tag)?;
    let mut operation = Operation::new(communicator, is_blocking);
    match pattern {
        Some(pattern) => operation.add_receive(buffer, pattern)?,
        None => operation.status = Status::create_no_process(),
    }
    Ok(operation)
}

fn send_message(
    call: &mut Call,
    buffer: Buffer,
    destination: Peer,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let mut operation = Operation::new(enter_communicator(handle)?, completion.is_blocking());
    add_send(&mut operation, buffer, destination, get_send_mode(call))?;
    completion.complete_operation(operation)
}

fn create_persistent_send(
    call: &mut Call,
    buffer: Buffer,
    destination: Peer,
    handle: Handle,
    slot: HandleSlot,
) -> MpiResult {
    let (communicator, mode) = (enter_communicator(handle)?, get_send_mode(call));
    communicator.resolve_destination(destination.rank, destination.tag)?;
    let start_send = move || {
        let mut operation = Operation::new(communicator.clone(), false);
        add_send(&mut operation, buffer, destination, mode).map(|()| operation)
    };
    Ok(add_request(Request { operation: None, starter: Some(Arc::new(start_send)) }, slot))
}

fn create_persistent_receive(
    _: &mut Call,
    buffer: Buffer,
    source: Peer,
    handle: Handle,
    slot: HandleSlot,
) -> MpiResult {
    let communicator = enter_communicator(handle)?;
    communicator.create_pattern(source.rank, source.tag)?;
    let starter = Arc::new(move || start_receive(communicator.clone(), buffer, source, false));
    Ok(add_request(Request { operation: None, starter: Some(starter) }, slot))
}

fn exchange_messages(
    _: &mut Call,
    send_buffer: Buffer,
    destination: Peer,
    receive_buffer: Buffer,
    source: Peer,
    handle: Handle,
    status: StatusSlot,
) -> MpiResult {
    let mut operation = start_receive(enter_communicator(handle)?, receive_buffer, source, true)?;
    add_send(&mut operation, send_buffer, destination, SendMode::Standard)?;
    wait_and_write_status(operation, status)
}

/// A probe blocks unless it has a `flag`, and claims the message if it has a `message_slot`.
fn probe_message(
    call: &mut Call,
    source: Peer,
    handle: Handle,
    flag: Option<Output<i32>>,
    message_slot: Option<HandleSlot>,
    status_slot: StatusSlot,
) -> MpiResult {
    let communicator = enter_communicator(handle)?;
    let Some(pattern) = communicator.create_pattern(source.rank, source.tag)? else {
        flag.inspect(|flag| flag.write(1));
        message_slot.inspect(|slot| slot.write_handle(get_abi().no_process_message));
        status_slot.write_status(Status::create_no_process());
        return Ok(Success);
    };
    offer_preemption();
    let info = loop {
        check_cancellation()?;
        match with_simulation(|simulation| simulation.probe(pattern)) {
            None if flag.is_none() => suspend(Wait::Probe(pattern), None),
            info => break info,
        };
    };
    flag.inspect(|flag| flag.write(info.is_some().into()));
    if let Some(info) = info {
        status_slot.write_status(communicator.create_status(info));
        message_slot.inspect(|slot| slot.write_handle(claim_message(communicator, pattern)));
    }
    // A successful probe is idle too, if the program leaves the message where it is.
    call.record_idle(IdleCall::Poll);
    Ok(Success)
}

fn claim_message(communicator: Arc<Communicator>, pattern: Pattern) -> Handle {
    let (handle, id) = (allocate_handle(), with_simulation(|simulation| simulation.start_receive(pattern)));
    MATCHED_MESSAGES.lock().unwrap().insert(handle, (communicator, id));
    handle
}

fn start_matched_receive(buffer: Buffer, slot: HandleSlot, is_blocking: bool) -> MpiResult<Operation> {
    enter_mpi()?;
    let (abi, handle) = (get_abi(), slot.read_handle());
    slot.write_handle(abi.null_message);
    if handle == abi.no_process_message {
        return start_receive(get_communicator(abi.world)?, buffer, Peer { rank: abi.no_process, tag: 0 }, is_blocking);
    }
    let message = MATCHED_MESSAGES.lock().unwrap().remove(&handle);
    let (communicator, id) =
        message.ok_or_else(|| ErrorClass::Request.create_error("the message handle is invalid"))?;
    let mut operation = Operation::new(communicator, is_blocking);
    operation.add_matched_receive(buffer, id)?;
    Ok(operation)
}
