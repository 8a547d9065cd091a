//! 128-bit vectors on little-endian AArch64.

use std::arch::aarch64::*;

use super::aes::AesVector;
use super::mask::Mask;
use super::simd::{Kernel, Vector, WideVector, intrinsics};

pub fn detected() -> bool {
    cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("neon")
}

#[target_feature(enable = "neon")]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.simd::<Neon>()
}

#[target_feature(enable = "neon,aes")]
pub fn aes(work: Mask<'_>) {
    work.aes::<Neon>();
}

#[derive(Clone, Copy)]
struct Neon(uint64x2_t);

impl AesVector for Neon {
    intrinsics! {
        fn splat_state(state: [u8; 16]) -> Self { Self(vreinterpretq_u64_u8(vld1q_u8(state.as_ptr()))) }
        fn round(self, key: Self) -> Self { Self(aes_round::<true>(self.0, key.0)) }
        fn last_round(self, key: Self) -> Self { Self(aes_round::<false>(self.0, key.0)) }
    }
}

/// Arm adds the key before a round, so LLVM can move this `xor` into the next round's instruction.
#[inline]
#[target_feature(enable = "neon,aes")]
fn aes_round<const MIXES: bool>(state: uint64x2_t, key: uint64x2_t) -> uint64x2_t {
    let state = vaeseq_u8(vreinterpretq_u8_u64(state), vdupq_n_u8(0));
    let state = if MIXES { vaesmcq_u8(state) } else { state };
    vreinterpretq_u64_u8(veorq_u8(state, vreinterpretq_u8_u64(key)))
}

impl Neon {
    intrinsics! {
        fn from32(lanes: uint32x4_t) -> Self { Self(vreinterpretq_u64_u32(lanes)) }
        fn as32(self) -> uint32x4_t { vreinterpretq_u32_u64(self.0) }
        // NEON reads only the low byte of a count, with its sign, so larger ones become 64.
        fn count(self) -> int64x2_t {
            let limit = vdupq_n_u64(64);
            vreinterpretq_s64_u64(vbslq_u64(vcltq_u64(self.0, limit), self.0, limit))
        }
    }
}

impl Vector for Neon {
    const BYTES: usize = 16;

    intrinsics! {
        fn load(bytes: &[u8]) -> Self { Self(vreinterpretq_u64_u8(vld1q_u8(bytes[..16].as_ptr()))) }
        fn store(self, bytes: &mut [u8]) { vst1q_u8(bytes[..16].as_mut_ptr(), vreinterpretq_u8_u64(self.0)) }
        fn splat32(x: u32) -> Self { Self::from32(vdupq_n_u32(x)) }
        fn add16(self, other: Self) -> Self {
            Self(vreinterpretq_u64_u16(vaddq_u16(vreinterpretq_u16_u64(self.0), vreinterpretq_u16_u64(other.0))))
        }
        fn add32(self, other: Self) -> Self { Self::from32(vaddq_u32(self.as32(), other.as32())) }
        fn add64(self, other: Self) -> Self { Self(vaddq_u64(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(veorq_u64(self.0, other.0)) }
        fn rotate32<const LEFT: i32, const RIGHT: i32>(self) -> Self {
            match LEFT {
                16 => Self(vreinterpretq_u64_u16(vrev32q_u16(vreinterpretq_u16_u64(self.0)))),
                _ => Self::from32(vsriq_n_u32::<RIGHT>(vshlq_n_u32::<LEFT>(self.as32()), self.as32())),
            }
        }
        fn zip32(self, other: Self) -> [Self; 2] {
            let (a, b) = (self.as32(), other.as32());
            [Self::from32(vzip1q_u32(a, b)), Self::from32(vzip2q_u32(a, b))]
        }
        fn zip64(self, other: Self) -> [Self; 2] {
            [Self(vzip1q_u64(self.0, other.0)), Self(vzip2q_u64(self.0, other.0))]
        }
    }
}

impl WideVector for Neon {
    intrinsics! {
        fn splat64(x: u64) -> Self { Self(vdupq_n_u64(x)) }
        fn load_words<const SIZE: usize>(bytes: &[u8]) -> Self {
            let mut lanes = [0; 16];
            lanes[..SIZE].copy_from_slice(&bytes[..SIZE]);
            lanes[8..][..SIZE].copy_from_slice(&bytes[SIZE..][..SIZE]);
            Self(vreinterpretq_u64_u8(vld1q_u8(lanes.as_ptr())))
        }
        fn store_words(self, size: usize, bytes: &mut [u8]) {
            let low32 = vreinterpret_u16_u32(vmovn_u64(self.0));
            let low16 = vget_lane_u32::<0>(vreinterpret_u32_u16(vuzp1_u16(low32, low32)));
            match size {
                2 => bytes[..4].copy_from_slice(&low16.to_le_bytes()),
                4 => vst1_u8(bytes[..8].as_mut_ptr(), vreinterpret_u8_u16(low32)),
                _ => self.store(bytes),
            }
        }
        fn sub64(self, other: Self) -> Self { Self(vsubq_u64(self.0, other.0)) }
        fn and(self, other: Self) -> Self { Self(vandq_u64(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(vorrq_u64(self.0, other.0)) }
        fn mul32(self, other: Self) -> Self { Self(vmull_u32(vmovn_u64(self.0), vmovn_u64(other.0))) }
        fn mul_low32(self, other: Self) -> Self { Self::from32(vmulq_u32(self.as32(), other.as32())) }
        fn shl64(self, by: Self) -> Self { Self(vshlq_u64(self.0, by.count())) }
        fn shr64(self, by: Self) -> Self { Self(vshlq_u64(self.0, vnegq_s64(by.count()))) }
        fn greater64(self, other: Self) -> Self {
            Self(vcgtq_s64(vreinterpretq_s64_u64(self.0), vreinterpretq_s64_u64(other.0)))
        }
        fn unzip64(self, other: Self) -> [Self; 2] {
            [Self(vuzp1q_u64(self.0, other.0)), Self(vuzp2q_u64(self.0, other.0))]
        }
    }
}
