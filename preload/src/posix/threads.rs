//! The creation, exit, join and cancellation of threads.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use libc::{pthread_attr_t, pthread_t};

use crate::protocol::Ending;
use crate::runtime::architecture::call_kernel;
use crate::runtime::scheduling::{self, check_cancellation, offer_preemption};
use crate::runtime::shared::get_shared;
use crate::runtime::{
    Call, Cancelled, Mode, Outcome, Output, force_mode, get_mode, set_mode, set_thread, spin, with_simulation,
};
use crate::simulation::{ThreadIndex, Wait};

// SAFETY: each handler has the parameters of its functions.
intercept!(unsafe Simulated {
    "pthread_create" => create_posix_thread,
    "thrd_create" => create_c11_thread,
    "pthread_join" | "thrd_join" => join_thread,
    "pthread_cancel" => cancel_thread,
    "pthread_testcancel" => test_cancellation,
});
// SAFETY: only `create_thread` uses this symbol.
intercept!(unsafe Everywhere { "gildia_start_thread" => start_thread, });

unsafe extern "C" {
    safe fn gildia_start_thread(start: *mut c_void) -> *mut c_void;
    fn thrd_create(
        handle: *mut pthread_t,
        routine: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> i32;
}

/// This rank's threads, by their handles and by their kernel ids.
static INDEXES_BY_HANDLE: Mutex<BTreeMap<pthread_t, ThreadIndex>> = Mutex::new(BTreeMap::new());
static INDEXES_BY_ID: Mutex<BTreeMap<i32, ThreadIndex>> = Mutex::new(BTreeMap::new());
/// A key whose destructor tells the scheduler that a thread exits.
static EXIT_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

struct ThreadStart {
    index: ThreadIndex,
    routine: usize,
    argument: usize,
    stack_size: usize,
}

pub fn find_thread(handle: pthread_t) -> Option<ThreadIndex> {
    INDEXES_BY_HANDLE.lock().unwrap().get(&handle).copied()
}

pub fn find_thread_by_id(kernel_id: i32) -> Option<ThreadIndex> {
    INDEXES_BY_ID.lock().unwrap().get(&kernel_id).copied()
}

/// Makes the calling thread the simulated thread `index`, and waits for its first turn.
///
/// # Safety
/// `stack` must be the calling thread's stack, up to an address above the program's frames.
pub unsafe fn attach_thread(index: ThreadIndex, stack: Range<usize>) {
    scheduling::wait_for_turn(index);
    // SAFETY: it is this thread's turn, and the caller guarantees the stack. The other calls take only a new key.
    let (handle, kernel_id) = unsafe {
        set_thread(index, stack);
        force_mode(Mode::Simulator);
        let exit_key = EXIT_KEY.get_or_init(|| {
            let mut key = 0;
            libc::pthread_key_create(&mut key, Some(exit_thread));
            key
        });
        libc::pthread_setspecific(*exit_key, FIRST_ROUND as _);
        (libc::pthread_self(), call_kernel(libc::SYS_gettid, [0; 6]) as i32)
    };
    INDEXES_BY_HANDLE.lock().unwrap().insert(handle, index);
    INDEXES_BY_ID.lock().unwrap().insert(kernel_id, index);
    spin::start_detector();
}

/// The values of `EXIT_KEY`. The thread exits in the second round of destructors, after those of the program.
const FIRST_ROUND: usize = 1;
const SECOND_ROUND: usize = 2;

unsafe extern "C" fn exit_thread(round: *mut c_void) {
    if get_mode() != Mode::Program {
        return;
    }
    if round as usize == FIRST_ROUND {
        // SAFETY: the key exists, because this is its destructor.
        unsafe { libc::pthread_setspecific(*EXIT_KEY.wait(), SECOND_ROUND as _) };
        return;
    }
    scheduling::enter_simulator();
    // The last thread goes on to run the exit handlers of the process.
    if !with_simulation(|simulation| simulation.has_siblings()) {
        return set_mode(Mode::Program);
    }
    spin::stop_detector();
    with_simulation(|simulation| simulation.exit_current_thread());
    // SAFETY: neither call takes an argument.
    let [process_id, thread_id] =
        [libc::SYS_getpid, libc::SYS_gettid].map(|number| unsafe { call_kernel(number, [0; 6]) } as u64);
    INDEXES_BY_ID.lock().unwrap().remove(&(thread_id as i32));
    // The main thread remains a zombie until its process ends.
    if thread_id != process_id {
        get_shared().exiting_thread.store(process_id << 32 | thread_id, SeqCst);
    }
    let successor = scheduling::select_successor();
    set_mode(Mode::Forwarding);
    // SAFETY: the scheduler has selected it, and this thread has left the simulation.
    unsafe { scheduling::resume_thread(successor) };
}

fn start_thread(call: &mut Call, start: Output<ThreadStart>) -> Outcome {
    let stack_end = call.get_stack_pointer();
    // SAFETY: `create_thread` passes a leaked box, with the program's own routine and argument.
    unsafe {
        let ThreadStart { index, routine, argument, stack_size } = *start.as_ptr();
        attach_thread(index, stack_end.saturating_sub(stack_size)..stack_end);
        drop(Box::from_raw(start.as_ptr()));
        call.jump_to(routine, argument)
    }
}

fn create_posix_thread(
    _: &mut Call,
    handle: Output<pthread_t>,
    attributes: Output<pthread_attr_t>,
    routine: usize,
    argument: usize,
) -> i32 {
    let stack_size = get_stack_size(&attributes);
    // SAFETY: the handle and the attributes are the program's own arguments, and the routine expects `start`.
    create_thread(&handle, routine, argument, stack_size, |start| unsafe {
        libc::pthread_create(handle.as_ptr(), attributes.as_ptr(), gildia_start_thread, start)
    })
}

fn create_c11_thread(_: &mut Call, handle: Output<pthread_t>, routine: usize, argument: usize) -> i32 {
    // SAFETY: as in `create_posix_thread`.
    create_thread(&handle, routine, argument, get_default_stack_size(), |start| unsafe {
        thrd_create(handle.as_ptr(), gildia_start_thread, start)
    })
}

fn get_stack_size(attributes: &Output<pthread_attr_t>) -> usize {
    let mut size = 0;
    // SAFETY: the attributes are valid unless they are null.
    match unsafe { attributes.as_ptr().as_ref() } {
        // SAFETY: both pointers are valid.
        Some(attributes) => unsafe { libc::pthread_attr_getstacksize(attributes, &mut size) },
        None => return get_default_stack_size(),
    };
    size
}

fn get_default_stack_size() -> usize {
    let mut size = 0;
    // SAFETY: glibc's default attributes are all zeros.
    unsafe { libc::pthread_attr_getstacksize(&std::mem::zeroed(), &mut size) };
    size
}

fn create_thread(
    handle: &Output<pthread_t>,
    routine: usize,
    argument: usize,
    stack_size: usize,
    create_real_thread: impl FnOnce(*mut c_void) -> i32,
) -> i32 {
    let Some(index) = with_simulation(|simulation| simulation.create_thread()) else {
        scheduling::end_run(Ending::StepLimit)
    };
    get_shared().turns[index].store(0, SeqCst);
    let start = Box::into_raw(Box::new(ThreadStart { index, routine, argument, stack_size }));
    if create_real_thread(start.cast()) != 0 {
        let finding = scheduling::create_finding("the system cannot create another thread".into());
        scheduling::end_run(Ending::Inconclusive { finding });
    }
    // SAFETY: the successful call has written the handle.
    INDEXES_BY_HANDLE.lock().unwrap().insert(unsafe { handle.as_ptr().read() }, index);
    offer_preemption();
    0
}

fn join_thread(_: &mut Call, handle: usize) -> Result<Outcome, Cancelled> {
    let is_caller = |index| index == crate::runtime::get_thread_index();
    if let Some(index) = find_thread(handle as pthread_t).filter(|&index| !is_caller(index)) {
        while !with_simulation(|simulation| simulation.has_exited(index)) {
            check_cancellation()?;
            scheduling::wait_for_object(Wait::Join(index), None);
        }
    }
    Ok(Outcome::FORWARD)
}

fn cancel_thread(_: &mut Call, handle: usize) -> i32 {
    offer_preemption();
    let Some(index) = find_thread(handle as pthread_t) else { return libc::ESRCH };
    with_simulation(|simulation| simulation.request_cancellation(index));
    0
}

fn test_cancellation(call: &mut Call) -> Result<i32, Cancelled> {
    call.record_idle(crate::simulation::IdleCall::Local);
    check_cancellation().map(|()| 0)
}
