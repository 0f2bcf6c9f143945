//! The executable and shared libraries of this process, and their symbols.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::OnceLock;

/// The file names of the libraries that make up a real MPI. Their language bindings are not among them.
const MPI_LIBRARY_PREFIXES: [&str; 10] =
    ["libmpi.", "libmpich.", "libopen-", "libmca_", "mca_", "libpmix", "libevent", "libhwloc", "libuc", "libfabric"];

pub struct LoadedModule {
    /// Empty for the executable.
    pub path: String,
    pub bias: usize,
    pub code: Range<usize>,
    pub data: Vec<Range<usize>>,
}

impl LoadedModule {
    pub fn has_name_prefix(&self, prefix: &str) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with(prefix))
    }

    pub fn is_mpi_implementation(&self) -> bool {
        MPI_LIBRARY_PREFIXES.iter().any(|prefix| self.has_name_prefix(prefix))
    }

    pub fn is_this_library(&self) -> bool {
        self.code.contains(&(list_modules as *const () as usize))
    }
}

/// The code that is treated specially. The ranges are sorted.
#[derive(Default)]
struct CodeRanges {
    mpi: Vec<Range<usize>>,
    libc: Range<usize>,
    this_library: Range<usize>,
}

static CODE_RANGES: OnceLock<CodeRanges> = OnceLock::new();

pub fn list_modules() -> Vec<LoadedModule> {
    unsafe extern "C" fn add_module(info: *mut libc::dl_phdr_info, _: usize, modules: *mut c_void) -> i32 {
        // SAFETY: glibc passes a valid description, and the vector below.
        let (path, bias, headers, modules) = unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let path = CStr::from_ptr((*info).dlpi_name).to_string_lossy().into_owned();
            (path, (*info).dlpi_addr as usize, headers, &mut *modules.cast::<Vec<LoadedModule>>())
        };
        let iter_segments = |flag: u32| {
            let segments =
                headers.iter().filter(move |header| header.p_type == libc::PT_LOAD && header.p_flags & flag != 0);
            segments.map(|header| bias + header.p_vaddr as usize..bias + (header.p_vaddr + header.p_memsz) as usize)
        };
        let code = iter_segments(libc::PF_X).reduce(|first, next| first.start..next.end).unwrap_or_default();
        modules.push(LoadedModule { path, bias, code, data: iter_segments(libc::PF_W).collect() });
        0
    }
    let mut modules = Vec::new();
    // SAFETY: the callback expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(add_module), (&raw mut modules).cast()) };
    modules
}

pub fn record_code_ranges(modules: &[LoadedModule]) {
    let mut ranges = CodeRanges::default();
    for module in modules {
        if module.is_mpi_implementation() {
            ranges.mpi.push(module.code.clone());
        } else if module.has_name_prefix("libc.") {
            ranges.libc = module.code.clone();
        } else if module.is_this_library() {
            ranges.this_library = module.code.clone();
        }
    }
    ranges.mpi.sort_by_key(|range| range.start);
    CODE_RANGES.get_or_init(|| ranges);
}

/// Whether `address` is in the real MPI, whose own locks and clock reads must not be simulated.
pub fn is_mpi_implementation(address: usize) -> bool {
    let Some(CodeRanges { mpi, .. }) = CODE_RANGES.get() else { return false };
    mpi.get(mpi.partition_point(|range| range.end <= address)).is_some_and(|range| range.contains(&address))
}

pub fn is_libc(address: usize) -> bool {
    CODE_RANGES.get().is_some_and(|ranges| ranges.libc.contains(&address))
}

pub fn is_this_library(address: usize) -> bool {
    CODE_RANGES.get().is_some_and(|ranges| ranges.this_library.contains(&address))
}

/// Returns a C string in a buffer, because the allocator may itself be intercepted or not yet initialized.
fn to_c_name(name: &str) -> [u8; 256] {
    let mut bytes = [0; 256];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    bytes
}

/// A scope for symbol lookups.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    pub const GLOBAL: Self = Self(0);

    /// Returns the library at `path`, if it is loaded.
    pub fn find_loaded(path: &CStr) -> Option<Self> {
        // SAFETY: with `RTLD_NOLOAD`, no constructor runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    /// # Safety
    /// The library's constructors run, and must be safe to run.
    pub unsafe fn load(path: &CStr) -> Option<Self> {
        // SAFETY: the caller guarantees the constructors.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        Self::find_loaded(path)
    }

    pub fn find_symbol(self, name: &str) -> Option<usize> {
        // SAFETY: the handle is `RTLD_DEFAULT` or from `dlopen`, and the name is a C string.
        let address = unsafe { libc::dlsym(self.0 as _, to_c_name(name).as_ptr().cast()) };
        (!address.is_null()).then_some(address as usize)
    }
}

/// Returns the path of the module that contains `address`.
pub fn find_module_path(address: usize) -> Option<&'static CStr> {
    // SAFETY: a zeroed `Dl_info` is valid, and the name lives as long as the module, which the caller is using.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    }
}

/// Returns the definition of `name` that the code at `caller_address` would use without this library.
pub fn find_next_definition(name: &str, caller_address: usize) -> usize {
    let c_name = to_c_name(name);
    // SAFETY: the names are C strings.
    let address = unsafe {
        // Before glibc 2.36, `dlsym` returns an obsolete version of these functions on x86-64.
        let has_obsolete_version =
            cfg!(target_arch = "x86_64") && name.starts_with("pthread_cond_") && name != "pthread_cond_clockwait";
        match has_obsolete_version {
            true => libc::dlvsym(libc::RTLD_NEXT, c_name.as_ptr().cast(), c"GLIBC_2.3.2".as_ptr()),
            false => libc::dlsym(libc::RTLD_NEXT, c_name.as_ptr().cast()),
        }
    };
    // A library that was loaded with `RTLD_LOCAL` has its own scope.
    let find_in_caller = || Library::find_loaded(find_module_path(caller_address)?)?.find_symbol(name);
    let address = if address.is_null() { find_in_caller() } else { Some(address as usize) };
    address.unwrap_or_else(|| panic!("no library defines {name}"))
}
