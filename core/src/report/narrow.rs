//! The commonest encoding, in a quarter of the instructions: `f32` to the nearest word of the 32-bit
//! ring, without a weight.

use crate::ct;
use crate::dtype::{DType, Value};
use crate::encode::{Rounding, Scale};
use crate::ring::Ring;
use crate::task::TaskFields;

/// A magnitude is `significand >> (half_shift - field)` halves of a ring unit, where the significand
/// has its leading one in bit 31. Within the clip bound that shift is never negative.
pub struct Narrow {
    half_shift: u32,
    max_unclipped: u32,
    clip_word: u32,
}

impl Narrow {
    /// `None` where only the general encoder will do.
    #[inline(always)]
    pub fn new<V: Value>(scale: &Scale, task: &TaskFields<'_>) -> Option<Self> {
        let half_shift = 7 - scale.exponent;
        let suits = V::DTYPE == DType::F32
            && task.ring == Ring::Z32
            && task.rounding == Rounding::Nearest
            && task.max_weight == 0
            // Subnormals round to zero, so they need no treatment of their own.
            && half_shift > 32;
        suits.then(|| Self {
            half_shift: half_shift as u32,
            max_unclipped: scale.max_unclipped as u32,
            clip_word: scale.encode(f32::INFINITY, 1, None).0 as u32,
        })
    }

    /// Returns how many values were clipped, and the mask of whether any is not finite.
    #[inline(never)]
    pub fn encode<V: Value>(&self, values: &[V], words: &mut [[u8; 4]]) -> [u32; 2] {
        let Self { half_shift, max_unclipped, clip_word } = *self;
        let (mut count, mut carries) = (0u32, 0);
        for (value, word) in values.iter().zip(words) {
            let bits = value.bits() as u32;
            let (negative, magnitude) = (ct::top_bit(bits), bits & 0x7fff_ffff);
            let clipped = ct::top_bit(max_unclipped.wrapping_sub(magnitude));
            count = count.wrapping_sub(clipped);
            // Only an exponent of all ones carries into the top bit.
            carries |= magnitude.wrapping_add(1 << 23);

            let (significand, shift) =
                (bits << 8 | 1 << 31, half_shift.wrapping_sub(magnitude >> 23));
            let halves = significand.wrapping_shr(shift) & ct::top_bit(shift.wrapping_sub(32));
            let inexact = halves.wrapping_shl(shift).wrapping_sub(significand) >> 31;
            // A half goes up if more lies below it, or if that makes the result even.
            let units = halves.wrapping_add((halves >> 1 | inexact) & 1) >> 1;
            let units = ct::select(clipped, clip_word, units);
            *word = (units ^ negative).wrapping_sub(negative).to_le_bytes();
        }
        [count, ct::top_bit(carries)]
    }
}
