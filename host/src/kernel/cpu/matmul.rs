//! The matrix product modulo 2^64, blocked for the caches.
//!
//! Few CPUs multiply 64-bit lanes fast, but `a * b` is the full product of the low halves plus
//! `2^32 * (a_low * b_high + a_high * b_low)`. With the halves of `a` swapped, one 32-bit
//! multiplication gives both cross terms. Each of the two sums gets a pass, and all the registers.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::simd::{Kernel, MAX_BYTES, WideVector};
use crate::kernel::SecretWords;

/// A tile of the result is this many rows of two vectors: 12 of AVX2's 16 registers.
pub const TILE_ROWS: usize = 6;

/// The widest tile.
pub const MAX_TILE_COLUMNS: usize = 2 * MAX_BYTES / 8;

/// The bytes of a panel of `b`, one tile wide, which stays in the first-level cache.
const PANEL_BYTES: usize = 16 << 10;

/// The rows of a block of `a`, which stays in the second-level cache.
const BLOCK_ROWS: usize = 16 * TILE_ROWS;

/// The columns of `b` that are packed at once.
const BLOCK_COLUMNS: usize = 1024;

/// Adds `a * b` to `sum`, unless `wanted` turns false on the way. Every row is contiguous.
pub struct MatMul<'a> {
    pub a: ArrayView2<'a, u64>,
    pub b: ArrayView2<'a, u64>,
    pub sum: ArrayViewMut2<'a, u64>,
    pub wanted: &'a (dyn Fn() -> bool + Sync),
}

impl Kernel for MatMul<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(mut self) {
        let ((rows, inner), columns) = (self.a.dim(), self.b.ncols());
        // Packing costs about as much as three rows, or columns, of a plain product.
        if rows < 4 || inner < 4 || columns < 4 {
            return self.portable();
        }
        let (width, depth) = (2 * V::LANES, inner.min(PANEL_BYTES / (2 * V::BYTES)));
        let mut packed_a =
            SecretWords::zeros(rows.min(BLOCK_ROWS).next_multiple_of(TILE_ROWS) * depth);
        let mut packed_b =
            SecretWords::zeros(columns.min(BLOCK_COLUMNS).next_multiple_of(width) * depth + 8);
        // A load across two cache lines costs double.
        let to_line = packed_b.as_ptr().addr().wrapping_neg() % 64 / 8;
        let packed_b = &mut packed_b[to_line..];

        for column in (0..columns).step_by(BLOCK_COLUMNS) {
            let across = column..columns.min(column + BLOCK_COLUMNS);
            for start in (0..inner).step_by(depth) {
                let along = start..inner.min(start + depth);
                pack_b(self.b.slice(s![along.clone(), across.clone()]), width, packed_b);
                for row in (0..rows).step_by(BLOCK_ROWS) {
                    if !(self.wanted)() {
                        return;
                    }
                    let down = row..rows.min(row + BLOCK_ROWS);
                    pack_a(self.a.slice(s![down.clone(), along.clone()]), &mut packed_a);
                    let sum = self.sum.slice_mut(s![down, across.clone()]);
                    block::<V>(&packed_a, packed_b, along.len(), sum);
                }
            }
        }
    }

    #[inline(always)]
    fn portable(mut self) {
        let b: Vec<_> = self.b.rows().into_iter().map(|row| row.to_slice().expect(ROWS)).collect();
        for (a, sum) in self.a.rows().into_iter().zip(self.sum.rows_mut()) {
            let (a, sum) = (a.to_slice().expect(ROWS), sum.into_slice().expect(ROWS));
            if let ([sum], Some(column)) = (&mut *sum, self.b.to_slice()) {
                for (&a, &b) in a.iter().zip(column) {
                    *sum = sum.wrapping_add(a.wrapping_mul(b));
                }
                continue;
            }
            if !(self.wanted)() {
                return;
            }
            for (&a, b) in a.iter().zip(&b) {
                for (sum, &b) in sum.iter_mut().zip(*b) {
                    *sum = sum.wrapping_add(a.wrapping_mul(b));
                }
            }
        }
    }
}

const ROWS: &str = "rows are contiguous";

/// Lays `a` out in strips of a tile's rows, column by column, with the halves of each word swapped.
/// What pads the last strip reaches no result.
#[inline(always)]
fn pack_a(a: ArrayView2<'_, u64>, packed: &mut [u64]) {
    let strips = packed.as_chunks_mut::<TILE_ROWS>().0.chunks_exact_mut(a.ncols());
    for (rows, strip) in a.axis_chunks_iter(Axis(0), TILE_ROWS).zip(strips) {
        for (index, row) in rows.rows().into_iter().enumerate() {
            for (column, word) in strip.iter_mut().zip(row.to_slice().expect(ROWS)) {
                column[index] = word.rotate_left(32);
            }
        }
    }
}

/// Lays `b` out in panels of `width` columns, row by row.
#[inline(always)]
fn pack_b(b: ArrayView2<'_, u64>, width: usize, packed: &mut [u64]) {
    for (index, row) in b.rows().into_iter().enumerate() {
        let (row, mut panels) =
            (row.to_slice().expect(ROWS), packed.chunks_exact_mut(width * b.nrows()));
        let mut pieces = row.chunks_exact(width);
        for (piece, panel) in (&mut pieces).zip(&mut panels) {
            panel[index * width..][..width].copy_from_slice(piece);
        }
        if let (rest @ [_, ..], Some(panel)) = (pieces.remainder(), panels.next()) {
            panel[index * width..][..rest.len()].copy_from_slice(rest);
        }
    }
}

#[inline(always)]
fn block<V: WideVector>(a: &[u64], b: &[u64], depth: usize, mut sum: ArrayViewMut2<'_, u64>) {
    let (width, columns) = (2 * V::LANES, sum.ncols());
    let mut rows: Vec<_> =
        sum.rows_mut().into_iter().map(|row| row.into_slice().expect(ROWS)).collect();
    for (column, panel) in (0..columns).step_by(width).zip(b.chunks_exact(width * depth)) {
        let strips = a.as_chunks::<TILE_ROWS>().0.chunks_exact(depth);
        for (rows, strip) in rows.chunks_mut(TILE_ROWS).zip(strips) {
            for row in &*rows {
                V::prefetch::<0>(bytemuck::cast_slice(
                    &row[column..columns.min(column + width + 1)],
                ));
            }
            let mut tile = [[0u64; MAX_TILE_COLUMNS]; TILE_ROWS];
            pass::<V, false>(strip, bytemuck::cast_slice(panel), &mut tile);
            pass::<V, true>(strip, bytemuck::cast_slice(panel), &mut tile);
            for (row, tile) in rows.iter_mut().zip(&tile) {
                match row.get_mut(column..column + width) {
                    Some(whole) => add(whole, tile),
                    None => add(&mut row[column..], tile),
                }
            }
        }
    }
}

/// Adds to `tile` the products of the low halves, or the cross terms.
#[inline(always)]
fn pass<V: WideVector, const CROSS: bool>(
    strip: &[[u64; TILE_ROWS]],
    panel: &[u8],
    tile: &mut [[u64; MAX_TILE_COLUMNS]; TILE_ROWS],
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
    for (row, sums) in tile.iter_mut().zip(sums) {
        let vectors = bytemuck::cast_slice_mut::<u64, u8>(row).chunks_exact_mut(V::BYTES);
        for (bytes, sum) in vectors.zip(sums) {
            let term = if CROSS { sum.add64(sum.shr(32)).shl(32) } else { sum };
            V::load(bytes).add64(term).store(bytes);
        }
    }
}

#[inline(always)]
fn add(sum: &mut [u64], addend: &[u64]) {
    for (sum, &addend) in sum.iter_mut().zip(addend) {
        *sum = sum.wrapping_add(addend);
    }
}
