//! Parses the comma-separated values of a sweep's options.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::guild::{DurationDistribution, Nanos, parse_count, parse_time};
use crate::sweep::{MAX_RUN_COUNT, SizeExpression};

/// A comma-separated list of values.
#[derive(Clone)]
pub struct ValueList<T>(pub Vec<T>);

/// The element type of a [`ValueList`].
pub trait ListElement: Sized {
    /// Parses one list element, which may expand to several values.
    fn parse_values(text: &str) -> Result<Vec<Self>>;
}

impl<T: ListElement> FromStr for ValueList<T> {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut values = Vec::new();
        for element_text in text.split(',') {
            values.extend(T::parse_values(element_text.trim())?);
            ensure!(values.len() <= MAX_RUN_COUNT, "a sweep has at most {MAX_RUN_COUNT} runs");
        }
        Ok(Self(values))
    }
}

/// A number, or an inclusive range such as `8..12`.
impl ListElement for u32 {
    fn parse_values(text: &str) -> Result<Vec<Self>> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let parse_number =
            |text: &str| parse_count::<u32>(text).ok().context("write numbers and ranges, as in 2,4,8..12");
        let (first, last) = (parse_number(first)?, parse_number(last)?);
        ensure!(first <= last, "the lower bound exceeds the upper bound: write {last}..{first}");
        ensure!(((last - first) as usize) < MAX_RUN_COUNT, "a sweep has at most {MAX_RUN_COUNT} runs");
        Ok((first..=last).collect())
    }
}

impl ListElement for DurationDistribution {
    fn parse_values(text: &str) -> Result<Vec<Self>> {
        Ok(vec![text.parse()?])
    }
}

/// A fixed duration.
impl ListElement for Nanos {
    fn parse_values(text: &str) -> Result<Vec<Self>> {
        Ok(vec![parse_time(text)?])
    }
}

/// A number, a range, or a fraction of Z such as `3Z/4`.
impl ListElement for SizeExpression {
    fn parse_values(text: &str) -> Result<Vec<Self>> {
        let Some((prefix, suffix)) = text.split_once(['Z', 'z']) else {
            return Ok(u32::parse_values(text)?.into_iter().map(Self::Fixed).collect());
        };
        let parse_factor = |text: &str| text.parse().ok().filter(|&factor| factor > 0);
        let numerator = if prefix.is_empty() { Some(1) } else { parse_factor(prefix.trim_end_matches('*')) };
        let denominator = if suffix.is_empty() { Some(1) } else { suffix.strip_prefix('/').and_then(parse_factor) };
        let (numerator, denominator) =
            numerator.zip(denominator).context("write a size proportional to Z as Z, Z/2, 2Z or 3Z/4")?;
        Ok(vec![Self::Proportional { numerator, denominator }])
    }
}
