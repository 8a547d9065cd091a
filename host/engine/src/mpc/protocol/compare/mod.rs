//! The exact sign of a shared value, by a circuit on bit planes.
//!
//! The parties open `c = x + r`, and hold the bits of `r` as shares under exclusive or. If
//! `|x| < 2^k`, then `x` is negative when bit `k` of `c - r` is set. That bit is those of `c` and
//! of `r`, and the borrow from below: whether `c < r` in the lowest `k` bits.
//!
//! 1. For each digit of two bits, "less" and "equal" are linear in what the dealer shares.
//! 2. Each further round merges neighbours: `less = less_high ^ (equal_high & less_low)`.
//! 3. The sign is opened under a random flip `s`, of which the dealer also shares `s` and `s * r`
//!    as words. That gives the sign as a word, and its product with `x = c - r`.

mod dealer;
mod party;

use bytemuck::cast_slice_mut;
use hushsum_core::layout::MAX_VALUES;
use serde::{Deserialize, Serialize};

use crate::kernel::{Kernels, Plane, SecretWords};

const MASK: u32 = 0;
const MASK_BITS: u32 = 1;
const FLIP: u32 = 2;
const FLIP_WORDS: u32 = 3;

/// The streams of a level of merges: three masks for each merge, and two products.
fn merge_streams(level: u32) -> [u32; 2] {
    [4 + 2 * level, 5 + 2 * level]
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The word 1 for a negative value, and else 0.
    IsNegative,
    Relu,
}

/// What the parties want it for. The dealer's work is the same.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Result,
    /// The result does not jump where the sign changes, as between the pieces of a curve. A ReLU then gives the
    /// signs too, after its values.
    Piece,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Comparison {
    pub(super) len: usize,
    /// Magnitudes are under `4^digits`.
    digits: usize,
    outcome: Outcome,
    #[serde(skip)]
    purpose: Purpose,
}

impl Comparison {
    /// For `len` values of at most `bound` in magnitude.
    pub fn new(len: usize, bound: u64, outcome: Outcome, purpose: Purpose) -> Self {
        Self { len, digits: (bound | 1).ilog(4) as usize + 1, outcome, purpose }
    }

    /// Whether a near tie can make a result jump.
    pub fn decides(self) -> bool {
        self.outcome == Outcome::IsNegative && self.purpose == Purpose::Result
    }

    pub(super) fn is_valid(self) -> bool {
        self.len <= MAX_VALUES as usize && (1..32).contains(&self.digits)
    }

    pub(super) fn rounds(self) -> u32 {
        2 + self.digits.next_power_of_two().ilog2()
    }

    fn spans(self, level: u32) -> usize {
        self.digits.div_ceil(1 << level)
    }

    /// The words of `count` planes for each group.
    fn words(self, count: usize) -> usize {
        self.len.div_ceil(Plane::VALUES) * count * Plane::WORDS
    }

    fn planes(self, count: usize) -> SecretWords {
        SecretWords::zeros(self.words(count))
    }

    /// The planes that the dealer shares for a group: for each digit its low bit, its high bit
    /// and their product, and then the bit above the digits.
    fn dealt_planes(self) -> usize {
        3 * self.digits + 1
    }

    /// The words that the dealer shares for a value: `s`, and for a ReLU `s * r`.
    fn flip_words(self) -> usize {
        1 + usize::from(self.outcome == Outcome::Relu)
    }
}

/// The planes of `words`, with zeros to fill the last group.
fn bit_slice(kernels: &Kernels, words: &[u64]) -> SecretWords {
    let mut planes = SecretWords::zeros(words.len().next_multiple_of(Plane::VALUES));
    planes[..words.len()].copy_from_slice(words);
    kernels.bit_slice(cast_slice_mut(&mut planes));
    planes
}

/// The bit of value number `index`, in a run of one plane for each group.
fn bit(planes: &[Plane], index: usize) -> u64 {
    planes[index / Plane::VALUES].bit(index % Plane::VALUES)
}

fn triples_mut(words: &mut [u64]) -> &mut [[Plane; 3]] {
    cast_slice_mut(words)
}
