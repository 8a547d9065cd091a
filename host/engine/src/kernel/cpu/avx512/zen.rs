//! AVX-512 on AMD's Zen 4 and later, whose 64-bit multiplier is as fast as their others. Intel's
//! takes three times as long.

use std::arch::x86_64::_mm512_mullo_epi64;

use super::Avx512 as V;
use crate::kernel::cpu::matmul::{MatMul, Multiplier, TILE_ROWS, Tile, add_to_row};
use crate::kernel::cpu::simd::{Vector, WideVector, intrinsics};

pub fn detected() -> bool {
    // No feature names the fast multiplier, but only AMD has SSE4a.
    super::ifma::detected()
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("sse4a")
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq")]
pub fn matmul(work: MatMul<'_>) {
    work.run::<V, WholeWords>();
}

/// Only for the function above.
struct WholeWords;

impl WholeWords {
    intrinsics! {
        fn multiply(a: V, b: V) -> V { V(_mm512_mullo_epi64(a.0, b.0)) }
    }
}

impl Multiplier<V> for WholeWords {
    #[inline(always)]
    fn product(strip: &[[u64; TILE_ROWS]], panel: &[u8], _: usize) -> Tile {
        let mut sums = [[V::splat32(0); 2]; TILE_ROWS];
        for (a, b) in strip.iter().zip(panel.chunks_exact(2 * V::BYTES)) {
            let b = [V::load(b), V::load(&b[V::BYTES..])];
            for (sums, &a) in sums.iter_mut().zip(a) {
                for (sum, b) in sums.iter_mut().zip(b) {
                    *sum = sum.add64(Self::multiply(V::splat64(a), b));
                }
            }
        }
        let mut tile = Tile::default();
        for (row, sums) in tile.iter_mut().zip(sums) {
            add_to_row(row, sums);
        }
        tile
    }
}
