//! The rings of integers modulo 2^16, 2^32 and 2^64, in which shares live.

use core::fmt;
use core::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use rand_core::CryptoRng;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::DefaultIsZeroes;

use crate::ct;

/// A ring chosen at run time. A vector in it is a byte slice of little-endian words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ring {
    /// Modulo 2^16.
    Z16,
    /// Modulo 2^32.
    Z32,
    /// Modulo 2^64.
    Z64,
}

impl Ring {
    /// Every ring, narrowest first.
    pub const ALL: [Self; 3] = [Self::Z16, Self::Z32, Self::Z64];

    /// The size of a word in bytes.
    pub const fn bytes(self) -> usize {
        2 << self as u32
    }

    /// The size of a word in bits.
    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// The largest magnitude that a signed sum may reach.
    pub const fn max_magnitude(self) -> u64 {
        u64::MAX >> (65 - self.bits())
    }

    /// Adds `addend` to `sum`, word by word, as far as the shorter one goes.
    #[inline(always)]
    pub fn add(self, sum: &mut [u8], addend: &[u8]) {
        match self {
            Self::Z16 => add_words::<u16>(sum, addend),
            Self::Z32 => add_words::<u32>(sum, addend),
            Self::Z64 => add_words::<u64>(sum, addend),
        }
    }

    /// Negates every word.
    pub fn negate(self, vector: &mut [u8]) {
        match self {
            Self::Z16 => negate_words::<u16>(vector),
            Self::Z32 => negate_words::<u32>(vector),
            Self::Z64 => negate_words::<u64>(vector),
        }
    }

    /// The words of `vector`, read in two's complement.
    pub fn signed(self, vector: &[u8]) -> impl ExactSizeIterator<Item = i64> {
        vector.chunks_exact(self.bytes()).map(move |word| match self {
            Self::Z16 => Element::<u16>::read(word).signed(),
            Self::Z32 => Element::<u32>::read(word).signed(),
            Self::Z64 => Element::<u64>::read(word).signed(),
        })
    }
}

#[inline(always)]
pub(crate) fn add_words<W: Word>(sum: &mut [u8], addend: &[u8]) {
    let size = size_of::<W>();
    for (sum, addend) in sum.chunks_exact_mut(size).zip(addend.chunks_exact(size)) {
        (Element::<W>::read(sum) + Element::read(addend)).write(sum);
    }
}

fn negate_words<W: Word>(vector: &mut [u8]) {
    for word in vector.chunks_exact_mut(size_of::<W>()) {
        (-Element::<W>::read(word)).write(word);
    }
}

/// The unsigned integer behind an [`Element`]: `u16`, `u32` or `u64`, or `u8`, whose ring is
/// small enough to test whole.
pub trait Word: sealed::Word {}

mod sealed {
    use super::*;

    pub trait Word: Default + Into<u64> + ConditionallySelectable + ConstantTimeEq {
        type Bytes: Default + AsRef<[u8]> + AsMut<[u8]> + Serialize + for<'de> Deserialize<'de>;
        fn truncate(x: u64) -> Self;
        fn from_le(bytes: Self::Bytes) -> Self;
        fn to_le(self) -> Self::Bytes;
    }
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {}

        impl sealed::Word for $word {
            type Bytes = [u8; size_of::<$word>()];

            #[inline(always)]
            fn truncate(x: u64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn from_le(bytes: Self::Bytes) -> Self {
                Self::from_le_bytes(bytes)
            }

            #[inline(always)]
            fn to_le(self) -> Self::Bytes {
                self.to_le_bytes()
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// A possibly secret element of the ring of `W`. Arithmetic wraps and takes constant time, and
/// `Debug` shows no value. It serialises at a fixed width.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Element<W: Word>(W);

impl<W: Word> Element<W> {
    /// The element whose representative is `word`.
    pub fn new(word: W) -> Self {
        Self(word)
    }

    /// `value` modulo the ring.
    pub fn from_signed(value: i64) -> Self {
        Self(W::truncate(value as u64))
    }

    /// A uniform element.
    pub fn random(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut bytes = W::Bytes::default();
        rng.fill_bytes(bytes.as_mut());
        Self(W::from_le(bytes))
    }

    /// The unsigned representative.
    pub fn word(self) -> W {
        self.0
    }

    /// The representative in two's complement.
    pub fn signed(self) -> i64 {
        let unused = 64 - 8 * size_of::<W>();
        (self.wide() << unused) as i64 >> unused
    }

    #[inline(always)]
    fn wide(self) -> u64 {
        self.0.into()
    }

    /// Reads a little-endian word. Like `write`, it has no way to panic, which firmware must not link.
    #[inline(always)]
    pub(crate) fn read(word: &[u8]) -> Self {
        let mut bytes = W::Bytes::default();
        if let Some(word) = word.get(..size_of::<W>()) {
            bytes.as_mut().copy_from_slice(word);
        }
        Self(W::from_le(bytes))
    }

    /// Word number `index` of `vector`; 0 past its end.
    #[inline(always)]
    pub(crate) fn at(vector: &[u8], index: usize) -> Self {
        vector.chunks_exact(size_of::<W>()).nth(index).map_or_else(Self::default, Self::read)
    }

    #[inline(always)]
    pub(crate) fn write(self, word: &mut [u8]) {
        if let Some(word) = word.get_mut(..size_of::<W>()) {
            word.copy_from_slice(self.0.to_le().as_ref());
        }
    }
}

impl<W: Word> Add for Element<W> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(W::truncate(self.wide().wrapping_add(other.wide())))
    }
}

impl<W: Word> Sub for Element<W> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(W::truncate(self.wide().wrapping_sub(other.wide())))
    }
}

impl<W: Word> Mul for Element<W> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(W::truncate(match size_of::<W>() {
            8 => ct::mul_low(self.wide(), other.wide()),
            _ => (self.wide() as u32).wrapping_mul(other.wide() as u32).into(),
        }))
    }
}

impl<W: Word> Neg for Element<W> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::default() - self
    }
}

impl<W: Word> AddAssign for Element<W> {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<W: Word> SubAssign for Element<W> {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl<W: Word> ConstantTimeEq for Element<W> {
    fn ct_eq(&self, other: &Self) -> Choice {
        Choice::from(!ct::nonzero_wide(self.wide() ^ other.wide()) as u8 & 1)
    }
}

impl<W: Word> ConditionallySelectable for Element<W> {
    fn conditional_select(a: &Self, b: &Self, choice: Choice) -> Self {
        let mask = ct::nonzero(choice.unwrap_u8().into());
        Self(W::truncate(ct::select_wide(mask, b.wide(), a.wide())))
    }
}

impl<W: Word> DefaultIsZeroes for Element<W> {}

impl<W: Word> fmt::Debug for Element<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Element(..)")
    }
}

impl<W: Word> Serialize for Element<W> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.to_le().serialize(serializer)
    }
}

impl<'de, W: Word> Deserialize<'de> for Element<W> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        W::Bytes::deserialize(deserializer).map(|bytes| Self(W::from_le(bytes)))
    }
}
