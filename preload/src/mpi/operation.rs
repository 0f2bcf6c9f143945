//! An operation is the transfers of one call: a send, a receive, an exchange or a collective.
//!
//! Data is packed when the operation starts, and unpacked when the program learns that it is complete.

use std::sync::Arc;

use super::abi::{Handle, Status};
use super::buffer::Buffer;
use super::communicator::Communicator;
use super::error::{ERROR_SCOPE, ErrorClass, MpiError, MpiResult, describe_call, report_misuse, report_warning};
use crate::protocol::{CallSite, WarningKind};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, suspend};
use crate::runtime::state_hash::hash_bytes;
use crate::runtime::with_simulation;
use crate::simulation::{
    Message, OutgoingMessage, Pattern, SendMode, TransferId, Wait, are_signatures_compatible, describe_signature,
};

/// Only the start of a receive buffer is watched, because programs often declare more room than they have.
const WATCHED_RECEIVE_BYTES: usize = 64;

/// A buffer that the program must not change, and the hash of its contents.
struct Guard(Buffer, u64);

pub struct Operation {
    pub communicator: Arc<Communicator>,
    pub status: Status,
    pub is_collective: bool,
    /// The operation that combines all received messages, in their order, into the first one's buffer.
    pub reduction: Option<Handle>,
    /// The call that started it, if that call returns before it is complete.
    pub nonblocking_call: Option<CallSite>,
    transfers: Vec<(TransferId, Option<Buffer>)>,
    send_guards: Vec<Guard>,
    receive_guards: Vec<Guard>,
}

impl Guard {
    fn is_intact(&self) -> bool {
        self.0.pack().is_ok_and(|bytes| hash_bytes(0, &bytes) == self.1)
    }
}

impl Operation {
    /// Creates an empty operation, after a point of preemption.
    pub fn new(communicator: Arc<Communicator>, is_blocking: bool) -> Self {
        with_simulation(|simulation| simulation.end_idle_loop());
        offer_preemption();
        Self {
            communicator,
            status: Status::create_empty(),
            is_collective: false,
            reduction: None,
            nonblocking_call: (!is_blocking).then(|| with_simulation(|simulation| simulation.get_call_site())),
            transfers: Vec::new(),
            send_guards: Vec::new(),
            receive_guards: Vec::new(),
        }
    }

    /// `to` is a world rank.
    pub fn add_send(&mut self, buffer: Buffer, to: u32, tag: i32, mode: SendMode) -> MpiResult<()> {
        let (fields, bytes) = (buffer.validate()?.0.fields.clone(), buffer.pack()?);
        if self.nonblocking_call.is_some() {
            self.send_guards.push(Guard(buffer, hash_bytes(0, &bytes)));
        }
        let message = OutgoingMessage {
            context: self.communicator.get_context(self.is_collective),
            to,
            tag,
            bytes,
            fields,
            mode,
        };
        self.add_transfer(with_simulation(|simulation| simulation.start_send(message)));
        Ok(())
    }

    pub fn add_receive(&mut self, buffer: Buffer, pattern: Pattern) -> MpiResult<()> {
        buffer.validate()?;
        self.add_matched_receive(buffer, with_simulation(|simulation| simulation.start_receive(pattern)))
    }

    pub fn add_matched_receive(&mut self, buffer: Buffer, id: TransferId) -> MpiResult<()> {
        if self.nonblocking_call.is_some() {
            let prefix = buffer.select_prefix(WATCHED_RECEIVE_BYTES)?;
            self.receive_guards.push(Guard(prefix, hash_bytes(0, &prefix.pack()?)));
        }
        self.transfers.push((id, Some(buffer)));
        Ok(())
    }

    pub fn add_transfer(&mut self, id: Option<TransferId>) {
        self.transfers.extend(id.map(|id| (id, None)));
    }

    pub fn has_receive(&self) -> bool {
        self.transfers.iter().any(|(_, buffer)| buffer.is_some())
    }

    /// Stops watching the buffers, because the program has freed the request and cannot know when it is complete.
    pub fn remove_guards(&mut self) {
        (self.send_guards, self.receive_guards) = Default::default();
    }

    /// Returns the first transfer that is still pending, or `None` if the operation is complete.
    pub fn find_pending_transfer(&self) -> Option<TransferId> {
        with_simulation(|simulation| {
            self.transfers.iter().map(|&(id, _)| id).find(|&id| !simulation.is_transfer_complete(id))
        })
    }

    pub fn cancel_receive(&mut self) {
        for &(id, _) in &self.transfers {
            self.status.is_cancelled |= with_simulation(|simulation| simulation.cancel_receive(id));
        }
    }

    /// Blocks until the operation is complete, and returns its status.
    pub fn wait_for_status(mut self) -> MpiResult<Status> {
        while let Some(id) = self.find_pending_transfer() {
            wait_for_any_transfer(vec![id]).inspect_err(|_| self.cancel_receive())?;
        }
        self.finish()?;
        Ok(self.status)
    }

    /// Delivers the data of a complete operation. A second call does nothing.
    pub fn finish(&mut self) -> MpiResult<()> {
        ERROR_SCOPE.set(Some(self.communicator.handle));
        self.check_guards();
        let mut received = Vec::new();
        for (id, buffer) in std::mem::take(&mut self.transfers) {
            received.extend(with_simulation(|simulation| simulation.finish_transfer(id)).zip(buffer));
        }
        for (index, (message, buffer)) in received.iter().rev().enumerate() {
            self.check_message(message, *buffer)?;
            match self.reduction {
                Some(operation) if index > 0 => buffer.reduce_from(&message.bytes, operation)?,
                _ => buffer.unpack(&message.bytes)?,
            }
            if !self.is_collective {
                self.status = self.communicator.create_status(message.get_info());
            }
        }
        if !received.is_empty() {
            offer_preemption();
        }
        Ok(())
    }

    fn check_guards(&mut self) {
        let Some(call) = &self.nonblocking_call else { return };
        if !self.send_guards.iter().all(Guard::is_intact) {
            let problem = format!("the send buffer of {} has changed before its completion", call.function);
            report_misuse(describe_call(&problem, Some(call.clone())));
        }
        if !self.receive_guards.iter().all(Guard::is_intact) {
            let problem = format!("the receive buffer of {} has changed before its completion", call.function);
            report_warning(WarningKind::ChangedReceiveBuffer, &problem, call.clone());
        }
        self.remove_guards();
    }

    fn check_message(&self, message: &Message, buffer: Buffer) -> MpiResult<()> {
        let ((datatype, capacity), info) = (buffer.validate()?, message.get_info());
        let describe_lengths =
            || format!("rank {} sent {} bytes, but the receive buffer has {capacity}", info.source, info.length);
        if info.length > capacity {
            let finding = describe_call(
                &format!("the message is truncated: {}", describe_lengths()),
                Some(message.get_send_site()),
            );
            return Err(MpiError::Invalid(ErrorClass::Truncation, finding.into()));
        }
        if !are_signatures_compatible(&message.fields, &datatype.fields, info.length) {
            let (sent, expected) = (describe_signature(&message.fields), describe_signature(&datatype.fields));
            let problem = format!("rank {} sent {sent}, but they are received as {expected}", info.source);
            report_warning(WarningKind::TypeMismatch, &problem, message.get_send_site());
        } else if self.is_collective && info.length < capacity {
            report_warning(WarningKind::TypeMismatch, &describe_lengths(), message.get_send_site());
        }
        Ok(())
    }
}

/// Suspends the thread until one of the transfers may be complete.
pub fn wait_for_any_transfer(ids: Vec<TransferId>) -> MpiResult<()> {
    check_cancellation()?;
    suspend(Wait::Transfers(ids), None);
    Ok(())
}
