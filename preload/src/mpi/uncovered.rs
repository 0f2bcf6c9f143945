//! The calls that are not simulated. In the real singleton they would return wrong results, so each ends the run.
//!
//! A function that needs a window, a file, a session or an intercommunicator is rejected at that object's constructor.
//! tests/all/mpi/judge/calls.rs checks this list against the exports of the installed MPI.

use crate::runtime::Call;
use crate::runtime::scheduling::reject_call;

/// Exports `prefix`, a name and `suffix` for each name.
macro_rules! reject_functions {
    ($handler:ident, $prefix:literal, $suffix:literal: $($name:ident)*) => {
        const _: () = {
            // The handler has no parameters, so it matches any function.
            define_entry!($handler);
            $(export_function!(
                Simulated,
                concat!($prefix, stringify!($name), $suffix),
                concat!($prefix, stringify!($name), $suffix)
            );)*
        };
    };
}

macro_rules! reject_with_large_counts {
    ($($name:ident)*) => {
        reject_functions!(reject_by_name, "MPI_", "": $($name)*);
        reject_functions!(reject_by_name, "MPI_", "_c": $($name)*);
    };
}

/// Open MPI 4 has the persistent collectives as extensions.
macro_rules! reject_persistent_collectives {
    ($($name:ident)*) => {
        reject_functions!(reject_by_name, "MPI_", "_init": $($name)*);
        reject_functions!(reject_by_name, "MPI_", "_init_c": $($name)*);
        reject_functions!(reject_by_name, "MPIX_", "_init": $($name)*);
    };
}

macro_rules! reject_fortran {
    ($($name:ident)*) => {
        reject_functions!(reject_fortran_call, "mpi_", "_": $($name)*);
        reject_functions!(reject_fortran_call, "mpi_", "_f08_": $($name)*);
    };
}

fn reject_by_name(call: &mut Call) -> i32 {
    reject_call(call.function.name)
}

fn reject_fortran_call(_: &mut Call) -> i32 {
    reject_call("MPI's Fortran interface")
}

reject_functions!(reject_by_name, "MPI_", "":
    Win_create_dynamic File_open Session_init Comm_create_from_group Psend_init Precv_init Grequest_start
    Comm_spawn Comm_spawn_multiple Comm_accept Comm_connect Comm_join Intercomm_create Intercomm_create_from_groups
    Open_port Publish_name Lookup_name Request_get_status_all Request_get_status_any Request_get_status_some
    Buffer_iflush Comm_iflush_buffer Group_c2f Group_toint Request_c2f Request_toint Message_c2f Message_toint
);
reject_functions!(reject_by_name, "MPIX_", "":
    Comm_agree Comm_iagree Comm_revoke Comm_shrink Comm_ishrink Comm_failure_get_acked Comm_get_failed Grequest_start
    Grequest_class_allocate Stream_create Threadcomm_init Request_is_complete Async_start
);
reject_with_large_counts!(
    Win_create Win_allocate Win_allocate_shared Isendrecv Isendrecv_replace
    Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw
    Ineighbor_allgather Ineighbor_allgatherv Ineighbor_alltoall Ineighbor_alltoallv Ineighbor_alltoallw
);
reject_persistent_collectives!(
    Barrier Bcast Scatter Scatterv Gather Gatherv Allgather Allgatherv Alltoall Alltoallv Alltoallw
    Reduce Allreduce Reduce_scatter Reduce_scatter_block Scan Exscan
    Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw
);
// The later names catch a program that starts MPI in C, and continues in Fortran.
reject_fortran!(
    init init_thread comm_rank comm_size send isend ssend recv irecv sendrecv barrier bcast reduce allreduce
);
