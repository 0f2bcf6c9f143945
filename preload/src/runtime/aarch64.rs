//! The assembly code and register layout of ARM64. x86_64.rs documents each item.

use std::arch::{asm, naked_asm};

pub const REGISTER_ARGUMENT_COUNT: usize = 8;
/// This also fits a kernel with 39-bit addresses.
pub const SHARED_ADDRESS: usize = 0x40_0000_0000;
/// Only a debugger can single-step on ARM64.
pub const HAS_TRAP_FLAG: bool = false;

#[repr(C)]
pub struct Frame {
    pub vectors: [[u64; 2]; 8],
    pub arguments: [usize; REGISTER_ARGUMENT_COUNT],
    indirect_result: [usize; 2],
    /// d8 to d15, and x19 to x29.
    pub callee_saved: [usize; 19],
    pub return_address: usize,
}

impl Frame {
    pub fn set_result(&mut self, value: usize) {
        self.arguments[0] = value;
    }
}

macro_rules! jump_to_trampoline {
    ($function:path) => {
        std::arch::naked_asm!(
            "adrp x16, {0}", "add x16, x16, :lo12:{0}", "mov x15, x16", "b {1}",
            sym $function, sym $crate::runtime::architecture::trampoline
        )
    };
}

#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, 368",
        ".cfi_def_cfa_offset 368",
        "stp x29, x30, [sp, 352]",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "str q\\index, [sp, 16 * \\index]",
        "str x\\index, [sp, 128 + 8 * \\index]",
        ".endr",
        "str x8, [sp, 192]",
        ".irp index, 8, 9, 10, 11, 12, 13, 14, 15",
        "str d\\index, [sp, 144 + 8 * \\index]",
        ".endr",
        ".irp index, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28",
        "str x\\index, [sp, 120 + 8 * \\index]",
        ".endr",
        "mov x0, sp",
        "mov x1, x15",
        "bl {dispatch}",
        "mov x16, x0",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr q\\index, [sp, 16 * \\index]",
        "ldr x\\index, [sp, 128 + 8 * \\index]",
        ".endr",
        "ldr x8, [sp, 192]",
        "ldp x29, x30, [sp, 352]",
        "add sp, sp, 368",
        ".cfi_def_cfa_offset 0",
        "cbz x16, 2f",
        "br x16",
        "2: ret",
        ".cfi_endproc",
        dispatch = sym super::dispatch,
    )
}

/// # Safety
/// `arguments` must be valid for the system call.
pub unsafe fn call_kernel(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only x0, and the caller guarantees the rest.
    unsafe {
        asm!(
            "svc 0", in("x8") number, inlateout("x0") arguments[0] => result, in("x1") arguments[1],
            in("x2") arguments[2], in("x3") arguments[3], in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}

/// Does nothing, because glibc keeps the canary in read-only memory here.
///
/// # Safety
/// As on x86-64.
pub unsafe fn fix_stack_canary() {}

#[repr(transparent)]
pub struct SignalContext(libc::ucontext_t);

impl SignalContext {
    pub fn get_program_counter(&self) -> usize {
        self.0.uc_mcontext.pc as usize
    }

    pub fn get_stack_pointer(&self) -> usize {
        self.0.uc_mcontext.sp as usize
    }

    pub fn get_system_call_arguments(&self) -> [usize; 6] {
        std::array::from_fn(|index| self.0.uc_mcontext.regs[index] as usize)
    }

    pub fn set_system_call_result(&mut self, result: isize) {
        self.0.uc_mcontext.regs[0] = result as u64;
    }

    /// Does nothing. See `HAS_TRAP_FLAG`.
    pub fn set_single_stepping(&mut self, _is_enabled: bool) {}

    pub fn is_at_system_call(&self) -> bool {
        // SAFETY: the next instruction is mapped and aligned.
        unsafe { (self.get_program_counter() as *const u32).read() == 0xd400_0001 }
    }

    pub fn iter_registers(&self) -> impl Iterator<Item = u64> {
        self.0.uc_mcontext.regs.into_iter()
    }
}
