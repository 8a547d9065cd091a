//! The largest magnitude among floats of 32 bits.

use super::simd::{Kernel, WideVector};

pub struct Peak<'a>(pub &'a [[u8; 4]]);

impl Kernel for Peak<'_> {
    /// Its bits.
    type Output = u32;

    #[inline(always)]
    fn simd<V: WideVector>(self) -> u32 {
        self.portable()
    }

    #[inline(always)]
    fn portable(self) -> u32 {
        let ((rows, rest), mut peaks) = (self.0.as_chunks::<32>(), [0; 32]);
        for row in rows {
            raise(&mut peaks, row);
        }
        raise(&mut peaks, rest);
        peaks.into_iter().fold(0, larger) as u32
    }
}

#[inline(always)]
fn raise(peaks: &mut [i32], values: &[[u8; 4]]) {
    for (peak, &value) in peaks.iter_mut().zip(values) {
        *peak = larger(*peak, i32::from_le_bytes(value) & i32::MAX);
    }
}

#[inline(always)]
fn larger(a: i32, b: i32) -> i32 {
    let excess = b.wrapping_sub(a);
    a.wrapping_add(excess & !(excess >> 31))
}
