//! The Poly1305 tag of a segment, with a block in each 64-bit lane.
//!
//! Poly1305 evaluates the blocks as a polynomial in `r` modulo 2^130 - 5. With `n` lanes, lane `i`
//! takes every `n`th block by Horner's rule in `r^n`, and is multiplied by `r^(n - i)` at the end.

use hushsum_core::report::{OneTimeKey, Tag};
use zeroize::Zeroizing;

use super::radix26::Radix26;
use super::simd::{Kernel, MAX_BYTES, PAGE, WideVector};
use super::tag_table;

/// Fewer bytes would not give every lane a block.
const MIN_LEN: usize = 2 * MAX_BYTES;

/// A number modulo 2^130 - 5 in each lane, cut into limbs that suit the multiplier.
pub trait Residue<V: WideVector>: Copy {
    /// A residue made ready to multiply by.
    type Factor;
    /// A residue plus up to two products, not yet carried.
    type Sum;

    /// `low + high * 2^64`, plus 2^128 in the lanes where `marked` is all ones.
    fn new(low: V, high: V, marked: V) -> Self;
    fn limbs(&mut self) -> &mut [V];
    fn factor(self) -> Self::Factor;
    fn start_sum(self) -> Self::Sum;
    fn multiply_add(sum: Self::Sum, a: Self, b: &Self::Factor) -> Self::Sum;
    fn carry(sum: Self::Sum) -> Self;
    /// The sum of all lanes as `low + high * 2^104`, with `low` under 2^120 and `high` under 2^32.
    fn total(self) -> (u128, u64);

    #[inline(always)]
    fn multiply(self, other: Self) -> Self {
        let zero = V::splat64(0);
        Self::carry(Self::multiply_add(
            Self::new(zero, zero, zero).start_sum(),
            self,
            &other.factor(),
        ))
    }

    /// The first block for each lane.
    #[inline(always)]
    fn load(bytes: &[u8], marked: V) -> Self {
        let [low, high] = V::load(bytes).unzip64(V::load(&bytes[V::BYTES..]));
        Self::new(low, high, marked)
    }
}

/// Computes the same tag as [`OneTimeKey::tag`].
pub struct Tagging<'a> {
    pub key: &'a OneTimeKey,
    pub bytes: &'a [u8],
}

impl Kernel for Tagging<'_> {
    type Output = Tag;

    #[inline(always)]
    fn simd<V: WideVector>(self) -> Tag {
        // NEON must narrow each factor that it loads, which takes back the table's gain.
        if V::LANES < 4 || self.bytes.len() < tag_table::MIN_LEN {
            return self.run::<V, Radix26<V>>(None);
        }
        let strides = (self.bytes.len() - MIN_LEN) / tag_table::stride::<V>();
        let len = strides * tag_table::stride::<V>();
        let value = tag_table::evaluate::<V>(point(self.key), &self.bytes[..len]);
        self.run(Some((len, value)))
    }

    fn portable(self) -> Tag {
        self.key.tag(self.bytes)
    }
}

impl Tagging<'_> {
    /// `done` is how many bytes have been evaluated, and their value in every lane.
    #[inline(always)]
    pub fn run<V: WideVector, R: Residue<V>>(self, done: Option<(usize, R)>) -> Tag {
        let (key, len) = (self.key, self.bytes.len() as u64);
        if self.bytes.len() < MIN_LEN {
            return key.tag(self.bytes);
        }
        let bytes = &self.bytes[done.map_or(0, |(len, _)| len)..];
        let (r_n, descending) = powers::<V, R>(point(key), 0);
        let (r_n, r_2n) = (r_n.factor(), r_n.multiply(r_n).factor());

        // A group is a block for each lane. The blocks end with one for the length; empty blocks
        // go in front, where they change nothing, so that the groups come out even.
        let group = 16 * V::LANES;
        let empty = (bytes.len().div_ceil(16) + 1).wrapping_neg() % V::LANES;
        let (head, rest) = bytes.split_at(group - 16 * empty);
        let mut pairs = rest.chunks_exact(2 * group);

        let mut buffer = [0; 6 * MAX_BYTES];
        buffer[16 * empty..group].copy_from_slice(head);
        let is_block = lane_numbers::<V>().greater64(V::splat64((empty as u64).wrapping_sub(1)));
        let mut sum = R::load(&buffer, is_block);
        if let Some((_, mut earlier)) = done {
            let is_first =
                is_block.and(V::splat64(empty as u64 + 1).greater64(lane_numbers::<V>()));
            for (limb, earlier) in sum.limbs().iter_mut().zip(earlier.limbs()) {
                *limb = limb.add64(earlier.and(is_first));
            }
            sum = R::carry(sum.start_sum());
        }

        let all = V::splat64(u64::MAX);
        for pair in &mut pairs {
            V::prefetch::<PAGE>(pair);
            // Two groups share one carry, and the first product need not wait for `sum`.
            let (first, second) = (R::load(pair, all), R::load(&pair[group..], all));
            let fresh = R::multiply_add(second.start_sum(), first, &r_n);
            sum = R::carry(R::multiply_add(fresh, sum, &r_2n));
        }

        let tail = pairs.remainder();
        let padded = tail.len().next_multiple_of(16);
        buffer.fill(0);
        buffer[..tail.len()].copy_from_slice(tail);
        buffer[padded..][..8].copy_from_slice(&len.to_le_bytes());
        for group in buffer[..padded + 16].chunks_exact(group) {
            sum = R::carry(R::multiply_add(R::load(group, all).start_sum(), sum, &r_n));
        }

        let (low, high) = sum.multiply(descending).total();
        let pad = u128::from_le_bytes(key.expose().as_chunks().0[1]);
        Tag(reduce(low, high).wrapping_add(pad).to_le_bytes())
    }
}

/// Poly1305's `r`.
fn point(key: &OneTimeKey) -> u128 {
    u128::from_le_bytes(key.expose().as_chunks().0[0]) & 0x0fff_fffc_0fff_fffc_0fff_fffc_0fff_ffff
}

#[inline(always)]
pub fn lane_numbers<V: WideVector>() -> V {
    V::load_words::<1>(&[0, 1, 2, 3, 4, 5, 6, 7])
}

/// For `n` groups of `2^shared` lanes: `r^n` in every lane, and `r^(n - i)` in group `i`.
#[inline(always)]
pub fn powers<V: WideVector, R: Residue<V>>(r: u128, shared: u32) -> (R, R) {
    let copies = Zeroizing::new([r.to_le_bytes(); MAX_BYTES / 8]);
    let mut square = R::load(copies.as_flattened(), V::splat64(0));
    let mut descending = square;
    // Square and multiply: n - 1 - i has the bits that i lacks.
    for bit in shared..V::LANES.ilog2() {
        let lacks = V::splat64(1).greater64(lane_numbers::<V>().and(V::splat64(1 << bit)));
        let mut product = descending.multiply(square);
        for (limb, &mut product) in descending.limbs().iter_mut().zip(product.limbs()) {
            *limb = lacks.select(product, *limb);
        }
        square = square.multiply(square);
    }
    (square, descending)
}

/// The low 128 bits of the least residue of `low + high * 2^104`.
fn reduce(low: u128, high: u64) -> u128 {
    // With all that lies above 2^130 folded in, the number is under twice the prime.
    let low = low.wrapping_add((high >> 26).wrapping_mul(5).into());
    let high = u128::from(high & ((1 << 26) - 1));
    // It has reached the prime if adding 5 reaches 2^130; subtracting the prime then adds 5.
    let reached = (low.wrapping_add(5) >> 104).wrapping_add(high) >> 26;
    low.wrapping_add(high << 104).wrapping_add(reached.wrapping_mul(5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn residues_next_to_the_prime_are_fully_reduced() {
        let below_2_130 = |by: u128| reduce((1 << 104) - by, (1 << 26) - 1);
        assert_eq!([6, 5, 1, 0].map(below_2_130), [u128::MAX - 5, 0, 4, 5]);
        assert_eq!(reduce(1, 3 << 26), 16);
    }
}
