//! Operating system primitives for waiting. Wakeups use futexes on Linux; on other systems ranks poll.

use std::{sync::atomic::AtomicU32, time::Duration};

pub use imp::*;

/// A bit set of CPU cores.
pub type CoreSet = [u64; 16];

fn build_core_set(is_allowed: impl Fn(usize) -> bool) -> CoreSet {
    std::array::from_fn(|word_index| (0..64).filter(|bit| is_allowed(word_index * 64 + bit)).map(|bit| 1 << bit).sum())
}

#[cfg(target_os = "linux")]
mod imp {
    use rustix::thread::{futex, sched_getaffinity, set_current_timer_slack};

    use super::{AtomicU32, CoreSet, Duration, build_core_set};

    pub const CAN_WAKE: bool = true;

    pub fn sleep_while_equal(futex_word: &AtomicU32, expected_value: u32, timeout: Duration) {
        // The result is ignored: the caller polls again after a changed value, a signal or a timeout.
        futex::wait(futex_word, futex::Flags::empty(), expected_value, timeout.try_into().ok().as_ref()).ok();
    }

    pub fn wake_waiter(futex_word: &AtomicU32) {
        futex::wake(futex_word, futex::Flags::empty(), 1).ok();
    }

    /// The default timer slack lets the kernel extend a sleep by 50 µs.
    pub fn minimize_timer_slack() {
        set_current_timer_slack(std::num::NonZero::new(1)).ok();
    }

    pub fn get_allowed_cores() -> CoreSet {
        sched_getaffinity(None).map(|cores| build_core_set(|core| cores.is_set(core))).unwrap_or_default()
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use super::{AtomicU32, CoreSet, Duration, build_core_set};

    pub const CAN_WAKE: bool = false;

    pub fn sleep_while_equal(_: &AtomicU32, _: u32, timeout: Duration) {
        std::thread::sleep(timeout);
    }

    pub fn wake_waiter(_: &AtomicU32) {}

    pub fn minimize_timer_slack() {}

    pub fn get_allowed_cores() -> CoreSet {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        build_core_set(|core| core < core_count)
    }
}
