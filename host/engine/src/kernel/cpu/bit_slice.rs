//! Turning words into bit planes, so that one instruction works on a bit of hundreds of values.

use super::simd::{Kernel, WideVector};
use crate::kernel::{Plane, Planes};

/// Transposes each group of words in place; see `Kernels::bit_slice`.
pub struct BitSlice<'a>(pub &'a mut [Planes]);

impl Kernel for BitSlice<'_> {
    type Output = ();

    /// The compiler vectorises the lanes by itself, for the instruction set that it is inlined in.
    #[inline(always)]
    fn simd<V: WideVector>(self) {
        self.portable();
    }

    #[inline(always)]
    fn portable(self) {
        for rows in self.0 {
            swap_blocks::<32>(rows);
            swap_blocks::<16>(rows);
            swap_blocks::<8>(rows);
            swap_blocks::<4>(rows);
            swap_blocks::<2>(rows);
            swap_blocks::<1>(rows);
        }
    }
}

/// In each square of `2 * SIZE` rows and bits, exchanges the two blocks off the diagonal.
#[inline(always)]
fn swap_blocks<const SIZE: usize>(rows: &mut Planes) {
    // SIZE ones, SIZE zeros, and so on.
    let low_bits = u64::MAX / ((1 << SIZE) + 1);
    for square in rows.chunks_exact_mut(2 * SIZE) {
        let (upper, lower) = square.split_at_mut(SIZE);
        for (Plane(upper), Plane(lower)) in upper.iter_mut().zip(lower) {
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let difference = (*upper >> SIZE ^ *lower) & low_bits;
                *upper ^= difference << SIZE;
                *lower ^= difference;
            }
        }
    }
}
