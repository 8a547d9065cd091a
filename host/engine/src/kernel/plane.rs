//! Bits side by side, for circuits that work on many values at once.

use std::ops::{BitAnd, BitXor, Not};

use bytemuck::{Pod, Zeroable};

/// One bit of each of 512 values. That of value `8 * i + j` is bit `i` of word `j`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Plane(pub [u64; Plane::WORDS]);

/// 512 words, or their 64 planes.
pub type Planes = [Plane; 64];

impl Plane {
    pub const WORDS: usize = 8;
    pub const VALUES: usize = 64 * Self::WORDS;

    /// The bit of value number `index`.
    #[inline(always)]
    pub fn bit(&self, index: usize) -> u64 {
        self.0[index % Self::WORDS] >> (index / Self::WORDS) & 1
    }
}

impl BitAnd for Plane {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] & other.0[i]))
    }
}

impl BitXor for Plane {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] ^ other.0[i]))
    }
}

impl Not for Plane {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0.map(u64::not))
    }
}
