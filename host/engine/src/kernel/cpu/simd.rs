//! What the CPU kernels need from an instruction set, so that each kernel is written once.
//!
//! Every method is inlined into the `run` function of its instruction set, which enables the
//! target features. Closures do not inherit those features, so kernels use plain loops.

use hushsum_core::ring::Ring;

/// The most bytes in a vector.
pub const MAX_BYTES: usize = 64;

/// The hardware's own prefetcher stops at the end of each page.
pub const PAGE: usize = 4096;

/// A vector with the operations of ChaCha20 and of ring addition.
pub trait Vector: Copy {
    const BYTES: usize;

    /// Reads the first `BYTES` bytes, as little-endian lanes.
    fn load(bytes: &[u8]) -> Self;
    /// Writes the first `BYTES` bytes.
    fn store(self, bytes: &mut [u8]);
    fn splat32(x: u32) -> Self;
    fn add16(self, other: Self) -> Self;
    fn add32(self, other: Self) -> Self;
    fn add64(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Rotates each 32-bit lane left by `LEFT`; `RIGHT` is `32 - LEFT`.
    fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self;
    /// `[a0, b0, a1, b1, ..]` in 32-bit lanes, across two vectors.
    fn zip32(self, other: Self) -> [Self; 2];
    /// `[a0, b0, a1, b1, ..]` in 64-bit lanes, across two vectors.
    fn zip64(self, other: Self) -> [Self; 2];

    #[inline(always)]
    fn add_in(self, ring: Ring, other: Self) -> Self {
        match ring {
            Ring::Z16 => self.add16(other),
            Ring::Z32 => self.add32(other),
            Ring::Z64 => self.add64(other),
        }
    }
}

/// A vector that also has branch-free arithmetic on 64-bit lanes.
pub trait WideVector: Vector {
    const LANES: usize = Self::BYTES / 8;

    fn splat64(x: u64) -> Self;
    /// Reads `LANES` little-endian words of `SIZE` bytes, padding each with zeros.
    fn load_words<const SIZE: usize>(bytes: &[u8]) -> Self;
    /// Writes the low `size` bytes of each lane, for a size of 2, 4 or 8.
    fn store_words(self, size: usize, bytes: &mut [u8]);
    fn sub64(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    /// The full products of the lanes' low halves.
    fn mul32(self, other: Self) -> Self;
    /// The products of 32-bit lanes, modulo 2^32.
    fn mul_low32(self, other: Self) -> Self;
    /// `lane << by`, or 0 where `by` is not in `0..64`.
    fn shl64(self, by: Self) -> Self;
    /// `lane >> by`, or 0 where `by` is not in `0..64`.
    fn shr64(self, by: Self) -> Self;
    /// All ones where `self > other` as signed numbers, else zero.
    fn greater64(self, other: Self) -> Self;
    /// The even and the odd 64-bit lanes of two vectors: the inverse of `zip64`.
    fn unzip64(self, other: Self) -> [Self; 2];

    /// Hints that the bytes `AHEAD` of `current` are read soon.
    #[inline(always)]
    fn prefetch<const AHEAD: usize>(_current: &[u8]) {}

    /// `if self { a } else { b }`, for lanes of all ones or zero.
    #[inline(always)]
    fn select(self, a: Self, b: Self) -> Self {
        b.xor(self.and(a.xor(b)))
    }

    #[inline(always)]
    fn shl(self, by: u64) -> Self {
        self.shl64(Self::splat64(by))
    }

    #[inline(always)]
    fn shr(self, by: u64) -> Self {
        self.shr64(Self::splat64(by))
    }

    #[inline(always)]
    fn sum64(self) -> u64 {
        let mut bytes = [0; MAX_BYTES];
        self.store(&mut bytes);
        bytes.as_chunks().0.iter().fold(0, |sum, &lane| u64::from_le_bytes(lane).wrapping_add(sum))
    }
}

/// A piece of work that any instruction set can run.
pub trait Kernel: Sized {
    type Output;

    /// Must be `#[inline(always)]`, like all that it calls on `V`.
    fn simd<V: WideVector>(self) -> Self::Output;
    fn portable(self) -> Self::Output;

    /// For vectors without the wide arithmetic, which few kernels can use.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn basic_simd<V: Vector>(self) -> Self::Output {
        self.portable()
    }
}

/// Implements trait methods as intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident $(<$(const $generic:ident: $kind:ty),*>)? ($($params:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name $(<$(const $generic: $kind),*>)? ($($params)*) $(-> $output)? {
            // SAFETY: the vector type is private to a module that hands it to a kernel only in
            // functions whose callers have detected the CPU features. Each load and store is within a
            // slice cut to its length and needs no alignment, and a prefetch cannot fault.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use intrinsics;
