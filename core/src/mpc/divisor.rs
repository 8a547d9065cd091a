//! Division of a shared value by a public integer `D`, one value at a time.
//!
//! With `Q` a quarter of the modulus and `|x| < Q`, the parties open `c = x + Q + r`. As integers,
//! `c - Q = x + r`, with `r` read as unsigned if the top bit of `c` is set and as signed if not.
//! So `floor((c - Q) / D) - floor(r / D)` is `x / D` rounded down or up, and never anything else.

use core::num::NonZeroU64;

use crate::ct;
use crate::ring::{Element, Word};

/// A public divisor, ready to divide secrets in constant time. A CPU's own division is not, so
/// this multiplies by the reciprocal, as in Granlund and Montgomery (1994).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Divisor {
    /// `floor(2^(64 + bits) / D) + 1`, without its leading bit, where `2^bits` is just above `D`.
    reciprocal: u64,
    /// 1 and `bits - 1`; both 0 for a divisor of 1.
    shifts: [u32; 2],
}

impl Divisor {
    /// Prepares `divisor`.
    pub fn new(divisor: NonZeroU64) -> Self {
        let bits = u64::BITS - (divisor.get() - 1).leading_zeros();
        let divisor = u128::from(divisor.get());
        let reciprocal = ((((1 << bits) - divisor) << 64) / divisor + 1) as u64;
        Self { reciprocal, shifts: [bits.min(1), bits.saturating_sub(1)] }
    }

    /// What the first party adds to its opening: a quarter of the modulus.
    pub fn offset<W: Word>() -> Element<W> {
        Element::from_signed(1 << (8 * size_of::<W>() - 2))
    }

    /// As the dealer, the two quotients of the mask `r` that the parties need shares of: with `r`
    /// read as unsigned, and as signed.
    #[inline(always)]
    pub fn quotients<W: Word>(self, r: Element<W>) -> [Element<W>; 2] {
        let signed = r.signed() as u64;
        [self.floor(r.word().into(), 0), self.floor(signed, negative(signed))]
            .map(|quotient| Element::from_signed(quotient as i64))
    }

    /// A party's share of the result, from the `opened` value and its shares of the `quotients`.
    #[inline(always)]
    pub fn combine<W: Word>(
        self,
        is_first: bool,
        opened: Element<W>,
        quotients: [Element<W>; 2],
    ) -> Element<W> {
        // The opened value is public, but a branch on it would be mispredicted half the time.
        let quotient = quotients[usize::from(opened.signed() >= 0)];
        if !is_first {
            return -quotient;
        }
        let (opened, offset): (u64, u64) =
            (opened.word().into(), Self::offset::<W>().word().into());
        let below = u64::from(opened < offset).wrapping_neg();
        Element::from_signed(self.floor(opened.wrapping_sub(offset), below) as i64) - quotient
    }

    /// `floor(x / D)`, where `x` is negative, in two's complement, if the mask says so.
    #[inline(always)]
    fn floor(self, x: u64, negative: u64) -> u64 {
        // For a negative x, floor(x / D) = !(!x / D).
        let x = x ^ negative;
        let high = ct::mul_high(self.reciprocal, x);
        (high.wrapping_add(x.wrapping_sub(high) >> self.shifts[0]) >> self.shifts[1]) ^ negative
    }
}

/// The mask of `x >= 2^63`.
#[inline(always)]
fn negative(x: u64) -> u64 {
    ct::widen(ct::top_bit(ct::halves(x)[1]))
}
