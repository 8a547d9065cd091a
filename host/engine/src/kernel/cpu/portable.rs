//! 128-bit vectors for any CPU: `wide` uses what the target always has, or plain integers.

use wide::u32x4;

use super::simd::Vector;

#[derive(Clone, Copy)]
pub struct Portable(u32x4);

impl Portable {
    #[inline(always)]
    fn new(lanes: [u32; 4]) -> Self {
        Self(u32x4::new(lanes))
    }

    #[inline(always)]
    fn lanes64(self) -> [u64; 2] {
        let [a, b, c, d] = self.0.to_array().map(u64::from);
        [a | b << 32, c | d << 32]
    }
}

impl Vector for Portable {
    const BYTES: usize = 16;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        let words = bytes[..16].as_chunks().0;
        Self::new(std::array::from_fn(|i| u32::from_le_bytes(words[i])))
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        bytes[..16].copy_from_slice(self.0.to_array().map(u32::to_le_bytes).as_flattened());
    }

    #[inline(always)]
    fn splat32(x: u32) -> Self {
        Self(u32x4::splat(x))
    }

    #[inline(always)]
    fn add16(self, other: Self) -> Self {
        // Takes back the carry from each low half, which shows in bit 16.
        let sum = self.0 + other.0;
        Self(sum - ((self.0 ^ other.0 ^ sum) & u32x4::splat(1 << 16)))
    }

    #[inline(always)]
    fn add32(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    fn add64(self, other: Self) -> Self {
        let ([a0, a1], [b0, b1]) = (self.lanes64(), other.lanes64());
        let (low, high) = (a0.wrapping_add(b0), a1.wrapping_add(b1));
        Self::new([low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32])
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }

    #[inline(always)]
    fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        Self(self.0 << LEFT | self.0 >> RIGHT)
    }

    #[inline(always)]
    fn zip32(self, other: Self) -> [Self; 2] {
        let ([a0, a1, a2, a3], [b0, b1, b2, b3]) = (self.0.to_array(), other.0.to_array());
        [Self::new([a0, b0, a1, b1]), Self::new([a2, b2, a3, b3])]
    }

    #[inline(always)]
    fn zip64(self, other: Self) -> [Self; 2] {
        let ([a0, a1, a2, a3], [b0, b1, b2, b3]) = (self.0.to_array(), other.0.to_array());
        [Self::new([a0, a1, b0, b1]), Self::new([a2, a3, b2, b3])]
    }
}
