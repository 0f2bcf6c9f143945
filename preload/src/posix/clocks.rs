//! The functions that read a clock.

use libc::{clockid_t, time_t, timespec, timeval};

use crate::protocol::{MICROSECOND, Nanos, SECOND};
use crate::runtime::{Call, Output, with_simulation};
use crate::simulation::{Clock, IdleCall};

/// The unit of `times`, which Linux fixes at 100 Hz.
const CLOCK_TICK: Nanos = SECOND / 100;

// SAFETY: each handler has the parameters of its functions.
intercept!(unsafe Simulated {
    "time" => read_seconds,
    "clock_gettime" => read_nanoseconds,
    "timespec_get" => read_utc,
    "gettimeofday" => read_microseconds,
    "clock" => read_cpu_microseconds,
    "times" => read_cpu_ticks,
});

pub fn to_timespec(time: Nanos) -> timespec {
    timespec { tv_sec: (time / SECOND) as i64, tv_nsec: (time % SECOND) as i64 }
}

pub fn to_timeval(time: Nanos) -> timeval {
    timeval { tv_sec: (time / SECOND) as i64, tv_usec: (time % SECOND / MICROSECOND) as i64 }
}

pub fn convert_timeval(time: timeval) -> Nanos {
    (time.tv_sec.max(0) as Nanos).saturating_mul(SECOND).saturating_add(time.tv_usec.max(0) as Nanos * MICROSECOND)
}

fn read_seconds(call: &mut Call, result: Output<time_t>) -> i64 {
    let seconds = (call.read_clock(Clock::Realtime, IdleCall::SecondClock) / SECOND) as i64;
    with_simulation(|simulation| simulation.counts_whole_seconds = true);
    result.write(seconds);
    seconds
}

fn read_nanoseconds(call: &mut Call, clock: clockid_t, result: Output<timespec>) -> i32 {
    let time = match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
            call.read_clock(Clock::Realtime, IdleCall::FineClock)
        }
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID | ..0 => {
            call.read_clock(Clock::CpuTime, IdleCall::CpuClock)
        }
        _ => call.read_clock(Clock::Monotonic, IdleCall::FineClock),
    };
    result.write(to_timespec(time));
    0
}

fn read_utc(call: &mut Call, result: Output<timespec>, base: i32) -> i32 {
    read_nanoseconds(call, libc::CLOCK_REALTIME, result);
    base
}

fn read_microseconds(call: &mut Call, result: Output<timeval>) -> i32 {
    result.write(to_timeval(call.read_clock(Clock::Realtime, IdleCall::FineClock)));
    0
}

fn read_cpu_microseconds(call: &mut Call) -> i64 {
    (call.read_clock(Clock::CpuTime, IdleCall::CpuClock) / MICROSECOND) as i64
}

fn read_cpu_ticks(call: &mut Call, result: Output<libc::tms>) -> i64 {
    let ticks = (call.read_clock(Clock::CpuTime, IdleCall::CpuClock) / CLOCK_TICK) as i64;
    result.write(libc::tms { tms_utime: ticks, tms_stime: 0, tms_cutime: 0, tms_cstime: 0 });
    ticks
}
