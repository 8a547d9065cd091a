//! The commonest encoding, in a quarter of the instructions: `f32` to the nearest word of the 32-bit
//! ring.

use super::{Draft, Section};
use crate::dtype::{DType, Value};
use crate::encode::{Rounding, Scale};
use crate::ring::Ring;
use crate::task::Scales;
use crate::{SELF_SCALING, ct};

/// A weighted magnitude is `high >> (half_shift - field)` halves of a ring unit. `high` is the upper word of
/// the product of the significand and the weight, which both have their leading one in bit 31. Within the
/// clip bound that shift is never negative.
///
/// A build with fixed scales leaves weights to the general encoder, and `high` is the significand.
pub struct Narrow {
    half_shift: u32,
    max_unclipped: u32,
    clip_word: u32,
    weight: u32,
}

impl Narrow {
    /// `None` where only the general encoder will do.
    #[inline(always)]
    pub fn new<V: Value>(scale: &Scale, section: &Section, draft: &Draft<'_>) -> Option<Self> {
        let task = draft.task().fields();
        // The product may lose a bit, so a word must be under 2^30.
        let has_room = match SELF_SCALING {
            _ if section.scales == Some(Scales::Following) => true,
            true => task.max_devices > 1 && draft.frac_bits == task.frac_bits,
            false => !draft.is_weighted,
        };
        let suits = V::DTYPE == DType::F32
            && section.ring == Ring::Z32
            && task.rounding == Rounding::Nearest
            && has_room;
        if suits { Self::of(scale, if SELF_SCALING { draft.weight } else { 1 }) } else { None }
    }

    #[inline(always)]
    fn of(scale: &Scale, weight: u32) -> Option<Self> {
        let half_shift = 7 - scale.exponent;
        let (bits, most_bits) = if SELF_SCALING { (ct::bit_length(weight), 32) } else { (0, 0) };
        // Subnormals must round to zero, so that they need no treatment of their own.
        (half_shift > 32 + most_bits).then(|| Self {
            half_shift: half_shift.wrapping_sub(bits) as u32,
            max_unclipped: scale.max_unclipped as u32,
            clip_word: match SELF_SCALING && scale.clip_mantissa == 0 {
                true => 0,
                false => scale.encode(f32::INFINITY, weight, None).0 as u32,
            },
            weight: weight.wrapping_shl(bits.wrapping_neg() as u32),
        })
    }

    /// Returns how many values were clipped, and the mask of whether any is not finite. It raises `peak` to
    /// the largest magnitude.
    #[inline(never)]
    pub fn encode<V: Value>(
        &self,
        values: &[V],
        words: &mut [[u8; 4]],
        peak: &mut u64,
    ) -> [u32; 2] {
        let Self { half_shift, max_unclipped, clip_word, weight } = *self;
        let (mut count, mut largest) = (0u32, if SELF_SCALING { *peak as u32 } else { 0 });
        for (value, word) in values.iter().zip(words) {
            let bits = value.bits() as u32;
            let (negative, magnitude) = (ct::top_bit(bits), bits & 0x7fff_ffff);
            let clipped = ct::top_bit(max_unclipped.wrapping_sub(magnitude));
            count = count.wrapping_sub(clipped);
            largest = match SELF_SCALING {
                true => ct::max(largest as i32, magnitude as i32) as u32,
                false => largest | carry(magnitude),
            };

            let (significand, shift) =
                (bits << 8 | 1 << 31, half_shift.wrapping_sub(magnitude >> 23));
            let product = match SELF_SCALING {
                true => ct::mul_wide(significand, weight),
                false => ct::join(0, significand),
            };
            let halves =
                ct::halves(product)[1].wrapping_shr(shift) & ct::top_bit(shift.wrapping_sub(32));
            let inexact =
                (ct::join(0, halves.wrapping_shl(shift)).wrapping_sub(product) >> 63) as u32;
            // A half goes up if more lies below it, or if that makes the result even.
            let units = halves.wrapping_add((halves >> 1 | inexact) & 1) >> 1;
            let units = ct::select(clipped, clip_word, units);
            *word = (units ^ negative).wrapping_sub(negative).to_le_bytes();
        }
        if SELF_SCALING {
            (*peak, largest) = (largest.into(), carry(largest));
        }
        [count, ct::top_bit(largest)]
    }
}

/// Only an exponent of all ones carries into the top bit.
#[inline(always)]
fn carry(magnitude: u32) -> u32 {
    magnitude.wrapping_add(1 << 23)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bound;
    use crate::encode::Encoder;

    /// This ties the model in `testvectors/proofs` to the code. An `f64` holds each product exactly.
    fn compare_with_the_hardware(floats: impl Iterator<Item = u32> + Clone) {
        let cases = [(0, 1.9999999, 29, 1), (-100, 3.0, 8, 1_000_003), (80, 0.1, 4, 1 << 28)];
        for (prescale, clip, frac_bits, weight) in cases {
            let scale = Scale::new(DType::F32, prescale, Bound::new(clip).unwrap(), frac_bits);
            let narrow = Narrow::of(&scale, weight).unwrap();
            let (general, clip) =
                (Encoder::new(scale, (weight != 1).then_some(weight)), f64::from(clip));
            let [prescale, unit] = [prescale, frac_bits].map(|power| 2f64.powi(power.into()));
            for bits in floats.clone() {
                let (value, mut word, mut peak) = (f32::from_bits(bits), [[0; 4]], 1);
                let [clipped, infinite] = narrow.encode(&[value], &mut word, &mut peak);
                let encoded = general.encode(bits.into(), None);
                assert_eq!(
                    [infinite == 0, encoded.finite.into()],
                    [value.is_finite(); 2],
                    "{bits:x}"
                );
                assert_eq!(peak, value.abs().to_bits().max(1).into());
                if value.is_finite() {
                    let scaled = f64::from(value) * prescale;
                    let exact =
                        (scaled.clamp(-clip, clip) * unit * f64::from(weight)).round_ties_even();
                    assert_eq!(
                        [clipped == 1, encoded.clipped.into()],
                        [scaled.abs() > clip; 2],
                        "{bits:x}"
                    );
                    let words = [i32::from_le_bytes(word[0]).into(), encoded.word as i64];
                    assert_eq!(words, [exact as i64; 2], "{bits:x}");
                }
            }
        }
    }

    #[test]
    fn a_sample_of_floats_is_encoded_as_the_hardware_would() {
        compare_with_the_hardware((0..=u32::MAX).step_by(8192).flat_map(|bits| [bits, bits + 1]));
    }

    #[test]
    #[ignore = "takes minutes: cargo test --release -p hushsum-core --lib every_float -- --ignored"]
    fn every_float_is_encoded_as_the_hardware_would() {
        compare_with_the_hardware(0..=u32::MAX);
    }
}
