//! Fixed-point tensors, and the range that is safe to compute in.

use hushsum_core::Bound;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;

use super::Error;
use super::verdict::Finding;
use crate::kernel::{Dither, Kernels, SecretWords};
use crate::tensor::{DType, Tensor, bound_at_least};

/// With more, the number 1 would be out of range.
pub const MAX_FRAC_BITS: u8 = 61;

/// Truncation and comparison need magnitudes below this many ring units.
pub(super) const SAFE_RANGE: u128 = 1 << 62;

/// The bits of a [floating](Fixed::floating) tensor. Sums of 4,096 products of two fit a wide value.
pub(crate) const SHARE_BITS: u8 = 56;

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
    /// Nothing; or the verdict of the run that made it; or that and an exponent. In a share they are shared
    /// like the words.
    pub(super) hidden: SecretWords,
}

impl Fixed {
    /// Rounds `tensor` to the nearest, in constant time. A magnitude above `bound` is an error.
    pub fn encode(
        tensor: &Tensor,
        frac_bits: u8,
        bound: f64,
        kernels: &Kernels,
    ) -> Result<Self, Error> {
        Self::encode_with(tensor, (frac_bits, bound), None, kernels)
    }

    /// With a `seed`, it rounds up or down at random, so that equal values do not all err the same way.
    pub(crate) fn encode_with(
        tensor: &Tensor,
        (frac_bits, bound): (u8, f64),
        seed: Option<&Seed>,
        kernels: &Kernels,
    ) -> Result<Self, Error> {
        let dither = seed.map(|seed| Dither { seed, first: 0 });
        let (clip, dtype) = (clip_at(bound)?, tensor.dtype());
        let units = units_of(clip, check_frac_bits(frac_bits)?);
        check_range("a value", units, frac_bits)?;

        let mut words = SecretWords::zeros(tensor.bytes().len() / dtype.bytes());
        let encoder = Encoder::new(Scale::new(dtype, 0, clip, frac_bits.into()), None);
        let tally =
            kernels.encode(Ring::Z64, &encoder, dither, tensor.bytes(), words.bytes_mut())?;
        if tally.clipped > 0 {
            // This names the first NaN or infinity, if that is the cause.
            tensor.peak()?;
            return Err(Error::BeyondBound(bound));
        }
        let (shape, hidden) = (tensor.shape().into(), SecretWords::zeros(0));
        Ok(Self { dtype, shape, frac_bits, bound: units as u64, words, hidden })
    }

    /// Encodes `tensor` with a step that follows its largest magnitude, so that any finite values fit. No
    /// value is off by more than 2^-55 of the largest. The step is as secret as the values, so its
    /// [`Share`](super::Share)s tell nothing of their size.
    pub fn floating(tensor: &Tensor) -> Result<Self, Error> {
        Self::floating_in(tensor, SHARE_BITS)
    }

    /// The same with so many `bits`, at most 61. A value that is rounded gets an odd word, so only a zero
    /// becomes 0, and even words are exact.
    pub(crate) fn floating_in(tensor: &Tensor, bits: u8) -> Result<Self, Error> {
        let field = |x: f64| (x.abs().to_bits() >> 52).max(1);
        let (top, mut words) = (field(tensor.peak()?), SecretWords::zeros(tensor.values().len()));
        for (word, x) in words.iter_mut().zip(tensor.values()) {
            let mantissa = x.abs().to_bits() - ((field(x) - 1) << 52);
            let dropped = (63 - u64::from(bits) + top - field(x)).min(64);
            let parts = u128::from(mantissa << 10) << (64 - dropped);
            let size = (parts >> 64) as u64 | (parts as u64).min(1);
            let sign = (x.to_bits() >> 63).wrapping_neg();
            *word = (size ^ sign).wrapping_sub(sign);
        }
        let hidden = SecretWords::copy_of(&[0, top.wrapping_sub(1022 + u64::from(bits))]);
        Ok(Self {
            dtype: tensor.dtype(),
            shape: tensor.shape().into(),
            frac_bits: 0,
            bound: 1 << bits,
            words,
            hidden,
        })
    }

    /// A tight bound: the next power of two above the largest magnitude, or 1
    /// for zeros. Whoever sees the bound learns that much about the tensor.
    pub fn bound_for(tensor: &Tensor) -> Result<f64, Error> {
        let exponent = libm::frexp(tensor.peak()?).1;
        Ok(libm::ldexp(1.0, exponent.clamp(f32::MIN_EXP - 1, f32::MAX_EXP - 1)))
    }

    /// The values in their [`dtype`](Self::dtype), rounded to the nearest.
    pub fn decode(&self) -> Result<Tensor, Error> {
        let (units, scale) = (self.words.iter().map(|&word| word as i64), self.frac_bits);
        Ok(if self.dtype.is_float() || self.is_floating() {
            let exponent = self.exponent();
            Tensor::from_f64(
                self.dtype,
                &self.shape,
                units.map(|units| libm::ldexp(units as f64, exponent)),
            )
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

    /// Its precision; 0 if it [floats](Self::floating).
    pub fn frac_bits(&self) -> u8 {
        self.frac_bits
    }

    /// No magnitude is larger. It is infinite if the tensor [floats](Self::floating).
    pub fn bound(&self) -> f64 {
        if self.is_floating() { f64::INFINITY } else { real(self.bound.into(), self.frac_bits) }
    }

    pub(crate) fn is_floating(&self) -> bool {
        self.hidden.len() > 1
    }

    /// The power of two that a unit stands for.
    pub(crate) fn exponent(&self) -> i32 {
        let hidden = self.hidden.get(1).map_or(0, |&word| (word as i64).clamp(-1 << 20, 1 << 20));
        hidden as i32 - i32::from(self.frac_bits)
    }

    /// With one unit where the encoded `tensor` has a value that was rounded to 0.
    pub(crate) fn keeping_nonzero(mut self, tensor: &Tensor) -> Self {
        for (word, x) in self.words.iter_mut().zip(tensor.values()) {
            let sign = u64::from(x > 0.0).wrapping_sub((x < 0.0).into());
            *word |= sign & u64::from(*word == 0).wrapping_neg();
        }
        self
    }

    /// What the run that made it has found wrong.
    pub(super) fn finding(&self) -> Option<Finding> {
        Finding::of(*self.hidden.first()?)
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    pub(super) fn check_precision(&self, frac_bits: u8) -> Result<(), Error> {
        (self.frac_bits == frac_bits)
            .then_some(())
            .ok_or(Error::Precision(self.frac_bits, frac_bits))
    }

    /// An exponent that was worked out on shares may be beyond that of any float.
    pub(super) fn check_finite(self) -> Result<Self, Error> {
        let peak = self.words.iter().map(|&word| (word as i64).unsigned_abs()).max().unwrap_or(0);
        match libm::ldexp(peak as f64, self.exponent()) {
            size if size.is_finite() && (size != 0.0 || peak == 0) => Ok(self),
            _ => Err(Error::Unrepresentable(DType::F64)),
        }
    }

    /// Words that did not come from the encoder must be shown to keep the bound.
    pub(super) fn check_plausible(self) -> Result<Self, Error> {
        if self.finding().is_some() {
            return Err(Error::Unsound);
        }
        // Parts of a wide value may be any words.
        if u128::from(self.bound) >= SAFE_RANGE {
            return Ok(self);
        }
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

/// Checks a tensor of up to `bound` units.
pub(super) fn check_range(what: &'static str, bound: u128, frac_bits: u8) -> Result<(), Error> {
    let (worst, limit) = (real(bound, frac_bits), real(SAFE_RANGE, frac_bits));
    (bound < SAFE_RANGE).then_some(()).ok_or(Error::Range { what, worst, limit, frac_bits })
}
