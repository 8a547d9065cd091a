//! An aggregator's side of the verdict.

use std::num::Wrapping;

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;

use super::{MERGES, Material, Merge};
use crate::kernel::{Kernels, Projection, ROWS, SecretVec};

/// The lift, the masked difference, and the merges.
pub const OPENINGS: usize = 2 + MERGES;

/// An update at the bound makes squares that add up to about 128 times the bound's, and one of twice
/// the bound 512 times.
const THRESHOLD: u128 = 224;

/// Keeps the top bit of a small word clear, so that the mask's alone can make it wrap.
const OFFSET: u32 = 1 << 30;

pub struct Party {
    /// All ones for the leader, who adds the public terms, and else zero.
    first: u128,
    limit: u128,
    materials: SecretVec<Material>,
    borrows: SecretVec<Borrow>,
    taken: usize,
}

/// For each bit, shares of whether a borrow arises in the span that ends there, and of whether one
/// would pass through it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Borrow {
    less: u128,
    equal: u128,
    /// The verdict but for the borrow, in the top bit.
    verdict: u128,
}

impl Party {
    /// `None` unless the dealer's `share` is what this seat needs.
    pub fn new(
        [seat, parties]: [usize; 2],
        bound: u32,
        reports: usize,
        share: &[u8],
        kernels: &Kernels,
    ) -> Option<Self> {
        let materials = if seat + 1 < parties {
            Material::expand(&Seed::from_bytes(share.try_into().ok()?), reports, kernels)
        } else {
            let mut materials = SecretVec::zeros(reports);
            Some(materials.bytes_mut())
                .filter(|bytes| bytes.len() == share.len())?
                .copy_from_slice(share);
            materials
        };
        let (first, limit) =
            (u128::from(seat == 0).wrapping_neg(), THRESHOLD * u128::from(bound).pow(2));
        Some(Self { first, limit, materials, borrows: SecretVec::zeros(reports), taken: 0 })
    }

    /// The first opening, given this party's projection of each report.
    pub fn start(&self, projections: &[Projection]) -> Vec<u8> {
        let (offset, mut opening) =
            (OFFSET & self.first as u32, Vec::with_capacity(size_of_val(projections)));
        for (material, projection) in self.materials.iter().zip(projections) {
            for (lift, word) in material.lifts.iter().zip(projection) {
                opening
                    .extend(word.wrapping_add(offset).wrapping_add(lift.mask as u32).to_le_bytes());
            }
        }
        opening
    }

    /// Takes what the last openings made, which is as long as each. Returns the next opening, which is
    /// empty once all [`OPENINGS`] are taken.
    pub fn take(&mut self, opened: &[u8]) -> Vec<u8> {
        let (step, first, mut next) = (self.taken, self.first, Vec::new());
        self.taken += 1;
        let each = opened.chunks(opened.len() / self.materials.len());
        for ((material, borrow), opened) in self.materials.iter().zip(&mut *self.borrows).zip(each)
        {
            let word = |index: usize| u128::from_le_bytes(opened.as_chunks().0[index]);
            match step {
                0 => {
                    let room =
                        (self.limit & first).wrapping_sub(sum_of_squares(material, opened, first));
                    next.extend(room.wrapping_add(material.mask).to_le_bytes());
                    continue;
                }
                1 => {
                    let (clear, bits) = (!word(0), material.mask_bits);
                    let equal = bits ^ (clear & first);
                    *borrow = Borrow { less: clear & bits, equal, verdict: equal };
                }
                _ => borrow.merge(&material.merges[step - 2], [0, 1, 2].map(word), first),
            }
            if let Some(Merge { masks, .. }) = material.merges.get(step - 1) {
                let span = 1 << (step - 1);
                let inputs = [borrow.equal, borrow.less << span, borrow.equal << span];
                next.extend(
                    inputs.iter().zip(masks).flat_map(|(input, mask)| (input ^ mask).to_le_bytes()),
                );
            }
        }
        next
    }

    /// Its share of whether each report passes.
    pub fn finish(self) -> Vec<bool> {
        assert_eq!(self.taken, OPENINGS, "a verdict needs every opening");
        self.borrows.iter().map(|borrow| (borrow.verdict ^ borrow.less << 1) >> 127 == 1).collect()
    }
}

/// Adds another party's opening number `step` to `sum`, which is as long.
pub fn combine(step: usize, sum: &mut [u8], opening: &[u8]) {
    match step {
        0 => Ring::Z32.add(sum, opening),
        1 => {
            for (sum, &word) in sum.as_chunks_mut().0.iter_mut().zip(opening.as_chunks().0) {
                *sum =
                    u128::from_le_bytes(*sum).wrapping_add(u128::from_le_bytes(word)).to_le_bytes();
            }
        }
        _ => sum.iter_mut().zip(opening).for_each(|(sum, byte)| *sum ^= byte),
    }
}

/// A lifted word is `e - r`, and 2^32 more if the opened word's top bit is clear and that of `r` set.
fn sum_of_squares(material: &Material, opened: &[u8], first: u128) -> u128 {
    debug_assert_eq!(opened.len(), 4 * ROWS);
    let mut sum = Wrapping(material.sum_of_squares);
    for (lift, &opened) in material.lifts.iter().zip(opened.as_chunks().0) {
        let opened = u32::from_le_bytes(opened);
        let e = Wrapping(u128::from(opened)) - Wrapping(OFFSET.into());
        let may_have_wrapped = Wrapping(u128::from(opened >> 31 == 0).wrapping_neg());
        let [r, t, t_r] = [lift.mask, lift.top_bit, lift.top_bit_times_mask].map(Wrapping);
        sum += e * ((e & Wrapping(first)) - r - r);
        sum += may_have_wrapped & (((e + Wrapping(1 << 31)) * t - t_r) << 33);
    }
    sum.0
}

impl Borrow {
    /// Beaver's product of `equal` with both bits of the span below.
    fn merge(&mut self, Merge { masks: a, products }: &Merge, e: [u128; 3], first: u128) {
        let [less, equal] =
            [1, 2].map(|i| products[i - 1] ^ (e[0] & (a[i] ^ (e[i] & first))) ^ (a[0] & e[i]));
        (self.less, self.equal) = (self.less ^ less, equal);
    }
}
