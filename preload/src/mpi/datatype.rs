//! The size, extent and signature of each datatype, as the real MPI reports them.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, OnceLock};

use super::abi::{Handle, HandleSlot, SUCCESS, get_abi};
use super::error::{ErrorClass, MpiResult, Success};
use super::library::find_function;
use crate::protocol::{Field, FieldKind};
use crate::runtime::Call;
use crate::simulation::append_fields;

/// The larger of the two values of `MPI_MAX_OBJECT_NAME`.
const MAX_NAME_BYTES: usize = 128;

// A pending operation may use a freed datatype or operation, so neither is really freed.
// SAFETY: each function takes a pointer to a handle.
intercept_mpi!(unsafe plain {
    Type_free => |_: &mut Call, slot| replace_handle(slot, get_abi().null_datatype),
    Op_free => |_: &mut Call, slot| replace_handle(slot, get_abi().null_operation),
});

/// A real communicator whose errors are returned.
pub static PACKING_COMMUNICATOR: OnceLock<Handle> = OnceLock::new();
static DATATYPES: Mutex<BTreeMap<Handle, Arc<Datatype>>> = Mutex::new(BTreeMap::new());

pub struct Datatype {
    pub handle: Handle,
    pub size: usize,
    pub extent: isize,
    /// The offset and length of the bytes that one element occupies.
    pub true_start: isize,
    pub true_extent: usize,
    /// Whether packing is a plain copy.
    pub is_basic: bool,
    pub fields: Vec<Field>,
}

fn replace_handle(slot: HandleSlot, handle: Handle) -> Success {
    slot.write_handle(handle);
    Success
}

pub fn get_datatype(handle: Handle) -> MpiResult<Arc<Datatype>> {
    if let Some(datatype) = DATATYPES.lock().unwrap().get(&handle) {
        return Ok(datatype.clone());
    }
    let (mut size, mut extents, mut position) = (0_i64, [0_isize; 4], 0_i32);
    // SAFETY: each pointer is valid. An invalid handle crashes the program, as it would in the real call.
    let fields = unsafe {
        let (buffer, communicator) = (&raw mut size, PACKING_COMMUNICATOR.wait().0);
        let is_valid = ![Handle(0), get_abi().null_datatype].contains(&handle)
            && call_mpi!(Pack(buffer, 0, handle.0, buffer, 1, &raw mut position, communicator)) == SUCCESS;
        if !is_valid {
            return Err(ErrorClass::Datatype.create_error("the datatype is invalid or not committed"));
        }
        call_mpi!(Type_size_x(handle.0, &raw mut size));
        call_mpi!(Type_get_extent(handle.0, &raw mut extents[0], &raw mut extents[1]));
        call_mpi!(Type_get_true_extent(handle.0, &raw mut extents[2], &raw mut extents[3]));
        read_signature(handle)
    };
    let [_, extent, true_start, true_extent] = extents;
    let datatype = Arc::new(Datatype {
        handle,
        size: size as usize,
        extent,
        true_start,
        true_extent: true_extent as usize,
        // SAFETY: the datatype is valid.
        is_basic: extent as i64 == size && unsafe { read_envelope(handle) } == Some([0; 3]),
        fields: fields.unwrap_or(vec![Field { kind: FieldKind::Opaque, size: 1, count: size as u64 }]),
    });
    DATATYPES.lock().unwrap().insert(handle, datatype.clone());
    Ok(datatype)
}

/// Returns the numbers of integers, addresses and datatypes that define a datatype, or `None` if it has large counts.
///
/// # Safety
/// `handle` must be a valid datatype.
unsafe fn read_envelope(handle: Handle) -> Option<[usize; 3]> {
    let (mut counts, mut large_count, mut combiner) = ([0_usize; 3], 0_usize, 0_i32);
    let [integers, addresses, datatypes] = counts.each_mut().map(|count| count as *mut usize);
    // SAFETY: each pointer is valid for an `int` or an `MPI_Count`, and both targets are little-endian.
    unsafe {
        match find_function("PMPI_Type_get_envelope_c") {
            Some(_) => call_mpi!(Type_get_envelope_c(
                handle.0,
                integers,
                addresses,
                &raw mut large_count,
                datatypes,
                &raw mut combiner
            )),
            None => call_mpi!(Type_get_envelope(handle.0, integers, addresses, datatypes, &raw mut combiner)),
        }
    };
    (large_count == 0).then_some(counts)
}

/// Returns `None` if the signature is unknown or too long.
///
/// # Safety
/// `handle` must be a valid datatype.
unsafe fn read_signature(handle: Handle) -> Option<Vec<Field>> {
    // SAFETY: the datatype and its parts are valid, and each array has the length that the envelope gives.
    unsafe {
        let read_size = |handle: Handle| {
            let mut size = 0_u64;
            call_mpi!(Type_size_x(handle.0, &raw mut size));
            size
        };
        let [integer_count, address_count, part_count] = read_envelope(handle)?;
        if part_count == 0 {
            let (mut name, mut length) = ([0_u8; MAX_NAME_BYTES], 0_i32);
            call_mpi!(Type_get_name(handle.0, name.as_mut_ptr(), &raw mut length));
            let (name, size) = (CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?, read_size(handle) as u32);
            return Some(vec![Field { kind: classify_basic_type(name)?, size, count: 1 }]);
        }
        let (mut integers, mut addresses, mut parts) =
            (vec![0_i32; integer_count], vec![0_isize; address_count], vec![0_usize; part_count]);
        call_mpi!(Type_get_contents(
            handle.0,
            integer_count,
            address_count,
            part_count,
            integers.as_mut_ptr(),
            addresses.as_mut_ptr(),
            parts.as_mut_ptr()
        ));
        let mut fields = Vec::new();
        for index in 0..part_count {
            let part = HandleSlot::new(parts.as_ptr() as usize).get_element(index).read_handle();
            // Only a struct has several parts, and its integers are their number and their block lengths.
            let count =
                if part_count == 1 { read_size(handle) / read_size(part).max(1) } else { integers[1 + index] as u64 };
            append_fields(&mut fields, &read_signature(part)?, count)?;
        }
        Some(fields)
    }
}

fn classify_basic_type(name: &str) -> Option<FieldKind> {
    Some(match name.strip_prefix("MPI_")? {
        "CHAR" => FieldKind::Character,
        "FLOAT" | "DOUBLE" | "LONG_DOUBLE" => FieldKind::Float,
        "SIGNED_CHAR" | "SHORT" | "INT" | "LONG" | "LONG_LONG" | "LONG_LONG_INT" | "INTEGER" | "AINT" | "COUNT" => {
            FieldKind::Signed
        }
        "INT8_T" | "INT16_T" | "INT32_T" | "INT64_T" => FieldKind::Signed,
        name if name.starts_with("UNSIGNED") || name.starts_with("UINT") || name.ends_with("BOOL") => {
            FieldKind::Unsigned
        }
        _ => return None,
    })
}
