//! Fixed-point encoding: `round(weight * clip(x * 2^prescale) * 2^frac_bits)`.
//!
//! The result is exact, with one rounding, and is computed from the bits of `x` by integer
//! operations alone.

use serde::{Deserialize, Serialize};
use subtle::Choice;
use zeroize::Zeroize;

use crate::dtype::{DType, Value};
use crate::{Bound, ct};

/// How a value between two ring units is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rounding {
    /// To the nearest unit, and ties to the even one.
    Nearest,
    /// Away from zero with the probability of the fraction, so that small values count in a sum.
    Stochastic,
}

/// The constants that encode one tensor. Bulk kernels read them too. All but `max_unclipped` are public.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scale {
    /// The format of the values.
    pub dtype: DType,
    /// The bits of the largest magnitude that is not clipped.
    pub max_unclipped: u64,
    /// A value is `mantissa * 2^(field + exponent)` ring units. A float's field is its stored
    /// exponent, or 1 for a subnormal; an integer is its own mantissa, with a field of 0.
    pub exponent: i32,
    /// The clip bound is `clip_mantissa * 2^clip_exponent` ring units.
    pub clip_mantissa: u32,
    /// See `clip_mantissa`.
    pub clip_exponent: i32,
}

impl Scale {
    /// The constants for values of `dtype`.
    #[inline(always)]
    pub fn new(dtype: DType, prescale: i16, clip: Bound, frac_bits: i16) -> Self {
        let (prescale, frac_bits) = (i32::from(prescale), i32::from(frac_bits));
        let fraction_bits = dtype.fraction_bits().unwrap_or(0) as i32;
        Self {
            dtype,
            max_unclipped: clip.floor_in(dtype, -prescale),
            exponent: prescale + frac_bits - dtype.bias() - fraction_bits,
            clip_mantissa: clip.mantissa(),
            clip_exponent: clip.exponent() + frac_bits,
        }
    }

    /// Firmware links this and [`encode`](Self::encode) once for each type that it pushes.
    #[inline(never)]
    pub(crate) fn of<V: Value>(prescale: i16, clip: Bound, frac_bits: i16) -> Self {
        Self::new(V::DTYPE, prescale, clip, frac_bits)
    }

    /// For a tensor whose scale follows it. `exponent` turns a value into ring units, and a value whose
    /// [size](crate::report::Peak) is above the secret `limit` becomes 0.
    #[inline(always)]
    pub(crate) fn following(dtype: DType, exponent: i32, limit: i32) -> Self {
        let max_unclipped = match dtype.fraction_bits() {
            Some(fraction_bits) => {
                let infinite = (dtype.max_finite() >> fraction_bits) as i32 + 1;
                let field = limit.wrapping_add(dtype.bias());
                let field = ct::max(field.wrapping_neg(), -infinite).wrapping_neg();
                let has_any = ct::top_bit(1i32.wrapping_sub(field) as u32);
                (u64::from(field as u32) << fraction_bits).wrapping_sub(1) & ct::widen(has_any)
            }
            None => {
                let ones = |bits: i32| !ct::shift(u32::MAX, ct::max(bits, 0));
                ct::join(ones(limit), ones(limit.wrapping_sub(32)))
            }
        };
        let exponent = exponent - dtype.bias() - dtype.fraction_bits().unwrap_or(0) as i32;
        Self { dtype, max_unclipped, exponent, clip_mantissa: 0, clip_exponent: 0 }
    }

    /// The word, and the masks of whether the value is clipped and of whether it is not finite.
    #[inline(never)]
    pub(crate) fn encode<V: Value>(
        &self,
        value: V,
        weight: u32,
        dither: Option<u32>,
    ) -> (u64, [u32; 2]) {
        self.encode_as(V::DTYPE, value.bits(), Some(weight), dither)
    }

    /// The nearest word, without a weight.
    #[inline(always)]
    pub(crate) fn nearest<V: Value>(&self, value: V) -> u64 {
        self.encode_as(V::DTYPE, value.bits(), None, None).0
    }

    #[inline(always)]
    fn encode_as(
        &self,
        dtype: DType,
        bits: u64,
        weight: Option<u32>,
        dither: Option<u32>,
    ) -> (u64, [u32; 2]) {
        let Self { max_unclipped, clip_mantissa, clip_exponent, .. } = *self;
        let Parts { negative, magnitude, mantissa, field } = Parts::of(dtype, bits);

        // A narrow float's magnitude has 31 bits, so one word's borrow compares it.
        let less = |a: u64, b: u64| match dtype.is_float() && dtype.bytes() < 8 {
            true => ct::top_bit((a as u32).wrapping_sub(b as u32)),
            false => ct::less(a, b),
        };
        let clipped = less(max_unclipped, magnitude);
        let [low, high] = ct::halves(mantissa);
        let (low, high) = (ct::select(clipped, clip_mantissa, low), high & !clipped);
        let exponent = field.wrapping_add_signed(self.exponent);
        let exponent = ct::select(clipped, clip_exponent as u32, exponent) as i32;

        // Only the limbs that the type and the task can fill are worked on.
        let units = match (dtype.bytes(), weight) {
            (..8, None) => round([low], exponent, dither),
            (..8, Some(weight)) => round(ct::halves(ct::mul_wide(low, weight)), exponent, dither),
            (_, None) => round([low, high], exponent, dither),
            (_, Some(weight)) => {
                let [first, carry] = ct::halves(ct::mul_wide(low, weight));
                let upper = ct::mul_wide(high, weight).wrapping_add(carry.into());
                let [second, third] = ct::halves(upper);
                round([first, second, third], exponent, dither)
            }
        };
        (ct::negate_if(negative, units), [clipped, less(dtype.max_finite(), magnitude)])
    }
}

/// One value in ring units.
pub struct Encoded {
    /// The value modulo 2^64. A narrower ring takes its low bits.
    pub word: u64,
    /// Whether the value was beyond the clip bound.
    pub clipped: Choice,
    /// False for a NaN or an infinity, which is encoded as if clipped and must not be sent.
    pub finite: Choice,
}

/// Encodes values in constant time.
pub struct Encoder {
    scale: Scale,
    weight: Option<u32>,
}

impl Encoder {
    /// Whether there is a weight is public; its value is secret.
    pub fn new(scale: Scale, weight: Option<u32>) -> Self {
        Self { scale, weight }
    }

    /// Its constants.
    pub fn scale(&self) -> &Scale {
        &self.scale
    }

    /// Whether it has a weight at all.
    pub fn is_weighted(&self) -> bool {
        self.weight.is_some()
    }

    /// The secret weight, for bulk kernels.
    pub fn expose_weight(&self) -> u32 {
        self.weight.unwrap_or(1)
    }

    /// Encodes the value whose bit pattern is `bits`. With a uniform `dither` it rounds
    /// stochastically, and otherwise to the nearest.
    pub fn encode(&self, bits: u64, dither: Option<u32>) -> Encoded {
        let (word, [clipped, infinite]) =
            self.scale.encode_as(self.scale.dtype, bits, self.weight, dither);
        Encoded {
            word,
            clipped: Choice::from(clipped as u8 & 1),
            finite: Choice::from(!infinite as u8 & 1),
        }
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        self.weight.zeroize();
    }
}

/// A value taken apart, in the terms of [`Scale::exponent`].
pub(crate) struct Parts {
    /// A mask.
    pub negative: u32,
    /// Bits that order as the absolute values do.
    pub magnitude: u64,
    pub mantissa: u64,
    pub field: u32,
}

impl Parts {
    #[inline(always)]
    pub fn of(dtype: DType, bits: u64) -> Self {
        let sign = bits & dtype.sign_bit();
        let negative = ct::top_bit((sign << (64 - 8 * dtype.bytes()) >> 32) as u32);
        let Some(fraction_bits) = dtype.fraction_bits() else {
            // In two's complement the sign bit counts negatively.
            let magnitude = ct::negate_if(negative, bits.wrapping_sub(sign << 1));
            return Self { negative, magnitude, mantissa: magnitude, field: 0 };
        };
        let magnitude = bits ^ sign;
        let stored = (magnitude >> fraction_bits) as u32;
        let field = stored | (!ct::nonzero(stored) & 1); // max(stored, 1)
        // Taking all but 1 from the stored exponent leaves the implicit leading bit.
        let mantissa = magnitude.wrapping_sub(u64::from(field.wrapping_sub(1)) << fraction_bits);
        Self { negative, magnitude, mantissa, field }
    }
}

/// Rounds `limbs * 2^exponent` to an integer, modulo 2^64. The lowest limb comes first.
#[inline(always)]
fn round<const N: usize>(limbs: [u32; N], exponent: i32, dither: Option<u32>) -> u64 {
    // The 32 bits that lie `words` words below the units.
    let window = |words: i32| window(&limbs, exponent.wrapping_add(32 * words));
    let whole = ct::join(window(0), window(-1));
    let nudge = dither.unwrap_or_else(|| {
        // Just under a half; a whole half if the integer is odd or lower bits break the tie.
        let lower = (2..=N as i32).fold(0, |bits, words| bits | window(words));
        0x7fff_ffff_u32.wrapping_add((whole as u32 | ct::nonzero(lower)) & 1)
    });
    let carry = ct::less(u32::MAX.into(), u64::from(window(1)).wrapping_add(nudge.into()));
    whole.wrapping_add((carry & 1).into())
}

/// `floor(limbs * 2^exponent) mod 2^32`
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
fn window<const N: usize>(limbs: &[u32; N], exponent: i32) -> u32 {
    let places = limbs.iter().zip(0..);
    places.fold(0, |window, (&limb, place)| {
        window | ct::shift(limb, exponent.wrapping_add(32 * place))
    })
}
