//! Reports an erroneous call through the program's error handler. The default handler ends the run.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::{Mutex, OnceLock};

use super::abi::{Handle, SUCCESS, get_abi};
use crate::protocol::{CallSite, Ending, Finding, WarningKind};
use crate::runtime::scheduling::{create_finding, end_run, enter_simulator, run_program_code};
use crate::runtime::{Call, Cancelled, IntoOutcome, Mode, Outcome, get_mode, with_simulation};

/// The larger of the two values of `MPI_MAX_ERROR_STRING`.
const MAX_ERROR_STRING_BYTES: usize = 1024;

pub type MpiResult<T = Success> = Result<T, MpiError>;

/// The result of a call that returns `MPI_SUCCESS`.
pub struct Success;

#[derive(Clone, Copy)]
pub enum ErrorClass {
    Buffer,
    Count,
    Datatype,
    Tag,
    Communicator,
    Rank,
    Request,
    Root,
    Group,
    Operation,
    Topology,
    Argument,
    Truncation,
}

pub enum MpiError {
    Invalid(ErrorClass, Box<Finding>),
    Cancelled,
}

/// The handler that replaces `MPI_ERRORS_ARE_FATAL`.
pub static FATAL_HANDLER: OnceLock<Handle> = OnceLock::new();
/// The error that is being reported, in more detail than its code.
static REPORTED_ERROR: Mutex<Option<Box<Finding>>> = Mutex::new(None);

thread_local! {
    /// The communicator whose handler gets the errors of the current call.
    pub static ERROR_SCOPE: Cell<Option<Handle>> = const { Cell::new(None) };
}

impl ErrorClass {
    fn to_code(self) -> i32 {
        let (open_mpi_code, mpich_code) = match self {
            Self::Buffer => (1, 1),
            Self::Count => (2, 2),
            Self::Datatype => (3, 3),
            Self::Tag => (4, 4),
            Self::Communicator => (5, 5),
            Self::Rank => (6, 6),
            Self::Request => (7, 19),
            Self::Root => (8, 7),
            Self::Group => (9, 8),
            Self::Operation => (10, 9),
            Self::Topology => (11, 10),
            Self::Argument => (13, 12),
            Self::Truncation => (15, 14),
        };
        get_abi().select(open_mpi_code, mpich_code)
    }

    pub fn create_error(self, problem: impl AsRef<str>) -> MpiError {
        MpiError::Invalid(self, describe_call(problem.as_ref(), None).into())
    }
}

/// Describes a `problem` of the current call. `earlier_call` is another call that it concerns.
pub fn describe_call(problem: &str, earlier_call: Option<CallSite>) -> Finding {
    let mut finding = create_finding(String::new());
    let call = &finding.calls[0];
    finding.text = format!("in {} of rank {}, {problem}", call.function, call.thread.rank);
    finding.calls.splice(..0, earlier_call);
    finding
}

pub fn report_warning(kind: WarningKind, problem: &str, earlier_call: CallSite) {
    let finding = describe_call(problem, Some(earlier_call));
    with_simulation(|simulation| simulation.add_warning(kind, finding));
}

/// Ends the run for a misuse that a real MPI does not detect, so that no error handler applies.
pub fn report_misuse(finding: Finding) -> ! {
    end_run(Ending::Failure { finding })
}

/// The function of [`FATAL_HANDLER`]. The real MPI also calls it, for an error in a local call.
pub unsafe extern "C" fn handle_fatal_error(_communicator: usize, code: &i32) {
    if !matches!(get_mode(), Mode::Program | Mode::Simulator) {
        std::process::abort();
    }
    enter_simulator();
    let reported_error = REPORTED_ERROR.lock().unwrap().take();
    report_misuse(reported_error.map_or_else(|| describe_error_code(*code), |finding| *finding))
}

fn describe_error_code(code: i32) -> Finding {
    let (mut text, mut length) = ([0_u8; MAX_ERROR_STRING_BYTES], 0_i32);
    // SAFETY: the buffer has the size that MPI requires.
    unsafe { call_mpi!(Error_string(code, text.as_mut_ptr(), &raw mut length)) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    with_simulation(|simulation| {
        simulation.begin_call(&const { crate::simulation::FunctionName::new("a local MPI call") }, 0)
    });
    describe_call(
        &format!("MPI reports: {}", text.lines().next().unwrap_or_default().trim_end_matches(", error stack:")),
        None,
    )
}

impl From<Cancelled> for MpiError {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

/// Ends the current call, and returns its `ERROR_SCOPE`.
fn leave_mpi() -> Handle {
    with_simulation(|simulation| simulation.leave_mpi());
    ERROR_SCOPE.take().unwrap_or(get_abi().world)
}

impl IntoOutcome for Success {
    fn into_outcome(self, call: &mut Call) -> Outcome {
        leave_mpi();
        SUCCESS.into_outcome(call)
    }
}

impl IntoOutcome for MpiError {
    fn into_outcome(self, call: &mut Call) -> Outcome {
        let communicator = leave_mpi();
        let Self::Invalid(class, finding) = self else { return Cancelled.into_outcome(call) };
        *REPORTED_ERROR.lock().unwrap() = Some(finding);
        // SAFETY: the communicator is one of the real MPI.
        run_program_code(|| unsafe { call_mpi!(Comm_call_errhandler(communicator.0, class.to_code())) });
        REPORTED_ERROR.lock().unwrap().take();
        class.to_code().into_outcome(call)
    }
}
