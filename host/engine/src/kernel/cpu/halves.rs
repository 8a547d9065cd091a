//! Tiles of a matrix product from 32-bit multiplications.
//!
//! `a * b` is the full product of the low halves plus `2^32 * (a_low * b_high + a_high * b_low)`.
//! With the halves of `a` swapped, one 32-bit multiplication gives both cross terms. Each of the two
//! sums gets a pass, and all the registers.

use super::matmul::{Multiplier, TILE_ROWS, Tile, add_to_row};
use super::simd::WideVector;

pub struct Halves;

impl<V: WideVector> Multiplier<V> for Halves {
    #[inline(always)]
    fn prepare_strip(strip: &mut [u64], _: usize) {
        for word in strip {
            *word = word.rotate_left(32);
        }
    }

    #[inline(always)]
    fn product(strip: &[[u64; TILE_ROWS]], panel: &[u8], _: usize) -> Tile {
        let mut tile = Tile::default();
        pass::<V, false>(strip, panel, &mut tile);
        pass::<V, true>(strip, panel, &mut tile);
        tile
    }
}

/// Adds to `tile` the products of the low halves, or the cross terms.
#[inline(always)]
fn pass<V: WideVector, const CROSS: bool>(
    strip: &[[u64; TILE_ROWS]],
    panel: &[u8],
    tile: &mut Tile,
) {
    let mut sums = [[V::splat32(0); 2]; TILE_ROWS];
    for (a, b) in strip.iter().zip(panel.chunks_exact(2 * V::BYTES)) {
        let b = [V::load(b), V::load(&b[V::BYTES..])];
        for (sums, &swapped) in sums.iter_mut().zip(a) {
            for (sum, b) in sums.iter_mut().zip(b) {
                *sum = match CROSS {
                    true => sum.add32(V::splat64(swapped).mul_low32(b)),
                    false => sum.add64(V::splat32((swapped >> 32) as u32).mul32(b)),
                };
            }
        }
    }
    for (row, mut sums) in tile.iter_mut().zip(sums) {
        if CROSS {
            for sum in &mut sums {
                *sum = sum.add64(sum.shr(32)).shl(32);
            }
        }
        add_to_row(row, sums);
    }
}
