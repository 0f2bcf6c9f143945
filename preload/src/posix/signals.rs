//! Signals and the alarm timer. The simulation decides when a signal is raised, and the kernel then runs its handler.

use libc::{itimerval, sigset_t};

use super::clocks::{convert_timeval, to_timeval};
use super::threads::find_thread;
use crate::protocol::{MICROSECOND, Nanos, SECOND};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, reject_call, suspend, switch_thread};
use crate::runtime::signal_handlers::RESERVED_SIGNALS;
use crate::runtime::{Call, Cancelled, Input, IntoOutcome, Outcome, Output, with_simulation};
use crate::simulation::{Wait, WakeReason};

const MAX_SIGNAL: i32 = 64;

// SAFETY: each handler has a prefix of the parameters of its functions.
intercept!(unsafe Simulated {
    "alarm" => |_: &mut Call, seconds: u32| replace_alarm(Nanos::from(seconds) * SECOND, 0).0.div_ceil(SECOND) as u32,
    "ualarm" => |_: &mut Call, delay: u32, interval: u32| {
        (replace_alarm(Nanos::from(delay) * MICROSECOND, Nanos::from(interval) * MICROSECOND).0 / MICROSECOND) as u32
    },
    "setitimer" => set_interval_timer,
    "getitimer" => |call: &mut Call, timer, result| set_interval_timer(call, timer, Input(None), result),
    "kill" => signal_process,
    "pthread_kill" => signal_thread,
    "sigprocmask" | "pthread_sigmask" => change_mask,
    "pause" => wait_for_handler,
    "sigsuspend" => wait_with_mask,
    "sigwait" => wait_for_signal,
    "sigaction" => set_action,
    "signal" | "__sysv_signal" => |call: &mut Call, signal| {
        if RESERVED_SIGNALS.contains(&signal) { 0.into_outcome(call) } else { Outcome::FORWARD }
    },
    // Each thread already has a signal stack, which the handlers of this library need.
    "sigaltstack" => |_: &mut Call| 0,
    "timer_create" | "timerfd_create" | "signalfd" | "sigtimedwait" | "sigwaitinfo" => |call: &mut Call| -> i32 {
        reject_call(call.function.name)
    },
});

fn replace_alarm(delay: Nanos, interval: Nanos) -> (Nanos, Nanos) {
    with_simulation(|simulation| {
        let previous_alarm = simulation.get_alarm();
        simulation.set_alarm(delay, interval);
        previous_alarm
    })
}

fn set_interval_timer(call: &mut Call, timer: i32, Input(value): Input<itimerval>, previous: Output<itimerval>) -> i32 {
    if timer != libc::ITIMER_REAL {
        reject_call(&format!("{} on CPU time", call.function.name));
    }
    let (delay, interval) = match value {
        Some(value) => replace_alarm(convert_timeval(value.it_value), convert_timeval(value.it_interval)),
        None => with_simulation(|simulation| simulation.get_alarm()),
    };
    previous.write(itimerval { it_interval: to_timeval(interval), it_value: to_timeval(delay) });
    0
}

fn signal_process(call: &mut Call, process_id: i32, signal: i32) -> Outcome {
    let rank = with_simulation(|simulation| {
        (0..simulation.options.rank_count).find(|&rank| simulation.get_process_id(rank) == process_id)
    });
    let Some(rank) = rank else { return Outcome::FORWARD };
    offer_preemption();
    if (1..=MAX_SIGNAL).contains(&signal) {
        with_simulation(|simulation| simulation.signal_rank(rank, signal));
    }
    0.into_outcome(call)
}

fn signal_thread(_: &mut Call, handle: usize, signal: i32) -> i32 {
    let Some(index) = find_thread(handle as libc::pthread_t) else { return libc::ESRCH };
    offer_preemption();
    if (1..=MAX_SIGNAL).contains(&signal) {
        with_simulation(|simulation| simulation.signal_thread(index, signal));
    }
    0
}

fn remove_reserved_signals(mut set: sigset_t) -> sigset_t {
    for signal in RESERVED_SIGNALS {
        // SAFETY: the set is valid.
        unsafe { libc::sigdelset(&mut set, signal) };
    }
    set
}

fn convert_set(set: &sigset_t) -> u64 {
    // SAFETY: the set is valid.
    (1..=MAX_SIGNAL)
        .filter(|&signal| unsafe { libc::sigismember(set, signal) } == 1)
        .map(|signal| 1 << (signal - 1))
        .sum()
}

/// Changes the real mask and the simulation's copy of it. Returns the previous mask.
fn apply_mask(how: i32, set: Option<sigset_t>) -> sigset_t {
    let set = set.map(remove_reserved_signals);
    // SAFETY: zeroed sets are valid, and each pointer is null or points to a set.
    let (previous_mask, mask) = unsafe {
        let (mut previous_mask, mut mask) = std::mem::zeroed();
        libc::pthread_sigmask(how, set.as_ref().map_or(std::ptr::null(), |set| set), &mut previous_mask);
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
        (previous_mask, mask)
    };
    with_simulation(|simulation| simulation.set_signal_mask(convert_set(&mask)));
    previous_mask
}

fn change_mask(_: &mut Call, how: i32, Input(set): Input<sigset_t>, previous_mask: Output<sigset_t>) -> i32 {
    previous_mask.write(apply_mask(how, set));
    0
}

fn wait_for_handler(call: &mut Call) -> Result<i32, Cancelled> {
    loop {
        check_cancellation()?;
        if suspend(Wait::Sleep, None) == WakeReason::Interruption {
            return Ok(call.fail_with(libc::EINTR));
        }
    }
}

fn wait_with_mask(call: &mut Call, Input(mask): Input<sigset_t>) -> Result<i32, Cancelled> {
    let previous_mask = apply_mask(libc::SIG_SETMASK, mask);
    let result = wait_for_handler(call);
    apply_mask(libc::SIG_SETMASK, Some(previous_mask));
    result
}

fn wait_for_signal(_: &mut Call, Input(set): Input<sigset_t>, result: Output<i32>) -> Result<i32, Cancelled> {
    let awaited_signals = set.as_ref().map_or(0, convert_set);
    let previous_mask = with_simulation(|simulation| simulation.set_signal_mask(!awaited_signals));
    let signal = loop {
        if let Some(signal) = with_simulation(|simulation| simulation.take_signal()) {
            break signal;
        }
        check_cancellation()?;
        switch_thread(Wait::Sleep, None);
    };
    with_simulation(|simulation| simulation.set_signal_mask(previous_mask));
    result.write(signal);
    Ok(0)
}

fn set_action(
    call: &mut Call,
    signal: i32,
    Input(action): Input<libc::sigaction>,
    previous: Output<libc::sigaction>,
) -> i32 {
    let action = action.filter(|_| !RESERVED_SIGNALS.contains(&signal));
    let action = action.map(|action| libc::sigaction { sa_mask: remove_reserved_signals(action.sa_mask), ..action });
    // SAFETY: both actions are the program's own arguments.
    match unsafe {
        libc::sigaction(signal, action.as_ref().map_or(std::ptr::null(), |action| action), previous.as_ptr())
    } {
        0 => 0,
        _ => call.fail_with(libc::EINVAL),
    }
}
