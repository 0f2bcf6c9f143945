//! Detects busy-waits: loops with no intercepted call.
//!
//! A timer notices a thread that makes no call, and the thread is then single-stepped. If its registers and memory
//! repeat, it is suspended. The timer is not deterministic, but the result is: a loop whose state repeats has no
//! effect, and it is always suspended at the same instruction. A computation is never suspended.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::architecture::{HAS_TRAP_FLAG, SignalContext, call_kernel};
use super::shared::get_shared;
use super::signal_handlers::{SignalStack, TIMER_SIGNAL, install_handler, record_interrupted_stack};
use super::{Mode, get_mode, modules, scheduling, set_mode, state_hash, with_simulation};
use crate::protocol::{MICROSECOND, MILLISECOND, Nanos, mix_hash};

/// A search's limit on single steps doubles with each attempt, between these values.
const MIN_SEARCH_STEPS: u64 = 128;
const MAX_SEARCH_STEPS: u64 = 1 << 17;
/// A leaf function keeps its variables in this many bytes below the stack pointer.
const RED_ZONE_BYTES: usize = 128;

/// The indexes of a thread's timers. The first counts its CPU time, and expires only at a kernel tick.
const TICK_TIMER: usize = 0;
const PRECISE_TIMER: usize = 1;

/// The state of a thread before one instruction. The least step of a cycle is where the thread is suspended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    /// libc may hold a lock, so any other instruction is preferred.
    is_in_libc: bool,
    address: usize,
    hash: u64,
}

/// A search for a cycle, by Brent's algorithm.
#[derive(Clone, Copy)]
struct Search {
    sample: Step,
    /// `None` if the cycle of `sample` has already been confirmed.
    memory_hash: Option<u64>,
    least_step: Step,
    step_count: u64,
    sample_lifetime: u64,
    remaining_steps: u64,
    period: u64,
}

struct Detector {
    timers: [usize; 2],
    signal_stack: Option<SignalStack>,
    search: Option<Search>,
    /// The ticks since the thread's last call, and the searches that they have started.
    tick_count: u64,
    attempt_count: u32,
}

/// Whether gdb controls this rank. Single steps outside a loop would then disturb its breakpoints.
pub static IS_DEBUGGED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static DETECTOR: RefCell<Detector> = const {
        RefCell::new(Detector { timers: [0; 2], signal_stack: None, search: None, tick_count: 0, attempt_count: 0 })
    };
    static HAS_CALLED: Cell<bool> = const { Cell::new(false) };
    static LAST_RETURN_ADDRESS: Cell<usize> = const { Cell::new(0) };
}

pub fn install_handlers() {
    // SAFETY: both handlers act only if they have interrupted the program's own code in the running thread.
    unsafe {
        install_handler(TIMER_SIGNAL, handle_timer, 0);
        install_handler(libc::SIGTRAP, handle_trap, 0);
    }
}

pub fn start_detector() {
    let timers =
        [(TICK_TIMER, libc::CLOCK_THREAD_CPUTIME_ID), (PRECISE_TIMER, libc::CLOCK_MONOTONIC)].map(|(index, clock)| {
            let mut timer = 0_i32;
            // SAFETY: a zeroed event is valid, and both pointers outlive the call.
            unsafe {
                let mut event: libc::sigevent = std::mem::zeroed();
                (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, TIMER_SIGNAL);
                event.sigev_value.sival_ptr = index as _;
                event.sigev_notify_thread_id = call_kernel(libc::SYS_gettid, [0; 6]) as i32;
                call_kernel(
                    libc::SYS_timer_create,
                    [clock as usize, &raw const event as usize, &raw mut timer as usize, 0, 0, 0],
                );
            }
            timer as usize
        });
    DETECTOR
        .with_borrow_mut(|detector| (detector.timers, detector.signal_stack) = (timers, Some(SignalStack::install())));
    set_timer(timers[TICK_TIMER], MILLISECOND, MILLISECOND);
}

pub fn stop_detector() {
    DETECTOR.with_borrow_mut(|detector| {
        let Some(signal_stack) = detector.signal_stack.take() else { return };
        // SAFETY: this thread created the timers and the stack, and no longer has them.
        unsafe {
            for timer in detector.timers {
                call_kernel(libc::SYS_timer_delete, [timer, 0, 0, 0, 0, 0]);
            }
            signal_stack.remove();
        }
    });
}

fn set_timer(timer: usize, delay: Nanos, interval: Nanos) {
    let [it_value, it_interval] = [delay, interval].map(|time| libc::timespec { tv_sec: 0, tv_nsec: time as i64 });
    let setting = libc::itimerspec { it_interval, it_value };
    // SAFETY: the setting outlives the call.
    unsafe { call_kernel(libc::SYS_timer_settime, [timer, 0, &raw const setting as usize, 0, 0, 0]) };
}

/// Records that the thread has entered the simulator, which ends any search.
pub fn record_call() {
    HAS_CALLED.set(true);
}

fn get_site_slot(return_address: usize) -> &'static AtomicU32 {
    let slots = &get_shared().sites_before_spin;
    &slots[return_address % slots.len()]
}

/// Starts the precise timer if a busy-wait has followed this call before, because a kernel tick takes milliseconds.
pub fn prepare_return(return_address: usize) {
    LAST_RETURN_ADDRESS.set(return_address);
    if get_site_slot(return_address).load(Relaxed) == return_address as u32 && !IS_DEBUGGED.load(Relaxed) {
        set_timer(DETECTOR.with_borrow(|detector| detector.timers[PRECISE_TIMER]), 20 * MICROSECOND, 0);
    }
}

fn capture_step(context: &SignalContext) -> Step {
    let address = context.get_program_counter();
    // SAFETY: the red zone belongs to the interrupted function's stack.
    let stack_hash = unsafe { state_hash::hash_innermost_frames(context.get_stack_pointer() - RED_ZONE_BYTES) };
    let hash = context
        .iter_registers()
        .fold(stack_hash, |hash, value| (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    Step { is_in_libc: modules::is_libc(address), address, hash: mix_hash(hash, 0) }
}

fn hash_memory(context: &SignalContext) -> u64 {
    // SAFETY: as in `capture_step`.
    unsafe { state_hash::hash_memory(context.get_stack_pointer() - RED_ZONE_BYTES).0 }
}

/// Whether the next instruction is the program's own, and can be single-stepped.
fn can_step(context: &SignalContext) -> bool {
    get_mode() == Mode::Program
        && !modules::is_this_library(context.get_program_counter())
        && !context.is_at_system_call()
}

unsafe extern "C" fn handle_timer(_: i32, info: &libc::siginfo_t, context: &mut SignalContext) {
    if get_mode() != Mode::Program {
        return;
    }
    // SAFETY: a timer's signal has a value.
    let is_precise = unsafe { info.si_value().sival_ptr } as usize == PRECISE_TIMER;
    let is_steppable = can_step(context);
    DETECTOR.with(|detector| {
        let Ok(mut detector) = detector.try_borrow_mut() else { return };
        if HAS_CALLED.replace(false) {
            (detector.search, detector.tick_count, detector.attempt_count) = (None, 0, 0);
        } else {
            detector.tick_count += 1;
        }
        // A step costs as much as thousands of instructions, so the attempts become rarer than they become longer.
        let is_due = is_precise || detector.tick_count >= 3_u64.saturating_pow(detector.attempt_count);
        if !is_due || !is_steppable || detector.search.is_some() {
            return;
        }
        let remaining_steps = (MIN_SEARCH_STEPS << detector.attempt_count.min(16)).min(MAX_SEARCH_STEPS);
        detector.attempt_count += u32::from(!is_precise);
        if detector.attempt_count > 3 {
            record_interrupted_stack();
        }
        if HAS_TRAP_FLAG {
            detector.search = Some(Search::new(capture_step(context), Some(hash_memory(context)), remaining_steps));
            context.set_single_stepping(true);
        }
    });
}

unsafe extern "C" fn handle_trap(_: i32, _: &libc::siginfo_t, context: &mut SignalContext) {
    context.set_single_stepping(false);
    let search = DETECTOR.with(|detector| detector.try_borrow_mut().ok()?.search.take());
    let Some(mut search) = search.filter(|_| !HAS_CALLED.get() && can_step(context)) else { return };
    match search.add_step(capture_step(context), || hash_memory(context)) {
        Progress::Searching => {}
        // The loop may go on with another value in its registers, as when it waits for a count.
        Progress::Failed if search.memory_hash.is_none() => {
            let step_limit = MIN_SEARCH_STEPS + 4 * search.period;
            let sample_lifetime = search.period.max(search.sample_lifetime);
            search = Search {
                sample_lifetime,
                ..Search::new(capture_step(context), Some(hash_memory(context)), step_limit)
            };
        }
        Progress::Failed => return,
        Progress::Found => {
            suspend_in_loop(context, &search);
            DETECTOR.with_borrow_mut(|detector| (detector.tick_count, detector.attempt_count) = (0, 0));
            if IS_DEBUGGED.load(Relaxed) {
                return;
            }
            // If the loop's condition still holds, its state usually repeats after one period.
            search = Search { period: search.period, ..Search::new(search.sample, None, search.period) };
        }
    }
    DETECTOR.with_borrow_mut(|detector| detector.search = Some(search));
    context.set_single_stepping(true);
}

enum Progress {
    Searching,
    Failed,
    /// The thread is at the least step of a cycle.
    Found,
}

impl Search {
    fn new(sample: Step, memory_hash: Option<u64>, remaining_steps: u64) -> Self {
        Self { sample, memory_hash, least_step: sample, step_count: 0, sample_lifetime: 32, remaining_steps, period: 0 }
    }

    fn add_step(&mut self, step: Step, hash_memory: impl Fn() -> u64) -> Progress {
        self.step_count += 1;
        self.least_step = self.least_step.min(step);
        if let Some(memory_hash) = self.memory_hash {
            if step == self.sample {
                if hash_memory() != memory_hash {
                    return Progress::Failed;
                }
                *self = Self { period: self.step_count, ..Self::new(self.least_step, None, self.step_count + 1) };
            } else if self.step_count == self.sample_lifetime {
                let sample_lifetime = 2 * self.sample_lifetime;
                *self = Self { sample_lifetime, ..Self::new(step, Some(hash_memory()), self.remaining_steps) };
            }
        }
        self.remaining_steps -= 1;
        match self.memory_hash {
            None if step == self.sample => Progress::Found,
            _ if self.remaining_steps == 0 => Progress::Failed,
            _ => Progress::Searching,
        }
    }
}

fn suspend_in_loop(context: &SignalContext, search: &Search) {
    // SAFETY: `errno` is a thread-local variable.
    let errno = unsafe { *libc::__errno_location() };
    scheduling::enter_simulator();
    let return_address = LAST_RETURN_ADDRESS.get();
    get_site_slot(return_address).store(return_address as u32, Relaxed);
    let site = scheduling::compute_site(search.sample.address, context.get_stack_pointer());
    let (wait, deadline) =
        with_simulation(|simulation| simulation.record_spin(site, search.sample.hash, search.period));
    scheduling::suspend(wait, Some(deadline));
    let is_cancelled = with_simulation(|simulation| simulation.is_cancel_requested());
    let cancel_address = is_cancelled.then(|| modules::find_next_definition("pthread_cancel", 0));
    set_mode(Mode::Program);
    HAS_CALLED.set(false);
    // SAFETY: the address is glibc's `pthread_cancel`. It unwinds through this handler, which owns nothing, only if the
    // thread has enabled asynchronous cancellation.
    unsafe {
        if let Some(address) = cancel_address {
            std::mem::transmute::<usize, unsafe extern "C" fn(libc::pthread_t) -> i32>(address)(libc::pthread_self());
        }
        *libc::__errno_location() = errno;
    }
}
