//! The process topologies that a communicator can have.

#[derive(Clone, Default)]
pub enum Topology {
    #[default]
    None,
    Cartesian(Grid),
    /// As in `MPI_Graph_create`: the cumulative degrees, and all adjacency lists.
    Graph {
        index: Vec<i32>,
        edges: Vec<i32>,
    },
    /// The rank's own edges, each with a neighbour and a weight.
    DistributedGraph {
        sources: Vec<(i32, i32)>,
        destinations: Vec<(i32, i32)>,
        is_weighted: bool,
    },
}

/// A Cartesian topology, whose ranks are in row-major order.
#[derive(Clone)]
pub struct Grid {
    pub sizes: Vec<i32>,
    pub is_periodic: Vec<bool>,
}

impl Grid {
    pub fn compute_coordinates(&self, mut rank: i32) -> Vec<i32> {
        let mut coordinates = vec![0; self.sizes.len()];
        for (coordinate, size) in coordinates.iter_mut().zip(&self.sizes).rev() {
            (*coordinate, rank) = (rank % size, rank / size);
        }
        coordinates
    }

    /// Returns `None` if a coordinate is outside a dimension that is not periodic.
    pub fn compute_rank(&self, coordinates: &[i32]) -> Option<i32> {
        let mut rank = 0;
        for ((&coordinate, &size), &is_periodic) in coordinates.iter().zip(&self.sizes).zip(&self.is_periodic) {
            if !is_periodic && !(0..size).contains(&coordinate) {
                return None;
            }
            rank = rank * size + coordinate.rem_euclid(size);
        }
        Some(rank)
    }

    pub fn find_neighbour(&self, rank: i32, dimension: usize, displacement: i32) -> Option<i32> {
        let mut coordinates = self.compute_coordinates(rank);
        coordinates[dimension] = coordinates[dimension].saturating_add(displacement);
        self.compute_rank(&coordinates)
    }

    /// Returns the subgrid of the kept dimensions that contains `rank`, and its ranks in this grid.
    pub fn select_subgrid(&self, rank: i32, is_kept: &[bool]) -> (Self, Vec<i32>) {
        let own_coordinates = self.compute_coordinates(rank);
        let is_member = |&other: &i32| {
            let coordinates = self.compute_coordinates(other);
            (0..is_kept.len()).all(|axis| is_kept[axis] || coordinates[axis] == own_coordinates[axis])
        };
        let kept_axes = (0..is_kept.len()).filter(|&axis| is_kept[axis]);
        let (sizes, is_periodic) = kept_axes.map(|axis| (self.sizes[axis], self.is_periodic[axis])).unzip();
        (Self { sizes, is_periodic }, (0..self.sizes.iter().product()).filter(is_member).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_periodic_dimensions_wrap() {
        let grid = Grid { sizes: vec![2, 3], is_periodic: vec![false, true] };
        assert_eq!(grid.compute_coordinates(5), [1, 2]);
        assert_eq!(
            [(1, 1), (0, 1), (0, -1)].map(|(axis, step)| grid.find_neighbour(5, axis, step)),
            [Some(3), None, Some(2)]
        );
        assert_eq!(grid.select_subgrid(4, &[true, false]).1, [1, 4]);
    }
}
