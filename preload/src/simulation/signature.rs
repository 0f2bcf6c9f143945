//! Type signatures: the sequence of basic types in a datatype.

use crate::protocol::{Field, FieldKind};

/// A signature with more fields is treated as opaque bytes.
const MAX_FIELDS: usize = 64;
const COMPARED_ELEMENT_COUNT: usize = 64;

/// Appends `count` repetitions of `element` to `fields`. Returns `None` if the result has too many fields.
pub fn append_fields(fields: &mut Vec<Field>, element: &[Field], count: u64) -> Option<()> {
    let (repetition_count, multiplier) = if element.len() <= 1 { (count.min(1), count) } else { (count, 1) };
    for field in (0..repetition_count).flat_map(|_| element) {
        match fields.last_mut() {
            Some(last) if (last.kind, last.size) == (field.kind, field.size) => last.count += field.count * multiplier,
            _ => fields.push(Field { count: field.count * multiplier, ..*field }),
        }
        if fields.len() > MAX_FIELDS {
            return None;
        }
    }
    Some(())
}

/// Whether the first basic elements of a message of `byte_count` bytes have the same types on both sides.
pub fn are_signatures_compatible(sent: &[Field], received: &[Field], byte_count: usize) -> bool {
    if sent == received || sent.iter().chain(received).any(|field| field.kind == FieldKind::Opaque) {
        return true;
    }
    let mut offset = 0;
    for (sent_type, received_type) in iter_types(sent).zip(iter_types(received)).take(COMPARED_ELEMENT_COUNT) {
        if offset < byte_count && sent_type != received_type {
            return false;
        }
        offset += sent_type.1 as usize;
    }
    true
}

/// Yields whether each basic element is a floating-point number, and its size. Signedness is ignored.
fn iter_types(fields: &[Field]) -> impl Iterator<Item = (bool, u32)> {
    let types = fields.iter().flat_map(|field| (0..field.count).map(|_| (field.kind == FieldKind::Float, field.size)));
    types.cycle()
}

pub fn describe_signature(fields: &[Field]) -> String {
    let describe_field = |field: &Field| match field.kind {
        FieldKind::Float => format!("{}-byte floats", field.size),
        FieldKind::Character => "characters".into(),
        _ => format!("{}-byte integers", field.size),
    };
    fields.iter().map(describe_field).collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT: Field = Field { kind: FieldKind::Signed, size: 4, count: 1 };
    const FLOAT: Field = Field { kind: FieldKind::Float, size: 4, count: 1 };
    const BYTE: Field = Field { kind: FieldKind::Opaque, size: 1, count: 1 };

    #[test]
    fn adjacent_fields_are_merged_and_long_signatures_are_rejected() {
        let mut fields = vec![INT];
        assert_eq!(append_fields(&mut fields, &[INT], 1 << 40), Some(()));
        assert_eq!(fields, [Field { count: (1 << 40) + 1, ..INT }]);
        assert_eq!(append_fields(&mut fields, &[INT, FLOAT], 1 << 40), None);
    }

    #[test]
    fn only_transmitted_elements_of_known_types_are_compared() {
        assert!(are_signatures_compatible(&[Field { count: 3, ..INT }], &[INT], 12));
        assert!(are_signatures_compatible(&[INT], &[INT, FLOAT], 4));
        assert!(!are_signatures_compatible(&[INT], &[INT, FLOAT], 8));
        assert!(are_signatures_compatible(&[BYTE], &[FLOAT], 8));
    }
}
