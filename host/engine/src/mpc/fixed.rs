//! Fixed-point tensors, and the range that is safe to compute in.

use hushsum_core::Bound;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::ring::Ring;

use super::Error;
use crate::kernel::{Kernels, SecretWords};
use crate::tensor::{DType, Tensor, bound_at_least};

/// With more, the number 1 would be out of range.
pub const MAX_FRAC_BITS: u8 = 61;

/// Truncation and comparison need magnitudes below this many ring units.
pub(super) const SAFE_RANGE: u128 = 1 << 62;

/// A tensor of multiples of `2^-frac_bits`, all within a public bound. It is wiped when dropped,
/// and `Debug` shows no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) frac_bits: u8,
    /// In ring units, and in the safe range.
    pub(super) bound: u64,
    pub(super) words: SecretWords,
}

impl Fixed {
    /// Rounds `tensor` to the nearest, in constant time. A magnitude above `bound` is an error.
    pub fn encode(
        tensor: &Tensor,
        frac_bits: u8,
        bound: f64,
        kernels: &Kernels,
    ) -> Result<Self, Error> {
        let (clip, dtype) = (clip_at(bound)?, tensor.dtype());
        let units = units_of(clip, check_frac_bits(frac_bits)?);
        check_range("a value", units, 1, frac_bits)?;

        let mut words = SecretWords::zeros(tensor.bytes().len() / dtype.bytes());
        let encoder = Encoder::new(Scale::new(dtype, 0, clip, frac_bits.into()), None);
        let tally = kernels.encode(Ring::Z64, &encoder, None, tensor.bytes(), words.bytes_mut())?;
        if tally.clipped > 0 {
            // This names the first NaN or infinity, if that is the cause.
            tensor.peak()?;
            return Err(Error::BeyondBound(bound));
        }
        Ok(Self { dtype, shape: tensor.shape().into(), frac_bits, bound: units as u64, words })
    }

    /// A bound for when none is stated: the next power of two above the largest magnitude, or 1
    /// for zeros. Whoever sees the bound learns that much about the tensor.
    pub fn bound_for(tensor: &Tensor) -> Result<f64, Error> {
        let exponent = libm::frexp(tensor.peak()?).1;
        Ok(libm::ldexp(1.0, exponent.clamp(f32::MIN_EXP - 1, f32::MAX_EXP - 1)))
    }

    /// The values in their [`dtype`](Self::dtype), rounded to the nearest.
    pub fn decode(&self) -> Result<Tensor, Error> {
        let (units, scale) = (self.words.iter().map(|&word| word as i64), self.frac_bits);
        Ok(if self.dtype.is_float() {
            let unit = real(1, scale);
            Tensor::from_f64(self.dtype, &self.shape, units.map(|units| units as f64 * unit))
        } else {
            // Just under a half; a whole half if that makes the result even.
            let nudge = |units: i128| ((1 << scale) - 1 + (units >> scale & 1)) >> 1;
            let nudge = |units| if scale == 0 { 0 } else { nudge(units) };
            let whole = units.map(i128::from).map(|units| (units + nudge(units)) >> scale);
            Tensor::from_integers(self.dtype, &self.shape, whole)
        }?)
    }

    /// The type that it decodes to: that of the encoded tensor, or f64 for a program's result.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its precision.
    pub fn frac_bits(&self) -> u8 {
        self.frac_bits
    }

    /// No magnitude is larger.
    pub fn bound(&self) -> f64 {
        real(self.bound.into(), self.frac_bits)
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    pub(super) fn check_precision(&self, frac_bits: u8) -> Result<(), Error> {
        (self.frac_bits == frac_bits)
            .then_some(())
            .ok_or(Error::Precision(self.frac_bits, frac_bits))
    }

    /// Words that did not come from the encoder must be shown to keep the bound.
    pub(super) fn check_plausible(self) -> Result<Self, Error> {
        // Either difference is negative for a word outside -bound..=bound.
        let margins = |word: u64| self.bound.wrapping_sub(word) | self.bound.wrapping_add(word);
        let outside = self.words.iter().fold(0, |signs, &word| signs | margins(word)) >> 63;
        if outside == 0 { Ok(self) } else { Err(Error::Implausible) }
    }
}

pub(super) fn check_frac_bits(frac_bits: u8) -> Result<u8, Error> {
    (frac_bits <= MAX_FRAC_BITS).then_some(frac_bits).ok_or(Error::FracBits)
}

pub(super) fn clip_at(bound: f64) -> Result<Bound, Error> {
    bound_at_least(bound).ok_or(Error::Bound)
}

/// The ring units that `clip` spans, rounded up and saturating.
pub(super) fn units_of(clip: Bound, frac_bits: u8) -> u128 {
    libm::ldexp(clip.get().into(), frac_bits.into()).ceil() as u128
}

/// What `units` stand for, rounded up.
pub(super) fn real(units: u128, frac_bits: u8) -> f64 {
    let near = units as f64;
    let above = if (near as u128) < units { near.next_up() } else { near };
    libm::ldexp(above, -i32::from(frac_bits))
}

/// Checks a result of up to `bound` units, which was `divisor` times as large before a division.
pub(super) fn check_range(
    what: &'static str,
    bound: u128,
    divisor: u64,
    frac_bits: u8,
) -> Result<(), Error> {
    if bound.saturating_mul(divisor.into()) < SAFE_RANGE {
        return Ok(());
    }
    let limit = real(SAFE_RANGE, frac_bits) / divisor as f64;
    Err(Error::Range { what, worst: real(bound, frac_bits), limit, frac_bits })
}
