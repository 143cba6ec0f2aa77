//! Kubernetes quantities (`100m`, `1.5Gi`, `2e3`), as whole numbers rounded up like the
//! scheduler's.

/// Larger amounts are cut to this (1 PiB), so that one absurd pod cannot overflow a sum.
pub const CEILING: i64 = 1 << 50;

pub fn parse(text: &str) -> Result<i64, String> {
    scaled(text, 0, CEILING)
}

pub fn parse_millis(text: &str) -> Result<i64, String> {
    scaled(text, 3, CEILING)
}

/// For sums that are rounded only at the end: 1.1Gi and 0.9Gi make 2Gi, and not a byte more.
pub fn parse_thousandths(text: &str) -> Result<i64, String> {
    scaled(text, 3, CEILING * 1000)
}

fn scaled(text: &str, extra_exponent: i64, ceiling: i64) -> Result<i64, String> {
    let invalid = || format!("{text:?} is not a quantity; write it like 4, 500m or 16Gi");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return Err(invalid());
    }
    let (shift, suffix_exponent) = suffix_scale(suffix).ok_or_else(invalid)?;

    // Twenty digits times 2^60 still fit in 128 bits; later digits only decide the rounding.
    let mut exponent = suffix_exponent + extra_exponent - fraction.len() as i64;
    let mut mantissa: u128 = 0;
    let mut inexact = false;
    for digit in whole.bytes().chain(fraction.bytes()) {
        if mantissa < 10u128.pow(19) {
            mantissa = mantissa * 10 + u128::from(digit - b'0');
        } else {
            exponent += 1;
            inexact |= digit != b'0';
        }
    }
    if mantissa == 0 {
        return Ok(0);
    }
    if text.starts_with('-') {
        return Err(format!("{text:?} is negative"));
    }
    let mantissa = (mantissa + u128::from(inexact)) << shift;
    let power =
        u32::try_from(exponent.unsigned_abs()).ok().and_then(|power| 10u128.checked_pow(power));
    let value = match (exponent >= 0, power) {
        (true, Some(power)) => mantissa.saturating_mul(power),
        (true, None) => u128::MAX,
        (false, Some(power)) => mantissa.div_ceil(power),
        (false, None) => 1,
    };
    Ok(value.min(ceiling as u128) as i64)
}

/// The suffix as a power of two and a power of ten.
fn suffix_scale(suffix: &str) -> Option<(u32, i64)> {
    Some(match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
    })
}

/// An amount of the named resource, for people.
pub fn display(resource: &str, amount: i64) -> String {
    if resource == super::CPU {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let in_bytes = [super::MEMORY, super::EPHEMERAL_STORAGE].contains(&resource)
        || resource.starts_with("hugepages-");
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
    match units.into_iter().find(|(shift, _)| in_bytes && amount >= 1 << shift) {
        Some((shift, unit)) if amount % (1 << shift) == 0 => format!("{}{unit}", amount >> shift),
        Some((shift, unit)) => format!("{:.2}{unit}", amount as f64 / (1i64 << shift) as f64),
        None => amount.to_string(),
    }
}
