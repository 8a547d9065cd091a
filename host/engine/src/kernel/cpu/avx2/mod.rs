//! 256-bit vectors on x86-64.

pub mod narrow;

use std::arch::asm;
use std::arch::x86_64::*;

use super::aes::AesVector;
use super::mask::Mask;
use super::simd::{Kernel, Vector, WideVector, intrinsics};
use super::ssse3::rotation;

pub fn detected() -> bool {
    is_x86_feature_detected!("avx2")
}

#[target_feature(enable = "avx2")]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.simd::<Avx2>()
}

#[target_feature(enable = "avx2,aes,vaes")]
pub fn aes(work: Mask<'_>) {
    work.aes::<Avx2>();
}

#[derive(Clone, Copy)]
struct Avx2(__m256i);

impl AesVector for Avx2 {
    intrinsics! {
        fn splat_state(state: [u8; 16]) -> Self { Self(_mm256_broadcastsi128_si256(bytemuck::must_cast(state))) }
        fn round(self, key: Self) -> Self { Self(_mm256_aesenc_epi128(self.0, key.0)) }
        fn last_round(self, key: Self) -> Self { Self(_mm256_aesenclast_epi128(self.0, key.0)) }
    }
}

impl Avx2 {
    intrinsics! {
        // AVX2 unpacks each 128-bit half on its own; this puts the four halves in order.
        fn order_halves(low: __m256i, high: __m256i) -> [Self; 2] {
            [Self(_mm256_permute2x128_si256::<0x20>(low, high)), Self(_mm256_permute2x128_si256::<0x31>(low, high))]
        }
    }
}

impl Vector for Avx2 {
    const BYTES: usize = 32;

    intrinsics! {
        fn load(bytes: &[u8]) -> Self { Self(_mm256_loadu_si256(bytes[..32].as_ptr().cast())) }
        fn store(self, bytes: &mut [u8]) { _mm256_storeu_si256(bytes[..32].as_mut_ptr().cast(), self.0) }
        fn splat32(x: u32) -> Self { Self(_mm256_set1_epi32(x as i32)) }
        fn add16(self, other: Self) -> Self { Self(_mm256_add_epi16(self.0, other.0)) }
        fn add32(self, other: Self) -> Self { Self(_mm256_add_epi32(self.0, other.0)) }
        fn add64(self, other: Self) -> Self { Self(_mm256_add_epi64(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm256_xor_si256(self.0, other.0)) }
        fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self {
            Self(match LEFT {
                8 => shuffle(self.0, const { rotation(1) }),
                16 => shuffle(self.0, const { rotation(2) }),
                _ => _mm256_or_si256(_mm256_slli_epi32::<LEFT>(self.0), _mm256_srli_epi32::<RIGHT>(self.0)),
            })
        }
        fn zip32(self, other: Self) -> [Self; 2] {
            Self::order_halves(_mm256_unpacklo_epi32(self.0, other.0), _mm256_unpackhi_epi32(self.0, other.0))
        }
        fn zip64(self, other: Self) -> [Self; 2] {
            Self::order_halves(_mm256_unpacklo_epi64(self.0, other.0), _mm256_unpackhi_epi64(self.0, other.0))
        }
    }
}

impl WideVector for Avx2 {
    intrinsics! {
        fn prefetch<const AHEAD: usize>(current: &[u8]) {
            for line in current.chunks(64) { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(AHEAD).cast()); }
        }
        fn splat64(x: u64) -> Self { Self(_mm256_set1_epi64x(x as i64)) }
        fn load_words<const SIZE: usize>(bytes: &[u8]) -> Self {
            let words = bytes[..4 * SIZE].as_ptr();
            Self(match SIZE {
                1 => _mm256_cvtepu8_epi64(_mm_loadu_si32(words)),
                2 => _mm256_cvtepu16_epi64(_mm_loadu_si64(words)),
                4 => _mm256_cvtepu32_epi64(_mm_loadu_si128(words.cast())),
                _ => Self::load(bytes).0,
            })
        }
        fn store_words(self, size: usize, bytes: &mut [u8]) {
            let evens = _mm256_permutevar8x32_epi32(self.0, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
            let low32 = _mm256_castsi256_si128(evens);
            let low16 = _mm_shuffle_epi8(low32, _mm_set1_epi64x(0x0d0c_0908_0504_0100));
            match size {
                2 => _mm_storeu_si64(bytes[..8].as_mut_ptr(), low16),
                4 => _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), low32),
                _ => self.store(bytes),
            }
        }
        fn sub64(self, other: Self) -> Self { Self(_mm256_sub_epi64(self.0, other.0)) }
        fn and(self, other: Self) -> Self { Self(_mm256_and_si256(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm256_or_si256(self.0, other.0)) }
        fn mul32(self, other: Self) -> Self { Self(mul32(self.0, other.0)) }
        fn mul_low32(self, other: Self) -> Self { Self(_mm256_mullo_epi32(self.0, other.0)) }
        fn shl64(self, by: Self) -> Self { Self(_mm256_sllv_epi64(self.0, by.0)) }
        fn shr64(self, by: Self) -> Self { Self(_mm256_srlv_epi64(self.0, by.0)) }
        fn greater64(self, other: Self) -> Self { Self(_mm256_cmpgt_epi64(self.0, other.0)) }
        fn unzip64(self, other: Self) -> [Self; 2] {
            let [low, high] = Self::order_halves(self.0, other.0);
            [Self(_mm256_unpacklo_epi64(low.0, high.0)), Self(_mm256_unpackhi_epi64(low.0, high.0))]
        }
    }
}

/// Not the intrinsic, for the reason that SSSE3's `shuffle` gives.
#[inline]
#[target_feature(enable = "avx2")]
fn shuffle(x: __m256i, sources: [u8; 32]) -> __m256i {
    let sources = Avx2::load(&sources).0;
    let shuffled;
    // SAFETY: one instruction of the enabled feature, on registers only.
    unsafe {
        asm!("vpshufb {}, {}, {}", lateout(ymm_reg) shuffled, in(ymm_reg) x, in(ymm_reg) sources, options(pure, nomem, nostack, preserves_flags));
    }
    shuffled
}

/// In a loop, LLVM loses track of the empty high halves and turns the intrinsic into a full
/// 64-bit product, which halves the speed of Poly1305.
#[inline]
#[target_feature(enable = "avx2")]
fn mul32(a: __m256i, b: __m256i) -> __m256i {
    let product;
    // SAFETY: one instruction of the enabled feature, on registers only.
    unsafe {
        asm!("vpmuludq {}, {}, {}", lateout(ymm_reg) product, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    product
}
