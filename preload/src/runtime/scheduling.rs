//! Suspends and resumes real threads. The thread that suspends selects its successor, and wakes it with a futex.

use std::cell::Cell;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

use super::architecture::call_kernel;
use super::local::get_thread_index;
use super::shared::get_shared;
use super::{Cancelled, Mode, get_stack_range, output, set_mode, spin, stack_trace, with_simulation};
use crate::protocol::{Ending, Finding, Nanos, mix_hash};
use crate::simulation::{FunctionName, HashScope, IdleCall, ThreadIndex, Wait, WakeReason};

/// The process id of this rank's fork server.
pub static SERVER_ID: AtomicI32 = AtomicI32::new(0);

thread_local! {
    /// The function and site of the call that this thread is in.
    static CURRENT_CALL: Cell<Option<(&'static FunctionName, u64)>> = const { Cell::new(None) };
}

/// Enters the simulator from the program, and logs what the program has printed since its last call.
pub fn enter_simulator() {
    set_mode(Mode::Simulator);
    spin::record_call();
    output::collect_output();
}

/// Identifies a position in the program. The stack depth distinguishes most callers of one helper function.
pub fn compute_site(address: usize, stack_pointer: usize) -> u64 {
    mix_hash(address as u64, get_stack_range().end.wrapping_sub(stack_pointer) as u64)
}

pub fn begin_call(function: &'static FunctionName, return_address: usize, stack_pointer: usize) {
    enter_simulator();
    let site = compute_site(return_address, stack_pointer);
    CURRENT_CALL.set(Some((function, site)));
    let pause_end = with_simulation(|simulation| {
        simulation.begin_call(function, site);
        simulation.take_time_slice_pause().map(|pause| simulation.now + pause)
    });
    if pause_end.is_some() {
        switch_thread(Wait::Stall, pause_end);
    }
}

/// Runs code that may call back into the program, such as a signal handler.
pub fn run_program_code<T>(operation: impl FnOnce() -> T) -> T {
    let call = CURRENT_CALL.get();
    set_mode(Mode::Program);
    let result = operation();
    enter_simulator();
    CURRENT_CALL.set(call);
    if let Some((function, site)) = call {
        with_simulation(|simulation| simulation.begin_call(function, site));
    }
    result
}

/// Lets the adversary preempt the thread.
pub fn offer_preemption() {
    if with_simulation(|simulation| simulation.is_outside_idle_loop()) {
        stack_trace::record_stack();
    }
    if let Some(deadline) = with_simulation(|simulation| simulation.choose_stall()) {
        switch_thread(Wait::Stall, Some(deadline));
    }
}

/// Suspends the thread. It may resume early, so the caller must check its condition again.
///
/// The result is `Interruption` only if a signal handler has run.
pub fn suspend(wait: Wait, deadline: Option<Nanos>) -> WakeReason {
    let mut reason = WakeReason::Notification;
    if !with_simulation(|simulation| simulation.has_deliverable_signal()) {
        reason = switch_thread(wait, deadline);
    }
    match reason {
        _ if deliver_signals() && reason != WakeReason::Timeout => WakeReason::Interruption,
        WakeReason::Interruption => WakeReason::Notification,
        _ => reason,
    }
}

/// Waits once for another thread of the rank.
pub fn wait_for_object(wait: Wait, timeout: Option<Nanos>) -> WakeReason {
    let deadline = timeout
        .map(|timeout| with_simulation(|simulation| simulation.now.saturating_add(simulation.adjust_timeout(timeout))));
    let reason = suspend(wait, deadline);
    with_simulation(|simulation| simulation.finish_object_wait(timeout.filter(|_| reason == WakeReason::Timeout)));
    reason
}

/// Suspends the thread, without running its signal handlers.
pub fn switch_thread(wait: Wait, deadline: Option<Nanos>) -> WakeReason {
    stack_trace::record_stack();
    with_simulation(|simulation| simulation.suspend(wait, deadline));
    hand_over_and_wait();
    with_simulation(|simulation| simulation.get_wake_reason())
}

/// Lets the other runnable threads run first.
pub fn yield_thread() {
    with_simulation(|simulation| simulation.yield_current());
    hand_over_and_wait();
}

pub(super) fn record_idle_call(kind: IdleCall, hash_state: impl Fn(HashScope) -> (u64, usize)) {
    let deadline = with_simulation(|simulation| {
        let mut hashed_byte_count = 0;
        let deadline = simulation.record_idle_call(kind, |scope| {
            let (hash, byte_count) = hash_state(scope);
            hashed_byte_count += byte_count;
            hash
        });
        simulation.count_memory_steps(hashed_byte_count);
        deadline
    });
    if deadline.is_some() {
        suspend(Wait::Idle, deadline);
        with_simulation(|simulation| simulation.finish_idle_wait());
    }
}

fn hand_over_and_wait() {
    let index = get_thread_index();
    match select_successor() {
        Some(successor) if successor == index => return,
        // SAFETY: this thread only waits from here on.
        successor => unsafe { resume_thread(successor) },
    }
    wait_for_turn(index);
}

/// Returns the next thread, or `None` if the run has ended.
pub fn select_successor() -> Option<ThreadIndex> {
    with_simulation(|simulation| {
        let index = simulation.select_next_thread()?;
        get_shared().running_rank.store(simulation.get_current_rank(), SeqCst);
        Some(index)
    })
}

/// Wakes a thread, or else tells the fork server that the run has ended.
///
/// # Safety
/// `index` must be the result of [`select_successor`], and the caller must not use the simulation until its next turn.
pub unsafe fn resume_thread(index: Option<ThreadIndex>) {
    match index {
        Some(index) => {
            get_shared().turns[index].store(1, SeqCst);
            call_futex(&get_shared().turns[index], libc::FUTEX_WAKE, 1);
        }
        None => {
            get_shared().has_ended.store(true, SeqCst);
            // SAFETY: `kill` takes no pointer.
            unsafe {
                call_kernel(libc::SYS_kill, [SERVER_ID.load(SeqCst) as usize, libc::SIGCHLD as usize, 0, 0, 0, 0])
            };
        }
    }
}

pub fn wait_for_turn(index: ThreadIndex) {
    let shared = get_shared();
    while shared.turns[index].swap(0, SeqCst) == 0 {
        call_futex(&shared.turns[index], libc::FUTEX_WAIT, 0);
    }
    // An exiting thread frees its stack after its hand-over, which must not race with the next thread.
    let exiting_thread = shared.exiting_thread.load(SeqCst) as usize;
    if exiting_thread != 0 {
        // SAFETY: neither call takes a pointer, and signal 0 only tests whether the thread exists.
        unsafe {
            while call_kernel(libc::SYS_tgkill, [exiting_thread >> 32, exiting_thread & 0xffff_ffff, 0, 0, 0, 0]) == 0 {
                call_kernel(libc::SYS_sched_yield, [0; 6]);
            }
        }
        shared.exiting_thread.store(0, SeqCst);
    }
}

fn call_futex(word: &AtomicU32, operation: i32, value: usize) {
    // SAFETY: the word is valid, and there is no timeout.
    unsafe { call_kernel(libc::SYS_futex, [word.as_ptr() as usize, operation as usize, value, 0, 0, 0]) };
}

/// Raises the thread's pending signals. Returns whether a handler ran.
pub fn deliver_signals() -> bool {
    let mut has_run_handler = false;
    while let Some(signal) = with_simulation(|simulation| simulation.take_signal()) {
        has_run_handler |= super::signal_handlers::has_handler(signal);
        // SAFETY: `raise` takes no pointer.
        run_program_code(|| unsafe { libc::raise(signal) });
    }
    has_run_handler
}

/// Fails if the thread has been cancelled, and has not disabled cancellation.
pub fn check_cancellation() -> Result<(), Cancelled> {
    const PTHREAD_CANCEL_DISABLE: i32 = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, previous_state: *mut i32) -> i32;
    }
    if !with_simulation(|simulation| simulation.is_cancel_requested()) {
        return Ok(());
    }
    // An enabled thread stays disabled, because its cleanup handlers must not be cancelled.
    let mut previous_state = 0;
    // SAFETY: the pointer is valid.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous_state) };
    if previous_state == PTHREAD_CANCEL_DISABLE { Ok(()) } else { Err(Cancelled) }
}

/// Creates a finding about the current call.
pub fn create_finding(text: String) -> Finding {
    stack_trace::record_stack();
    with_simulation(|simulation| simulation.create_finding(text))
}

pub fn end_run(ending: Ending) -> ! {
    with_simulation(|simulation| simulation.end_run(ending));
    loop {
        hand_over_and_wait();
    }
}

/// Ends the run, because the current call cannot be simulated.
pub fn reject_call(subject: &str) -> ! {
    end_run(Ending::Inconclusive { finding: create_finding(format!("{subject} is not covered")) })
}
