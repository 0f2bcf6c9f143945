//! A dynamically typed JSON value of a trace line, with validation and error messages.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

#[derive(Default)]
pub enum Field<'a> {
    #[default]
    Missing,
    Number(u64),
    Negative(i64),
    /// A number with a fraction, rounded down.
    Fraction(u64),
    Text(Cow<'a, str>),
    Other,
}

impl<'a> Field<'a> {
    pub fn as_number(&self) -> Option<u64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn require_number(&self, key: &str) -> Result<u64, String> {
        self.as_number().ok_or_else(|| self.format_error(key, "a non-negative integer"))
    }

    /// Returns a time in nanoseconds, discarding any fractional part.
    pub fn require_nanos(&self, key: &str) -> Result<u64, String> {
        match self {
            Self::Number(nanos) | Self::Fraction(nanos) => Ok(*nanos),
            _ => Err(self.format_error(key, "a number of nanoseconds, 0 or more")),
        }
    }

    pub fn require_number_below(&self, key: &str, upper_bound: u32) -> Result<u32, String> {
        self.require_number_in(key, 0..upper_bound)
    }

    pub fn require_number_in(&self, key: &str, range: Range<u32>) -> Result<u32, String> {
        let number = self.as_number().and_then(|number| u32::try_from(number).ok());
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| self.format_error(key, &format!("a number from {} to {}", range.start, range.end - 1)))
    }

    pub fn require_text(&self, key: &str) -> Result<Cow<'a, str>, String> {
        if let Self::Text(text) = self { Ok(text.clone()) } else { Err(self.format_error(key, "a string")) }
    }

    /// Converts a string or an integer to a label, so `7` and `"7"` are equal.
    pub fn parse_label(&self, key: &str) -> Result<Option<String>, String> {
        match self {
            Self::Missing => Ok(None),
            Self::Number(number) => Ok(Some(number.to_string())),
            Self::Negative(number) => Ok(Some(number.to_string())),
            Self::Text(text) => Ok(Some(text.to_string())),
            Self::Fraction(_) | Self::Other => Err(self.format_error(key, "a string or an integer")),
        }
    }

    #[cold]
    fn format_error(&self, key: &str, expected: &str) -> String {
        match self {
            Self::Missing => format!("\"{key}\" is missing: it must be {expected}"),
            Self::Number(number) => format!("\"{key}\" is {number}, but must be {expected}"),
            Self::Negative(_) | Self::Fraction(_) | Self::Text(_) | Self::Other => {
                format!("\"{key}\" must be {expected}")
            }
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Field<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FieldVisitor)
    }
}

/// Unlike an untagged enum, this visitor neither buffers the value nor allocates an error per mismatched variant.
struct FieldVisitor;

impl<'de> Visitor<'de> for FieldVisitor {
    type Value = Field<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Field<'de>, E> {
        Ok(Field::Number(number))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Field<'de>, E> {
        Ok(Field::Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Field<'de>, E> {
        Ok(Field::Text(text.to_owned().into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Field<'de>, E> {
        Ok(Field::Negative(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Field<'de>, E> {
        // Many languages serialize an integer as `123.0` or `1e7`.
        Ok(match number {
            _ if !(0.0..u64::MAX as f64).contains(&number) => Field::Other,
            _ if number.fract() == 0.0 => Field::Number(number as u64),
            _ => Field::Fraction(number as u64),
        })
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Field<'de>, E> {
        Ok(Field::Other)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Field<'de>, E> {
        Ok(Field::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, sequence: A) -> Result<Field<'de>, A::Error> {
        IgnoredAny.visit_seq(sequence).map(|_| Field::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Field<'de>, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Field::Other)
    }
}
