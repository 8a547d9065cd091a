//! Tiles of a matrix product from words that are cut at bit 52, in half the work of 32-bit halves.
//!
//! `a * b` is the full product of the low parts plus `2^52 * (a_low * b_top + a_top * b_low)`. Only
//! 12 bits of those cross terms count, so they are made on 16-bit lanes, for two steps at once.

use super::Avx512 as V;
use super::ifma::Ifma;
use crate::kernel::cpu::matmul::{MAX_TILE_COLUMNS, Multiplier, TILE_ROWS, Tile, add_to_row};
use crate::kernel::cpu::simd::{Vector, WideVector};

const STEP_BYTES: usize = 2 * V::BYTES;

pub(super) struct Radix52;

impl Multiplier<V> for Radix52 {
    #[inline(always)]
    fn steps(depth: usize) -> usize {
        depth + depth.div_ceil(2)
    }

    #[inline(always)]
    fn prepare_strip(strip: &mut [u64], depth: usize) {
        append_ends::<TILE_ROWS, 16>(strip, depth);
    }

    #[inline(always)]
    fn prepare_panel(panel: &mut [u64], depth: usize) {
        append_ends::<MAX_TILE_COLUMNS, 0>(panel, depth);
    }

    #[inline(always)]
    fn product(strip: &[[u64; TILE_ROWS]], panel: &[u8], depth: usize) -> Tile {
        let (a_words, a_ends) = strip.split_at(depth);
        let (b_words, b_ends) = panel.as_chunks::<STEP_BYTES>().0.split_at(depth);
        let mut tile = Tile::default();

        let mut pairs = [[[V::splat32(0); 2]; 2]; TILE_ROWS];
        for (a, b) in a_words.iter().zip(b_words) {
            let b = [V::load(b), V::load(&b[V::BYTES..])];
            for (pairs, &a) in pairs.iter_mut().zip(a) {
                for (pair, b) in pairs.iter_mut().zip(b) {
                    *pair = V::multiply_add52(*pair, V::splat64(a), b);
                }
            }
        }
        for (row, [left, right]) in tile.iter_mut().zip(pairs) {
            add_to_row(row, [left[0].add64(left[1].shl(52)), right[0].add64(right[1].shl(52))]);
        }

        let mut sums = [[V::splat32(0); 2]; TILE_ROWS];
        for (a, b) in a_ends.iter().zip(b_ends) {
            let b = [V::load(b), V::load(&b[V::BYTES..])];
            for (sums, &a) in sums.iter_mut().zip(a) {
                for (sum, b) in sums.iter_mut().zip(b) {
                    *sum = sum.dot16(V::splat64(a), b);
                }
            }
        }
        for (row, [left, right]) in tile.iter_mut().zip(sums) {
            add_to_row(row, [left.add64(left.shr(32)).shl(52), right.add64(right.shr(32)).shl(52)]);
        }
        tile
    }
}

/// After the words come their ends: for each word its low 16 bits and its top 12, in that order or
/// turned by `TURN` bits. Two steps share a word, and an odd last one shares it with zero.
#[inline(always)]
fn append_ends<const WIDTH: usize, const TURN: u32>(packed: &mut [u64], depth: usize) {
    let (words, ends) = packed.as_chunks_mut::<WIDTH>().0.split_at_mut(depth);
    for (ends, steps) in ends.iter_mut().zip(words.chunks(2)) {
        let (first, second) = (&steps[0], steps.get(1).unwrap_or(&[0; WIDTH]));
        for i in 0..WIDTH {
            ends[i] = ends_of::<TURN>(first[i]) | ends_of::<TURN>(second[i]) << 32;
        }
    }
}

#[inline(always)]
fn ends_of<const TURN: u32>(word: u64) -> u64 {
    (word & 0xffff) << TURN | (word >> 52) << (16 - TURN)
}
