//! One call of an intercepted function, from the trampoline to its handler and back.

use std::ffi::CString;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::architecture::{Frame, REGISTER_ARGUMENT_COUNT};
use super::{Mode, get_mode, get_stack_range, modules, scheduling, set_mode, spin, state_hash, with_simulation};
use crate::protocol::Nanos;
use crate::simulation::{Clock, FunctionName, IdleCall};

/// The simulator runs this far below the program's stack frames. A seeded run and its replay execute different code,
/// whose leftovers must not reach the program's uninitialized variables.
const STACK_GAP_BYTES: usize = 32 << 10;

/// The threads whose calls reach a handler. Other calls go to the next definition of the symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Simulated,
    /// Also those of any other process that has loaded this library.
    Everywhere,
}

/// An intercepted function.
pub struct Function {
    pub name: &'static str,
    /// Whether it is one of MPI's large-count functions, whose names end in `_c`.
    pub has_large_counts: bool,
    reported_name: FunctionName,
    scope: Scope,
    entry: unsafe fn(&mut Call) -> Outcome,
    next_definition: AtomicUsize,
}

impl Function {
    pub const fn new(name: &'static str, scope: Scope, entry: unsafe fn(&mut Call) -> Outcome) -> Self {
        let has_large_counts = matches!(name.as_bytes(), [.., b'_', b'c']);
        let reported_name = FunctionName::new(if has_large_counts { name.split_at(name.len() - 2).0 } else { name });
        Self { name, has_large_counts, reported_name, scope, entry, next_definition: AtomicUsize::new(0) }
    }

    fn get_next_definition(&self, caller_address: usize) -> usize {
        if self.next_definition.load(Relaxed) == 0 {
            self.next_definition.store(modules::find_next_definition(self.name, caller_address), Relaxed);
        }
        self.next_definition.load(Relaxed)
    }
}

/// How a call ends.
pub struct Outcome(Action);

enum Action {
    Return(usize),
    ReturnFloat(f64),
    Forward,
    Jump(usize),
}

impl Outcome {
    /// The call continues in the next definition of its symbol.
    pub const FORWARD: Self = Self(Action::Forward);
}

/// The thread has been cancelled at a cancellation point.
pub struct Cancelled;

pub trait IntoOutcome {
    fn into_outcome(self, call: &mut Call) -> Outcome;
}

impl IntoOutcome for Outcome {
    fn into_outcome(self, _: &mut Call) -> Outcome {
        self
    }
}

macro_rules! implement_for_integers {
    ($($integer:ty)*) => {$(
        impl IntoOutcome for $integer {
            fn into_outcome(self, _: &mut Call) -> Outcome {
                Outcome(Action::Return(self as usize))
            }
        }
    )*};
}

implement_for_integers!(i32 u32 i64);

impl IntoOutcome for f64 {
    fn into_outcome(self, _: &mut Call) -> Outcome {
        Outcome(Action::ReturnFloat(self))
    }
}

impl IntoOutcome for Cancelled {
    fn into_outcome(self, call: &mut Call) -> Outcome {
        const PTHREAD_CANCELED: usize = usize::MAX;
        // SAFETY: `pthread_exit` takes one pointer-sized result.
        unsafe { call.jump_to(libc::pthread_exit as *const () as usize, PTHREAD_CANCELED) }
    }
}

impl<T: IntoOutcome, E: IntoOutcome> IntoOutcome for Result<T, E> {
    fn into_outcome(self, call: &mut Call) -> Outcome {
        match self {
            Ok(value) => value.into_outcome(call),
            Err(error) => error.into_outcome(call),
        }
    }
}

pub struct Call {
    pub function: &'static Function,
    /// The value of `errno` after the call.
    pub errno: i32,
    frame: *mut Frame,
    read_argument_count: usize,
}

impl Call {
    /// # Safety
    /// The function must have another argument, of an integer or pointer type.
    pub unsafe fn read_word(&mut self) -> usize {
        let index = self.read_argument_count;
        self.read_argument_count += 1;
        // SAFETY: the frame outlives the call, and the stack arguments follow it.
        unsafe {
            match index.checked_sub(REGISTER_ARGUMENT_COUNT) {
                None => (*self.frame).arguments[index],
                Some(stack_index) => self.frame.add(1).cast::<usize>().add(stack_index).read(),
            }
        }
    }

    /// Replaces one of the first six arguments, for [`Outcome::FORWARD`].
    ///
    /// # Safety
    /// `value` must be valid for that parameter until the forwarded call returns.
    pub unsafe fn set_argument(&mut self, index: usize, value: usize) {
        // SAFETY: the frame outlives the call.
        unsafe { (*self.frame).arguments[index] = value };
    }

    /// Continues as if the caller had called the function at `address`.
    ///
    /// # Safety
    /// That function must take `argument` as its only argument.
    pub unsafe fn jump_to(&mut self, address: usize, argument: usize) -> Outcome {
        // SAFETY: the caller guarantees the argument.
        unsafe { self.set_argument(0, argument) };
        Outcome(Action::Jump(address))
    }

    /// Returns the caller's stack pointer.
    pub fn get_stack_pointer(&self) -> usize {
        self.frame as usize + size_of::<Frame>()
    }

    /// Sets `errno`, and returns the -1 with which a POSIX function fails.
    pub fn fail_with(&mut self, errno: i32) -> i32 {
        self.errno = errno;
        -1
    }

    /// Records that this call shows no progress, and suspends the thread if it is in a wait loop.
    pub fn record_idle(&self, kind: IdleCall) {
        // SAFETY: the frame outlives the call.
        let state_start = unsafe { &raw const (*self.frame).callee_saved } as usize;
        // SAFETY: the saved registers are at the bottom of the caller's live stack.
        scheduling::record_idle_call(kind, |scope| unsafe { state_hash::hash_state(state_start, scope) });
    }

    pub fn read_clock(&self, clock: Clock, kind: IdleCall) -> Nanos {
        self.record_idle(kind);
        with_simulation(|simulation| simulation.read_clock(clock))
    }

    /// Copies `path`, the argument at `index`, to memory that outlives this call. Returns its address.
    pub fn store_path(&self, index: usize, path: &CString) -> Option<usize> {
        super::local::store_path(index, path.as_bytes_with_nul())
    }
}

/// Handles a call, and returns the address at which it continues, or 0 if it returns.
///
/// # Safety
/// Only the trampoline may call this function.
pub unsafe extern "C" fn dispatch(frame: *mut Frame, function: &'static Function) -> usize {
    // SAFETY: the trampoline has just written the frame.
    let return_address = unsafe { (*frame).return_address };
    let is_handled = match get_mode() {
        Mode::Program => !modules::is_mpi_implementation(return_address),
        Mode::Native => function.scope == Scope::Everywhere,
        Mode::Simulator | Mode::Forwarding => false,
    };
    if !is_handled {
        return function.get_next_definition(return_address);
    }
    let stack = get_stack_range();
    let has_room = (stack.start + 4 * STACK_GAP_BYTES..stack.end).contains(&(frame as usize));
    // SAFETY: `frame` belongs to a call of `function`.
    unsafe { if has_room { run_handler_below_gap(frame, function) } else { run_handler(frame, function) } }
}

#[inline(never)]
unsafe fn run_handler_below_gap(frame: *mut Frame, function: &'static Function) -> usize {
    let gap = MaybeUninit::<[u8; STACK_GAP_BYTES]>::uninit();
    // SAFETY: the requirements are the same.
    let target = unsafe { run_handler(frame, function) };
    black_box(&gap);
    target
}

/// # Safety
/// `frame` must belong to a call of `function`.
#[inline(never)]
unsafe fn run_handler(frame: *mut Frame, function: &'static Function) -> usize {
    // SAFETY: the frame is valid, and `errno` is a thread-local variable.
    let (return_address, errno) = unsafe { ((*frame).return_address, libc::__errno_location()) };
    // SAFETY: as above.
    let mut call = Call { function, errno: unsafe { *errno }, frame, read_argument_count: 0 };
    match get_mode() {
        Mode::Program => scheduling::begin_call(&function.reported_name, return_address, frame as usize),
        _ => set_mode(Mode::Forwarding),
    }
    // SAFETY: `entry` was defined for this function.
    let Outcome(action) = unsafe { (function.entry)(&mut call) };
    // SAFETY: the frame is valid, and no other reference to it exists.
    let frame = unsafe { &mut *frame };
    let mut target = 0;
    match action {
        Action::Return(value) => frame.set_result(value),
        Action::ReturnFloat(value) => frame.vectors[0][0] = value.to_bits(),
        Action::Forward => target = function.get_next_definition(return_address),
        Action::Jump(address) => target = address,
    }
    if get_mode() == Mode::Simulator {
        scheduling::deliver_signals();
        spin::prepare_return(return_address);
        set_mode(Mode::Program);
    } else {
        set_mode(Mode::Native);
    }
    // SAFETY: as above.
    unsafe { *errno = call.errno };
    target
}
