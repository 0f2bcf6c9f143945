//! The types of a handler's parameters. Each pointer type allows only the accesses that a C prototype promises.

use std::ffi::{CStr, CString, c_char};

use super::Call;

/// A value that is made from the next arguments of a call.
pub trait Argument {
    /// # Safety
    /// The call's next arguments must have the C types that the implementing type documents.
    unsafe fn read(call: &mut Call) -> Self;
}

macro_rules! implement_for_integers {
    ($($integer:ty)*) => {$(
        impl Argument for $integer {
            unsafe fn read(call: &mut Call) -> Self {
                // SAFETY: the caller guarantees that there is a next argument.
                unsafe { call.read_word() as Self }
            }
        }
    )*};
}

implement_for_integers!(i32 u32 i64 usize);

/// A `const T *` that may be null, copied at the start of the call.
pub struct Input<T>(pub Option<T>);

impl<T: Copy> Argument for Input<T> {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that the argument is null or points to a `T`.
        Self(unsafe { (call.read_word() as *const T).as_ref().copied() })
    }
}

/// A `const char *` that may be null, copied at the start of the call.
pub struct Text(pub Option<CString>);

impl Argument for Text {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that the argument is null or points to a C string.
        unsafe {
            let pointer = call.read_word() as *const c_char;
            Self((!pointer.is_null()).then(|| CStr::from_ptr(pointer).to_owned()))
        }
    }
}

/// A `T *` that may be null, and that is valid until the call returns.
pub struct Output<T>(*mut T);

impl<T> Argument for Output<T> {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self(unsafe { call.read_word() } as *mut T)
    }
}

impl<T> Output<T> {
    pub fn write(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: `read` requires that the argument points to a `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }
}

/// A `T *` to an array, whose length depends on other arguments.
pub struct Array<T>(*mut T);

impl<T> Argument for Array<T> {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self(unsafe { call.read_word() } as *mut T)
    }
}

impl<T: Copy> Array<T> {
    pub fn get_address(&self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// The array must have at least `length` elements.
    pub unsafe fn to_vec(&self, length: usize) -> Vec<T> {
        // SAFETY: the caller guarantees the length.
        (0..length).map(|index| unsafe { self.0.add(index).read() }).collect()
    }

    /// # Safety
    /// The array must be writable, and have an element for each of `values`.
    pub unsafe fn write(&self, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: the caller guarantees the length.
            unsafe { self.0.add(index).write(value) };
        }
    }
}
