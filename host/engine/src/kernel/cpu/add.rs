//! Ring addition, whose speed is that of memory.

use hushsum_core::ring::Ring;

use super::simd::{Kernel, PAGE, WideVector};

/// Adds `addend` to `sum`, which is as long.
pub struct Add<'a> {
    pub ring: Ring,
    pub sum: &'a mut [u8],
    pub addend: &'a [u8],
}

impl Kernel for Add<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(self) {
        // A store across two cache lines costs double, so the words before a line go first.
        let Self { ring, sum, addend } = self;
        let to_line = sum.as_ptr().addr().wrapping_neg() % V::BYTES;
        let head = (to_line - to_line % ring.bytes()).min(sum.len());
        ring.add(&mut sum[..head], addend);

        let mut sums = sum[head..].chunks_exact_mut(V::BYTES);
        let mut addends = addend[head..].chunks_exact(V::BYTES);
        for (sum, addend) in (&mut sums).zip(&mut addends) {
            V::prefetch::<PAGE>(sum);
            V::prefetch::<PAGE>(addend);
            V::load(sum).add_in(ring, V::load(addend)).store(sum);
        }
        ring.add(sums.into_remainder(), addends.remainder());
    }

    fn portable(self) {
        self.ring.add(self.sum, self.addend);
    }
}
