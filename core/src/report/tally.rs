//! Tallies: what follows a tensor in format 2, so that the collector can tell whether its scale fits.

use zeroize::ZeroizeOnDrop;

use crate::ct;
use crate::dtype::DType;
use crate::encode::Parts;
use crate::ring::Ring;

/// The words after a tensor whose scale follows it.
pub const TALLIES: usize = 5;

/// The size of zero, far below any other.
const NOTHING: i32 = -1 << 20;

/// The *size* of the largest value so far, which is under 2 to that power. It is secret.
#[derive(ZeroizeOnDrop)]
pub struct Peak(i32);

impl Default for Peak {
    fn default() -> Self {
        Self(NOTHING)
    }
}

impl Peak {
    /// Takes in the bits of a `magnitude`. A subnormal counts as the least normal number.
    #[inline(always)]
    pub fn observe(&mut self, dtype: DType, magnitude: u64) {
        let [low, high] = ct::halves(magnitude);
        let size = match dtype.is_float() {
            true => (Parts::of(dtype, magnitude).field as i32).wrapping_add(1 - dtype.bias()),
            false => {
                let upper = ct::bit_length(high).wrapping_add(32) & ct::nonzero(high) as i32;
                ct::max(ct::bit_length(low), upper)
            }
        };
        self.raise(ct::nonzero(low | high), size);
    }

    /// Under a stated bound it only matters whether any values were `clipped`.
    pub fn observe_clipping(&mut self, clipped: u32) {
        self.raise(ct::nonzero(clipped), 0);
    }

    #[inline(never)]
    fn raise(&mut self, counts: u32, size: i32) {
        self.0 = ct::max(self.0, ct::select(counts, size as u32, NOTHING as u32) as i32);
    }

    /// 1 if it has seen anything, and else 0.
    pub(super) fn any(&self) -> u32 {
        ct::nonzero((self.0 ^ NOTHING) as u32) & 1
    }

    /// Its tallies, where sizes up to `limit` fit. Each is a count, a logarithm or a power of two, so a
    /// sum over any fleet fits a word.
    #[inline(never)]
    pub(super) fn tallies(&self, ring: Ring, limit: i32) -> [u32; TALLIES] {
        let over = self.0.wrapping_sub(limit);
        let level = over.wrapping_add(levels(ring) as i32);
        let is_over = ct::top_bit(over.wrapping_neg() as u32);
        let is_faint = ct::top_bit(level as u32) & self.any().wrapping_neg();
        [
            is_over & 1,
            is_over & over as u32,
            !is_over & ct::shift(1, level),
            is_faint & 1,
            is_faint & over.wrapping_neg() as u32,
        ]
    }
}

/// The greatest size of a value that fits `ring`, once it is multiplied by `weight` and `2^exponent`.
#[inline(always)]
pub(super) fn limit(ring: Ring, exponent: i32, weight: u32) -> i32 {
    (ring.bits() as i32 - 2 - exponent).wrapping_sub(ct::bit_length(weight.wrapping_sub(1)))
}

/// A peak up to this many bits under the limit is tallied as a power of two, and a fainter one as a logarithm.
pub const fn levels(ring: Ring) -> u32 {
    ring.bits() / 2 - 1
}
