//! The Poly1305 tag of a segment, with a block in each 64-bit lane.
//!
//! Poly1305 evaluates the blocks as a polynomial in `r` modulo 2^130 - 5. With `n` lanes, lane `i`
//! takes every `n`th block by Horner's rule in `r^n`, and is multiplied by `r^(n - i)` at the end.

use hushsum_core::report::{OneTimeKey, Tag};
use zeroize::Zeroizing;

use super::simd::{Kernel, MAX_BYTES, WideVector};

/// Fewer bytes would not give every lane a block.
const MIN_LEN: usize = 2 * MAX_BYTES;

const LIMB_MASK: u64 = (1 << 26) - 1;

/// The 1 that Poly1305 puts above the 128 bits of a block, as it lies in the top limb.
const BLOCK_MARK: u64 = 1 << 24;

/// A number modulo 2^130 - 5 in each lane, as five limbs of about 26 bits.
type Limbs<V> = [V; 5];

/// Computes the same tag as [`OneTimeKey::tag`].
pub struct Tagging<'a> {
    pub key: &'a OneTimeKey,
    pub bytes: &'a [u8],
}

impl Kernel for Tagging<'_> {
    type Output = Tag;

    #[inline(always)]
    fn simd<V: WideVector>(self) -> Tag {
        let Self { key, bytes } = self;
        if bytes.len() < MIN_LEN {
            return key.tag(bytes);
        }
        let halves = key.expose().as_chunks().0;
        let r = u128::from_le_bytes(halves[0]) & 0x0fff_fffc_0fff_fffc_0fff_fffc_0fff_ffff;
        let (r_n, descending) = powers::<V>(r);
        let (r_n, r_2n) = (Factor::new(r_n), Factor::new(multiply(r_n, r_n)));

        // A group is a block for each lane. The blocks end with one for the length; empty blocks
        // go in front, where they change nothing, so that the groups come out even.
        let group = 16 * V::LANES;
        let empty = (bytes.len().div_ceil(16) + 1).wrapping_neg() % V::LANES;
        let (head, rest) = bytes.split_at(group - 16 * empty);
        let mut pairs = rest.chunks_exact(2 * group);

        let mut buffer = [0; 6 * MAX_BYTES];
        buffer[16 * empty..group].copy_from_slice(head);
        let is_block = lane_numbers::<V>().greater64(V::splat64((empty as u64).wrapping_sub(1)));
        let mut sum = blocks(&buffer, is_block.and(V::splat64(BLOCK_MARK)));

        let mark = V::splat64(BLOCK_MARK);
        for pair in &mut pairs {
            // Two groups share one carry chain, and the first product need not wait for `sum`.
            let fresh = multiply_add(blocks(&pair[group..], mark), blocks(pair, mark), &r_n);
            sum = carry(multiply_add(fresh, sum, &r_2n));
        }

        let tail = pairs.remainder();
        let padded = tail.len().next_multiple_of(16);
        buffer.fill(0);
        buffer[..tail.len()].copy_from_slice(tail);
        buffer[padded..][..8].copy_from_slice(&(bytes.len() as u64).to_le_bytes());
        for group in buffer[..padded + 16].chunks_exact(group) {
            sum = carry(multiply_add(blocks(group, mark), sum, &r_n));
        }

        let mut total = [0; 5];
        for (total, limb) in total.iter_mut().zip(multiply(sum, descending)) {
            *total = limb.sum64();
        }
        Tag(reduce(total).wrapping_add(u128::from_le_bytes(halves[1])).to_le_bytes())
    }

    fn portable(self) -> Tag {
        self.key.tag(self.bytes)
    }
}

#[inline(always)]
fn lane_numbers<V: WideVector>() -> V {
    V::load_words::<1>(&[0, 1, 2, 3, 4, 5, 6, 7])
}

/// `r^n` in every lane, and `r^(n - i)` in lane `i`.
#[inline(always)]
fn powers<V: WideVector>(r: u128) -> (Limbs<V>, Limbs<V>) {
    let copies = Zeroizing::new([r.to_le_bytes(); MAX_BYTES / 8]);
    let mut square = blocks(copies.as_flattened(), V::splat64(0));
    let mut descending = square;
    // Square and multiply: n - 1 - i has the bits that i lacks.
    for bit in 0..V::LANES.ilog2() {
        let lacks = V::splat64(1).greater64(lane_numbers::<V>().and(V::splat64(1 << bit)));
        let product = multiply(descending, square);
        for (limb, product) in descending.iter_mut().zip(product) {
            *limb = limb.xor(lacks.and(limb.xor(product))); // if lacks { product } else { limb }
        }
        square = multiply(square, square);
    }
    (square, descending)
}

/// The first group of `bytes`, with `mark` in each block's top limb.
#[inline(always)]
fn blocks<V: WideVector>(bytes: &[u8], mark: V) -> Limbs<V> {
    let [low, high] = V::load(bytes).unzip64(V::load(&bytes[V::BYTES..]));
    let mask = V::splat64(LIMB_MASK);
    [
        low.and(mask),
        low.shr(26).and(mask),
        low.shr(52).or(high.shl(12)).and(mask),
        high.shr(14).and(mask),
        high.shr(40).or(mark),
    ]
}

/// A number made ready to multiply by.
struct Factor<V> {
    limbs: Limbs<V>,
    /// 2^130 is 5, so a product that passes the top limb comes back at the bottom, times 5.
    times_five: Limbs<V>,
}

impl<V: WideVector> Factor<V> {
    #[inline(always)]
    fn new(limbs: Limbs<V>) -> Self {
        let mut times_five = limbs;
        for limb in &mut times_five {
            *limb = limb.add64(limb.shl(2));
        }
        Self { limbs, times_five }
    }
}

#[inline(always)]
fn multiply<V: WideVector>(a: Limbs<V>, b: Limbs<V>) -> Limbs<V> {
    carry(multiply_add([V::splat64(0); 5], a, &Factor::new(b)))
}

/// `sum + a * b`, not carried. Limbs under 2^27 add less than 2^59 to each limb of the sum.
#[inline(always)]
fn multiply_add<V: WideVector>(mut sum: Limbs<V>, a: Limbs<V>, b: &Factor<V>) -> Limbs<V> {
    for j in 0..5 {
        for i in 0..5 {
            let factor = if i + j < 5 { b.limbs[j] } else { b.times_five[j] };
            sum[(i + j) % 5] = sum[(i + j) % 5].add64(a[i].mul32(factor));
        }
    }
    sum
}

/// Brings every limb under 2^27, along two chains that run side by side.
#[inline(always)]
fn carry<V: WideVector>(mut limbs: Limbs<V>) -> Limbs<V> {
    for from in [0, 3, 1, 4, 2, 0, 3] {
        let mut excess = limbs[from].shr(26);
        if from == 4 {
            excess = excess.add64(excess.shl(2));
        }
        limbs[from] = limbs[from].and(V::splat64(LIMB_MASK));
        limbs[(from + 1) % 5] = limbs[(from + 1) % 5].add64(excess);
    }
    limbs
}

/// The low 128 bits of the least residue, from limbs under 2^32.
fn reduce([l0, l1, l2, l3, l4]: [u64; 5]) -> u128 {
    // As low + high * 2^104, with all that lies above 2^130 folded in, it is under twice the prime.
    let low = [l0.wrapping_add((l4 >> 26).wrapping_mul(5)), l1, l2, l3]
        .iter()
        .rfold(0u128, |low, &limb| (low << 26).wrapping_add(limb.into()));
    let high = u128::from(l4 & LIMB_MASK);
    // It has reached the prime if adding 5 reaches 2^130; subtracting the prime then adds 5.
    let reached = (low.wrapping_add(5) >> 104).wrapping_add(high) >> 26;
    low.wrapping_add(high << 104).wrapping_add(reached.wrapping_mul(5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn residues_next_to_the_prime_are_fully_reduced() {
        let below_2_130 = |by| [LIMB_MASK + 1 - by, LIMB_MASK, LIMB_MASK, LIMB_MASK, LIMB_MASK];
        assert_eq!(reduce(below_2_130(6)), u128::MAX - 5);
        assert_eq!(reduce(below_2_130(5)), 0);
        assert_eq!(reduce(below_2_130(1)), 4);
        assert_eq!(reduce(below_2_130(0)), 5);
        assert_eq!(reduce([1, 0, 0, 0, 3 << 26]), 16);
    }
}
