//! Initialization, finalization, abortion and the clock.

use std::sync::OnceLock;

use super::abi::{Handle, SUCCESS, detect_abi, get_abi};
use super::communicator::{enter_communicator, register_communicator};
use super::constructors::{SELF_ORIGIN, synchronize_members};
use super::datatype::PACKING_COMMUNICATOR;
use super::error::{
    FATAL_HANDLER, MpiResult, Success, describe_call, handle_fatal_error, report_misuse, report_warning,
};
use super::groups::write_result;
use super::requests::find_active_request;
use crate::protocol::{Ending, SECOND, WarningKind};
use crate::runtime::scheduling::{create_finding, end_run, offer_preemption};
use crate::runtime::{Call, IntoOutcome, Mode, Outcome, Output, get_mode, with_simulation};
use crate::simulation::topology::Topology;
use crate::simulation::{Clock, IdleCall, Simulation};

const THREAD_SINGLE: i32 = 0;
/// Only one thread runs at a time, so the real MPI needs no locks, in which a thread could be suspended.
const THREAD_SERIALIZED: i32 = 2;

/// Runs when a process that is not simulated first uses MPI.
pub static FIRST_USE_HOOK: OnceLock<fn()> = OnceLock::new();

// SAFETY: each handler has the parameters of its functions.
intercept!(unsafe Everywhere {
    "MPI_Init" | "PMPI_Init" => |call: &mut Call| run_if_simulated(call, || initialize_rank(THREAD_SINGLE)),
    "MPI_Init_thread" | "PMPI_Init_thread" => |call: &mut Call, _count: usize, _arguments: usize, level, provided| {
        run_if_simulated(call, || {
            initialize_rank(level);
            write_result(provided, with_simulation(|simulation| simulation.get_thread_level()))
        })
    },
    "MPI_Initialized" | "PMPI_Initialized" => |call: &mut Call, flag| {
        run_if_simulated(call, || write_flag(flag, Simulation::is_mpi_initialized))
    },
    "MPI_Finalized" | "PMPI_Finalized" => |call: &mut Call, flag| {
        run_if_simulated(call, || write_flag(flag, Simulation::is_mpi_finalized))
    },
});
// SAFETY: each handler has the parameters of its function.
intercept_mpi!(unsafe plain {
    Query_thread => |_: &mut Call, level| {
        write_result(level, with_simulation(|simulation| simulation.get_thread_level()))
    },
    Is_thread_main => |_: &mut Call, flag| write_flag(flag, Simulation::is_mpi_main_thread),
    Finalize => finalize_rank,
    Abort => abort_job,
    Wtime => |call: &mut Call| call.read_clock(Clock::Monotonic, IdleCall::FineClock) as f64 / SECOND as f64,
});

/// Selects the binary interface of the loaded MPI library at `path`.
pub fn select_abi(path: &str) -> Result<(), String> {
    // MPICH can also be built with the standard interface of MPI 5, which is a third kind.
    let abi = if path.contains("libmpi_abi") { None } else { detect_abi() };
    abi.ok_or(format!("{path} is not covered: build the program with Open MPI or MPICH, without MPI 5's standard ABI"))
}

/// Returns the variables in which the real launcher would pass a rank and the rank count.
pub fn get_launcher_variables() -> [&'static str; 2] {
    get_abi().select(["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"], ["PMI_RANK", "PMI_SIZE"])
}

/// Initializes the real MPI as a singleton. It is never finalized, because its threads do not survive a `fork`.
pub fn initialize_real_mpi() -> Result<(), String> {
    let (abi, mut provided, mut handler, mut communicator) = (get_abi(), 0_i32, 0_usize, 0_usize);
    // SAFETY: each pointer is valid, and a zeroed word holds either MPI's handle.
    unsafe {
        if call_mpi!(Init_thread(0, 0, THREAD_SERIALIZED, &raw mut provided)) != SUCCESS {
            return Err("the program's MPI cannot start without a launcher".into());
        }
        call_mpi!(Comm_dup(abi.own_communicator.0, &raw mut communicator));
        call_mpi!(Comm_set_errhandler(communicator, abi.errors_return.0));
        call_mpi!(Comm_create_errhandler(handle_fatal_error as *const (), &raw mut handler));
        call_mpi!(Comm_set_errhandler(abi.world.0, handler));
        call_mpi!(Comm_set_errhandler(abi.own_communicator.0, handler));
    }
    PACKING_COMMUNICATOR.get_or_init(|| Handle(communicator));
    FATAL_HANDLER.get_or_init(|| Handle(handler));
    Ok(())
}

fn run_if_simulated(call: &mut Call, handler: impl FnOnce() -> Success) -> Outcome {
    if get_mode() == Mode::Simulator {
        return handler().into_outcome(call);
    }
    FIRST_USE_HOOK.get().inspect(|hook| hook());
    Outcome::FORWARD
}

fn write_flag(flag: Output<i32>, read_flag: fn(&Simulation) -> bool) -> Success {
    write_result(flag, with_simulation(|simulation| read_flag(simulation)).into())
}

fn initialize_rank(thread_level: i32) -> Success {
    if with_simulation(|simulation| simulation.is_mpi_initialized()) {
        report_misuse(describe_call("MPI is already initialized", None));
    }
    let (rank, rank_count, own_id) = with_simulation(|simulation| {
        simulation.initialize_mpi(thread_level);
        let rank = simulation.get_current_rank();
        (rank, simulation.options.rank_count, simulation.intern_communicator([SELF_ORIGIN; 3], &[rank]))
    });
    register_communicator(get_abi().world, Simulation::WORLD, (0..rank_count).collect(), Topology::None);
    register_communicator(get_abi().own_communicator, own_id, vec![rank], Topology::None);
    offer_preemption();
    Success
}

fn finalize_rank(_: &mut Call) -> MpiResult {
    synchronize_members(&enter_communicator(get_abi().world)?)?;
    if let Some(call) = find_active_request() {
        report_warning(
            WarningKind::IncompleteRequest,
            &format!("the request of {} is still active", call.function),
            call,
        );
    }
    with_simulation(|simulation| simulation.finalize_mpi());
    Ok(Success)
}

fn abort_job(_: &mut Call, _communicator: Handle, code: i32) -> Success {
    let rank = with_simulation(|simulation| simulation.get_current_rank());
    match code {
        0 => end_run(Ending::Aborted),
        _ => report_misuse(create_finding(format!("rank {rank} called MPI_Abort with code {code}"))),
    }
}
