//! When two printed numbers are the same result.

use std::borrow::Cow;

use lazy_regex::{regex, regex_is_match};

use crate::spec::Tolerance;

/// Single precision has seven digits, and a sum in another order loses one of them.
pub const ROUNDING_ERROR: f64 = 1e-5;

/// Writes numbers so that each parses by itself: Julia's `1.5f0`, C's `1.5f`, and the parts of `1.5+2.5j`.
pub fn with_plain_numbers(line: &str) -> Cow<'_, str> {
    if !regex_is_match!(r"\.\d*(?:e[-+]?\d+)?[fij]", line) {
        return line.into();
    }
    let line = regex!(r"\b(\d+\.\d+)f(-?\d+)").replace_all(line, "${1}e$2");
    let line = regex!(r"(\d\.?)([+-][\d.]+(?:e[-+]?\d+)?[ij])\b").replace_all(&line, "$1 $2");
    regex!(r"(\d\.\d*(?:e[-+]?\d+)?)(f|i|j|im)\b").replace_all(&line, "$1 $2").into_owned().into()
}

/// By the job's tolerance. If it gives none, drift in the last digits is allowed.
pub fn same_result(tolerance: Tolerance, right: &str, got: &str) -> bool {
    if tolerance.is_given {
        return tolerance.same(right, got);
    }
    // Julia and Python print `-0.0` only for a true zero, while C's `-0.000` may be a tiny number, rounded.
    let is_true_zero = |number| regex_is_match!(r"^-?0\.0(?:e0)?$", number);
    let has_other_sign = right.starts_with('-') != got.starts_with('-');
    if has_other_sign && is_true_zero(right) && is_true_zero(got) {
        return false;
    }
    tolerance.same(right, got) || is_drift(right, got)
}

/// Whether two different numbers are no further apart than rounding takes them.
pub fn is_drift(a: &str, b: &str) -> bool {
    const LEAST_DIGITS: f64 = 4.0;
    let (Ok(first), Ok(second)) = (a.parse::<f64>(), b.parse::<f64>()) else { return false };
    let (gap, size) = ((first - second).abs(), first.abs().max(second.abs()));
    let last_place = last_place(a).min(last_place(b));
    let are_whole = first.fract() == 0.0 && second.fract() == 0.0 && last_place <= 1.0;
    if are_whole || gap == 0.0 || !gap.is_finite() {
        return false;
    }
    let is_last_digit = gap < 2.5 * last_place && size / last_place >= 10f64.powf(LEAST_DIGITS - 1.0);
    is_last_digit || gap <= ROUNDING_ERROR * size
}

/// What one in the last printed digit is worth: 0.01 for `7.50`, and 100 for `7.5e3`.
fn last_place(number: &str) -> f64 {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    10f64.powf(exponent.parse().unwrap_or(0.0) - decimals as f64)
}

#[cfg(test)]
mod tests {
    use super::is_drift;

    #[test]
    fn only_rounding_is_drift() {
        let drifts = [("7.5", "7.5000001"), ("0.3", "0.30000000000000004"), ("1.234", "1.235"), ("1.234e9", "1.235e9")];
        assert!(drifts.iter().all(|(a, b)| is_drift(a, b)));
        let wrong = [("42", "41"), ("1000000", "1000001"), ("1000000.0", "1000001.0"), ("0.5", "0.6"), ("1e-20", "0")];
        assert!(!wrong.iter().chain(&[("1.5", "nan"), ("inf", "1e38"), ("1.0", "1.00")]).any(|(a, b)| is_drift(a, b)));
    }
}
