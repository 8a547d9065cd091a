//! Poly1305 over a long segment, in little more than half the instructions of Horner's rule.
//!
//! A table holds the coefficient of each 32-bit word in a stride of the message: a power of `r` times the
//! word's place in its block. Words are then multiplied as they lie in memory, with no cutting into limbs,
//! and a whole stride shares one carry.

use super::radix26::Radix26;
use super::simd::{PAGE, WideVector};
use super::tag::{Residue, lane_numbers, powers};

/// A shorter segment does not pay for its table.
pub const MIN_LEN: usize = 8 << 10;

/// The vectors in a stride. Each adds less than 2^59.1 to a limb, so 32 could overflow it.
const VECTORS: usize = 16;

/// The bytes that share a carry.
pub const fn stride<V: WideVector>() -> usize {
    VECTORS * V::BYTES
}

/// Poly1305's accumulator after `bytes`, which are whole strides, in every lane.
#[inline(always)]
pub fn evaluate<V: WideVector>(r: u128, bytes: &[u8]) -> Radix26<V> {
    let (zero, one, word) = (V::splat64(0), V::splat64(1), V::splat64(1 << 32));
    let nothing = Radix26::new(zero, zero, zero);
    // A block lies in two lanes, and a lane has two words.
    let upper = lane_numbers::<V>().and(one);
    let (mut r_stride, descending) = powers::<V, Radix26<V>>(r, 1);
    let (r_vector, next_word) = (r_stride, Radix26::new(word, zero, zero));
    let mut coefficient = descending.multiply(Radix26::new(one.xor(upper), upper, zero));
    let mut table = [[nothing; 2]; VECTORS];
    let mut high_words = nothing.start_sum();
    for entry in table.iter_mut().rev() {
        *entry = [coefficient, coefficient.multiply(next_word)];
        high_words = entry[1].scale_add(high_words, one);
        coefficient = coefficient.multiply(r_vector);
    }
    for _ in 0..VECTORS.ilog2() {
        r_stride = r_stride.multiply(r_stride);
    }
    // Every block has a bit set above its last word.
    let marks = Radix26::carry(high_words).multiply(Radix26::new(upper.shl(32), zero, zero));

    let (mut sum, r_stride) = (nothing, r_stride.factor());
    for stride in bytes.chunks_exact(stride::<V>()) {
        let mut fresh = marks.start_sum();
        for (vector, [low, high]) in stride.chunks_exact(V::BYTES).zip(&table) {
            V::prefetch::<PAGE>(vector);
            let words = V::load(vector);
            fresh = high.scale_add(low.scale_add(fresh, words), words.shr(32));
        }
        sum = Radix26::carry(Radix26::multiply_add(fresh, sum, &r_stride));
    }
    for limb in sum.limbs() {
        *limb = V::splat64(limb.sum64());
    }
    sum
}
