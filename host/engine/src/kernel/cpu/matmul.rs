//! The matrix product modulo 2^64, blocked for the caches.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::halves::Halves;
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

pub type Tile = [[u64; MAX_TILE_COLUMNS]; TILE_ROWS];

/// A way to multiply 64-bit words, which few CPUs do fast. It works on a strip of `a` and a panel
/// of `b`, each of `depth` steps: a tile's column for a strip, and a tile's row for a panel.
pub trait Multiplier<V> {
    /// `depth`, and the steps that the multiplier keeps after those.
    #[inline(always)]
    fn steps(depth: usize) -> usize {
        depth
    }

    /// Readies a strip whose first `depth` steps hold the words of `a`.
    #[inline(always)]
    fn prepare_strip(_strip: &mut [u64], _depth: usize) {}

    #[inline(always)]
    fn prepare_panel(_panel: &mut [u64], _depth: usize) {}

    fn product(strip: &[[u64; TILE_ROWS]], panel: &[u8], depth: usize) -> Tile;
}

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
    fn simd<V: WideVector>(self) {
        self.run::<V, Halves>();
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

impl MatMul<'_> {
    #[inline(always)]
    pub fn run<V: WideVector, M: Multiplier<V>>(mut self) {
        let ((rows, inner), columns) = (self.a.dim(), self.b.ncols());
        // Packing costs about as much as three rows, or columns, of a plain product.
        if rows < 4 || inner < 4 || columns < 4 {
            return self.portable();
        }
        let (width, depth) = (2 * V::LANES, inner.min(PANEL_BYTES / (2 * V::BYTES)));
        let mut packed_a =
            SecretWords::zeros(rows.min(BLOCK_ROWS).next_multiple_of(TILE_ROWS) * M::steps(depth));
        let mut packed_b = SecretWords::zeros(
            columns.min(BLOCK_COLUMNS).next_multiple_of(width) * M::steps(depth) + 8,
        );
        // A load across two cache lines costs double.
        let to_line = packed_b.as_ptr().addr().wrapping_neg() % 64 / 8;
        let packed_b = &mut packed_b[to_line..];

        for column in (0..columns).step_by(BLOCK_COLUMNS) {
            let across = column..columns.min(column + BLOCK_COLUMNS);
            for start in (0..inner).step_by(depth) {
                let along = start..inner.min(start + depth);
                pack_b::<V, M>(self.b.slice(s![along.clone(), across.clone()]), packed_b);
                for row in (0..rows).step_by(BLOCK_ROWS) {
                    if !(self.wanted)() {
                        return;
                    }
                    let down = row..rows.min(row + BLOCK_ROWS);
                    pack_a::<V, M>(self.a.slice(s![down.clone(), along.clone()]), &mut packed_a);
                    let sum = self.sum.slice_mut(s![down, across.clone()]);
                    block::<V, M>(&packed_a, packed_b, along.len(), sum);
                }
            }
        }
    }
}

const ROWS: &str = "rows are contiguous";

/// Lays `a` out in strips of a tile's rows, column by column. What pads the last strip reaches no
/// result.
#[inline(always)]
fn pack_a<V, M: Multiplier<V>>(a: ArrayView2<'_, u64>, packed: &mut [u64]) {
    let strips = packed.as_chunks_mut::<TILE_ROWS>().0.chunks_exact_mut(M::steps(a.ncols()));
    for (rows, strip) in a.axis_chunks_iter(Axis(0), TILE_ROWS).zip(strips) {
        for (index, row) in rows.rows().into_iter().enumerate() {
            for (column, &word) in strip.iter_mut().zip(row.to_slice().expect(ROWS)) {
                column[index] = word;
            }
        }
        M::prepare_strip(strip.as_flattened_mut(), a.ncols());
    }
}

/// Lays `b` out in panels of a tile's columns, row by row.
#[inline(always)]
fn pack_b<V: WideVector, M: Multiplier<V>>(b: ArrayView2<'_, u64>, packed: &mut [u64]) {
    let width = 2 * V::LANES;
    let panel_len = width * M::steps(b.nrows());
    for (index, row) in b.rows().into_iter().enumerate() {
        let (row, mut panels) = (row.to_slice().expect(ROWS), packed.chunks_exact_mut(panel_len));
        let mut pieces = row.chunks_exact(width);
        for (piece, panel) in (&mut pieces).zip(&mut panels) {
            panel[index * width..][..width].copy_from_slice(piece);
        }
        if let (rest @ [_, ..], Some(panel)) = (pieces.remainder(), panels.next()) {
            panel[index * width..][..rest.len()].copy_from_slice(rest);
        }
    }
    for panel in packed.chunks_exact_mut(panel_len).take(b.ncols().div_ceil(width)) {
        M::prepare_panel(panel, b.nrows());
    }
}

#[inline(always)]
fn block<V: WideVector, M: Multiplier<V>>(
    a: &[u64],
    b: &[u64],
    depth: usize,
    mut sum: ArrayViewMut2<'_, u64>,
) {
    let (width, steps, columns) = (2 * V::LANES, M::steps(depth), sum.ncols());
    let mut rows: Vec<_> =
        sum.rows_mut().into_iter().map(|row| row.into_slice().expect(ROWS)).collect();
    for (column, panel) in (0..columns).step_by(width).zip(b.chunks_exact(width * steps)) {
        let strips = a.as_chunks::<TILE_ROWS>().0.chunks_exact(steps);
        for (rows, strip) in rows.chunks_mut(TILE_ROWS).zip(strips) {
            for row in &*rows {
                V::prefetch::<0>(bytemuck::cast_slice(
                    &row[column..columns.min(column + width + 1)],
                ));
            }
            let tile = M::product(strip, bytemuck::cast_slice(panel), depth);
            for (row, tile) in rows.iter_mut().zip(&tile) {
                match row.get_mut(column..column + width) {
                    Some(whole) => add(whole, tile),
                    None => add(&mut row[column..], tile),
                }
            }
        }
    }
}

/// Adds `terms` to a row of a tile.
#[inline(always)]
pub fn add_to_row<V: WideVector>(row: &mut [u64; MAX_TILE_COLUMNS], terms: [V; 2]) {
    let vectors = bytemuck::cast_slice_mut::<u64, u8>(row).chunks_exact_mut(V::BYTES);
    for (bytes, term) in vectors.zip(terms) {
        V::load(bytes).add64(term).store(bytes);
    }
}

#[inline(always)]
fn add(sum: &mut [u64], addend: &[u64]) {
    for (sum, &addend) in sum.iter_mut().zip(addend) {
        *sum = sum.wrapping_add(addend);
    }
}
