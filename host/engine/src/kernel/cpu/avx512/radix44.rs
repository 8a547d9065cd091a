//! Poly1305's arithmetic in limbs of 44, 44 and 42 bits, for the 52-bit multiplier of Ice Lake
//! and Zen 4. It takes less than half the instructions of five limbs.

use super::Avx512 as V;
use super::ifma::Ifma;
use crate::kernel::cpu::simd::{Vector, WideVector};
use crate::kernel::cpu::tag::Residue;

/// Each limb is under twice its nominal size, so even 20 times a limb fits the multiplier.
#[derive(Clone, Copy)]
pub(super) struct Radix44([V; 3]);

impl Residue<V> for Radix44 {
    /// The limbs, and 20 times the limbs: 2^132 is 20, so that is how a product that passes the
    /// top limb comes back at the bottom.
    type Factor = [[V; 3]; 2];
    type Sum = [[V; 2]; 3];

    #[inline(always)]
    fn new(low: V, high: V, marked: V) -> Self {
        Self([
            low_bits(low, 44),
            low_bits(low.shr(44).or(high.shl(20)), 44),
            high.shr(24).or(marked.and(V::splat64(1 << 40))),
        ])
    }

    #[inline(always)]
    fn limbs(&mut self) -> &mut [V] {
        &mut self.0
    }

    #[inline(always)]
    fn factor(self) -> Self::Factor {
        let [a, b, c] = self.0;
        [self.0, [times_five(a, 2), times_five(b, 2), times_five(c, 2)]]
    }

    #[inline(always)]
    fn start_sum(self) -> Self::Sum {
        let ([a, b, c], zero) = (self.0, V::splat64(0));
        [[a, zero], [b, zero], [c, zero]]
    }

    #[inline(always)]
    fn multiply_add(mut sum: Self::Sum, a: Self, [b, wrapped]: &Self::Factor) -> Self::Sum {
        for i in 0..3 {
            for j in 0..3 {
                let (factor, place) = (if i + j < 3 { b[j] } else { wrapped[j] }, (i + j) % 3);
                sum[place] = V::multiply_add52(sum[place], a.0[i], factor);
            }
        }
        sum
    }

    #[inline(always)]
    fn carry([[low0, high0], [low1, high1], [low2, high2]]: Self::Sum) -> Self {
        // A high part belongs 8 bits into the next limb, or 10 bits above 2^130. The results are
        // under 2^57, so one carry from each limb, all at once, is enough.
        let a = low0.add64(times_five(high2, 10));
        let b = low1.add64(high0.shl(8));
        let c = low2.add64(high1.shl(8));
        Self([
            low_bits(a, 44).add64(times_five(c.shr(42), 0)),
            low_bits(b, 44).add64(a.shr(44)),
            low_bits(c, 42).add64(b.shr(44)),
        ])
    }

    #[inline(always)]
    fn total(self) -> (u128, u64) {
        let [a, b, c] = [self.0[0].sum64(), self.0[1].sum64(), self.0[2].sum64()];
        let upper = u128::from(b).wrapping_add(u128::from(c & 0xffff) << 44);
        (u128::from(a).wrapping_add(upper << 44), c >> 16)
    }
}

#[inline(always)]
fn low_bits(x: V, bits: u32) -> V {
    x.and(V::splat64((1 << bits) - 1))
}

/// `5 * x * 2^shift`
#[inline(always)]
fn times_five(x: V, shift: u64) -> V {
    x.shl(shift).add64(x.shl(shift + 2))
}
