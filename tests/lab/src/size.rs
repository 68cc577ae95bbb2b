//! Quantities, read apart from the product's parser so that one cannot hide the other's mistake.

use serde_json::Value;

pub const MI: u64 = 1 << 20;
pub const GI: u64 = 1 << 30;

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// The bytes in a quantity such as `20Gi`. Panics if it is none.
#[track_caller]
pub fn bytes(quantity: &str) -> u64 {
    parse(quantity).unwrap_or_else(|| panic!("{quantity:?} is not a quantity"))
}

/// Reads the forms that the API server writes: an integer, then a suffix or an exponent.
pub(crate) fn parse(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let number: u128 = digits.parse().ok()?;
    let power = |suffixes: [&str; 7]| suffixes.iter().position(|known| *known == suffix);
    let bytes = match (power(BINARY), power(DECIMAL)) {
        (Some(power), _) => number.checked_mul(1024u128.pow(power as u32))?,
        (_, Some(power)) => number.checked_mul(1000u128.pow(power as u32))?,
        _ if suffix == "m" => number.div_ceil(1000),
        _ => number.checked_mul(10u128.checked_pow(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)?)?,
    };
    bytes.try_into().ok()
}

/// A size that keeps its spelling, because controllers copy quantities from field to field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quantity {
    pub bytes: u64,
    pub text: String,
}

impl Quantity {
    pub fn read(value: &Value) -> Option<Self> {
        let text = value.as_str()?;
        Some(Self { bytes: parse(text)?, text: text.to_owned() })
    }

    /// Spelled in the largest binary unit that divides it, as the sidecars spell a driver's answer.
    pub fn binary(bytes: u64) -> Self {
        let power = if bytes == 0 { 0 } else { bytes.trailing_zeros() / 10 };
        Self { bytes, text: format!("{}{}", bytes >> (10 * power), BINARY[power as usize]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_the_api_server_writes() {
        let cases = [("20Gi", 20 * GI), ("3G", 3_000_000_000), ("12e6", 12_000_000), ("1500m", 2), ("7", 7)];
        for (text, expected) in cases {
            assert_eq!(parse(text), Some(expected), "{text}");
        }
        for text in ["", "Gi", "20GB", "99999Ei"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn spells_bytes_in_the_largest_exact_unit() {
        assert_eq!(
            [8 * GI, 1536 * MI, 1001].map(|size| Quantity::binary(size).text),
            ["8Gi", "1536Mi", "1001"]
        );
    }
}
