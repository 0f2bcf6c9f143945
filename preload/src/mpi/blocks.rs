//! The buffers of collectives that have one block for each rank.

use super::abi::{Count, Handle, HandleSlot, get_abi};
use super::buffer::Buffer;
use super::error::MpiResult;
use crate::runtime::{Argument, Call};

pub trait Blocks: Argument {
    fn is_in_place(&self) -> bool;

    /// # Safety
    /// The arguments must be significant in this rank, and `rank_count` must be the size of the call's communicator.
    unsafe fn split_blocks(&self, rank_count: usize) -> MpiResult<Vec<Buffer>>;
}

/// An array of `int`s, or of 64-bit integers in a large-count function.
#[derive(Clone, Copy)]
pub struct Counts {
    address: usize,
    is_large: bool,
}

impl Argument for Counts {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self { address: unsafe { call.read_word() }, is_large: call.function.has_large_counts }
    }
}

impl Counts {
    /// # Safety
    /// The array must have more than `index` elements.
    pub unsafe fn read_element(self, index: usize) -> i64 {
        // SAFETY: the caller guarantees the index.
        unsafe {
            if self.is_large {
                *(self.address as *const i64).add(index)
            } else {
                (*(self.address as *const i32).add(index)).into()
            }
        }
    }
}

/// Consecutive blocks of one size.
impl Blocks for Buffer {
    fn is_in_place(&self) -> bool {
        Buffer::is_in_place(*self)
    }

    unsafe fn split_blocks(&self, rank_count: usize) -> MpiResult<Vec<Buffer>> {
        let count = self.get_count();
        // SAFETY: the buffer has a block for each rank.
        (0..rank_count as i64).map(|index| unsafe { self.select_elements(index.wrapping_mul(count), count) }).collect()
    }
}

/// The arguments `buffer, counts, displacements, datatype` of a `v` collective.
pub struct VaryingBlocks(usize, Counts, Counts, Handle);

impl Argument for VaryingBlocks {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the four arguments.
        unsafe { Self(call.read_word(), Counts::read(call), Counts::read(call), Handle::read(call)) }
    }
}

impl Blocks for VaryingBlocks {
    fn is_in_place(&self) -> bool {
        self.0 == get_abi().in_place
    }

    unsafe fn split_blocks(&self, rank_count: usize) -> MpiResult<Vec<Buffer>> {
        let Self(address, counts, offsets, datatype) = *self;
        // SAFETY: each array has an element for each rank.
        let select_block = |index| unsafe {
            Buffer::new(address, 0, datatype).select_elements(offsets.read_element(index), counts.read_element(index))
        };
        (0..rank_count).map(select_block).collect()
    }
}

/// The arguments `buffer, counts, displacements, datatypes` of `MPI_Alltoallw`. Its displacements count bytes.
pub struct MixedBlocks(usize, Counts, Counts, HandleSlot);

impl Argument for MixedBlocks {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the four arguments.
        unsafe { Self(call.read_word(), Counts::read(call), Counts::read(call), HandleSlot::read(call)) }
    }
}

impl Blocks for MixedBlocks {
    fn is_in_place(&self) -> bool {
        self.0 == get_abi().in_place
    }

    unsafe fn split_blocks(&self, rank_count: usize) -> MpiResult<Vec<Buffer>> {
        let Self(address, counts, offsets, datatypes) = *self;
        // SAFETY: each array has an element for each rank.
        let select_block = |index| unsafe {
            let (address, count) =
                (address.wrapping_add_signed(offsets.read_element(index) as isize), counts.read_element(index));
            Buffer::new(
                address,
                count,
                if count == 0 { get_abi().byte } else { datatypes.get_element(index).read_handle() },
            )
        };
        Ok((0..rank_count).map(select_block).collect())
    }
}

/// The arguments `input, output, count, datatype` of a reduction. With `MPI_IN_PLACE`, the input is the output.
pub struct Operands {
    pub input: Buffer,
    pub output: Buffer,
}

impl Operands {
    /// # Safety
    /// The arguments must describe the program's memory, as in a call to MPI.
    pub unsafe fn new(input: usize, output: usize, count: i64, datatype: Handle) -> Self {
        let input = if input == get_abi().in_place { output } else { input };
        // SAFETY: the caller guarantees the arguments.
        unsafe { Self { input: Buffer::new(input, count, datatype), output: Buffer::new(output, count, datatype) } }
    }
}

impl Argument for Operands {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the four arguments.
        unsafe { Self::new(call.read_word(), call.read_word(), Count::read(call).0, Handle::read(call)) }
    }
}
