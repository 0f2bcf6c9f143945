//! Mutexes, condition variables and semaphores. The real object keeps the state, so recursive mutexes and
//! ThreadSanitizer need no extra code.

use libc::{pthread_mutex_t, sem_t, timespec};

use super::threads::find_thread_by_id;
use crate::protocol::Nanos;
use crate::runtime::scheduling::{check_cancellation, offer_preemption, suspend, wait_for_object, yield_thread};
use crate::runtime::{Call, Cancelled, Input, Outcome, Output, with_simulation};
use crate::simulation::{IdleCall, Wait, WakeReason};

type Mutex = Output<pthread_mutex_t>;
type Semaphore = Output<sem_t>;
type Deadline = Input<timespec>;

/// The index of the owner's thread id in glibc's `pthread_mutex_t`, counted in `int`s.
const MUTEX_OWNER_INDEX: usize = 2;

// SAFETY: each handler has the parameters of its functions.
intercept!(unsafe Simulated {
    "pthread_mutex_lock" => |call: &mut Call, mutex| lock_mutex(call, mutex, Input(None)),
    "pthread_mutex_timedlock" => lock_mutex,
    "pthread_mutex_clocklock" => |call: &mut Call, mutex, _clock: i32, deadline| lock_mutex(call, mutex, deadline),
    "pthread_mutex_trylock" => try_lock_mutex,
    "pthread_mutex_unlock" => unlock_mutex,
    "pthread_cond_wait" => |call: &mut Call, condition, mutex| wait_for_condition(call, condition, mutex, Input(None)),
    "pthread_cond_timedwait" => wait_for_condition,
    "pthread_cond_clockwait" => |call: &mut Call, condition, mutex, _clock: i32, deadline| {
        wait_for_condition(call, condition, mutex, deadline)
    },
    "pthread_cond_signal" => |_: &mut Call, condition| signal_condition(condition, 1),
    "pthread_cond_broadcast" => |_: &mut Call, condition| signal_condition(condition, usize::MAX),
    "sem_wait" => |call: &mut Call, semaphore| wait_for_semaphore(call, semaphore, Input(None)),
    "sem_timedwait" => wait_for_semaphore,
    "sem_clockwait" => |call: &mut Call, semaphore, _clock: i32, deadline| {
        wait_for_semaphore(call, semaphore, deadline)
    },
    "sem_post" => post_semaphore,
    // These block in a futex call or a busy-wait, so they are only points of preemption here.
    "pthread_rwlock_rdlock" | "pthread_rwlock_wrlock" | "pthread_spin_lock" | "mtx_lock" | "GOMP_critical_start"
        | "GOMP_critical_name_start" | "omp_set_lock" => forward_lock,
    "pthread_rwlock_unlock" | "pthread_spin_unlock" | "mtx_unlock" | "GOMP_critical_end" | "GOMP_critical_name_end"
        | "omp_unset_lock" => forward_unlock,
    "sem_trywait" | "pthread_rwlock_tryrdlock" | "pthread_rwlock_trywrlock" | "pthread_barrier_wait" | "mtx_trylock"
        | "cnd_wait" | "cnd_signal" | "cnd_broadcast" | "GOMP_barrier" => forward_call,
});

fn compute_timeout(Input(deadline): &Deadline) -> Option<Nanos> {
    deadline.map(|deadline| with_simulation(|simulation| simulation.compute_timeout(&deadline)))
}

fn try_acquire_mutex(mutex: &Mutex) -> i32 {
    // SAFETY: the mutex is the program's own argument.
    let result = unsafe { libc::pthread_mutex_trylock(mutex.as_ptr()) };
    if result == 0 {
        with_simulation(|simulation| simulation.record_mutex_lock());
    }
    result
}

fn acquire_mutex(mutex: &Mutex, deadline: &Deadline) -> i32 {
    loop {
        let result = try_acquire_mutex(mutex);
        if result != libc::EBUSY {
            return result;
        }
        // SAFETY: the field is within the mutex.
        let owner = find_thread_by_id(unsafe { mutex.as_ptr().cast::<i32>().add(MUTEX_OWNER_INDEX).read() });
        let wake_time = compute_timeout(deadline)
            .map(|timeout| with_simulation(|simulation| simulation.now.saturating_add(timeout)));
        if suspend(Wait::Mutex { address: mutex.as_ptr() as usize, owner }, wake_time) == WakeReason::Timeout {
            return libc::ETIMEDOUT;
        }
    }
}

/// Returns the result of the real call, and whether a thread was waiting.
fn release_mutex(mutex: &Mutex) -> (i32, bool) {
    let waiter_count = with_simulation(|simulation| {
        simulation.record_mutex_unlock();
        simulation.wake_waiters(mutex.as_ptr() as usize, usize::MAX)
    });
    // SAFETY: the mutex is the program's own argument.
    (unsafe { libc::pthread_mutex_unlock(mutex.as_ptr()) }, waiter_count > 0)
}

fn lock_mutex(call: &mut Call, mutex: Mutex, deadline: Deadline) -> i32 {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    acquire_mutex(&mutex, &deadline)
}

fn try_lock_mutex(call: &mut Call, mutex: Mutex) -> i32 {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    try_acquire_mutex(&mutex)
}

fn unlock_mutex(_: &mut Call, mutex: Mutex) -> i32 {
    let (result, has_waiters) = release_mutex(&mutex);
    // A thread that locks again at once would otherwise starve the waiters.
    if has_waiters {
        yield_thread();
    }
    offer_preemption();
    result
}

fn wait_for_condition(_: &mut Call, address: usize, mutex: Mutex, deadline: Deadline) -> Result<i32, Cancelled> {
    offer_preemption();
    check_cancellation()?;
    release_mutex(&mutex);
    let reason = wait_for_object(Wait::Object { address }, compute_timeout(&deadline));
    offer_preemption();
    acquire_mutex(&mutex, &Input(None));
    check_cancellation()?;
    Ok(if reason == WakeReason::Timeout { libc::ETIMEDOUT } else { 0 })
}

fn signal_condition(address: usize, limit: usize) -> i32 {
    offer_preemption();
    with_simulation(|simulation| simulation.wake_waiters(address, limit));
    0
}

fn wait_for_semaphore(call: &mut Call, semaphore: Semaphore, deadline: Deadline) -> Result<i32, Cancelled> {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    // SAFETY: the semaphore is the program's own argument.
    while unsafe { libc::sem_trywait(semaphore.as_ptr()) } != 0 {
        check_cancellation()?;
        match wait_for_object(Wait::Object { address: semaphore.as_ptr() as usize }, compute_timeout(&deadline)) {
            WakeReason::Notification => {}
            WakeReason::Timeout => return Ok(call.fail_with(libc::ETIMEDOUT)),
            WakeReason::Interruption if deadline.0.is_some() => return Ok(call.fail_with(libc::EINTR)),
            // `signal` installs its handler with `SA_RESTART`.
            WakeReason::Interruption => {}
        }
    }
    Ok(0)
}

fn post_semaphore(_: &mut Call, semaphore: Semaphore) -> i32 {
    // SAFETY: the semaphore is the program's own argument.
    let result = unsafe { libc::sem_post(semaphore.as_ptr()) };
    if with_simulation(|simulation| simulation.wake_waiters(semaphore.as_ptr() as usize, usize::MAX)) > 0 {
        yield_thread();
    }
    offer_preemption();
    result
}

fn forward_call(call: &mut Call) -> Outcome {
    call.record_idle(IdleCall::Local);
    offer_preemption();
    Outcome::FORWARD
}

fn forward_lock(call: &mut Call) -> Outcome {
    let outcome = forward_call(call);
    with_simulation(|simulation| simulation.record_mutex_lock());
    outcome
}

fn forward_unlock(_: &mut Call) -> Outcome {
    offer_preemption();
    with_simulation(|simulation| simulation.record_mutex_unlock());
    Outcome::FORWARD
}
