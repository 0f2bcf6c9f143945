//! A JSON line writer. Serde is three times slower, because it escapes every key.

use std::fmt::Display;

use serde::Serialize;

/// An object that is being appended to a buffer.
pub struct JsonLine<'a> {
    buffer: &'a mut Vec<u8>,
    /// The byte to write before the next key: `{` or `,`.
    separator: u8,
}

impl<'a> JsonLine<'a> {
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self { buffer, separator: b'{' }
    }

    #[inline]
    pub fn write_number(&mut self, key: &str, number: impl Into<u64>) -> &mut Self {
        self.write_key(key).extend_from_slice(itoa::Buffer::new().format(number.into()).as_bytes());
        self
    }

    pub fn write_value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(self.write_key(key), value).expect("a trace value serializes to JSON without error");
        self
    }

    /// Omits `key` if `number` is `None`.
    #[inline]
    pub fn write_optional_number(&mut self, key: &str, number: Option<impl Into<u64>>) -> &mut Self {
        if let Some(number) = number { self.write_number(key, number) } else { self }
    }

    /// Omits `key` if `text` is `None`.
    pub fn write_optional_text(&mut self, key: &str, text: Option<impl Display>) -> &mut Self {
        if let Some(text) = text { self.write_value(key, &format_args!("{text}")) } else { self }
    }

    pub fn finish(&mut self) {
        self.buffer.extend_from_slice(b"}\n");
    }

    /// `key` must be a trace format key, since it is not escaped.
    #[inline]
    fn write_key(&mut self, key: &str) -> &mut Vec<u8> {
        self.buffer.extend_from_slice(&[self.separator, b'"']);
        self.buffer.extend_from_slice(key.as_bytes());
        self.buffer.extend_from_slice(b"\":");
        self.separator = b',';
        self.buffer
    }
}
