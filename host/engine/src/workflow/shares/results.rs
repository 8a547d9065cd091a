//! From the words of a result to its values, or to the reason why they cannot be right.

use super::encoding::Form;
use super::job::Outline;
use crate::mpc::{Error, Limbs, Value};
use crate::tensor::{DType, Tensor};
use crate::{Result, ensure};

/// A result may be off by this share of its peak.
const TOLERANCE: f64 = 1e-3;

/// How a result's words are read.
#[derive(Clone, Copy)]
pub enum Reading {
    /// At the stated precision.
    Stated { bound: f64 },
    /// With the exponent that comes with them.
    Floating,
    /// As the exact result of operands that were rounded, which may have moved it by `error`.
    Exact { frac_bits: i32, error: f64, is_sum: bool },
}

impl Reading {
    /// For operands in fixed point, if each value is a sum of so many `terms`.
    pub fn exact(operands: &[&Outline], terms: usize) -> Self {
        let (mut frac_bits, mut most, mut share) = (0, 1.0, 0.0);
        for operand in operands {
            let Form::Fixed { frac_bits: bits, bound } = operand.form else { continue };
            let step =
                if operand.dtype.is_float() { libm::ldexp(1.0, -i32::from(bits)) } else { 0.0 };
            (frac_bits, most, share) =
                (frac_bits + i32::from(bits), most * bound, share + step / bound);
        }
        // Terms are rounded at random, so their errors add up as a random walk.
        let spread = (terms as f64).min(1.5 * (terms as f64).sqrt());
        Self::Exact { frac_bits, error: spread * most * share, is_sum: terms > 1 }
    }

    pub fn read(self, value: Value, dtype: DType, shape: &[usize]) -> Result<Value> {
        let (fixed, exponent, error) = match (value, self) {
            (Value::Fixed(fixed), Self::Floating) => {
                let exponent = fixed.exponent();
                (fixed, exponent, 0.0)
            }
            (Value::Fixed(fixed), Self::Exact { frac_bits, error, .. }) => {
                (fixed, -frac_bits, error)
            }
            (value, _) => return Ok(value.decoding_to(dtype)),
        };
        let limbs = Limbs(fixed);
        let too_far = |_| Error::Unrepresentable(dtype);
        if !dtype.is_float() && exponent == 0 {
            return Ok(Tensor::from_integers(dtype, shape, limbs.units()).map_err(too_far)?.into());
        }
        let (units, value) =
            (limbs.units().map(i128::unsigned_abs).max().unwrap_or(0), |units: f64| {
                libm::ldexp(units, exponent)
            });
        let (peak, tensor) = (
            value(units as f64),
            Tensor::from_f64(dtype, shape, limbs.units().map(|units| value(units as f64)))
                .map_err(too_far)?,
        );
        // Only a zero is encoded as 0, but rounded values may cancel in a sum.
        ensure!(
            Options,
            units == 0 && !matches!(self, Self::Exact { is_sum: true, .. })
                || error <= TOLERANCE * peak,
            "it is too small for the bounds to be right: its peak is {peak:.1e}, and its error may be {error:.1e}; state tighter bounds, or none"
        );
        // Only a product can be too small for its type, and that is an f32 or an f64.
        let is_lost = units != 0
            && dtype.is_float()
            && dtype.bytes() >= 4
            && (peak == 0.0 || (tensor.peak()? - peak).abs() > TOLERANCE * peak);
        if is_lost { Err(Error::Unrepresentable(dtype).into()) } else { Ok(tensor.into()) }
    }
}
