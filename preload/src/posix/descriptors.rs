//! The functions that wait for file descriptors, such as a pipe between two threads.

use std::time::{Duration, Instant};

use libc::{epoll_event, fd_set, pollfd, timespec, timeval};

use super::clocks::{convert_timeval, to_timeval};
use super::sleeps::sleep_for;
use crate::protocol::{MILLISECOND, Nanos};
use crate::runtime::scheduling::{check_cancellation, offer_preemption, suspend};
use crate::runtime::{Call, Cancelled, Input, Outcome, Output, with_simulation};
use crate::simulation::{IdleCall, Wait, WakeReason, convert_duration};

/// A child process runs in real time, so a wait gives it this long before the virtual clock advances.
const CHILD_RESPONSE_TIME: Duration = Duration::from_secs(1);

// SAFETY: each handler has a prefix of the parameters of its functions.
intercept!(unsafe Simulated {
    "read" | "readv" | "__read_chk" | "eventfd_read" | "accept" | "accept4" => |call: &mut Call, descriptor| {
        wait_until_readable(call, descriptor, 0)
    },
    "recv" | "recvfrom" => |call: &mut Call, descriptor, _: usize, _: usize, flags| {
        wait_until_readable(call, descriptor, flags)
    },
    "poll" | "__poll_chk" => |call: &mut Call, entries, count, timeout| {
        poll_entries(call, entries, count, convert_milliseconds(timeout))
    },
    "ppoll" => |call: &mut Call, entries, count, timeout| poll_entries(call, entries, count, convert_timespec(timeout)),
    "select" => select_with_timeval,
    "pselect" => |call: &mut Call, count, reads, writes, errors, timeout| {
        select_sets(call, count, [reads, writes, errors], convert_timespec(timeout))
    },
    "epoll_wait" | "epoll_pwait" => wait_for_events,
    "socket" | "fork" => record_external_peer,
});

fn convert_milliseconds(timeout: i32) -> Option<Nanos> {
    Nanos::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND)
}

fn convert_timespec(Input(timeout): Input<timespec>) -> Option<Nanos> {
    timeout.as_ref().map(convert_duration)
}

fn record_external_peer(_: &mut Call) -> Outcome {
    with_simulation(|simulation| simulation.record_external_peer());
    Outcome::FORWARD
}

fn has_running_child() -> bool {
    // SAFETY: a zeroed `siginfo_t` is valid, and `WNOWAIT` leaves the child for the program to reap.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0
    }
}

/// Repeats `count_ready`, which must not block, until it returns something other than 0 or `timeout` expires.
fn wait_for_descriptors(
    call: &mut Call,
    timeout: Option<Nanos>,
    mut count_ready: impl FnMut() -> i32,
) -> Result<i32, Cancelled> {
    call.record_idle(IdleCall::Poll);
    offer_preemption();
    let mut ready_count = count_ready();
    if ready_count == 0 && timeout != Some(0) && has_running_child() {
        with_simulation(|simulation| simulation.record_external_peer());
        let start = Instant::now();
        while ready_count == 0
            && start.elapsed() < timeout.map_or(Duration::MAX, Duration::from_nanos).min(CHILD_RESPONSE_TIME)
        {
            std::thread::sleep(Duration::from_millis(1));
            ready_count = count_ready();
        }
    }
    if ready_count == 0 && timeout != Some(0) {
        let deadline = timeout.map(|timeout| {
            with_simulation(|simulation| simulation.now.saturating_add(simulation.adjust_timeout(timeout)))
        });
        while ready_count == 0
            && deadline.is_none_or(|deadline| with_simulation(|simulation| simulation.now) < deadline)
        {
            check_cancellation()?;
            let check_time = with_simulation(|simulation| simulation.record_descriptor_wait(timeout.is_some()));
            if suspend(Wait::Idle, Some(check_time.min(deadline.unwrap_or(Nanos::MAX)))) == WakeReason::Interruption {
                return Ok(call.fail_with(libc::EINTR));
            }
            ready_count = count_ready();
        }
        with_simulation(|simulation| simulation.finish_object_wait(timeout.filter(|_| ready_count == 0)));
    }
    Ok(match std::io::Error::last_os_error().raw_os_error() {
        Some(errno) if ready_count < 0 => call.fail_with(errno),
        _ => ready_count,
    })
}

fn wait_until_readable(call: &mut Call, descriptor: i32, flags: i32) -> Result<Outcome, Cancelled> {
    let mut entry = pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
    // SAFETY: the entry is valid, and `F_GETFL` takes no pointer.
    let (mut count_ready, get_status) =
        unsafe { (|| libc::poll(&mut entry, 1, 0), || libc::fcntl(descriptor, libc::F_GETFL)) };
    let (errno, is_ready) = (call.errno, descriptor < 0 || count_ready() != 0);
    let mut readable_byte_count = 0_i32;
    // SAFETY: `FIONREAD` writes an `int`.
    unsafe { libc::ioctl(descriptor, libc::FIONREAD, &raw mut readable_byte_count) };
    if readable_byte_count > 0 {
        // The read changes a file offset or a pipe, which no state hash covers.
        with_simulation(|simulation| simulation.end_idle_loop());
    } else if is_ready || flags & libc::MSG_DONTWAIT != 0 || get_status() & libc::O_NONBLOCK != 0 {
        call.record_idle(if is_ready { IdleCall::Local } else { IdleCall::Poll });
    } else {
        // An interrupted read is restarted, as with `SA_RESTART`.
        while wait_for_descriptors(call, None, &mut count_ready)? < 0 && call.errno == libc::EINTR {}
    }
    call.errno = errno;
    Ok(Outcome::FORWARD)
}

/// A wait for no descriptor is a sleep.
fn sleep_as_wait(call: &mut Call, timeout: Nanos) -> Result<i32, Cancelled> {
    Ok(sleep_for(call, timeout)?.map_or(0, |_| call.fail_with(libc::EINTR)))
}

fn poll_entries(
    call: &mut Call,
    entries: Output<pollfd>,
    count: usize,
    timeout: Option<Nanos>,
) -> Result<i32, Cancelled> {
    match timeout {
        Some(timeout) if count == 0 => sleep_as_wait(call, timeout),
        // SAFETY: the array and its length are the program's own arguments.
        _ => wait_for_descriptors(call, timeout, || unsafe { libc::poll(entries.as_ptr(), count as _, 0) }),
    }
}

fn select_with_timeval(
    call: &mut Call,
    count: i32,
    reads: Output<fd_set>,
    writes: Output<fd_set>,
    errors: Output<fd_set>,
    timeout: Output<timeval>,
) -> Result<i32, Cancelled> {
    // SAFETY: the timeout is null or valid.
    let duration = unsafe { timeout.as_ptr().as_ref() }.map(|&timeout| convert_timeval(timeout));
    let start_time = with_simulation(|simulation| simulation.now);
    let result = select_sets(call, count, [reads, writes, errors], duration)?;
    timeout.write(to_timeval(
        duration.unwrap_or(0).saturating_sub(with_simulation(|simulation| simulation.now) - start_time),
    ));
    Ok(result)
}

fn select_sets(
    call: &mut Call,
    count: i32,
    sets: [Output<fd_set>; 3],
    timeout: Option<Nanos>,
) -> Result<i32, Cancelled> {
    // SAFETY: each set is null or valid.
    let requested_sets = sets.each_ref().map(|set| unsafe { set.as_ptr().as_ref() }.copied());
    if let Some(timeout) = timeout.filter(|_| count == 0 || requested_sets.iter().all(Option::is_none)) {
        return sleep_as_wait(call, timeout);
    }
    wait_for_descriptors(call, timeout, || {
        for (set, requested_set) in sets.iter().zip(requested_sets) {
            requested_set.into_iter().for_each(|requested_set| set.write(requested_set));
        }
        // SAFETY: the sets and their size are the program's own arguments.
        unsafe { libc::select(count, sets[0].as_ptr(), sets[1].as_ptr(), sets[2].as_ptr(), &mut to_timeval(0)) }
    })
}

fn wait_for_events(
    call: &mut Call,
    descriptor: i32,
    events: Output<epoll_event>,
    count: i32,
    timeout: i32,
) -> Result<i32, Cancelled> {
    // SAFETY: the array and its length are the program's own arguments.
    wait_for_descriptors(call, convert_milliseconds(timeout), || unsafe {
        libc::epoll_wait(descriptor, events.as_ptr(), count, 0)
    })
}
