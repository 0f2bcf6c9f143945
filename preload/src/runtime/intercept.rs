//! Exports a C symbol whose calls run a Rust handler with typed parameters.

use super::{Argument, Call, IntoOutcome, Outcome};

/// Exports each symbol, so that it runs its handler in the threads of the given `Scope`.
///
/// # Safety
/// A handler's parameters after the `Call` must be a prefix of the C prototype of each of its symbols, as [`Argument`]
/// defines it, and its result must be valid for that prototype.
macro_rules! intercept {
    (unsafe $scope:ident { $($($symbol:literal)|+ => $handler:expr,)* }) => {$(
        const _: () = {
            define_entry!($handler);
            $(export_function!($scope, $symbol, $symbol);)+
        };
    )*};
}

macro_rules! define_entry {
    ($handler:expr) => {
        unsafe fn entry(call: &mut $crate::runtime::Call) -> $crate::runtime::Outcome {
            // SAFETY: the invocation of the enclosing macro guarantees that the handler matches the call.
            unsafe { $crate::runtime::Handler::invoke($handler, call) }
        }
    };
}

/// Exports each `$symbol` as the function called `$name`, which runs the `entry` that is in scope.
macro_rules! export_function {
    ($scope:ident, $name:expr, $($symbol:expr),+) => {
        const _: () = {
            static FUNCTION: $crate::runtime::Function =
                $crate::runtime::Function::new($name, $crate::runtime::Scope::$scope, entry);
            $(const _: () = {
                #[unsafe(naked)]
                #[unsafe(export_name = $symbol)]
                unsafe extern "C" fn symbol() {
                    jump_to_trampoline!(FUNCTION)
                }
            };)+
        };
    };
}

/// A function that takes a [`Call`] and some [`Argument`]s. Only an intercepted call creates pointer arguments, so a
/// handler may rely on what the C function's specification says about them together, such as an array's length.
pub trait Handler<Parameters> {
    /// # Safety
    /// `Parameters` must be a prefix of the called function's prototype.
    unsafe fn invoke(self, call: &mut Call) -> Outcome;
}

macro_rules! implement_handler {
    () => {
        implement_handler!(@impl);
    };
    ($first:ident $($rest:ident)*) => {
        implement_handler!(@impl $first $($rest)*);
        implement_handler!($($rest)*);
    };
    (@impl $($parameter:ident)*) => {
        impl<Function, Result, $($parameter: Argument),*> Handler<($($parameter,)*)> for Function
        where
            Function: FnOnce(&mut Call, $($parameter),*) -> Result,
            Result: IntoOutcome,
        {
            #[allow(non_snake_case)]
            unsafe fn invoke(self, call: &mut Call) -> Outcome {
                // SAFETY: the caller guarantees the types, and the arguments are read in order.
                $(let $parameter = unsafe { $parameter::read(call) };)*
                self(call, $($parameter),*).into_outcome(call)
            }
        }
    };
}

implement_handler!(A B C D E F G H I J);
