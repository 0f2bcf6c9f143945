//! Each collective sends every block directly to the rank that needs it. A rank is therefore ordered only after the
//! ranks whose data it gets, which is all that MPI guarantees.

use std::ops::Range;
use std::sync::Arc;

use super::abi::{Handle, get_abi};
use super::blocks::{Blocks, Counts, MixedBlocks, Operands, VaryingBlocks};
use super::buffer::Buffer;
use super::communicator::{Communicator, enter_communicator};
use super::error::{ErrorClass, MpiResult, report_misuse};
use super::operation::Operation;
use super::requests::{Completion, wait_for_operation};
use crate::runtime::{Call, with_simulation};
use crate::simulation::{CollectiveCall, Pattern, SendMode};

// SAFETY: each handler has the parameters of its functions.
intercept_mpi!(unsafe large {
    Bcast | Ibcast => broadcast,
    Gather | Igather => gather::<Buffer>,
    Gatherv | Igatherv => gather::<VaryingBlocks>,
    Scatter | Iscatter => scatter::<Buffer>,
    Scatterv | Iscatterv => scatter::<VaryingBlocks>,
    Allgather | Iallgather => gather_to_all::<Buffer>,
    Allgatherv | Iallgatherv => gather_to_all::<VaryingBlocks>,
    Alltoall | Ialltoall => exchange_all::<Buffer>,
    Alltoallv | Ialltoallv => exchange_all::<VaryingBlocks>,
    Alltoallw | Ialltoallw => exchange_all::<MixedBlocks>,
    Reduce | Ireduce => reduce_to_root,
    Allreduce | Iallreduce | Scan | Iscan | Exscan | Iexscan => reduce_to_all,
    Reduce_scatter_block | Ireduce_scatter_block => reduce_and_scatter_blocks,
    Reduce_scatter | Ireduce_scatter => reduce_and_scatter,
});
// SAFETY: the handler has the parameters of its functions.
intercept_mpi!(unsafe plain { Barrier | Ibarrier => synchronize, });

/// One rank's part of a collective. Each `usize` is a rank in the communicator.
pub struct Collective {
    pub operation: Operation,
    pub sequence: u64,
    largest_block_length: usize,
    /// An empty block is no message, except in a barrier.
    is_barrier: bool,
}

impl Collective {
    /// Enters the communicator's next collective, and checks that it matches those of the other members.
    pub fn enter(
        communicator: Arc<Communicator>,
        root: Option<usize>,
        reduction: Option<Handle>,
        is_blocking: bool,
    ) -> MpiResult<Self> {
        if reduction.is_some_and(|handle| [Handle(0), get_abi().null_operation].contains(&handle)) {
            return Err(ErrorClass::Operation.create_error("the operation is invalid"));
        }
        let mut operation = Operation::new(communicator, is_blocking);
        (operation.is_collective, operation.reduction) = (true, reduction);
        let sequence = with_simulation(|simulation| {
            let name = simulation.get_call_site().function;
            let (root, operation_name) =
                (root.map(|root| root as u32), reduction.map(|handle| get_abi().get_operation_name(handle)));
            simulation
                .enter_collective(operation.communicator.id, CollectiveCall { name, root, operation: operation_name })
        });
        let sequence = sequence.unwrap_or_else(|finding| report_misuse(finding));
        Ok(Self { operation, sequence, largest_block_length: 0, is_barrier: false })
    }

    fn get_rank(&self) -> usize {
        self.operation.communicator.rank
    }

    fn get_all_ranks(&self) -> Range<usize> {
        0..self.operation.communicator.get_size()
    }

    fn get_tag(&self) -> i32 {
        (self.sequence % (1 << 31)) as i32
    }

    fn is_transmitted(&mut self, block: Buffer) -> MpiResult<bool> {
        let length = block.validate()?.1;
        self.largest_block_length = self.largest_block_length.max(length);
        Ok(length > 0 || self.is_barrier)
    }

    fn send_blocks(&mut self, blocks: impl IntoIterator<Item = (usize, Buffer)>) -> MpiResult<()> {
        for (rank, block) in blocks {
            if self.is_transmitted(block)? {
                self.operation.add_send(
                    block,
                    self.operation.communicator.members[rank],
                    self.get_tag(),
                    SendMode::Buffered,
                )?;
            }
        }
        Ok(())
    }

    fn receive_blocks(&mut self, blocks: impl IntoIterator<Item = (usize, Buffer)>) -> MpiResult<()> {
        for (rank, block) in blocks {
            if self.is_transmitted(block)? {
                let communicator = &self.operation.communicator;
                let (context, source) = (communicator.get_context(true), Some(communicator.members[rank]));
                self.operation.add_receive(block, Pattern { context, source, tag: Some(self.get_tag()) })?;
            }
        }
        Ok(())
    }

    /// Makes the operation wait until all members have entered.
    pub fn add_synchronization(&mut self) {
        let id = self.operation.communicator.id;
        self.operation.add_transfer(with_simulation(|simulation| simulation.start_synchronization(id, self.sequence)));
    }

    fn complete(mut self, completion: Completion) -> MpiResult {
        if !self.is_barrier && with_simulation(|simulation| simulation.choose_synchronous(self.largest_block_length)) {
            self.add_synchronization();
        }
        completion.complete_operation(self.operation)
    }
}

fn repeat_block(ranks: impl IntoIterator<Item = usize>, block: Buffer) -> impl Iterator<Item = (usize, Buffer)> {
    ranks.into_iter().map(move |rank| (rank, block))
}

fn enter_unrooted(handle: Handle, reduction: Option<Handle>, completion: &Completion) -> MpiResult<Collective> {
    Collective::enter(enter_communicator(handle)?, None, reduction, completion.is_blocking())
}

fn enter_rooted(
    handle: Handle,
    root: i32,
    reduction: Option<Handle>,
    completion: &Completion,
) -> MpiResult<(Collective, usize)> {
    let communicator = enter_communicator(handle)?;
    let root = communicator.validate_rank(root, "root", ErrorClass::Root)?;
    Ok((Collective::enter(communicator, Some(root), reduction, completion.is_blocking())?, root))
}

fn synchronize(_: &mut Call, handle: Handle, completion: Completion) -> MpiResult {
    let mut collective = enter_unrooted(handle, None, &completion)?;
    collective.is_barrier = true;
    // SAFETY: the buffer has no elements.
    let empty_block = unsafe { Buffer::new(0, 0, get_abi().byte) };
    collective.send_blocks(repeat_block(collective.get_all_ranks(), empty_block))?;
    collective.receive_blocks(repeat_block(collective.get_all_ranks(), empty_block))?;
    collective.complete(completion)
}

fn broadcast(_: &mut Call, buffer: Buffer, root: i32, handle: Handle, completion: Completion) -> MpiResult {
    let (mut collective, root) = enter_rooted(handle, root, None, &completion)?;
    if collective.get_rank() == root {
        collective.send_blocks(repeat_block(collective.get_all_ranks().filter(|&rank| rank != root), buffer))?;
    } else {
        collective.receive_blocks([(root, buffer)])?;
    }
    collective.complete(completion)
}

fn gather<B: Blocks>(
    _: &mut Call,
    input: Buffer,
    output: B,
    root: i32,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let (mut collective, root) = enter_rooted(handle, root, None, &completion)?;
    let mut own_block = input;
    if collective.get_rank() == root {
        // SAFETY: the output is significant in the root.
        let blocks = unsafe { output.split_blocks(collective.get_all_ranks().end) }?;
        own_block = if input.is_in_place() { blocks[root] } else { input };
        collective.receive_blocks(blocks.into_iter().enumerate())?;
    }
    collective.send_blocks([(root, own_block)])?;
    collective.complete(completion)
}

fn scatter<B: Blocks>(
    _: &mut Call,
    input: B,
    output: Buffer,
    root: i32,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let (mut collective, root) = enter_rooted(handle, root, None, &completion)?;
    let is_in_place = collective.get_rank() == root && output.is_in_place();
    if collective.get_rank() == root {
        // SAFETY: the input is significant in the root.
        let blocks = unsafe { input.split_blocks(collective.get_all_ranks().end) }?;
        collective.send_blocks(blocks.into_iter().enumerate().filter(|&(rank, _)| !is_in_place || rank != root))?;
    }
    collective.receive_blocks((!is_in_place).then_some((root, output)))?;
    collective.complete(completion)
}

fn gather_to_all<B: Blocks>(
    _: &mut Call,
    input: Buffer,
    output: B,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let mut collective = enter_unrooted(handle, None, &completion)?;
    // SAFETY: the output is significant in every rank.
    let blocks = unsafe { output.split_blocks(collective.get_all_ranks().end) }?;
    let own_block = if input.is_in_place() { blocks[collective.get_rank()] } else { input };
    collective.send_blocks(repeat_block(collective.get_all_ranks(), own_block))?;
    collective.receive_blocks(blocks.into_iter().enumerate())?;
    collective.complete(completion)
}

fn exchange_all<B: Blocks>(_: &mut Call, input: B, output: B, handle: Handle, completion: Completion) -> MpiResult {
    let mut collective = enter_unrooted(handle, None, &completion)?;
    let (input, rank_count) = (if input.is_in_place() { &output } else { &input }, collective.get_all_ranks().end);
    // SAFETY: both are significant in every rank.
    let (input_blocks, output_blocks) = unsafe { (input.split_blocks(rank_count)?, output.split_blocks(rank_count)?) };
    collective.send_blocks(input_blocks.into_iter().enumerate())?;
    collective.receive_blocks(output_blocks.into_iter().enumerate())?;
    collective.complete(completion)
}

fn reduce_to_root(
    _: &mut Call,
    operands: Operands,
    reduction: Handle,
    root: i32,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let (mut collective, root) = enter_rooted(handle, root, Some(reduction), &completion)?;
    collective.send_blocks([(root, operands.input)])?;
    if collective.get_rank() == root {
        collective.receive_blocks(repeat_block(collective.get_all_ranks(), operands.output))?;
    }
    collective.complete(completion)
}

/// `MPI_Allreduce` and the scans differ only in which ranks contribute to each result.
fn reduce_to_all(
    call: &mut Call,
    operands: Operands,
    reduction: Handle,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let mut collective = enter_unrooted(handle, Some(reduction), &completion)?;
    let (rank, rank_count) = (collective.get_rank(), collective.get_all_ranks().end);
    let (destinations, sources) = match call.function.name {
        name if name.contains("reduce") => (0..rank_count, 0..rank_count),
        name if name.contains("xscan") => (rank + 1..rank_count, 0..rank),
        _ => (rank..rank_count, 0..rank + 1),
    };
    collective.send_blocks(repeat_block(destinations, operands.input))?;
    collective.receive_blocks(repeat_block(sources, operands.output))?;
    collective.complete(completion)
}

fn reduce_and_scatter_blocks(
    _: &mut Call,
    operands: Operands,
    reduction: Handle,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let mut collective = enter_unrooted(handle, Some(reduction), &completion)?;
    // SAFETY: the input has a block for each rank.
    let blocks = unsafe { operands.input.split_blocks(collective.get_all_ranks().end) }?;
    collective.send_blocks(blocks.into_iter().enumerate())?;
    collective.receive_blocks(repeat_block(collective.get_all_ranks(), operands.output))?;
    collective.complete(completion)
}

#[expect(clippy::too_many_arguments, reason = "these are the parameters of MPI_Reduce_scatter")]
fn reduce_and_scatter(
    _: &mut Call,
    input: usize,
    output: usize,
    counts: Counts,
    datatype: Handle,
    reduction: Handle,
    handle: Handle,
    completion: Completion,
) -> MpiResult {
    let mut collective = enter_unrooted(handle, Some(reduction), &completion)?;
    let mut offset = 0;
    // SAFETY: there is a count for each rank, and the input has the sum of them.
    unsafe {
        let operands = Operands::new(input, output, counts.read_element(collective.get_rank()), datatype);
        for rank in collective.get_all_ranks() {
            collective.send_blocks([(rank, operands.input.select_elements(offset, counts.read_element(rank))?)])?;
            offset += counts.read_element(rank);
        }
        collective.receive_blocks(repeat_block(collective.get_all_ranks(), operands.output))?;
    }
    collective.complete(completion)
}

/// Gathers `values`, which are equally many in each rank, to all ranks. Returns the collective's sequence number too.
pub fn gather_integers(communicator: &Arc<Communicator>, values: &[i32]) -> MpiResult<(u64, Vec<i32>)> {
    let mut collective = Collective::enter(communicator.clone(), None, None, true)?;
    let (sequence, byte_count) = (collective.sequence, size_of_val(values) as i64);
    let mut gathered = vec![0_i32; values.len() * communicator.get_size()];
    // SAFETY: both arrays outlive the blocking operation, and `gathered` has a block for each rank.
    unsafe {
        collective.send_blocks(repeat_block(
            collective.get_all_ranks(),
            Buffer::new(values.as_ptr() as usize, byte_count, get_abi().byte),
        ))?;
        let output = Buffer::new(gathered.as_mut_ptr() as usize, byte_count, get_abi().byte);
        collective.receive_blocks(output.split_blocks(communicator.get_size())?.into_iter().enumerate())?;
    }
    wait_for_operation(collective.operation)?;
    Ok((sequence, gathered))
}
