//! A binary encoding. A derive macro would be compiled a second time for the preloaded library's separate build.

use std::io::{self, Read, Write};

/// The judge rejects a longer frame, which only a corrupted fork server can send.
const MAX_FRAME_BYTES: u64 = 1 << 30;

pub trait Encode: Sized {
    fn encode(&self, output: &mut Vec<u8>);

    /// Removes one value from the start of `input`. Returns `None` if `input` is malformed.
    fn decode(input: &mut &[u8]) -> Option<Self>;
}

macro_rules! encode_integers {
    ($($integer:ty)*) => {$(
        impl Encode for $integer {
            fn encode(&self, output: &mut Vec<u8>) {
                output.extend_from_slice(&self.to_le_bytes());
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                let (bytes, remainder) = input.split_first_chunk()?;
                *input = remainder;
                Some(Self::from_le_bytes(*bytes))
            }
        }
    )*};
}

encode_integers!(u8 i32 u32 u64);

impl Encode for bool {
    fn encode(&self, output: &mut Vec<u8>) {
        output.push(u8::from(*self));
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        Some(u8::decode(input)? != 0)
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.len() as u32).encode(output);
        self.iter().for_each(|element| element.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        (0..u32::decode(input)?).map(|_| T::decode(input)).collect()
    }
}

impl Encode for String {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.len() as u32).encode(output);
        output.extend_from_slice(self.as_bytes());
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        String::from_utf8(Vec::decode(input)?).ok()
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.is_some().encode(output);
        self.iter().for_each(|value| value.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        if bool::decode(input)? { T::decode(input).map(Some) } else { Some(None) }
    }
}

impl<T: Encode> Encode for Box<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        T::encode(self, output);
    }

    fn decode(input: &mut &[u8]) -> Option<Self> {
        T::decode(input).map(Box::new)
    }
}

/// Defines structs that implement [`Encode`].
macro_rules! define_structs {
    ($($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name { $($(#[$field_attribute])* pub $field: $type,)* }

        impl Encode for $name {
            fn encode(&self, output: &mut Vec<u8>) {
                $(self.$field.encode(output);)*
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Encode::decode(input)?,)* })
            }
        }
    )*};
}

/// Defines enums that implement [`Encode`].
macro_rules! define_enums {
    ($($(#[$attribute:meta])* pub enum $name:ident {
        $($(#[$variant_attribute:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?,)*
    })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_attribute])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            enum Tag { $($variant,)* }

            impl Encode for $name {
                fn encode(&self, output: &mut Vec<u8>) {
                    match self {$(
                        Self::$variant $({ $($field),* })? => {
                            output.push(Tag::$variant as u8);
                            $($($field.encode(output);)*)?
                        }
                    )*}
                }

                fn decode(input: &mut &[u8]) -> Option<Self> {
                    let tag = u8::decode(input)?;
                    $(if tag == Tag::$variant as u8 {
                        return Some(Self::$variant $({ $($field: Encode::decode(input)?),* })?);
                    })*
                    None
                }
            }
        };
    )*};
}

pub(super) use {define_enums, define_structs};

/// Writes the length of `bytes`, and then `bytes`.
pub fn write_frame(mut writer: impl Write, bytes: &[u8]) -> io::Result<()> {
    writer.write_all(&(bytes.len() as u64).to_le_bytes())?;
    writer.write_all(bytes)
}

pub fn read_frame(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut length_bytes = [0; 8];
    reader.read_exact(&mut length_bytes)?;
    let length = u64::from_le_bytes(length_bytes);
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length as usize];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub fn write_value(writer: impl Write, value: &impl Encode) -> io::Result<()> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    write_frame(writer, &bytes)
}

pub fn read_value<T: Encode>(reader: impl Read) -> io::Result<T> {
    T::decode(&mut &read_frame(reader)?[..]).ok_or(io::ErrorKind::InvalidData.into())
}

/// Decodes consecutive values, up to the first malformed one.
pub fn decode_all<T: Encode>(mut bytes: &[u8]) -> Vec<T> {
    std::iter::from_fn(|| T::decode(&mut bytes)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    define_enums! {
        pub enum Example {
            Empty,
            Full { names: Vec<String>, count: Option<u64> },
        }
    }

    #[test]
    fn values_are_decoded_whole_or_not_at_all() {
        let values = [Example::Empty, Example::Full { names: vec!["ż".into(), String::new()], count: Some(7) }];
        let mut bytes = Vec::new();
        values.iter().for_each(|value| value.encode(&mut bytes));
        assert_eq!(decode_all::<Example>(&bytes), values);
        for length in 1..bytes.len() {
            assert_eq!(decode_all::<Example>(&bytes[..length]), [Example::Empty]);
        }
    }
}
