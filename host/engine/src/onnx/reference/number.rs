//! Single values of each type, held in an f64.

use half::{bf16, f16};

use crate::tensor::DType;

/// Whether it is an integer type whose overflow an f64 can follow exactly.
pub fn wraps(dtype: DType) -> bool {
    !dtype.is_float() && dtype.bytes() <= 4
}

/// The value as the type would hold it.
pub fn held(dtype: DType, x: f64) -> f64 {
    match dtype {
        DType::F64 => x,
        DType::F32 => (x as f32).into(),
        DType::F16 => nearest(x, 10, -14, f16::MAX.into()),
        DType::BF16 => nearest(x, 7, -126, bf16::MAX.into()),
        DType::Bool => (x != 0.0).into(),
        _ if wraps(dtype) => {
            let (sign, mask) = (dtype.sign_bit() as i64, (1 << (8 * dtype.bytes())) - 1);
            (((x as i64 & mask) ^ sign) - sign) as f64
        }
        // The sum turns -0 into 0.
        _ => x.trunc() + 0.0,
    }
}

/// Not by `half`, which can round twice on the way from an f64.
fn nearest(x: f64, fraction_bits: i32, least_exponent: i32, largest: f64) -> f64 {
    let unit = libm::scalbn(1.0, libm::ilogb(x).clamp(least_exponent, 128) - fraction_bits);
    let y = (x / unit).round_ties_even() * unit;
    if y.abs() > largest { y * f64::INFINITY } else { y }
}

/// The least and the greatest value of the type.
pub fn limits(dtype: DType) -> (f64, f64) {
    let sign = dtype.sign_bit() as f64;
    match dtype {
        _ if dtype.is_float() => (f64::NEG_INFINITY, f64::INFINITY),
        DType::Bool => (0.0, 1.0),
        _ => (-sign, libm::scalbn(1.0, 8 * dtype.bytes() as i32) - sign - 1.0),
    }
}

pub fn plus(dtype: DType, a: f64, b: f64) -> f64 {
    if wraps(dtype) { held(dtype, a + b) } else { a + b }
}

pub fn times(dtype: DType, a: f64, b: f64) -> f64 {
    if wraps(dtype) { held(dtype, (a as i64).wrapping_mul(b as i64) as i32 as f64) } else { a * b }
}

pub fn power(dtype: DType, a: f64, b: f64) -> f64 {
    if wraps(dtype) && f64::from(b as u32) == b {
        return held(dtype, (a as i64).wrapping_pow(b as u32) as i32 as f64);
    }
    libm::pow(a, b)
}

/// With the sign of the divisor.
pub fn modulo(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

/// Unlike `f64::max`, it keeps a NaN.
pub fn greater(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

pub fn lesser(a: f64, b: f64) -> f64 {
    if a < b || a.is_nan() { a } else { b }
}
