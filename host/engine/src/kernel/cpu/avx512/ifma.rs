//! AVX-512 with the 52-bit multiplier and the 16-bit dot product of Ice Lake and Zen 4.

use std::arch::x86_64::{_mm512_dpwssd_epi32, _mm512_madd52hi_epu64, _mm512_madd52lo_epu64};

use hushsum_core::report::Tag;

use super::Avx512 as V;
use super::radix44::Radix44;
use super::radix52::Radix52;
use crate::kernel::cpu::matmul::MatMul;
use crate::kernel::cpu::simd::intrinsics;
use crate::kernel::cpu::tag::Tagging;

pub fn detected() -> bool {
    super::detected()
        && is_x86_feature_detected!("avx512ifma")
        && is_x86_feature_detected!("avx512vnni")
}

#[target_feature(enable = "avx512f,avx512bw,avx512ifma")]
pub fn tag(tagging: Tagging<'_>) -> Tag {
    tagging.run::<V, Radix44>(None)
}

#[target_feature(enable = "avx512f,avx512bw,avx512ifma,avx512vnni")]
pub fn matmul(work: MatMul<'_>) {
    work.run::<V, Radix52>();
}

/// Only for the arithmetic that the functions above choose.
pub(super) trait Ifma: Sized {
    /// Adds the product of the low 52 bits of `a` and `b` to a pair that stands for
    /// `low + high * 2^52`.
    fn multiply_add52(pair: [Self; 2], a: Self, b: Self) -> [Self; 2];
    /// Adds to each 32-bit lane both products of its 16-bit halves in `a` and `b`.
    fn dot16(self, a: Self, b: Self) -> Self;
}

impl Ifma for V {
    intrinsics! {
        fn multiply_add52(pair: [V; 2], a: V, b: V) -> [V; 2] {
            [V(_mm512_madd52lo_epu64(pair[0].0, a.0, b.0)), V(_mm512_madd52hi_epu64(pair[1].0, a.0, b.0))]
        }
        fn dot16(self, a: V, b: V) -> V { V(_mm512_dpwssd_epi32(self.0, a.0, b.0)) }
    }
}
