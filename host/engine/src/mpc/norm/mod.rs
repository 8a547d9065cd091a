//! The verdict of the norm check: whether the squares of 256 shared words add up to at most
//! `224 * bound^2`, for many reports at once. `docs/protocol.md` has every step.
//!
//! The words are lifted from the 32-bit ring into that of 128 bits, where their squares cannot wrap.
//! The lift's opening also serves as Beaver's for the square. A borrow chain then finds the sign of
//! the difference, as a bit that is shared under exclusive or. Nothing here does I/O.

mod dealer;
mod party;

use std::ops::BitXorAssign;

use bytemuck::{Pod, Zeroable};
use hushsum_core::report::Nonce;
use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};

pub use self::dealer::Dealer;
pub(crate) use self::dealer::correction;
pub(crate) use self::party::{OPENINGS, Party, combine};
use crate::kernel::ROWS;

/// The most reports in one check.
pub const MAX_REPORTS: usize = 1024;

/// The bytes of the dealer's correction for one report.
pub const CORRECTION_BYTES: usize = size_of::<Material>();

/// Each merge doubles the bits that a borrow has crossed.
const MERGES: usize = u128::BITS.ilog2() as usize;

/// From an aggregator to the dealer: what to deal, and to whom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// How many reports are checked.
    #[serde(with = "postcard::fixint::le")]
    pub reports: u32,
    /// Each aggregator's identity, and a nonce that it has just drawn.
    pub parties: Vec<([u8; 32], Nonce)>,
}

/// From the dealer: one aggregator's share of the randomness.
#[derive(Serialize, Deserialize)]
pub struct Deal {
    /// The same for all shares that belong together.
    pub name: Digest,
    /// A seed, or for the last aggregator the correction.
    #[serde(with = "serde_bytes")]
    pub(crate) share: Vec<u8>,
}

impl Drop for Deal {
    fn drop(&mut self) {
        self.share.fill(0);
        zeroize::optimization_barrier(self.share.as_slice());
    }
}

/// What the dealer shares for one report.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Material {
    lifts: [Lift; ROWS],
    /// Of the lifts' masks.
    sum_of_squares: u128,
    mask: u128,
    /// The same mask. From here on, shares combine by exclusive or.
    mask_bits: u128,
    merges: [Merge; MERGES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lift {
    /// Under 2^32.
    mask: u128,
    top_bit: u128,
    top_bit_times_mask: u128,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Merge {
    masks: [u128; 3],
    /// Of the first mask with each of the others.
    products: [u128; 2],
}

impl Material {
    fn subtract(&mut self, share: &Self) {
        let added = std::mem::offset_of!(Self, mask_bits) / 16;
        let (sums, bits) =
            bytemuck::cast_slice_mut::<_, u128>(std::slice::from_mut(self)).split_at_mut(added);
        let share: &[u128] = bytemuck::cast_slice(std::slice::from_ref(share));
        sums.iter_mut().zip(share).for_each(|(word, share)| *word = word.wrapping_sub(*share));
        bits.iter_mut().zip(&share[added..]).for_each(|(word, share)| word.bitxor_assign(share));
    }
}

#[cfg(test)]
mod tests;
