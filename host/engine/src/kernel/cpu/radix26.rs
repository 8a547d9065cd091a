//! Poly1305's arithmetic in five limbs of 26 bits, for a multiplier of 32 by 32 bits.

use super::simd::WideVector;
use super::tag::Residue;

const MASK: u64 = (1 << 26) - 1;

/// Each limb is under 2^27, so one product adds less than 2^59 to each limb of a sum.
#[derive(Clone, Copy)]
pub struct Radix26<V>([V; 5]);

impl<V: WideVector> Radix26<V> {
    /// `sum` plus this times the low half of each lane of `words`.
    #[inline(always)]
    pub fn scale_add(&self, mut sum: [V; 5], words: V) -> [V; 5] {
        for (sum, limb) in sum.iter_mut().zip(&self.0) {
            *sum = sum.add64(limb.mul32(words));
        }
        sum
    }
}

impl<V: WideVector> Residue<V> for Radix26<V> {
    /// The limbs, and five times the limbs: 2^130 is 5, so that is how a product that passes the
    /// top limb comes back at the bottom.
    type Factor = [[V; 5]; 2];
    type Sum = [V; 5];

    #[inline(always)]
    fn new(low: V, high: V, marked: V) -> Self {
        let mask = V::splat64(MASK);
        Self([
            low.and(mask),
            low.shr(26).and(mask),
            low.shr(52).or(high.shl(12)).and(mask),
            high.shr(14).and(mask),
            high.shr(40).or(marked.and(V::splat64(1 << 24))),
        ])
    }

    #[inline(always)]
    fn limbs(&mut self) -> &mut [V] {
        &mut self.0
    }

    #[inline(always)]
    fn factor(self) -> Self::Factor {
        let mut times_five = self.0;
        for limb in &mut times_five {
            *limb = limb.add64(limb.shl(2));
        }
        [self.0, times_five]
    }

    #[inline(always)]
    fn start_sum(self) -> Self::Sum {
        self.0
    }

    #[inline(always)]
    fn multiply_add(mut sum: Self::Sum, a: Self, [b, wrapped]: &Self::Factor) -> Self::Sum {
        for j in 0..5 {
            for i in 0..5 {
                let (factor, place) = (if i + j < 5 { b[j] } else { wrapped[j] }, (i + j) % 5);
                sum[place] = sum[place].add64(a.0[i].mul32(factor));
            }
        }
        sum
    }

    /// Two chains of carries run side by side.
    #[inline(always)]
    fn carry(mut limbs: Self::Sum) -> Self {
        for from in [0, 3, 1, 4, 2, 0, 3] {
            let mut excess = limbs[from].shr(26);
            if from == 4 {
                excess = excess.add64(excess.shl(2));
            }
            limbs[from] = limbs[from].and(V::splat64(MASK));
            limbs[(from + 1) % 5] = limbs[(from + 1) % 5].add64(excess);
        }
        Self(limbs)
    }

    #[inline(always)]
    fn total(self) -> (u128, u64) {
        let mut low = 0u128;
        for limb in self.0[..4].iter().rev() {
            low = (low << 26).wrapping_add(limb.sum64().into());
        }
        (low, self.0[4].sum64())
    }
}
