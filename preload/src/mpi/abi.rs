//! The differences between the binary interfaces of Open MPI and MPICH.

use std::sync::OnceLock;

use crate::runtime::modules::Library;
use crate::runtime::{Argument, Call};

pub const SUCCESS: i32 = 0;
pub const UNDEFINED: i32 = -32766;
pub const ANY_TAG: i32 = -1;
/// In the order of MPICH's handles.
const OPERATION_NAMES: [&str; 12] =
    ["max", "min", "sum", "prod", "land", "band", "lor", "bor", "lxor", "bxor", "minloc", "maxloc"];

/// A pointer in Open MPI, and an `int` in MPICH.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(pub usize);

pub struct Abi {
    pub is_open_mpi: bool,
    pub world: Handle,
    pub own_communicator: Handle,
    pub null_communicator: Handle,
    pub null_group: Handle,
    pub empty_group: Handle,
    pub null_request: Handle,
    pub null_message: Handle,
    pub no_process_message: Handle,
    pub null_datatype: Handle,
    pub byte: Handle,
    pub null_operation: Handle,
    pub errors_are_fatal: Handle,
    pub errors_return: Handle,
    operations: [Handle; OPERATION_NAMES.len()],
    pub any_source: i32,
    pub no_process: i32,
    pub in_place: usize,
    pub unweighted: usize,
}

static ABI: OnceLock<Abi> = OnceLock::new();

/// Selects the interface of the loaded MPI. Returns `None` if it is unknown.
pub fn detect_abi() -> Option<()> {
    let is_open_mpi = Library::GLOBAL.find_symbol("ompi_mpi_comm_world").is_some();
    let unweighted = match is_open_mpi {
        true => 2,
        false => {
            Library::GLOBAL.find_symbol("MPIR_Dup_fn")?;
            // SAFETY: MPICH declares this variable as a constant pointer.
            unsafe { *(Library::GLOBAL.find_symbol("MPI_UNWEIGHTED")? as *const usize) }
        }
    };
    let find_handle = |open_mpi_name: &str, mpich_value| match is_open_mpi {
        true => Library::GLOBAL.find_symbol(&format!("ompi_{open_mpi_name}")).map(Handle),
        false => Some(Handle(mpich_value)),
    };
    let operations =
        OPERATION_NAMES.iter().zip(0x5800_0001..).map(|(name, value)| find_handle(&format!("mpi_op_{name}"), value));
    let abi = Abi {
        is_open_mpi,
        world: find_handle("mpi_comm_world", 0x4400_0000)?,
        own_communicator: find_handle("mpi_comm_self", 0x4400_0001)?,
        null_communicator: find_handle("mpi_comm_null", 0x0400_0000)?,
        null_group: find_handle("mpi_group_null", 0x0800_0000)?,
        empty_group: find_handle("mpi_group_empty", 0x4800_0000)?,
        null_request: find_handle("request_null", 0x2c00_0000)?,
        null_message: find_handle("message_null", 0x2c00_0000)?,
        no_process_message: find_handle("message_no_proc", 0x6c00_0000)?,
        null_datatype: find_handle("mpi_datatype_null", 0x0c00_0000)?,
        byte: find_handle("mpi_byte", 0x4c00_010d)?,
        null_operation: find_handle("mpi_op_null", 0x1800_0000)?,
        errors_are_fatal: find_handle("mpi_errors_are_fatal", 0x5400_0000)?,
        errors_return: find_handle("mpi_errors_return", 0x5400_0001)?,
        operations: operations.collect::<Option<Vec<_>>>()?.try_into().ok()?,
        any_source: if is_open_mpi { -1 } else { -2 },
        no_process: if is_open_mpi { -2 } else { -1 },
        in_place: if is_open_mpi { 1 } else { usize::MAX },
        unweighted,
    };
    ABI.set(abi).ok()
}

pub fn get_abi() -> &'static Abi {
    ABI.get().expect("the fork server has detected the ABI")
}

impl Abi {
    pub fn select<T>(&self, open_mpi_value: T, mpich_value: T) -> T {
        if self.is_open_mpi { open_mpi_value } else { mpich_value }
    }

    pub fn get_operation_name(&self, operation: Handle) -> String {
        let index = self.operations.iter().position(|&handle| handle == operation);
        index.map_or("a user's operation".into(), |index| format!("MPI_{}", OPERATION_NAMES[index].to_uppercase()))
    }
}

impl Handle {
    /// Discards the bits that an `int` leaves undefined in its word.
    pub fn from_word(word: usize) -> Self {
        Self(get_abi().select(word, word as u32 as usize))
    }
}

/// An `MPI_Comm`, an `MPI_Datatype` or the like.
impl Argument for Handle {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self::from_word(unsafe { call.read_word() })
    }
}

/// An `int`, or an `MPI_Count` in a large-count function.
#[derive(Clone, Copy)]
pub struct Count(pub i64);

impl Argument for Count {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        let word = unsafe { call.read_word() };
        Self(if call.function.has_large_counts { word as i64 } else { (word as i32).into() })
    }
}

/// A pointer to a handle, or to the first of several.
#[derive(Clone, Copy)]
pub struct HandleSlot(usize);

impl Argument for HandleSlot {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self(unsafe { call.read_word() })
    }
}

impl HandleSlot {
    /// # Safety
    /// `address` must point to a handle for as long as the result is used.
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    /// # Safety
    /// This must be the first of more than `index` handles.
    pub unsafe fn get_element(self, index: usize) -> Self {
        Self(self.0 + index * get_abi().select(size_of::<usize>(), size_of::<u32>()))
    }

    pub fn get_address(self) -> usize {
        self.0
    }

    pub fn read_handle(self) -> Handle {
        // SAFETY: each constructor requires a valid pointer.
        unsafe {
            Handle(if get_abi().is_open_mpi { *(self.0 as *const usize) } else { *(self.0 as *const u32) as usize })
        }
    }

    pub fn write_handle(self, handle: Handle) {
        // SAFETY: each constructor requires a valid pointer.
        unsafe {
            if get_abi().is_open_mpi {
                *(self.0 as *mut usize) = handle.0
            } else {
                *(self.0 as *mut u32) = handle.0 as u32
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub byte_count: usize,
    pub is_cancelled: bool,
}

impl Status {
    pub fn create_empty() -> Self {
        Self { source: get_abi().any_source, tag: ANY_TAG, byte_count: 0, is_cancelled: false }
    }

    /// The status of a receive from `MPI_PROC_NULL`.
    pub fn create_no_process() -> Self {
        Self { source: get_abi().no_process, ..Self::create_empty() }
    }
}

/// A pointer to an `MPI_Status`, or to the first of several. `None` is `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusSlot(Option<usize>);

impl Argument for StatusSlot {
    unsafe fn read(call: &mut Call) -> Self {
        // SAFETY: the caller guarantees that there is a next argument.
        Self(Some(unsafe { call.read_word() }).filter(|&address| address > 1))
    }
}

impl StatusSlot {
    /// # Safety
    /// This must be the first of more than `index` statuses.
    pub unsafe fn get_element(self, index: usize) -> Self {
        Self(self.0.map(|address| address + index * get_abi().select(24, 20)))
    }

    pub fn write_status(self, status: Status) {
        let Some(address) = self.0 else { return };
        let abi = get_abi();
        // SAFETY: the source, the tag and the error are consecutive `int`s, and MPI itself sets the private fields.
        unsafe {
            (address as *mut i32).add(abi.select(0, 2)).cast::<[i32; 3]>().write([status.source, status.tag, SUCCESS]);
            call_mpi!(Status_set_elements_x(address, abi.byte.0, status.byte_count));
            call_mpi!(Status_set_cancelled(address, status.is_cancelled));
        }
    }
}
