//! The intercepted functions of MPI.
//!
//! The program's own MPI runs as a singleton and does the local work: datatypes, reductions, attributes and error
//! handlers. Everything that involves another rank is simulated.

/// Exports `MPI_name` and `PMPI_name` for each name, and also their `_c` forms after `large`.
///
/// # Safety
/// As for `intercept!`.
macro_rules! intercept_mpi {
    (unsafe $size:ident { $($($name:ident)|+ => $handler:expr,)* }) => {$(
        const _: () = {
            define_entry!($handler);
            $(intercept_mpi!(@$size stringify!($name));)+
        };
    )*};
    (@plain $name:expr) => {
        export_function!(Simulated, concat!("MPI_", $name), concat!("MPI_", $name), concat!("PMPI_", $name));
    };
    (@large $name:expr) => {
        intercept_mpi!(@plain $name);
        intercept_mpi!(@plain concat!($name, "_c"));
    };
}

#[macro_use]
pub mod library;

mod abi;
mod blocks;
mod buffer;
mod collectives;
mod communicator;
mod completion;
mod constructors;
mod datatype;
mod error;
mod groups;
pub mod lifecycle;
mod operation;
mod point_to_point;
mod requests;
mod topologies;
mod uncovered;
