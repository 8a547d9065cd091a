//! 128-bit vectors on x86-64 without AVX2. They serve ChaCha20 and AES; the other kernels are the
//! portable ones.

use std::arch::asm;
use std::arch::x86_64::*;

use super::aes::AesVector;
use super::mask::Mask;
use super::simd::{Kernel, Vector, intrinsics};

pub fn detected() -> bool {
    is_x86_feature_detected!("ssse3")
}

#[target_feature(enable = "ssse3")]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.basic_simd::<Ssse3>()
}

#[target_feature(enable = "ssse3,aes")]
pub fn aes(work: Mask<'_>) {
    work.aes::<Ssse3>();
}

/// For a CPU with wider vectors, whose AES takes only these.
#[target_feature(enable = "avx2,aes")]
pub fn aes_with_avx(work: Mask<'_>) {
    work.aes::<Ssse3>();
}

#[derive(Clone, Copy)]
struct Ssse3(__m128i);

impl AesVector for Ssse3 {
    intrinsics! {
        fn splat_state(state: [u8; 16]) -> Self { Self(_mm_loadu_si128(state.as_ptr().cast())) }
        fn round(self, key: Self) -> Self { Self(_mm_aesenc_si128(self.0, key.0)) }
        fn last_round(self, key: Self) -> Self { Self(_mm_aesenclast_si128(self.0, key.0)) }
    }
}

impl Vector for Ssse3 {
    const BYTES: usize = 16;

    intrinsics! {
        fn load(bytes: &[u8]) -> Self { Self(_mm_loadu_si128(bytes[..16].as_ptr().cast())) }
        fn store(self, bytes: &mut [u8]) { _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), self.0) }
        fn splat32(x: u32) -> Self { Self(_mm_set1_epi32(x as i32)) }
        fn add16(self, other: Self) -> Self { Self(_mm_add_epi16(self.0, other.0)) }
        fn add32(self, other: Self) -> Self { Self(_mm_add_epi32(self.0, other.0)) }
        fn add64(self, other: Self) -> Self { Self(_mm_add_epi64(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm_xor_si128(self.0, other.0)) }
        fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self {
            Self(match LEFT {
                8 => shuffle(self.0, &const { bytemuck::must_cast(rotation::<16>(1)) }),
                16 => shuffle(self.0, &const { bytemuck::must_cast(rotation::<16>(2)) }),
                _ => _mm_or_si128(_mm_slli_epi32::<LEFT>(self.0), _mm_srli_epi32::<RIGHT>(self.0)),
            })
        }
        fn zip32(self, other: Self) -> [Self; 2] {
            [Self(_mm_unpacklo_epi32(self.0, other.0)), Self(_mm_unpackhi_epi32(self.0, other.0))]
        }
        fn zip64(self, other: Self) -> [Self; 2] {
            [Self(_mm_unpacklo_epi64(self.0, other.0)), Self(_mm_unpackhi_epi64(self.0, other.0))]
        }
    }
}

/// The shuffle that rotates each 32-bit lane left by whole `bytes`.
pub(super) const fn rotation<const LEN: usize>(bytes: usize) -> [u8; LEN] {
    let (mut sources, mut i) = ([0; LEN], 0);
    while i < LEN {
        sources[i] = (i % 16 / 4 * 4 + (i + 4 - bytes) % 4) as u8;
        i += 1;
    }
    sources
}

/// LLVM would move the intrinsic across ChaCha20's next `xor`, and shuffle both of its operands.
/// `sources` stay in memory, since ChaCha20 needs every register.
#[inline]
#[target_feature(enable = "ssse3")]
fn shuffle(mut x: __m128i, sources: &__m128i) -> __m128i {
    // SAFETY: one instruction of the enabled feature, which reads an aligned vector by reference.
    unsafe {
        asm!("pshufb {}, [{}]", inout(xmm_reg) x, in(reg) sources, options(pure, readonly, nostack, preserves_flags));
    }
    x
}
