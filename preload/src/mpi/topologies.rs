//! Cartesian and graph topologies. No rank is ever reordered.

use std::sync::Arc;

use super::abi::{Handle, HandleSlot, UNDEFINED, get_abi};
use super::collectives::gather_integers;
use super::communicator::{Communicator, enter_communicator, get_communicator};
use super::constructors::{create_communicator, synchronize_members};
use super::error::{ErrorClass, MpiError, MpiResult, Success};
use super::groups::{Elements, write_result};
use crate::runtime::{Argument, Array, Call, Output};
use crate::simulation::topology::{Grid, Topology};

type Integers = Array<i32>;
type Edges = Vec<(i32, i32)>;

// SAFETY: each handler has the parameters of its function.
intercept_mpi!(unsafe plain {
    Topo_test => get_topology_kind,
    Cart_create => create_grid,
    Cart_sub => create_subgrid,
    Cart_map => |_: &mut Call, handle, Elements::<i32>(sizes), _periods: usize, rank| {
        map_rank(handle, sizes.iter().product(), rank)
    },
    Cartdim_get => |_: &mut Call, handle, count| {
        get_grid(handle).map(|(_, grid)| write_result(count, grid.sizes.len() as i32))
    },
    Cart_get => describe_grid,
    Cart_coords => get_coordinates,
    Cart_rank => get_grid_rank,
    Cart_shift => shift_rank,
    Graph_create => create_graph,
    Graph_map => |_: &mut Call, handle, node_count, _index: usize, _edges: usize, rank| {
        map_rank(handle, node_count, rank)
    },
    Graphdims_get => count_graph,
    Graph_get => describe_graph,
    Graph_neighbors_count => |_: &mut Call, handle, rank, count| {
        list_neighbours(handle, rank).map(|ranks| write_result(count, ranks.len() as i32))
    },
    Graph_neighbors => |_: &mut Call, handle, rank, output: OutputList| {
        list_neighbours(handle, rank).map(|ranks| output.write_values(ranks))
    },
    Dist_graph_create_adjacent => create_adjacent_graph,
    Dist_graph_create => create_distributed_graph,
    Dist_graph_neighbors_count => count_edges,
    Dist_graph_neighbors => describe_edges,
});

/// An output array, and the number of elements that the program says it has room for.
struct OutputList(i32, Integers);

/// The two arguments `int capacity, int values[]`.
impl Argument for OutputList {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the two arguments.
        unsafe { Self(i32::read(call), Array::read(call)) }
    }
}

impl OutputList {
    fn write_values(self, values: impl IntoIterator<Item = i32>) -> Success {
        // SAFETY: the capacity is the argument that MPI defines for this array.
        unsafe { self.1.write(values.into_iter().take(self.0.max(0) as usize)) };
        Success
    }
}

fn create_topology_error() -> MpiError {
    ErrorClass::Topology.create_error("the communicator does not have that topology")
}

fn get_topology_kind(_: &mut Call, handle: Handle, result: Output<i32>) -> MpiResult {
    let kind = match get_communicator(handle)?.topology {
        Topology::None => UNDEFINED,
        Topology::Cartesian(_) => get_abi().select(1, 2),
        Topology::Graph { .. } => get_abi().select(2, 1),
        Topology::DistributedGraph { .. } => 3,
    };
    Ok(write_result(result, kind))
}

fn map_rank(handle: Handle, node_count: i32, result: Output<i32>) -> MpiResult {
    let rank = get_communicator(handle)?.rank as i32;
    Ok(write_result(result, if rank < node_count { rank } else { UNDEFINED }))
}

/// Creates a communicator of the parent's first `node_count` ranks.
fn create_with_topology(handle: Handle, node_count: Option<usize>, topology: Topology, slot: HandleSlot) -> MpiResult {
    let parent = enter_communicator(handle)?;
    let members = parent.members.get(..node_count.unwrap_or(parent.get_size()));
    let members =
        members.ok_or_else(|| ErrorClass::Argument.create_error("the topology does not fit the communicator"))?;
    Ok(create_communicator(&parent, synchronize_members(&parent)?, members.to_vec(), topology, slot))
}

fn get_grid(handle: Handle) -> MpiResult<(Arc<Communicator>, Grid)> {
    let communicator = get_communicator(handle)?;
    let Topology::Cartesian(grid) = communicator.topology.clone() else { return Err(create_topology_error()) };
    Ok((communicator, grid))
}

fn create_grid(
    _: &mut Call,
    handle: Handle,
    Elements(sizes): Elements<i32>,
    periods: Integers,
    _reorder: i32,
    slot: HandleSlot,
) -> MpiResult {
    // SAFETY: there is a flag for each dimension.
    let is_periodic = unsafe { periods.to_vec(sizes.len()) }.into_iter().map(|flag| flag != 0).collect();
    let node_count =
        sizes.iter().map(|&size| if size > 0 { size as usize } else { usize::MAX }).fold(1, usize::saturating_mul);
    create_with_topology(handle, Some(node_count), Topology::Cartesian(Grid { sizes, is_periodic }), slot)
}

fn create_subgrid(_: &mut Call, handle: Handle, kept_flags: Integers, slot: HandleSlot) -> MpiResult {
    let (parent, (_, grid)) = (enter_communicator(handle)?, get_grid(handle)?);
    // SAFETY: there is a flag for each dimension.
    let is_kept: Vec<bool> = unsafe { kept_flags.to_vec(grid.sizes.len()) }.into_iter().map(|flag| flag != 0).collect();
    let (subgrid, ranks) = grid.select_subgrid(parent.rank as i32, &is_kept);
    let members = ranks.into_iter().map(|rank| parent.members[rank as usize]).collect();
    Ok(create_communicator(&parent, synchronize_members(&parent)?, members, Topology::Cartesian(subgrid), slot))
}

fn describe_grid(
    _: &mut Call,
    handle: Handle,
    capacity: i32,
    sizes: Integers,
    periods: Integers,
    coordinates: Integers,
) -> MpiResult {
    let (communicator, grid) = get_grid(handle)?;
    OutputList(capacity, coordinates).write_values(grid.compute_coordinates(communicator.rank as i32));
    OutputList(capacity, periods).write_values(grid.is_periodic.into_iter().map(i32::from));
    Ok(OutputList(capacity, sizes).write_values(grid.sizes))
}

fn get_coordinates(_: &mut Call, handle: Handle, rank: i32, capacity: i32, coordinates: Integers) -> MpiResult {
    let (communicator, grid) = get_grid(handle)?;
    communicator.validate_rank(rank, "rank", ErrorClass::Rank)?;
    Ok(OutputList(capacity, coordinates).write_values(grid.compute_coordinates(rank)))
}

fn get_grid_rank(_: &mut Call, handle: Handle, coordinates: Integers, result: Output<i32>) -> MpiResult {
    let (_, grid) = get_grid(handle)?;
    // SAFETY: there is a coordinate for each dimension.
    let rank = grid.compute_rank(&unsafe { coordinates.to_vec(grid.sizes.len()) });
    Ok(write_result(result, rank.ok_or_else(|| ErrorClass::Argument.create_error("a coordinate is out of range"))?))
}

fn shift_rank(
    _: &mut Call,
    handle: Handle,
    dimension: u32,
    displacement: i32,
    source: Output<i32>,
    destination: Output<i32>,
) -> MpiResult {
    let (communicator, grid) = get_grid(handle)?;
    if dimension as usize >= grid.sizes.len() {
        return Err(ErrorClass::Argument.create_error("the dimension is out of range"));
    }
    let find_neighbour =
        |step| grid.find_neighbour(communicator.rank as i32, dimension as usize, step).unwrap_or(get_abi().no_process);
    source.write(find_neighbour(displacement.saturating_neg()));
    Ok(write_result(destination, find_neighbour(displacement)))
}

fn get_graph(handle: Handle) -> MpiResult<(Vec<i32>, Vec<i32>)> {
    let Topology::Graph { index, edges } = get_communicator(handle)?.topology.clone() else {
        return Err(create_topology_error());
    };
    Ok((index, edges))
}

fn create_graph(
    _: &mut Call,
    handle: Handle,
    Elements(index): Elements<i32>,
    edges: Integers,
    _reorder: i32,
    slot: HandleSlot,
) -> MpiResult {
    // SAFETY: the last cumulative degree is the number of edges.
    let edges = unsafe { edges.to_vec(index.last().map_or(0, |&count| count.max(0) as usize)) };
    create_with_topology(handle, Some(index.len()), Topology::Graph { index, edges }, slot)
}

fn count_graph(_: &mut Call, handle: Handle, node_count: Output<i32>, edge_count: Output<i32>) -> MpiResult {
    let (index, edges) = get_graph(handle)?;
    node_count.write(index.len() as i32);
    Ok(write_result(edge_count, edges.len() as i32))
}

fn describe_graph(
    _: &mut Call,
    handle: Handle,
    index_capacity: i32,
    edge_capacity: i32,
    index: Integers,
    edges: Integers,
) -> MpiResult {
    let graph = get_graph(handle)?;
    OutputList(index_capacity, index).write_values(graph.0);
    Ok(OutputList(edge_capacity, edges).write_values(graph.1))
}

fn list_neighbours(handle: Handle, rank: i32) -> MpiResult<Vec<i32>> {
    let ((index, edges), rank) =
        (get_graph(handle)?, get_communicator(handle)?.validate_rank(rank, "rank", ErrorClass::Rank)?);
    let start = if rank == 0 { 0 } else { index[rank - 1] };
    Ok(edges.get(start as usize..index[rank] as usize).unwrap_or_default().to_vec())
}

/// Pairs each of `ranks` with its weight. Returns whether there are weights too.
///
/// # Safety
/// `weights` must be `MPI_UNWEIGHTED`, or have an element for each rank.
unsafe fn read_weights(ranks: Vec<i32>, weights: &Integers) -> (Edges, bool) {
    let is_weighted = weights.get_address() != get_abi().unweighted;
    // SAFETY: the caller guarantees the length.
    let weights = if is_weighted { unsafe { weights.to_vec(ranks.len()) } } else { vec![1; ranks.len()] };
    (ranks.into_iter().zip(weights).collect(), is_weighted)
}

/// The three arguments `int degree, const int ranks[], const int weights[]`.
struct WeightedEdges(Edges, bool);

impl Argument for WeightedEdges {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the three arguments.
        let (edges, is_weighted) = unsafe { read_weights(Elements::read(call).0, &Array::read(call)) };
        Self(edges, is_weighted)
    }
}

fn create_adjacent_graph(
    _: &mut Call,
    handle: Handle,
    WeightedEdges(sources, is_weighted): WeightedEdges,
    WeightedEdges(destinations, _): WeightedEdges,
    _info: Handle,
    _reorder: i32,
    slot: HandleSlot,
) -> MpiResult {
    create_with_topology(handle, None, Topology::DistributedGraph { sources, destinations, is_weighted }, slot)
}

#[expect(clippy::too_many_arguments, reason = "these are the parameters of MPI_Dist_graph_create")]
fn create_distributed_graph(
    _: &mut Call,
    handle: Handle,
    Elements(nodes): Elements<i32>,
    degrees: Integers,
    targets: Integers,
    weights: Integers,
    _info: Handle,
    _reorder: i32,
    slot: HandleSlot,
) -> MpiResult {
    let parent = enter_communicator(handle)?;
    // SAFETY: there is a degree for each node, and a target for each edge.
    let (origins, (edges, is_weighted)) = unsafe {
        let repeat_node = |(degree, &node): (i32, &i32)| std::iter::repeat_n(node, degree.max(0) as usize);
        let origins: Vec<i32> = degrees.to_vec(nodes.len()).into_iter().zip(&nodes).flat_map(repeat_node).collect();
        let edges = read_weights(targets.to_vec(origins.len()), &weights);
        (origins, edges)
    };
    // Any rank may specify any edge, so all are gathered, padded to one length.
    let mut triples: Vec<i32> =
        origins.into_iter().zip(edges).flat_map(|(origin, (target, weight))| [origin, target, weight]).collect();
    triples.resize(gather_integers(&parent, &[triples.len() as i32])?.1.into_iter().max().unwrap_or(0) as usize, -1);
    let (sequence, triples) = gather_integers(&parent, &triples)?;
    let list_edges = |own_end: usize| {
        triples
            .chunks(3)
            .filter(|triple| triple[own_end] == parent.rank as i32)
            .map(|triple| (triple[1 - own_end], triple[2]))
            .collect()
    };
    let topology = Topology::DistributedGraph { sources: list_edges(1), destinations: list_edges(0), is_weighted };
    Ok(create_communicator(&parent, sequence, parent.members.clone(), topology, slot))
}

fn get_edges(handle: Handle) -> MpiResult<([Edges; 2], bool)> {
    match get_communicator(handle)?.topology.clone() {
        Topology::DistributedGraph { sources, destinations, is_weighted } => Ok(([sources, destinations], is_weighted)),
        _ => Err(create_topology_error()),
    }
}

fn count_edges(
    _: &mut Call,
    handle: Handle,
    in_degree: Output<i32>,
    out_degree: Output<i32>,
    flag: Output<i32>,
) -> MpiResult {
    let ([sources, destinations], is_weighted) = get_edges(handle)?;
    in_degree.write(sources.len() as i32);
    out_degree.write(destinations.len() as i32);
    Ok(write_result(flag, is_weighted.into()))
}

/// The three arguments `int capacity, int ranks[], int weights[]`.
struct EdgeOutputs(i32, Integers, Integers);

impl Argument for EdgeOutputs {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees the three arguments.
        unsafe { Self(i32::read(call), Array::read(call), Array::read(call)) }
    }
}

fn describe_edges(_: &mut Call, handle: Handle, sources: EdgeOutputs, destinations: EdgeOutputs) -> MpiResult {
    let (edge_lists, is_weighted) = get_edges(handle)?;
    for (EdgeOutputs(capacity, ranks, weights), edges) in [sources, destinations].into_iter().zip(edge_lists) {
        OutputList(capacity, ranks).write_values(edges.iter().map(|edge| edge.0));
        if is_weighted && weights.get_address() != get_abi().unweighted {
            OutputList(capacity, weights).write_values(edges.iter().map(|edge| edge.1));
        }
    }
    Ok(Success)
}
