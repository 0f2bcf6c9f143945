//! Formats a message's data by its datatype.

use itertools::Itertools;

use super::lines::quote_line;
use super::protocol::{Field, FieldKind, Payload};

const MAX_SHOWN_VALUES: usize = 12;
/// The first byte of a pickle, in which mpi4py sends an object.
const PICKLE_START: u8 = 0x80;

/// Returns `None` for an empty message.
pub fn format_payload(payload: &Payload) -> Option<String> {
    let mut bytes = &payload.bytes[..];
    if bytes.is_empty() {
        return None;
    }
    let fields = match payload.fields[..] {
        [Field { kind: FieldKind::Opaque, .. }] | [Field { kind: FieldKind::Character, .. }] if !is_text(bytes) => {
            let pickle =
                (bytes[0] == PICKLE_START).then(|| serde_pickle::value_from_slice(bytes, Default::default()).ok());
            if let Some(value) = pickle.flatten() {
                let text = quote_line(&value.to_string());
                return Some(if text.starts_with(['(', '[', '{', '"']) { text } else { format!("[{text}]") });
            }
            // Raw bytes are usually a struct of `int`s.
            let is_aligned = payload.total_length.is_multiple_of(4);
            &[Field {
                kind: if is_aligned { FieldKind::Signed } else { FieldKind::Unsigned },
                size: if is_aligned { 4 } else { 1 },
                count: 1,
            }]
        }
        [Field { kind: FieldKind::Opaque | FieldKind::Character, .. }] => return Some(format_text(bytes)),
        _ => &payload.fields[..],
    };
    // An array of characters within a struct is one value.
    let list_values = |field: &Field| match field.kind {
        FieldKind::Character => itertools::repeat_n((field.kind, field.count as usize), 1),
        _ => itertools::repeat_n((field.kind, field.size as usize), field.count as usize),
    };
    let values = fields
        .iter()
        .flat_map(list_values)
        .cycle()
        .map_while(|(kind, size)| Some(format_value(kind, bytes.split_off(..size)?)));
    let text = values.take(MAX_SHOWN_VALUES).join(", ");
    let is_truncated = !bytes.is_empty() || payload.total_length > payload.bytes.len() as u64;
    Some(format!("[{text}{}]", if is_truncated { ", …" } else { "" }))
}

/// Whether the bytes start with a C string of several printable characters.
fn is_text(bytes: &[u8]) -> bool {
    let length = bytes.iter().take_while(|&&byte| byte != 0).count();
    (length > 1 || bytes.len() < 4)
        && length > 0
        && str::from_utf8(&bytes[..length]).is_ok_and(|text| !text.trim().contains(char::is_control))
}

fn format_text(bytes: &[u8]) -> String {
    format!("\"{}\"", quote_line(&String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())))
}

fn format_value(kind: FieldKind, bytes: &[u8]) -> String {
    let unsigned = bytes.iter().rev().fold(0_u64, |value, &byte| value << 8 | u64::from(byte));
    match (kind, bytes.len() as u32) {
        (FieldKind::Character, _) => format_text(bytes),
        (FieldKind::Float, 4) => format!("{:?}", f32::from_bits(unsigned as u32)),
        (FieldKind::Float, 8) => format!("{:?}", f64::from_bits(unsigned)),
        (FieldKind::Signed, size @ 1..=8) => ((unsigned << (64 - 8 * size)) as i64 >> (64 - 8 * size)).to_string(),
        (FieldKind::Unsigned, 1..=8) => unsigned.to_string(),
        _ => "?".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_bytes(bytes: &[u8], fields: &[(FieldKind, u32, u64)]) -> String {
        let fields = fields.iter().map(|&(kind, size, count)| Field { kind, size, count }).collect();
        format_payload(&Payload { bytes: bytes.into(), total_length: bytes.len() as u64, fields }).unwrap()
    }

    #[test]
    fn data_is_decoded_by_its_signature() {
        use FieldKind::*;
        let record = [&(-2_i16).to_le_bytes()[..], &1.5_f64.to_le_bytes(), b"a\x1b\0?"].concat();
        assert_eq!(
            format_bytes(&record, &[(Signed, 2, 1), (Float, 8, 1), (Character, 1, 4)]),
            r#"[-2, 1.5, "a\u{1b}"]"#
        );
        assert_eq!(format_bytes(&[65, 0, 0, 0, 255, 255, 255, 255], &[(Opaque, 1, 1)]), "[65, -1]");
        assert_eq!(format_bytes(b"hello\0junk", &[(Character, 1, 1)]), "\"hello\"");
        assert_eq!(format_bytes(b"\x80\x04K\x07\x8c\x02go\x86.", &[(Opaque, 1, 1)]), "(7, \"go\")");
        assert!(format_bytes(&[1; 13], &[(Unsigned, 1, 1)]).ends_with("1, 1, …]"));
    }
}
