//! The table of this rank's requests. Their handles are its keys, and unknown to the real MPI.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::abi::{Handle, HandleSlot, Status, StatusSlot, get_abi};
use super::error::{ErrorClass, MpiResult, Success};
use super::operation::Operation;
use crate::protocol::CallSite;
use crate::runtime::{Argument, Call};

/// Starts the operation of a persistent request.
pub type Starter = Arc<dyn Fn() -> MpiResult<Operation> + Send + Sync>;

pub struct Request {
    /// `None` if the request is inactive.
    pub operation: Option<Operation>,
    pub starter: Option<Starter>,
}

struct RequestTable {
    requests: BTreeMap<Handle, Request>,
    /// The receives whose requests were freed while they were pending.
    freed_receives: Vec<Operation>,
    last_handle: usize,
}

static TABLE: Mutex<RequestTable> =
    Mutex::new(RequestTable { requests: BTreeMap::new(), freed_receives: Vec::new(), last_handle: 0 });

/// Returns a handle that differs from all earlier ones, and from the predefined ones of both MPIs.
pub fn allocate_handle() -> Handle {
    let mut table = TABLE.lock().unwrap();
    table.last_handle += 1;
    Handle(0x8000_0000 + table.last_handle)
}

pub fn add_request(request: Request, slot: HandleSlot) -> Success {
    let handle = allocate_handle();
    TABLE.lock().unwrap().requests.insert(handle, request);
    slot.write_handle(handle);
    Success
}

/// Runs `access`, which must not suspend the thread, on a request. Returns `None` for `MPI_REQUEST_NULL`.
pub fn with_request<T>(handle: Handle, access: impl FnOnce(&mut Request) -> T) -> MpiResult<Option<T>> {
    if handle == get_abi().null_request {
        return Ok(None);
    }
    let result = TABLE.lock().unwrap().requests.get_mut(&handle).map(access);
    result.map(Some).ok_or_else(|| ErrorClass::Request.create_error("the request is uninitialized or already complete"))
}

pub fn remove_request(slot: HandleSlot) {
    let mut table = TABLE.lock().unwrap();
    let operation = table.requests.remove(&slot.read_handle()).and_then(|request| request.operation);
    if let Some(mut operation) = operation.filter(Operation::has_receive) {
        operation.remove_guards();
        table.freed_receives.push(operation);
    }
    slot.write_handle(get_abi().null_request);
}

/// Delivers the data of freed receives. The program can infer their completion from any later message.
pub fn finish_freed_receives() -> MpiResult<()> {
    let is_complete = |operation: &mut Operation| operation.find_pending_transfer().is_none();
    let operations: Vec<_> = TABLE.lock().unwrap().freed_receives.extract_if(.., is_complete).collect();
    operations.into_iter().try_for_each(|mut operation| operation.finish())
}

/// Returns the call that started the oldest request that is still active.
pub fn find_active_request() -> Option<CallSite> {
    TABLE.lock().unwrap().requests.values().find_map(|request| request.operation.as_ref()?.nonblocking_call.clone())
}

/// How a call's operation completes. The last argument is a request if the function's name starts with `MPI_I`.
pub struct Completion(Option<HandleSlot>);

impl Argument for Completion {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that a nonblocking function has this argument.
        Self(call.function.name.starts_with("MPI_I").then(|| unsafe { HandleSlot::read(call) }))
    }
}

impl Completion {
    pub fn is_blocking(&self) -> bool {
        self.0.is_none()
    }

    pub fn complete_operation(self, operation: Operation) -> MpiResult {
        match self.0 {
            Some(slot) => Ok(add_request(Request { operation: Some(operation), starter: None }, slot)),
            None => wait_for_operation(operation).map(|_| Success),
        }
    }
}

pub fn wait_for_operation(operation: Operation) -> MpiResult<Status> {
    let status = operation.wait_for_status()?;
    finish_freed_receives()?;
    Ok(status)
}

pub fn wait_and_write_status(operation: Operation, slot: StatusSlot) -> MpiResult {
    slot.write_status(wait_for_operation(operation)?);
    Ok(Success)
}
