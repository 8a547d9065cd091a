//! 512-bit vectors on x86-64, from Skylake and Zen 4 on.

pub mod ifma;
mod radix44;
mod radix52;
pub mod zen;

use std::arch::asm;
use std::arch::x86_64::*;

use super::aes::AesVector;
use super::mask::Mask;
use super::simd::{Kernel, Vector, WideVector, intrinsics};

pub fn detected() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")
}

#[target_feature(enable = "avx512f,avx512bw")]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.simd::<Avx512>()
}

#[target_feature(enable = "avx512f,avx512bw,aes,vaes")]
pub fn aes(work: Mask<'_>) {
    work.aes::<Avx512>();
}

#[derive(Clone, Copy)]
struct Avx512(__m512i);

impl AesVector for Avx512 {
    intrinsics! {
        fn splat_state(state: [u8; 16]) -> Self { Self(_mm512_broadcast_i32x4(bytemuck::must_cast(state))) }
        fn round(self, key: Self) -> Self { Self(_mm512_aesenc_epi128(self.0, key.0)) }
        fn last_round(self, key: Self) -> Self { Self(_mm512_aesenclast_epi128(self.0, key.0)) }
    }
}

impl Vector for Avx512 {
    const BYTES: usize = 64;

    intrinsics! {
        fn load(bytes: &[u8]) -> Self { Self(_mm512_loadu_si512(bytes[..64].as_ptr().cast())) }
        fn store(self, bytes: &mut [u8]) { _mm512_storeu_si512(bytes[..64].as_mut_ptr().cast(), self.0) }
        fn splat32(x: u32) -> Self { Self(_mm512_set1_epi32(x as i32)) }
        fn add16(self, other: Self) -> Self { Self(_mm512_add_epi16(self.0, other.0)) }
        fn add32(self, other: Self) -> Self { Self(_mm512_add_epi32(self.0, other.0)) }
        fn add64(self, other: Self) -> Self { Self(_mm512_add_epi64(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm512_xor_si512(self.0, other.0)) }
        fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self { Self(_mm512_rol_epi32::<LEFT>(self.0)) }
        fn zip32(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Self(_mm512_permutex2var_epi32(self.0, low, other.0)),
                Self(_mm512_permutex2var_epi32(self.0, high, other.0)),
            ]
        }
        fn zip64(self, other: Self) -> [Self; 2] {
            [
                Self(_mm512_permutex2var_epi64(self.0, _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), other.0)),
                Self(_mm512_permutex2var_epi64(self.0, _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), other.0)),
            ]
        }
    }
}

impl WideVector for Avx512 {
    intrinsics! {
        fn prefetch<const AHEAD: usize>(current: &[u8]) {
            for line in current.chunks(64) { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(AHEAD).cast()); }
        }
        fn splat64(x: u64) -> Self { Self(_mm512_set1_epi64(x as i64)) }
        fn load_words<const SIZE: usize>(bytes: &[u8]) -> Self {
            let words = bytes[..8 * SIZE].as_ptr();
            Self(match SIZE {
                1 => _mm512_cvtepu8_epi64(_mm_loadu_si64(words)),
                2 => _mm512_cvtepu16_epi64(_mm_loadu_si128(words.cast())),
                4 => _mm512_cvtepu32_epi64(_mm256_loadu_si256(words.cast())),
                _ => Self::load(bytes).0,
            })
        }
        fn store_words(self, size: usize, bytes: &mut [u8]) {
            match size {
                2 => _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), _mm512_cvtepi64_epi16(self.0)),
                4 => _mm256_storeu_si256(bytes[..32].as_mut_ptr().cast(), _mm512_cvtepi64_epi32(self.0)),
                _ => self.store(bytes),
            }
        }
        fn sub64(self, other: Self) -> Self { Self(_mm512_sub_epi64(self.0, other.0)) }
        fn and(self, other: Self) -> Self { Self(_mm512_and_si512(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm512_or_si512(self.0, other.0)) }
        fn mul32(self, other: Self) -> Self { Self(mul32(self.0, other.0)) }
        fn mul_low32(self, other: Self) -> Self { Self(_mm512_mullo_epi32(self.0, other.0)) }
        fn shl64(self, by: Self) -> Self { Self(_mm512_sllv_epi64(self.0, by.0)) }
        fn shr64(self, by: Self) -> Self { Self(_mm512_srlv_epi64(self.0, by.0)) }
        fn greater64(self, other: Self) -> Self {
            Self(_mm512_maskz_set1_epi64(_mm512_cmpgt_epi64_mask(self.0, other.0), -1))
        }
        fn unzip64(self, other: Self) -> [Self; 2] {
            [
                Self(_mm512_permutex2var_epi64(self.0, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), other.0)),
                Self(_mm512_permutex2var_epi64(self.0, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), other.0)),
            ]
        }
    }
}

/// In a loop, LLVM loses track of the empty high halves and turns the intrinsic into a full
/// 64-bit product, which halves the speed of Poly1305.
#[inline]
#[target_feature(enable = "avx512f")]
fn mul32(a: __m512i, b: __m512i) -> __m512i {
    let product;
    // SAFETY: one instruction of the enabled feature, on registers only.
    unsafe {
        asm!("vpmuludq {}, {}, {}", lateout(zmm_reg) product, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    product
}
