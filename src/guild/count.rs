//! Parses non-negative integers: `1000000`, `1_000_000` or `1e6`.

use super::InputError;

/// Parses a non-negative integer. Fails if the value does not fit in `T`.
pub fn parse_count<T: TryFrom<u64>>(text: &str) -> Result<T, InputError> {
    let digits = text.trim().replace('_', "").to_lowercase();
    let count = parse_scientific(&digits).ok_or_else(|| {
        InputError(format!("{text:?} is not a non-negative integer: write digits, as in 20, 1_000_000 or 1e6"))
    })?;
    let count = u64::try_from(count).ok().and_then(|count| T::try_from(count).ok());
    count.ok_or_else(|| InputError(format!("{text} is too large for a {}-bit integer", 8 * size_of::<T>())))
}

/// Parses with saturating integer arithmetic, to avoid `f64` rounding. A decimal point requires an exponent, because
/// `1.000` may use a thousands separator.
fn parse_scientific(text: &str) -> Option<u128> {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zero_count = exponent.parse::<u32>().ok()?.checked_sub(fraction.len() as u32)?;
    Some(format!("{integer}{fraction}").parse::<u128>().ok()?.saturating_mul(10u128.saturating_pow(zero_count)))
}

#[cfg(test)]
mod tests {
    use super::parse_count;

    #[test]
    fn count_parses_exactly() {
        for (input, expected) in [("20", 20), ("1e6", 1_000_000), ("2.5E+3", 2500), ("1_000", 1000), ("0e99", 0)] {
            assert_eq!(parse_count::<u64>(input).unwrap(), expected);
        }
        assert_eq!(parse_count::<u64>("18446744073709551615").unwrap(), u64::MAX);
    }

    #[test]
    fn fraction_negative_and_overflow_are_rejected() {
        for input in ["1.5", "1.000", "1,000", "1.25e1", "1e-3", "-1", "", "e3", "many"] {
            assert!(parse_count::<u64>(input).unwrap_err().0.contains("not a non-negative integer"), "{input}");
        }
        assert!(parse_count::<u32>("1e10").unwrap_err().0.contains("too large"));
    }
}
