//! The functions that sleep.

use libc::timespec;

use super::clocks::to_timespec;
use crate::protocol::{MICROSECOND, Nanos, SECOND};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, suspend, yield_thread};
use crate::runtime::{Call, Cancelled, Input, Output, with_simulation};
use crate::simulation::{IdleCall, SHORT_SLEEP, Wait, WakeReason, convert_duration};

// SAFETY: each handler has the parameters of its functions.
intercept!(unsafe Simulated {
    "sleep" => sleep_seconds,
    "usleep" => sleep_microseconds,
    "nanosleep" | "thrd_sleep" => sleep_nanoseconds,
    "clock_nanosleep" => sleep_on_clock,
    "sched_yield" | "thrd_yield" => yield_processor,
});

/// Sleeps for `duration`. Returns the remaining time if a signal handler interrupts the sleep.
pub fn sleep_for(call: &Call, duration: Nanos) -> Result<Option<Nanos>, Cancelled> {
    if duration < SHORT_SLEEP {
        call.record_idle(IdleCall::Local);
    }
    crate::runtime::record_stack();
    let (start_time, deadline) =
        with_simulation(|simulation| (simulation.now, simulation.compute_sleep_deadline(duration)));
    let reason = loop {
        check_cancellation()?;
        match suspend(Wait::Sleep, Some(deadline)) {
            WakeReason::Notification => {}
            reason => break reason,
        }
    };
    let elapsed = with_simulation(|simulation| {
        simulation.finish_sleep(duration);
        simulation.now - start_time
    });
    Ok((reason == WakeReason::Interruption).then(|| duration.saturating_sub(elapsed)))
}

fn sleep_seconds(call: &mut Call, seconds: u32) -> Result<u32, Cancelled> {
    Ok((sleep_for(call, Nanos::from(seconds) * SECOND)?.unwrap_or(0) / SECOND) as u32)
}

fn sleep_microseconds(call: &mut Call, microseconds: u32) -> Result<i32, Cancelled> {
    Ok(sleep_for(call, Nanos::from(microseconds) * MICROSECOND)?.map_or(0, |_| call.fail_with(libc::EINTR)))
}

fn sleep_nanoseconds(
    call: &mut Call,
    duration: Input<timespec>,
    remainder: Output<timespec>,
) -> Result<i32, Cancelled> {
    Ok(match sleep_on_clock(call, libc::CLOCK_MONOTONIC, 0, duration, remainder)? {
        0 => 0,
        errno => call.fail_with(errno),
    })
}

fn sleep_on_clock(
    call: &mut Call,
    _clock: i32,
    flags: i32,
    Input(time): Input<timespec>,
    remainder: Output<timespec>,
) -> Result<i32, Cancelled> {
    let Some(time) = time.filter(|time| time.tv_sec >= 0 && (0..SECOND as i64).contains(&time.tv_nsec)) else {
        return Ok(libc::EINVAL);
    };
    let is_absolute = flags & libc::TIMER_ABSTIME != 0;
    let duration = if is_absolute {
        with_simulation(|simulation| simulation.compute_timeout(&time))
    } else {
        convert_duration(&time)
    };
    let Some(remaining_time) = sleep_for(call, duration)? else { return Ok(0) };
    if !is_absolute {
        remainder.write(to_timespec(remaining_time));
    }
    Ok(libc::EINTR)
}

fn yield_processor(call: &mut Call) -> i32 {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    if with_simulation(|simulation| simulation.is_outside_idle_loop()) {
        yield_thread();
    }
    0
}
