//! What the text of a scalar means, once its type is known and when it is not.

use std::time::Duration;

use super::duration;

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// Where a boolean is expected, YAML 1.1's words count too.
pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_among(["true", "yes", "on"]) {
        Some(true)
    } else {
        is_among(["false", "no", "off"]).then_some(false)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Integer {
    Unsigned(u128),
    Negative(i128),
}

/// The digits after the zeros of a number like `0644`, which is 644 in YAML 1.2 and 420 in YAML 1.1.
/// No number is read from it. `007` and `09` have only one reading.
pub(super) fn octal_digits(text: &str) -> Option<&str> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let digits = unsigned.strip_prefix('0')?.trim_start_matches(['0', '_']);
    let is_octal = digits.chars().all(|c| c.is_digit(8) || c == '_');
    (is_octal && digits.matches(|c| c != '_').count() > 1).then_some(digits)
}

/// Reads `12`, `007`, `1_000`, `0x1f`, `0o17`, `0b11`, and exact whole numbers like `1e6` or `2.0`.
pub(super) fn integer(text: &str) -> Option<Integer> {
    /// Up to here every whole number has a float of its own.
    const EXACT: f64 = (1_u64 << 53) as f64;
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || octal_digits(text).is_some() {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let magnitude = match digits.split_at_checked(2) {
        Some(("0x", rest)) => u128::from_str_radix(rest, 16).ok(),
        Some(("0o", rest)) => u128::from_str_radix(rest, 8).ok(),
        Some(("0b", rest)) => u128::from_str_radix(rest, 2).ok(),
        _ => digits.parse().ok().or_else(|| {
            // `1.000` is a thousand in much of the world.
            let grouped = digits.split_once('.').is_some_and(|(_, rest)| rest == "000");
            let number: f64 = digits.parse().ok()?;
            (!grouped && number.fract() == 0.0 && number < EXACT).then_some(number as u128)
        }),
    }?;
    if text.starts_with('-') && magnitude > 0 {
        0_i128.checked_sub_unsigned(magnitude).map(Integer::Negative)
    } else {
        Some(Integer::Unsigned(magnitude))
    }
}

pub(super) fn float(text: &str) -> Option<f64> {
    match text.to_ascii_lowercase().as_str() {
        ".inf" | "+.inf" => Some(f64::INFINITY),
        "-.inf" => Some(f64::NEG_INFINITY),
        ".nan" => Some(f64::NAN),
        other if other.starts_with('_') || octal_digits(other).is_some() => None,
        // Rust also reads `inf` and `nan`, and `1e999` as infinite.
        other => other.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite()),
    }
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    duration::parse(text).ok().filter(|_| octal_digits(text).is_none())
}

/// A plain scalar, for a reader that takes any type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Guess {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text,
}

/// YAML 1.2's core schema, except that `007` and integers beyond 64 bits are text: as numbers they
/// would lose digits.
pub(super) fn guess(text: &str) -> Guess {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    match text {
        _ if is_null(text) => Guess::Null,
        "true" | "True" | "TRUE" => Guess::Bool(true),
        "false" | "False" | "FALSE" => Guess::Bool(false),
        _ if text.contains('_') || matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]) => {
            Guess::Text
        }
        _ if digits.starts_with("0x") || !digits.contains(['.', 'e', 'E']) => {
            whole(text).unwrap_or(Guess::Text)
        }
        _ => float(text).map_or(Guess::Text, Guess::Float),
    }
}

/// The text as a whole number of at most 64 bits.
pub(super) fn whole(text: &str) -> Option<Guess> {
    match integer(text)? {
        Integer::Unsigned(number) => number.try_into().ok().map(Guess::Unsigned),
        Integer::Negative(number) => number.try_into().ok().map(Guess::Signed),
    }
}
