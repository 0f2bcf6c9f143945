//! Calls into the program's own MPI library.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use crate::runtime::modules::{Library, find_module_path, list_modules};

/// A function that every MPI defines, and that this library does not intercept.
const MARKER_FUNCTION: &str = "PMPI_Type_size";

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Calls `PMPI_name`, whose arguments are all integers or pointers. The expansion is an unsafe operation.
macro_rules! call_mpi {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = *ADDRESS.get_or_init(|| $crate::mpi::library::get_function(concat!("PMPI_", stringify!($name))));
        let function = std::mem::transmute::<usize, unsafe extern "C" fn($(call_mpi!(@word $argument)),*) -> i32>;
        function(address)($($argument as usize),*)
    }};
    (@word $argument:expr) => { usize };
}

/// Returns the path of the MPI library that this process has loaded, even with `RTLD_LOCAL`.
pub fn find_library_path() -> Option<&'static CStr> {
    let find_in_module = |path: String| Library::find_loaded(&CString::new(path).ok()?)?.find_symbol(MARKER_FUNCTION);
    let find_in_any_module = || list_modules().into_iter().find_map(|module| find_in_module(module.path));
    find_module_path(Library::GLOBAL.find_symbol(MARKER_FUNCTION).or_else(find_in_any_module)?)
}

pub fn is_library_linked() -> bool {
    Library::GLOBAL.find_symbol(MARKER_FUNCTION).is_some()
}

/// # Safety
/// `path` must be an MPI library.
pub unsafe fn load_library(path: &CStr) -> Option<()> {
    // SAFETY: the program would run the same constructors.
    LIBRARY.set(unsafe { Library::load(path) }?).ok()
}

pub fn find_function(name: &str) -> Option<usize> {
    LIBRARY.get()?.find_symbol(name)
}

pub fn get_function(name: &str) -> usize {
    find_function(name).unwrap_or_else(|| panic!("the MPI library has no {name}"))
}
