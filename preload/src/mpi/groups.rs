//! A group is a list of world ranks. The real MPI cannot provide one, because its world has one process.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::abi::{Handle, HandleSlot, UNDEFINED, get_abi};
use super::communicator::get_communicator;
use super::error::{ErrorClass, MpiResult, Success};
use super::requests::allocate_handle;
use crate::runtime::{Argument, Array, Call, Output, with_simulation};

// SAFETY: each handler has the parameters of its functions.
intercept_mpi!(unsafe plain {
    Comm_group => |_: &mut Call, handle, slot| {
        get_communicator(handle).map(|communicator| create_group(communicator.members.clone(), slot))
    },
    Group_size => |_: &mut Call, handle, size| {
        get_group(handle).map(|members| write_result(size, members.len() as i32))
    },
    Group_rank => |_: &mut Call, handle, rank| {
        let own_rank = with_simulation(|simulation| simulation.get_current_rank());
        get_group(handle).map(|members| write_result(rank, find_rank(&members, own_rank)))
    },
    Group_incl | Group_excl => |call: &mut Call, handle, Elements::<i32>(ranks), slot| {
        select_ranks(call, handle, ranks, slot)
    },
    Group_range_incl | Group_range_excl => select_ranges,
    Group_union | Group_intersection | Group_difference => combine_groups,
    Group_translate_ranks => translate_ranks,
    Group_compare => |_: &mut Call, left, right, result| -> MpiResult {
        Ok(write_result(result, compare_members(&get_group(left)?, &get_group(right)?, IDENTICAL)))
    },
    Group_free => free_group,
});

/// The results of a comparison, which are the same in both MPIs.
pub const IDENTICAL: i32 = 0;
pub const CONGRUENT: i32 = 1;
const SIMILAR: i32 = 2;
const UNEQUAL: i32 = 3;

static GROUPS: Mutex<BTreeMap<Handle, Vec<u32>>> = Mutex::new(BTreeMap::new());

/// The two arguments `int count, const T elements[]`.
pub struct Elements<T>(pub Vec<T>);

impl<T: Copy> Argument for Elements<T> {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the two arguments, and MPI requires `count` elements.
        unsafe {
            let count = i32::read(call).max(0) as usize;
            Self(Array::read(call).to_vec(count))
        }
    }
}

pub fn write_result(output: Output<i32>, value: i32) -> Success {
    output.write(value);
    Success
}

pub fn get_group(handle: Handle) -> MpiResult<Vec<u32>> {
    let members =
        if handle == get_abi().empty_group { Some(Vec::new()) } else { GROUPS.lock().unwrap().get(&handle).cloned() };
    members.ok_or_else(|| ErrorClass::Group.create_error("the group is invalid"))
}

/// Returns `equal_result` if both lists are the same.
pub fn compare_members(left: &[u32], right: &[u32], equal_result: i32) -> i32 {
    match left.len() == right.len() && left.iter().all(|rank| right.contains(rank)) {
        true if left == right => equal_result,
        true => SIMILAR,
        false => UNEQUAL,
    }
}

fn find_rank(members: &[u32], world_rank: u32) -> i32 {
    members.iter().position(|&member| member == world_rank).map_or(UNDEFINED, |index| index as i32)
}

fn get_member(members: &[u32], rank: i32) -> MpiResult<u32> {
    let member = usize::try_from(rank).ok().and_then(|index| members.get(index).copied());
    member.ok_or_else(|| ErrorClass::Rank.create_error(format!("rank {rank} is not in a group of {}", members.len())))
}

fn create_group(members: Vec<u32>, slot: HandleSlot) -> Success {
    let handle = if members.is_empty() { get_abi().empty_group } else { allocate_handle() };
    GROUPS.lock().unwrap().insert(handle, members);
    slot.write_handle(handle);
    Success
}

fn select_ranks(call: &mut Call, handle: Handle, ranks: Vec<i32>, slot: HandleSlot) -> MpiResult {
    let mut members = get_group(handle)?;
    let selected: Vec<u32> = ranks.into_iter().map(|rank| get_member(&members, rank)).collect::<MpiResult<_>>()?;
    if (1..selected.len()).any(|index| selected[..index].contains(&selected[index])) {
        return Err(ErrorClass::Rank.create_error("a rank is listed twice"));
    }
    members.retain(|member| !selected.contains(member));
    Ok(create_group(if call.function.name.ends_with("incl") { selected } else { members }, slot))
}

fn select_ranges(call: &mut Call, handle: Handle, Elements(ranges): Elements<[i32; 3]>, slot: HandleSlot) -> MpiResult {
    let (size, mut ranks) = (get_group(handle)?.len(), Vec::new());
    for [first, last, stride] in ranges {
        let is_within = |rank: &i32| if stride > 0 { *rank <= last } else { *rank >= last };
        // A longer sequence contains an invalid or repeated rank.
        ranks.extend(
            std::iter::successors(Some(first), |rank| rank.checked_add(stride)).take_while(is_within).take(size + 1),
        );
    }
    select_ranks(call, handle, ranks, slot)
}

fn combine_groups(call: &mut Call, left: Handle, right: Handle, slot: HandleSlot) -> MpiResult {
    let (mut left, mut right) = (get_group(left)?, get_group(right)?);
    match call.function.name {
        "MPI_Group_intersection" => left.retain(|rank| right.contains(rank)),
        "MPI_Group_difference" => left.retain(|rank| !right.contains(rank)),
        _ => {
            right.retain(|rank| !left.contains(rank));
            left.extend(right);
        }
    }
    Ok(create_group(left, slot))
}

fn translate_ranks(
    _: &mut Call,
    source: Handle,
    Elements(ranks): Elements<i32>,
    target: Handle,
    results: Array<i32>,
) -> MpiResult {
    let (source, target) = (get_group(source)?, get_group(target)?);
    let translate_rank =
        |rank| if rank == get_abi().no_process { Ok(rank) } else { Ok(find_rank(&target, get_member(&source, rank)?)) };
    // SAFETY: there is a result for each rank.
    unsafe { results.write(ranks.into_iter().map(translate_rank).collect::<MpiResult<Vec<_>>>()?) };
    Ok(Success)
}

fn free_group(_: &mut Call, slot: HandleSlot) -> MpiResult {
    get_group(slot.read_handle())?;
    GROUPS.lock().unwrap().remove(&slot.read_handle());
    slot.write_handle(get_abi().null_group);
    Ok(Success)
}
