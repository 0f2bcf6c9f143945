//! The assembly code and register layout of x86-64.

use std::arch::{asm, naked_asm};

pub const REGISTER_ARGUMENT_COUNT: usize = 6;
/// The shared memory's address, which the sanitizers also leave to the application.
pub const SHARED_ADDRESS: usize = 0x7e80_0000_0000;
pub const HAS_TRAP_FLAG: bool = true;
const TRAP_FLAG: i64 = 0x100;
const ARITHMETIC_FLAGS: i64 = 0x8d5;

/// The caller's registers, as [`trampoline`] saves them. Its stack arguments follow.
#[repr(C)]
pub struct Frame {
    pub vectors: [[u64; 2]; 8],
    pub arguments: [usize; REGISTER_ARGUMENT_COUNT],
    rax: usize,
    pub callee_saved: [usize; 6],
    pub return_address: usize,
}

impl Frame {
    pub fn set_result(&mut self, value: usize) {
        self.rax = value;
    }
}

/// The body of an intercepted function: it passes its `Function` to [`trampoline`].
macro_rules! jump_to_trampoline {
    ($function:path) => {
        std::arch::naked_asm!(
            "lea r11, [rip + {}]", "jmp {}", sym $function, sym $crate::runtime::architecture::trampoline
        )
    };
}

/// Saves a [`Frame`] and calls `dispatch`. Then it returns, or jumps to the address that `dispatch` returned. A jump
/// leaves no frame of this library on the stack, so it also works for variadic functions and for `pthread_exit`.
#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp register, r15, r14, r13, r12, rbx, rax, r9, r8, rcx, rdx, rsi, rdi",
        "push \\register",
        ".endr",
        "sub rsp, 128",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps [rsp + 16 * \\index], xmm\\index",
        ".endr",
        "mov rdi, rsp",
        "mov rsi, r11",
        "call {dispatch}",
        "mov r11, rax",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps xmm\\index, [rsp + 16 * \\index]",
        ".endr",
        "add rsp, 128",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "pop \\register",
        ".endr",
        "xor r10d, r10d",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "test r11, r11",
        "jz 2f",
        "jmp r11",
        "2: ret",
        ".cfi_endproc",
        dispatch = sym super::dispatch,
    )
}

/// Makes a system call from this library's own code, which neither the futex filter nor a sanitizer intercepts.
///
/// # Safety
/// `arguments` must be valid for the system call.
pub unsafe fn call_kernel(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only the declared registers, and the caller guarantees the rest.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number => result, in("rdi") arguments[0], in("rsi") arguments[1],
            in("rdx") arguments[2], in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

/// Replaces the stack protector's random canary, which a program can read in its uninitialized variables.
///
/// # Safety
/// No function that checks the canary may be active in this thread.
pub unsafe fn fix_stack_canary() {
    // SAFETY: glibc keeps the canary at this offset of the thread control block.
    unsafe { asm!("mov qword ptr fs:[0x28], 0x5a5a5a00", options(nostack)) };
}

/// The registers of a thread that a signal has interrupted.
#[repr(transparent)]
pub struct SignalContext(libc::ucontext_t);

impl SignalContext {
    fn get_register(&self, register: i32) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    pub fn get_program_counter(&self) -> usize {
        self.get_register(libc::REG_RIP)
    }

    pub fn get_stack_pointer(&self) -> usize {
        self.get_register(libc::REG_RSP)
    }

    pub fn get_system_call_arguments(&self) -> [usize; 6] {
        [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10, libc::REG_R8, libc::REG_R9]
            .map(|register| self.get_register(register))
    }

    pub fn set_system_call_result(&mut self, result: isize) {
        self.0.uc_mcontext.gregs[libc::REG_RAX as usize] = result as i64;
    }

    /// Makes the thread raise `SIGTRAP` after each instruction.
    pub fn set_single_stepping(&mut self, is_enabled: bool) {
        let flags = &mut self.0.uc_mcontext.gregs[libc::REG_EFL as usize];
        *flags = if is_enabled { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }

    pub fn is_at_system_call(&self) -> bool {
        let instruction = self.get_program_counter() as *const u8;
        // SAFETY: the next instruction is mapped, and one that starts with 0x0f has a second byte.
        unsafe { instruction.read() == 0x0f && instruction.add(1).read() == 0x05 }
    }

    pub fn iter_registers(&self) -> impl Iterator<Item = u64> {
        let registers = &self.0.uc_mcontext.gregs;
        let flags = registers[libc::REG_EFL as usize] & ARITHMETIC_FLAGS;
        // SAFETY: the kernel points `fpregs` into the same signal frame.
        let vectors = unsafe { &(*self.0.uc_mcontext.fpregs)._xmm };
        let integers = registers[..=libc::REG_RIP as usize].iter().copied().chain([flags]).map(|value| value as u64);
        integers.chain(vectors.iter().flat_map(|vector| vector.element).map(u64::from))
    }
}
