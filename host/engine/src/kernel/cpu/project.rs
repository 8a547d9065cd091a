//! The projection of the norm check, for many shares at once.
//!
//! Each lane of a vector belongs to another share. Four columns have 81 signed sums, so with a table
//! of those a row takes one addition for all four. The matrix is public, so it may index the table.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};

use super::simd::{Kernel, WideVector};
use crate::kernel::{Projection, ROWS, SecretVec};

/// The columns of one pass over the rows. Their three tables have 243 entries, which a byte indexes.
pub const STEP: usize = 12;

/// The bytes of the matrix for one column.
pub const COLUMN_BYTES: usize = ROWS / 4;

/// Adds to each sum the matrix times its share.
pub struct Project<'a> {
    /// For whole steps. It is overwritten.
    pub matrix: &'a mut [u8],
    /// They may end within the last step.
    pub shares: &'a [&'a [u8]],
    pub sums: &'a mut [Projection],
}

/// A load across two cache lines costs double.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u32; 16]);

impl Kernel for Project<'_> {
    type Output = ();

    #[inline(always)]
    fn simd<V: WideVector>(self) {
        self.portable();
    }

    #[inline(always)]
    fn portable(self) {
        let steps = self.matrix.as_chunks_mut::<ROWS>().0.as_chunks_mut::<3>().0;
        for step in steps.iter_mut() {
            for (first, bytes) in [0, 81, 162].into_iter().zip(step) {
                for byte in bytes {
                    *byte = first + table_index(*byte);
                }
            }
        }
        for (shares, sums) in self.shares.chunks(16).zip(self.sums.chunks_mut(16)) {
            match shares.len() {
                ..=8 => project::<8>(steps, shares, sums),
                _ => project::<16>(steps, shares, sums),
            }
        }
    }
}

/// The four entries of `byte`, each plus 1, as the digits of a number in base 3.
#[inline(always)]
fn table_index(byte: u8) -> u8 {
    let digits = 0x55 + (byte & 0x55) - (byte >> 1 & 0x55);
    let pairs = (digits & 0x33) + 3 * (digits >> 2 & 0x33);
    (pairs & 15) + 9 * (pairs >> 4)
}

/// With room for `W` shares.
#[inline(always)]
fn project<const W: usize>(steps: &[[[u8; ROWS]; 3]], shares: &[&[u8]], sums: &mut [Projection]) {
    let mut memory = SecretVec::<Line>::zeros(W * (256 + ROWS + 18 + STEP * steps.len()) / 16);
    let lanes = bytemuck::cast_slice_mut::<_, u32>(&mut memory).as_chunks_mut::<W>().0;
    let (table, lanes) = lanes.split_first_chunk_mut::<256>().expect(ROOM);
    let (rows, lanes) = lanes.split_first_chunk_mut::<ROWS>().expect(ROOM);
    let (low, lanes) = lanes.split_first_chunk_mut().expect(ROOM);
    let (high, columns) = lanes.split_first_chunk_mut().expect(ROOM);
    for (lane, share) in shares.iter().enumerate() {
        for (column, &word) in columns.iter_mut().zip(share.as_chunks().0) {
            column[lane] = u32::from_le_bytes(word);
        }
    }
    for ([first, second, third], columns) in steps.iter().zip(columns.as_chunks::<STEP>().0) {
        for (table, &[a, b, c, d]) in
            table.as_chunks_mut::<81>().0.iter_mut().zip(columns.as_chunks().0)
        {
            signed_sums(low, a, b);
            signed_sums(high, c, d);
            for (entries, &high) in table.as_chunks_mut::<9>().0.iter_mut().zip(&*high) {
                for (entry, &low) in entries.iter_mut().zip(&*low) {
                    *entry = add(low, high);
                }
            }
        }
        for (i, row) in rows.iter_mut().enumerate() {
            let pair = add(table[usize::from(first[i])], table[usize::from(second[i])]);
            *row = add(add(*row, table[usize::from(third[i])]), pair);
        }
    }
    for (lane, sum) in sums.iter_mut().enumerate() {
        for (sum, row) in sum.iter_mut().zip(&*rows) {
            *sum = sum.wrapping_add(row[lane]);
        }
    }
}

const ROOM: &str = "it was made with room for this";

/// Puts `i * a + j * b` at `(i + 1) + 3 * (j + 1)`, for `i` and `j` from -1 to 1. The middle one stays 0.
#[inline(always)]
fn signed_sums<const W: usize>(sums: &mut [[u32; W]; 9], a: [u32; W], b: [u32; W]) {
    [sums[5], sums[6], sums[7], sums[8]] = [a, subtract(b, a), b, add(a, b)];
    // Left to itself, the compiler makes vectors across these rows, whose loads then stall.
    let sums = std::hint::black_box(sums);
    for i in 0..4 {
        sums[i] = subtract([0; W], sums[8 - i]);
    }
    std::hint::black_box(sums);
}

#[inline(always)]
fn add<const W: usize>(a: [u32; W], b: [u32; W]) -> [u32; W] {
    from_fn(|lane| a[lane].wrapping_add(b[lane]))
}

#[inline(always)]
fn subtract<const W: usize>(a: [u32; W], b: [u32; W]) -> [u32; W] {
    from_fn(|lane| a[lane].wrapping_sub(b[lane]))
}
