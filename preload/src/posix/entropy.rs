//! Process ids and random bytes, and the system calls that libraries make through `syscall`.

use crate::runtime::futex::simulate_futex;
use crate::runtime::{Array, Call, IntoOutcome, Outcome, with_simulation};

// SAFETY: each handler has a prefix of the parameters of its functions.
intercept!(unsafe Simulated {
    "getpid" => |_: &mut Call| with_simulation(|simulation| simulation.get_process_id(simulation.get_current_rank())),
    "gettid" => |_: &mut Call| with_simulation(|simulation| simulation.get_thread_id()),
    "getrandom" => fill_buffer,
    "getentropy" | "arc4random_buf" => |call: &mut Call, buffer, length| fill_buffer(call, buffer, length).min(0),
    // `std::random_device::_M_getval` executes an instruction that reads hardware entropy.
    "arc4random" | "_ZNSt13random_device9_M_getvalEv" => |_: &mut Call| {
        with_simulation(|simulation| simulation.draw_entropy() as u32)
    },
    "syscall" => make_system_call,
});

fn fill_buffer(_: &mut Call, buffer: Array<u8>, length: usize) -> i64 {
    let bytes = (0..length).map(|_| with_simulation(|simulation| simulation.draw_entropy()) as u8);
    // SAFETY: the buffer has `length` bytes.
    unsafe { buffer.write(bytes) };
    length as i64
}

fn make_system_call(call: &mut Call, number: i64) -> Outcome {
    use crate::runtime::Argument;
    // SAFETY: `syscall` passes on six words, whose types depend on `number`.
    let result = unsafe {
        match number {
            libc::SYS_futex => simulate_futex(std::array::from_fn(|_| call.read_word())) as i64,
            libc::SYS_getrandom => {
                let (buffer, length) = (Array::read(call), call.read_word());
                fill_buffer(call, buffer, length)
            }
            _ => return Outcome::FORWARD,
        }
    };
    let result = if result < 0 { call.fail_with(-result as i32).into() } else { result };
    result.into_outcome(call)
}
