//! A program's message buffer: an address, a count and a datatype.

use super::abi::{Count, Handle, get_abi};
use super::datatype::{Datatype, PACKING_COMMUNICATOR, get_datatype};
use super::error::{ErrorClass, MpiResult};
use crate::runtime::scheduling::{reject_call, run_program_code};
use crate::runtime::{Argument, Call};

const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Valid until its operation completes, as MPI requires of the program.
#[derive(Clone, Copy)]
pub struct Buffer {
    address: usize,
    count: i64,
    datatype: Handle,
}

/// The three arguments `void *buffer, int count, MPI_Datatype datatype`.
impl Argument for Buffer {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the three arguments.
        unsafe { Self::new(call.read_word(), Count::read(call).0, Handle::read(call)) }
    }
}

impl Buffer {
    /// # Safety
    /// The arguments must describe the program's memory, as in a call to MPI.
    pub unsafe fn new(address: usize, count: i64, datatype: Handle) -> Self {
        Self { address, count, datatype }
    }

    pub fn is_in_place(self) -> bool {
        self.address == get_abi().in_place
    }

    pub fn get_count(self) -> i64 {
        self.count
    }

    /// Returns the `count` elements that start `offset` elements after this buffer's start.
    ///
    /// # Safety
    /// They must be in the program's buffer.
    pub unsafe fn select_elements(self, offset: i64, count: i64) -> MpiResult<Self> {
        let byte_offset = (offset as isize).wrapping_mul(get_datatype(self.datatype)?.extent);
        Ok(Self { address: self.address.wrapping_add_signed(byte_offset), count, ..self })
    }

    /// Returns as many of the first elements as fit in `byte_count` bytes, and at least one.
    pub fn select_prefix(self, byte_count: usize) -> MpiResult<Self> {
        let count = (byte_count / get_datatype(self.datatype)?.size.max(1)).max(1);
        Ok(Self { count: self.count.min(count as i64), ..self })
    }

    /// Returns the datatype and the packed length.
    pub fn validate(self) -> MpiResult<(std::sync::Arc<Datatype>, usize)> {
        let datatype = get_datatype(self.datatype)?;
        let Ok(count) = usize::try_from(self.count) else {
            return Err(ErrorClass::Count.create_error(format!("the count is {}", self.count)));
        };
        if count > 0 && ((datatype.is_basic && self.address == 0) || self.is_in_place()) {
            return Err(ErrorClass::Buffer.create_error("the buffer's address is invalid"));
        }
        let length = count.saturating_mul(datatype.size);
        Ok((datatype, length))
    }

    pub fn pack(self) -> MpiResult<Vec<u8>> {
        let (datatype, length) = self.validate()?;
        if length > MAX_MESSAGE_BYTES {
            reject_call(&format!("a message of over {} MiB", MAX_MESSAGE_BYTES >> 20));
        }
        let (mut bytes, mut position) = (vec![0_u8; length], 0_i32);
        // SAFETY: the buffer is valid, and `bytes` has its packed length.
        unsafe {
            match length {
                0 => {}
                _ if datatype.is_basic => bytes.as_mut_ptr().copy_from(self.address as *const u8, length),
                _ => {
                    let communicator = PACKING_COMMUNICATOR.wait().0;
                    call_mpi!(Pack(
                        self.address,
                        self.count,
                        self.datatype.0,
                        bytes.as_mut_ptr(),
                        length,
                        &raw mut position,
                        communicator
                    ));
                }
            }
        }
        Ok(bytes)
    }

    /// Fills the start of the buffer. Bytes beyond its capacity are ignored.
    pub fn unpack(self, bytes: &[u8]) -> MpiResult<()> {
        let (datatype, capacity) = self.validate()?;
        let bytes = &bytes[..bytes.len().min(capacity)];
        if bytes.is_empty() {
            return Ok(());
        }
        if datatype.is_basic {
            // SAFETY: the buffer is valid, and has room for `bytes`.
            unsafe { (self.address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
            return Ok(());
        }
        // `MPI_Unpack` takes only whole elements, so the rest of the last one keeps its value.
        let prefix = Self { count: bytes.len().div_ceil(datatype.size) as i64, ..self };
        let mut elements = prefix.pack()?;
        elements[..bytes.len()].copy_from_slice(bytes);
        let (mut position, communicator) = (0_i32, PACKING_COMMUNICATOR.wait().0);
        // SAFETY: `elements` is the packed form of `prefix`.
        unsafe {
            call_mpi!(Unpack(
                elements.as_ptr(),
                elements.len(),
                &raw mut position,
                self.address,
                prefix.count,
                self.datatype.0,
                communicator
            ))
        };
        Ok(())
    }

    /// Replaces the buffer's contents with `operand`, in packed form, combined with them by `operation`.
    pub fn reduce_from(self, operand: &[u8], operation: Handle) -> MpiResult<()> {
        let (datatype, _) = self.validate()?;
        let last_offset = (self.count.max(1) as isize - 1) * datatype.extent;
        let mut storage = vec![0_u128; (last_offset.unsigned_abs() + datatype.true_extent).div_ceil(size_of::<u128>())];
        let address = (storage.as_mut_ptr() as usize).wrapping_add_signed(-datatype.true_start - last_offset.min(0));
        Self { address, ..self }.unpack(operand)?;
        // SAFETY: `storage` spans every byte of the elements at `address`.
        run_program_code(|| unsafe {
            call_mpi!(Reduce_local(address, self.address, self.count, datatype.handle.0, operation.0))
        });
        Ok(())
    }
}
